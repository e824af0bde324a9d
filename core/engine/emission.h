/* What draws and rounds share: a token with its logprobs, and what it does to its sequence. */
#ifndef TOMBOLA_CORE_ENGINE_EMISSION_H
#define TOMBOLA_CORE_ENGINE_EMISSION_H

#include "core/engine/plan.h"

/* The operations on one plan, and where they write. */
typedef struct tb_emission {
  tb_slot slot;
  tb_operation operations[3];
  uint32_t operation_count;
} tb_emission;

/* A draw, and the logprobs that the row's settings ask for if `reports`. */
tombola_status tb_schedule_draw(const tb_row *row, const tb_plan *plan, bool reports,
                                tb_emission *emission, tombola_error *error);

/* A score row's logprobs, and its top entries. */
tombola_status tb_schedule_scores(const tb_row *row, const tb_plan *plan, tb_emission *emission,
                                  tombola_error *error);

/* Completes the slot, once its operations have run. */
tb_slot *tb_emitted(tb_emission *emission);

/* Takes a branch through the outcome's tokens, and notes how it then ends. */
tombola_status tb_conclude_tokens(const tb_row *row, tb_branch branch, tombola_error *error);

/* Appends them to the sequence. */
void tb_commit_tokens(const tb_row *row);

#endif
