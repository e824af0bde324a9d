/* Finds the repeats that a next token could extend, for DRY and for no_repeat_ngram.
 *
 * A *repeat* is a run of tokens that ends the history and also occurs earlier in it; the two may
 * overlap. The token after the earlier one is its *follower*.
 *
 * So that a step need not read the history, an index chains together the positions that come after
 * the same few tokens, as an LZ77 compressor's does. A step walks the chain of the history's last
 * tokens. A position deep inside a copy of earlier text is left out of the chains, since the
 * original gives the same follower and as long a repeat; so a loop adds nothing after its first
 * turns. Whatever the history, a step takes no more than a few passes over the window. */
#ifndef TOMBOLA_CORE_SEQUENCE_REPEATS_H
#define TOMBOLA_CORE_SEQUENCE_REPEATS_H

#include "core/base/arena.h"
#include "core/base/sort.h"
#include "core/sequence/history.h"

typedef struct tb_repeat_limits {
  uint32_t window;   /* only this many of the history's last tokens are seen */
  uint32_t shortest; /* a shorter repeat does not count */
  uint32_t longest;  /* a longer one counts as this long */
} tb_repeat_limits;

/* Starts zeroed. A position is that of a follower, so 0 can stand for none. */
typedef struct tb_repeat_index {
  tb_repeat_limits limits;
  uint32_t length, capacity;           /* of the history that it has seen */
  uint32_t *heads;                     /* for each hash, its last position */
  uint32_t *links;                     /* for each position, the one before it in its chain */
  uint32_t copy_distance, copy_length; /* of the copy that its last tokens are part of */
} tb_repeat_index;

/* Takes in the tokens that the history has gained, or starts again if the limits or its capacity
 * have changed. False if memory runs out. */
bool tb_repeat_index_update(tb_repeat_index *index, tb_repeat_limits limits,
                            const tb_history *history);

/* Forgets the tokens from `length` on, which must still be in place. */
void tb_repeat_index_truncate(tb_repeat_index *index, const tb_history *history, uint32_t length);

/* What an index of this history takes. */
size_t tb_repeat_index_bytes(const tb_history *history);
void tb_repeat_index_free(tb_repeat_index *index);

/* Gives each follower below `id_limit` as a key, in no order, with the length of its longest
 * repeat. The index is empty, or has these limits and a prefix of the history. False if memory runs
 * out. */
bool tb_find_repeats(const tb_history *history, tb_repeat_limits limits,
                     const tb_repeat_index *index, uint32_t id_limit, tb_arena *arena,
                     tb_pairs *followers);

#endif
