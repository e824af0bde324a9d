/* The rules of speculative verification. A round has g drafts x(0) .. x(g-1), and draft i is judged
 * at position i, where p is the target's distribution and q the drafter's. `token` is rejection
 * sampling, and `block` is block verification. Any change here changes tokens, and so
 * TOMBOLA_DRAW_VERSION.
 *
 * `match`: Draw at position 0. While a draft at that position has the token drawn, accept it and
 * draw at its next position.
 *
 * `token`: For i from 0, measure p and then q at position i, and go on while tb_token_accepts. At
 * the first refusal, draw from the residual there with weight 1.
 *
 * `block`: For i from 0, measure p and then q, and w(i+1) = tb_block_weight, stopping after a
 * weight of 0. Then go down from the last i with a weight, and accept i drafts at the first where
 * tb_block_accepts; 0 needs no test. Draw from the residual at position i with weight w(i).
 *
 * Under the last two, if all g are accepted and there is a position g, the last token is an
 * ordinary draw there. So it is where a residual has no mass. Each target's plan has the noise of
 * its last draw. A row is reached when one of these steps reads it, and a draft with q = 0 fails
 * where q is read. */
#ifndef TOMBOLA_CORE_DRAW_ACCEPTANCE_H
#define TOMBOLA_CORE_DRAW_ACCEPTANCE_H

#include "core/draw/noise.h"
#include "core/draw/scalar.h"

/* `weight` is the token's tb_weight in the processed distribution, or 0 if it is not kept. */
TB_INLINE double tb_probability(float weight, uint64_t mass) { return weight / (double)mass; }

/* From 0 up to, but not including, 1. `token` tests draft i with offset i; `block` tests accepting
 * i drafts with offset i. */
TB_INLINE double tb_acceptance_uniform(tb_noise_key round, uint32_t offset) {
  round.purpose = TB_PURPOSE(TB_ACCEPTING, offset);
  return tb_uniform_of(&round);
}

TB_INLINE bool tb_token_accepts(double p, double q, double uniform, double threshold) {
  return uniform * q < p || (q <= threshold && p > 0);
}

TB_INLINE double tb_block_weight(double weight, double p, double q) {
  const double next = weight * p / q;
  return next < 1 ? next : 1;
}

/* Accepting i drafts has the chance S / (S + 1 - w), where S, the residual's sum, is at most w. So
 * the chance is at most w, and 1 if w is. The residual matters only if this says so. */
TB_INLINE bool tb_block_needs_residual(double weight, double uniform, bool is_last) {
  return uniform < weight && weight < 1 && !is_last;
}

TB_INLINE bool tb_block_accepts(double weight, double uniform, bool is_last,
                                uint64_t residual_mass) {
  if (!tb_block_needs_residual(weight, uniform, is_last)) return uniform < weight;
  const double sum = (double)residual_mass / TB_UNIT_MASS;
  return uniform * (sum + (1 - weight)) < sum;
}

/* A draw from a residual takes the lowest token id at which the running sum of masses passes this.
 */
TB_INLINE uint64_t tb_residual_mark(const tb_noise_key *last_draw, uint64_t residual_mass) {
  return (uint64_t)(__extension__(unsigned __int128) tb_uniform_bits(last_draw) * residual_mass >>
                    64);
}

#endif
