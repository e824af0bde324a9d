#include "core/engine/emission.h"

#include "core/base/clear.h"
#include "core/base/error.h"
#include "core/engine/partial.h"
#include "core/settings/check.h"

static tb_operation *schedule(const tb_row *row, const tb_plan *plan, tb_emission *emission,
                              tb_operation_kind kind, uint32_t count, int32_t *tokens) {
  tb_operation *operation = &emission->operations[emission->operation_count++];
  tb_clear(operation, sizeof *operation);
  operation->kind = kind;
  operation->row = &plan->row;
  operation->mode = tb_reported_mode(row, &plan->row);
  operation->count = count;
  operation->tokens = tokens;
  return operation;
}

static void start_emission(tb_emission *emission) {
  emission->slot = TB_EMPTY_SLOT;
  emission->operation_count = 0;
}

static tombola_status count_entries(tb_planner *planner, size_t count, const char *what,
                                    tombola_error *error) {
  if (count > planner->logprobs_left)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "the step would return more than %d %s",
                   TOMBOLA_MAX_LOGPROBS, what);
  planner->logprobs_left -= count;
  return TOMBOLA_OK;
}

static tombola_status take_logprobs(tb_planner *planner, size_t count, float **logprobs,
                                    tombola_error *error) {
  TB_TRY(count_entries(planner, count, "logprobs", error));
  *logprobs = TB_ARENA_NEW(planner->arena, float, count);
  return *logprobs ? TOMBOLA_OK : TB_NO_MEMORY(error);
}

static uint32_t entries_in(const tb_plan *plan, int32_t wanted) {
  return (uint32_t)wanted < plan->row.columns ? (uint32_t)wanted : plan->row.columns;
}

/* ---- The kept set ---- */

static tb_operation *of_kept_set(tb_operation *operation) {
  operation->mode = TOMBOLA_LOGPROBS_PROCESSED;
  operation->reports_kept_set = true;
  return operation;
}

static tombola_status schedule_kept_set(const tb_row *row, const tb_plan *plan, bool has_token,
                                        tb_emission *emission, tombola_error *error) {
  const uint32_t count = entries_in(plan, row->sequence->config.settings.kept_tokens);
  if (!count) return TOMBOLA_OK;
  tb_slot *slot = &emission->slot;
  TB_TRY(count_entries(row->planner, count, "logprobs and kept_tokens", error));
  slot->kept_tokens = TB_ARENA_NEW(row->planner->arena, int32_t, count);
  if (!slot->kept_tokens) return TB_NO_MEMORY(error);
  tb_operation *measure =
      of_kept_set(schedule(row, plan, emission, TB_MEASURE, has_token, &slot->token));
  measure->logprobs = &slot->kept_logprob;
  measure->size = &slot->kept_count;
  of_kept_set(schedule(row, plan, emission, TB_TOP, count, slot->kept_tokens));
  return TOMBOLA_OK;
}

tombola_status tb_schedule_kept_set(const tb_row *row, const tb_plan *plan, tb_emission *emission,
                                    tombola_error *error) {
  return schedule_kept_set(row, plan, true, emission, error);
}

/* ---- Logprobs and the entropy ---- */

/* The raw distribution is the whole row's, of which a sparse row tells only the log-normaliser. */
static tombola_status check_raw(const tb_row *row, const tb_plan *plan, tombola_error *error) {
  if (!tb_is_sparse(&plan->row) || plan->row.refusal) return TOMBOLA_OK;
  const tombola_step *step = row->planner->envelope.step;
  if (row->sequence->config.settings.entropy && plan->input >= step->logits.rows)
    return tb_is_partial(step, plan->input)
               ? tb_ask_for_whole_row(plan, "does not give the raw entropy", error)
               : TB_INVALID(error,
                            "a sparse row does not give the raw entropy; send a dense row, or set "
                            "logprobs_mode to processed");
  if (plan->row.input.sparse.log_normalizer) return TOMBOLA_OK;
  return TB_INVALID(error,
                    "raw logprobs of a sparse row need its log_normalizer; give it, or set "
                    "logprobs_mode to processed");
}

/* Completes the operation that measures the row's tokens, and adds the one that lists the top
 * logprobs. Those two always come last. */
