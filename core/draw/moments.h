/* The statistics of a kept set that stages ask for: its entropy, the spread of its logits, and the
 * band around a logit. Like mass, each sum is of integers below 2^41, so that no order of adding
 * changes it. arithmetic.h has their terms. Any change here changes tokens, and so
 * TOMBOLA_DRAW_VERSION. */
#ifndef TOMBOLA_CORE_DRAW_MOMENTS_H
#define TOMBOLA_CORE_DRAW_MOMENTS_H

#include "core/draw/scalar.h"

/* ---- Entropy ---- */

/* A token's *depth* is how far its logit lies below the largest. A term of `depths` is its weight
 * times that, in bits at the temperature, and divided by this. So it is less than the weight, and 0
 * for a token that has no mass. */
#define TB_ENTROPY_DIVISOR 64

typedef struct tb_entropy_sums {
  uint64_t mass, depths;
} tb_entropy_sums;

/* The mean of depth / temperature under the distribution. */
TB_INLINE double tb_expected_depth(tb_entropy_sums sums) {
  return TB_ENTROPY_DIVISOR * TB_LN_2 * (double)sums.depths / (double)sums.mass;
}

/* In nats. */
TB_INLINE double tb_entropy(tb_entropy_sums sums) {
  return tb_log_mass(sums.mass) + tb_expected_depth(sums);
}

/* ---- The spread of the logits ---- */

typedef struct tb_extent {
  uint32_t count;
  float last; /* the lowest logit */
} tb_extent;

/* Of the depths as whole numbers of steps, and of their squares. */
typedef struct tb_depth_sums {
  uint64_t steps, squares;
} tb_depth_sums;

/* A step is the power of two that puts the last logit 2^19 to 2^20 steps below the largest. */
TB_INLINE tb_scale tb_depth_scale(float max, float last) {
  int exponent = 0;
  (void)frexp((double)max - last, &exponent);
  const float shift = (float)tb_power_of_two(exponent > -80 ? 20 - exponent : 100);
  const tb_scale scale = {shift, -max * shift, 0};
  return scale;
}

/* Of the population. */
TB_INLINE double tb_standard_deviation(tb_depth_sums sums, uint32_t count, const tb_scale *scale) {
  const double mean = (double)sums.steps / count;
  const double variance = (double)sums.squares / count - mean * mean;
  return variance > 0 ? sqrt(variance) / scale->shift : 0;
}

/* ---- The band around a logit ---- */

/* Of a float or of lanes. Halving first keeps the difference finite. */
#define TB_HALF_DIFFERENCE(logit, centre) ((logit) * 0.5F - (centre) * 0.5F)

TB_INLINE float tb_distance(float logit, float centre) {
  return fabsf(TB_HALF_DIFFERENCE(logit, centre));
}

/* The highest finite f32 within a distance of the centre, by bisection over the floats in order. */
TB_INLINE float tb_band_top(float centre, float radius) {
  uint32_t inside = tb_ordered(centre), outside = tb_ordered(INFINITY);
  while (outside > inside + 1) {
    const uint32_t middle = inside + (outside - inside) / 2;
    const bool is_inside = tb_distance(tb_from_ordered(middle), centre) <= radius;
    inside = is_inside ? middle : inside;
    outside = is_inside ? outside : middle;
  }
  return tb_from_ordered(inside);
}

TB_INLINE float tb_band_bottom(float centre, float radius) { return -tb_band_top(-centre, radius); }

#endif
