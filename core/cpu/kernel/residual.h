/* max(w * p - q, 0): its mass, and a draw from it. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_RESIDUAL_H
#define TOMBOLA_CORE_CPU_KERNEL_RESIDUAL_H

#include "core/cpu/kernel/row.h"
#include "core/draw/acceptance.h"

/* Sums are kept for runs of this many groups, so that a draw has only one run to go through again.
 */
enum { RESIDUAL_RUN = 16 };

typedef struct residual {
  fence target_limits, draft_limits;
  const distribution *target, *draft;
  tb_residual_scale scale;
  uint32_t *groups; /* of the target's view: those that are summed */
  uint32_t group_count;
  uint64_t *run_masses, mass;
} residual;

/* The draft's kept logits for the tokens of one of the target's groups, where either is a list.
 * False, with nothing written, only if there are none. */
static bool look_up_draft(const residual *of, uint32_t group, float logits[GROUP]) {
  const view *target = of->target->row, *draft = of->draft->row;
  const uint32_t first = group * GROUP, end = first + GROUP;
  if (target->ids) {
    fill_with_nothing((char *)logits, TOMBOLA_F32, GROUP * sizeof *logits);
    for (uint32_t column = first; column < end && column < target->columns; column++)
      logits[column - first] = kept_logit(of->draft, column_of(draft, target->ids[column]));
    return true;
  }
  uint32_t column = (uint32_t)tb_lower_bound(draft->ids, draft->columns, (int32_t)first);
  if (column == draft->columns || (uint32_t)draft->ids[column] >= end) return false;
  fill_with_nothing((char *)logits, TOMBOLA_F32, GROUP * sizeof *logits);
  for (; column < draft->columns && (uint32_t)draft->ids[column] < end; column++)
    logits[(uint32_t)draft->ids[column] - first] = kept_logit(of->draft, column);
  return true;
}

/* tb_weight of a group's kept logits, in two sweeps, which shortens the chains that the CPU waits
 * on. */
TB_INLINE void weigh_kept(const lanes_f32 logits[PARTS], const float *lowest, const tb_scale *scale,
                          lanes_f32 weights[PARTS]) {
  tb_exponent exponents[PARTS];
  lanes_mask counts[PARTS];
  UNROLLED for (uint32_t part = 0; part < PARTS; part++) {
    const lanes_f32 gap = tb_gap(logits[part], scale);
    counts[part] = passes(logits[part], lowest, part) & tb_has_weight(gap, scale);
    exponents[part] = tb_exponent_of(gap, scale);
    exponents[part].fraction = lanes_hold(exponents[part].fraction);
  }
  UNROLLED for (uint32_t part = 0; part < PARTS; part++) {
    weights[part] = lanes_hold(lanes_or_zero(counts[part], tb_weight_of(exponents[part])));
  }
}

static void weigh_groups(const distribution *of, const fence *limits, const uint32_t *groups,
                         uint32_t count, lanes_f32 *restrict weights) {
  const view *row = of->row;
  const tb_scale scale = of->scale;
  for (size_t i = 0; i < count; i++, weights += PARTS) {
    if (groups[i] >= row->groups) {
      memset(weights, 0, PARTS * sizeof *weights);
      continue;
    }
    lanes_f32 logits[PARTS];
    load_group(row, groups[i], logits);
    weigh_kept(logits, fence_at(limits, groups[i] * GROUP), &scale, weights);
  }
}

static void weigh_listed_draft(const residual *of, const uint32_t *groups, uint32_t count,
                               lanes_f32 *weights) {
  memset(weights, 0, (size_t)count * PARTS * sizeof *weights);
  for (size_t i = 0; i < count; i++, weights += PARTS) {
    float logits[GROUP];
    if (!look_up_draft(of, groups[i], logits)) continue;
    for (uint32_t part = 0; part < PARTS; part++)
      weights[part] = tb_weight(load_as(TOMBOLA_F32, logits, part), &of->draft->scale);
  }
}

/* Sums the run of groups from `start`, and leaves each of their columns' residuals in `values`. */
static uint64_t sum_run(const residual *of, uint32_t start,
                        lanes_f32 values[RESIDUAL_RUN * PARTS]) {
  const uint32_t *groups = of->groups + start, left = of->group_count - start;
  const uint32_t count = left < RESIDUAL_RUN ? left : RESIDUAL_RUN;
  lanes_f32 draft_weights[RESIDUAL_RUN * PARTS];
  weigh_groups(of->target, &of->target_limits, groups, count, values);
  if (of->target->row->ids || of->draft->row->ids)
    weigh_listed_draft(of, groups, count, draft_weights);
  else
    weigh_groups(of->draft, &of->draft_limits, groups, count, draft_weights);
  const tb_residual_scale scale = of->scale;
  mass_sum sum = {0};
  _Pragma("GCC unroll 4") for (uint32_t i = 0; i < count * PARTS; i++)
      add_weights(&sum, values[i] = tb_residual(values[i], draft_weights[i], &scale));
  return total_of(&sum);
}

/* Sums the target's groups that list_groups gives for `listed`. False if memory runs out. */
static bool sum_residual(residual *of, const distribution *target, const distribution *draft,
                         tb_residual_scale scale, cut listed, workspace *work) {
  const view *row = target->row;
  of->target = target;
  of->draft = draft;
  of->scale = scale;
  fence_start(&of->target_limits, target->kept);
  fence_start(&of->draft_limits, draft->kept);
  of->groups = take(work, row->groups);
  of->run_masses = take(work, (size_t)2 * row->groups / RESIDUAL_RUN);
  if (work->exhausted) return false;
  of->group_count = list_groups(row, listed, of->groups);
  of->mass = 0;
  lanes_f32 values[RESIDUAL_RUN * PARTS];
  for (uint32_t start = 0; start < of->group_count; start += RESIDUAL_RUN)
    of->mass += of->run_masses[start / RESIDUAL_RUN] = sum_run(of, start, values);
  return true;
}

/* The lowest token at which the running sum passes the mark, or -1 if it never does. */
static int32_t token_at_mark(const residual *of, uint64_t mark) {
  if (mark >= of->mass) return -1;
  uint32_t next = 0;
  for (const uint64_t *run = of->run_masses; mark >= *run; next += RESIDUAL_RUN) mark -= *run++;
  lanes_f32 values[RESIDUAL_RUN * PARTS];
  (void)sum_run(of, next, values);
  const view *row = of->target->row;
  for (uint32_t i = 0; i < RESIDUAL_RUN * GROUP && next + i / GROUP < of->group_count; i++) {
    const uint64_t mass = (uint64_t)llrintf(values[i / LANES][i % LANES]);
    if (mark < mass) {
      const uint32_t column = of->groups[next + i / GROUP] * GROUP + i % GROUP;
      return column < row->columns ? token_at(row, column) : -1;
    }
    mark -= mass;
  }
  return -1;
}

#endif