static tombola_status schedule_distribution(const tb_row *row, const tb_plan *plan,
                                            tb_operation *measure, tb_emission *emission,
                                            tombola_error *error) {
  const tombola_settings *settings = &row->sequence->config.settings;
  tb_slot *slot = &emission->slot;
  if (measure->mode == TOMBOLA_LOGPROBS_RAW) TB_TRY(check_raw(row, plan, error));
  if (settings->entropy) measure->entropy = &slot->entropy;
  if (settings->logprobs <= 0) return TOMBOLA_OK;
  const uint32_t count = entries_in(plan, settings->logprobs);
  TB_TRY(take_logprobs(row->planner, count, &slot->top_logprobs, error));
  slot->top_tokens = TB_ARENA_NEW(row->planner->arena, int32_t, count);
  if (!slot->top_tokens) return TB_NO_MEMORY(error);
  schedule(row, plan, emission, TB_TOP, count, slot->top_tokens)->logprobs = slot->top_logprobs;
  return TOMBOLA_OK;
}

/* All that is reported of the slot's token. */
static tombola_status schedule_reports(const tb_row *row, const tb_plan *plan, bool has_logprob,
                                       tb_emission *emission, tombola_error *error) {
  tb_slot *slot = &emission->slot;
  TB_TRY(schedule_kept_set(row, plan, true, emission, error));
  if (!has_logprob && !row->sequence->config.settings.entropy) return TOMBOLA_OK;
  tb_operation *measure = schedule(row, plan, emission, TB_MEASURE, has_logprob, &slot->token);
  measure->logprobs = &slot->logprob;
  measure->ranks = &slot->rank;
  return schedule_distribution(row, plan, measure, emission, error);
}

/* ---- Kinds of emission ---- */

tombola_status tb_schedule_draw(const tb_row *row, const tb_plan *plan, bool reports,
                                tb_emission *emission, tombola_error *error) {
  const tombola_settings *settings = &row->sequence->config.settings;
  start_emission(emission);
  schedule(row, plan, emission, TB_DRAW, 1, &emission->slot.token);
  if (!reports || !tb_reports_anything(settings)) return TOMBOLA_OK;
  return schedule_reports(row, plan, settings->logprobs >= 0, emission, error);
}

tombola_status tb_schedule_given(const tb_row *row, const tb_plan *plan, int32_t token,
                                 tb_emission *emission, tombola_error *error) {
  start_emission(emission);
  emission->slot.token = token;
  return schedule_reports(row, plan, true, emission, error);
}

tombola_status tb_schedule_scores(const tb_row *row, const tb_plan *plan, tb_emission *emission,
                                  tombola_error *error) {
  const tombola_step *step = row->planner->envelope.step;
  const size_t count = tb_row_score_count(step, row->index);
  const tombola_tokens tokens = tb_row_score_tokens(step, row->index);
  TB_TRY(tb_tokens_check("score_tokens", tokens, step->vocab_size, &(uint32_t){0}, error));
  TB_TRY(take_logprobs(row->planner, count, &row->outcome->scores, error));
  start_emission(emission);
  TB_TRY(schedule_kept_set(row, plan, false, emission, error));
  tb_operation *measure =
      schedule(row, plan, emission, TB_MEASURE, (uint32_t)count, (int32_t *)tokens.ids);
  measure->logprobs = row->outcome->scores;
  return schedule_distribution(row, plan, measure, emission, error);
}

void tb_complete_slot(const tb_operation *operations, uint32_t count, tb_slot *slot) {
  for (const tb_operation *done = operations; done < operations + count; done++)
    if (done->kind == TB_TOP)
      *(done->reports_kept_set ? &slot->kept_listed : &slot->top_count) = done->count;
}

tb_slot *tb_emitted(tb_emission *emission) {
  tb_complete_slot(emission->operations, emission->operation_count, &emission->slot);
  return &emission->slot;
}

tombola_status tb_conclude_tokens(const tb_row *row, tombola_tokens drafts, tombola_error *error) {
  tb_row_outcome *outcome = row->outcome;
  tb_branch branch = tb_branch_of(row->sequence);
  for (size_t i = 0; i < drafts.count; i++) tb_branch_advance(&branch, drafts.ids[i]);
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
