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
  uint32_t *groups; /* of the target's view: those where p has mass */
  uint32_t group_count;
  uint64_t *run_masses, mass;
} residual;

/* The draft's kept logits for the tokens of one of the target's groups, where either is a list. */
static void look_up_draft(const residual *of, uint32_t group, float logits[GROUP]) {
  const view *target = of->target->row, *draft = of->draft->row;
  const uint32_t first = group * GROUP;
  for (uint32_t i = 0; i < GROUP; i++) logits[i] = -INFINITY;
  if (target->ids) {
    for (uint32_t column = first; column < first + GROUP && column < target->columns; column++)
      logits[column - first] = kept_logit(of->draft, column_of(draft, target->ids[column]));
    return;
  }
  uint32_t column = (uint32_t)tb_lower_bound(draft->ids, draft->columns, (int32_t)first);
  for (; column < draft->columns && (uint32_t)draft->ids[column] < first + GROUP; column++)
    logits[(uint32_t)draft->ids[column] - first] = kept_logit(of->draft, column);
}

TB_INLINE void load_kept(const view *row, const fence *limits, uint32_t group,
                         lanes_f32 logits[PARTS]) {
  load_group(row, group, logits);
  const float *lowest = fence_at(limits, group * GROUP);
  UNROLLED for (uint32_t part = 0; part < PARTS; part++) {
    logits[part] =
        lanes_select(passes(logits[part], lowest, part), logits[part], lanes_of(-INFINITY));
  }
}

TB_INLINE void load_residual(const residual *of, uint32_t group, lanes_f32 values[PARTS]) {
  const view *target = of->target->row, *draft = of->draft->row;
  lanes_f32 draft_logits[PARTS];
  if (target->ids || draft->ids) {
    float found[GROUP];
    look_up_draft(of, group, found);
    UNROLLED for (uint32_t part = 0; part < PARTS; part++) draft_logits[part] =
        load_as(TOMBOLA_F32, found, part);
  } else if (group < draft->groups) {
    load_kept(draft, &of->draft_limits, group, draft_logits);
  } else {
    UNROLLED for (uint32_t part = 0; part < PARTS; part++) draft_logits[part] = lanes_of(-INFINITY);
  }
  load_kept(target, &of->target_limits, group, values);
  UNROLLED for (uint32_t part = 0; part < PARTS; part++) {
    values[part] = tb_residual(tb_weight(values[part], &of->target->scale),
                               tb_weight(draft_logits[part], &of->draft->scale), &of->scale);
  }
}

static uint64_t mass_of_groups(const residual *of, uint32_t start, uint32_t count) {
  mass_sum sum = {0};
  for (uint32_t i = start; i < start + count && i < of->group_count; i++) {
    lanes_f32 values[PARTS];
    load_residual(of, of->groups[i], values);
    UNROLLED for (uint32_t part = 0; part < PARTS; part++) add_weights(&sum, values[part]);
  }
  return total_of(&sum);
}

/* False if memory runs out. */
static bool sum_residual(residual *of, const measured *target, const measured *draft, double weight,
                         workspace *work) {
  const view *row = target->of.row;
  of->target = &target->of;
  of->draft = &draft->of;
  of->scale = tb_residual_scale_of(weight, target->mass, draft->mass);
  fence_start(&of->target_limits, target->of.kept);
  fence_start(&of->draft_limits, draft->of.kept);
  of->groups = take(work, row->groups);
  of->run_masses = take(work, (size_t)2 * row->groups / RESIDUAL_RUN);
  if (work->exhausted) return false;
  of->group_count = list_groups(row, cut_of_mass(of->target, of->target->kept), of->groups);
  of->mass = 0;
  for (uint32_t start = 0; start < of->group_count; start += RESIDUAL_RUN)
    of->mass += of->run_masses[start / RESIDUAL_RUN] = mass_of_groups(of, start, RESIDUAL_RUN);
  return true;
}

/* The residual has mass. -1 only if the logits changed since it was summed. */
static int32_t draw_residual(const residual *of, const tb_noise_key *key) {
  uint64_t mark = tb_residual_mark(key, of->mass);
  uint32_t next = 0;
  for (const uint64_t *run = of->run_masses; mark >= *run; next += RESIDUAL_RUN) mark -= *run++;
  for (; next < of->group_count; next++) {
    const uint64_t mass = mass_of_groups(of, next, 1);
    if (mark < mass) break;
    mark -= mass;
  }
  if (next == of->group_count) return -1;
  lanes_f32 values[PARTS];
  load_residual(of, of->groups[next], values);
  const uint32_t first = of->groups[next] * GROUP;
  for (uint32_t member = 0; member < GROUP && first + member < of->target->row->columns; member++) {
    const uint64_t mass = (uint64_t)llrintf(values[member / LANES][member % LANES]);
    if (mark < mass) return token_at(of->target->row, first + member);
    mark -= mass;
  }
  return -1;
}

#endif
