/* Turns a branch of a row's sequence, and one of the row's inputs, into a plan for the back end. */
#ifndef TOMBOLA_CORE_ENGINE_PLAN_H
#define TOMBOLA_CORE_ENGINE_PLAN_H

#include "core/engine/fingerprint.h"
#include "core/engine/row.h"
#include "core/settings/chain.h"

/* Room for `count` plans, within the step's limit. */
tombola_status tb_take_plans(tb_planner *planner, uint32_t count, tb_plan **plans,
                             tombola_error *error);

/* The distribution after a branch, from the row's logits and mask at `offset`, with the noise of a
 * plain draw there. What leaves nothing fails only when a job reads it. */
tombola_status tb_plan_target(const tb_row *row, const tb_branch *branch, uint32_t offset,
                              tb_plan *plan, tombola_error *error);

/* The drafter's, likewise, from a draft row. */
tombola_status tb_plan_proposal(const tb_row *row, const tb_branch *branch, uint32_t offset,
                                uint64_t draft_row, tb_plan *plan, tombola_error *error);

/* The row's slice, with all that forbids, biases or penalises, and no truncation. It is empty if
 * the step lacks the row's logits. */
tombola_status tb_plan_slice(const tb_row *row, tb_plan *plan, tb_fingerprint *fingerprint,
                             tombola_error *error);

/* These change the parameters, and return them. Greedy ones get a temperature of 1. */
static inline tb_sampling_params *tb_without_truncation(tb_sampling_params *params) {
  tb_chain_remove_truncation(&params->chain);
  return params;
}

static inline tb_sampling_params *tb_without_lists(tb_sampling_params *params) {
  params->version = 0;
  params->allowed = (tombola_tokens){0};
  params->banned = (tombola_ranges){0};
  return params;
}

/* Turns a plan whose input was refused into one that fails, with that status and message, only if a
 * job reads it. To a back end it is a row with nothing left. False if memory runs out. */
bool tb_plan_refusal(tb_plan *plan, tombola_status status, const tombola_error *cause,
                     tb_arena *arena);

/* The noise of one use in a round of the `token` or `block` rule. */
tb_noise_key tb_round_noise(const tb_row *row, uint32_t purpose);

/* Fails if the caller has no room for this many tokens. */
tombola_status tb_check_slots(const tb_row *row, uint32_t count, tombola_error *error);

/* Fails unless `count` inputs of this name, from `first` on, are among the step's `rows`. */
tombola_status tb_check_input_rows(const char *name, uint64_t first, uint64_t count, uint64_t rows,
                                   tombola_error *error);

/* Likewise, of all the logits rows and masks that a row may read. */
tombola_status tb_check_target_rows(const tb_row *row, tombola_error *error);

/* Fails unless a row's drafts are few enough and, if the host has them, in the vocabulary. */
tombola_status tb_check_drafts(const tb_row *row, tombola_tokens drafts, tombola_error *error);

#endif
