/* Bounds on a distribution's mass, for a quarter of the cost of the mass itself. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_ESTIMATE_H
#define TOMBOLA_CORE_CPU_KERNEL_ESTIMATE_H

#include "core/cpu/kernel/nucleus.h"

typedef struct mass_bounds {
  uint64_t least, most;
} mass_bounds;

static double sum_roughly(const distribution *of, cut heavy, const uint32_t *groups,
                          uint32_t count) {
  const tb_scale scale = of->scale;
  fence limits;
  fence_start(&limits, heavy);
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
  return lanes_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

/* Logits that are rewritten during a step can give any sum, NaN too. */
static uint64_t as_mass(double mass) { return (uint64_t)fmin(fmax(mass, TB_UNIT_MASS), 0x1p63); }

/* False if the distribution is so small that its exact mass costs no more. */
static bool estimate_mass(const distribution *of, workspace *work, mass_bounds *found) {
  const cut heavy = cut_of_mass(of, of->kept);
  const uint32_t count = list_groups(of->row, heavy, work->group_list);
  if (count <= EXACT_GROUPS) return false;
  const double sum = sum_roughly(of, heavy, work->group_list, count) * TB_UNIT_MASS;
  /* The sum has a rounding for each term of a lane, each rough weight one of its own, and each mass
   * is rounded to an integer. */
  const double columns = (double)count * GROUP;
  const double slack = sum * ((columns / LANES + 32) * 0x1p-24 + 0x1p-10) + columns;
  *found = (mass_bounds){as_mass(sum / ROUGH_ERROR - slack), as_mass(sum + slack)};
  return true;
}

#endif
