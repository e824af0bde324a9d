/* Finds where the rank order reaches a count or a mass, without sorting. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_SELECT_H
#define TOMBOLA_CORE_CPU_KERNEL_SELECT_H

#include "core/cpu/kernel/mass.h"
#include "core/cpu/kernel/scan.h"

enum { SAMPLE = 16, FEW = 32 };

/* The value that has `ahead` of at most FEW values before it, in descending order. Values are
 * followed by -inf to the end of their last vector. Sets *above to the number that are larger. */
static float nth_of_few(const float *values, uint32_t count, uint32_t ahead, uint32_t *above) {
  lanes_f32 lowest = lanes_of(INFINITY), most_larger = lanes_of(0);
  for (uint32_t start = 0; start < count; start += LANES) {
    const lanes_f32 own = lanes_load(values + start);
    lanes_i32 larger = {0};
    for (uint32_t i = 0; i < count; i++) larger -= values[i] > own;
    const lanes_mask reached = lanes_at_least(lanes_of((float)ahead), lanes_from_integer(larger));
    lowest = lanes_select(reached, lanes_min(lowest, own), lowest);
    most_larger =
        lanes_select(reached, lanes_max(most_larger, lanes_from_integer(larger)), most_larger);
  }
  *above = (uint32_t)lanes_largest(most_larger);
  return -lanes_largest(-lowest);
}

/* A pivot a little past the value that has `fraction` of them ahead, on the side that leaves less
 * to do. The answer does not depend on the pivots; `salt` keeps a crafted row from making them bad.
 */
static float choose_pivot(const float *values, uint32_t count, float fraction, uint32_t salt) {
  float sample[SAMPLE];
  for (uint32_t i = 0; i < SAMPLE; i++) {
    salt = salt * 0x2c9277b5U + 0xac564b05U;
    const uint64_t place = ((uint64_t)i << 28) + (salt >> 4); /* somewhere in the ith sixteenth */
    sample[i] = values[place * count >> 32];
  }
  const uint32_t expected = (uint32_t)(fraction * (SAMPLE - 1));
  uint32_t above;
  return nth_of_few(sample, SAMPLE, fraction < 0.5F ? expected + 1 : expected, &above);
}

/* Copies the values above the pivot, or those below it, and follows them with -inf. */
TB_INLINE uint32_t copy_side(const float *values, uint32_t count, float pivot, bool above,
                             float *to) {
  uint32_t copied = 0;
  for (uint32_t start = 0; start < count; start += LANES) {
    const lanes_f32 own = lanes_load(values + start);
    const lanes_mask side =
        above ? lanes_above(own, lanes_of(pivot)) : lanes_above(lanes_of(pivot), own);
    /* What follows the values is above nothing. */
    const uint32_t bits = lanes_mask_bits(side) & (above ? ALL_LANES : first_lanes(count - start));
    lanes_store_chosen(to + copied, lanes_to_bits(own), bits);
    copied += count_bits(bits);
  }
  lanes_store(to + copied, lanes_of(-INFINITY));
  return copied;
}

/* Going down the values, which are followed by -inf as above, finds the one at which their number,
 * or with a scale their mass, reaches `goal`. Sets *ties to how many of its equals that takes. */
static float select_value(const float *values, uint32_t count, uint64_t goal, const tb_scale *scale,
                          workspace *work, uint32_t *ties) {
  for (uint32_t turn = 0; count > (scale ? 0 : FEW); turn++) {
    float *side = work->sides[turn % 2];
    const float fraction = scale ? 0.5F : (float)(goal - 1) / (float)count;
    const float pivot =
        choose_pivot(values, count, fraction, (uint32_t)((uintptr_t)side >> 6) + turn);
    uint32_t left = copy_side(values, count, pivot, true, side);
    const uint64_t above = scale ? mass_of_values(side, left, *scale) : left;
    if (goal > above) {
      goal -= above;
      const uint32_t below = copy_side(values, count, pivot, false, side);
      const uint64_t each = scale ? mass_of_logit(pivot, scale) : 1,
                     equal = each * (count - left - below);
      if (goal <= equal) {
        *ties = (uint32_t)((goal + each - 1) / each);
        return pivot;
      }
      goal -= equal;
      left = below;
    }
    values = side;
    count = left;
  }
  uint32_t above;
  const float value = nth_of_few(values, count, (uint32_t)goal - 1, &above);
  *ties = (uint32_t)goal - above;
  return value;
}

/* Copies the kept columns of the workspace's `count` listed groups, in order. Once it has `enough`,
 * it leaves out further equals of the cut's logit, which rank behind them all. */
