/* A step of a search: each beam's row adds its best tokens to the beam top-k. The best beams come
 * first, so the bar soon rises, and most rows add a few tokens or none. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_BEAM_H
#define TOMBOLA_CORE_CPU_KERNEL_BEAM_H

#include "core/cpu/kernel/row.h"
#include "core/draw/beam_top_k.h"

/* No lower logit reaches the top-k's bar. The slack covers a logprob's rounding to f32. */
static double lowest_to_enter(const tb_beam_top_k *beam_top_k, uint32_t beam,
                              const tb_normalizer *normalizer) {
  const double logprob = beam_top_k->bar - beam_top_k->bounds[beam];
  if (!(logprob > -FLT_MAX / 2 && logprob < FLT_MAX / 2)) return -FLT_MAX;
  const double slack =
      (fabs(logprob) + fabs(beam_top_k->bar) + fabs(normalizer->log_total)) * 0x1p-20;
  const double gap = (logprob + normalizer->log_total - slack - FLT_MIN) / normalizer->rate;
  return normalizer->origin + gap - fabs(normalizer->origin) * 0x1p-50;
}

/* Likewise, before the row is summed: its groups' maxima weigh no more than it does. */
static double lowest_by_maxima(const tb_beam_top_k *beam_top_k, uint32_t beam,
                               const distribution *of) {
  if (beam_top_k->bar == -INFINITY) return -FLT_MAX;
  const uint64_t least = mass_of_values(of->row->group_max, of->row->groups, of->scale);
  const tb_normalizer normalizer = tb_normalizer_of(of->row->max, of->temperature, least);
  return lowest_to_enter(beam_top_k, beam, &normalizer);
}

/* Drops the gathered columns that a cut does not keep, and returns how many are left. */
static uint32_t narrow_gathered(uint32_t count, cut kept, workspace *work) {
  count = copy_kept(work, count, kept, work->gathered, work->gathered_columns);
  lanes_store(work->gathered + count, lanes_of(-INFINITY));
  return count;
}

static void enter_gathered(const view *row, uint32_t count, const tb_operation *operation,
                           const tb_normalizer *normalizer, tb_beam_top_k *beam_top_k,
                           workspace *work) {
  if (count > operation->count)
    count = narrow_gathered(count, cut_gathered(count, operation->count, NULL, work), work);
  int32_t *tokens = (int32_t *)work->gathered_columns;
  for (uint32_t i = 0; row->ids && i < count; i++) tokens[i] = row->ids[tokens[i]];
  const tb_beam_tokens best = {operation->beam, count, tokens, work->gathered, 1, *normalizer};
  tb_beam_top_k_add_tokens(beam_top_k, &best);
}

/* ---- Any row ---- */

static tombola_status enter_best(const view *row, const tb_operation *operation,
                                 const tb_normalizer *normalizer, tb_beam_top_k *beam_top_k,
                                 workspace *work) {
  const double lowest = lowest_to_enter(beam_top_k, operation->beam, normalizer);
  if (lowest > row->max) return TOMBOLA_OK;
  if (!take_for_selection(work, row->columns)) return TOMBOLA_OUT_OF_MEMORY;
  cut kept = cut_at_least(tb_round_up(lowest));
  uint32_t groups = list_groups(row, kept, work->group_list);
  if (groups > operation->count || lowest <= -FLT_MAX) {
    kept = cut_raised(kept, floor_of_first(row, operation->count, work));
    groups = list_groups(row, kept, work->group_list);
  }
  enter_gathered(row, gather(row, kept, groups, operation->count, work), operation, normalizer,
                 beam_top_k, work);
  return TOMBOLA_OK;
}

