/* Runs a job's operations. A row's views, cuts and sums are made when an operation first needs
 * them. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_OPERATIONS_H
#define TOMBOLA_CORE_CPU_KERNEL_OPERATIONS_H

#include "core/cpu/kernel/nucleus.h"
#include "core/cpu/kernel/select.h"
#include "core/cpu/kernel/shape.h"

typedef struct measured {
  distribution of; /* its row is NULL until it is made */
  tb_normalizer normalizer;
} measured;

typedef struct row_state {
  view shaped, shortlist, raw;
  const tb_row_plan *plan;
  workspace work;
  distribution truncated; /* by all but top-p; its row is NULL until it is made */
  measured modes[2];      /* by tombola_logprobs_mode */
} row_state;

/* Copies only the blocks that straddle two pieces. NULL if memory runs out. */
static const char *const *find_blocks(const tb_row_plan *plan, tb_arena *scratch) {
  const size_t width = width_of(plan->dtype), bytes = plan->columns * width, whole = BLOCK * width;
  const char **blocks = TB_ARENA_NEW(scratch, const char *, plan->columns / BLOCK + 1);
  const tb_piece *piece = tb_piece_at(plan->pieces, plan->offset);
  for (size_t i = 0, at = 0; blocks && at < bytes; i++, at += whole) {
    blocks[i] =
        tb_pieces_read(&piece, plan->offset + at, bytes - at < whole ? bytes - at : whole, scratch);
    if (!blocks[i]) return NULL;
  }
  return blocks;
}

static tombola_status open_row(row_state *state, const tb_row_plan *plan, tb_arena *scratch,
                               int32_t *culprit) {
  tb_arena_reset(scratch);
  state->plan = plan;
  state->work = (workspace){.arena = scratch};
  if (plan->pieces) state->work.blocks = find_blocks(plan, scratch);
  if (plan->pieces && !state->work.blocks) return TOMBOLA_OUT_OF_MEMORY;
  state->truncated.row = state->modes[0].of.row = state->modes[1].of.row = NULL;
  take_for_groups(&state->work, plan->columns / GROUP);
  return open_shaped(plan, &state->shaped, &state->work, culprit);
}

/* Makes the few gathered columns that a cut keeps a row of their own. */
static bool open_shortlist(row_state *state, uint32_t gathered, cut kept) {
  workspace *work = &state->work;
  float *logits = take(work, gathered), *group_max = take(work, gathered / GROUP);
  uint32_t *ids = take(work, gathered);
  if (work->exhausted) return false;
  const uint32_t count = copy_kept(work, gathered, kept, logits, ids);
  for (uint32_t i = 0; state->shaped.ids && i < count; i++)
    ids[i] = (uint32_t)state->shaped.ids[ids[i]];
  view_start(&state->shortlist, logits, NULL, TOMBOLA_F32, count, (const int32_t *)ids, group_max);
  scan(&state->shortlist);
  return true;
}

/* Applies top-k to the min-p cut. If few columns stay, *gathered include them; otherwise it is 0.
 */
static bool gather_if_few(row_state *state, cut *kept, uint32_t *gathered) {
  const tb_rules *rules = state->plan->rules;
  const view *row = &state->shaped;
  workspace *work = &state->work;
  const bool counts = rules->top_k && rules->top_k < row->columns;
  *gathered = 0;
  if (!counts && rules->log_min_p == -INFINITY) return true;
  if (!take_for_selection(work, state->plan->columns)) return false;
  if (counts) {
    *kept = cut_to_count(row, *kept, rules->top_k, work, gathered);
    if (rules->top_k <= SHORTLIST) return true;
  } else {
    const uint32_t groups = list_groups(row, *kept, work->group_list);
    if (groups <= SHORTLIST / 4) *gathered = gather(row, *kept, groups, UINT32_MAX, work);
  }
  if (*gathered > SHORTLIST) *gathered = 0;
  return true;
}

static bool truncate_row(row_state *state) {
  if (state->truncated.row) return true;
  const tb_rules *rules = state->plan->rules;
  const view *row = &state->shaped;
  if (rules->temperature == 0) {
    state->truncated = distribution_of(row, (cut){row->max, (int32_t)first_column(row)}, 1);
    return true;
  }
  cut kept = cut_at_least(tb_min_p_limit(row->max, rules->temperature, rules->log_min_p));
  uint32_t gathered;
  if (!gather_if_few(state, &kept, &gathered)) return false;
  if (gathered) {
    if (!open_shortlist(state, gathered, kept)) return false;
    row = &state->shortlist;
    kept = cut_at_least(-FLT_MAX);
  }
  state->truncated = distribution_of(row, kept, rules->temperature);
  return true;
}

static tombola_status draw(row_state *state, int32_t *token) {
  if (!truncate_row(state)) return TOMBOLA_OUT_OF_MEMORY;
  const tb_row_plan *plan = state->plan;
  const distribution *of = &state->truncated;
  const uint32_t column = plan->rules->temperature == 0
                              ? (uint32_t)of->kept.column
                              : race_in_nucleus(of, plan->rules->top_p, &plan->noise, &state->work);
  /* No column is found only if the logits were rewritten during the step. */
  if (column >= of->row->columns) return TOMBOLA_NOTHING_LEFT;
  *token = token_at(of->row, column);
  return TOMBOLA_OK;
}

