/* What the threads of a block do together.
 *
 * A function marked COLLECTIVE has barriers in it, so every thread of the block must call it, and
 * its result is the same in all of them unless it says otherwise. Only such results and the packet
 * may decide whether one is called: never a logit that a thread read for itself, since another
 * process may be rewriting those. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_BLOCK_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_BLOCK_CUH

#include "core/cuda/packet.h"

#define INLINE static __device__ __forceinline__
#define OUTLINED static __device__ __noinline__
#define COLLECTIVE

constexpr uint32_t THREADS = TB_CUDA_THREADS, WARP = 32, WARPS = THREADS / WARP;
constexpr uint32_t ALL_LANES = 0xffffffff;
constexpr uint32_t SHORTLIST = THREADS; /* tokens that fit in registers, one to a thread */
constexpr uint32_t TILE = 4 * THREADS;  /* groups that are listed at once */

/* 64-bit atomics on shared memory are loops, so a bin's weight is added in halves. */
struct bin {
  uint32_t count, weight_low, weight_high;
};

/* An interval of keys, `count` tokens in all, and the weight still to be reached within it. */
struct span {
  uint64_t low, high, target;
  uint32_t count;
};

struct block_memory {
  uint64_t partials[WARPS + 1][3]; /* of a reduction: each warp's value, and then the block's */
  uint64_t keys[SHORTLIST], weights[SHORTLIST];
  uint64_t crossing;
  span narrowed;
  bin bins[THREADS];
  uint32_t groups[TILE];
  uint32_t key_count, group_count, is_last;
};

extern __shared__ uint64_t tb_shared_words[];

INLINE block_memory &shared() { return *reinterpret_cast<block_memory *>(tb_shared_words); }
INLINE uint32_t lane() { return threadIdx.x % WARP; }

template <class Value>
INLINE Value larger(Value a, Value b) {
  return a > b ? a : b;
}

template <class Value>
INLINE Value smaller(Value a, Value b) {
  return a < b ? a : b;
}

struct take_larger {
  template <class Value>
  __device__ Value operator()(Value a, Value b) const {
    return larger(a, b);
  }
};

struct take_sum {
  template <class Value>
  __device__ Value operator()(Value a, Value b) const {
    return a + b;
  }
};

template <class Value>
INLINE Value exchange(Value value, uint32_t distance) {
  return __shfl_xor_sync(ALL_LANES, value, distance);
}

INLINE tb_runner exchange(tb_runner runner, uint32_t distance) {
  return {{exchange(runner.score.high, distance), exchange(runner.score.low, distance)},
          exchange(runner.logit, distance),
          exchange(runner.index, distance)};
}

/* Combines each aligned run of `lanes` lanes, a power of two. The whole warp must call it. */
template <class Value, class Combine>
INLINE Value across_lanes(Value value, uint32_t lanes, Combine combine) {
  for (uint32_t distance = lanes / 2; distance; distance /= 2)
    value = combine(value, exchange(value, distance));
  return value;
}

/* `across_warp` gives every lane the warp's result, which `nothing` does not change. */
template <class Value, class AcrossWarp>
COLLECTIVE INLINE Value across_block(Value value, Value nothing, AcrossWarp across_warp) {
  auto &partials = shared().partials;
  static_assert(sizeof value <= sizeof *partials, "a value fits in its slot");
  value = across_warp(value);
  if (!lane()) memcpy(partials[threadIdx.x / WARP], &value, sizeof value);
  __syncthreads();
  if (threadIdx.x < WARP) {
    if (lane() < WARPS) memcpy(&nothing, partials[lane()], sizeof value);
    value = across_warp(nothing);
    if (!lane()) memcpy(partials[WARPS], &value, sizeof value);
  }
  __syncthreads();
  memcpy(&value, partials[WARPS], sizeof value);
  return value;
}

/* A warp reduces 32 bits in one instruction. Pieces of 22 bits leave room for the carries. */
COLLECTIVE OUTLINED uint64_t block_sum(uint64_t value) {
  return across_block<uint64_t>(value, 0, [](uint64_t own) {
    uint64_t sum = 0;
    TB_UNROLLED for (uint32_t shift = 0; shift < 64; shift += 22) {
      sum += (uint64_t)__reduce_add_sync(ALL_LANES, (uint32_t)(own >> shift) & 0x3fffff) << shift;
    }
    return sum;
  });
}

COLLECTIVE OUTLINED uint64_t block_max(uint64_t value) {
  return across_block<uint64_t>(value, 0, [](uint64_t own) {
    const uint32_t high = __reduce_max_sync(ALL_LANES, (uint32_t)(own >> 32));
    return (uint64_t)high << 32 |
           __reduce_max_sync(ALL_LANES, own >> 32 == high ? (uint32_t)own : 0);
  });
}

/* Each thread gets the sum over the threads before it. */
COLLECTIVE INLINE uint64_t sum_before(uint64_t value) {
  uint64_t before = 0;
  for (uint32_t distance = 1; distance < WARP; distance *= 2) {
    const uint64_t other = exchange(value, distance);
    if (lane() & distance) before += other;
    value += other;
  }
  if (!lane()) shared().partials[threadIdx.x / WARP][0] = value;
  __syncthreads();
  for (uint32_t warp = 0; warp < threadIdx.x / WARP; warp++) before += shared().partials[warp][0];
  __syncthreads();
  return before;
}

/* Counts this block off, and tells whether it was the last. If so, it sees all that the others
 * wrote before they counted: the first barrier and fence put a block's writes before its ticket,
 * and the second fence and barrier put the last ticket before the reads. Nobody waits. */
COLLECTIVE INLINE bool is_last_of(uint32_t *left) {
  __syncthreads();
  if (!threadIdx.x) {
    __threadfence();
    shared().is_last = atomicSub(left, 1U) == 1;
    __threadfence();
  }
  __syncthreads();
  return shared().is_last;
}

#endif
