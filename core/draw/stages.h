/* The stages of the sampler chain, and the interpreter that runs them. Every back end compiles this
 * one file, so they cannot disagree. Any change to a stage changes tokens, and so
 * TOMBOLA_DRAW_VERSION.
 *
 * A stage narrows the *kept set*, which is an interval of the rank order and is never empty. Before
 * it includes this file, a back end defines the type `kept_set`, which is passed by value, and
 * these primitives. Their sums are of integers, so they are the same in any order.
 *
 * - kept_max(kept): the first logit.
 * - keep_from_logit(kept, lowest): the tokens whose logits are at least `lowest`.
 * - keep_first(kept, count): the first `count` tokens, or all if there are fewer.
 * - keep_mass(kept, T, share): the tokens with less than this share of the mass ahead of them.
 * - drop_first(kept, count): all but the first `count` tokens, which must leave some.
 * - count_kept(kept): the number of tokens.
 * - sum_mass(kept, T): the mass at temperature T, where the first token has TB_UNIT_MASS.
 * - sum_entropy(kept, T): that mass, and the sum that the entropy follows from.
 * - extent_of(kept): the count, and the last logit.
 * - sum_depths(kept, scale): the sums that the logits' mean and variance follow from.
 * - distance_to_mass(kept, centre, T, total, share) and distance_to_count(kept, centre, count): the
 *   least distance from the logit `centre` that takes in so much mass or so many tokens, or +inf.
 *
 * On a GPU every thread of a block runs these functions together, on the same values. */
#ifndef TOMBOLA_CORE_DRAW_STAGES_H
#define TOMBOLA_CORE_DRAW_STAGES_H

#include "core/draw/chain.h"
#include "core/draw/moments.h"
#include "core/draw/noise.h"

/* What the stages so far have left. Each starts a chain at temperature 1. */
typedef struct tb_chain_state {
  kept_set kept;
  float temperature;
} tb_chain_state;

/* ---- What stages share ---- */

/* Keeps the logits from `lowest` up, and in any case those that tie with the first. */
TB_INLINE kept_set keep_down_to(kept_set kept, double lowest) {
  const float max = kept_max(kept);
  return keep_from_logit(kept, lowest < max ? tb_round_up(lowest) : max);
}

/* The logit that has this logprob, when the kept set has this mass. */
TB_INLINE double logit_of_logprob(tb_chain_state now, uint64_t mass, double logprob) {
  return kept_max(now.kept) + now.temperature * (logprob + tb_log_mass(mass));
}

/* A prefix of the given set, lengthened to min_keep tokens if it is shorter. */
TB_INLINE kept_set at_least_min_keep(kept_set prefix, kept_set given, const tb_stage *stage) {
  const bool is_short = stage->min_keep > 1 && count_kept(prefix) < stage->min_keep;
  return is_short ? keep_first(given, stage->min_keep) : prefix;
}

/* ---- The stages ---- */

/* With a range, the temperature rises with the entropy, as a share of the most that there can be.
 */
TB_INLINE float apply_temperature(tb_chain_state now, const tb_stage *stage) {
  const double range = stage->extras[0], exponent = stage->extras[1];
  if (range == 0) return (float)stage->value;
  const uint32_t count = count_kept(now.kept);
  if (count < 2) return 1;
  const double share = tb_entropy(sum_entropy(now.kept, 1)) / tb_log(count);
  const double low = stage->value > range ? stage->value - range : 0, high = stage->value + range;
  return tb_as_temperature(low + (high - low) * tb_power(share, exponent));
}

/* Keeps the logits within n standard deviations of the largest. */
TB_INLINE kept_set apply_top_n_sigma(tb_chain_state now, const tb_stage *stage) {
  const float max = kept_max(now.kept);
  const tb_extent extent = extent_of(now.kept);
  if (!(extent.last < max)) return now.kept;
  const tb_scale scale = tb_depth_scale(max, extent.last);
  const double sigma = tb_standard_deviation(sum_depths(now.kept, &scale), extent.count, &scale);
  return keep_down_to(now.kept, max - stage->value * sigma);
}

TB_INLINE kept_set apply_min_p(tb_chain_state now, const tb_stage *stage) {
  const double lowest = kept_max(now.kept) + now.temperature * stage->value;
  return at_least_min_keep(keep_down_to(now.kept, lowest), now.kept, stage);
}

