/* A row that takes one step of a beam search. */
#include "core/base/error.h"
#include "core/engine/partial.h"
#include "core/engine/plan.h"
#include "core/sequence/beam_selection.h"

typedef struct beam_step {
  const tb_plan *plans; /* of each live beam */
  tb_beam_selection selection;
  tb_search_step decided;
} beam_step;

static tombola_status check_rows(const tb_row *row, uint32_t beams, tombola_error *error) {
  const tb_envelope *envelope = &row->planner->envelope;
  if (row->logits_count != 1 && row->logits_count < beams)
    return TB_INVALID(error, "the search has %u live beams, but the row has %u logits rows", beams,
                      row->logits_count);
  if (tb_has_device_results(&envelope->device))
    return TB_INVALID(error, "the host concludes a beam row, so it has no device results");
  return tb_check_slots(row, (uint32_t)row->sequence->config.settings.beam_width, error);
}

static tombola_status plan_candidates(const tb_row *row, uint32_t beam, uint32_t count,
                                      tb_plan *plan, tb_operation *operation,
                                      tombola_error *error) {
  const tombola_settings *settings = &row->sequence->config.settings;
  const tb_branch branch = tb_search_beam(row->sequence, beam);
  TB_TRY(tb_plan_target(row, &branch, row->logits_count == 1 ? 0 : beam, plan, error));
  if (settings->beam_sampling && plan->is_partial)
    return tb_ask_for_whole_row(plan, "beam_sampling may draw a token that it left out", error);
  /* A row stays partial under the other softmax only if nothing is forbidden, so the two agree. */
  const bool whole = settings->beam_softmax == TOMBOLA_SOFTMAX_VOCABULARY || plan->is_partial;
  *operation = (tb_operation){.kind = TB_BEAM_CANDIDATES,
                              .row = &plan->row,
                              .mode = whole ? TOMBOLA_LOGPROBS_RAW : TOMBOLA_LOGPROBS_PROCESSED,
                              .count = count < plan->row.columns ? count : plan->row.columns,
                              .beam = beam,
                              .basis = &plan->row};
  if (whole && tb_is_sparse(&plan->row) &&
      (!plan->row.input.sparse.log_normalizer || plan->row.params->raw_temperature != 1))
    return TB_INVALID(
        error,
        "a search over sparse rows needs their log_normalizer and a temperature of 1, "
        "or beam_softmax set to allowed");
  if (whole || settings->beam_sampling || (!plan->row.overlay->count && !plan->row.delta))
    return TOMBOLA_OK;
  tb_plan *unbiased = tb_arena_copy(row->planner->arena, plan, 1, sizeof *plan);
  if (!unbiased) return TB_NO_MEMORY(error);
  unbiased->row.overlay = &tb_no_overlay;
  unbiased->row.delta = NULL;
  unbiased->row.log = NULL;
  operation->basis = &unbiased->row;
  return TOMBOLA_OK;
}

static tombola_status plan_beams(tb_row *row, tombola_error *error) {
  tb_arena *arena = row->planner->arena;
  const tb_beam_state *now = &row->sequence->search->now;
  tb_plan *plans;
  TB_TRY(check_rows(row, now->beam_count, error));
  TB_TRY(tb_search_reserve(row->sequence, error));
  TB_TRY(tb_take_plans(row->planner, now->beam_count, &plans, error));
  beam_step *self = row->own = TB_ARENA_NEW(arena, beam_step, 1);
  tb_operation *operations = TB_ARENA_NEW(arena, tb_operation, now->beam_count);
  const tb_noise_key noise = {row->outcome->seed, row->sample_index,
                              tb_search_length(row->sequence), 0};
  if (!self || !operations ||
      !tb_plan_beam_selection(row->sequence, noise, arena, &self->selection))
    return TB_NO_MEMORY(error);
  for (uint32_t beam = 0; row->sequence->catalog && beam < now->beam_count; beam++)
    tb_catalog_prefetch(row->sequence->catalog, now->nodes[beam]);
  for (uint32_t beam = 0; beam < now->beam_count; beam++)
    TB_TRY(plan_candidates(row, beam, self->selection.row_count, &plans[beam], &operations[beam],
                           error));
  self->plans = plans;
  row->job->operations = operations;
  row->job->operation_count = now->beam_count;
  row->job->beam_top_k = &self->selection.top_k;
  return TOMBOLA_OK;
}

/* Fails if a token that a partial row left out could have changed the step. */
static tombola_status check_left_out(const beam_step *self, uint32_t beam, tombola_error *error) {
  const tb_plan *plan = &self->plans[beam];
  if (!plan->is_partial) return TOMBOLA_OK;
  const tb_mark best = plan->best_left_out;
  const tb_normalizer normalizer = {0, 1, *plan->row.input.sparse.log_normalizer};
  const float logprob = tb_beam_logprob(best.logit, &normalizer);
  const tb_beam_candidate rival = {self->selection.top_k.bounds[beam] + logprob, beam, best.token,
                                   best.logit, logprob};
  const tb_beam_candidate *last = self->decided.last_used;
  /* Under an add_with_keys, the rival's key is only a bound, so its rank settles no tie. */
  const bool is_behind =
      last && (self->selection.top_k.add_with_keys ? last->key > rival.key
                                                   : tb_beam_candidate_is_ahead(last, &rival));
  if (is_behind || rival.key < self->decided.lowest_key) return TOMBOLA_OK;
  return tb_ask_for_whole_row(plan, "a token that it left out may continue the search", error);
}

static tombola_status conclude_beams(tb_row *row, tombola_error *error) {
  beam_step *self = row->own;
  tb_arena *arena = row->planner->arena;
  tb_row_outcome *outcome = row->outcome;
  if (!tb_search_decide(row->sequence, &self->selection.top_k, arena, &self->decided))
    return TB_NO_MEMORY(error);
  for (uint32_t beam = 0; beam < row->job->operation_count; beam++)
    TB_TRY(check_left_out(self, beam, error));
  if (!self->selection.top_k.count && !row->sequence->search->now.hypothesis_count)
    return TB_FAIL(error, TOMBOLA_NOTHING_LEFT,
                   "nothing left to search: every token of every beam is forbidden or -inf");
  const tb_beam_state *next = &self->decided.next;
  if (!next->beam_count) {
    if (!row->planner->envelope.omits_endings &&
        !tb_search_endings(row->sequence, next, arena, &outcome->endings))
      return TB_NO_MEMORY(error);
    outcome->finish = TOMBOLA_FINISH_SEARCH_DONE;
    return TOMBOLA_OK;
  }
  outcome->slots = TB_ARENA_NEW(arena, tb_slot, next->beam_count);
  if (!outcome->slots) return TB_NO_MEMORY(error);
  outcome->token_count = next->beam_count;
  for (uint32_t i = 0; i < next->beam_count; i++) {
    const tb_beam_candidate *beam = &self->decided.beams[i];
    outcome->slots[i] = (tb_slot){.entropy = NAN,
                                  .kept_logprob = NAN,
                                  .token = beam->token,
                                  .origin = (int32_t)beam->beam,
                                  .logprob = (float)next->scores[i]};
  }
  return TOMBOLA_OK;
}

static void commit_beams(const tb_row *row) {
  tb_search_take(row->sequence, &((const beam_step *)row->own)->decided);
}

const tb_row_handler tb_beam_row = {plan_beams, conclude_beams, commit_beams};
