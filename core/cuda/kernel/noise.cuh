/* Bounds on the Gumbel noise of groups of tokens, which let a draw skip nearly all of a row. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_NOISE_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_NOISE_CUH

#include "core/cuda/kernel/view.cuh"

/* No token of a group has more noise, -log(E), than its leader. The leader's E is
 * -log(1 - u) / 64, which is at least u / 64. The slack covers rough_log2, and tb_log_noise, which
 * is good to 3e-7 of at most 27.1 and not quite monotone. */
INLINE float noise_bound(uint32_t group_word) {
  return (38 - rough_log2((float)group_word + 0.5F)) * (float)TB_LN_2 + 1e-4F;
}

OUTLINED float noise_bound_of_token(const tb_noise_key *noise, uint32_t token) {
  return noise_bound(tb_noise_word(noise, TB_STREAM_GROUP, token / TB_GROUP));
}

/* One Philox counter serves four groups, 16 apart, so 16 threads make a run of 64. The task's
 * blocks share the runs out, to their last threads. */
INLINE void bound_noise(const tb_cuda_task &task, slice own) {
  const view &row = task.view;
  const tb_noise_key noise = task.noise;
  const uint32_t first = (uint32_t)(row.origin + CHUNK - 1) / TB_GROUP, count = row.window_count;
  float *const bounds = in_global(row.noise_bounds);
  if (!from_last() && !own.index) bounds[-1] = 0;
  ROLLED for (uint32_t group = (from_last() / 16 << own.bits | own.index) * 64 + lane() % 16;
              group < count; group += (uint32_t)row.side_threads * 4 << own.bits) {
    uint64_t words[4] = {TB_NOISE_COUNTER(first + group), noise.position, noise.sample_index,
                         tb_noise_label(&noise, TB_STREAM_GROUP)};
    tb_philox(words, noise.seed);
    TB_UNROLLED for (uint32_t i = 0; i < 4; i++) {
      if (group + 16 * i < count) (bounds + group)[16 * i] = noise_bound((uint32_t)words[i]);
    }
  }
}

/* The most noise that a token of a window can have. No E is below 2^-39. A row that is not
 * aligned starts each window with the last few tokens of the group before. */
struct noise_ceiling {
  const float *own, *before;

  __device__ float operator()(uint32_t window, uint32_t offset, bool is_there) const {
    float first = 28, second = 28;
    if (own && is_there) first = (in_global(own) + window)[offset];
    if (own && is_there) second = (in_global(before) + window)[offset];
    return fmaxf(first, second);
  }
};

INLINE noise_ceiling noise_ceiling_of(const view &row) {
  const uintptr_t back = row.origin % CHUNK ? sizeof(float) : 0;
  return {row.noise_bounds, reinterpret_cast<const float *>((uintptr_t)row.noise_bounds - back)};
}

#endif
