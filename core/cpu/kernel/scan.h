/* The one pass over a whole row: each group's maximum, and whether there is a NaN. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_SCAN_H
#define TOMBOLA_CORE_CPU_KERNEL_SCAN_H

#include "core/cpu/kernel/view.h"

/* A group's lanewise maximum. Overwrites the logits. */
TB_INLINE lanes_f32 fold_group(lanes_f32 logits[PARTS], lanes_mask *nan) {
  UNROLLED for (uint32_t part = 0; part < PARTS; part += 2) {
    *nan |= lanes_either_nan(logits[part], logits[part + 1]);
    logits[part] = lanes_max(logits[part], logits[part + 1]);
    if (part) logits[0] = lanes_max(logits[0], logits[part]);
  }
  return logits[0];
}

/* The maxima of LANES whole groups. `plain` may be NULL. */
TB_INLINE lanes_f32 scan_tile(tombola_dtype dtype, const char *data, const uint64_t *plain,
                              lanes_mask *nan) {
  lanes_f32 folded[LANES];
  UNROLLED for (uint32_t group = 0; group < LANES; group++) {
    lanes_f32 logits[PARTS];
    UNROLLED for (uint32_t part = 0; part < PARTS; part++) {
      logits[part] = load_as(dtype, data, group * PARTS + part);
      if (plain)
        logits[part] =
            lanes_select(part_mask(plain[group], part), logits[part], lanes_of(-INFINITY));
    }
    folded[group] = fold_group(logits, nan);
  }
  return lanes_largest_of_each(folded);
}

TB_INLINE lanes_f32 scan_masked_tile(tombola_dtype dtype, const char *data, const uint64_t *plain,
                                     lanes_mask *nan) {
  const lanes_u32 low = lanes_load_words(plain), high = lanes_load_words(plain + LANES / 2);
  if (lanes_mask_bits(lanes_same_word(low | high, lanes_of_word(0))) == ALL_LANES)
    return lanes_of(-INFINITY);
  if (lanes_mask_bits(lanes_same_word(low & high, lanes_of_word(UINT32_MAX))) == ALL_LANES)
    return scan_tile(dtype, data, NULL, nan);
  return scan_tile(dtype, data, plain, nan);
}

TB_INLINE bool scan_tiles(tombola_dtype dtype, const view *row, uint32_t groups, float *max) {
  const char *data = row->data;
  const uint64_t *plain = row->plain;
  float *group_max = row->group_max;
  lanes_mask nan = lanes_mask_of(0);
  lanes_f32 largest = lanes_of(-INFINITY);
  for (uint32_t group = 0; group < groups; group += LANES) {
    const lanes_f32 maxima = plain ? scan_masked_tile(dtype, data, plain + group, &nan)
                                   : scan_tile(dtype, data, NULL, &nan);
    lanes_store(group_max + group, maxima);
    largest = lanes_max(largest, maxima);
    data += (size_t)LANES * GROUP * width_of(dtype);
  }
  *max = lanes_largest(largest);
  return !lanes_mask_bits(nan);
}

/* Sets the maxima, of the plain columns at least; the caller raises them to any patches. False if
 * one of those columns is NaN or +inf. */
static bool scan(view *row) {
  const uint32_t tiled = row->columns / GROUP / LANES * LANES;
  bool clean;
  if (row->dtype == TOMBOLA_F32)
    clean = scan_tiles(TOMBOLA_F32, row, tiled, &row->max);
  else if (row->dtype == TOMBOLA_F16)
    clean = scan_tiles(TOMBOLA_F16, row, tiled, &row->max);
  else
    clean = scan_tiles(TOMBOLA_BF16, row, tiled, &row->max);

  for (uint32_t group = tiled; group < round_up(row->groups, GROUP); group += LANES)
    lanes_store(row->group_max + group, lanes_of(-INFINITY));
  lanes_mask nan = lanes_mask_of(0);
  for (uint32_t group = tiled; group < row->groups; group++) {
    lanes_f32 logits[PARTS];
    load_group(row, group, logits);
    const float max = lanes_largest(fold_group(logits, &nan));
    row->group_max[group] = max;
    if (max > row->max) row->max = max;
  }
  return clean && !lanes_mask_bits(nan) && row->max < INFINITY;
}

/* A bit for each column of the group that is neither NaN nor +inf. */
static uint64_t usable_columns(const view *row, uint32_t group) {
  lanes_f32 logits[PARTS];
  load_group(row, group, logits);
  uint64_t bits = 0;
  UNROLLED for (uint32_t part = 0; part < PARTS; part++) {
    bits |= (uint64_t)lanes_mask_bits(lanes_above(lanes_of(INFINITY), logits[part]))
            << part * LANES;
  }
  return bits;
}

static int32_t first_unusable_token(const view *row) {
  for (uint32_t group = 0; group < row->groups; group++) {
    const uint64_t unusable = ~usable_columns(row, group);
    if (unusable) return token_at(row, group * GROUP + (uint32_t)__builtin_ctzll(unusable));
  }
  return -1;
}

#endif
