/* The n-grams that end in the tokens of a search's beams, so that no step reads a whole beam.
 *
 * Each live beam has a hash table that is also a stack. A beam's first child takes over its table
 * and pushes one token. Any other child takes a dead beam's table, pops it back to where the two
 * parted, and pushes the tokens since. */
#ifndef TOMBOLA_CORE_SEQUENCE_BEAM_NGRAMS_H
#define TOMBOLA_CORE_SEQUENCE_BEAM_NGRAMS_H

#include "core/draw/beam_top_k.h"
#include "core/sequence/token_list.h"
#include "tombola/types.h"

/* A token, and the place in the trail of the one before it; TB_ABSENT if there is none. */
typedef struct tb_link {
  uint32_t before;
  int32_t token;
} tb_link;

typedef struct tb_ngram_table {
  /* The last `start` tokens of the search's history, which n-grams reach back into, and then the
   * `depth` tokens that end at `link` in the trail. */
  int32_t *tokens;
  uint32_t start, depth, link;
  uint32_t size, capacity; /* n, and a power of two */
  /* Where n-grams end: the latest for each hash of a lead, and the one before each. */
  uint32_t *latest, *earlier;
} tb_ngram_table;

/* Starts zeroed. */
typedef struct tb_beam_ngrams {
  tb_ngram_table *tables; /* the live beams' in turn, then spare ones; NULL before the first step */
  uint32_t width;
} tb_beam_ngrams;

/* Makes room for beams of `depth` tokens after `history`. False if memory runs out. */
bool tb_beam_ngrams_reserve(tb_beam_ngrams *ngrams, uint32_t width, uint32_t size,
                            tombola_tokens history, uint32_t depth);
size_t tb_beam_ngrams_bytes(const tb_beam_ngrams *ngrams);
void tb_beam_ngrams_free(tb_beam_ngrams *ngrams);

/* Hands the tables on to the next step's beams, which have yet to bring them up to date. */
void tb_beam_ngrams_hand_on(tb_beam_ngrams *ngrams, const tb_beam_candidate *beams, uint32_t count);

/* Makes it the table of the `depth` tokens that end at `link`, which are no fewer than it has. */
void tb_ngram_table_update(tb_ngram_table *table, const tb_link *trail, uint32_t link,
                           uint32_t depth);

/* Adds the last token of each of its n-grams that has this lead. False if memory runs out. */
bool tb_ngram_table_list(const tb_ngram_table *table, const int32_t *lead, tb_token_list *repeats);

#endif
