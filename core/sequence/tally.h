/* Keeps a sequence's overlay up to date as its history grows and shrinks, a token at a time. */
#ifndef TOMBOLA_CORE_SEQUENCE_TALLY_H
#define TOMBOLA_CORE_SEQUENCE_TALLY_H

#include "core/sequence/config.h"

/* The prompt, and then the output. One more token than the capacity always fits. */
typedef struct tb_history {
  int32_t *tokens;
  uint32_t length, prompt_length, capacity;
} tb_history;

/* Which tokens of the history the penalties look at. */
typedef struct tb_reach {
  uint32_t window; /* the last this many; 0 when no penalty is on */
  bool sees_prompt, counts_prompt;
} tb_reach;

/* Starts zeroed, and may be moved. */
typedef struct tb_tally {
  tb_overlay overlay, recent; /* as in tb_row_plan */
  uint64_t version;
  uint32_t capacity;
  tb_reach reach;
} tb_tally;

/* Counts a whole history, reusing the tally's memory and resetting `scratch`. False, with the tally
 * as it was, if memory runs out. */
bool tb_tally_count(tb_tally *tally, const tb_config *config, const tb_history *history,
                    tb_arena *scratch);

/* Whether that is quicker than adding or removing this many tokens one by one. */
bool tb_tally_prefers_count(const tb_tally *tally, const tb_history *history, size_t tokens);

/* Whether one tally is right under both. */
bool tb_tally_suits(const tb_config *config, const tb_config *other);

/* Makes room for adding or removing `tokens` tokens. */
bool tb_tally_reserve(tb_tally *tally, size_t tokens);

/* The history's last token has just been added, or is about to be removed. */
void tb_tally_add_last(tb_tally *tally, const tb_history *history);
void tb_tally_remove_last(tb_tally *tally, const tb_history *history);

/* The history runs on into draft tokens, which the tally has not counted, and `delta` (or NULL) is
 * the effect of all but the last. Makes it the effect of them all. False if memory runs out. */
bool tb_tally_add_draft(const tb_tally *tally, const tb_history *history, tb_arena *arena,
                        const tb_overlay **delta);

size_t tb_tally_bytes(const tb_tally *tally);

/* Leaves out the tokens from `limit` on, if *overlay (or NULL) has any. The rest is a copy, since a
 * tally's own entries move when it makes room. False if memory runs out. */
bool tb_overlay_clip(const tb_overlay **overlay, uint32_t limit, tb_arena *arena);

void tb_tally_free(tb_tally *tally);

#endif
