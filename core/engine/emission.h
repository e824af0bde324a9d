/* An emission is one token of a row's result, with all that is reported of it. A draw has one, and
 * a speculative round or a continuation has one for each position. */
#ifndef TOMBOLA_CORE_ENGINE_EMISSION_H
#define TOMBOLA_CORE_ENGINE_EMISSION_H

#include "core/engine/plan.h"

/* The back end's operations for one emission, and the slot that they fill. */
typedef struct tb_emission {
  tb_slot slot;
  tb_operation operations[5];
  uint32_t operation_count;
} tb_emission;

/* Schedules a draw and, if `reports`, all that the row's settings ask for. */
tombola_status tb_schedule_draw(const tb_row *row, const tb_plan *plan, bool reports,
                                tb_emission *emission, tombola_error *error);

/* Adds the report on the kept set, if the settings ask for one, to a draw that has no others. */
tombola_status tb_schedule_kept_set(const tb_row *row, const tb_plan *plan, tb_emission *emission,
                                    tombola_error *error);

/* Schedules the reports on a token that is given, which always include its logprob and rank. */
tombola_status tb_schedule_given(const tb_row *row, const tb_plan *plan, int32_t token,
                                 tb_emission *emission, tombola_error *error);

/* Schedules a score row's logprobs, and what its settings ask of the distribution. */
tombola_status tb_schedule_scores(const tb_row *row, const tb_plan *plan, tb_emission *emission,
                                  tombola_error *error);

/* Completes the slot, once its operations have run. */
tb_slot *tb_emitted(tb_emission *emission);
/* Likewise, if it was a copy of the operations that ran. */
void tb_complete_slot(const tb_operation *operations, uint32_t count, tb_slot *slot);

/* Records in the outcome whether and how the sequence ends, after `drafts` and the outcome's
 * tokens. */
tombola_status tb_conclude_tokens(const tb_row *row, tombola_tokens drafts, tombola_error *error);

/* Appends the outcome's tokens to the row's sequence. */
void tb_commit_tokens(const tb_row *row);

#endif
