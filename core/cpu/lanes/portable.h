/* Four lanes in plain C, for any CPU, and the description of every layer's operations. */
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

/* The mask of vector number `part`, from a bit for each of 64 values. */
TB_INLINE lanes_mask lanes_mask_of(uint64_t bits, uint32_t part) {
  const lanes_u32 own = (lanes_u32){1, 2, 4, 8} << part % 8 * 4;
  return ((uint32_t)(bits >> part / 8 * 32) & own) == own;
}

TB_INLINE lanes_f32 lanes_select(lanes_mask mask, lanes_f32 yes, lanes_f32 no) {
  return (lanes_f32)((mask & (lanes_i32)yes) | (~mask & (lanes_i32)no));
}
/* These two take the mask of a comparison, and are cheaper than selecting. */
TB_INLINE lanes_f32 lanes_or_zero(lanes_mask mask, lanes_f32 value) {
  return (lanes_f32)(mask & (lanes_i32)value);
}
TB_INLINE lanes_f32 lanes_add_where(lanes_mask mask, lanes_f32 sum, lanes_f32 value) {
  return sum + lanes_or_zero(mask, value);
}

#if defined(__SSE2__) && !defined(TB_LANES_PLAIN)
#include "core/cpu/lanes/sse2.h"
#else
TB_INLINE lanes_mask lanes_either_nan(lanes_f32 a, lanes_f32 b) { return ~((a <= b) | (a > b)); }

/* A bit for each lane. */
TB_INLINE uint32_t lanes_mask_bits(lanes_mask mask) {
  const lanes_i32 bits = mask & (lanes_i32){1, 2, 4, 8};
  return (uint32_t)(bits[0] | bits[1] | bits[2] | bits[3]);
}

/* Of two zeros, or with a NaN on either side, a layer may give either operand. */
TB_INLINE lanes_f32 lanes_max(lanes_f32 a, lanes_f32 b) { return lanes_select(a > b, a, b); }
TB_INLINE lanes_f32 lanes_min(lanes_f32 a, lanes_f32 b) { return lanes_select(a < b, a, b); }

TB_INLINE lanes_f32 lanes_fma(lanes_f32 a, lanes_f32 b, lanes_f32 c) {
  return (lanes_f32){fmaf(a[0], b[0], c[0]), fmaf(a[1], b[1], c[1]), fmaf(a[2], b[2], c[2]),
                     fmaf(a[3], b[3], c[3])};
}

/* The 64-bit products of the lanes' low halves. */
TB_INLINE lanes_u64 lanes_multiply_low(lanes_u64 a, uint32_t b) { return (a & UINT32_MAX) * b; }

TB_INLINE lanes_u32 load_halves(const void *from) {
  uint16_t __attribute__((vector_size(2 * LANES))) halves;
  memcpy(&halves, from, sizeof halves);
  return __builtin_convertvector(halves, lanes_u32);
}

/* On 16-bit lanes. */
TB_INLINE lanes_i16 pick_i16(lanes_i16 mask, lanes_i16 a, lanes_i16 b) {
  return (mask & a) | (~mask & b);
}
TB_INLINE lanes_i16 lanes_max_i16(lanes_i16 a, lanes_i16 b) { return pick_i16(a > b, a, b); }
TB_INLINE lanes_i16 lanes_min_i16(lanes_i16 a, lanes_i16 b) { return pick_i16(a < b, a, b); }
TB_INLINE lanes_u16 lanes_max_u16(lanes_u16 a, lanes_u16 b) {
  return (lanes_u16)pick_i16(a > b, (lanes_i16)a, (lanes_i16)b);
}
TB_INLINE lanes_u16 lanes_min_u16(lanes_u16 a, lanes_u16 b) {
  return (lanes_u16)pick_i16(a < b, (lanes_i16)a, (lanes_i16)b);
}
#endif

/* a * b + c, fused or not, whichever is quicker: for bounds and alarms only. */
TB_INLINE lanes_f32 lanes_rough_fma(lanes_f32 a, lanes_f32 b, lanes_f32 c) { return a * b + c; }

/* Across the lanes. */
TB_INLINE float lanes_sum(lanes_f32 value) { return (value[0] + value[1]) + (value[2] + value[3]); }
TB_INLINE float lanes_largest(lanes_f32 value) {
  const float low = value[0] > value[1] ? value[0] : value[1];
  const float high = value[2] > value[3] ? value[2] : value[3];
  return low > high ? low : high;
}

/* Two stages that make LANES vectors one, whose lane i is the largest lane of vector i: the first
 * makes two vectors one, and the second takes LANES / 2 of those. */
TB_INLINE lanes_f32 lanes_fold_two(lanes_f32 a, lanes_f32 b) {
  return lanes_max((lanes_f32){a[0], a[2], b[0], b[2]}, (lanes_f32){a[1], a[3], b[1], b[3]});
}
TB_INLINE lanes_f32 lanes_fold_rest(const lanes_f32 twos[LANES / 2]) {
  return lanes_fold_two(twos[0], twos[1]);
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

/* The reverse: puts successive values in the lanes whose bits are set, and keeps `rest` in the
 * others. It may read LANES values. */
TB_INLINE lanes_f32 lanes_load_chosen(const float *from, uint32_t bits, lanes_f32 rest) {
  for (; bits; bits &= bits - 1) rest[__builtin_ctz(bits)] = *from++;
  return rest;
}

TB_INLINE lanes_f32 lanes_load_bf16(const void *from) {
  return (lanes_f32)(load_halves(from) << 16);
}

/* From f16 in the low half of each lane. */
TB_INLINE lanes_f32 lanes_widen_f16(lanes_u32 halves) {
  const lanes_u32 magnitude = halves & 0x7fffU;
  /* Multiplying corrects the exponent's bias, and normalises subnormals. */
  const lanes_u32 finite = (lanes_u32)((lanes_f32)(magnitude << 13) * 0x1p112F);
  const lanes_u32 special = (lanes_u32)(magnitude >= 0x7c00U) & 0x7f800000U;
  return (lanes_f32)(finite | special | (halves ^ magnitude) << 16);
}

TB_INLINE lanes_f32 lanes_load_f16(const void *from) { return lanes_widen_f16(load_halves(from)); }

/* Keeps a loaded value in its register, where the compiler would load it again for each use. */
TB_INLINE lanes_f32 lanes_hold(lanes_f32 value) { return value; }

#endif
