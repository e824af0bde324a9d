/* Goes through a job's rows in the order of its tasks. */
#ifndef TOMBOLA_CORE_CUDA_TASKS_H
#define TOMBOLA_CORE_CUDA_TASKS_H

#include "core/draw/job.h"

typedef struct tb_task {
  const tb_row_plan *plan;
  tb_operation *draw;    /* NULL if it has none */
  tb_operation *reports; /* its other operations */
  uint32_t report_count;
  int32_t draft; /* as in tb_cuda_task */
} tb_task;

/* The drafts whose probabilities a round needs. */
static inline uint32_t tb_judged_count(const tb_round *round) {
  return round->rule == TOMBOLA_RULE_MATCH ? 0 : round->draft_count;
}

/* Of a job that is no round. */
static inline uint32_t tb_operations_per_task(const tb_job *job) {
  if (job->beam_top_k) return 1;
  return job->operations_per_row ? job->operations_per_row : job->operation_count;
}

static inline uint32_t tb_task_count(const tb_job *job) {
  if (job->round) return job->round->position_count + tb_judged_count(job->round);
  if (job->operations_per_row) return job->operation_count / job->operations_per_row;
  return job->beam_top_k ? job->operation_count : 1;
}

/* Whether the job has a tb_cuda_job. A plain draw needs only its task. */
static inline bool tb_needs_conclusion(const tb_job *job) {
  return job->round || job->device_drafts || tb_task_count(job) > 1;
}

static inline tb_task tb_task_of(tb_operation *operations, uint32_t count, int32_t draft) {
  const bool draws = operations->kind == TB_DRAW;
  return (tb_task){operations->row, draws ? operations : NULL, operations + draws, count - draws,
                   draft};
}

static inline tb_task tb_task_at(const tb_job *job, uint32_t index) {
  const tb_round *round = job->round;
  if (!round) {
    const uint32_t count = tb_operations_per_task(job);
    return tb_task_of(job->operations + (size_t)index * count, count, -1);
  }
  const uint32_t at = index < round->position_count ? index : index - round->position_count;
  const tb_draft_position *position = &round->positions[at];
  /* A draft that the host has not seen still has to mark its tasks as judges. */
  int32_t draft = -1;
  if (at < tb_judged_count(round)) draft = job->device_drafts ? 0 : round->drafts[at].token;
  if (at != index) return (tb_task){.plan = position->proposal, .draft = draft};
  tb_task task = tb_task_of(position->operations, position->operation_count, draft);
  task.plan = position->target;
  return task;
}

#endif
