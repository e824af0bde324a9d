/* The kernels. The lean one runs the steps that engines send most: draws, and rounds under `match`,
 * with no logprobs. The general one runs any step, and its blocks help one another with sums. Both
 * try lean.cuh's short way first, and take sample.cuh's for a row that it does not settle. */
#include "core/cuda/kernel/kernel.h"

#include "core/cuda/kernel/lean.cuh"
#include "core/cuda/kernel/merge.cuh"
#include "core/cuda/kernel/results.cuh"
#include "core/cuda/kernel/round.cuh"
#include "core/cuda/kernel/scan.cuh"

/* How tb_launch names a kernel. */
#ifndef TB_KERNEL_ADDRESS
#define TB_KERNEL_ADDRESS(kernel) reinterpret_cast<const void *>(kernel)
#endif

/* ---- A task's scan ---- */

/* What the last warps do beside the scan. The task may be in any memory. */
INLINE void do_side_work(const tb_cuda_task &task, slice own) {
  const uint32_t role = from_last() / WARP;
  if (task.view.noise_bounds) bound_noise(task, own);
  if (role == 1 && task.view.is_plain && task.view.listed_count)
    list_ragged_ends(task, task.view, own, lane());
  if (role == 2) {
    if (task.job && !task.has_device_drafts) load_job(task.job);
    ROLLED for (uint32_t i = 0; task.route == TB_ROUTE_TOP_K_LOGPROBS && i < task.operation_count;
                i++) {
      copy_words(&shared.operations[i], in_global(task.operations) + i, lane());
    }
  }
}

OUTLINED void scan_with_estimates(slice own) { scan_view<WITH_ESTIMATES>(OWN_ROW, own); }

/* Of the task in shared memory, whose row is not plain. If its job cannot reach it, it is marked
 * so, and not scanned. */
COLLECTIVE OUTLINED void scan_other(slice own) {
  const tb_cuda_task &task = shared.task;
  __syncthreads();
  if (RARELY(task.has_device_drafts) && !load_job_with_drafts()) return;
  if (RARELY(task.view.stop_test)) allow_stops_if_alone();
  if (RARELY(task.raw)) {
    copy_words(&shared.second_view, in_global(task.raw));
    __syncthreads();
  }
  if (RARELY(task.view.estimates && !task.view.open && !task.view.listed_count && !task.raw)) {
    scan_with_estimates(own);
  } else {
    ROLLED for (uint32_t which = OWN_ROW; which <= (task.raw ? SECOND_ROW : OWN_ROW); which++) {
      filter_and_scan((row_index)which, own);
    }
  }
  /* The side work takes this copy, since a chain may have changed which noise the task has. */
  if (RARELY(from_last() < task.view.side_threads)) do_side_work(task, own);
}

/* Copies the task to shared memory, and scans a slice of it. A plain row's scan does not wait for
 * the copy, and its code is fetched while the view is. A barrier must follow. */
COLLECTIVE INLINE void scan_task(const tb_cuda_task &task, uint32_t dtype, slice own) {
  constexpr uint32_t WORDS = sizeof task / 4;
  const uint32_t word =
      reinterpret_cast<const uint32_t *>(&task)[smaller<uint32_t>(threadIdx.x, WORDS - 1)];
  const view row = task.view;
  by_dtype(dtype, [&](auto type) {
    if (threadIdx.x < WORDS) reinterpret_cast<uint32_t *>(&shared.task)[threadIdx.x] = word;
    if (row.is_plain) scan_tiles<decltype(type)::value, PLAIN>(row, OWN_ROW, own);
  });
  if (RARELY(!row.is_plain)) return scan_other(own);
  if (RARELY(from_last() < row.side_threads)) return do_side_work(task, own);
  /* If the ragged ends are all that there is to do, this is less code to fetch. */
  if (RARELY(from_last() < row.listed_count && !row.side_threads)) {
    view bare = row;
    bare.open = nullptr;
    bare.noise_bounds = nullptr;
    bare.is_raw = false;
    list_ragged_ends(task, bare, own, from_last());
  }
}

/* ---- The end of the task in shared memory ---- */

