/* Sixteen lanes, with AVX-512 F, BW, DQ and VL. portable.h describes the operations. */
#ifndef TOMBOLA_CORE_CPU_LANES_AVX512_H
#define TOMBOLA_CORE_CPU_LANES_AVX512_H

#include <immintrin.h>

#define LANES 16
#define LANES_KERNEL tb_avx512_kernel
#include "core/cpu/lanes/vector.h"

typedef __mmask16 lanes_mask;

TB_INLINE lanes_mask lanes_above(lanes_f32 a, lanes_f32 b) {
  return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ);
}
TB_INLINE lanes_mask lanes_at_least(lanes_f32 a, lanes_f32 b) {
  return _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ);
}
TB_INLINE lanes_mask lanes_equal(lanes_f32 a, lanes_f32 b) {
  return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ);
}
TB_INLINE lanes_mask lanes_same_word(lanes_u32 a, lanes_u32 b) {
  return _mm512_cmpeq_epi32_mask((__m512i)a, (__m512i)b);
}
TB_INLINE lanes_mask lanes_either_nan(lanes_f32 a, lanes_f32 b) {
  return _mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q);
}

TB_INLINE uint32_t lanes_mask_bits(lanes_mask mask) { return mask; }
TB_INLINE lanes_mask lanes_mask_of(uint64_t bits, uint32_t part) {
  return (lanes_mask)(bits >> part * LANES);
}

TB_INLINE lanes_f32 lanes_select(lanes_mask mask, lanes_f32 yes, lanes_f32 no) {
  return _mm512_mask_mov_ps(no, mask, yes);
}
TB_INLINE lanes_f32 lanes_or_zero(lanes_mask mask, lanes_f32 value) {
  return _mm512_maskz_mov_ps(mask, value);
}
TB_INLINE lanes_f32 lanes_add_where(lanes_mask mask, lanes_f32 sum, lanes_f32 value) {
  return _mm512_mask_add_ps(sum, mask, sum, value);
}
TB_INLINE lanes_f32 lanes_max(lanes_f32 a, lanes_f32 b) { return _mm512_max_ps(a, b); }
TB_INLINE lanes_f32 lanes_min(lanes_f32 a, lanes_f32 b) { return _mm512_min_ps(a, b); }
TB_INLINE lanes_f32 lanes_fma(lanes_f32 a, lanes_f32 b, lanes_f32 c) {
  return _mm512_fmadd_ps(a, b, c);
}
TB_INLINE lanes_f32 lanes_rough_fma(lanes_f32 a, lanes_f32 b, lanes_f32 c) {
  return lanes_fma(a, b, c);
}

TB_INLINE lanes_u64 lanes_multiply_low(lanes_u64 a, uint32_t b) {
  return (lanes_u64)_mm512_mul_epu32((__m512i)a, _mm512_set1_epi64(b));
}

TB_INLINE float lanes_sum(lanes_f32 value) { return _mm512_reduce_add_ps(value); }
TB_INLINE float lanes_largest(lanes_f32 value) { return _mm512_reduce_max_ps(value); }

/* Within each quarter of the vectors, and then between quarters. */
TB_INLINE lanes_f32 lanes_fold_two(lanes_f32 a, lanes_f32 b) {
  return lanes_max(_mm512_shuffle_ps(a, b, 0x88), _mm512_shuffle_ps(a, b, 0xdd));
}
TB_INLINE lanes_f32 fold_quarters(lanes_f32 a, lanes_f32 b) {
  return lanes_max(_mm512_shuffle_f32x4(a, b, 0x88), _mm512_shuffle_f32x4(a, b, 0xdd));
}
TB_INLINE lanes_f32 fold_half(const lanes_f32 twos[LANES / 4]) {
  return fold_quarters(lanes_fold_two(twos[0], twos[1]), lanes_fold_two(twos[2], twos[3]));
}
TB_INLINE lanes_f32 lanes_fold_rest(const lanes_f32 twos[LANES / 2]) {
  return fold_quarters(fold_half(twos), fold_half(twos + LANES / 4));
}

/* Compressing straight to memory is microcoded on Zen 4, and a zeroing compress waits for its old
 * destination there. */
TB_INLINE void lanes_store_chosen(void *to, lanes_u32 value, uint32_t bits) {
  lanes_store(to, _mm512_mask_compress_ps((__m512)value, (lanes_mask)bits, (__m512)value));
}
TB_INLINE lanes_f32 lanes_load_chosen(const float *from, uint32_t bits, lanes_f32 rest) {
  return _mm512_mask_expand_ps(rest, (lanes_mask)bits, lanes_load(from));
}

TB_INLINE lanes_f32 lanes_load_bf16(const void *from) {
  const __m512i halves = _mm512_castsi256_si512(_mm256_loadu_si256(from));
  return (lanes_f32)_mm512_maskz_permutexvar_epi16(0xaaaaaaaa, (__m512i)(lanes_count_from(0) << 16),
                                                   halves);
}
TB_INLINE lanes_f32 lanes_widen_f16(lanes_u32 halves) {
  return _mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)halves));
}
TB_INLINE lanes_f32 lanes_load_f16(const void *from) {
  return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

TB_INLINE lanes_f32 lanes_hold(lanes_f32 value) {
  __asm__ volatile("" : "+v"(value));
  return value;
}

TB_INLINE lanes_i16 lanes_max_i16(lanes_i16 a, lanes_i16 b) {
  return (lanes_i16)_mm512_max_epi16((__m512i)a, (__m512i)b);
}
TB_INLINE lanes_u16 lanes_max_u16(lanes_u16 a, lanes_u16 b) {
  return (lanes_u16)_mm512_max_epu16((__m512i)a, (__m512i)b);
}
TB_INLINE lanes_i16 lanes_min_i16(lanes_i16 a, lanes_i16 b) {
  return (lanes_i16)_mm512_min_epi16((__m512i)a, (__m512i)b);
}
TB_INLINE lanes_u16 lanes_min_u16(lanes_u16 a, lanes_u16 b) {
  return (lanes_u16)_mm512_min_epu16((__m512i)a, (__m512i)b);
}

#endif
