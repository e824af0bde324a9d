/* Exact sums over the kept columns: their mass, what their entropy follows from, and their number.
 */
#ifndef TOMBOLA_CORE_CPU_KERNEL_MASS_H
#define TOMBOLA_CORE_CPU_KERNEL_MASS_H

#include "core/cpu/kernel/cut.h"
#include "core/cpu/kernel/workspace.h"

/* Masses have up to 41 bits. They are summed as a multiple of 2^20 and a signed remainder, each in
 * a 32-bit lane, which holds this many. */
enum { MASS_RUN = 1024 };

typedef struct mass_sum {
  lanes_u32 high, low;
  uint32_t terms;
} mass_sum;

/* Adding one of these rounds to a multiple of 2^20 or of 1, and leaves that multiple in the low
 * bits. */
#define HIGH_ROUNDER 0x1.8p43F
#define LOW_ROUNDER 0x1.8p23F

/* The high part is even, so the two roundings together are the one that defines a mass. */
TB_INLINE void add_weights(mass_sum *sum, lanes_f32 weights) {
  const lanes_f32 high = weights + HIGH_ROUNDER;
  const lanes_f32 low = weights + ((HIGH_ROUNDER + LOW_ROUNDER) - high);
  sum->high += lanes_to_bits(high);
  sum->low += lanes_to_bits(low);
  sum->terms++;
}

TB_INLINE uint64_t total_of(const mass_sum *sum) {
  const lanes_u32 high = sum->high - lanes_to_bits(lanes_of(HIGH_ROUNDER)) * sum->terms;
  const lanes_i32 low = (lanes_i32)(sum->low - lanes_to_bits(lanes_of(LOW_ROUNDER)) * sum->terms);
  int64_t total = 0;
  for (int lane = 0; lane < LANES; lane++) total += ((int64_t)high[lane] << 20) + low[lane];
  return (uint64_t)total;
}

/* Of values that are followed by -inf to the end of their last vector. */
static uint64_t mass_of_values(const float *values, uint32_t count, tb_scale scale) {
  uint64_t total = 0;
  for (uint32_t start = 0; start < count;) {
    mass_sum sum = {0};
    for (; start < count && sum.terms < MASS_RUN; start += LANES)
      add_weights(&sum, tb_weight(lanes_load(values + start), &scale));
    total += total_of(&sum);
  }
  return total;
}

static uint64_t mass_of_logit(float logit, const tb_scale *scale) {
  return (uint64_t)llrintf(tb_weight(lanes_of(logit), scale)[0]);
}

/* The logit whose weight is exp(`log_weight`), or the next f32 above. */
static float logit_of_weight(const distribution *of, double log_weight) {
  return tb_round_up(of->max + of->temperature * log_weight);
}

/* Leaves out the columns whose weight is below 2^-41, and so rounds to no mass. */
static cut cut_of_mass(const distribution *of, cut kept) {
  return cut_raised(kept, logit_of_weight(of, -41.01 * TB_LN_2));
}

/* A weight is a long chain of operations. To keep the CPU's units full, each turn works on three
 * parts of the chain, for vectors that are MASS_LAG apart. With only 16 registers, those vectors
 * wait in memory, which leaves the registers to the constants. */
enum { MASS_WAITS_IN_MEMORY = LANES == 8, MASS_LAG = MASS_WAITS_IN_MEMORY ? 8 : 4 };

typedef struct mass_line {
  tb_exponent exponents[MASS_LAG];
  lanes_f32 weights[MASS_LAG];
  lanes_f32 gaps[MASS_LAG], entropy_terms[MASS_LAG]; /* of those two, if the entropy is wanted */
} mass_line;

/* Whether the entropy is wanted is known when a loop is compiled. */
typedef struct line_sums {
  mass_sum mass, depths;
  bool has_entropy;
} line_sums;

TB_INLINE void add_held(mass_sum *sum, lanes_f32 weights) {
  add_weights(sum, weights);
  sum->low = (lanes_u32)lanes_hold((lanes_f32)sum->low);
  sum->high = (lanes_u32)lanes_hold((lanes_f32)sum->high);
}

/* Holding each result keeps the compiler from joining the parts again. Call this before loading the
 * next vector: the other order costs AVX2 an eighth of its speed. */
TB_INLINE void advance(mass_line *line, line_sums *sums, uint32_t at, const tb_scale *scale) {
  add_held(&sums->mass, line->weights[at]);
  line->weights[at] = lanes_hold(tb_weight_of(line->exponents[at]));
  if (!sums->has_entropy) return;
  add_held(&sums->depths, line->entropy_terms[at]);
  line->entropy_terms[at] = lanes_hold(tb_entropy_term(line->weights[at], line->gaps[at], scale));
}

TB_INLINE void feed(mass_line *line, line_sums *sums, uint32_t at, lanes_f32 gap,
                    const tb_scale *scale) {
  const tb_exponent exponent = tb_exponent_of(gap, scale);
  line->exponents[at] = (tb_exponent){exponent.rounded, lanes_hold(exponent.fraction)};
  if (sums->has_entropy) line->gaps[at] = gap;
  if (MASS_WAITS_IN_MEMORY) __asm__ volatile("" : "+m"(*line));
}

/* Any gap below this one has no mass either. */
TB_INLINE lanes_f32 weightless_gap(const tb_scale *scale) { return lanes_of(-50 / scale->rate); }