static bool make_processed(row_state *state, distribution *of) {
  if (!truncate_row(state)) return false;
  const tb_rules *rules = state->plan->rules;
  *of = state->truncated;
  if (rules->top_p == 1 || rules->temperature == 0) return true;
  if (!take_for_selection(&state->work, state->plan->columns)) return false;
  of->kept = cut_to_nucleus(of, rules->top_p, &state->work);
  return true;
}

static bool make_raw(row_state *state, distribution *of) {
  const bool same = leaves_row_as_given(state->plan);
  if (!same && !open_raw(state->plan, &state->raw, &state->work)) return false;
  *of = distribution_of(same ? &state->shaped : &state->raw, cut_at_least(-FLT_MAX), 1);
  return true;
}

/* NULL if memory runs out. */
static const measured *measured_as(row_state *state, tombola_logprobs_mode mode) {
  measured *made = &state->modes[mode];
  distribution *of = &made->of;
  if (of->row) return made;
  const bool raw = mode == TOMBOLA_LOGPROBS_RAW;
  if (!(raw ? make_raw(state, of) : make_processed(state, of))) return NULL;
  if (raw && state->plan->ids)
    made->normalizer = (tb_normalizer){0, 1, *state->plan->log_normalizer};
  else
    made->normalizer =
        tb_normalizer_of(of->row->max, of->temperature, mass_under(of, of->kept, &state->work));
  return made;
}

static void measure_tokens(const measured *by, const tb_operation *operation, workspace *work) {
  const view *row = by->of.row;
  for (uint32_t i = 0; i < operation->count; i++) {
    const int32_t token = operation->tokens[i];
    const uint32_t column = row->ids ? find_id(row->ids, row->columns, token) : (uint32_t)token;
    const float logit = column == TB_ABSENT ? -INFINITY : logit_at(row, column);
    const bool kept = cut_keeps(by->of.kept, logit, column);
    operation->logprobs[i] = kept ? tb_logprob(logit, &by->normalizer) : -INFINITY;
    if (operation->ranks)
      operation->ranks[i] = kept ? 1 + count_under(row, cut_ahead_of(logit, column), work) : 0;
  }
}

static void measure_all(const measured *by, const tb_operation *operation) {
  const view *row = by->of.row;
  const tb_normalizer normalizer = by->normalizer;
  fence limits;
  fence_start(&limits, by->of.kept);
  for (uint32_t i = 0; row->ids && i < operation->count; i++) operation->logprobs[i] = -INFINITY;
  for (uint32_t first = 0; first < row->columns; first += GROUP) {
    const uint32_t count = row->columns - first < GROUP ? row->columns - first : GROUP;
    const float *lowest = fence_at(&limits, first);
    float values[GROUP];
    copy_group(row, first / GROUP, values);
    for (uint32_t i = 0; i < GROUP; i++)
      values[i] = tb_logprob(values[i] >= lowest[i] ? values[i] : -INFINITY, &normalizer);
    if (row->ids)
      for (uint32_t i = 0; i < count; i++) operation->logprobs[row->ids[first + i]] = values[i];
    else
      memcpy(operation->logprobs + first, values, count * sizeof *values);
  }
}

/* Smaller for a higher logit, and the same for -0 and +0. */
static uint32_t descending_key(float logit) {
  logit += 0.0F;
  uint32_t bits;
  memcpy(&bits, &logit, sizeof bits);
  return bits >> 31 ? bits : INT32_MAX - bits;
}

static bool list_top(row_state *state, const measured *by, tb_operation *operation) {
  workspace *work = &state->work;
  if (!take_for_selection(work, state->plan->columns)) return false;
  uint32_t gathered;
  const cut kept = cut_to_count(by->of.row, by->of.kept, operation->count, work, &gathered);
  const uint32_t count = copy_kept(work, gathered, kept, work->gathered, work->gathered_columns);
  tb_pair *order = TB_ARENA_NEW(work->arena, tb_pair, (size_t)2 * count);
  if (!order) return false;
  for (uint32_t i = 0; i < count; i++) order[i] = (tb_pair){descending_key(work->gathered[i]), i};
  tb_sort_pairs(order, count);
  if (count < operation->count) operation->count = count;
  for (uint32_t i = 0; i < operation->count; i++) {
    operation->tokens[i] = token_at(by->of.row, work->gathered_columns[order[i].value]);
    operation->logprobs[i] = tb_logprob(work->gathered[order[i].value], &by->normalizer);
  }
  return true;
}

static tombola_status operate(row_state *state, tb_operation *operation) {
  if (operation->kind == TB_DRAW) return draw(state, operation->tokens);
  if (!operation->count) return TOMBOLA_OK;
  const measured *by = measured_as(state, operation->mode);
  if (!by) return TOMBOLA_OUT_OF_MEMORY;
  if (operation->kind == TB_TOP)
    return list_top(state, by, operation) ? TOMBOLA_OK : TOMBOLA_OUT_OF_MEMORY;
  if (operation->tokens)
    measure_tokens(by, operation, &state->work);
  else
    measure_all(by, operation);
  return TOMBOLA_OK;
}

static void run_job(tb_job *job, tb_arena *scratch) {
  row_state state;
  job->status = TOMBOLA_OK;
  for (uint32_t i = 0; i < job->operation_count && !job->status; i++) {
    tb_operation *operation = &job->operations[i];
    if (!i || operation->row != operation[-1].row)
      job->status = open_row(&state, operation->row, scratch, &job->culprit);
    if (!job->status) job->status = operate(&state, operation);
  }
}

#endif
