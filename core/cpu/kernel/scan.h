/* The one pass over a whole row: each group's maximum, and whether there is a NaN. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_SCAN_H
#define TOMBOLA_CORE_CPU_KERNEL_SCAN_H

#include "core/cpu/kernel/view.h"

/* Whole groups are scanned in tiles of LANES, two groups to a turn of a loop: unrolled any further,
 * the loads stride too far for the prefetcher. */
#define EACH_TWO_GROUPS(group) \
  _Pragma("GCC unroll 1") for (size_t group = 0; (group) < LANES; (group) += 2)

/* A group's lanewise maximum. Overwrites the logits. */
TB_INLINE lanes_f32 fold_group(lanes_f32 logits[PARTS]) {
  UNROLLED for (uint32_t span = 1; span < PARTS; span *= 2) {
    UNROLLED for (uint32_t part = 0; part < PARTS; part += 2 * span) {
      logits[part] = lanes_max(logits[part], logits[part + span]);
    }
  }
  return logits[0];
}

TB_INLINE void note_nans(const lanes_f32 logits[PARTS], lanes_mask *nan) {
  UNROLLED for (uint32_t part = 0; part < PARTS; part += 2) {
    *nan |= lanes_either_nan(logits[part], logits[part + 1]);
  }
}

/* `allowed` may be NULL. */
TB_INLINE lanes_f32 scan_any_tile(tombola_dtype dtype, const char *data, const uint64_t *allowed,
                                  lanes_mask *nan) {
  lanes_f32 twos[LANES / 2];
  EACH_TWO_GROUPS(first) {
    lanes_f32 folded[2];
    UNROLLED for (size_t i = 0; i < 2; i++) {
      lanes_f32 logits[PARTS];
      UNROLLED for (size_t part = 0; part < PARTS; part++) {
        logits[part] = lanes_hold(load_as(dtype, data, (first + i) * PARTS + part));
      }
      if (allowed) forbid(logits, allowed[first + i]);
      note_nans(logits, nan);
      folded[i] = fold_group(logits);
    }
    twos[first / 2] = lanes_fold_two(folded[0], folded[1]);
  }
  return lanes_fold_rest(twos);
}

/* A sum of products spots NaN without the units that comparisons and maxima share. Infinities can
 * raise its alarm too, so that sets *suspect only. */
TB_INLINE lanes_f32 scan_f32_tile(const char *data, bool *suspect) {
  enum { SUMS = LANES == 16 ? 2 : 4 }; /* more would not stay in registers */
  lanes_f32 twos[LANES / 2], sums[SUMS];
  UNROLLED for (size_t i = 0; i < SUMS; i++) sums[i] = lanes_of(1);
  EACH_TWO_GROUPS(first) {
    lanes_f32 folded[2];
    UNROLLED for (size_t i = 0; i < 2; i++) {
      lanes_f32 logits[PARTS];
      UNROLLED for (size_t part = 0; part < PARTS; part++) {
        logits[part] = lanes_hold(load_as(TOMBOLA_F32, data, (first + i) * PARTS + part));
        lanes_f32 *sum = &sums[part / 2 % SUMS];
        if (part % 2) *sum = lanes_rough_fma(logits[part - 1], logits[part], *sum);
      }
      folded[i] = fold_group(logits);
    }
    twos[first / 2] = lanes_fold_two(folded[0], folded[1]);
  }
  lanes_mask nan = {0};
  UNROLLED for (size_t i = 0; i < SUMS; i += 2) nan |= lanes_either_nan(sums[i], sums[i + 1]);
  *suspect = lanes_mask_bits(nan);
  return lanes_fold_rest(twos);
}

/* The extremes of 16-bit floats read as integers, which is where NaNs of either sign lie. */
typedef struct extremes {
  lanes_i16 positive;
  lanes_u16 negative;
} extremes;

/* A group's lanewise maximum, in the high half of each lane, where f16 too orders as f32 does. Of
 * floats read as integers the largest is the highest, or if all are negative the lowest. */
TB_INLINE lanes_f32 fold_halves(const char *data, size_t group, extremes *seen) {
  lanes_i16 highest = {0}, lowest = {0};
  lanes_u16 negative = {0};
  UNROLLED for (size_t part = 0; part < PARTS / 2; part++) {
    const lanes_i16 halves =
        (lanes_i16)lanes_hold(load_as(TOMBOLA_F32, data, group * PARTS / 2 + part));
    highest = part ? lanes_max_i16(highest, halves) : halves;
    lowest = part ? lanes_min_i16(lowest, halves) : halves;
    negative = part ? lanes_max_u16(negative, (lanes_u16)halves) : (lanes_u16)halves;
  }
  seen->positive = lanes_max_i16(seen->positive, highest);
  seen->negative = lanes_max_u16(seen->negative, negative);
  const lanes_u32 largest =
      (lanes_u32)lanes_min_u16((lanes_u16)highest, (lanes_u16)lowest | 0x8000);
  return lanes_max(lanes_from_bits(largest & 0xffff0000U), lanes_from_bits(largest << 16));
}

