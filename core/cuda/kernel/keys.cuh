/* Rank keys. A key is a logit above a token id, so that of two tokens the one ahead in rank order
 * has the greater key. No two tokens of a row have the same key, and whatever a sampler keeps of a
 * row is an interval of keys. 0 is no token. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_KEYS_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_KEYS_CUH

#include "core/cuda/kernel/intrinsics.cuh"
#include "core/draw/lanes_scalar.h"
/* After the lanes that it is written over. */
#include "core/draw/arithmetic.h"

INLINE uint64_t key_of(float logit, uint32_t token) {
  return (uint64_t)tb_ordered(logit) << 32 | ~token;
}

INLINE float logit_of(uint64_t key) { return tb_from_ordered((uint32_t)(key >> 32)); }
INLINE uint32_t token_of(uint64_t key) { return ~(uint32_t)key; }

/* The bounds of the keys that have this logit. */
INLINE uint64_t lowest_key(float logit) { return key_of(logit, UINT32_MAX); }
INLINE uint64_t highest_key(float logit) { return key_of(logit, 0); }

/* The lowest logit with which `token`, or any later one, has a key of at least `low`. */
INLINE float floor_from(uint64_t low, int32_t token) {
  return tb_from_ordered((uint32_t)(low >> 32) + (token > 0 && (uint32_t)token > token_of(low)));
}

/* Both ends belong to it. */
struct interval {
  uint64_t low, high;
  __device__ bool has(uint64_t key) const { return key >= low && key <= high; }
  __device__ bool is_empty() const { return low > high; }
};

#endif
