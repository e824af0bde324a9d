/* The GPU's primitives for the sampler chain, which core/draw/stages.h describes. A kept set is a
 * ranking of the task's own row, and every primitive but the first two is collective. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_CHAIN_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_CHAIN_CUH

#include "core/cuda/kernel/moments.cuh"

using kept_set = ranking;

INLINE float kept_max(const kept_set &kept) { return kept.max(); }
INLINE kept_set keep_from_logit(const kept_set &kept, float lowest) {
  return cut_at_logit(kept, lowest);
}

/* A count of 1 always leaves that token's own key as the low end. */
COLLECTIVE INLINE kept_set keep_first(const kept_set &kept, uint32_t count) {
  return count > 1 && count >= kept.row().end ? kept : cut_to_count(kept, count);
}

COLLECTIVE OUTLINED kept_set keep_mass(kept_set kept, float temperature, double share) {
  set_temperature(kept.which, kept.max(), temperature);
  return cut_to_mass(kept, share);
}

COLLECTIVE OUTLINED kept_set drop_first(kept_set kept, uint32_t count) {
  kept.kept.high = cut_to_count(kept, count + 1).kept.low;
  return kept;
}

COLLECTIVE OUTLINED uint64_t sum_mass(kept_set kept, float temperature) {
  set_temperature(kept.which, kept.max(), temperature);
  return total_mass(kept);
}

COLLECTIVE OUTLINED tb_entropy_sums sum_entropy(kept_set kept, float temperature) {
  const uint64_t mass = sum_mass(kept, temperature);
  return {mass, total_moment(cut_at_logit(kept, kept.state().mass_floor), SUM_OF_ENTROPY_TERMS)};
}

COLLECTIVE INLINE tb_extent extent_of(const kept_set &kept) {
  const uint32_t count = count_kept(kept);
  return {count, tb_from_ordered(~(uint32_t)total_moment(kept, LOWEST_LOGIT))};
}

COLLECTIVE INLINE tb_depth_sums sum_depths(const kept_set &kept, const tb_scale *scale) {
  __syncthreads();
  if (!threadIdx.x) kept.state().scale = *scale;
  __syncthreads();
  const uint64_t steps = total_moment(kept, SUM_OF_DEPTHS);
  return {steps, total_moment(kept, SUM_OF_SQUARED_DEPTHS)};
}

/* The band that holds a prefix with enough weight is wide enough. It is also the narrowest, unless
 * the prefix's first token lies further from the centre than its last. */
COLLECTIVE OUTLINED float distance_to_prefix(kept_set prefix, kept_set kept, float centre,
                                             weighing by, uint64_t target) {
  const float last = logit_of(prefix.kept.low), to_first = tb_distance(kept.max(), centre);
  if (last <= centre && tb_distance(last, centre) > to_first) return tb_distance(last, centre);
  return select_distance(cut_at_logit(kept, tb_band_bottom(centre, to_first)), centre, by, target);
}

COLLECTIVE INLINE float distance_to_mass(const kept_set &kept, float centre, float temperature,
                                         uint64_t total, double share) {
  return distance_to_prefix(keep_mass(kept, temperature, share), kept, centre, BY_MASS,
                            tb_nucleus_mass(total, share));
}

COLLECTIVE INLINE float distance_to_count(const kept_set &kept, float centre, uint32_t count) {
  if (count_kept(kept) < count) return INFINITY;
  return distance_to_prefix(cut_to_count(kept, count), kept, centre, BY_COUNT, count);
}

/* After the primitives that it is written over. */
#include "core/draw/stages.h"

/* Runs the task's stages from `first` up to `end`. */
COLLECTIVE OUTLINED tb_chain_state run_stages(tb_chain_state now, uint32_t first, uint32_t end) {
  return tb_run_stages(now, shared.task.stages + first, shared.task.stages + end,
                       &shared.task.noise);
}

#endif
