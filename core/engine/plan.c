#include "core/engine/plan.h"

#include <inttypes.h>

#include "core/base/clear.h"
#include "core/base/error.h"
#include "core/base/sort.h"
#include "core/engine/allowed.h"
#include "core/engine/inputs.h"
#include "core/engine/partial.h"
#include "core/sequence/adjustments.h"
#include "core/sequence/overlay.h"
#include "core/sequence/patterns.h"
#include "core/settings/check.h"
#include "core/settings/search.h"

tombola_status tb_take_plans(tb_planner *planner, uint32_t count, tb_plan **plans,
                             tombola_error *error) {
  if (count > planner->reads_left)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "the step would read more than %d logits rows",
                   TOMBOLA_MAX_READS);
  planner->reads_left -= count;
  *plans = TB_ARENA_NEW(planner->arena, tb_plan, count);
  return *plans ? TOMBOLA_OK : TB_NO_MEMORY(error);
}

static void start_plan(const tb_row *row, const tb_branch *branch, uint64_t input, bool is_draft,
                       tb_plan *plan) {
  const tb_sequence *sequence = row->sequence;
  tb_clear(plan, sizeof *plan);
  plan->row.vocab_size = row->planner->vocab_size;
  plan->row.params = &tb_neutral_params;
  plan->row.overlay = &tb_no_overlay;
  plan->row.noise = (tb_noise_key){row->outcome->seed, row->sample_index,
                                   tb_sequence_position(sequence) + branch->depth, 0};
  plan->input = input;
  plan->is_draft = is_draft;
}

/* Back ends are spared empty rows, masks and lists: each becomes a row of one -inf. */
static void replace_if_empty(tb_row_plan *plan) {
  static const float logit = -INFINITY;
  static const int32_t id = 0;
  static const double log_normalizer = 0;
  const tombola_tokens allowed = plan->params->allowed;
  if (plan->columns && (!plan->mask || plan->mask_words) && (!allowed.ids || allowed.count)) return;
  *plan = (tb_row_plan){.vocab_size = plan->vocab_size,
                        .columns = 1,
                        .input = {TB_SPARSE, TOMBOLA_F32, .sparse = {&logit, &id, &log_normalizer}},
                        .params = &tb_neutral_params,
                        .overlay = &tb_no_overlay};
}

/* Gives the plan parameters of its own, with another allow-list. */
static bool allow_only(tb_row_plan *plan, tombola_tokens allowed, tb_arena *arena) {
  tb_sampling_params *params = TB_ARENA_NEW(arena, tb_sampling_params, 1);
  if (!params) return false;
  *params = *plan->params;
  params->version = 0;
  params->allowed = allowed;
  plan->params = params;
  return true;
}

/* Adds a token to an ascending list, in a copy, unless it is there. */
static bool insert_token(tombola_tokens *list, int32_t token, tb_arena *arena) {
  if (tb_is_among(*list, token)) return true;
  int32_t *ids = TB_ARENA_NEW(arena, int32_t, list->count + 1);
  if (!ids) return false;
  const size_t place = tb_lower_bound(list->ids, list->count, token);
  memcpy(ids, list->ids, place * sizeof *ids);
  ids[place] = token;
  memcpy(ids + place + 1, list->ids + place, (list->count - place) * sizeof *ids);
  *list = (tombola_tokens){ids, list->count + 1};
  return true;
}

static bool is_under_trie(const tb_branch *branch) {
  return branch->sequence->catalog && !branch->thinking.is_open;
}

/* The token of thinking_start that a trie allows beside its own, or NULL. */
static const int32_t *opening_token(const tb_branch *branch) {
  const tombola_settings *settings = &branch->sequence->config.settings;
  if (!settings->thinking_start.count) return NULL;
  const tb_history history = tb_branch_history(branch);
  return tb_opening_token(&branch->thinking, settings, &history);
}

