/* The steps of a round of speculative decoding, for one row or a batch of them: a draft step for
 * each offset, and then one step that verifies. It runs none of them itself, so the same logic
 * serves a blocking loop and a client with several steps in flight:
 *
 *   tb_round_steps_begin(&rounds, row_count, draft_count);
 *   while (tb_round_steps_are_drafting(&rounds)) {
 *     tb_round_steps_plan(&rounds, &step);
 *     ... run the step ...
 *     tb_round_steps_take_drafts(&rounds, results);
 *   }
 *   tb_round_steps_plan(&rounds, &step);
 *   ... run the step, whose results are the round's ...
 */
#ifndef TOMBOLA_CLIENT_SDK_ROUND_STEPS_H
#define TOMBOLA_CLIENT_SDK_ROUND_STEPS_H

#include "core/base/arena.h"
#include "tombola/types.h"

typedef struct tb_round_steps {
  /* Set by the caller. These are the first row's logits, of the target and of the drafter: `rows`
   * is how many there are for one round, and `stride` is never 0. */
  tombola_logits target, draft;
  bool share_logits; /* every row reads those; otherwise each has its own, after the row before */
  bool has_q;        /* the rule is `token` or `block` */

  tombola_drafts *drafts; /* of each row, so far */
  uint32_t offset;        /* how many draft steps this round has had */

  /* Private. */
  uint32_t max_drafts, row_count, draft_count, drafting_count;
  int32_t *tokens; /* max_drafts for each row */
  bool *has_ended; /* whether a row's drafts have */
  tombola_row_kind *kinds;
  uint32_t *logits_rows, *logits_counts;
} tb_round_steps;

/* Makes room in `arena` for rounds of up to this size. False if memory runs out. */
bool tb_round_steps_reserve(tb_round_steps *self, uint32_t row_count, uint32_t max_drafts,
                            tb_arena *arena);

/* Starts a round in which each row drafts up to `draft_count` tokens. */
void tb_round_steps_begin(tb_round_steps *self, uint32_t row_count, uint32_t draft_count);

/* Gives every row these drafts, in place of any that it has, and ends the drafting. They are
 * borrowed, and `parents` is NULL for a chain. */
void tb_round_steps_propose(tb_round_steps *self, tombola_tokens tokens, const int32_t *parents);

static inline bool tb_round_steps_are_drafting(const tb_round_steps *self) {
  return self->drafting_count && self->offset < self->draft_count;
}

/* Makes `step` the round's next one, by setting its rows, its drafts and its logits. The caller
 * sets the vocabularies, the sequences or states, and any masks. */
void tb_round_steps_plan(tb_round_steps *self, tombola_step *step);

/* Takes in a draft step's tokens, statuses and finishes. A row's drafts end with one that would end
 * its sequence, or when it has none to give. Returns the first row that has failed, or row_count.
 */
uint32_t tb_round_steps_take_drafts(tb_round_steps *self, const tombola_results *results);

#endif
