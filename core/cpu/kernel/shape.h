/* Makes a plan's view: forbids, biases and penalises, and scans what results. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_SHAPE_H
#define TOMBOLA_CORE_CPU_KERNEL_SHAPE_H

#include "core/cpu/kernel/scan.h"
#include "core/cpu/kernel/workspace.h"

_Static_assert(TB_OVERLAY_PADDING % LANES == 0, "the overlay is read in whole vectors");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "two mask words are read as one");

/* An allow-list this many times shorter than the row is read alone, without a pass. A longer one
 * would cost a draw its groups of clocks, and an overlay a look-up for each token. */
enum { SHORT_ALLOW_LIST = 256 };

TB_INLINE uint64_t bit_of(uint32_t token) { return (uint64_t)1 << token % GROUP; }

static bool forbids_some(const tb_row_plan *plan) {
  return plan->mask || plan->rules->allowed.ids || plan->rules->banned.count ||
         plan->forbidden.count;
}

static bool leaves_row_as_given(const tb_row_plan *plan) {
  return !forbids_some(plan) && !plan->overlay->count && !plan->delta;
}

TB_INLINE bool mask_allows(const tb_row_plan *plan, uint32_t token) {
  if (!plan->mask) return true;
  uint32_t word = 0;
  if (token / 32 < plan->mask_words)
    memcpy(&word, (const char *)plan->mask + token / 32 * sizeof word, sizeof word);
  return word >> token % 32 & 1;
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

static float adjust_token(const tb_row_plan *plan, int32_t token, float logit) {
  const tb_overlay *overlay = plan->delta;
  uint32_t entry = overlay ? find_id(overlay->tokens, overlay->count, token) : TB_ABSENT;
  if (entry == TB_ABSENT) {
    overlay = plan->overlay;
    entry = find_id(overlay->tokens, overlay->count, token);
  }
  if (entry == TB_ABSENT) return logit;
  return tb_adjust(lanes_of(logit), lanes_of(overlay->biases[entry]),
                   lanes_of(overlay->seen[entry]), lanes_of(overlay->counted[entry]),
                   &plan->rules->penalties)[0];
}

/* ---- Dense rows: bitmaps and patches ---- */

static void clear_range(uint64_t *bitmap, uint32_t begin, uint32_t end) {
  const uint32_t first = begin / GROUP, last = (end - 1) / GROUP;
  const uint64_t from_begin = -bit_of(begin), before_end = 2 * bit_of(end - 1) - 1;
  if (first == last) {
    bitmap[first] &= ~(from_begin & before_end);
    return;
  }
  bitmap[first] &= ~from_begin;
  memset(bitmap + first + 1, 0, (last - first - 1) * sizeof *bitmap);
  bitmap[last] &= ~before_end;
}

static void mark_allowed(const tb_row_plan *plan, uint32_t groups, uint64_t *allowed) {
  const tb_rules *rules = plan->rules;
  const size_t bytes = groups * sizeof *allowed, mask_bytes = plan->mask_words * sizeof *plan->mask;
  if (rules->allowed.ids) {
    memset(allowed, 0, bytes);
    for (size_t i = 0; i < rules->allowed.count; i++) {
      const uint32_t token = (uint32_t)rules->allowed.ids[i];
      if (mask_allows(plan, token)) allowed[token / GROUP] |= bit_of(token);
    }
  } else if (plan->mask) {
    memcpy(allowed, plan->mask, mask_bytes < bytes ? mask_bytes : bytes);
    if (mask_bytes < bytes) memset((char *)allowed + mask_bytes, 0, bytes - mask_bytes);
  } else {
    memset(allowed, 0xff, bytes);
  }
  for (size_t i = 0; i < rules->banned.count; i++) {
    const uint32_t begin = (uint32_t)rules->banned.items[i].begin;
    const uint32_t end = (uint32_t)rules->banned.items[i].end;
    if (begin >= plan->columns) break;
    clear_range(allowed, begin, end < plan->columns ? end : plan->columns);
  }
  for (size_t i = 0; i < plan->forbidden.count; i++) {
    const uint32_t token = (uint32_t)plan->forbidden.ids[i];
    allowed[token / GROUP] &= ~bit_of(token);
  }
}

/* What patching needs of each overlay entry. */
typedef struct marks {
  uint64_t *restrict patched;
  uint32_t *restrict first_patch;
  float *restrict logits, *restrict maxima; /* the token's own, and its group's */
} marks;

/* The cost of a long history is this loop's count of instructions. */
TB_INLINE void mark_patches(const tb_overlay *overlay, const view *row, const char *const *blocks,
                            size_t width, marks to) {
  const int32_t *tokens = overlay->tokens;
  const char *data = row->data;
  const float *group_max = row->group_max;
  _Pragma("GCC unroll 4") for (size_t i = overlay->count; i--;) {
    const size_t token = (uint32_t)tokens[i], group = token / GROUP;
    copy_logit(to.logits, i, data, blocks, token, width);
    to.maxima[i] = group_max[group];
    to.patched[group] |= bit_of((uint32_t)token);
    to.first_patch[group] = (uint32_t)i;
  }
}

/* Turns the overlay's logits into its patches. Lists the groups whose maximum was
 * one of those logits or is now passed by one. */
static uint32_t adjust_entries(const tb_row_plan *plan, float *logits, const float *maxima,
                               uint32_t *groups) {
  const tb_overlay overlay = *plan->overlay;
  const tb_penalties penalties = plan->rules->penalties;
  uint32_t stale = 0;
  for (uint32_t i = 0; i < overlay.count; i += LANES) {
    const lanes_f32 given = lanes_load(logits + i);
    const lanes_f32 adjusted =
        tb_adjust(given, lanes_load(overlay.biases + i), lanes_load(overlay.seen + i),
                  lanes_load(overlay.counted + i), &penalties);
    lanes_store(logits + i, adjusted);
    const lanes_mask reaches = lanes_at_least(lanes_max(given, adjusted), lanes_load(maxima + i));
    const uint32_t bits = lanes_mask_bits(reaches) & first_lanes(overlay.count - i);
    lanes_store_chosen(groups + stale, lanes_load_words(overlay.tokens + i) / GROUP, bits);
    stale += count_bits(bits);
  }
  return stale;
}

/* Takes the listed groups' maxima again, and then the row's. */
static void refresh_maxima(view *row, const uint32_t *groups, uint32_t count) {
  float *restrict group_max = row->group_max;
  for (uint32_t i = 0; i < count; i++) {
    if (i && groups[i] == groups[i - 1]) continue;
    lanes_f32 logits[PARTS];
    load_group(row, groups[i], logits);
    group_max[groups[i]] = lanes_largest(fold_group(logits));
  }
  lanes_f32 largest = lanes_of(-INFINITY), maxima[PARTS];
  for (uint32_t first = 0; first < row->groups; first += GROUP) {
    UNROLLED for (size_t part = 0; part < PARTS; part++) {
      maxima[part] = load_as(TOMBOLA_F32, group_max + first, part);
    }
    largest = lanes_max(largest, fold_group(maxima));
  }
  row->max = lanes_largest(largest);
}

/* Patches each group that the delta touches whole, after the overlay's patches, and lists it. */
static void patch_delta(const tb_row_plan *plan, const view *row, float *given, uint32_t *groups) {
  const tb_overlay *delta = plan->delta;
  read_tokens(row, delta->tokens, delta->count, given);
  for (uint32_t i = 0; i < delta->count; i++) {
    const uint32_t token = (uint32_t)delta->tokens[i], first = plan->overlay->count + i * GROUP;
    groups[i] = token / GROUP;
    copy_group(row, groups[i], row->patches + first);
    row->patches[first + token % GROUP] = adjust_token(plan, delta->tokens[i], given[i]);
    row->patched[groups[i]] = UINT64_MAX;
    row->first_patch[groups[i]] = first;
  }
}

/* Lays the overlay over a scanned row, and keeps its maxima true. */
static void patch(const tb_row_plan *plan, view *row, workspace *work) {
  const tb_overlay *overlay = plan->overlay;
  uint64_t *patched = take(work, (size_t)2 * row->groups);
  const uint32_t drafted = plan->delta ? plan->delta->count : 0, most = overlay->count + drafted;
  uint32_t *first_patch = take(work, row->groups), *stale_groups = take(work, most);
  float *patches = take(work, overlay->count + drafted * GROUP), *maxima = take(work, most);
  if (work->exhausted) return;
  memset(patched, 0, row->groups * sizeof *patched);
  const marks to = {patched, first_patch, patches, maxima};
  if (row->blocks)
    mark_patches(overlay, row, row->blocks, width_of(row->dtype), to);
  else if (row->dtype == TOMBOLA_F32)
    mark_patches(overlay, row, NULL, 4, to);
  else
    mark_patches(overlay, row, NULL, 2, to);
  widen_list(patches, overlay->count, row->dtype);
  const uint32_t stale = adjust_entries(plan, patches, maxima, stale_groups);
  row->patched = patched;
  row->first_patch = first_patch;
  row->patches = patches;
  if (drafted) patch_delta(plan, row, maxima, stale_groups + stale);
  refresh_maxima(row, stale_groups, stale + drafted);
}

static bool shape_dense(const tb_row_plan *plan, view *row, workspace *work) {
  if (forbids_some(plan)) {
    uint64_t *allowed = take(work, (size_t)2 * row->groups);
    if (!allowed) return false;
    mark_allowed(plan, row->groups, allowed);
    row->allowed = allowed;
  }
  if (!scan(row)) return false;
  if (plan->overlay->count || plan->delta) patch(plan, row, work);
  return true;
}

/* ---- Sparse rows and short allow-lists: a copy, changed token by token ---- */

static void shape_list(const tb_row_plan *plan, const int32_t *ids, uint32_t count, float *logits) {
  const tombola_tokens allowed = plan->rules->allowed;
  const tombola_ranges banned = plan->rules->banned;
  const bool changes = (allowed.ids && allowed.ids != ids) || banned.count || plan->mask ||
                       plan->overlay->count || plan->delta;
  size_t range = 0;
  for (uint32_t i = 0; changes && i < count; i++) {
    const int32_t token = ids[i];
    while (range < banned.count && banned.items[range].end <= token) range++;
    const bool is_banned = range < banned.count && banned.items[range].begin <= token;
    const bool is_listed = !allowed.ids || allowed.ids == ids ||
                           find_id(allowed.ids, allowed.count, token) != TB_ABSENT;
    const bool stays = !is_banned && is_listed && mask_allows(plan, (uint32_t)token);
    logits[i] = stays ? adjust_token(plan, token, logits[i]) : -INFINITY;
  }
  for (size_t i = 0; i < plan->forbidden.count; i++) {
    const uint32_t column = find_id(ids, count, plan->forbidden.ids[i]);
    if (column != TB_ABSENT) logits[column] = -INFINITY;
  }
}

static bool shape_listed(const tb_row_plan *plan, view *row, workspace *work) {
  const int32_t *ids = plan->ids ? plan->ids : plan->rules->allowed.ids;
  const uint32_t count = plan->ids ? plan->columns : (uint32_t)plan->rules->allowed.count;
  float *logits = take(work, count);
  if (!logits) return false;
  if (plan->ids)
    memcpy(logits, plan->logits, count * sizeof *logits);
  else
    read_tokens(row, ids, count, logits);
  shape_list(plan, ids, count, logits);
  view_start(row, logits, NULL, TOMBOLA_F32, count, ids, row->group_max);
  return scan(row);
}

/* ---- The two views of a plan ---- */

/* `blocks` is as in a view. */
static bool start_as_given(const tb_row_plan *plan, const char *const *blocks, view *row,
                           workspace *work) {
  view_start(row, plan->logits, blocks, plan->dtype, plan->columns, plan->ids,
             take(work, plan->columns / GROUP));
  row->first_group = plan->first_column / BLOCK * (BLOCK / GROUP);
  return !work->exhausted;
}

/* The row that truncation and the draw work on. */
static tombola_status open_shaped(const tb_row_plan *plan, const char *const *blocks, view *row,
                                  workspace *work, int32_t *culprit) {
  const tombola_tokens allowed = plan->rules->allowed;
  const bool is_short = allowed.count <= plan->columns / SHORT_ALLOW_LIST ||
                        (work->searching && !plan->overlay->count);
  const bool listed = plan->ids ? !leaves_row_as_given(plan) : allowed.ids && is_short;
  if (!start_as_given(plan, blocks, row, work)) return TOMBOLA_OUT_OF_MEMORY;
  const bool clean = listed ? shape_listed(plan, row, work) : shape_dense(plan, row, work);
  if (work->exhausted) return TOMBOLA_OUT_OF_MEMORY;
  if (clean) return row->max > -INFINITY || plan->is_slice ? TOMBOLA_OK : TOMBOLA_NOTHING_LEFT;
  *culprit = first_unusable_token(row);
  return TOMBOLA_BAD_LOGITS;
}

/* The row as given, once open_shaped has shown that any NaN or +inf is forbidden: those count as
 * -inf. False if memory runs out. */
static bool open_raw(const tb_row_plan *plan, const char *const *blocks, view *row,
                     workspace *work) {
  if (!start_as_given(plan, blocks, row, work)) return false;
  if (scan(row)) return true;
  uint64_t *usable = take(work, (size_t)2 * row->groups);
  if (!usable) return false;
  for (uint32_t group = 0; group < row->groups; group++) usable[group] = usable_columns(row, group);
  row->allowed = usable;
  scan(row);
  return true;
}

#endif