/* Leaves the task's result for its job, and tells whether it was the last. For one warp. */
INLINE bool ends_job(sampled drawn, bool has_judged) {
  uint32_t arrived = 0;
  if (!lane()) {
    tb_cuda_result &result = in_global(shared.job.results)[shared.task.index];
    if (has_judged) result = shared.result;
    result.status = drawn.status;
    result.token = drawn.token;
    arrived = add_acquire_release(job_arrivals(shared.grid) + shared.task.job_index, 1) + 1;
  }
  __syncwarp();
  return warp_max(arrived) == shared.job.task_count;
}

/* One warp does this, unless the round may need a residual. */
template <bool IS_GENERAL>
COLLECTIVE OUTLINED void end_task_of_job(sampled drawn) {
  tb_cuda_outcome outcome = {drawn.status, drawn.token, 0, 0};
  const bool may_reject = IS_GENERAL && is_rejection_round();
  if (may_reject) {
    if (!from_first_warp([&] { return ends_job(drawn, true); })) return;
    outcome = verify_by_rejection();
  }
  if (warp() || (!may_reject && !ends_job(drawn, false))) return;
  write_outcome<IS_GENERAL>(shared.grid, conclude(outcome, may_reject));
}

/* Only the first warp's token is used. */
template <bool IS_GENERAL>
COLLECTIVE INLINE void end_task(const tb_cuda_grid &grid, sampled drawn) {
  if (RARELY(shared.task.job)) return end_task_of_job<IS_GENERAL>(drawn);
  if (!warp()) write_outcome<IS_GENERAL>(grid, {drawn.status, drawn.token, 0, 0});
}

/* A task that judges a draft reports on it, as if it will be accepted. */
COLLECTIVE OUTLINED void report_and_end_task(sampled drawn) {
  __syncthreads();
  if (!drawn.status && shared.task.draft >= 0) judge_draft();
  if (RARELY(!drawn.status && shared.task.operation_count))
    report(broadcast(!threadIdx.x, [&] { return drawn.token; }));
  end_task<true>(shared.grid, drawn);
}

/* ---- Its routes. Each ends the task, so that no register has to outlast a call. ---- */

template <bool IS_GENERAL>
COLLECTIVE OUTLINED void take_long_way(float max) {
  __syncthreads();
  const sampled drawn = shared.task.route == TB_ROUTE_UNREACHED ? sampled{} : sample(max);
  if (IS_GENERAL && shared.task.route != TB_ROUTE_UNREACHED) return report_and_end_task(drawn);
  end_task<IS_GENERAL>(shared.grid, drawn);
}

template <bool IS_GENERAL>
COLLECTIVE INLINE void end_with_winner(const tb_cuda_grid &grid, uint64_t winner) {
  const sampled drawn = {TOMBOLA_OK, token_in(shared.task.view, winner)};
  if (IS_GENERAL && RARELY(shared.task.operation_count)) return report_and_end_task(drawn);
  end_task<IS_GENERAL>(grid, drawn);
}

template <bool IS_GENERAL>
COLLECTIVE INLINE void run_task(const tb_cuda_grid &grid) {
  const tb_cuda_task &task = shared.task;
  if (RARELY(task.route == TB_ROUTE_UNREACHED)) return take_long_way<IS_GENERAL>(0);
  const float share_max = survey(OWN_ROW);
  clear_shortlist();
  const spread maxima = spread_of(share_max);
  const interval whole = whole_row(OWN_ROW, maxima.max).kept;
  if (IS_GENERAL && !threadIdx.x)
    shared.result = {0, 0, 0, whole.low, whole.high, 0, task.temperature};
  const uint32_t route = fabsf(maxima.max) < INFINITY ? task.route : uint8_t{TB_ROUTE_LONG};
  if (route >= TB_ROUTE_TOP_K) {
    const bool has_logprobs = IS_GENERAL && route == TB_ROUTE_TOP_K_LOGPROBS;
    uint64_t winner = 0;
    if (has_logprobs) post_raw_mass(maxima.max);
    const bool has_drawn = draw_from_top_k(share_max, maxima, winner);
    if (has_drawn && !has_logprobs) return end_with_winner<IS_GENERAL>(grid, winner);
    if (has_logprobs) report_from_shortlist(maxima.max, has_drawn, winner);
    if (has_drawn) return end_task<IS_GENERAL>(grid, {TOMBOLA_OK, token_in(task.view, winner)});
  } else if (IS_GENERAL && route == TB_ROUTE_UNTRUNCATED && !task.draws) {
    return report_and_end_task({TOMBOLA_OK, task.draft});
  } else if (IS_GENERAL && route != TB_ROUTE_LONG) {
    return end_with_winner<true>(grid, gumbel_max_in_nucleus(whole, whole.low));
  } else if (route == TB_ROUTE_UNTRUNCATED) {
    return end_with_winner<false>(grid, gumbel_max_of_many(whole));
  }
  take_long_way<IS_GENERAL>(maxima.max);
}

