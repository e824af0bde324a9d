/* Top-p without a sort: draw first, then ask whether the winner is in the nucleus. Rough sums with
 * a known error settle nearly every such case, opening few groups; exact sums settle the rest.
 */
#ifndef TOMBOLA_CORE_CPU_KERNEL_NUCLEUS_H
#define TOMBOLA_CORE_CPU_KERNEL_NUCLEUS_H

#include "core/cpu/kernel/gumbel.h"
#include "core/cpu/kernel/mass.h"

/* A rough weight is 2^x with a straight line between powers of two, so it is from 1 to 1.0615 times
 * the weight. The rest of this factor covers the rounding of both. */
#define ROUGH_ERROR 1.063

/* Lists this short go straight to exact sums. */
enum { EXACT_GROUPS = 4 };

/* For logits that cut_of_mass keeps. A sum from 512 to 1024 has 127 + x in its last 23 bits, 14 of
 * them after the point: shifted, they are the bits of an f32. */
TB_INLINE lanes_f32 rough_weight(lanes_f32 logits, const tb_scale *scale) {
  const lanes_f32 sum =
      lanes_rough_fma(tb_gap(logits, scale), lanes_of(scale->rate), lanes_of(512 + 127));
  return lanes_from_bits(lanes_to_bits(sum) << 9);
}

/* What is known of a distribution's total mass, kept from one winner to the next. */
typedef struct survey {
  const distribution *of;
  double top_p;
  bool started;
  cut heavy;             /* the kept columns that have mass */
  float level;           /* groups with a maximum this large are open */
  double opened;         /* the rough weight of the open groups' kept columns */
  double closed;         /* the rough weight of the other groups' maxima */
  uint64_t nucleus_mass; /* 0 until it is needed */
} survey;

/* Over the listed groups, sums the rough weights that `kept` keeps, and those that `ahead` does. */
static double rough_sums(const survey *known, const uint32_t *groups, uint32_t count, cut ahead,
                         double *ahead_sum) {
  const distribution *of = known->of;
  const tb_scale scale = of->scale;
  fence kept_limits, ahead_limits;
  fence_start(&kept_limits, known->heavy);
  fence_start(&ahead_limits, ahead);
  lanes_f32 kept_sums[4] = {0}, ahead_sums[4] = {0};
  for (uint32_t i = 0; i < count; i++) {
    lanes_f32 logits[PARTS];
    load_group(of->row, groups[i], logits);
    const float *lowest_kept = fence_at(&kept_limits, groups[i] * GROUP);
    const float *lowest_ahead = fence_at(&ahead_limits, groups[i] * GROUP);
    UNROLLED for (uint32_t part = 0; part < PARTS; part++) {
      const lanes_f32 weights = rough_weight(logits[part], &scale);
      lanes_f32 *all = &kept_sums[part % 4], *some = &ahead_sums[part % 4];
      *all = lanes_add_where(passes(logits[part], lowest_kept, part), *all, weights);
      *some = lanes_add_where(passes(logits[part], lowest_ahead, part), *some, weights);
    }
  }
  *ahead_sum = lanes_sum((ahead_sums[0] + ahead_sums[1]) + (ahead_sums[2] + ahead_sums[3]));
  return lanes_sum((kept_sums[0] + kept_sums[1]) + (kept_sums[2] + kept_sums[3]));
}

/* Opens the closed groups down to `level`. Returns the rough weight in them that `ahead` keeps. */
static double open_down_to(survey *known, float level, cut ahead, workspace *work) {
  const distribution *of = known->of;
  const tb_scale scale = of->scale;
  const float *maxima = known->started ? work->closed : of->row->group_max;
  float *closed = work->closed;
  uint32_t *list = work->group_list, count = 0;
  if (level < known->heavy.logit) level = known->heavy.logit;
  /* An equal of the cut's logit may not be kept, so only larger maxima count as weight for sure. */
  const lanes_f32 kept = lanes_of(known->heavy.logit);
  lanes_f32 sure = lanes_of(0);
  for (uint32_t start = 0; start < of->row->groups; start += LANES) {
    const lanes_f32 own = lanes_load(maxima + start);
    const lanes_mask opens = lanes_at_least(own, lanes_of(level));
    lanes_store_chosen(list + count, lanes_count_from(start), lanes_mask_bits(opens));
    count += count_bits(lanes_mask_bits(opens));
    const lanes_f32 rest = lanes_select(opens, lanes_of(-INFINITY), own);
    lanes_store(closed + start, rest);
    sure = lanes_add_where(lanes_above(rest, kept), sure, rough_weight(rest, &scale));
  }
  double ahead_sum;
  known->opened += rough_sums(known, list, count, ahead, &ahead_sum);
  known->closed = lanes_sum(sure);
  known->level = level;
  known->started = true;
  return ahead_sum;
}

