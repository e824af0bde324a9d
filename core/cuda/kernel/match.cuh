/* Concludes a job from its tasks' results: a round under the `match` rule, or a job that is no
 * round. Every row has been read by then, but only those that the rule reaches can fail a round.
 * One warp does all of this, for the job in shared memory. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_MATCH_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_MATCH_CUH

#include "core/cuda/kernel/drafts.cuh"

/* With no drafts, every rule is a plain draw; and a chain that has no token fails before any rule.
 */
INLINE bool is_rejection_round() {
  const bool is_void =
      shared.task.has_device_drafts && shared.device_drafts.culprit < shared.device_drafts.length;
  return shared.job.rule != TOMBOLA_RULE_MATCH && shared.job.draft_count && !is_void;
}

/* Accepts some drafts, and ends as a task did, if there is one. */
INLINE tb_cuda_outcome end_with(uint32_t accepted, uint32_t task) {
  if (task == TB_NO_POSITION) return {TOMBOLA_OK, -1, task, accepted};
  const tb_cuda_result &result = in_global(shared.job.results)[task];
  return {result.status, result.token, task, result.status ? 0 : accepted};
}

INLINE tb_cuda_outcome verify_by_match() {
  constexpr uint32_t NO_DRAFT = TOMBOLA_MAX_DRAFTS;
  const tb_cuda_job &job = shared.job;
  ROLLED for (uint32_t i = lane(); i < job.position_count; i += WARP) shared.accepted_at[i] =
      NO_DRAFT;
  __syncwarp();
  ROLLED for (uint32_t i = lane(); i < job.draft_count; i += WARP) {
    const tb_draft draft = shared.drafts[i];
    const tb_cuda_result &drawn = in_global(job.results)[draft.at];
    if (!drawn.status && drawn.token == draft.token) shared.accepted_at[draft.at] = (uint8_t)i;
  }
  __syncwarp();
  uint32_t position = 0, accepted = 0;
  ROLLED for (uint32_t draft;
              position != TB_NO_POSITION && (draft = shared.accepted_at[position]) != NO_DRAFT;
              position = shared.drafts[draft].next, accepted++) {
    if (!lane()) shared.path[accepted] = (uint8_t)draft;
  }
  __syncwarp();
  return end_with(accepted, position);
}

/* Of a beam step, which has a task for each beam. */
INLINE tb_cuda_outcome first_failure() {
  uint32_t first = TB_NO_POSITION;
  ROLLED for (uint32_t i = lane(); i < shared.job.task_count; i += WARP) {
    if (in_global(shared.job.results)[i].status) first = smaller(first, i);
  }
  return end_with(0, ~warp_max(~first));
}

/* `own` is the outcome of this block's task, or of the whole round if that is verified already. */
INLINE tb_cuda_outcome conclude(const tb_cuda_outcome &own, bool is_verified) {
  if (RARELY(shared.task.has_device_drafts)) {
    const tb_cuda_outcome by_chain = conclude_chain();
    if (by_chain.status) return by_chain;
    if (!shared.job.position_count) return own;
  }
  if (is_verified) return own;
  return shared.job.position_count ? verify_by_match() : first_failure();
}

#endif
