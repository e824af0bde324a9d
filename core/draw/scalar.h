/* The parts of the draw's definition that work on single values, the same on every back end.
 * Any change here changes tokens or logprobs, and so TOMBOLA_DRAW_VERSION. */
#ifndef TOMBOLA_CORE_DRAW_SCALAR_H
#define TOMBOLA_CORE_DRAW_SCALAR_H

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "core/draw/inline.h"

#define TB_LOG2_E 1.4426950408889634
#define TB_LN_2 0.6931471805599453

/* The mass of a row's largest logit. 2^22 tokens of it fit in 64 bits. */
#define TB_UNIT_MASS 0x1p40

/* The natural logarithm of a positive, finite value, to a few ulp. The C library's differs between
 * systems. */
TB_INLINE double tb_log(double value) {
  int exponent;
  double mantissa = frexp(value, &exponent);
  if (mantissa < 0.7071067811865476) {
    mantissa *= 2;
    exponent--;
  }
  const double ratio = (mantissa - 1) / (mantissa + 1), square = ratio * ratio;
  double series = 0;
  TB_UNROLLED for (int odd = 21; odd > 0; odd -= 2) series = series * square + 2.0 / odd;
  return exponent * TB_LN_2 + ratio * series;
}

/* For an exponent from -1022 to 1023. */
TB_INLINE double tb_power_of_two(int exponent) {
  const uint64_t bits = (uint64_t)(exponent + 1023) << 52;
  double power;
  memcpy(&power, &bits, sizeof power);
  return power;
}

/* e^power for a power up to 700, by its series. The C library's differs between systems. */
TB_INLINE double tb_exp(double power) {
  if (!(power > -700)) return 0;
  const double twos = rint(power / TB_LN_2), rest = power - twos * TB_LN_2;
  double series = 1;
  for (int term = 14; term; term--) series = 1 + series * rest / term;
  return series * tb_power_of_two((int)twos);
}

/* A base from 0 to 1 to a power of at least 0. 0 to the power 0 is 1. */
TB_INLINE double tb_power(double base, double exponent) {
  if (exponent == 0 || base >= 1) return 1;
  return base > 0 ? tb_exp(exponent * tb_log(base)) : 0;
}

/* The next f32 above a finite one. */
TB_INLINE float tb_next_up(float value) {
  value += 0.0F; /* -0 becomes +0 */
  int32_t bits;
  memcpy(&bits, &value, sizeof bits);
  bits += bits < 0 ? -1 : 1;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* The smallest finite f32 that is at least `value`, itself at most FLT_MAX. */
TB_INLINE float tb_round_up(double value) {
  if (value < -FLT_MAX) return -FLT_MAX;
  const float nearest = (float)value;
  return nearest < value ? tb_next_up(nearest) : nearest;
}

/* An integer that orders as the value does, and is never 0. */
TB_INLINE uint32_t tb_ordered(float value) {
  value += 0.0F; /* -0 becomes +0 */
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits ^ ((uint32_t)((int32_t)bits >> 31) | 1U << 31);
}

TB_INLINE float tb_from_ordered(uint32_t bits) {
  bits ^= ~(uint32_t)((int32_t)bits >> 31) | 1U << 31;
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* A temperature stays positive and finite as f32. */
TB_INLINE float tb_as_temperature(double temperature) {
  if (!(temperature > 0x1p-149)) return 0x1p-149F;
  return temperature < FLT_MAX ? (float)temperature : FLT_MAX;
}

/* The logarithm of a mass, where the largest logit's counts for 1. */
TB_INLINE double tb_log_mass(uint64_t mass) { return tb_log((double)mass / TB_UNIT_MASS); }

/* Top-p keeps a token while the mass ahead of it is below this. */
TB_INLINE uint64_t tb_nucleus_mass(uint64_t total, double top_p) {
  const uint64_t mass = (uint64_t)ceil(top_p * (double)total);
  return mass < total ? mass : total;
}

/* Turns a logit x into log2 of its weight, (x * shift + offset) * rate. `shift` is a power of two:
 * 1, unless x - max or 1 / temperature could overflow where the weight is not 0. */
typedef struct tb_scale {
  float shift, offset, rate;
} tb_scale;

TB_INLINE tb_scale tb_scale_of(float max, float temperature) {
  float shift = 1;
  if (temperature > 0x1p100F) shift = 0x1p-32F;
  if (temperature < 0x1p-90F && fabsf(max) < 0x1p-60F) shift = 0x1p64F;
  /* The rate is capped only where other logits lie 2^-84 or more below the maximum: weight 0. */
  const double rate = TB_LOG2_E / ((double)temperature * shift);
  const tb_scale scale = {shift, -max * shift, rate < 0x1p100 ? (float)rate : 0x1p100F};
  return scale;
}

/* A token's score, logit - temperature * log(E), with nothing rounded away: the product of two
 * f32 is exact in a double, and `low` is what the sum lost (Knuth's TwoSum). */
typedef struct tb_score {
  double high, low;
} tb_score;

TB_INLINE tb_score tb_score_of(float logit, float temperature, float log_noise) {
  const double a = logit, b = -((double)temperature * log_noise);
  const double high = a + b, b_part = high - a;
  const tb_score score = {high, (a - (high - b_part)) + (b - b_part)};
  return score;
}

/* Rank order: the higher logit first, and the lower index first among equals. */
TB_INLINE bool tb_ranks_ahead(float logit, uint32_t index, float other, uint32_t other_index) {
  return logit > other || (logit == other && index < other_index);
}

typedef struct tb_candidate {
  tb_score score;
  float logit;
  uint32_t index;
} tb_candidate;

/* The draw goes to the higher score, and a tie to the first in rank order. */
TB_INLINE bool tb_beats(const tb_candidate *candidate, const tb_candidate *other) {
  if (candidate->score.high != other->score.high) return candidate->score.high > other->score.high;
  if (candidate->score.low != other->score.low) return candidate->score.low > other->score.low;
  return tb_ranks_ahead(candidate->logit, candidate->index, other->logit, other->index);
}

/* A logprob is (logit - origin) * rate - log_total. */
typedef struct tb_normalizer {
  double origin, rate, log_total;
} tb_normalizer;

TB_INLINE tb_normalizer tb_normalizer_of(float max, float temperature, uint64_t mass) {
  const tb_normalizer normalizer = {max, 1.0 / temperature, tb_log_mass(mass)};
  return normalizer;
}

/* -inf is kept for probability 0, and there is no -0. */
TB_INLINE float tb_logprob(float logit, const tb_normalizer *normalizer) {
  const double exact = (logit - normalizer->origin) * normalizer->rate - normalizer->log_total;
  const float rounded = (float)exact + 0.0F;
  const float lowest = logit < -FLT_MAX ? logit : -FLT_MAX;
  return rounded > lowest ? rounded : lowest;
}

/* Turns weights into w * p and q, as masses. Equal rows at w = 1 leave a residual of exactly 0. */
typedef struct tb_residual_scale {
  float target, draft;
} tb_residual_scale;

TB_INLINE tb_residual_scale tb_residual_scale_of(double weight, uint64_t target_mass,
                                                 uint64_t draft_mass) {
  const tb_residual_scale scale = {(float)(weight * TB_UNIT_MASS / (double)target_mass),
                                   (float)(TB_UNIT_MASS / (double)draft_mass)};
  return scale;
}

/* As f32; 1, 0 and 0 are off. */
typedef struct tb_penalties {
  float repetition, frequency, presence;
} tb_penalties;

#endif
