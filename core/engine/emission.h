/* An emission is one token of a row's result, with its logprobs. A draw has one, and a speculative
 * round has one for each position that it reaches. */
#ifndef TOMBOLA_CORE_ENGINE_EMISSION_H
#define TOMBOLA_CORE_ENGINE_EMISSION_H

#include "core/engine/plan.h"

/* The back end's operations for one emission, and the slot that they fill. */
typedef struct tb_emission {
  tb_slot slot;
  tb_operation operations[3];
  uint32_t operation_count;
} tb_emission;

/* Schedules a draw and, if `reports`, the logprobs that the row's settings ask for. */
tombola_status tb_schedule_draw(const tb_row *row, const tb_plan *plan, bool reports,
                                tb_emission *emission, tombola_error *error);

/* Schedules a score row's logprobs, and its top entries. */
tombola_status tb_schedule_scores(const tb_row *row, const tb_plan *plan, tb_emission *emission,
                                  tombola_error *error);

/* Completes the slot, once its operations have run. */
tb_slot *tb_emitted(tb_emission *emission);

/* Advances a branch by the outcome's tokens, and records in the outcome whether and how it ends. */
tombola_status tb_conclude_tokens(const tb_row *row, tb_branch branch, tombola_error *error);

/* Appends the outcome's tokens to the row's sequence. */
void tb_commit_tokens(const tb_row *row);

#endif
