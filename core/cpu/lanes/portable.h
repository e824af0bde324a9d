/* Four lanes in plain C, which the compiler maps to NEON, SSE2 or whatever the target has. */
#ifndef TOMBOLA_CORE_CPU_LANES_PORTABLE_H
#define TOMBOLA_CORE_CPU_LANES_PORTABLE_H

#include <math.h>

#define LANES 4
#define LANES_KERNEL tb_portable_kernel
#include "core/cpu/lanes/vector.h"

typedef lanes_i32 lanes_mask;

TB_INLINE lanes_mask lanes_above(lanes_f32 a, lanes_f32 b) { return a > b; }
TB_INLINE lanes_mask lanes_at_least(lanes_f32 a, lanes_f32 b) { return a >= b; }
TB_INLINE lanes_mask lanes_equal(lanes_f32 a, lanes_f32 b) { return a == b; }
TB_INLINE lanes_mask lanes_same_word(lanes_u32 a, lanes_u32 b) { return a == b; }
TB_INLINE lanes_mask lanes_either_nan(lanes_f32 a, lanes_f32 b) { return ~((a <= b) | (a > b)); }

/* Between a mask and an integer with a bit for each lane; higher bits are ignored. */
TB_INLINE uint32_t lanes_mask_bits(lanes_mask mask) {
  const lanes_i32 bits = mask & (lanes_i32){1, 2, 4, 8};
  return (uint32_t)(bits[0] | bits[1] | bits[2] | bits[3]);
}
TB_INLINE lanes_mask lanes_mask_of(uint32_t bits) { return (bits & (lanes_u32){1, 2, 4, 8}) != 0; }

TB_INLINE lanes_f32 lanes_select(lanes_mask mask, lanes_f32 yes, lanes_f32 no) {
  return (lanes_f32)((mask & (lanes_i32)yes) | (~mask & (lanes_i32)no));
}
TB_INLINE lanes_f32 lanes_max(lanes_f32 a, lanes_f32 b) { return lanes_select(a > b, a, b); }
TB_INLINE lanes_f32 lanes_min(lanes_f32 a, lanes_f32 b) { return lanes_select(a < b, a, b); }

TB_INLINE lanes_f32 lanes_fma(lanes_f32 a, lanes_f32 b, lanes_f32 c) {
  return (lanes_f32){fmaf(a[0], b[0], c[0]), fmaf(a[1], b[1], c[1]), fmaf(a[2], b[2], c[2]),
                     fmaf(a[3], b[3], c[3])};
}

/* The 64-bit products of the lanes' low halves. */
TB_INLINE lanes_u64 lanes_multiply_low(lanes_u64 a, uint32_t b) { return (a & UINT32_MAX) * b; }

/* Across the lanes. */
TB_INLINE float lanes_sum(lanes_f32 value) { return (value[0] + value[1]) + (value[2] + value[3]); }
TB_INLINE float lanes_largest(lanes_f32 value) {
  const float low = value[0] > value[1] ? value[0] : value[1];
  const float high = value[2] > value[3] ? value[2] : value[3];
  return low > high ? low : high;
}

TB_INLINE lanes_f32 max_of_pairs(lanes_f32 a, lanes_f32 b) {
  return lanes_max((lanes_f32){a[0], a[2], b[0], b[2]}, (lanes_f32){a[1], a[3], b[1], b[3]});
}

/* Lane i is the largest lane of values[i]. */
TB_INLINE lanes_f32 lanes_largest_of_each(const lanes_f32 values[LANES]) {
  return max_of_pairs(max_of_pairs(values[0], values[1]), max_of_pairs(values[2], values[3]));
}

/* Stores the lanes whose bits are set, side by side. It may write all LANES places. */
TB_INLINE void lanes_store_chosen(void *to, lanes_u32 value, uint32_t bits) {
  char *next = to;
  UNROLLED for (int lane = 0; lane < LANES; lane++) {
    const uint32_t word = value[lane];
    memcpy(next, &word, sizeof word);
    next += (bits >> lane & 1) * sizeof word;
  }
}

TB_INLINE lanes_u32 load_halves(const void *from) {
  uint16_t __attribute__((vector_size(2 * LANES))) halves;
  memcpy(&halves, from, sizeof halves);
  return __builtin_convertvector(halves, lanes_u32);
}

TB_INLINE lanes_f32 lanes_load_bf16(const void *from) {
  return (lanes_f32)(load_halves(from) << 16);
}

TB_INLINE lanes_f32 lanes_load_f16(const void *from) {
  const lanes_u32 halves = load_halves(from), magnitude = halves & 0x7fffU;
  /* Multiplying corrects the exponent's bias, and normalises subnormals. */
  const lanes_u32 finite = (lanes_u32)((lanes_f32)(magnitude << 13) * 0x1p112F);
  const lanes_u32 special = (lanes_u32)(magnitude >= 0x7c00U) & 0x7f800000U;
  return (lanes_f32)(finite | special | (halves ^ magnitude) << 16);
}

#endif