static bool follow_trie(const tb_branch *branch, tb_arena *arena, tb_row_plan *plan) {
  static const int32_t none[1];
  tombola_tokens children = {none, 0};
  if (branch->node != TOMBOLA_NO_NODE &&
      !tb_catalog_children(branch->sequence->catalog, branch->node, arena, &children))
    return false;
  const int32_t *opening = opening_token(branch);
  if (opening && !insert_token(&children, *opening, arena)) return false;
  const tombola_tokens listed = plan->params->allowed;
  if (!listed.ids) return allow_only(plan, children, arena);
  int32_t *both = TB_ARENA_NEW(arena, int32_t, children.count);
  size_t count = 0;
  for (size_t i = 0; both && i < children.count; i++)
    if (tb_is_among(listed, children.ids[i])) both[count++] = children.ids[i];
  return both && allow_only(plan, (tombola_tokens){both, count}, arena);
}

/* Tells the back end which of the `depth` device drafts before the plan are in the penalty window.
 */
static void count_in_drafts(uint32_t window, uint32_t depth, tb_row_plan *plan) {
  if (!window) return;
  plan->first_draft = (uint8_t)(depth > window ? depth - window : 0);
  plan->draft_limit = (uint8_t)depth;
}

/* Drops the token ids that have no logit: those of a prompt past the vocabulary, and those past the
 * columns of a smaller drafter or of a slice. */
static bool clip_ids(tb_row_plan *plan, uint32_t id_limit, tb_arena *arena) {
  plan->log = NULL;
  if (!tb_overlay_clip(&plan->overlay, id_limit, arena) ||
      !tb_overlay_clip(&plan->delta, id_limit, arena))
    return false;
  int32_t *forbidden = (int32_t *)plan->forbidden.ids; /* listed for this plan alone */
  size_t count = 0;
  for (size_t i = 0; i < plan->forbidden.count; i++)
    if ((uint32_t)forbidden[i] < id_limit) forbidden[count++] = forbidden[i];
  plan->forbidden.count = count;
  tombola_tokens allowed = plan->params->allowed;
  allowed.count = tb_lower_bound(allowed.ids, allowed.count, (int32_t)id_limit);
  return allowed.count == plan->params->allowed.count || allow_only(plan, allowed, arena);
}

/* It has its own copy of the forbidden tokens, as the plan's may yet be clipped. */
static bool add_stop_test(tb_row_plan *plan, size_t others, tb_arena *arena) {
  const size_t count = plan->forbidden.count;
  const int32_t *ids = tb_arena_copy(arena, plan->forbidden.ids, count, sizeof *ids);
  const tb_stop_test test = {{.vocab_size = plan->vocab_size,
                              .columns = plan->vocab_size,
                              .mask_memory = TOMBOLA_DEVICE,
                              .mask = plan->mask,
                              .mask_words = plan->mask_words,
                              .forbidden = {ids, count},
                              .params = plan->params},
                             others};
  plan->stop_test = tb_arena_copy(arena, &test, 1, sizeof test);
  return ids && plan->stop_test;
}

/* Forbids the stop tokens before min_tokens, and comes after all else that forbids. As in vLLM,
 * they stay allowed if a mask or a trie has left nothing else. A search drops such a beam instead.
 */
static bool forbid_stops(const tb_branch *branch, tb_token_list *forbidden, tb_row_plan *plan) {
  const tb_sequence *sequence = branch->sequence;
  const tombola_tokens stops = sequence->config.settings.stop_tokens;
  const size_t others = forbidden->count;
  if (!tb_token_list_add(forbidden, stops.ids, stops.count)) return false;
  plan->forbidden = (tombola_tokens){forbidden->ids, forbidden->count};
  if ((!plan->mask && !is_under_trie(branch)) || tb_ranks_beams(&sequence->config.settings) ||
      forbidden->count == others)
    return true;
  if (tb_next_allowed(plan, 0) == plan->vocab_size)
    plan->forbidden.count = others;
  else if (plan->mask && plan->mask_memory == TOMBOLA_DEVICE)
    return add_stop_test(plan, others, forbidden->arena);
  return true;
}

/* Leaves the plan one token, whatever forbids that. Only a trie cannot give way, since a sequence
 * that left it could never finish. */
