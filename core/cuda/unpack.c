#include "core/cuda/operations.h"
#include "core/cuda/pack.h"
#include "core/draw/beam_top_k.h"

/* Where the packet's next job and next operation are. */
typedef struct cursor {
  const tb_cuda_job *job;
  const tb_cuda_operation *operation;
} cursor;

static void unpack_device_drafts(const tb_cuda_drafts *from, tb_device_drafts *to) {
  to->read_count = (uint32_t)from->read[0];
  if (to->read_count) memcpy(to->read, from->read + 1, to->read_count * sizeof *to->read);
}

static int32_t draft_token(const tb_job *job, uint32_t draft) {
  return job->device_drafts ? job->device_drafts->read[draft] : job->round->drafts[draft].token;
}

static void unpack_task(const tb_cuda_operation *from, const tb_task *task, const tb_job *job,
                        int32_t token) {
  if (task->draw) *task->draw->tokens = token;
  for (uint32_t i = 0; i < task->report_count; i++)
    tb_unpack_report(&from[i], &task->reports[i], job);
}

/* Only the positions where a round emits have results, and its path meets those in ascending order.
 */
static void unpack_job(cursor *next, tb_cuda_outcome outcome, tb_job *job) {
  const tb_cuda_job *packed = tb_needs_conclusion(job) ? next->job++ : NULL;
  tb_round *round = job->round;
  job->status = (tombola_status)outcome.status;
  if (job->status) {
    job->culprit = outcome.token;
    job->failed = outcome.failed == TB_NO_POSITION ? NULL : tb_task_at(job, outcome.failed).plan;
  }
  if (packed && job->device_drafts)
    unpack_device_drafts(&packed->device_drafts, job->device_drafts);
  if (packed && round) {
    round->accepted = outcome.accepted;
    if (round->accepted) memcpy(round->path, packed->path, round->accepted * sizeof *round->path);
  }
  for (uint32_t i = 0, position = 0, emitted = 0; i < tb_task_count(job); i++) {
    const tb_task task = tb_task_at(job, i);
    const tb_cuda_operation *operations = next->operation;
    next->operation += task.report_count;
    if (job->status || (round && i != position)) continue;
    if (round && emitted < round->accepted) {
      const uint32_t draft = round->path[emitted++];
      unpack_task(operations, &task, job, draft_token(job, draft));
      position = round->drafts[draft].next;
    } else if (!round || outcome.token >= 0) {
      unpack_task(operations, &task, job, outcome.token);
    }
  }
  if (job->beam_top_k) tb_beam_top_k_settle(job->beam_top_k);
}

bool tb_packet_read(const tb_packet *packet, tb_batch *batch) {
  for (uint32_t i = 0; i < batch->job_count; i++)
    if (packet->outcomes[i].status == TB_CUDA_UNWRITTEN) return false;
  cursor next = {packet->jobs, packet->operations};
  for (uint32_t i = 0; i < batch->job_count; i++)
    unpack_job(&next, packet->outcomes[i], &batch->jobs[i]);
  return true;
}
