/* The passes behind core/draw/moments.h: exact sums for the entropy and the spread of the kept
 * tokens, and the selection of a band around a logit. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_MOMENTS_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_MOMENTS_CUH

#include "core/cuda/kernel/select.cuh"

/* Any kind of sum that moment_term has, at the row's scale; or LOWEST_LOGIT, as lowest_logit has
 * it. */
COLLECTIVE OUTLINED uint64_t total_moment(ranking of, sum_kind kind) {
  uint64_t own = 0;
  const auto add = [&](uint64_t value) {
    own = kind == LOWEST_LOGIT ? larger(own, value) : own + value;
  };
  const auto add_token = [&](uint64_t key) {
    add(kind == LOWEST_LOGIT ? ~key >> 32
                             : mass_of(moment_term(kind, logit_of(key), of.state().scale)));
  };
  if (is_widespread(of)) {
    set_sum(of, kind);
    post_sum(1);
    complete_sum(1);
    ROLLED for (uint32_t span = threadIdx.x; span < span_count_of(of.row()); span += THREADS) {
      add(span_totals_of(blockIdx.x)[span]);
    }
    visit_listed(of, add_token);
  } else {
    visit_kept(of, add_token);
  }
  return kind == LOWEST_LOGIT ? block_max((uint32_t)own) : block_sum(own);
}

/* The least distance from a centre within which the kept tokens weigh `target`, which they do in
 * all. The bits of distances order as the distances do, and each histogram settles 9 of them. */
COLLECTIVE OUTLINED float select_distance(ranking of, float centre, weighing by, uint64_t target) {
  if (!of.is_held()) hold(of);
  uint32_t settled = 0;
  ROLLED for (int32_t shift = 27; shift >= 0; shift -= 9) {
    shared.bins[threadIdx.x] = {};
    visit_kept(of, [&](uint64_t key) {
      const uint32_t index = (lanes_to_bits(tb_distance(logit_of(key), centre)) ^ settled) >> shift;
      if (index < THREADS) add_to_bin({index, 1, weight_of(of, by, key)});
    });
    __syncthreads();
    const uint64_t weight = own_bin_weight();
    const uint64_t left = target - block_running_sum(weight).before;
    if (!__syncthreads_or(left - 1 < weight)) return INFINITY;
    const search found =
        broadcast(left - 1 < weight, [&] { return search{{}, left, threadIdx.x}; });
    settled |= found.count << shift;
    target = found.target;
  }
  return lanes_from_bits(settled);
}

#endif