TB_INLINE lanes_f32 scan_16_bit_tile(tombola_dtype dtype, const char *data, extremes *seen) {
  lanes_f32 twos[LANES / 2];
  EACH_TWO_GROUPS(first) {
    const lanes_f32 folded = fold_halves(data, first, seen);
    twos[first / 2] = lanes_fold_two(folded, fold_halves(data, first + 1, seen));
  }
  const lanes_f32 maxima = lanes_fold_rest(twos);
  return dtype == TOMBOLA_F16 ? lanes_widen_f16(lanes_to_bits(maxima) >> 16) : maxima;
}

TB_INLINE bool all_words_are(lanes_u32 words, uint32_t value) {
  return lanes_mask_bits(lanes_same_word(words, lanes_of_word(value))) == ALL_LANES;
}

/* What the tiles so far have shown of NaN. */
typedef struct watch {
  lanes_mask nan;
  extremes seen;
  bool suspect; /* a row that has raised one alarm is likely to raise more */
} watch;

TB_INLINE bool saw_nan(tombola_dtype dtype, const watch *tiles) {
  const int16_t infinity = dtype == TOMBOLA_F16 ? 0x7c00 : 0x7f80;
  const lanes_i16 magnitudes =
      lanes_max_i16(tiles->seen.positive, (lanes_i16)(tiles->seen.negative ^ 0x8000));
  return lanes_mask_bits(tiles->nan) || !all_words_are((lanes_u32)(magnitudes > infinity), 0);
}

TB_INLINE lanes_f32 scan_tile(tombola_dtype dtype, const char *data, const uint64_t *allowed,
                              watch *tiles) {
  if (allowed) {
    const lanes_u32 low = lanes_load_words(allowed), high = lanes_load_words(allowed + LANES / 2);
    if (all_words_are(low | high, 0)) return lanes_of(-INFINITY);
    if (!all_words_are(low & high, UINT32_MAX))
      return scan_any_tile(dtype, data, allowed, &tiles->nan);
  }
  if (dtype != TOMBOLA_F32) return scan_16_bit_tile(dtype, data, &tiles->seen);
  if (!tiles->suspect) {
    const lanes_f32 maxima = scan_f32_tile(data, &tiles->suspect);
    if (!tiles->suspect) return maxima;
  }
  return scan_any_tile(dtype, data, NULL, &tiles->nan);
}

/* The hardware's prefetcher loses its place wherever a piece ends. */
TB_INLINE void prefetch_tile(tombola_dtype dtype, const char *const *blocks, size_t group) {
  const char *tile = address_in(NULL, blocks, group * GROUP, tb_dtype_bytes(dtype));
  for (size_t at = 0; at < tb_dtype_bytes(dtype) * LANES * GROUP; at += 64)
    __builtin_prefetch(tile + at);
}

TB_INLINE bool scan_tiles(tombola_dtype dtype, const view *row, uint32_t groups, float *max) {
  const char *start = row->data, *const *blocks = row->blocks;
  const uint64_t *allowed = row->allowed;
  float *group_max = row->group_max;
  watch tiles = {0};
  lanes_f32 largest = lanes_of(-INFINITY);
  for (uint32_t group = 0; group < row->first_group; group += LANES)
    lanes_store(group_max + group, largest);
  for (uint32_t group = row->first_group; group < groups; group += LANES) {
    const char *data = address_in(start, blocks, (size_t)group * GROUP, tb_dtype_bytes(dtype));
    if (blocks && group + 2 * LANES < groups) prefetch_tile(dtype, blocks, group + 2 * LANES);
    const lanes_f32 maxima = scan_tile(dtype, data, allowed ? allowed + group : NULL, &tiles);
    lanes_store(group_max + group, maxima);
    largest = lanes_max(largest, maxima);
  }
  *max = lanes_largest(largest);
  return !saw_nan(dtype, &tiles);
}

/* Sets the maxima of a row that has no patches. False if a column is NaN or +inf. */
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
  lanes_mask nan = {0};
  for (uint32_t group = tiled; group < row->groups; group++) {
    lanes_f32 logits[PARTS];
    load_group(row, group, logits);
    note_nans(logits, &nan);
    const float max = lanes_largest(fold_group(logits));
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
