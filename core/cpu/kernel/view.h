/* A row as every pass sees it: f32 groups of 64 columns, with masks, biases and penalties applied
 * as they load, and the true maximum of each group. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_VIEW_H
#define TOMBOLA_CORE_CPU_KERNEL_VIEW_H

#include <stdalign.h>

#include "core/base/dtype.h"
#include "core/base/id_map.h"
#include "core/base/sort.h"
#include "core/cpu/lanes/lanes.h"
#include "core/draw/job.h"

enum {
  GROUP = TB_GROUP,
  PARTS = GROUP / LANES, /* vectors in a group */
  ALL_LANES = (1 << LANES) - 1,
  BLOCK = 1024 /* columns that lie together even in a row that is in pieces */
};

_Static_assert(BLOCK % (LANES * GROUP) == 0, "a block is whole tiles");

typedef struct view {
  const char *data;
  const char *const *blocks; /* if not NULL, where each block starts, in place of `data` */
  const char *upcoming;      /* if not NULL, a like row to prefetch while this one is summed */
  tombola_dtype dtype;
  uint32_t columns, groups;
  uint32_t first_group; /* those before it are -inf; a multiple of LANES */
  /* Each column's token, ascending, so that columns rank as their tokens do. NULL: the column. */
  const int32_t *ids;
  /* Bitmaps with a word for each group, or NULL. A patched column takes the next of `patches`, and
   * a column that is not allowed is -inf. */
  uint64_t *allowed, *patched;
  uint32_t *first_patch; /* of each group that has any */
  float *patches;
  float *group_max; /* -inf from `groups` to the next multiple of GROUP */
  float max;
  struct workspace *work; /* where the views that are made from this one get their memory */
  alignas(64) char tail[GROUP * sizeof(float)]; /* a last, partial group, filled out with -inf */
} view;

TB_INLINE uint32_t round_up(uint32_t count, uint32_t unit) {
  return (count + unit - 1) / unit * unit;
}
TB_INLINE uint32_t count_bits(uint32_t bits) { return (uint32_t)__builtin_popcount(bits); }

/* The bits of the lanes that hold something, when `left` values remain. */
TB_INLINE uint32_t first_lanes(uint32_t left) {
  return left < LANES ? (1U << left) - 1 : ALL_LANES;
}

/* Loads vector number `part`. */
TB_INLINE lanes_f32 load_as(tombola_dtype dtype, const void *data, size_t part) {
  const char *from = (const char *)data + part * LANES * tb_dtype_bytes(dtype);
  if (dtype == TOMBOLA_F32) return lanes_load(from);
  return dtype == TOMBOLA_F16 ? lanes_load_f16(from) : lanes_load_bf16(from);
}

/* `bytes` is a whole number of vectors. */
TB_INLINE void fill_with_nothing(char *data, tombola_dtype dtype, size_t bytes) {
  static const uint32_t nothing[] = {
      [TOMBOLA_F32] = 0xff800000, [TOMBOLA_F16] = 0xfc00fc00, [TOMBOLA_BF16] = 0xff80ff80};
  for (size_t at = 0; at < bytes; at += sizeof(lanes_f32))
    lanes_store(data + at, (lanes_f32)lanes_of_word(nothing[dtype]));
}

TB_INLINE const char *address_in(const char *data, const char *const *blocks, size_t column,
                                 size_t width) {
  return blocks ? blocks[column / BLOCK] + column % BLOCK * width : data + column * width;
}

static void view_start(view *row, const void *data, const char *const *blocks, tombola_dtype dtype,
                       uint32_t columns, const int32_t *ids, float *group_max) {
  row->data = data;
  row->blocks = blocks;
  row->upcoming = NULL;
  row->dtype = dtype;
  row->columns = columns;
  row->groups = round_up(columns, GROUP) / GROUP;
  row->first_group = 0;
  row->ids = ids;
  row->allowed = row->patched = NULL;
  row->group_max = group_max;
  const uint32_t extra = columns % GROUP;
  if (!extra) return;
  fill_with_nothing(row->tail, dtype, sizeof row->tail);
  memcpy(row->tail, address_in(data, blocks, columns - extra, tb_dtype_bytes(dtype)),
         extra * tb_dtype_bytes(dtype));
}

TB_INLINE const char *group_address(tombola_dtype dtype, const view *row, uint32_t group) {
  const char *from =
      address_in(row->data, row->blocks, (size_t)group * GROUP, tb_dtype_bytes(dtype));
  return group == row->columns / GROUP ? row->tail : from;
}

TB_INLINE void load_group_as(tombola_dtype dtype, const view *row, uint32_t group,
                             lanes_f32 logits[PARTS]) {
  const char *from = group_address(dtype, row, group);
  UNROLLED for (uint32_t part = 0; part < PARTS; part++) logits[part] = load_as(dtype, from, part);
}

TB_INLINE void forbid(lanes_f32 logits[PARTS], uint64_t allowed) {
  UNROLLED for (uint32_t part = 0; part < PARTS; part++) {
    logits[part] = lanes_select(lanes_mask_of(allowed, part), logits[part], lanes_of(-INFINITY));
  }
}

