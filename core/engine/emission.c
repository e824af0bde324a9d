#include "core/engine/emission.h"

#include "core/base/clear.h"
#include "core/base/error.h"
#include "core/settings/check.h"

static tb_operation *schedule(const tb_row *row, const tb_plan *plan, tb_emission *emission,
                              tb_operation_kind kind, uint32_t count, int32_t *tokens) {
  tb_operation *operation = &emission->operations[emission->operation_count++];
  tb_clear(operation, sizeof *operation);
  operation->kind = kind;
  operation->row = &plan->row;
  operation->mode = row->sequence->config.settings.logprobs_mode;
  operation->count = count;
  operation->tokens = tokens;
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

/* Adds the operation that lists the top logprobs. Every row with logprobs calls this last. */
static tombola_status schedule_top(const tb_row *row, const tb_plan *plan, tb_emission *emission,
                                   tombola_error *error) {
  const tombola_settings *settings = &row->sequence->config.settings;
  if (settings->logprobs_mode == TOMBOLA_LOGPROBS_RAW && tb_is_sparse(&plan->row) &&
      !plan->row.input.sparse.log_normalizer)
    return TB_INVALID(error,
                      "raw logprobs of a sparse row need its log_normalizer; give it, or set "
                      "logprobs_mode to processed");
  if (settings->logprobs <= 0) return TOMBOLA_OK;
  uint32_t count = (uint32_t)settings->logprobs;
  if (count > plan->row.columns) count = plan->row.columns;
  tb_slot *slot = &emission->slot;
  TB_TRY(take_logprobs(row->planner, count, &slot->top_logprobs, error));
  slot->top_tokens = TB_ARENA_NEW(row->planner->arena, int32_t, count);
  if (!slot->top_tokens) return TB_NO_MEMORY(error);
  schedule(row, plan, emission, TB_TOP, count, slot->top_tokens)->logprobs = slot->top_logprobs;
  return TOMBOLA_OK;
}

tombola_status tb_schedule_draw(const tb_row *row, const tb_plan *plan, bool reports,
                                tb_emission *emission, tombola_error *error) {
  tb_slot *slot = &emission->slot;
  *slot = TB_EMPTY_SLOT;
  emission->operation_count = 0;
  schedule(row, plan, emission, TB_DRAW, 1, &slot->token);
  if (!reports || row->sequence->config.settings.logprobs < 0) return TOMBOLA_OK;
  tb_operation *measure = schedule(row, plan, emission, TB_MEASURE, 1, &slot->token);
  measure->logprobs = &slot->logprob;
  measure->ranks = &slot->rank;
  return schedule_top(row, plan, emission, error);
}

tombola_status tb_schedule_scores(const tb_row *row, const tb_plan *plan, tb_emission *emission,
                                  tombola_error *error) {
  const tombola_step *step = row->planner->envelope.step;
  const size_t count = tb_row_score_count(step, row->index);
  const int32_t *tokens = NULL;
  if (row->kind == TOMBOLA_SCORE && count) {
    uint32_t id_limit = 0;
    tokens = step->score_tokens[row->index].ids;
    TB_TRY(tb_tokens_check("score_tokens", step->score_tokens[row->index], step->vocab_size,
                           &id_limit, error));
  }
  TB_TRY(take_logprobs(row->planner, count, &row->outcome->scores, error));
  emission->slot = TB_EMPTY_SLOT;
  emission->operation_count = 0;
  schedule(row, plan, emission, TB_MEASURE, (uint32_t)count, (int32_t *)tokens)->logprobs =
      row->outcome->scores;
  return schedule_top(row, plan, emission, error);
}

tb_slot *tb_emitted(tb_emission *emission) {
  const tb_operation *last = &emission->operations[emission->operation_count - 1];
  if (last->kind == TB_TOP) emission->slot.top_count = last->count;
  return &emission->slot;
}

tombola_status tb_conclude_tokens(const tb_row *row, tb_branch branch, tombola_error *error) {
  tb_row_outcome *outcome = row->outcome;
  for (uint32_t i = 0; i < outcome->token_count; i++)
    tb_branch_advance(&branch, outcome->slots[i].token);
  if (branch.finish == TOMBOLA_FINISH_TRIE_LEAF && row->kind != TOMBOLA_DRAFT &&
      !row->planner->envelope.omits_endings) {
    tombola_ending *ending = TB_ARENA_NEW(row->planner->arena, tombola_ending, 1);
    if (!ending || !tb_branch_ending(&branch, row->planner->arena, ending))
      return TB_NO_MEMORY(error);
    outcome->endings = (tombola_endings){ending, 1};
  }
  outcome->finish = branch.finish;
  return TOMBOLA_OK;
}

void tb_commit_tokens(const tb_row *row) {
  for (uint32_t i = 0; i < row->outcome->token_count; i++)
    tb_sequence_push(row->sequence, row->outcome->slots[i].token);
}