typedef enum verdict { INSIDE, OUTSIDE, UNSURE } verdict;

/* A token is inside when ahead * (1 - p) < rest * p. Comparing those two, and not ahead with the
 * total, lets the rough weights' errors in `ahead` cancel. */
static verdict judge(const survey *known, double ahead) {
  const distribution *of = known->of;
  const double p = known->top_p, columns = of->row->columns;
  /* Each f32 sum has a rounding for each term of a lane, and each mass is rounded to an integer. */
  const double slack = (known->opened + GROUP * known->closed) * (columns / LANES + 32) * 0x1p-24 +
                       columns / TB_UNIT_MASS;
  const double least_rest = known->opened - ahead + known->closed - slack;
  if ((ahead + slack) * (1 - p) * ROUGH_ERROR < least_rest * p) return INSIDE;
  const double ties = known->level > known->heavy.logit
                          ? columns * rough_weight(lanes_of(known->heavy.logit), &of->scale)[0]
                          : 0;
  const double most_rest = known->opened - ahead + GROUP * known->closed + ties + slack;
  return (ahead - slack) * (1 - p) > most_rest * p * ROUGH_ERROR ? OUTSIDE : UNSURE;
}

static verdict judge_roughly(survey *known, cut ahead, workspace *work) {
  const distribution *of = known->of;
  double weight_ahead;
  known->heavy = cut_of_mass(of, of->kept);
  ahead = cut_of_mass(of, ahead);
  if (known->started)
    rough_sums(known, work->group_list, list_groups(of->row, ahead, work->group_list), ahead,
               &weight_ahead);
  else
    weight_ahead = open_down_to(known, ahead.logit, ahead, work);
  verdict found = judge(known, weight_ahead);
  for (int turn = 0; found == UNSURE && known->level > known->heavy.logit; turn++) {
    const float lower = tb_round_up(known->level - 2.0 * of->temperature);
    open_down_to(known, turn < 3 ? lower : -FLT_MAX, ahead, work);
    found = judge(known, weight_ahead);
  }
  return found;
}

static bool is_in_nucleus(survey *known, float logit, uint32_t column, workspace *work) {
  const distribution *of = known->of;
  if (logit == of->row->max && column == first_column(of->row)) return true;
  const cut ahead = cut_ahead_of(logit, column);
  const verdict rough = of->row->groups > EXACT_GROUPS ? judge_roughly(known, ahead, work) : UNSURE;
  if (rough != UNSURE) return rough == INSIDE;
  if (!known->nucleus_mass)
    known->nucleus_mass = tb_nucleus_mass(mass_under(of, of->kept, work), known->top_p);
  return mass_under(of, ahead, work) < known->nucleus_mass;
}

/* Draws from the columns of `drawn` that lie in the nucleus of `judged`, which has them all. A
 * winner outside the nucleus shows that all of it ranks ahead, and the same noise decides again
 * there. That takes 1 + log(1 / top_p) draws on average. */
static uint32_t gumbel_max_in_nucleus(const distribution *drawn, const distribution *judged,
                                      double top_p, const tb_noise_key *key, workspace *work) {
  survey known = {.of = judged, .top_p = top_p};
  for (cut remaining = drawn->kept;;) {
    const tb_candidate winner = gumbel_max(drawn, remaining, key, work);
    if (winner.index >= drawn->row->columns) return TB_ABSENT;
    const uint32_t column = drawn->row == judged->row
                                ? winner.index
                                : column_of(judged->row, token_at(drawn->row, winner.index));
    if (is_in_nucleus(&known, winner.logit, column, work)) return winner.index;
    remaining = cut_ahead_of(winner.logit, winner.index);
  }
}

#endif