TB_INLINE kept_set apply_top_p(tb_chain_state now, const tb_stage *stage) {
  return at_least_min_keep(keep_mass(now.kept, now.temperature, stage->value), now.kept, stage);
}

/* Typical sampling orders tokens by how far their surprise is from the entropy. That is how far
 * their logits are from the expected logit, so it keeps a band around that. */
TB_INLINE kept_set apply_typical_p(tb_chain_state now, const tb_stage *stage) {
  const float max = kept_max(now.kept);
  const tb_entropy_sums sums = sum_entropy(now.kept, now.temperature);
  const float centre = tb_round_up(max - now.temperature * tb_expected_depth(sums));
  float radius = distance_to_mass(now.kept, centre, now.temperature, sums.mass, stage->value);
  if (stage->min_keep > 1)
    radius = fmaxf(radius, distance_to_count(now.kept, centre, stage->min_keep));
  const kept_set down_to_band = keep_from_logit(now.kept, tb_band_bottom(centre, radius));
  const float top = tb_band_top(centre, radius);
  if (!(top < max)) return down_to_band;
  return drop_first(down_to_band, count_kept(keep_from_logit(now.kept, tb_next_up(top))));
}

TB_INLINE kept_set apply_epsilon_cutoff(tb_chain_state now, const tb_stage *stage) {
  const uint64_t mass = sum_mass(now.kept, now.temperature);
  return keep_down_to(now.kept, logit_of_logprob(now, mass, stage->value));
}

/* The cutoff is min(eta, sqrt(eta) * exp(-entropy)), here as its logarithm. */
TB_INLINE kept_set apply_eta_cutoff(tb_chain_state now, const tb_stage *stage) {
  const tb_entropy_sums sums = sum_entropy(now.kept, now.temperature);
  const double by_entropy = stage->value / 2 - tb_entropy(sums);
  const double cutoff = by_entropy < stage->value ? by_entropy : stage->value;
  return keep_down_to(now.kept, logit_of_logprob(now, sums.mass, cutoff));
}

/* "Exclude top choices": if the coin says so, only the last of the likely tokens stays. */
TB_INLINE kept_set apply_xtc(tb_chain_state now, const tb_stage *stage, const tb_noise_key *noise) {
  if (!(tb_position_uniform(noise) < stage->value)) return now.kept;
  const float threshold = stage->extras[0];
  const double lowest =
      threshold > 0 ? logit_of_logprob(now, sum_mass(now.kept, now.temperature), tb_log(threshold))
                    : -FLT_MAX;
  if (!(lowest <= kept_max(now.kept))) return now.kept;
  const uint32_t likely = count_kept(keep_down_to(now.kept, lowest));
  if (likely < 2 || (stage->min_keep > 1 && count_kept(now.kept) - (likely - 1) < stage->min_keep))
    return now.kept;
  return drop_first(now.kept, likely - 1);
}

/* ---- The interpreter ---- */

/* Runs the stages from `stage` up to `end`. */
TB_INLINE tb_chain_state tb_run_stages(tb_chain_state now, const tb_stage *stage,
                                       const tb_stage *end, const tb_noise_key *noise) {
  for (; stage < end; stage++) {
    // clang-format off
    switch ((tombola_stage)stage->kind) {
      case TOMBOLA_STAGE_TEMPERATURE: now.temperature = apply_temperature(now, stage); break;
      case TOMBOLA_STAGE_TOP_N_SIGMA: now.kept = apply_top_n_sigma(now, stage); break;
      case TOMBOLA_STAGE_MIN_P: now.kept = apply_min_p(now, stage); break;
      case TOMBOLA_STAGE_TOP_K: now.kept = keep_first(now.kept, (uint32_t)stage->value); break;
      case TOMBOLA_STAGE_TOP_P: now.kept = apply_top_p(now, stage); break;
      case TOMBOLA_STAGE_TYPICAL_P: now.kept = apply_typical_p(now, stage); break;
      case TOMBOLA_STAGE_EPSILON_CUTOFF: now.kept = apply_epsilon_cutoff(now, stage); break;
      case TOMBOLA_STAGE_ETA_CUTOFF: now.kept = apply_eta_cutoff(now, stage); break;
      case TOMBOLA_STAGE_XTC: now.kept = apply_xtc(now, stage, noise); break;
    }
    // clang-format on
  }
  return now;
}

#endif
