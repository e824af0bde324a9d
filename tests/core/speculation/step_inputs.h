/* What the rows of a step read, as cases that the reference can answer. */
#ifndef TOMBOLA_TESTS_CORE_SPECULATION_STEP_INPUTS_H
#define TOMBOLA_TESTS_CORE_SPECULATION_STEP_INPUTS_H

#include "tests/core/speculation/rounds.h"

/* Where a row of the step stands after the drafts of `path`. */
typedef struct tb_stand {
  const tb_round_cases *rounds;
  uint32_t row;
  tombola_tokens path;
  tb_test_arena *arena;
} tb_stand;

tombola_finish tb_finish_at(const tb_stand *at);

/* A plain draw there, from the row's logits and mask at `offset`. */
tb_test_case tb_target_case(const tb_stand *at, uint32_t offset);

/* Likewise the drafter's, from a draft row. False, with the cause, if that row is refused. */
bool tb_draft_case(const tb_stand *at, uint32_t offset, uint32_t draft_row, tb_test_case *test_case,
                   tombola_error *cause);

#endif
