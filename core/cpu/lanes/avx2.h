/* Eight lanes, with AVX2, FMA and F16C. portable.h describes the operations. */
#ifndef TOMBOLA_CORE_CPU_LANES_AVX2_H
#define TOMBOLA_CORE_CPU_LANES_AVX2_H

#include <immintrin.h>

#define LANES 8
#define LANES_KERNEL tb_avx2_kernel
#include "core/cpu/lanes/vector.h"

typedef lanes_i32 lanes_mask;

TB_INLINE lanes_mask lanes_above(lanes_f32 a, lanes_f32 b) { return a > b; }
TB_INLINE lanes_mask lanes_at_least(lanes_f32 a, lanes_f32 b) { return a >= b; }
TB_INLINE lanes_mask lanes_equal(lanes_f32 a, lanes_f32 b) { return a == b; }
TB_INLINE lanes_mask lanes_same_word(lanes_u32 a, lanes_u32 b) { return a == b; }
TB_INLINE lanes_mask lanes_either_nan(lanes_f32 a, lanes_f32 b) {
  return (lanes_mask)_mm256_cmp_ps(a, b, _CMP_UNORD_Q);
}

TB_INLINE uint32_t lanes_mask_bits(lanes_mask mask) {
  return (uint32_t)_mm256_movemask_ps((__m256)mask);
}
TB_INLINE lanes_mask lanes_mask_of(uint32_t bits) {
  const lanes_u32 own = {1, 2, 4, 8, 16, 32, 64, 128};
  return (bits & own) == own;
}

TB_INLINE lanes_f32 lanes_select(lanes_mask mask, lanes_f32 yes, lanes_f32 no) {
  return _mm256_blendv_ps(no, yes, (__m256)mask);
}
TB_INLINE lanes_f32 lanes_max(lanes_f32 a, lanes_f32 b) { return _mm256_max_ps(a, b); }
TB_INLINE lanes_f32 lanes_min(lanes_f32 a, lanes_f32 b) { return _mm256_min_ps(a, b); }
TB_INLINE lanes_f32 lanes_fma(lanes_f32 a, lanes_f32 b, lanes_f32 c) {
  return _mm256_fmadd_ps(a, b, c);
}

TB_INLINE lanes_u64 lanes_multiply_low(lanes_u64 a, uint32_t b) {
  return (lanes_u64)_mm256_mul_epu32((__m256i)a, _mm256_set1_epi64x(b));
}

TB_INLINE float lanes_sum(lanes_f32 value) {
  value += _mm256_permute2f128_ps(value, value, 1);
  value += _mm256_permute_ps(value, 0x4e);
  return value[0] + value[1];
}
TB_INLINE float lanes_largest(lanes_f32 value) {
  value = lanes_max(value, _mm256_permute2f128_ps(value, value, 1));
  value = lanes_max(value, _mm256_permute_ps(value, 0x4e));
  return lanes_max(value, _mm256_permute_ps(value, 0xb1))[0];
}

/* Within each half of the vectors. */
TB_INLINE lanes_f32 max_of_pairs(lanes_f32 a, lanes_f32 b) {
  return lanes_max(_mm256_shuffle_ps(a, b, 0x88), _mm256_shuffle_ps(a, b, 0xdd));
}

TB_INLINE lanes_f32 max_of_fours(const lanes_f32 values[4]) {
  return max_of_pairs(max_of_pairs(values[0], values[1]), max_of_pairs(values[2], values[3]));
}

TB_INLINE lanes_f32 lanes_largest_of_each(const lanes_f32 values[LANES]) {
  const lanes_f32 a = max_of_fours(values), b = max_of_fours(values + 4);
  return lanes_max(_mm256_blend_ps(a, b, 0xf0), _mm256_permute2f128_ps(a, b, 0x21));
}

/* For each set of lanes, their numbers in order, four bits each. */
#define PICK(bits, lane) \
  (((bits) >> (lane) & 1U) * (lane) << 4 * __builtin_popcount((bits) & ((1U << (lane)) - 1)))
#define ORDER(b) \
  (PICK(b, 1) | PICK(b, 2) | PICK(b, 3) | PICK(b, 4) | PICK(b, 5) | PICK(b, 6) | PICK(b, 7))
#define ORDERS_4(b) ORDER(b), ORDER((b) + 1), ORDER((b) + 2), ORDER((b) + 3)
#define ORDERS_16(b) ORDERS_4(b), ORDERS_4((b) + 4), ORDERS_4((b) + 8), ORDERS_4((b) + 12)
#define ORDERS_64(b) ORDERS_16(b), ORDERS_16((b) + 16), ORDERS_16((b) + 32), ORDERS_16((b) + 48)
static const uint32_t lane_orders[] = {ORDERS_64(0), ORDERS_64(64), ORDERS_64(128), ORDERS_64(192)};

TB_INLINE void lanes_store_chosen(void *to, lanes_u32 value, uint32_t bits) {
  const lanes_u32 order = lane_orders[bits] >> (lanes_u32){0, 4, 8, 12, 16, 20, 24, 28};
  lanes_store(to, _mm256_permutevar8x32_ps((__m256)value, (__m256i)order));
}

TB_INLINE lanes_f32 lanes_load_bf16(const void *from) {
  return (lanes_f32)((lanes_u32)_mm256_cvtepu16_epi32(_mm_loadu_si128(from)) << 16);
}
TB_INLINE lanes_f32 lanes_load_f16(const void *from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

#endif
