#include "core/engine/plan.h"

#include "core/base/error.h"
#include "core/base/sort.h"
#include "core/engine/step.h"
#include "core/sequence/patterns.h"
#include "core/settings/check.h"

static bool is_ascending(const int32_t *ids, uint32_t count) {
  uint32_t descents = 0;
  for (uint32_t i = 1; i < count; i++) descents += ids[i] <= ids[i - 1];
  return !descents;
}

static tombola_status sort_columns(tb_arena *arena, const tombola_sparse_row *sparse,
                                   tb_row_plan *plan, tombola_error *error) {
  tb_pair *pairs = TB_ARENA_NEW(arena, tb_pair, 2 * (size_t)sparse->count);
  int32_t *ids = TB_ARENA_NEW(arena, int32_t, sparse->count);
  float *logits = TB_ARENA_NEW(arena, float, sparse->count);
  if (!pairs || !ids || !logits) return TB_NO_MEMORY(error);
  for (uint32_t i = 0; i < sparse->count; i++) pairs[i] = (tb_pair){(uint32_t)sparse->ids[i], i};
  tb_sort_pairs(pairs, sparse->count);
  for (uint32_t i = 0; i < sparse->count; i++) {
    if (i && pairs[i].key == pairs[i - 1].key)
      return TB_INVALID(error, "the sparse row lists token %u twice", pairs[i].key);
    ids[i] = (int32_t)pairs[i].key;
    logits[i] = sparse->logits[pairs[i].value];
  }
  plan->ids = ids;
  plan->logits = logits;
  return TOMBOLA_OK;
}

static tombola_status plan_sparse(tb_arena *arena, const tombola_sparse_row *sparse,
                                  tb_row_plan *plan, tombola_error *error) {
  if (!sparse->count)
    return TB_FAIL(error, TOMBOLA_NOTHING_LEFT, "nothing left to sample: the sparse row is empty");
  uint32_t id_limit = 0;
  TB_TRY(tb_tokens_check("the sparse row", (tombola_tokens){sparse->ids, sparse->count},
                         plan->vocab_size, &id_limit, error));
  if (sparse->has_log_normalizer && !isfinite(sparse->log_normalizer))
    return TB_INVALID(error, "the sparse row's log_normalizer is %g", sparse->log_normalizer);
  plan->logits = sparse->logits;
  plan->dtype = TOMBOLA_F32;
  plan->columns = sparse->count;
  plan->ids = sparse->ids;
  plan->log_normalizer = sparse->has_log_normalizer ? &sparse->log_normalizer : NULL;
  if (is_ascending(sparse->ids, sparse->count)) return TOMBOLA_OK;
  return sort_columns(arena, sparse, plan, error);
}

static tombola_status plan_logits(const tb_planner *planner, uint32_t row, tb_row_plan *plan,
                                  tombola_error *error) {
  const tombola_step *step = planner->step;
  const tombola_logits *dense = &step->logits;
  const uint32_t index = step->logits_rows ? step->logits_rows[row] : row;
  if (index < dense->rows) {
    plan->pieces = planner->pieces;
    plan->offset = index * tb_logits_stride(step) * tb_dtype_bytes(dense->dtype);
    if (!plan->pieces) plan->logits = (const char *)dense->data + plan->offset;
    plan->dtype = dense->dtype;
    plan->columns = step->vocab_size;
    return TOMBOLA_OK;
  }
  if (index - dense->rows >= step->sparse_count)
    return TB_INVALID(error, "there is no logits row %u: the step has %u", index,
                      dense->rows + step->sparse_count);
  return plan_sparse(planner->arena, &step->sparse[index - dense->rows], plan, error);
}

static tombola_status plan_mask(const tombola_step *step, uint32_t row, tb_row_plan *plan,
                                tombola_error *error) {
  const tombola_masks *masks = &step->masks;
  if (step->mask_rows ? step->mask_rows[row] == -1 : !masks->rows) return TOMBOLA_OK;
  const int32_t index = step->mask_rows ? step->mask_rows[row] : (int32_t)row;
  if (index < 0 || (uint32_t)index >= masks->rows)
    return TB_INVALID(error, "there is no mask row %d: the step has %u", index, masks->rows);
  if (!masks->words)
    return TB_FAIL(error, TOMBOLA_NOTHING_LEFT, "nothing left to sample: the mask has no words");
  plan->mask = masks->data + (size_t)index * tb_mask_stride(step);
  plan->mask_words = masks->words;
  return TOMBOLA_OK;
}

