/* Keeps a sequence's overlay up to date as its history and settings change. A change costs in
 * proportion to itself and to the overlay, whatever the history's length. */
#ifndef TOMBOLA_CORE_SEQUENCE_TOKEN_COUNTS_H
#define TOMBOLA_CORE_SEQUENCE_TOKEN_COUNTS_H

#include "core/sequence/config.h"
#include "core/sequence/history.h"

/* Which tokens of the history the penalties look at. */
typedef struct tb_penalty_window {
  uint32_t window; /* the last this many; 0 when no penalty is on */
  /* Whether an entry's `seen` and its `counted` include the prompt. */
  bool sees_prompt, counts_prompt;
  tombola_tokens exempt; /* never seen or counted; ascending, and in the config's memory */
} tb_penalty_window;

/* Starts zeroed, and may be moved. */
typedef struct tb_token_counts {
  tb_overlay overlay;
  tb_overlay_log log;
  uint32_t capacity;
  tb_penalty_window penalty_window;
} tb_token_counts;

/* A call that returns false has run out of memory, and leaves the counts as they were. One that
 * takes `scratch` may reset it. */

/* Counts a whole history, reusing the memory of the counts. */
bool tb_token_counts_build(tb_token_counts *token_counts, const tb_config *config,
                           const tb_history *history, tb_arena *scratch);
bool tb_token_counts_copy(tb_token_counts *token_counts, const tb_token_counts *source);

/* Whether its penalties look at the same tokens as those of `config`. */
bool tb_token_counts_has_window_of(const tb_token_counts *token_counts, const tb_config *config);

/* The settings go from `old` to `config`. */
bool tb_token_counts_update(tb_token_counts *token_counts, const tb_config *old,
                            const tb_config *config, const tb_history *history, tb_arena *scratch);

/* The history is about to have this length. Any new tokens are already in place. */
bool tb_token_counts_resize(tb_token_counts *token_counts, const tb_config *config,
                            const tb_history *history, uint32_t length, tb_arena *scratch);

/* Reserves memory, so that this many calls of tb_token_counts_add_last cannot fail. */
bool tb_token_counts_reserve(tb_token_counts *token_counts, size_t tokens);

/* Counts the token that the history has just gained. */
void tb_token_counts_add_last(tb_token_counts *token_counts, const tb_history *history);

/* The history runs on into draft tokens, which have not been counted, and `delta` (or NULL) is
 * the effect of all but the last. Makes it the effect of them all. */
bool tb_token_counts_add_draft(const tb_token_counts *token_counts, const tb_history *history,
                               tb_arena *arena, const tb_overlay **delta);

size_t tb_token_counts_bytes(const tb_token_counts *token_counts);
void tb_token_counts_free(tb_token_counts *token_counts);

/* As tb_token_counts_add_draft, when each draft is TB_UNSEEN_TOKEN. The back end counts those
 * itself, so the delta has only the known tokens that they push out of the window. */
bool tb_token_counts_add_unseen_draft(const tb_token_counts *token_counts,
                                      const tb_history *history, tb_arena *arena,
                                      const tb_overlay **delta);

#endif