TB_INLINE void load_group(const view *row, uint32_t group, lanes_f32 logits[PARTS]) {
  if (row->dtype == TOMBOLA_F32)
    load_group_as(TOMBOLA_F32, row, group, logits);
  else if (row->dtype == TOMBOLA_F16)
    load_group_as(TOMBOLA_F16, row, group, logits);
  else
    load_group_as(TOMBOLA_BF16, row, group, logits);
  if (row->patched) {
    const uint64_t patched = row->patched[group];
    const float *next = row->patches + (patched ? row->first_patch[group] : 0);
    UNROLLED for (uint32_t part = 0; part < PARTS; part++) {
      const uint32_t bits = patched >> part * LANES & ALL_LANES;
      logits[part] = lanes_load_chosen(next, bits, logits[part]);
      next += count_bits(bits);
    }
  }
  if (row->allowed) forbid(logits, row->allowed[group]);
}

static void copy_group(const view *row, uint32_t group, float to[GROUP]) {
  lanes_f32 logits[PARTS];
  load_group(row, group, logits);
  memcpy(to, logits, sizeof logits);
}

TB_INLINE uint64_t bit_of(uint32_t column) { return (uint64_t)1 << column % GROUP; }

static float logit_at(const view *row, uint32_t column) {
  const uint32_t group = column / GROUP, member = column % GROUP;
  if (row->allowed && !(row->allowed[group] & bit_of(column))) return -INFINITY;
  if (row->patched && row->patched[group] & bit_of(column)) {
    const int before = __builtin_popcountll(row->patched[group] & (bit_of(column) - 1));
    return row->patches[row->first_patch[group] + (uint32_t)before];
  }
  float logits[LANES];
  lanes_store(logits, load_as(row->dtype, group_address(row->dtype, row, group), member / LANES));
  return logits[member % LANES];
}

/* Copies a token's logit, as it is in a dense row, to place `index` of a list. */
TB_INLINE void copy_logit(void *list, size_t index, const char *data, const char *const *blocks,
                          size_t token, size_t width) {
  memcpy((char *)list + index * width, address_in(data, blocks, token, width), width);
}

/* Turns such a list to f32 in place, from the back. */
static void widen_list(float *list, uint32_t count, tombola_dtype dtype) {
  if (dtype == TOMBOLA_F32) return;
  for (size_t part = round_up(count, LANES) / LANES; part--;)
    lanes_store(list + part * LANES, load_as(dtype, list, part));
}

/* Reads the listed tokens' logits, as given, from a dense row. */
static void read_tokens(const view *row, const int32_t *ids, uint32_t count, float *logits) {
  for (size_t i = 0; i < count; i++) {
    if (row->dtype == TOMBOLA_F32)
      copy_logit(logits, i, row->data, row->blocks, (size_t)ids[i], 4);
    else
      copy_logit(logits, i, row->data, row->blocks, (size_t)ids[i], 2);
  }
  widen_list(logits, count, row->dtype);
}

TB_INLINE int32_t token_at(const view *row, uint32_t column) {
  return row->ids ? row->ids[column] : (int32_t)column;
}

/* A token's place among ascending ids, or TB_ABSENT. */
static uint32_t find_id(const int32_t *ids, size_t count, int32_t token) {
  const size_t place = tb_lower_bound_by_guess(ids, count, token);
  return place < count && ids[place] == token ? (uint32_t)place : TB_ABSENT;
}

/* TB_ABSENT if the row has no column for the token. */
static uint32_t column_of(const view *row, int32_t token) {
  if (row->ids) return find_id(row->ids, row->columns, token);
  return (uint32_t)token < row->columns ? (uint32_t)token : TB_ABSENT;
}

/* The place of the nth of `count` values that equal `value`, or TB_ABSENT. Reads whole vectors. */
static uint32_t find_nth(const float *values, uint32_t count, float value, uint32_t nth) {
  /* Logits that are rewritten during a step can lead here with an nth of 0. */
  for (uint32_t start = 0; nth && start < count; start += LANES) {
    uint32_t bits = lanes_mask_bits(lanes_equal(lanes_load(values + start), lanes_of(value)));
    if (!bits) continue;
    bits &= first_lanes(count - start);
    if (count_bits(bits) < nth) {
      nth -= count_bits(bits);
      continue;
    }
    while (--nth) bits &= bits - 1;
    return start + (uint32_t)__builtin_ctz(bits);
  }
  return TB_ABSENT;
}

/* The first column in rank order. */
static uint32_t first_column(const view *row) {
  const uint32_t group = find_nth(row->group_max, row->groups, row->max, 1);
  if (group == TB_ABSENT) return TB_ABSENT;
  float logits[GROUP];
  copy_group(row, group, logits);
  const uint32_t member = find_nth(logits, GROUP, row->max, 1);
  return member == TB_ABSENT ? TB_ABSENT : group * GROUP + member;
}

#endif
