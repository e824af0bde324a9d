/* The operations of portable.h that compilers do not find SSE2's instructions for. */
#ifndef TOMBOLA_CORE_CPU_LANES_SSE2_H
#define TOMBOLA_CORE_CPU_LANES_SSE2_H

#include <emmintrin.h>

#include "core/cpu/lanes/vector.h"

TB_INLINE lanes_i32 lanes_either_nan(lanes_f32 a, lanes_f32 b) {
  return (lanes_i32)_mm_cmpunord_ps(a, b);
}
TB_INLINE uint32_t lanes_mask_bits(lanes_i32 mask) {
  return (uint32_t)_mm_movemask_ps((__m128)mask);
}
TB_INLINE lanes_f32 lanes_max(lanes_f32 a, lanes_f32 b) { return _mm_max_ps(a, b); }
TB_INLINE lanes_f32 lanes_min(lanes_f32 a, lanes_f32 b) { return _mm_min_ps(a, b); }

TB_INLINE __m128d low_pair(lanes_f32 value) { return _mm_cvtps_pd(value); }
TB_INLINE __m128d high_pair(lanes_f32 value) {
  return _mm_cvtps_pd((lanes_f32){value[2], value[3], value[2], value[3]});
}
TB_INLINE lanes_f32 join_pairs(__m128d low, __m128d high) {
  return _mm_movelh_ps(_mm_cvtpd_ps(low), _mm_cvtpd_ps(high));
}

/* a + b, cut toward zero, with the last bit set if anything was cut. Rounding that to f32 gives
 * what rounding the exact sum would. The error is TwoSum's. */
TB_INLINE __m128d add_to_odd(__m128d a, __m128d b) {
  const __m128d sum = a + b, from_b = sum - a;
  const __m128d outward = ((a - (sum - from_b)) + (b - from_b)) * sum;
  const lanes_u64 too_far = (lanes_u64)(outward < 0), inexact = too_far | (lanes_u64)(outward > 0);
  return (__m128d)(((lanes_u64)sum + too_far) | inexact >> 63);
}

__attribute__((noinline)) static lanes_f32 careful_fma(lanes_f32 a, lanes_f32 b, lanes_f32 c) {
  return join_pairs(add_to_odd(low_pair(a) * low_pair(b), low_pair(c)),
                    add_to_odd(high_pair(a) * high_pair(b), high_pair(c)));
}

/* The product is exact in a double. Rounding the sum twice can go wrong only if the first rounding
 * lands halfway between two f32 values, which for normal ones its low 29 bits show. */
TB_INLINE lanes_f32 lanes_fma(lanes_f32 a, lanes_f32 b, lanes_f32 c) {
  const __m128d low = low_pair(a) * low_pair(b) + low_pair(c);
  const __m128d high = high_pair(a) * high_pair(b) + high_pair(c);
  const lanes_f32 sum = join_pairs(low, high);
  const lanes_u32 tails = (lanes_u32)_mm_shuffle_ps((__m128)low, (__m128)high, 0x88) << 3;
  const lanes_i32 tiny = ((lanes_i32)sum & INT32_MAX) <= 0x800000;
  if (__builtin_expect(lanes_mask_bits((tails == 0x80000000U) | tiny), 0))
    return careful_fma(a, b, c);
  return sum;
}

TB_INLINE lanes_u64 lanes_multiply_low(lanes_u64 a, uint32_t b) {
  return (lanes_u64)_mm_mul_epu32((__m128i)a, _mm_set1_epi64x(b));
}

TB_INLINE lanes_u32 load_halves(const void *from) {
  return (lanes_u32)_mm_unpacklo_epi16(_mm_loadu_si64(from), _mm_setzero_si128());
}

TB_INLINE lanes_i16 lanes_max_i16(lanes_i16 a, lanes_i16 b) {
  return (lanes_i16)_mm_max_epi16((__m128i)a, (__m128i)b);
}
TB_INLINE lanes_i16 lanes_min_i16(lanes_i16 a, lanes_i16 b) {
  return (lanes_i16)_mm_min_epi16((__m128i)a, (__m128i)b);
}
TB_INLINE lanes_u16 lanes_max_u16(lanes_u16 a, lanes_u16 b) {
  return b + (lanes_u16)_mm_subs_epu16((__m128i)a, (__m128i)b);
}
TB_INLINE lanes_u16 lanes_min_u16(lanes_u16 a, lanes_u16 b) {
  return a - (lanes_u16)_mm_subs_epu16((__m128i)a, (__m128i)b);
}

#endif