TB_INLINE void feed_kept(mass_line *line, line_sums *sums, const view *row, uint32_t group,
                         const tb_scale *scale, const fence *limits) {
  lanes_f32 logits[PARTS];
  load_group(row, group, logits);
  const float *lowest = fence_at(limits, group * GROUP);
  UNROLLED for (uint32_t part = 0; part < PARTS; part++) {
    advance(line, sums, part % MASS_LAG, scale);
    const lanes_f32 gap = lanes_select(passes(logits[part], lowest, part),
                                       tb_gap(logits[part], scale), weightless_gap(scale));
    feed(line, sums, part % MASS_LAG, gap, scale);
  }
}

/* For a row as it was given, and a scale with no shift. */
TB_INLINE void feed_whole(mass_line *line, line_sums *sums, const view *row, uint32_t group,
                          const tb_scale *scale, tombola_dtype dtype) {
  const char *data = group_address(dtype, row, group);
  const size_t bytes = GROUP * tb_dtype_bytes(dtype);
  if (row->upcoming) {
    UNROLLED for (size_t at = 0; at < bytes; at += 64) {
      __builtin_prefetch(row->upcoming + group * bytes + at, 0, 2);
    }
  }
  UNROLLED for (uint32_t part = 0; part < PARTS; part++) {
    advance(line, sums, part % MASS_LAG, scale);
    const lanes_f32 gap = load_as(dtype, data, part) + scale->offset;
    feed(line, sums, part % MASS_LAG, lanes_max(gap, weightless_gap(scale)), scale);
  }
}

/* Sums the listed groups: what `limits` keeps of them, or if that is NULL all, as of `dtype`. */
TB_INLINE tb_entropy_sums sum_groups(const distribution *of, const uint32_t *groups, uint32_t count,
                                     const fence *limits, tombola_dtype dtype, bool has_entropy) {
  const view *row = of->row;
  const tb_scale scale = of->scale;
  const tb_exponent nothing = tb_exponent_of(weightless_gap(&scale), &scale);
  tb_entropy_sums totals = {0, 0};
  for (uint32_t i = 0; i < count;) {
    mass_line line;
    line_sums sums = {.has_entropy = has_entropy};
    UNROLLED for (size_t at = 0; at < MASS_LAG; at++) {
      line.exponents[at] = nothing;
      line.weights[at] = lanes_of(0);
      if (has_entropy) line.gaps[at] = line.entropy_terms[at] = lanes_of(0);
    }
    for (; i < count && sums.mass.terms < MASS_RUN; i++) {
      if (limits)
        feed_kept(&line, &sums, row, groups[i], &scale, limits);
      else
        feed_whole(&line, &sums, row, groups[i], &scale, dtype);
    }
    UNROLLED for (uint32_t at = 0; at < MASS_LAG; at++) advance(&line, &sums, at, &scale);
    UNROLLED for (uint32_t at = 0; at < MASS_LAG; at++) {
      add_weights(&sums.mass, line.weights[at]);
      if (has_entropy) add_weights(&sums.depths, line.entropy_terms[at]);
    }
    totals.mass += total_of(&sums.mass);
    if (has_entropy) totals.depths += total_of(&sums.depths);
  }
  return totals;
}

TB_INLINE tb_entropy_sums sums_under(const distribution *of, cut kept, workspace *work,
                                     bool has_entropy) {
  const view *row = of->row;
  const cut heavy = cut_of_mass(of, kept);
  const uint32_t *groups = work->group_list, count = list_groups(row, heavy, work->group_list);
  if (kept.logit > -FLT_MAX || kept.column < INT32_MAX || row->allowed || row->patched ||
      of->scale.shift != 1) {
    fence limits;
    fence_start(&limits, heavy);
    return sum_groups(of, groups, count, &limits, row->dtype, has_entropy);
  }
  if (row->dtype == TOMBOLA_F32)
    return sum_groups(of, groups, count, NULL, TOMBOLA_F32, has_entropy);
  if (row->dtype == TOMBOLA_F16)
    return sum_groups(of, groups, count, NULL, TOMBOLA_F16, has_entropy);
  return sum_groups(of, groups, count, NULL, TOMBOLA_BF16, has_entropy);
}

static uint64_t mass_under(const distribution *of, cut kept, workspace *work) {
  return sums_under(of, kept, work, false).mass;
}

static tb_entropy_sums entropy_sums_of(const distribution *of, workspace *work) {
  return sums_under(of, of->kept, work, true);
}

static uint32_t count_under(const view *row, cut kept, workspace *work) {
  const uint32_t *groups = work->group_list, count = list_groups(row, kept, work->group_list);
  fence limits;
  fence_start(&limits, kept);
  lanes_f32 totals[4] = {0}; /* f32 counts exactly as far as 2^24 */
  for (uint32_t i = 0; i < count; i++) {
    lanes_f32 logits[PARTS];
    load_group(row, groups[i], logits);
    const float *lowest = fence_at(&limits, groups[i] * GROUP);
    UNROLLED for (uint32_t part = 0; part < PARTS; part++) {
      totals[part % 4] =
          lanes_add_where(passes(logits[part], lowest, part), totals[part % 4], lanes_of(1));
    }
  }
  return (uint32_t)lanes_sum((totals[0] + totals[1]) + (totals[2] + totals[3]));
}

#endif