static tombola_status force(const tb_branch *branch, const int32_t *token, tb_arena *arena,
                            tb_row_plan *plan, tombola_error *error) {
  if (is_under_trie(branch)) {
    const int32_t *opening = opening_token(branch);
    const bool is_child =
        branch->node != TOMBOLA_NO_NODE &&
        tb_catalog_next(branch->sequence->catalog, branch->node, *token) != TOMBOLA_NO_NODE;
    if (!is_child && !(opening && *opening == *token))
      return TB_INVALID(error,
                        "forced_tokens: token %d, at position %zu, leads to no item of the trie",
                        *token, tb_branch_output(branch).count);
  }
  tb_sampling_params *params = tb_arena_copy(arena, plan->params, 1, sizeof *params);
  if (!params) return TB_NO_MEMORY(error);
  tb_without_lists(params)->allowed = (tombola_tokens){token, 1};
  plan->params = params;
  plan->mask = NULL;
  plan->mask_words = 0;
  return TOMBOLA_OK;
}

/* Adds all that forbids, biases or penalises to a plan that has its parameters. */
static tombola_status constrain(const tb_row *row, const tb_branch *branch, uint32_t offset,
                                tb_row_plan *plan, tombola_error *error) {
  const tombola_step *step = row->planner->envelope.step;
  const tb_sequence *sequence = row->sequence;
  tb_arena *arena = row->planner->arena;
  if (row->first_mask != -1)
    TB_TRY(tb_read_mask(step, row->first_mask + (row->first_mask < 0 ? 0 : offset), plan, error));
  const int32_t *forced = tb_branch_forced_token(branch);
  if (forced) return force(branch, forced, arena, plan, error);
  plan->overlay = &sequence->token_counts.overlay;
  plan->delta = branch->delta && branch->delta->count ? branch->delta : NULL;
  if (row->job->device_drafts)
    count_in_drafts(sequence->token_counts.penalty_window.window, branch->depth, plan);
  if (step->sequences) plan->log = &sequence->token_counts.log;
  const tb_history history = tb_branch_history(branch);
  tb_token_list forbidden = {.arena = arena, .id_limit = plan->vocab_size};
  const bool adjusts = tb_has_adjustments(&sequence->config);
  if ((adjusts || tb_indexes_ngrams(sequence)) && !tb_sequence_index_repeats(row->sequence))
    return TB_NO_MEMORY(error);
  const tb_ngram_sources ngrams = {&sequence->ngram_repeats, &sequence->ngrams, branch->ngrams};
  if ((adjusts && !tb_adjust_branch(branch, &forbidden, &plan->delta)) ||
      !tb_list_forbidden(&sequence->config, &history, ngrams, &forbidden) ||
      (is_under_trie(branch) && !follow_trie(branch, arena, plan)))
    return TB_NO_MEMORY(error);
  plan->forbidden = (tombola_tokens){forbidden.ids, forbidden.count};
  const uint32_t min_tokens = (uint32_t)sequence->config.settings.min_tokens;
  if (history.length - history.prompt_length < min_tokens &&
      !forbid_stops(branch, &forbidden, plan))
    return TB_NO_MEMORY(error);
  if (history.id_limit > plan->vocab_size && !clip_ids(plan, plan->vocab_size, arena))
    return TB_NO_MEMORY(error);
  return TOMBOLA_OK;
}

tombola_status tb_plan_target(const tb_row *row, const tb_branch *branch, uint32_t offset,
                              tb_plan *plan, tombola_error *error) {
  tb_planner *planner = row->planner;
  start_plan(row, branch, row->first_logits + offset, false, plan);
  plan->row.params = &row->sequence->config.params;
  TB_TRY(tb_read_logits(&planner->envelope, plan->input, planner->arena, &plan->row, error));
  TB_TRY(constrain(row, branch, offset, &plan->row, error));
  if (tb_is_partial(planner->envelope.step, plan->input)) TB_TRY(tb_plan_partial(row, plan, error));
  replace_if_empty(&plan->row);
  return TOMBOLA_OK;
}

tombola_status tb_plan_proposal(const tb_row *row, const tb_branch *branch, uint32_t offset,
                                uint64_t draft_row, tb_plan *plan, tombola_error *error) {
  tb_planner *planner = row->planner;
  const tb_config *config = &row->sequence->config;
  start_plan(row, branch, draft_row, true, plan);
  TB_TRY(tb_read_draft_row(&planner->envelope, draft_row, planner->arena, &plan->row, error));
  if (tb_is_sparse(&plan->row)) return TOMBOLA_OK; /* probabilities are q as they stand */
  plan->row.params = config->has_draft_params ? &config->draft_params : &config->params;
  if (config->settings.draft_unconstrained) return TOMBOLA_OK;
  TB_TRY(constrain(row, branch, offset, &plan->row, error));
  if (plan->row.columns < plan->row.vocab_size &&
      !clip_ids(&plan->row, plan->row.columns, planner->arena))
    return TB_NO_MEMORY(error);
  replace_if_empty(&plan->row);
  return TOMBOLA_OK;
}