/* `upcoming` is as in a view. */
static tombola_status add_from_shaped(tb_job *job, const tb_operation *operation,
                                      const char *upcoming, workspace *work) {
  row_state state, unbiased, *basis = &state;
  TB_TRY(open_row(&state, operation->row, job, work));
  if (operation->basis != operation->row) {
    basis = &unbiased;
    TB_TRY(open_row(basis, operation->basis, job, work));
  }
  const distribution *of = distribution_as(basis, operation->mode);
  if (!of) return TOMBOLA_OUT_OF_MEMORY;
  const bool is_summed = operation->mode == TOMBOLA_LOGPROBS_RAW && tb_is_sparse(operation->row);
  if (!is_summed && lowest_by_maxima(job->beam_top_k, operation->beam, of) > state.shaped.max)
    return TOMBOLA_OK;
  if (!of->row->ids) basis->shaped.upcoming = basis->raw.upcoming = upcoming;
  return enter_best(&state.shaped, operation, &measured_as(basis, operation->mode)->normalizer,
                    job->beam_top_k, work);
}

/* ---- A row under a trie, whose children are listed ---- */

static bool is_only_listed(const tb_operation *operation) {
  const tb_row_plan *plan = operation->row;
  return operation->mode == TOMBOLA_LOGPROBS_RAW && plan->params->allowed.ids &&
         !tb_is_sparse(plan) && !plan->overlay->count && !plan->delta;
}

/* Finding a token in a list costs as much as reading this many of the list's logits. */
enum { LOOK_UP_COST = 16 };

/* Gathers the columns that a cut keeps, allowed or not, if it is quicker to look those up than to
 * read the allowed ones. */
static bool gather_if_fewer(const view *raw, cut kept, tombola_tokens allowed, workspace *work,
                            uint32_t *count) {
  if (allowed.count <= GROUP) return false;
  const uint32_t groups = list_groups(raw, kept, work->group_list);
  if (groups > allowed.count / LOOK_UP_COST) return false;
  *count = gather(raw, kept, groups, UINT32_MAX, work);
  return *count <= allowed.count / LOOK_UP_COST;
}

/* Gathers the allowed columns that a cut keeps. */
static uint32_t gather_listed(const tb_row_plan *plan, const view *raw, cut kept, workspace *work) {
  const int32_t *ids = plan->params->allowed.ids;
  const uint32_t count = (uint32_t)plan->params->allowed.count;
  read_tokens(raw, ids, count, work->gathered);
  memcpy(work->gathered_columns, ids, count * sizeof *ids);
  lanes_store(work->gathered + count, lanes_of(-INFINITY));
  shape_list(plan, ids, count, work->gathered, work);
  return narrow_gathered(count, kept, work);
}

static tb_normalizer sum_whole_row(const distribution *of, workspace *work) {
  return tb_normalizer_of(of->max, of->temperature, mass_under(of, of->kept, work));
}

/* Deep in a trie a node has a child or two, and no selection is worth its set-up. */
static void add_few(const distribution *of, const tb_operation *operation, double lowest,
                    tb_beam_top_k *beam_top_k, workspace *work) {
  const int32_t *ids = operation->row->params->allowed.ids;
  const uint32_t count = (uint32_t)operation->row->params->allowed.count;
  float logits[LANES] = {0};
  read_tokens(of->row, ids, count, logits);
  shape_list(operation->row, ids, count, logits, work);
  bool may_enter = false;
  for (uint32_t i = 0; i < count; i++) may_enter |= logits[i] >= lowest;
  if (!may_enter) return;
  const tb_beam_tokens row = {operation->beam, count, ids, logits, 1, sum_whole_row(of, work)};
  tb_beam_top_k_add_tokens(beam_top_k, &row);
}

