/* The draw's arithmetic, over whichever layer of lane operations was included before this file.
 * Only IEEE add, multiply, divide and fused multiply-add occur, in a fixed order, so every layer
 * gives the same bits. Any change here changes tokens, and so TOMBOLA_DRAW_VERSION. */
#ifndef TOMBOLA_CORE_DRAW_ARITHMETIC_H
#define TOMBOLA_CORE_DRAW_ARITHMETIC_H

#include "core/draw/moments.h"
#include "core/draw/noise.h"
#include "core/draw/scalar.h"

/* Splits a positive normal value into 2^exponent * mantissa, the mantissa from 0.707 to 1.414. */
TB_INLINE lanes_f32 tb_split(lanes_f32 value, lanes_f32 *exponent) {
  const lanes_u32 bits = lanes_to_bits(value);
  const lanes_i32 power = (lanes_i32)(bits - 0x3f3504f3U) >> 23;
  *exponent = lanes_from_integer(power);
  return lanes_from_bits(bits - ((lanes_u32)power << 23));
}

/* log(2^exponent * (1 + fraction)), by the series of atanh; relative error under 3e-7. */
TB_INLINE lanes_f32 tb_log_of_parts(lanes_f32 exponent, lanes_f32 fraction) {
  const lanes_f32 ratio = fraction / (fraction + 2.0F), square = ratio * ratio;
  lanes_f32 series = lanes_fma(square, lanes_of(2.0F / 9), lanes_of(2.0F / 7));
  series = lanes_fma(square, series, lanes_of(2.0F / 5));
  series = lanes_fma(square, series, lanes_of(2.0F / 3));
  series = lanes_fma(square, series, lanes_of(2.0F));
  return lanes_fma(exponent, lanes_of((float)TB_LN_2), ratio * series);
}

/* An Exp(1) value, -log(1 - u), from 2^-33 to 16.7. Small values decide a draw, so they come from
 * the end where u keeps all 32 bits of the word. */
TB_INLINE lanes_f32 tb_exponential(lanes_u32 word) {
  const lanes_f32 high = lanes_from_integer((lanes_i32)(word >> 16));
  const lanes_f32 low = lanes_from_integer((lanes_i32)(word & 0xffffU)) + 0.5F;
  const lanes_f32 uniform =
      lanes_min(lanes_fma(high, lanes_of(0x1p-16F), low * 0x1p-32F), lanes_of(1 - 0x1p-24F));
  lanes_f32 exponent;
  const lanes_f32 mantissa = tb_split(1.0F - uniform, &exponent);
  const lanes_mask near_one = lanes_equal(exponent, lanes_of(0));
  return -tb_log_of_parts(exponent, lanes_select(near_one, -uniform, mantissa - 1.0F));
}

/* log(E), which is minus a token's Gumbel noise, from its group's Exp(1) value and its own. The
 * smallest of 64 Exp(1) values is Exp(1) / 64, and each other exceeds it by an Exp(1) of its own.
 */
TB_INLINE lanes_f32 tb_log_noise_of(lanes_f32 of_group, lanes_f32 of_member, lanes_mask leads) {
  const lanes_f32 first = of_group * (1.0F / TB_GROUP);
  const lanes_f32 noise = lanes_select(leads, first, first + of_member);
  lanes_f32 exponent;
  const lanes_f32 mantissa = tb_split(noise, &exponent);
  return tb_log_of_parts(exponent, mantissa - 1.0F);
}

TB_INLINE lanes_f32 tb_log_noise(lanes_u32 group_word, lanes_u32 member_word, lanes_mask leads) {
  return tb_log_noise_of(tb_exponential(group_word), tb_exponential(member_word), leads);
}

/* (logit - max) * shift: at most 0, and log2 of the logit's weight once multiplied by the rate. */
TB_INLINE lanes_f32 tb_gap(lanes_f32 logit, const tb_scale *scale) {
  return lanes_fma(logit, lanes_of(scale->shift), lanes_of(scale->offset));
}

/* gap * rate, as the nearest integer and the rest. The low bits of `rounded` are that integer, plus
 * the unit's 40. */
typedef struct tb_exponent {
  lanes_f32 rounded, fraction;
} tb_exponent;

TB_INLINE tb_exponent tb_exponent_of(lanes_f32 gap, const tb_scale *scale) {
  const lanes_f32 rate = lanes_of(scale->rate), rounder = lanes_of(0x1.8p23F + 40);
  const lanes_f32 rounded = lanes_fma(gap, rate, rounder);
  const tb_exponent exponent = {rounded, lanes_fma(gap, rate, rounder - rounded)};
  return exponent;
}