tombola_status tb_plan_slice(const tb_row *row, tb_plan *plan, tb_fingerprint *fingerprint,
                             tombola_error *error) {
  static const tombola_range everything = {0, INT32_MAX};
  const tb_envelope *envelope = &row->planner->envelope;
  tb_arena *arena = row->planner->arena;
  const tb_branch here = tb_branch_of(row->sequence);
  tb_row_plan *own = &plan->row;
  start_plan(row, &here, row->first_logits, false, plan);
  own->params = &row->sequence->config.params;
  TB_TRY(constrain(row, &here, 0, own, error));
  *fingerprint = tb_fingerprint_of(row, own);
  if (plan->input < envelope->step->logits.rows) {
    TB_TRY(tb_read_logits(envelope, plan->input, arena, own, error));
    own->input = (tb_row_input){TB_SLICE, own->input.dtype,
                                .slice = {own->input.dense, row->planner->slice.begin}};
    own->columns = row->planner->slice.end;
  }
  if (own->columns < own->vocab_size && !clip_ids(own, own->columns, arena))
    return TB_NO_MEMORY(error);
  tb_sampling_params *params = tb_arena_copy(arena, own->params, 1, sizeof *params);
  if (!params) return TB_NO_MEMORY(error);
  own->params = tb_without_truncation(params);
  /* Raw logprobs still need a slice in which nothing is allowed. */
  if (params->allowed.ids && !params->allowed.count) {
    tb_without_lists(params)->banned = (tombola_ranges){&everything, 1};
  }
  replace_if_empty(own);
  own->may_be_empty = true;
  return TOMBOLA_OK;
}

bool tb_plan_refusal(tb_plan *plan, tombola_status status, const tombola_error *cause,
                     tb_arena *arena) {
  plan->row.columns = 0;
  replace_if_empty(&plan->row);
  plan->row.refusal = status;
  plan->cause = tb_arena_copy(arena, cause->message, strlen(cause->message) + 1, 1);
  return plan->cause;
}

tb_noise_key tb_round_noise(const tb_row *row, uint32_t purpose) {
  return (tb_noise_key){row->outcome->seed, row->sample_index, row->outcome->position, purpose};
}

tombola_status tb_check_slots(const tb_row *row, uint32_t count, tombola_error *error) {
  const uint32_t limit = row->planner->envelope.slot_limit;
  if (!limit || count <= limit) return TOMBOLA_OK;
  return TB_INVALID(error, "the row may give %u tokens, but token_stride is %u", count, limit);
}

tombola_status tb_check_input_rows(const char *name, uint64_t first, uint64_t count, uint64_t rows,
                                   tombola_error *error) {
  if (first + count <= rows) return TOMBOLA_OK;
  return TB_INVALID(
      error, "the row needs %" PRIu64 " %s rows from row %" PRIu64 ", but the step has %" PRIu64,
      count, name, first, rows);
}

tombola_status tb_check_target_rows(const tb_row *row, tombola_error *error) {
  const tombola_step *step = row->planner->envelope.step;
  if (row->first_mask >= 0)
    TB_TRY(tb_check_input_rows("mask", (uint64_t)row->first_mask, row->logits_count,
                               step->masks.rows, error));
  return tb_check_input_rows("logits", row->first_logits, row->logits_count,
                             (uint64_t)step->logits.rows + step->sparse_count, error);
}

tombola_status tb_check_drafts(const tb_row *row, tombola_tokens drafts, tombola_error *error) {
  if (drafts.count > TOMBOLA_MAX_DRAFTS)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "the row has %zu drafts; the limit is %d",
                   drafts.count, TOMBOLA_MAX_DRAFTS);
  if (tb_are_on_device(drafts)) return TOMBOLA_OK;
  uint32_t id_limit = 0;
  return tb_tokens_check("drafts", drafts, row->planner->envelope.step->vocab_size, &id_limit,
                         error);
}