static tb_operation *schedule(tb_planned_row *row, tb_operation_kind kind, uint32_t count,
                              int32_t *tokens, float *logprobs) {
  tb_operation *operation = &row->operations[row->operation_count++];
  *operation = (tb_operation){kind,  &row->plan, row->sequence->config.settings.logprobs_mode,
                              count, tokens,     logprobs,
                              NULL};
  return operation;
}

static tombola_status take_logprobs(tb_planner *planner, size_t count, float **logprobs,
                                    tombola_error *error) {
  if (count > planner->logprobs_left)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "the step would return more than %d logprobs",
                   TOMBOLA_MAX_LOGPROBS);
  planner->logprobs_left -= count;
  *logprobs = TB_ARENA_NEW(planner->arena, float, count);
  return *logprobs ? TOMBOLA_OK : TB_NO_MEMORY(error);
}

static tombola_status schedule_scores(tb_planner *planner, tb_planned_row *row,
                                      tb_row_outcome *outcome, tombola_error *error) {
  const tombola_step *step = planner->step;
  const size_t count = tb_row_score_count(step, row->index);
  const int32_t *tokens = NULL;
  if (tb_row_kind(step, row->index) == TOMBOLA_SCORE && count) {
    uint32_t id_limit = 0;
    tokens = step->score_tokens[row->index].ids;
    TB_TRY(tb_tokens_check("score_tokens", step->score_tokens[row->index], step->vocab_size,
                           &id_limit, error));
  }
  TB_TRY(take_logprobs(planner, count, &outcome->scores, error));
  schedule(row, TB_MEASURE, (uint32_t)count, (int32_t *)tokens, outcome->scores);
  return TOMBOLA_OK;
}

static tombola_status schedule_top(tb_planner *planner, tb_planned_row *row, uint32_t count,
                                   tb_row_outcome *outcome, tombola_error *error) {
  if (count > row->plan.columns) count = row->plan.columns;
  TB_TRY(take_logprobs(planner, count, &outcome->top_logprobs, error));
  outcome->top_tokens = TB_ARENA_NEW(planner->arena, int32_t, count);
  if (!outcome->top_tokens) return TB_NO_MEMORY(error);
  schedule(row, TB_TOP, count, outcome->top_tokens, outcome->top_logprobs);
  return TOMBOLA_OK;
}

static tombola_status schedule_row(tb_planner *planner, tb_planned_row *row,
                                   tb_row_outcome *outcome, tombola_error *error) {
  const tombola_settings *settings = &row->sequence->config.settings;
  const tombola_row_kind kind = tb_row_kind(planner->step, row->index);
  const bool scores = kind == TOMBOLA_SCORE || kind == TOMBOLA_SCORE_ALL;
  if (!scores && kind != TOMBOLA_DRAW && kind != TOMBOLA_PEEK)
    return TB_INVALID(error, "%d is no kind of row", (int)kind);
  if ((scores || settings->logprobs >= 0) && settings->logprobs_mode == TOMBOLA_LOGPROBS_RAW &&
      row->plan.ids && !row->plan.log_normalizer)
    return TB_INVALID(error,
                      "raw logprobs of a sparse row need its log_normalizer; give it, or set "
                      "logprobs_mode to processed");
  row->operation_count = 0;
  if (scores) {
    TB_TRY(schedule_scores(planner, row, outcome, error));
  } else {
    schedule(row, TB_DRAW, 1, &outcome->token, NULL);
    if (settings->logprobs >= 0)
      schedule(row, TB_MEASURE, 1, &outcome->token, &outcome->logprob)->ranks = &outcome->rank;
  }
  if (settings->logprobs <= 0) return TOMBOLA_OK;
  return schedule_top(planner, row, (uint32_t)settings->logprobs, outcome, error);
}

tombola_status tb_plan_row(tb_planner *planner, tb_planned_row *row, tb_row_outcome *outcome,
                           tombola_error *error) {
  tb_sequence *sequence = row->sequence;
  tb_row_plan *plan = &row->plan;
  *plan = (tb_row_plan){
      .vocab_size = planner->step->vocab_size,
      .rules = &sequence->config.rules,
      .overlay = &sequence->tally.overlay,
      .noise = {outcome->seed, sequence->sample_index, tb_sequence_position(sequence)},
  };
  TB_TRY(tb_sequence_check_ids(sequence, plan->vocab_size, error));
  TB_TRY(plan_logits(planner, row->index, plan, error));
  TB_TRY(plan_mask(planner->step, row->index, plan, error));
  if (!tb_list_forbidden(&sequence->config.settings, &sequence->history, planner->arena,
                         &plan->forbidden))
    return TB_NO_MEMORY(error);
  return schedule_row(planner, row, outcome, error);
}
