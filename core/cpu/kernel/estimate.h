/* Bounds on a distribution's mass, for a small part of the cost of the mass itself.
 *
 * A model puts most of its mass in a few groups: the head. That is summed exactly. The other groups
 * are the tail, which is bounded by their maxima alone, and if that is too loose by rough weights.
 */
#ifndef TOMBOLA_CORE_CPU_KERNEL_ESTIMATE_H
#define TOMBOLA_CORE_CPU_KERNEL_ESTIMATE_H

#include "core/cpu/kernel/nucleus.h"
#include "core/cpu/kernel/select.h"

/* The head has the groups with a weight of at least exp(-HEAD_DEPTH), or the heaviest one in
 * HEAD_SHARE if those are more. Only the time depends on these. */
enum { HEAD_DEPTH = 12, HEAD_SHARE = 16 };

typedef struct mass_bounds {
  uint64_t least, most;
} mass_bounds;

typedef struct estimate {
  const distribution *of;
  cut head; /* list_groups gives the head for this */
  uint64_t head_mass;
  uint32_t tail_groups;
  mass_bounds tail; /* they hold for its weights too, before those are rounded to masses */
} estimate;

/* Logits that are rewritten during a step can give any sum, NaN too. */
static uint64_t as_mass(double mass) { return (uint64_t)fmin(fmax(mass, 0), 0x1p62); }

/* From an f32 sum of rough weights, none of which is under its column's own. */
static mass_bounds bounds_of_rough_sum(double sum, uint32_t groups) {
  sum *= TB_UNIT_MASS;
  /* The sum has a rounding for each term of a lane, each rough weight one of its own, and each mass
   * is rounded to an integer. */
  const double columns = (double)groups * GROUP;
  const double slack = sum * ((columns / LANES + 32) * 0x1p-24 + 0x1p-10) + columns;
  return (mass_bounds){as_mass(sum / ROUGH_ERROR - slack), as_mass(sum + slack)};
}

/* Lists the tail's groups in the workspace, and sums the rough weights of their maxima. */
static double list_tail(estimate *known, workspace *work) {
  const distribution *of = known->of;
  const tb_scale scale = of->scale;
  const lanes_f32 lowest = lanes_of(cut_of_mass(of, of->kept).logit);
  const lanes_f32 head = lanes_of(known->head.logit);
  uint32_t *list = work->group_list, count = 0;
  lanes_f32 sum = lanes_of(0);
  for (uint32_t start = 0; start < of->row->groups; start += LANES) {
    const lanes_f32 maxima = lanes_load(of->row->group_max + start);
    const lanes_mask in_tail = lanes_at_least(maxima, lowest) & lanes_above(head, maxima);
    lanes_store_chosen(list + count, lanes_count_from(start), lanes_mask_bits(in_tail));
    count += count_bits(lanes_mask_bits(in_tail));
    sum = lanes_add_where(in_tail, sum, rough_weight(maxima, &scale));
  }
  known->tail_groups = count;
  return lanes_sum(sum);
}

/* Sums the head, and bounds the tail by its maxima. False if memory runs out. */
static bool start_estimate(estimate *known, const distribution *of, workspace *work) {
  const view *row = of->row;
  const cut heavy = cut_of_mass(of, of->kept);
  const uint32_t most = EXACT_GROUPS + row->groups / HEAD_SHARE;
  *known = (estimate){.of = of, .head = heavy};
  uint32_t count = list_groups(row, heavy, work->group_list), ties;
  if (count > most) {
    known->head = cut_raised(heavy, logit_of_weight(of, -HEAD_DEPTH));
    if (list_groups(row, known->head, work->group_list) > most) {
      if (!take_for_selection(work, row->groups)) return false;
      const float last = select_value(row->group_max, row->groups, most, NULL, work, &ties);
      known->head = cut_at_least(tb_next_up(last));
    }
    const double maxima = list_tail(known, work);
    known->tail.most = bounds_of_rough_sum(GROUP * maxima, known->tail_groups).most;
    count = list_groups(row, known->head, work->group_list);
  }
  fence limits;
  fence_start(&limits, heavy);
  known->head_mass = sum_groups(of, work->group_list, count, &limits, row->dtype, false).mass;
  return true;
}

/* Narrows the tail's bounds to ROUGH_ERROR, for a quarter of the cost of its mass. */
static void sum_tail_roughly(estimate *known, workspace *work) {
  const distribution *of = known->of;
  const tb_scale scale = of->scale;
  (void)list_tail(known, work);
  const uint32_t *groups = work->group_list, count = known->tail_groups;
  fence limits;
  fence_start(&limits, cut_of_mass(of, of->kept));
  lanes_f32 sums[4] = {0};
  for (uint32_t i = 0; i < count; i++) {
    lanes_f32 logits[PARTS];
    load_group(of->row, groups[i], logits);
    const float *lowest = fence_at(&limits, groups[i] * GROUP);
    UNROLLED for (uint32_t part = 0; part < PARTS; part++) {
      sums[part % 4] = lanes_add_where(passes(logits[part], lowest, part), sums[part % 4],
                                       rough_weight(logits[part], &scale));
    }
  }
  known->tail = bounds_of_rough_sum(lanes_sum((sums[0] + sums[1]) + (sums[2] + sums[3])), count);
}

/* The first column alone has the unit mass, even where ties leave the head empty. */
static mass_bounds bounds_of_total(const estimate *known) {
  const uint64_t least = known->head_mass + known->tail.least, unit = (uint64_t)TB_UNIT_MASS;
  return (mass_bounds){least > unit ? least : unit, known->head_mass + known->tail.most};
}

#endif
