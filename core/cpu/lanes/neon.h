/* The portable build's four lanes on 64-bit Arm. portable.h describes the operations. */
#ifndef TOMBOLA_CORE_CPU_LANES_NEON_H
#define TOMBOLA_CORE_CPU_LANES_NEON_H

#include <arm_neon.h>

#define LANES 4
#define LANES_KERNEL tb_portable_kernel
#include "core/cpu/lanes/vector.h"

typedef lanes_i32 lanes_mask;

TB_INLINE lanes_mask lanes_above(lanes_f32 a, lanes_f32 b) { return a > b; }
TB_INLINE lanes_mask lanes_at_least(lanes_f32 a, lanes_f32 b) { return a >= b; }
TB_INLINE lanes_mask lanes_equal(lanes_f32 a, lanes_f32 b) { return a == b; }
TB_INLINE lanes_mask lanes_same_word(lanes_u32 a, lanes_u32 b) { return a == b; }
TB_INLINE lanes_mask lanes_either_nan(lanes_f32 a, lanes_f32 b) {
  const float32x4_t larger = vmaxq_f32(a, b); /* which passes on a NaN from either side */
  return (lanes_mask)~vceqq_f32(larger, larger);
}

TB_INLINE uint32_t lanes_mask_bits(lanes_mask mask) {
  return vaddvq_u32((uint32x4_t)mask & (uint32x4_t){1, 2, 4, 8});
}
TB_INLINE lanes_mask lanes_mask_of(uint64_t bits, uint32_t part) {
  return (lanes_mask)vtstq_u32(vdupq_n_u32((uint32_t)(bits >> part / 8 * 32)),
                               (uint32x4_t){1, 2, 4, 8} << part % 8 * 4);
}

TB_INLINE lanes_f32 lanes_select(lanes_mask mask, lanes_f32 yes, lanes_f32 no) {
  return vbslq_f32((uint32x4_t)mask, yes, no);
}
TB_INLINE lanes_f32 lanes_or_zero(lanes_mask mask, lanes_f32 value) {
  return (lanes_f32)(mask & (lanes_i32)value);
}
TB_INLINE lanes_f32 lanes_add_where(lanes_mask mask, lanes_f32 sum, lanes_f32 value) {
  return sum + lanes_or_zero(mask, value);
}
TB_INLINE lanes_f32 lanes_max(lanes_f32 a, lanes_f32 b) { return vmaxnmq_f32(a, b); }
TB_INLINE lanes_f32 lanes_min(lanes_f32 a, lanes_f32 b) { return vminnmq_f32(a, b); }
TB_INLINE lanes_f32 lanes_fma(lanes_f32 a, lanes_f32 b, lanes_f32 c) { return vfmaq_f32(c, a, b); }
TB_INLINE lanes_f32 lanes_rough_fma(lanes_f32 a, lanes_f32 b, lanes_f32 c) {
  return lanes_fma(a, b, c);
}

TB_INLINE lanes_u64 lanes_multiply_low(lanes_u64 a, uint32_t b) {
  return vmull_n_u32(vmovn_u64(a), b);
}

TB_INLINE float lanes_sum(lanes_f32 value) { return vaddvq_f32(value); }
TB_INLINE float lanes_largest(lanes_f32 value) { return vmaxnmvq_f32(value); }

TB_INLINE lanes_f32 lanes_fold_two(lanes_f32 a, lanes_f32 b) { return vpmaxnmq_f32(a, b); }
TB_INLINE lanes_f32 lanes_fold_rest(const lanes_f32 twos[LANES / 2]) {
  return lanes_fold_two(twos[0], twos[1]);
}

/* For each set of lanes, the bytes that each place's value comes from when they are packed, and
 * when they are spread out again. A place that is OUT keeps what it had. */
#define LANE(number) (0x03020100U + 0x04040404U * (number))
#define OUT UINT32_MAX
#define BEFORE(bits, lane) __builtin_popcount((bits) & ((1U << (lane)) - 1))
#define PACK(bits, place) \
  LANE((BEFORE(bits, 1) <= (place)) + (BEFORE(bits, 2) <= (place)) + (BEFORE(bits, 3) <= (place)))
#define SPREAD(bits, lane) ((bits) >> (lane) & 1 ? LANE(BEFORE(bits, lane)) : OUT)
#define ORDER(f, b) {f(b, 0), f(b, 1), f(b, 2), f(b, 3)}
#define ORDERS_4(f, b) ORDER(f, b), ORDER(f, (b) + 1), ORDER(f, (b) + 2), ORDER(f, (b) + 3)
#define ORDERS(f) ORDERS_4(f, 0), ORDERS_4(f, 4), ORDERS_4(f, 8), ORDERS_4(f, 12)
static const lanes_u32 pack_orders[] = {ORDERS(PACK)}, spread_orders[] = {ORDERS(SPREAD)};

TB_INLINE void lanes_store_chosen(void *to, lanes_u32 value, uint32_t bits) {
  lanes_store(to, (lanes_f32)vqtbl1q_u8((uint8x16_t)value, (uint8x16_t)pack_orders[bits]));
}
TB_INLINE lanes_f32 lanes_load_chosen(const float *from, uint32_t bits, lanes_f32 rest) {
  return (lanes_f32)vqtbx1q_u8((uint8x16_t)rest, (uint8x16_t)lanes_load(from),
                               (uint8x16_t)spread_orders[bits]);
}

TB_INLINE lanes_f32 lanes_load_bf16(const void *from) {
  return (lanes_f32)vshll_n_u16((uint16x4_t)vld1_u8(from), 16);
}
TB_INLINE lanes_f32 lanes_widen_f16(lanes_u32 halves) {
  return vcvt_f32_f16((float16x4_t)vmovn_u32(halves));
}
TB_INLINE lanes_f32 lanes_load_f16(const void *from) {
  return vcvt_f32_f16((float16x4_t)vld1_u8(from));
}

/* No instruction takes an operand from memory, so a value is loaded only once anyway. */
TB_INLINE lanes_f32 lanes_hold(lanes_f32 value) { return value; }

TB_INLINE lanes_i16 lanes_max_i16(lanes_i16 a, lanes_i16 b) { return vmaxq_s16(a, b); }
TB_INLINE lanes_u16 lanes_max_u16(lanes_u16 a, lanes_u16 b) { return vmaxq_u16(a, b); }
TB_INLINE lanes_i16 lanes_min_i16(lanes_i16 a, lanes_i16 b) { return vminq_s16(a, b); }
TB_INLINE lanes_u16 lanes_min_u16(lanes_u16 a, lanes_u16 b) { return vminq_u16(a, b); }

#endif
