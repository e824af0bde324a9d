/* The definition of the sampler chain: each stage in turn, on a sorted list, with no shortcut. */
#include <stdlib.h>

#include "core/draw/lanes_scalar.h"
#include "tests/support/reference.h"
/* After the lanes that it is written over. */
#include "core/draw/arithmetic.h"

/* ---- Sums ---- */

static uint64_t mass_of(float logit, const tb_scale *scale) {
  return (uint64_t)llrintf(tb_weight(logit, scale));
}

uint64_t tb_reference_mass(tb_ranking ranking, uint32_t count, float temperature) {
  const tb_scale scale = tb_scale_of(ranking.entries[0].logit, temperature);
  uint64_t mass = 0;
  for (uint32_t i = 0; i < count; i++) mass += mass_of(ranking.entries[i].logit, &scale);
  return mass;
}

tb_entropy_sums tb_reference_entropy_sums(tb_ranking ranking, float temperature) {
  const tb_scale scale = tb_scale_of(ranking.entries[0].logit, temperature);
  tb_entropy_sums sums = {tb_reference_mass(ranking, ranking.count, temperature), 0};
  for (uint32_t i = 0; i < ranking.count; i++) {
    const float logit = ranking.entries[i].logit, weight = tb_weight(logit, &scale);
    if (weight > 0)
      sums.depths += (uint64_t)llrintf(tb_entropy_term(weight, tb_gap(logit, &scale), &scale));
  }
  return sums;
}

/* The logit that has this logprob. */
static double logit_of(tb_ranking kept, double logprob) {
  const uint64_t mass = tb_reference_mass(kept, kept.count, kept.temperature);
  return kept.entries[0].logit + kept.temperature * (logprob + tb_log_mass(mass));
}

/* ---- The stages ---- */

static uint32_t min_keep_of(const tombola_settings *settings) {
  return settings->min_keep > 1 ? (uint32_t)settings->min_keep : 1;
}

/* Keeps any that tie with the first, and at least `least`. */
static tb_ranking drop_below(tb_ranking kept, double lowest, uint32_t least) {
  while (kept.count > least &&
         kept.entries[kept.count - 1].logit < fmin(lowest, kept.entries[0].logit))
    kept.count--;
  return kept;
}

/* Greedy keeps one token, whose distribution is the same at any temperature. */
float tb_reference_temperature(const tombola_settings *settings) {
  if (settings->temperature == 0) return 1;
  return (float)fmin(fmax(settings->temperature, FLT_TRUE_MIN), FLT_MAX);
}

static tb_ranking temperature(tb_ranking kept, const tombola_settings *settings) {
  const double range = (float)settings->dynatemp_range;
  if (range == 0) {
    if (settings->temperature == 0) kept.count = 1;
    kept.temperature = tb_reference_temperature(settings);
  } else if (kept.count > 1) {
    const double middle = tb_as_temperature(settings->temperature);
    const double low = fmax(0, middle - range), high = middle + range;
    const double share = tb_entropy(tb_reference_entropy_sums(kept, 1)) / tb_log(kept.count);
    kept.temperature =
        tb_as_temperature(low + (high - low) * tb_power(share, (float)settings->dynatemp_exponent));
  }
  return kept;
}

static tb_ranking top_n_sigma(tb_ranking kept, const tombola_settings *settings) {
  const float max = kept.entries[0].logit, last = kept.entries[kept.count - 1].logit;
  if (settings->top_n_sigma == 0 || last == max) return kept;
  const tb_scale scale = tb_depth_scale(max, last);
  tb_depth_sums sums = {0, 0};
  for (uint32_t i = 0; i < kept.count; i++) {
    const float depth = tb_depth(kept.entries[i].logit, &scale);
    sums.steps += (uint64_t)depth;
    sums.squares += (uint64_t)(depth * depth);
  }
  const double sigma = tb_standard_deviation(sums, kept.count, &scale);
  return drop_below(kept, max - settings->top_n_sigma * sigma, 1);
}

static tb_ranking min_p(tb_ranking kept, const tombola_settings *settings) {
  if (settings->min_p == 0) return kept;
  return drop_below(kept, kept.entries[0].logit + kept.temperature * tb_log(settings->min_p),
                    min_keep_of(settings));
}

static tb_ranking top_k(tb_ranking kept, const tombola_settings *settings) {
  if (settings->top_k > 0 && (uint32_t)settings->top_k < kept.count)
    kept.count = (uint32_t)settings->top_k;
  return kept;
}

static tb_ranking top_p(tb_ranking kept, const tombola_settings *settings) {
  if (settings->top_p == 1) return kept;
  const tb_scale scale = tb_scale_of(kept.entries[0].logit, kept.temperature);
  const uint64_t goal =
      tb_nucleus_mass(tb_reference_mass(kept, kept.count, kept.temperature), settings->top_p);
  uint32_t size = 0;
  for (uint64_t ahead = 0; size < kept.count && (ahead < goal || size < min_keep_of(settings));)
    ahead += mass_of(kept.entries[size++].logit, &scale);
  kept.count = size;
  return kept;
}

