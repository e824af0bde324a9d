/* Makes a plan's view: forbids, biases and penalises, and scans what results. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_SHAPE_H
#define TOMBOLA_CORE_CPU_KERNEL_SHAPE_H

#include "core/cpu/kernel/patch.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "two mask words are read as one");

/* An allow-list this many times shorter than the row is read alone, without a pass. A longer one
 * is quicker as a mask, since a list has no groups to skip, and looks each token up in the overlay.
 */
enum { SHORT_ALLOW_LIST = 256 };

static bool forbids_some(const tb_row_plan *plan) {
  return plan->mask || plan->params->allowed.ids || plan->params->banned.count ||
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
  const tb_sampling_params *params = plan->params;
  const size_t bytes = groups * sizeof *allowed, mask_bytes = plan->mask_words * sizeof *plan->mask;
  if (params->allowed.ids) {
    memset(allowed, 0, bytes);
    for (size_t i = 0; i < params->allowed.count; i++) {
      const uint32_t token = (uint32_t)params->allowed.ids[i];
      if (mask_allows(plan, token)) allowed[token / GROUP] |= bit_of(token);
    }
  } else if (plan->mask) {
    memcpy(allowed, plan->mask, mask_bytes < bytes ? mask_bytes : bytes);
    if (mask_bytes < bytes) memset((char *)allowed + mask_bytes, 0, bytes - mask_bytes);
  } else {
    memset(allowed, 0xff, bytes);
  }
  for (size_t i = 0; i < params->banned.count; i++) {
    const uint32_t begin = (uint32_t)params->banned.items[i].begin;
    const uint32_t end = (uint32_t)params->banned.items[i].end;
    if (begin >= plan->columns) break;
    clear_range(allowed, begin, end < plan->columns ? end : plan->columns);
  }
  for (size_t i = 0; i < plan->forbidden.count; i++) {
    const uint32_t token = (uint32_t)plan->forbidden.ids[i];
    allowed[token / GROUP] &= ~bit_of(token);
  }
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

static void shape_list(const tb_row_plan *plan, const int32_t *ids, uint32_t count, float *logits,
                       workspace *work) {
  const tombola_tokens allowed = plan->params->allowed;
  const tombola_ranges banned = plan->params->banned;
  const bool forbids = (allowed.ids && allowed.ids != ids) || banned.count || plan->mask;
  size_t range = 0;
  for (uint32_t i = 0; forbids && i < count; i++) {
    const int32_t token = ids[i];
    while (range < banned.count && banned.items[range].end <= token) range++;
    const bool is_banned = range < banned.count && banned.items[range].begin <= token;
    const bool is_listed = !allowed.ids || allowed.ids == ids ||
                           find_id(allowed.ids, allowed.count, token) != TB_ABSENT;
    if (is_banned || !is_listed || !mask_allows(plan, (uint32_t)token)) logits[i] = -INFINITY;
  }
  if (plan->overlay->count || plan->delta) adjust_listed(plan, ids, count, logits, work);
  for (size_t i = 0; i < plan->forbidden.count; i++) {
    const uint32_t column = find_id(ids, count, plan->forbidden.ids[i]);
    if (column != TB_ABSENT) logits[column] = -INFINITY;
  }
}

static bool shape_listed(const tb_row_plan *plan, view *row, workspace *work) {
  const bool is_sparse = tb_is_sparse(plan);
  const int32_t *ids = is_sparse ? plan->input.sparse.ids : plan->params->allowed.ids;
  const uint32_t count = is_sparse ? plan->columns : (uint32_t)plan->params->allowed.count;
  float *logits = take(work, count);
  if (!logits) return false;
  if (is_sparse)
    memcpy(logits, plan->input.sparse.logits, count * sizeof *logits);
  else
    read_tokens(row, ids, count, logits);
  shape_list(plan, ids, count, logits, work);
  view_start(row, logits, NULL, TOMBOLA_F32, count, ids, row->group_max);
  return scan(row);
}

/* ---- The two views of a plan ---- */

/* `blocks` is as in a view. */
static bool start_as_given(const tb_row_plan *plan, const char *const *blocks, view *row,
                           workspace *work) {
  const tb_row_input *input = &plan->input;
  const void *logits = NULL;
  if (input->kind == TB_DENSE) logits = input->dense.logits;
  if (input->kind == TB_SLICE) logits = input->slice.from_first.logits;
  if (input->kind == TB_SPARSE) logits = input->sparse.logits;
  view_start(row, logits, blocks, input->dtype, plan->columns,
             tb_is_sparse(plan) ? input->sparse.ids : NULL, take(work, plan->columns / GROUP));
  row->work = work;
  row->first_group = tb_first_column(input) / BLOCK * (BLOCK / GROUP);
  return !work->exhausted;
}

/* The row that truncation and the draw work on. */
static tombola_status open_shaped(const tb_row_plan *plan, const char *const *blocks, view *row,
                                  workspace *work, int32_t *culprit) {
  const tombola_tokens allowed = plan->params->allowed;
  const bool is_short = allowed.count <= plan->columns / SHORT_ALLOW_LIST ||
                        (work->searching && !plan->overlay->count);
  const bool listed = tb_is_sparse(plan) ? !leaves_row_as_given(plan) : allowed.ids && is_short;
  if (!start_as_given(plan, blocks, row, work)) return TOMBOLA_OUT_OF_MEMORY;
  const bool clean = listed ? shape_listed(plan, row, work) : shape_dense(plan, row, work);
  if (work->exhausted) return TOMBOLA_OUT_OF_MEMORY;
  if (clean) return row->max > -INFINITY || plan->may_be_empty ? TOMBOLA_OK : TOMBOLA_NOTHING_LEFT;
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
