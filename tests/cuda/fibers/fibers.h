/* Runs CUDA kernels on the CPU. Included before a kernel's source, this gives g++ the part of CUDA
 * C that the project uses.
 *
 * Each thread of a block is a fiber. Blocks run one at a time, and a warp runs alone for as long as
 * it can; the order of blocks, warps and lanes is shuffled, and shared memory starts as garbage.
 * Threads that do not meet at one barrier or one shuffle abort the process. No two threads ever run
 * at once, so a missing fence or a plain write in place of an atomic goes unseen. */
#ifndef TOMBOLA_TESTS_CUDA_FIBERS_FIBERS_H
#define TOMBOLA_TESTS_CUDA_FIBERS_FIBERS_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "tests/cuda/runtime/stand_in.h"

#define __global__
#define __device__
#define __grid_constant__
#define __shared__ /* only `extern __shared__ uint64_t tb_shared_words[]` */
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)

struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};

struct tb_fiber_index {
  uint32_t x;
};

extern tb_fiber_index threadIdx, blockIdx, gridDim;

/* ---- Launches ---- */

void tb_fibers_run(const tb_launch *launch, void (*thread)(const void *parameter));

template <class Parameter, void (*kernel)(Parameter)>
const void *tb_fibers_kernel() {
  static const tb_stand_in_kernel address = {[](const tb_launch *launch) {
                                               tb_fibers_run(launch, [](const void *parameter) {
                                                 kernel(*static_cast<const Parameter *>(parameter));
                                               });
                                             },
                                             sizeof(Parameter)};
  return &address;
}

template <class Parameter>
Parameter tb_parameter_of(void (*kernel)(Parameter));

#define TB_KERNEL_ADDRESS(kernel) tb_fibers_kernel<decltype(tb_parameter_of(kernel)), kernel>()

/* ---- Threads that meet. The line tells one meeting from another. ---- */

void __syncthreads(int line = __builtin_LINE());

/* What the lanes of a warp gave. */
struct tb_meeting {
  uint64_t values[32], sum, max;
};

/* `mask` must name the whole warp. */
const tb_meeting *tb_fibers_meet_warp(uint32_t mask, uint64_t value, int line);

template <class Value>
Value __shfl_xor_sync(uint32_t mask, Value value, uint32_t distance, int line = __builtin_LINE()) {
  uint64_t word = 0;
  static_assert(sizeof value <= sizeof word, "CUDA shuffles nothing larger");
  memcpy(&word, &value, sizeof value);
  const uint64_t *words = tb_fibers_meet_warp(mask, word, line)->values;
  memcpy(&value, &words[threadIdx.x % 32 ^ distance], sizeof value);
  return value;
}

inline uint32_t __reduce_add_sync(uint32_t mask, uint32_t value, int line = __builtin_LINE()) {
  return (uint32_t)tb_fibers_meet_warp(mask, value, line)->sum;
}

inline uint32_t __reduce_max_sync(uint32_t mask, uint32_t value, int line = __builtin_LINE()) {
  return (uint32_t)tb_fibers_meet_warp(mask, value, line)->max;
}

inline uint32_t __ballot_sync(uint32_t mask, bool vote, int line = __builtin_LINE()) {
  return __reduce_add_sync(mask, (uint32_t)vote << threadIdx.x % 32, line);
}

/* ---- Atomics and conversions ---- */

inline void __threadfence() {}

inline uint32_t tb_replace(uint32_t *word, uint32_t value) {
  const uint32_t old = *word;
  *word = value;
  return old;
}

inline uint32_t atomicAdd(uint32_t *word, uint32_t value) {
  return tb_replace(word, *word + value);
}
inline uint32_t atomicSub(uint32_t *word, uint32_t value) {
  return tb_replace(word, *word - value);
}
inline uint32_t atomicAnd(uint32_t *word, uint32_t value) {
  return tb_replace(word, *word & value);
}

/* Saturates, as the device does. */
inline uint64_t __float2ull_rn(float value) {
  if (!(value > 0)) return 0;
  return value < 0x1p64F ? (uint64_t)rintf(value) : UINT64_MAX;
}

inline uint32_t __ffs(uint32_t bits) { return (uint32_t)__builtin_ffs((int)bits); }
inline uint16_t __ushort_as_half(uint16_t bits) { return bits; }
float __half2float(uint16_t half);

#endif
