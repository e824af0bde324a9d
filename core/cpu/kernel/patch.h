/* Lays a plan's biases and penalties over a row's logits. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_PATCH_H
#define TOMBOLA_CORE_CPU_KERNEL_PATCH_H

#include "core/cpu/kernel/scan.h"
#include "core/cpu/kernel/workspace.h"

_Static_assert(TB_OVERLAY_PADDING % LANES == 0, "the overlay is read in whole vectors");

/* ---- Listed tokens: each is looked up ---- */

/* The operands of tb_adjust and tb_deduct for a vector of tokens. */
typedef struct operands {
  float biases[LANES], seen[LANES], counted[LANES], deductions[LANES];
} operands;

/* Overwrites the operands of the tokens that the overlay has, and returns their bits. The tokens
 * ascend, from the overlay's entry *from on, which is left ready for the next. The binary searches
 * go in step, so that each one's loads wait while the others' run. */
static uint32_t look_up(const tb_overlay *overlay, const int32_t tokens[LANES], uint32_t *from,
                        operands *found) {
  if (!overlay || !overlay->count) return 0;
  const uint32_t most = overlay->count - *from;
  uint32_t places[LANES], bits = 0, span = 16;
  while (span < most && overlay->tokens[*from + span] <= tokens[LANES - 1]) span *= 4;
  UNROLLED for (size_t lane = 0; lane < LANES; lane++) places[lane] = *from;
  for (uint32_t left = span < most ? span : most; left > 1; left -= left / 2) {
    const int32_t *middle = overlay->tokens + left / 2;
    UNROLLED for (size_t lane = 0; lane < LANES; lane++) {
      places[lane] += -(uint32_t)(middle[places[lane]] <= tokens[lane]) & left / 2;
    }
  }
  *from = places[LANES - 1];
  UNROLLED for (size_t lane = 0; lane < LANES; lane++) {
    bits |= (uint32_t)(overlay->tokens[places[lane]] == tokens[lane]) << lane;
  }
  for (uint32_t rest = bits; rest; rest &= rest - 1) {
    const int lane = __builtin_ctz(rest);
    found->biases[lane] = overlay->biases[places[lane]];
    found->seen[lane] = overlay->seen[places[lane]];
    found->counted[lane] = overlay->counted[places[lane]];
    if (overlay->deductions) found->deductions[lane] = overlay->deductions[places[lane]];
  }
  return bits;
}

/* The ids ascend, and the logits fill whole vectors. */
static void adjust_listed(const tb_row_plan *plan, const int32_t *ids, uint32_t count,
                          float *logits) {
  for (uint32_t first = 0, in_overlay = 0, in_delta = 0; first < count; first += LANES) {
    int32_t tokens[LANES];
    UNROLLED for (uint32_t i = 0; i < LANES; i++) tokens[i] =
        ids[first + i < count ? first + i : count - 1];
    operands found = {0};
    uint32_t bits = look_up(plan->overlay, tokens, &in_overlay, &found);
    bits |= look_up(plan->delta, tokens, &in_delta, &found);
    if (!bits) continue;
    const lanes_f32 given = lanes_load(logits + first);
    lanes_f32 adjusted = tb_adjust(given, lanes_load(found.biases), lanes_load(found.seen),
                                   lanes_load(found.counted), &plan->params->penalties);
    if (plan->delta) adjusted = tb_deduct(adjusted, lanes_load(found.deductions));
    lanes_store(logits + first, lanes_select(lanes_mask_of(bits, 0), adjusted, given));
  }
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

/* Adjusts the logits of the entries from `first` on, in place. */
TB_INLINE lanes_f32 adjust_vector(const tb_overlay *overlay, const tb_penalties *penalties,
                                  uint32_t first, float *logits) {
  const lanes_f32 adjusted =
      tb_adjust(lanes_load(logits + first), lanes_load(overlay->biases + first),
                lanes_load(overlay->seen + first), lanes_load(overlay->counted + first), penalties);
  lanes_store(logits + first, adjusted);
  return adjusted;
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
  for (uint32_t i = 0; i < delta->count; i += LANES) {
    const lanes_f32 adjusted = adjust_vector(delta, &plan->params->penalties, i, logits);
    if (delta->deductions)
      lanes_store(logits + i, tb_deduct(adjusted, lanes_load(delta->deductions + i)));
  }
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
