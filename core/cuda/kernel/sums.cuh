/* Exact sums over the kept tokens: their count, or their mass. A few tokens are added up by the
 * block that needs the sum, and many by the whole grid. A new kind of sum needs a sum_kind, and its
 * term in spans.cuh. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_SUMS_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_SUMS_CUH

#include "core/cuda/kernel/help.cuh"

/* Whether so many windows have kept tokens that reading them all is quicker than choosing. A row
 * that is all listed has no windows to choose from. */
COLLECTIVE INLINE bool is_widespread(const ranking &of) {
  if (of.is_held()) return false;
  const bool has_some = highest_key(of.state().share_maxima[threadIdx.x]) >= of.kept.low;
  return __syncthreads_count(has_some) > (int)THREADS / 2 && of.row().window_count;
}

/* Some thread calls `visit` with the key of each kept token. A barrier comes before any call. */
template <class Visit>
COLLECTIVE INLINE void visit_kept(const ranking &of, Visit visit) {
  if (!of.is_held() && of.row().window_count) return visit_row(of, visit);
  __syncthreads();
  if (!of.is_held()) return visit_listed(of, visit);
  if (const uint64_t key = of.own_held_key()) visit(key);
}

/* This thread's part of the sum of this block's span totals. */
INLINE uint64_t own_span_totals(const view &row) {
  uint64_t sum = 0;
  ROLLED for (uint32_t span = threadIdx.x; span < span_count_of(row); span += THREADS) {
    sum += span_totals_of(blockIdx.x)[span];
  }
  return sum;
}

COLLECTIVE INLINE uint64_t total_of_few(const ranking &of, weighing by) {
  uint64_t sum = 0;
  visit_kept(of, [&](uint64_t key) { sum += weight_of(of, by, key); });
  return block_sum(sum);
}

/* Makes a ranking's sum the one in shared memory. */
COLLECTIVE INLINE void set_sum(const ranking &of, sum_kind kind) {
  const row_state &state = of.state();
  const bool has_higher =
      __syncthreads_or(highest_key(state.share_maxima[threadIdx.x]) > of.kept.high);
  if (!threadIdx.x) {
    shared.sum.kind = kind;
    shared.sum.which = of.which;
    shared.sum.summands[0] = {of.kept, state.scale, has_higher || of.row().is_raw};
  }
  __syncthreads();
}

/* Of the sum in shared memory, once its spans are done. */
COLLECTIVE INLINE uint64_t total_of_spans(weighing by) {
  const ranking of = {shared.sum.which, shared.sum.summands[0].kept};
  uint64_t sum = own_span_totals(of.row());
  visit_listed(of, [&](uint64_t key) { sum += weight_of(of, by, key); });
  return block_sum(sum);
}

COLLECTIVE OUTLINED uint64_t total_of_many(ranking of, weighing by) {
  set_sum(of, by == BY_MASS ? SUM_OF_MASSES : SUM_OF_ONES);
  post_sum(1);
  complete_sum(1);
  return total_of_spans(by);
}

/* For a caller that is itself short of time. */
COLLECTIVE INLINE uint64_t total_inline(ranking of, weighing by) {
  if (by == BY_MASS) of = cut_at_logit(of, of.state().mass_floor);
  return is_widespread(of) ? total_of_many(of, by) : total_of_few(of, by);
}

COLLECTIVE OUTLINED uint64_t total_of(ranking of, weighing by) { return total_inline(of, by); }
COLLECTIVE INLINE uint64_t total_mass(const ranking &of) { return total_of(of, BY_MASS); }

COLLECTIVE INLINE uint32_t count_kept(const ranking &of) {
  if (of.is_held()) return (uint32_t)__syncthreads_count(of.own_held_key() != 0);
  return (uint32_t)total_of(of, BY_COUNT);
}

#endif
