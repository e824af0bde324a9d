/* The CPU's primitives for the sampler chain, which core/draw/stages.h describes.
 *
 * A kept set is a cut of a view. Once few columns are left, they are copied into a small view of
 * their own, the shortlist. Dropping a head makes a view in which those columns are forbidden. If
 * memory runs out, a primitive leaves the set as it is, and the workspace says so. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_CHAIN_H
#define TOMBOLA_CORE_CPU_KERNEL_CHAIN_H

#include "core/cpu/kernel/moments.h"
#include "core/cpu/kernel/patch.h"

/* Two words, so that it is passed in registers. */
typedef struct kept_set {
  const view *row;
  cut end;
} kept_set;

TB_INLINE distribution distribution_at(kept_set kept, float temperature) {
  return distribution_of(kept.row, kept.end, temperature);
}

static view *take_view(workspace *work) { return take(work, sizeof(view) / sizeof(float)); }

/* The workspace has `gathered` columns, which include the few that are kept. */
static kept_set as_shortlist(kept_set kept, uint32_t gathered) {
  workspace *work = kept.row->work;
  view *shortlist = take_view(work);
  float *logits = take(work, gathered), *group_max = take(work, gathered / GROUP);
  uint32_t *ids = take(work, gathered);
  if (work->exhausted || !gathered) return kept;
  const uint32_t count = copy_kept(work, gathered, kept.end, logits, ids);
  for (uint32_t i = 0; kept.row->ids && i < count; i++) ids[i] = (uint32_t)kept.row->ids[ids[i]];
  view_start(shortlist, logits, NULL, TOMBOLA_F32, count, (const int32_t *)ids, group_max);
  shortlist->work = work;
  scan(shortlist);
  return (kept_set){shortlist, cut_at_least(-FLT_MAX)};
}

/* The same tokens, as a shortlist if they are few. */
static kept_set shortened(kept_set kept) {
  workspace *work = kept.row->work;
  if (kept.end.logit == -FLT_MAX || kept.row->groups == 1) return kept;
  const uint32_t groups = list_groups(kept.row, kept.end, work->group_list);
  if (groups > SHORTLIST / 4 || !take_for_selection(work, kept.row->columns)) return kept;
  const uint32_t gathered = gather(kept.row, kept.end, groups, UINT32_MAX, work);
  return gathered <= SHORTLIST ? as_shortlist(kept, gathered) : kept;
}

TB_INLINE float kept_max(kept_set kept) { return kept.row->max; }

TB_INLINE kept_set keep_from_logit(kept_set kept, float lowest) {
  kept.end = cut_raised(kept.end, lowest);
  return kept;
}

static kept_set keep_first(kept_set kept, uint32_t count) {
  if (count == 1) kept.end = (cut){kept.row->max, (int32_t)first_column(kept.row)};
  if (count == 1 || count >= kept.row->columns ||
      !take_for_selection(kept.row->work, kept.row->columns))
    return kept;
  uint32_t gathered;
  kept.end = cut_to_count(kept.row, kept.end, count, kept.row->work, &gathered);
  return count <= SHORTLIST || gathered <= SHORTLIST ? as_shortlist(kept, gathered) : kept;
}

static kept_set keep_mass(kept_set kept, float temperature, double share) {
  if (!take_for_selection(kept.row->work, kept.row->columns)) return kept;
  const distribution of = distribution_at(kept, temperature);
  kept.end = cut_to_nucleus(&of, share, kept.row->work);
  return kept;
}

static kept_set drop_first(kept_set kept, uint32_t count) {
  const view *row = kept.row;
  workspace *work = kept.row->work;
  view *rest = take_view(work);
  uint64_t *allowed = take(work, (size_t)2 * row->groups);
  float *group_max = take(work, row->groups);
  if (!take_for_selection(work, row->columns) || !count) return kept;
  uint32_t gathered, *dropped = work->gathered_columns;
  const cut head = cut_to_count(row, kept.end, count, work, &gathered);
  count = copy_kept(work, gathered, head, work->gathered, dropped);
  *rest = *row;
  rest->allowed = row->allowed ? memcpy(allowed, row->allowed, row->groups * sizeof *allowed)
                               : memset(allowed, 0xff, row->groups * sizeof *allowed);
  rest->group_max = memcpy(group_max, row->group_max, round_up(row->groups, GROUP) * sizeof(float));
  for (uint32_t i = 0; i < count; i++) {
    allowed[dropped[i] / GROUP] &= ~bit_of(dropped[i]);
    dropped[i] /= GROUP;
  }
  refresh_maxima(rest, dropped, count);
  /* Only logits that were rewritten during the step can leave nothing. */
  if (isfinite(rest->max)) kept.row = rest;
  return kept;
}

static uint32_t count_kept(kept_set kept) {
  return count_under(kept.row, kept.end, kept.row->work);
}

static uint64_t sum_mass(kept_set kept, float temperature) {
  const distribution of = distribution_at(kept, temperature);
  return mass_under(&of, kept.end, kept.row->work);
}

static tb_entropy_sums sum_entropy(kept_set kept, float temperature) {
  const distribution of = distribution_at(kept, temperature);
  return entropy_sums_of(&of, kept.row->work);
}

static tb_extent extent_of(kept_set kept) {
  return extent_under(kept.row, kept.end, kept.row->work);
}

static tb_depth_sums sum_depths(kept_set kept, const tb_scale *scale) {
  return depth_sums_under(kept.row, kept.end, *scale, kept.row->work);
}

/* A band that holds the first column and all the heavy ones has the mass. In most rows a far
 * narrower one does, so that is read first. */
static float distance_to_mass(kept_set kept, float centre, float temperature, uint64_t total,
                              double share) {
  if (!take_for_selection(kept.row->work, kept.row->columns)) return INFINITY;
  const distribution of = distribution_at(kept, temperature);
  const uint64_t goal = tb_nucleus_mass(total, share);
  for (uint32_t sharers = USUAL_SHARERS;; sharers = kept.row->columns) {
    const float heavy = lowest_heavy(&of, total - goal, sharers);
    const float widest = fmaxf(tb_distance(of.max, centre), tb_distance(heavy, centre));
    const cut band = cut_raised(kept.end, tb_band_bottom(centre, widest));
    const float found = select_distance(kept.row, band, centre, goal, &of.scale, kept.row->work);
    if (found <= widest || sharers >= kept.row->columns) return found;
  }
}

static float distance_to_count(kept_set kept, float centre, uint32_t count) {
  if (!take_for_selection(kept.row->work, kept.row->columns)) return INFINITY;
  return select_distance(kept.row, kept.end, centre, count, NULL, kept.row->work);
}

/* After the primitives that it is written over. */
#include "core/draw/stages.h"

static kept_set narrow(kept_set kept, float *temperature, const tb_stage *first,
                       const tb_stage *end, const tb_noise_key *noise) {
  const tb_chain_state now = tb_run_stages((tb_chain_state){kept, *temperature}, first, end, noise);
  *temperature = now.temperature;
  return now.kept;
}

/* Runs a plan's stages from `first` up to `end`. The state goes through the call in parts, since
 * copying it whole just after its fields were written would stall. */
TB_INLINE tb_chain_state run_stages(tb_chain_state now, const tb_row_plan *plan, uint32_t first,
                                    uint32_t end) {
  const tb_stage *stages = plan->params->chain.stages;
  float temperature = now.temperature;
  const kept_set kept = narrow(now.kept, &temperature, stages + first, stages + end, &plan->noise);
  return (tb_chain_state){kept, temperature};
}

#endif