/* Grows a run outward from the expected logit, by the nearer of its two neighbours. */
static tb_ranking typical_p(tb_ranking kept, const tombola_settings *settings) {
  if (settings->typical_p == 1) return kept;
  const tb_scale scale = tb_scale_of(kept.entries[0].logit, kept.temperature);
  const tb_entropy_sums sums = tb_reference_entropy_sums(kept, kept.temperature);
  const float centre =
      tb_round_up(kept.entries[0].logit - kept.temperature * tb_expected_depth(sums));
  const uint64_t goal = tb_nucleus_mass(sums.mass, settings->typical_p);
  uint32_t begin = 0;
  while (begin < kept.count && kept.entries[begin].logit > centre) begin++;
  uint32_t end = begin;
  float radius = 0;
  for (uint64_t mass = 0; end - begin < kept.count;) {
    const float up = begin ? tb_distance(kept.entries[begin - 1].logit, centre) : INFINITY;
    const float down = end < kept.count ? tb_distance(kept.entries[end].logit, centre) : INFINITY;
    const bool has_enough = mass && mass >= goal && end - begin >= min_keep_of(settings);
    if (has_enough && fminf(up, down) > radius) break;
    radius = fminf(up, down);
    mass += mass_of(kept.entries[up < down ? --begin : end++].logit, &scale);
  }
  return (tb_ranking){kept.entries + begin, end - begin, kept.temperature};
}

static tb_ranking epsilon_cutoff(tb_ranking kept, const tombola_settings *settings) {
  if (settings->epsilon_cutoff == 0) return kept;
  return drop_below(kept, logit_of(kept, tb_log(settings->epsilon_cutoff)), 1);
}

static tb_ranking eta_cutoff(tb_ranking kept, const tombola_settings *settings) {
  if (settings->eta_cutoff == 0) return kept;
  const double log_eta = tb_log(settings->eta_cutoff);
  const double entropy = tb_entropy(tb_reference_entropy_sums(kept, kept.temperature));
  return drop_below(kept, logit_of(kept, fmin(log_eta, log_eta / 2 - entropy)), 1);
}

bool tb_reference_xtc_fires(const tb_test_case *test_case) {
  const tb_noise_key coin = {test_case->settings.seed, test_case->sample_index,
                             (uint32_t)test_case->output.count, TB_COIN};
  return tb_uniform_of(&coin) < test_case->settings.xtc_probability;
}

static tb_ranking xtc(tb_ranking kept, const tombola_settings *settings) {
  const float threshold = (float)settings->xtc_threshold;
  const double lowest = threshold > 0 ? logit_of(kept, tb_log(threshold)) : -INFINITY;
  uint32_t dropped = 0;
  while (dropped + 1 < kept.count && kept.entries[dropped + 1].logit >= lowest) dropped++;
  if (kept.count - dropped < min_keep_of(settings)) return kept;
  return (tb_ranking){kept.entries + dropped, kept.count - dropped, kept.temperature};
}

/* ---- The chain ---- */

typedef tb_ranking stage(tb_ranking kept, const tombola_settings *settings);

/* In the order of tombola_stage. */
static stage *const stages[] = {temperature, top_n_sigma,    min_p,      top_k, top_p,
                                typical_p,   epsilon_cutoff, eta_cutoff, xtc};
enum { STAGES = sizeof stages / sizeof *stages };
const uint32_t tb_reference_stage_count = STAGES;

/* In the order of tombola_order. */
static stage *const presets[][STAGES] = {
    {temperature, top_n_sigma, min_p, top_k, top_p, typical_p, epsilon_cutoff, eta_cutoff, xtc},
    {temperature, top_n_sigma, top_k, top_p, min_p, typical_p, epsilon_cutoff, eta_cutoff, xtc},
    {top_n_sigma, top_k, typical_p, top_p, min_p, epsilon_cutoff, eta_cutoff, xtc, temperature},
    {temperature, top_n_sigma, top_p, top_k, min_p, typical_p, epsilon_cutoff, eta_cutoff, xtc}};

tb_ranking tb_reference_truncate(tb_ranking ranking, const tb_test_case *test_case) {
  const tombola_settings *settings = &test_case->settings;
  const tombola_stages chain = settings->chain;
  for (size_t i = 0; i < (chain.items ? chain.count : STAGES); i++) {
    stage *next = chain.items ? stages[chain.items[i]] : presets[settings->order][i];
    if (next != xtc || tb_reference_xtc_fires(test_case)) ranking = next(ranking, settings);
  }
  return ranking;
}
