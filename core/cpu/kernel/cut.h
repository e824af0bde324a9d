/* A cut is the end of a prefix of a view's rank order. One cut describes any mix of truncations. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_CUT_H
#define TOMBOLA_CORE_CPU_KERNEL_CUT_H

#include "core/cpu/kernel/view.h"

/* Keeps logits above `logit`, which is finite, and equal ones up to `column`. */
typedef struct cut {
  float logit;
  int32_t column;
} cut;

TB_INLINE cut cut_at_least(float logit) { return (cut){logit, INT32_MAX}; }
TB_INLINE cut cut_ahead_of(float logit, uint32_t column) {
  return (cut){logit, (int32_t)column - 1};
}

TB_INLINE bool cut_keeps(cut kept, float logit, uint32_t column) {
  return logit > kept.logit || (logit == kept.logit && (int32_t)column <= kept.column);
}

/* Keeps no logit below `lowest` either. */
TB_INLINE cut cut_raised(cut kept, float lowest) {
  return lowest > kept.logit ? cut_at_least(lowest) : kept;
}

/* The cut that keeps the maximum of each group that may hold a kept column. */
TB_INLINE cut cut_of_groups(cut kept) {
  return (cut){kept.logit, kept.column < 0 ? -1 : kept.column / GROUP};
}

/* A cut as the lowest logit that each column may have, so that one comparison applies it: the
 * cut's logit up to its column, and the next f32 from there on. */
typedef struct fence {
  alignas(64) float lowest[2 * GROUP];
  int32_t column;
} fence;

TB_INLINE void fence_start(fence *limits, cut kept) {
  UNROLLED for (size_t part = 0; part < PARTS; part++) {
    lanes_store(limits->lowest + part * LANES, lanes_of(kept.logit));
    lanes_store(limits->lowest + GROUP + part * LANES, lanes_of(tb_next_up(kept.logit)));
  }
  limits->column = kept.column;
}

/* The lowest logits of the GROUP columns from `first`. */
TB_INLINE const float *fence_at(const fence *limits, uint32_t first) {
  const int32_t last_equal = limits->column - (int32_t)first;
  const float *lowest = limits->lowest;
  if (last_equal < GROUP - 1) lowest += last_equal < 0 ? GROUP : GROUP - 1 - last_equal;
  __asm__("" : "+r"(lowest)); /* or the compiler works out each vector's address in each case */
  return lowest;
}

TB_INLINE lanes_mask passes(lanes_f32 logits, const float *lowest, size_t part) {
  return lanes_at_least(logits, lanes_load(lowest + part * LANES));
}

/* Lists the places of the values that a cut keeps. The values fill whole groups. */
static uint32_t list_kept(const float *values, uint32_t count, cut kept, uint32_t *list) {
  fence limits;
  fence_start(&limits, kept);
  uint32_t listed = 0;
  for (uint32_t first = 0; first < count; first += GROUP) {
    const float *lowest = fence_at(&limits, first);
    UNROLLED for (uint32_t part = 0; part < PARTS; part++) {
      const uint32_t start = first + part * LANES;
      const uint32_t bits = lanes_mask_bits(passes(lanes_load(values + start), lowest, part));
      lanes_store_chosen(list + listed, lanes_count_from(start), bits);
      listed += count_bits(bits);
    }
  }
  return listed;
}

/* Lists the groups that may hold a kept column. */
static uint32_t list_groups(const view *row, cut kept, uint32_t *list) {
  return list_kept(row->group_max, row->groups, cut_of_groups(kept), list);
}

/* A distribution: the kept columns of a view, at a temperature. The first column is always kept. */
typedef struct distribution {
  const view *row;
  cut kept;
  float max, temperature;
  tb_scale scale;
} distribution;

/* -inf for a column that is not kept, or TB_ABSENT. */
static float kept_logit(const distribution *of, uint32_t column) {
  const float logit = column == TB_ABSENT ? -INFINITY : logit_at(of->row, column);
  return cut_keeps(of->kept, logit, column) ? logit : -INFINITY;
}

TB_INLINE distribution distribution_of(const view *row, cut kept, float temperature) {
  return (distribution){row, kept, row->max, temperature, tb_scale_of(row->max, temperature)};
}

#endif