/* ---- The kernels ---- */

/* `grid` is read only after the first barrier, and the rest is what is needed of it before. Tells
 * whether this block ran the task. */
template <bool IS_GENERAL>
COLLECTIVE INLINE bool run_slice(const tb_cuda_task *tasks, uint32_t bits, uint32_t dtype,
                                 uint32_t number, const tb_cuda_grid &grid) {
  scan_task(in_global(tasks)[number >> bits], dtype, {number & ((1U << bits) - 1), bits});
  __syncthreads();
  if (!arrives_last(task_arrivals(grid) + (number >> grid.slice_bits), 1U << grid.slice_bits))
    return false;
  run_task<IS_GENERAL>(grid);
  return true;
}

static __global__ void __launch_bounds__(THREADS, TB_CUDA_BLOCKS_PER_SM)
    tombola_lean_kernel(const __grid_constant__ tb_cuda_step step) {
  const tb_cuda_grid &grid = step.grid;
  copy_words(&shared.grid, &grid, threadIdx.x - THREADS / 2);
  run_slice<false>(grid.tasks, grid.slice_bits, grid.dtype, blockIdx.x, grid);
  if (RARELY(grid.statuses)) pad_idle_rows<false>();
}

/* A block starts with the slice of its own number, and takes any others from the board. */
static __global__ void __launch_bounds__(THREADS, TB_CUDA_BLOCKS_PER_SM)
    tombola_general_kernel(const __grid_constant__ tb_cuda_step step) {
  const tb_cuda_grid &grid = shared.grid;
  const tb_cuda_task *tasks = step.grid.tasks;
  uint32_t bits = step.grid.slice_bits, dtype = step.grid.dtype, task_count = step.grid.task_count;
  const auto reread_grid = [&] {
    tasks = grid.tasks;
    bits = grid.slice_bits;
    dtype = grid.dtype;
    task_count = grid.task_count;
  };
  if (RARELY(step.standing)) {
    copy_words(&shared.grid, in_global(step.standing));
    __syncthreads();
    if (blockIdx.x >= grid.block_count) return;
    reread_grid();
  } else {
    copy_words(&shared.grid, &step.grid, threadIdx.x - THREADS / 2);
  }
  bool has_ended_all = false;
  if (blockIdx.x >> bits >= task_count) __syncthreads();
  ROLLED for (uint32_t number = blockIdx.x; number >> bits < task_count;) {
    if (run_slice<true>(tasks, bits, dtype, number, grid) && grid.has_helpers)
      has_ended_all = __syncthreads_or(
          !from_last() && atomicAdd(&in_global(grid.board)->tasks_done, 1U) == grid.task_count - 1);
    reread_grid();
    if (has_ended_all || task_count << bits <= grid.block_count) break;
    number = grid.block_count + broadcast(!from_last(), [&] {
               return atomicAdd(&in_global(grid.board)->slices_taken, 1U);
             });
  }
  if (RARELY(grid.statuses || grid.failure)) pad_idle_rows<true>();
  if (grid.has_helpers && !has_ended_all) help_others();
}

static __global__ void __launch_bounds__(THREADS)
    tombola_merge_kernel(const tb_cuda_merges merges) {
  merge(merges.items[blockIdx.x]);
}

tb_cuda_kernels tb_cuda_find_kernels(void) {
  return {TB_KERNEL_ADDRESS(tombola_lean_kernel), TB_KERNEL_ADDRESS(tombola_general_kernel),
          TB_KERNEL_ADDRESS(tombola_merge_kernel)};
}
