#include "tests/cuda/device/slow_copy.h"

static __device__ uint64_t nanoseconds() {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

static __global__ void slow_copy(tb_slow_copy copy) {
  const uint64_t end = nanoseconds() + copy.delay_ms * uint64_t{1000000};
  while (nanoseconds() < end) continue;
  memcpy(copy.to, copy.from, copy.size);
}

const void *const tb_slow_copy_kernel = reinterpret_cast<const void *>(slow_copy);
