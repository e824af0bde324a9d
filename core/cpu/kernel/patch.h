/* Lays a plan's biases and penalties over a row's logits. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_PATCH_H
#define TOMBOLA_CORE_CPU_KERNEL_PATCH_H

#include "core/cpu/kernel/scan.h"
#include "core/cpu/kernel/workspace.h"

_Static_assert(TB_OVERLAY_PADDING % LANES == 0, "the overlay is read in whole vectors");

/* Adjusts the logits of the entries from `first` on, in place. */
TB_INLINE lanes_f32 adjust_vector(const tb_overlay *overlay, const tb_penalties *penalties,
                                  uint32_t first, float *logits) {
  const lanes_f32 adjusted =
      tb_adjust(lanes_load(logits + first), lanes_load(overlay->biases + first),
                lanes_load(overlay->seen + first), lanes_load(overlay->counted + first), penalties);
  lanes_store(logits + first, adjusted);
  return adjusted;
}

/* The same for all of an overlay's entries, with its deductions if it has any. */
static void adjust_all(const tb_overlay *overlay, const tb_penalties *penalties, float *logits) {
  for (uint32_t i = 0; i < overlay->count; i += LANES) {
    const lanes_f32 adjusted = adjust_vector(overlay, penalties, i, logits);
    if (overlay->deductions)
      lanes_store(logits + i, tb_deduct(adjusted, lanes_load(overlay->deductions + i)));
  }
}

/* ---- Listed tokens: those that an overlay has too are adjusted ---- */

/* Gives the places, in each of two ascending lists, of the ids that both have, and returns their
 * number. The time is in proportion to the first list. */
static uint32_t intersect(const int32_t *few, uint32_t few_count, const int32_t *many,
                          uint32_t many_count, uint32_t *in_few, uint32_t *in_many) {
  tb_lower_bounds(many, many_count, few, few_count, in_many);
  uint32_t count = 0;
  for (uint32_t i = 0; i < few_count && in_many[i] < many_count; i++) {
    const uint32_t place = in_many[i];
    in_few[count] = i;
    in_many[count] = place;
    count += many[place] == few[i];
  }
  return count;
}

/* New logits for some columns of a list. */
typedef struct list_patches {
  uint32_t count, *columns;
  float *logits;
} list_patches;

/* There are none if the overlay is NULL, or if memory runs out. */
static list_patches patches_of(const tb_overlay *overlay, const tb_penalties *penalties,
                               const int32_t *ids, uint32_t count, const float *logits,
                               workspace *work) {
  if (!overlay || !overlay->count) return (list_patches){0};
  const uint32_t most = count < overlay->count ? count : overlay->count;
  uint32_t *columns = take(work, most), *entries = take(work, most);
  float *patches = take(work, most);
  tb_overlay common = {.biases = take(work, most),
                       .seen = take(work, most),
                       .counted = take(work, most),
                       .deductions = overlay->deductions ? take(work, most) : NULL};
  if (work->exhausted) return (list_patches){0};
  common.count = most == count
                     ? intersect(ids, count, overlay->tokens, overlay->count, columns, entries)
                     : intersect(overlay->tokens, overlay->count, ids, count, entries, columns);
  for (uint32_t i = 0; i < common.count; i++) {
    patches[i] = logits[columns[i]];
    common.biases[i] = overlay->biases[entries[i]];
    common.seen[i] = overlay->seen[entries[i]];
    common.counted[i] = overlay->counted[entries[i]];
    if (common.deductions) common.deductions[i] = overlay->deductions[entries[i]];
  }
  adjust_all(&common, penalties, patches);
  return (list_patches){common.count, columns, patches};
}

/* The ids ascend. The delta's entries replace the overlay's, so both start from the same logits. */
static void adjust_listed(const tb_row_plan *plan, const int32_t *ids, uint32_t count,
                          float *logits, workspace *work) {
  const tb_penalties *penalties = &plan->params->penalties;
  const list_patches layers[] = {patches_of(plan->overlay, penalties, ids, count, logits, work),
                                 patches_of(plan->delta, penalties, ids, count, logits, work)};
  for (const list_patches *layer = layers; layer < layers + 2; layer++)
    for (uint32_t i = 0; i < layer->count; i++) logits[layer->columns[i]] = layer->logits[i];
}

/* ---- Dense rows: every entry becomes a patch ---- */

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

/* Turns the overlay's logits into its patches. Lists the groups whose maximum was one of those
 * logits or is now passed by one. */
static uint32_t adjust_entries(const tb_row_plan *plan, float *logits, const float *maxima,
                               uint32_t *groups) {
  const tb_overlay overlay = *plan->overlay;
  const tb_penalties penalties = plan->params->penalties;
  uint32_t stale = 0;
  for (uint32_t i = 0; i < overlay.count; i += LANES) {
    const lanes_f32 given = lanes_load(logits + i);
    const lanes_f32 adjusted = adjust_vector(&overlay, &penalties, i, logits);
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
static uint32_t patch_delta(const tb_row_plan *plan, const view *row, float *logits,
                            uint32_t *groups) {
  const tb_overlay *delta = plan->delta;
  read_tokens(row, delta->tokens, delta->count, logits);
  adjust_all(delta, &plan->params->penalties, logits);
  uint32_t count = 0;
  for (uint32_t i = 0; i < delta->count; i++) {
    const uint32_t token = (uint32_t)delta->tokens[i], group = token / GROUP;
    if (!count || groups[count - 1] != group) {
      const uint32_t first = plan->overlay->count + count * GROUP;
      copy_group(row, group, row->patches + first);
      row->patched[group] = UINT64_MAX;
      row->first_patch[group] = first;
      groups[count++] = group;
    }
    row->patches[row->first_patch[group] + token % GROUP] = logits[i];
  }
  return count;
}

/* Lays the overlay over a scanned row, and keeps its maxima true. */
static void patch(const tb_row_plan *plan, view *row, workspace *work) {
  const tb_overlay *overlay = plan->overlay;
  uint64_t *patched = take(work, (size_t)2 * row->groups);
  const uint32_t changed = plan->delta ? plan->delta->count : 0, most = overlay->count + changed;
  const uint32_t changed_groups = changed < row->groups ? changed : row->groups;
  uint32_t *first_patch = take(work, row->groups), *stale_groups = take(work, most);
  float *patches = take(work, overlay->count + changed_groups * GROUP), *maxima = take(work, most);
  if (work->exhausted) return;
  memset(patched, 0, row->groups * sizeof *patched);
  const marks to = {patched, first_patch, patches, maxima};
  if (row->blocks)
    mark_patches(overlay, row, row->blocks, tb_dtype_bytes(row->dtype), to);
  else if (row->dtype == TOMBOLA_F32)
    mark_patches(overlay, row, NULL, 4, to);
  else
    mark_patches(overlay, row, NULL, 2, to);
  widen_list(patches, overlay->count, row->dtype);
  uint32_t stale = adjust_entries(plan, patches, maxima, stale_groups);
  row->patched = patched;
  row->first_patch = first_patch;
  row->patches = patches;
  if (changed) stale += patch_delta(plan, row, maxima, stale_groups + stale);
  refresh_maxima(row, stale_groups, stale);
}

#endif
