/* The operations on one row: draw, measure and top. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_OPERATIONS_H
#define TOMBOLA_CORE_CPU_KERNEL_OPERATIONS_H

#include "core/base/error.h"
#include "core/cpu/kernel/nucleus.h"
#include "core/cpu/kernel/slice.h"

/* The winner's column in `drawn`, which is what the chain leaves if its last_top_p is skipped. */
static uint32_t winning_column(row_state *state, const distribution *drawn) {
  const tb_chain *chain = &state->plan->params->chain;
  const tb_noise_key *key = &state->plan->noise;
  if (chain->temperature == 0) return (uint32_t)drawn->kept.column;
  if (chain->last_top_p == chain->count)
    return gumbel_max(drawn, drawn->kept, key, state->work).index;
  const distribution judged =
      distribution_at(state->before_top_p.kept, state->before_top_p.temperature);
  return gumbel_max_in_nucleus(drawn, &judged, chain->stages[chain->last_top_p].value, key,
                               state->work);
}

static tombola_status draw(row_state *state, int32_t *token) {
  const distribution drawn = rest_of_chain(state, state->plan->params->chain.last_top_p + 1U);
  if (state->work->exhausted) return TOMBOLA_OUT_OF_MEMORY;
  const uint32_t column = winning_column(state, &drawn);
  /* No column is found only if the logits were rewritten during the step. */
  if (column >= drawn.row->columns) return TOMBOLA_NOTHING_LEFT;
  *token = token_at(drawn.row, column);
  return TOMBOLA_OK;
}

static void measure_tokens(const measured *by, const tb_operation *operation, workspace *work) {
  const view *row = by->of.row;
  for (uint32_t i = 0; i < operation->count; i++) {
    const uint32_t column = column_of(row, operation->tokens[i]);
    const float logit = kept_logit(&by->of, column);
    operation->logprobs[i] = tb_logprob(logit, &by->normalizer);
    if (operation->ranks)
      operation->ranks[i] =
          logit > -INFINITY ? 1 + count_under(row, cut_ahead_of(logit, column), work) : 0;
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
    lanes_f32 logits[PARTS];
    load_group(row, first / GROUP, logits);
    UNROLLED for (size_t part = 0; part < PARTS; part++) {
      const lanes_mask kept = passes(logits[part], lowest, part);
      lanes_store(values + part * LANES, lanes_select(kept, logits[part], lanes_of(-INFINITY)));
    }
    for (uint32_t i = 0; i < GROUP; i++) values[i] = tb_logprob(values[i], &normalizer);
    if (row->ids)
      for (uint32_t i = 0; i < count; i++) operation->logprobs[row->ids[first + i]] = values[i];
    else if (count == GROUP)
      memcpy(operation->logprobs + first, values, sizeof values);
    else
      memcpy(operation->logprobs + first, values, count * sizeof *values);
  }
}

/* Gathers the first k columns that a cut keeps, and lists their places among the gathered in rank
 * order. NULL if memory runs out. */
static const tb_pair *rank_first(const view *row, cut kept, uint32_t k, workspace *work,
                                 uint32_t *count) {
  if (!take_for_selection(work, row->columns)) return NULL;
  uint32_t gathered;
  kept = cut_to_count(row, kept, k, work, &gathered);
  *count = copy_kept(work, gathered, kept, work->gathered, work->gathered_columns);
  tb_pair *order = TB_ARENA_NEW(work->arena, tb_pair, (size_t)2 * *count);
  if (!order) return NULL;
  for (uint32_t i = 0; i < *count; i++) order[i] = (tb_pair){~tb_ordered(work->gathered[i]), i};
  tb_sort_pairs(order, *count);
  if (*count > k) *count = k;
  return order;
}

/* `normalizer` is NULL unless logprobs are wanted. */
static tombola_status list_top(const distribution *of, const tb_normalizer *normalizer,
                               tb_operation *operation, workspace *work) {
  if (of->max == -INFINITY) operation->count = 0;
  if (!operation->count) return TOMBOLA_OK;
  const tb_pair *order = rank_first(of->row, of->kept, operation->count, work, &operation->count);
  if (!order) return TOMBOLA_OUT_OF_MEMORY;
  for (uint32_t i = 0; i < operation->count; i++) {
    const float logit = work->gathered[order[i].value];
    operation->tokens[i] = token_at(of->row, work->gathered_columns[order[i].value]);
    if (normalizer) operation->logprobs[i] = tb_logprob(logit, normalizer);
    if (operation->logits) operation->logits[i] = logit;
  }
  return TOMBOLA_OK;
}

/* The operations that need no normalizer. */
static tombola_status survey_row(row_state *state, tb_operation *operation) {
  const distribution *of = distribution_as(state, operation->mode);
  if (!of) return TOMBOLA_OUT_OF_MEMORY;
  if (operation->kind == TB_SUM)
    sum_ahead(of->row, operation, state->work);
  else if (operation->kind == TB_FRONTIER)
    list_frontier(of, &state->plan->noise, operation, state->work);
  else
    TB_TRY(list_top(of, NULL, operation, state->work));
  if (!operation->shard || !operation->shard->given || !operation->count) return TOMBOLA_OK;
  return write_given(state, operation) ? TOMBOLA_OK : TOMBOLA_OUT_OF_MEMORY;
}

static tombola_status operate(row_state *state, tb_operation *operation) {
  if (operation->kind == TB_DRAW) return draw(state, operation->tokens);
  if (!operation->count && !operation->normalizer && !operation->entropy && !operation->size)
    return TOMBOLA_OK;
  if (operation->kind != TB_MEASURE && !operation->logprobs) return survey_row(state, operation);
  if (operation->size && !shorten_processed(state)) return TOMBOLA_OUT_OF_MEMORY;
  const measured *by = operation->entropy
                           ? measured_with_entropy(state, operation->mode, operation->entropy)
                           : measured_as(state, operation->mode);
  if (!by) return TOMBOLA_OUT_OF_MEMORY;
  if (operation->kind == TB_TOP) return list_top(&by->of, &by->normalizer, operation, state->work);
  if (operation->normalizer) *operation->normalizer = by->normalizer;
  if (operation->size) *operation->size = count_under(by->of.row, by->of.kept, state->work);
  if (operation->tokens)
    measure_tokens(by, operation, state->work);
  else if (operation->count)
    measure_all(by, operation);
  return TOMBOLA_OK;
}

static tombola_status run_operations(tb_job *job, tb_operation *operations, uint32_t count,
                                     workspace *work) {
  row_state state;
  for (uint32_t i = 0; i < count; i++) {
    if (!i || operations[i].row != operations[i - 1].row) {
      workspace_reset(work);
      TB_TRY(open_row(&state, operations[i].row, job, work));
    }
    TB_TRY(operate(&state, &operations[i]));
  }
  return TOMBOLA_OK;
}

#endif