static void add_many(const distribution *of, const tb_operation *operation, cut kept,
                     tb_beam_top_k *beam_top_k, workspace *work) {
  const tb_row_plan *plan = operation->row;
  const tombola_tokens allowed = plan->params->allowed;
  const int32_t *tokens = (const int32_t *)work->gathered_columns;
  tb_normalizer normalizer;
  bool is_summed = false;
  uint32_t count;
  if (gather_if_fewer(of->row, kept, allowed, work, &count)) {
    /* Where much of the row is allowed, some of these will be, and the row has to be summed. That
     * goes on while the list loads, and the exact bar then leaves fewer tokens to look up. */
    is_summed = count && allowed.count >= of->row->columns / 2;
    if (is_summed) {
      for (uint32_t i = 0; i < count; i++) tb_prefetch_guess(allowed.ids, allowed.count, tokens[i]);
      normalizer = sum_whole_row(of, work);
      const double lowest = lowest_to_enter(beam_top_k, operation->beam, &normalizer);
      if (lowest > of->max) return;
      count = narrow_gathered(count, cut_at_least(tb_round_up(lowest)), work);
    }
    shape_list(plan, tokens, count, work->gathered, work);
    count = narrow_gathered(count, kept, work);
  } else {
    count = gather_listed(plan, of->row, kept, work);
  }
  if (!count) return;
  if (!is_summed) normalizer = sum_whole_row(of, work);
  enter_gathered(of->row, count, operation, &normalizer, beam_top_k, work);
}

/* `raw` is scanned, and has no NaN or +inf. */
static tombola_status add_from_listed(const view *raw, const tb_operation *operation,
                                      tb_beam_top_k *beam_top_k, workspace *work) {
  const tb_sampling_params *params = operation->row->params;
  const distribution of = distribution_of(raw, cut_at_least(-FLT_MAX), params->raw_temperature);
  const double lowest = lowest_by_maxima(beam_top_k, operation->beam, &of);
  if (lowest > raw->max) return TOMBOLA_OK;
  if (params->allowed.count <= LANES)
    add_few(&of, operation, lowest > -FLT_MAX ? lowest : -FLT_MAX, beam_top_k, work);
  else if (take_for_selection(work, raw->columns))
    add_many(&of, operation, cut_at_least(tb_round_up(lowest)), beam_top_k, work);
  return work->exhausted ? TOMBOLA_OUT_OF_MEMORY : TOMBOLA_OK;
}

static tombola_status add_beam_candidates(tb_job *job, const tb_operation *operation,
                                          const char *upcoming, workspace *work) {
  workspace_reset(work);
  if (!is_only_listed(operation)) return add_from_shaped(job, operation, upcoming, work);
  row_state state;
  TB_TRY(start_row(&state, operation->row, job, work));
  if (!start_as_given(state.plan, state.blocks, &state.raw, work)) return TOMBOLA_OUT_OF_MEMORY;
  if (!scan(&state.raw)) return add_from_shaped(job, operation, upcoming, work);
  state.raw.upcoming = upcoming;
  if (state.raw.max == -INFINITY) return TOMBOLA_OK;
  return add_from_listed(&state.raw, operation, job->beam_top_k, work);
}

/* A longer list is dense enough for the hardware's prefetcher. */
enum { MOST_PREFETCHED = 1024 };

/* Under a softmax of the allowed tokens, only their logits are read, and each from another line. */
TB_INLINE void prefetch_allowed(const tb_operation *operation) {
  const tb_row_plan *plan = operation->row;
  const tombola_tokens allowed = plan->params->allowed;
  if (operation->mode == TOMBOLA_LOGPROBS_RAW || plan->input.kind != TB_DENSE ||
      allowed.count > MOST_PREFETCHED)
    return;
  const char *logits = plan->input.dense.logits;
  const size_t width = tb_dtype_bytes(plan->input.dtype);
  for (size_t i = 0; i < allowed.count; i++)
    __builtin_prefetch(logits + (size_t)allowed.ids[i] * width, 0, 2);
}

static tombola_status run_beam_step(tb_job *job, workspace *work) {
  work->searching = true;
  for (uint32_t i = 0; i < job->operation_count; i++) {
    const tb_row_plan *next = i + 1 < job->operation_count ? job->operations[i + 1].row : NULL;
    const char *upcoming = next && next->input.kind == TB_DENSE ? next->input.dense.logits : NULL;
    if (next) prefetch_allowed(&job->operations[i + 1]);
    const tombola_status status = add_beam_candidates(job, &job->operations[i], upcoming, work);
    if (status && status != TOMBOLA_NOTHING_LEFT) return status;
  }
  tb_beam_top_k_settle(job->beam_top_k);
  return TOMBOLA_OK;
}

#endif
