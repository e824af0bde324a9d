/* The passes behind core/draw/moments.h: exact sums for the spread of the kept columns, and the
 * selection of a band around a logit. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_MOMENTS_H
#define TOMBOLA_CORE_CPU_KERNEL_MOMENTS_H

#include "core/cpu/kernel/select.h"
#include "core/draw/moments.h"

static tb_extent extent_under(const view *row, cut kept, workspace *work) {
  const uint32_t *groups = work->group_list, count = list_groups(row, kept, work->group_list);
  fence limits;
  fence_start(&limits, kept);
  lanes_f32 last[4], counts[4] = {0}; /* f32 counts as far as 2^24 exactly */
  UNROLLED for (uint32_t i = 0; i < 4; i++) last[i] = lanes_of(row->max);
  for (uint32_t i = 0; i < count; i++) {
    lanes_f32 logits[PARTS];
    load_group(row, groups[i], logits);
    const float *lowest = fence_at(&limits, groups[i] * GROUP);
    UNROLLED for (uint32_t part = 0; part < PARTS; part++) {
      const lanes_mask is_kept = passes(logits[part], lowest, part);
      lanes_f32 *least = &last[part % 4];
      *least = lanes_select(is_kept, lanes_min(*least, logits[part]), *least);
      counts[part % 4] = lanes_add_where(is_kept, counts[part % 4], lanes_of(1));
    }
  }
  const lanes_f32 least = lanes_min(lanes_min(last[0], last[1]), lanes_min(last[2], last[3]));
  return (tb_extent){(uint32_t)lanes_sum((counts[0] + counts[1]) + (counts[2] + counts[3])),
                     -lanes_largest(-least)};
}

static tb_depth_sums depth_sums_under(const view *row, cut kept, tb_scale scale, workspace *work) {
  const uint32_t *groups = work->group_list, count = list_groups(row, kept, work->group_list);
  fence limits;
  fence_start(&limits, kept);
  tb_depth_sums totals = {0, 0};
  for (uint32_t i = 0; i < count;) {
    /* Steps are below 2^20, so they need only the low half of a sum. */
    mass_sum steps = {0}, squares = {0};
    for (; i < count && squares.terms < MASS_RUN; i++) {
      lanes_f32 logits[PARTS];
      load_group(row, groups[i], logits);
      const float *lowest = fence_at(&limits, groups[i] * GROUP);
      UNROLLED for (uint32_t part = 0; part < PARTS; part++) {
        const lanes_f32 depths =
            lanes_or_zero(passes(logits[part], lowest, part), tb_depth(logits[part], &scale));
        steps.low += lanes_to_bits(depths + LOW_ROUNDER);
        add_weights(&squares, depths * depths);
      }
    }
    steps.terms = squares.terms;
    steps.high = lanes_to_bits(lanes_of(HIGH_ROUNDER)) * steps.terms;
    totals.steps += total_of(&steps);
    totals.squares += total_of(&squares);
  }
  return totals;
}

/* Copies the values whose distances from the centre are from `least` to `most`, and follows them
 * with -inf. */
static uint32_t copy_ring(const float *values, uint32_t count, float centre, float least,
                          float most, float *to) {
  uint32_t copied = 0;
  for (uint32_t start = 0; start < count; start += LANES) {
    const lanes_f32 own = lanes_load(values + start), offset = TB_HALF_DIFFERENCE(own, centre);
    const lanes_f32 distance = lanes_max(offset, -offset);
    const uint32_t bits = lanes_mask_bits(lanes_at_least(distance, lanes_of(least)) &
                                          lanes_at_least(lanes_of(most), distance));
    lanes_store_chosen(to + copied, lanes_to_bits(own), bits);
    copied += count_bits(bits);
  }
  lanes_store(to + copied, lanes_of(-INFINITY));
  return copied;
}

/* The least distance within which the kept columns reach a number, or with a scale a mass; +inf if
 * they never do. This is quickselect, and its answer does not depend on the pivots. */
static float select_distance(const view *row, cut kept, float centre, uint64_t goal,
                             const tb_scale *scale, workspace *work) {
  uint32_t count = gather(row, kept, list_groups(row, kept, work->group_list), UINT32_MAX, work);
  const float *values = work->gathered;
  float answer = INFINITY;
  for (uint32_t turn = 0, salt = (uint32_t)((uintptr_t)values >> 6); count; turn++) {
    float *side = work->sides[turn % 2];
    salt = salt * 0x2c9277b5U + 0xac564b05U;
    const float pivot = tb_distance(values[(uint64_t)salt * count >> 32], centre);
    if (!(pivot <= FLT_MAX)) break; /* The logits were rewritten during the step. */
    const uint32_t within = copy_ring(values, count, centre, 0, pivot, side);
    const uint64_t reached = scale ? mass_of_values(side, within, *scale) : within;
    if (reached >= goal) {
      answer = pivot;
      count = copy_ring(side, within, centre, 0, -tb_next_up(-pivot), side);
    } else {
      goal -= reached;
      count = copy_ring(values, count, centre, tb_next_up(pivot), FLT_MAX, side);
    }
    values = side;
  }
  return answer;
}

#endif
