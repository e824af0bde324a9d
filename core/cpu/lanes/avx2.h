/* Eight lanes, with AVX2, FMA and F16C. portable.h describes the operations. */
#ifndef TOMBOLA_CORE_CPU_LANES_AVX2_H
#define TOMBOLA_CORE_CPU_LANES_AVX2_H

#include <immintrin.h>

#define LANES 8
#define LANES_KERNEL tb_avx2_kernel
#include "core/cpu/lanes/vector.h"

/* Comparisons set whole lanes; lanes_mask_of sets only their signs. */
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
TB_INLINE lanes_mask lanes_mask_of(uint64_t bits, uint32_t part) {
  const lanes_u32 half = lanes_of_word((uint32_t)(bits >> part / 4 * 32));
  return (lanes_mask)(half << (31 - lanes_count_from(part % 4 * LANES)));
}

TB_INLINE lanes_f32 lanes_select(lanes_mask mask, lanes_f32 yes, lanes_f32 no) {
  return _mm256_blendv_ps(no, yes, (__m256)mask);
}
TB_INLINE lanes_f32 lanes_or_zero(lanes_mask mask, lanes_f32 value) {
  return _mm256_and_ps((__m256)mask, value);
}
TB_INLINE lanes_f32 lanes_add_where(lanes_mask mask, lanes_f32 sum, lanes_f32 value) {
  return sum + lanes_or_zero(mask, value);
}
TB_INLINE lanes_f32 lanes_max(lanes_f32 a, lanes_f32 b) { return _mm256_max_ps(a, b); }
TB_INLINE lanes_f32 lanes_min(lanes_f32 a, lanes_f32 b) { return _mm256_min_ps(a, b); }
TB_INLINE lanes_f32 lanes_fma(lanes_f32 a, lanes_f32 b, lanes_f32 c) {
  return _mm256_fmadd_ps(a, b, c);
}
TB_INLINE lanes_f32 lanes_rough_fma(lanes_f32 a, lanes_f32 b, lanes_f32 c) {
  return lanes_fma(a, b, c);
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
TB_INLINE lanes_f32 lanes_fold_two(lanes_f32 a, lanes_f32 b) {
  return lanes_max(_mm256_shuffle_ps(a, b, 0x88), _mm256_shuffle_ps(a, b, 0xdd));
}
TB_INLINE lanes_f32 lanes_fold_rest(const lanes_f32 twos[LANES / 2]) {
  const lanes_f32 a = lanes_fold_two(twos[0], twos[1]), b = lanes_fold_two(twos[2], twos[3]);
  return lanes_max(_mm256_blend_ps(a, b, 0xf0), _mm256_permute2f128_ps(a, b, 0x21));
}

/* For each set of lanes, four bits a lane: where each place's value comes from when they are
 * packed, and when they are spread out again. */
#define BEFORE(bits, lane) ((uint32_t)__builtin_popcount((bits) & ((1U << (lane)) - 1)))
#define PACK(bits, lane) (((bits) >> (lane) & 1U) * (lane) << 4 * BEFORE(bits, lane))
#define SPREAD(bits, lane) (BEFORE(bits, lane) << 4 * (lane))
#define ORDER(f, b) (f(b, 1) | f(b, 2) | f(b, 3) | f(b, 4) | f(b, 5) | f(b, 6) | f(b, 7))
#define ORDERS_4(f, b) ORDER(f, b), ORDER(f, (b) + 1), ORDER(f, (b) + 2), ORDER(f, (b) + 3)
#define ORDERS_16(f, b) \
  ORDERS_4(f, b), ORDERS_4(f, (b) + 4), ORDERS_4(f, (b) + 8), ORDERS_4(f, (b) + 12)
#define ORDERS_64(f, b) \
  ORDERS_16(f, b), ORDERS_16(f, (b) + 16), ORDERS_16(f, (b) + 32), ORDERS_16(f, (b) + 48)
#define ORDERS(f) ORDERS_64(f, 0), ORDERS_64(f, 64), ORDERS_64(f, 128), ORDERS_64(f, 192)
static const uint32_t pack_orders[] = {ORDERS(PACK)}, spread_orders[] = {ORDERS(SPREAD)};

TB_INLINE lanes_f32 reorder(lanes_f32 value, uint32_t order) {
  return _mm256_permutevar8x32_ps(value, (__m256i)(order >> (4 * lanes_count_from(0))));
}

TB_INLINE void lanes_store_chosen(void *to, lanes_u32 value, uint32_t bits) {
  lanes_store(to, reorder((lanes_f32)value, pack_orders[bits]));
}
TB_INLINE lanes_f32 lanes_load_chosen(const float *from, uint32_t bits, lanes_f32 rest) {
  return lanes_select(lanes_mask_of(bits, 0), reorder(lanes_load(from), spread_orders[bits]), rest);
}

TB_INLINE lanes_f32 lanes_load_bf16(const void *from) {
  /* Each lane takes its two bytes above two zeros, which an index with its top bit set gives. */
  const lanes_u32 order = lanes_count_from(0) * 0x02020000U + 0x01008080U;
  return (lanes_f32)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(from)),
                                        (__m256i)order);
}
TB_INLINE lanes_f32 lanes_widen_f16(lanes_u32 halves) {
  return _mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128((__m256i)halves),
                                          _mm256_extracti128_si256((__m256i)halves, 1)));
}
TB_INLINE lanes_f32 lanes_load_f16(const void *from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

TB_INLINE lanes_f32 lanes_hold(lanes_f32 value) {
  __asm__ volatile("" : "+v"(value));
  return value;
}

TB_INLINE lanes_i16 lanes_max_i16(lanes_i16 a, lanes_i16 b) {
  return (lanes_i16)_mm256_max_epi16((__m256i)a, (__m256i)b);
}
TB_INLINE lanes_u16 lanes_max_u16(lanes_u16 a, lanes_u16 b) {
  return (lanes_u16)_mm256_max_epu16((__m256i)a, (__m256i)b);
}
TB_INLINE lanes_i16 lanes_min_i16(lanes_i16 a, lanes_i16 b) {
  return (lanes_i16)_mm256_min_epi16((__m256i)a, (__m256i)b);
}
TB_INLINE lanes_u16 lanes_min_u16(lanes_u16 a, lanes_u16 b) {
  return (lanes_u16)_mm256_min_epu16((__m256i)a, (__m256i)b);
}

#endif
