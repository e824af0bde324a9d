/* Goes through a job's rows in the order of its tasks. */
#ifndef TOMBOLA_CORE_CUDA_TASKS_H
#define TOMBOLA_CORE_CUDA_TASKS_H

#include "core/draw/job.h"

/* Starts as {job}. */
typedef struct tb_task_cursor {
  const tb_job *job;
  uint32_t count; /* of tasks so far, this one included */
  const tb_row_plan *plan;
  tb_operation *operations;
  uint32_t operation_count;
  int32_t draft; /* as in tb_cuda_task */
} tb_task_cursor;

static inline bool tb_next_round_task(tb_task_cursor *at, const tb_round *round) {
  const uint32_t judged = round->rule == TOMBOLA_RULE_MATCH ? 0 : round->draft_count;
  if (at->count == round->place_count + judged) return false;
  const bool is_target = at->count < round->place_count;
  const uint32_t index = is_target ? at->count : at->count - round->place_count;
  const tb_place *place = &round->places[index];
  at->plan = is_target ? place->target : place->proposal;
  at->operations = place->operations;
  at->operation_count = is_target ? place->operation_count : 0;
  at->draft = index < judged ? round->drafts[index].token : -1;
  at->count++;
  return true;
}

/* Outside a round, a task is a run of operations on one row. Each offer has its own. */
static inline bool tb_next_task(tb_task_cursor *at) {
  const tb_job *job = at->job;
  if (job->round) return tb_next_round_task(at, job->round);
  tb_operation *first = at->count ? at->operations + at->operation_count : job->operations;
  const uint32_t left = job->operation_count - (uint32_t)(first - job->operations);
  if (!left) return false;
  uint32_t count = 1;
  while (count < left && !job->contest && first[count].row == first->row) count++;
  *at = (tb_task_cursor){job, at->count + 1, first->row, first, count, -1};
  return true;
}

#endif
