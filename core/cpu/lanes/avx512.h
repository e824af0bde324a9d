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
TB_INLINE lanes_mask lanes_mask_of(uint32_t bits) { return (lanes_mask)bits; }

TB_INLINE lanes_f32 lanes_select(lanes_mask mask, lanes_f32 yes, lanes_f32 no) {
  return _mm512_mask_mov_ps(no, mask, yes);
}
TB_INLINE lanes_f32 lanes_max(lanes_f32 a, lanes_f32 b) { return _mm512_max_ps(a, b); }
TB_INLINE lanes_f32 lanes_min(lanes_f32 a, lanes_f32 b) { return _mm512_min_ps(a, b); }
TB_INLINE lanes_f32 lanes_fma(lanes_f32 a, lanes_f32 b, lanes_f32 c) {
  return _mm512_fmadd_ps(a, b, c);
}

TB_INLINE lanes_u64 lanes_multiply_low(lanes_u64 a, uint32_t b) {
  return (lanes_u64)_mm512_mul_epu32((__m512i)a, _mm512_set1_epi64(b));
}

TB_INLINE float lanes_sum(lanes_f32 value) { return _mm512_reduce_add_ps(value); }
TB_INLINE float lanes_largest(lanes_f32 value) { return _mm512_reduce_max_ps(value); }

/* Within each quarter of the vectors, and then between quarters. */
TB_INLINE lanes_f32 max_of_pairs(lanes_f32 a, lanes_f32 b) {
  return lanes_max(_mm512_shuffle_ps(a, b, 0x88), _mm512_shuffle_ps(a, b, 0xdd));
}
TB_INLINE lanes_f32 max_of_quarters(lanes_f32 a, lanes_f32 b) {
  return lanes_max(_mm512_shuffle_f32x4(a, b, 0x88), _mm512_shuffle_f32x4(a, b, 0xdd));
}

TB_INLINE lanes_f32 max_of_fours(const lanes_f32 values[4]) {
  return max_of_pairs(max_of_pairs(values[0], values[1]), max_of_pairs(values[2], values[3]));
}

TB_INLINE lanes_f32 lanes_largest_of_each(const lanes_f32 values[LANES]) {
  return max_of_quarters(max_of_quarters(max_of_fours(values), max_of_fours(values + 4)),
                         max_of_quarters(max_of_fours(values + 8), max_of_fours(values + 12)));
}

/* Compressing straight to memory is microcoded on Zen 4, and a zeroing compress waits for its old
 * destination there. */
TB_INLINE void lanes_store_chosen(void *to, lanes_u32 value, uint32_t bits) {
  lanes_store(to, _mm512_mask_compress_ps((__m512)value, (lanes_mask)bits, (__m512)value));
}

TB_INLINE lanes_f32 lanes_load_bf16(const void *from) {
  return (lanes_f32)((lanes_u32)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from)) << 16);
}
TB_INLINE lanes_f32 lanes_load_f16(const void *from) {
  return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

#endif
