/* Writes a job's outcome for the host, and its row of the device results. One warp writes a row. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_RESULTS_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_RESULTS_CUH

#include "core/cuda/kernel/report.cuh"

INLINE void write_token(const tb_device_results &to, void *tokens, size_t index, int32_t token) {
  if (to.are_int64)
    in_global(static_cast<int64_t *>(tokens))[index] = token;
  else
    in_global(static_cast<int32_t *>(tokens))[index] = token;
}

/* `token_at` gives each of the first `count` tokens. */
template <class TokenAt>
INLINE void write_tokens(const tb_device_results &to, uint32_t row, int32_t status, uint32_t count,
                         TokenAt token_at) {
  if (to.statuses && !lane()) in_global(to.statuses)[row] = status;
  if (to.token_counts && !lane()) in_global(to.token_counts)[row] = (int32_t)count;
  ROLLED for (uint32_t i = lane(); to.tokens && i < to.token_stride; i += WARP) {
    write_token(to, to.tokens, tb_device_token_index(&to, row, i),
                i < count ? token_at(i) : to.pad_token);
  }
}

/* Of one token. `from` is NULL if it has none. */
OUTLINED void write_logprobs(size_t index, tb_cuda_slot *from) {
  const tb_device_results &to = shared.grid.device;
  const tb_cuda_slot slot = from ? *from : tb_cuda_slot{NAN, 0, 0, 0};
  if (!lane() && to.logprobs) to.logprobs[index] = slot.logprob;
  if (!lane() && to.ranks) to.ranks[index] = (int32_t)slot.rank;
  ROLLED for (uint32_t i = lane(); i < to.top_stride; i += WARP) {
    const tb_cuda_top_entry entry =
        i < slot.top_count ? top_entries_of(from)[i] : tb_cuda_top_entry{to.pad_token, -INFINITY};
    if (to.top_tokens) write_token(to, to.top_tokens, index * to.top_stride + i, entry.token);
    if (to.top_logprobs) to.top_logprobs[index * to.top_stride + i] = entry.logprob;
  }
}

/* The task that reported on a job's token is at the position after the drafts accepted before it.
 */
OUTLINED void write_all_logprobs(uint32_t row, uint32_t count) {
  const uint32_t stride = shared.grid.device.token_stride;
  ROLLED for (uint32_t i = 0; i < stride; i++) {
    tb_cuda_slot *slot = nullptr;
    if (i < count && !shared.task.job) slot = shared.task.slot;
    if (i < count && shared.task.job)
      slot = shared.job.tasks[i ? shared.drafts[shared.path[i - 1]].next : 0].slot;
    write_logprobs((size_t)row * stride + i, slot);
  }
}

/* Of the job of the task in shared memory. A job that failed has accepted nothing, and a constant 0
 * leaves little code. */
template <bool IS_GENERAL>
INLINE void write_outcome(const tb_cuda_grid &grid, const tb_cuda_outcome &outcome) {
  const uint32_t row = shared.task.row, accepted = outcome.accepted;
  const uint32_t count = accepted + (!outcome.status && outcome.token >= 0);
  if (!lane()) in_global(grid.outcomes)[shared.task.job_index] = outcome;
  ROLLED for (uint32_t i = lane(); i < accepted; i += WARP) {
    in_global(shared.job.path)[i] = shared.path[i];
  }
  write_tokens(grid.device, row, outcome.status, count, [&](uint32_t i) {
    return i < accepted ? shared.drafts[shared.path[i]].token : outcome.token;
  });
  if (IS_GENERAL && RARELY(grid.has_device_logprobs)) write_all_logprobs(row, count);
}

/* The rows that have no job are dealt out to the grid's warps. */
template <bool IS_GENERAL>
OUTLINED void pad_idle_rows() {
  const tb_cuda_grid &grid = shared.grid;
  ROLLED for (uint32_t row = blockIdx.x * WARPS + warp(); row < grid.row_count;
              row += grid.block_count * WARPS) {
    const tombola_status status = grid.failure ? grid.failure : grid.statuses[row];
    if (!status) continue;
    write_tokens(grid.device, row, status, 0, [](uint32_t) { return 0; });
    if (IS_GENERAL && grid.has_device_logprobs) write_all_logprobs(row, 0);
  }
}

#endif
