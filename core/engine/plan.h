/* Turns one row of a step, and its sequence, into a job for the back end. */
#ifndef TOMBOLA_CORE_ENGINE_PLAN_H
#define TOMBOLA_CORE_ENGINE_PLAN_H

#include "core/engine/outcome.h"
#include "core/sequence/sequence.h"

/* What the rows of one step share. */
typedef struct tb_planner {
  const tombola_step *step;
  tb_arena *arena;
  size_t logprobs_left;    /* of TOMBOLA_MAX_LOGPROBS */
  const tb_pieces *pieces; /* of the dense logits, or NULL */
} tb_planner;

/* A row between plan and commit. */
typedef struct tb_planned_row {
  uint32_t index; /* in the step */
  tb_sequence *sequence;
  tb_row_plan plan;
  tb_operation operations[3];
  uint32_t operation_count;
} tb_planned_row;

/* Fills in the rest of a row from its index and sequence. Its operations write to `outcome`, whose
 * seed is set. */
tombola_status tb_plan_row(tb_planner *planner, tb_planned_row *row, tb_row_outcome *outcome,
                           tombola_error *error);

#endif