/* TB_UNIT_MASS * 2^exponent, where that is at least 2^-64 of the unit. The polynomial is a minimax
 * fit of 2^x on [-0.5, 0.5], exact at 0, with relative error under 3e-7. */
TB_INLINE lanes_f32 tb_weight_of(tb_exponent exponent) {
  const lanes_f32 fraction = exponent.fraction;
  lanes_f32 series = lanes_fma(fraction, lanes_of(0x1.5bba14p-10F), lanes_of(0x1.3cea88p-7F));
  series = lanes_fma(fraction, series, lanes_of(0x1.c6b752p-5F));
  series = lanes_fma(fraction, series, lanes_of(0x1.ebf9bcp-3F));
  series = lanes_fma(fraction, series, lanes_of(0x1.62e42ap-1F));
  series = lanes_fma(fraction, series, lanes_of(1));
  return lanes_from_bits(lanes_to_bits(series) + (lanes_to_bits(exponent.rounded) << 23));
}

/* TB_UNIT_MASS * exp((logit - max) / temperature), in the same range. */
TB_INLINE lanes_f32 tb_weight_in_range(lanes_f32 logit, const tb_scale *scale) {
  return tb_weight_of(tb_exponent_of(tb_gap(logit, scale), scale));
}

TB_INLINE lanes_mask tb_has_weight(lanes_f32 gap, const tb_scale *scale) {
  return lanes_above(gap * scale->rate, lanes_of(-64));
}

/* A token's mass is this, rounded to the nearest integer, ties to even. */
TB_INLINE lanes_f32 tb_weight(lanes_f32 logit, const tb_scale *scale) {
  const lanes_mask in_range = tb_has_weight(tb_gap(logit, scale), scale);
  return lanes_select(in_range, tb_weight_in_range(logit, scale), lanes_of(0));
}

/* TB_UNIT_MASS * max(w * p - q, 0), from a token's two weights, 0 where it is not kept. Rounded as
 * a weight is, this is its residual mass. */
TB_INLINE lanes_f32 tb_residual(lanes_f32 target_weight, lanes_f32 draft_weight,
                                const tb_residual_scale *scale) {
  return lanes_max(target_weight * scale->target - draft_weight * scale->draft, lanes_of(0));
}

/* A token's term of tb_entropy_sums.depths, to be rounded as its weight is. The weight is in range.
 */
TB_INLINE lanes_f32 tb_entropy_term(lanes_f32 weight, lanes_f32 gap, const tb_scale *scale) {
  return weight * (gap * (scale->rate * (-1.0F / TB_ENTROPY_DIVISOR)));
}

/* A kept logit's depth, rounded to whole steps of a tb_depth_scale. Its square, as f32, is its term
 * of the other sum. */
TB_INLINE lanes_f32 tb_depth(lanes_f32 logit, const tb_scale *scale) {
  return (0x1.8p23F - tb_gap(logit, scale)) - 0x1.8p23F;
}

TB_INLINE lanes_f32 tb_saturate(lanes_f32 value) {
  return lanes_min(lanes_max(value, lanes_of(-FLT_MAX)), lanes_of(FLT_MAX));
}

/* Biases and penalises a logit whose token the repetition penalty has seen `seen` times and the
 * other penalties `counted` times. What is not finite passes through. */
TB_INLINE lanes_f32 tb_adjust(lanes_f32 logit, lanes_f32 bias, lanes_f32 seen, lanes_f32 counted,
                              const tb_penalties *penalties) {
  const lanes_f32 zero = lanes_of(0);
  lanes_f32 value = tb_saturate(logit + bias);
  const lanes_f32 repeated = lanes_select(lanes_above(value, zero), value / penalties->repetition,
                                          value * penalties->repetition);
  value = tb_saturate(lanes_select(lanes_above(seen, zero), repeated, value));
  value = tb_saturate(value - counted * penalties->frequency);
  value = tb_saturate(value - lanes_min(counted, lanes_of(1)) * penalties->presence);
  return lanes_select(lanes_equal(logit * 0.0F, zero), value, logit);
}

/* Subtracts a finite amount from an adjusted logit. What is not finite passes through. */
TB_INLINE lanes_f32 tb_deduct(lanes_f32 logit, lanes_f32 amount) {
  return lanes_select(lanes_equal(logit * 0.0F, lanes_of(0)), tb_saturate(logit - amount), logit);
}

#endif