static uint32_t gather(const view *row, cut kept, uint32_t count, uint32_t enough,
                       workspace *work) {
  const uint32_t *groups = work->group_list;
  float *values = work->gathered;
  uint32_t *columns = work->gathered_columns, gathered = 0;
  fence limits;
  fence_start(&limits, kept);
  for (uint32_t i = 0; i < count; i++) {
    const uint32_t first = groups[i] * GROUP;
    if (gathered >= enough) {
      if (row->group_max[groups[i]] == kept.logit) continue;
      limits.column = -1;
    }
    lanes_f32 logits[PARTS];
    load_group(row, groups[i], logits);
    const float *lowest = fence_at(&limits, first);
    UNROLLED for (uint32_t part = 0; part < PARTS; part++) {
      const uint32_t bits = lanes_mask_bits(passes(logits[part], lowest, part));
      lanes_store_chosen(values + gathered, lanes_to_bits(logits[part]), bits);
      lanes_store_chosen(columns + gathered, lanes_count_from(first + part * LANES), bits);
      gathered += count_bits(bits);
    }
  }
  lanes_store(values + gathered, lanes_of(-INFINITY));
  return gathered;
}

/* The cut at which `count` gathered columns reach a number, or with a scale a mass. */
static cut cut_gathered(uint32_t count, uint64_t goal, const tb_scale *scale, workspace *work) {
  uint32_t ties;
  const float logit = select_value(work->gathered, count, goal, scale, work, &ties);
  const uint32_t last = find_nth(work->gathered, count, logit, ties);
  return (cut){logit, last == TB_ABSENT ? INT32_MAX : (int32_t)work->gathered_columns[last]};
}

/* A logit that k columns reach, and seldom many more: the kth largest of the maxima of the groups,
 * or of their lanes if the groups are too few. -inf if those are too few as well. */
static float floor_of_first(const view *row, uint32_t k, workspace *work) {
  uint32_t ties;
  if (k <= row->groups / 2) return select_value(row->group_max, row->groups, k, NULL, work, &ties);
  if (k > row->groups * LANES / 2 || row->groups < 4) return -INFINITY;
  float *maxima = work->gathered;
  for (uint32_t group = 0; group < row->groups; group++) {
    lanes_f32 logits[PARTS];
    load_group(row, group, logits);
    lanes_store(maxima + (size_t)group * LANES, fold_group(logits));
  }
  return select_value(maxima, row->groups * LANES, k, NULL, work, &ties);
}

/* Narrows a cut to its first k columns, and leaves *gathered columns that include them. */
static cut cut_to_count(const view *row, cut kept, uint32_t k, workspace *work,
                        uint32_t *gathered) {
  const cut candidates = cut_raised(kept, floor_of_first(row, k, work));
  *gathered = gather(row, candidates, list_groups(row, candidates, work->group_list), k, work);
  return *gathered < k ? kept : cut_gathered(*gathered, k, NULL, work);
}

/* Copies the gathered columns that a cut keeps, in order. It may write over them. */
static uint32_t copy_kept(const workspace *work, uint32_t count, cut kept, float *values,
                          uint32_t *columns) {
  const lanes_f32 last = lanes_of((float)kept.column), logit = lanes_of(kept.logit);
  const lanes_f32 next = lanes_of(tb_next_up(kept.logit));
  uint32_t copied = 0;
  for (uint32_t start = 0; start < count; start += LANES) {
    const lanes_f32 own = lanes_load(work->gathered + start);
    const lanes_u32 own_columns = lanes_load_words(work->gathered_columns + start);
    const lanes_mask later = lanes_above(lanes_from_integer((lanes_i32)own_columns), last);
    const uint32_t bits = lanes_mask_bits(lanes_at_least(own, lanes_select(later, next, logit)));
    lanes_store_chosen(values + copied, lanes_to_bits(own), bits);
    lanes_store_chosen(columns + copied, own_columns, bits);
    copied += count_bits(bits);
  }
  return copied;
}

/* In a model's row, about this many columns have the mass that a truncation spares. */
enum { USUAL_SHARERS = 128 };

/* A logit below which this many columns together have less mass than `spare`. */
static float lowest_heavy(const distribution *of, uint64_t spare, uint32_t columns) {
  const uint64_t light = spare / columns / 2;
  return light ? logit_of_weight(of, tb_log_mass(light)) : -FLT_MAX;
}

/* Narrows a distribution's cut to its nucleus. The heavy columns are sure to hold it, but in most
 * rows far fewer do, so those are tried first. */
static cut cut_to_nucleus(const distribution *of, double top_p, workspace *work) {
  const uint64_t total = mass_under(of, of->kept, work), goal = tb_nucleus_mass(total, top_p);
  for (uint32_t sharers = USUAL_SHARERS;; sharers = of->row->columns) {
    const cut heavy = cut_raised(of->kept, lowest_heavy(of, total - goal, sharers));
    const uint32_t groups = list_groups(of->row, heavy, work->group_list);
    const uint32_t count = gather(of->row, heavy, groups, UINT32_MAX, work);
    if (sharers >= of->row->columns || mass_of_values(work->gathered, count, of->scale) >= goal)
      return cut_gathered(count, goal, &of->scale, work);
  }
}

#endif
