#include "core/engine/partial.h"

#include <inttypes.h>

#include "core/base/error.h"
#include "core/base/sort.h"
#include "core/draw/as_given.h"
#include "core/draw/lanes_scalar.h"
#include "core/engine/allowed.h"
#include "core/sequence/overlay.h"
#include "core/sequence/token_list.h"
#include "core/settings/chain.h"
/* After the lanes that it is written over. */
#include "core/draw/arithmetic.h"

/* The relative error allowed for in a total mass: that of the weights, of rounding them to
 * integers, and of a log-normaliser that was summed in f32. */
#define MASS_SLACK 1e-5

tombola_status tb_ask_for_whole_row(const tb_plan *plan, const char *reason, tombola_error *error) {
  return TB_FAIL(error, TOMBOLA_NEEDS_WHOLE_ROW,
                 "logits row %" PRIu64 " is partial, and %s; send the whole row", plan->input,
                 reason);
}

static bool is_listed(const tb_row_plan *plan, int32_t token) {
  const size_t column = tb_lower_bound(plan->input.sparse.ids, plan->columns, token);
  return column < plan->columns && plan->input.sparse.ids[column] == token;
}

static bool forbids_any(const tb_row_plan *plan) {
  return plan->mask || plan->forbidden.count || plan->params->allowed.ids ||
         plan->params->banned.count;
}

/* ---- The tokens that were left out ---- */

static bool allows_one_left_out(const tb_row_plan *plan) {
  uint32_t token = tb_next_allowed(plan, 0);
  while (token < plan->vocab_size && is_listed(plan, (int32_t)token))
    token = tb_next_allowed(plan, token + 1);
  return token < plan->vocab_size;
}

/* The last of the list in rank order, by the logits as given. A NaN has no place in that order. */
static tb_mark last_listed(const tb_row_plan *plan) {
  const float *logits = plan->input.sparse.logits;
  tb_mark last = {FLT_MAX, -1};
  for (uint32_t i = 0; i < plan->columns; i++)
    if (logits[i] <= last.logit) last = (tb_mark){logits[i], plan->input.sparse.ids[i]};
  return last;
}

static bool is_ahead(tb_mark mark, tb_mark other) {
  return tb_ranks_ahead(mark.logit, (uint32_t)mark.token, other.logit, (uint32_t)other.token);
}

/* Raises *best to where a bias or a penalty could lift a token that was left out. Adjusting never
 * swaps two logits, so the highest that the token may have had gives the highest that it may get.
 */
static void allow_for_lifts(const tb_row_plan *plan, const tb_overlay *overlay, tb_mark last,
                            tb_mark *best) {
  const float below_last = -tb_next_up(-last.logit);
  for (uint32_t i = 0; overlay && i < overlay->count; i++) {
    tb_entry entry = {overlay->tokens[i], overlay->biases[i], overlay->seen[i],
                      overlay->counted[i]};
    if (plan->delta) tb_overlay_get(plan->delta, &entry);
    const float highest = entry.token > last.token ? last.logit : below_last;
    const float penalised =
        tb_adjust(highest, entry.bias, entry.seen, entry.counted, &plan->params->penalties);
    const tb_mark lifted = {tb_deduct(penalised, tb_overlay_deduction(plan->delta, entry.token)),
                            entry.token};
    if (is_ahead(lifted, *best) && !is_listed(plan, entry.token) &&
        tb_next_allowed(plan, (uint32_t)entry.token) == (uint32_t)entry.token)
      *best = lifted;
  }
}

static tb_mark best_left_out(const tb_row_plan *plan, tb_mark last) {
  tb_mark best = {last.logit, last.token + 1};
  allow_for_lifts(plan, plan->overlay, last, &best);
  allow_for_lifts(plan, plan->delta, last, &best);
  return best;
}

/* ---- The tokens that are listed ---- */

/* Those that are allowed, biased and penalised, in rank order. The first `certain` are ahead of all
 * that were left out, and so are the whole row's first. */
typedef struct ranking {
  int32_t *tokens;
  float *logits;
  uint32_t count, certain;
  tombola_status status; /* of ranking them */
} ranking;

/* Runs an operation now, on the host, and gives its own status. */
static tombola_status run_on_host(const tb_planner *planner, tb_operation *operation,
                                  tombola_status *status, tombola_error *error) {
  tb_job job = {.operations = operation, .operation_count = 1};
  tb_batch batch = {.jobs = &job, .job_count = 1, .step = planner->envelope.step};
  TB_TRY(planner->host->start(planner->host, &batch, error));
  *status = job.status;
  return job.status == TOMBOLA_OUT_OF_MEMORY ? TB_NO_MEMORY(error) : TOMBOLA_OK;
}

static tombola_status rank_listed(const tb_planner *planner, const tb_plan *plan, ranking *ranked,
                                  tombola_error *error) {
  tb_row_plan untruncated = plan->row;
  tb_sampling_params params = *plan->row.params;
  tb_chain_remove_truncation(&params.chain);
  untruncated.params = &params;
  tb_operation top = {.kind = TB_TOP,
                      .row = &untruncated,
                      .mode = TOMBOLA_LOGPROBS_PROCESSED,
                      .count = untruncated.columns,
                      .tokens = TB_ARENA_NEW(planner->arena, int32_t, untruncated.columns),
                      .logits = TB_ARENA_NEW(planner->arena, float, untruncated.columns)};
  if (!top.tokens || !top.logits) return TB_NO_MEMORY(error);
  tombola_status status;
  TB_TRY(run_on_host(planner, &top, &status, error));
  *ranked = (ranking){top.tokens, top.logits, status ? 0 : top.count, 0, status};
  while (ranked->certain < ranked->count &&
         is_ahead((tb_mark){top.logits[ranked->certain], top.tokens[ranked->certain]},
                  plan->best_left_out))
    ranked->certain++;
  return TOMBOLA_OK;
}

/* ---- Top-p, whose edge depends on the mass that was left out ---- */

typedef struct mass_range {
  double least, most;
} mass_range;

static double mass_of(float logit, const tb_scale *scale) { return rintf(tb_weight(logit, scale)); }

/* The relative error allowed for in a mass that follows from the log-normaliser. */
static double normalizer_slack(const tb_row_plan *row) {
  return MASS_SLACK + fabs(*row->input.sparse.log_normalizer) * FLT_EPSILON;
}

/* The tokens left out weigh no more than this many of the best that one of them can be. The
 * log-normaliser tells how many of the last listed they come to as given. No temperature below 1
 * raises that, and each token that is biased or penalised adds one at most. */
static double count_left_out(const tb_row_plan *row, float temperature) {
  const double all = row->vocab_size - row->columns;
  if (!row->input.sparse.log_normalizer || temperature > 1) return all;
  const float log_normalizer = (float)*row->input.sparse.log_normalizer;
  const tb_scale as_given = tb_scale_of(log_normalizer, 1);
  double unlisted = TB_UNIT_MASS * (1 + normalizer_slack(row));
  for (uint32_t i = 0; i < row->columns; i++)
    unlisted -= tb_weight(fminf(row->input.sparse.logits[i], log_normalizer), &as_given);
  const double last = tb_weight(fminf(last_listed(row).logit, log_normalizer), &as_given);
  if (!(unlisted > 0 && last > 0)) return all;
  return fmin(all, unlisted / last + row->overlay->count + (row->delta ? row->delta->count : 0));
}

/* Bounds on the total that top-p takes its share of. */
static mass_range bound_total(const tb_plan *plan, const ranking *ranked, const tb_scale *scale) {
  const tb_row_plan *row = &plan->row;
  const tb_outline *outline = &row->params->chain.outline;
  const double each_left_out = mass_of(plan->best_left_out.logit, scale) + 1;
  mass_range total = {0, count_left_out(row, outline->top_p_temperature) * each_left_out};
  for (uint32_t i = 0; i < ranked->count; i++) {
    const double mass = mass_of(ranked->logits[i], scale);
    total.most += mass;
    if (i < ranked->certain) total.least += mass;
  }
  /* A top-k before it keeps more than are certain, or the list would have been enough. */
  if (outline->before.count)
    total.most =
        fmin(total.most, total.least + (outline->before.count - ranked->certain) * each_left_out);
  total = (mass_range){total.least * (1 - MASS_SLACK), total.most * (1 + MASS_SLACK)};
  if (!row->input.sparse.log_normalizer || outline->top_p_temperature != 1 || forbids_any(row) ||
      row->overlay->count || row->delta)
    return total;

  /* The first token has the unit mass, and a probability of exp(logit - log_normalizer). */
  const tb_scale plain = tb_scale_of(0, 1);
  const float logprob =
      (float)fmax(fmin(ranked->logits[0] - *row->input.sparse.log_normalizer, 0), -40);
  const double whole = TB_UNIT_MASS * TB_UNIT_MASS / tb_weight(logprob, &plain);
  const double slack = normalizer_slack(row);
  const bool cuts_first = (outline->before.count && outline->before.count < row->vocab_size) ||
                          outline->before.gap > -INFINITY;
  return (mass_range){cuts_first ? total.least : fmax(total.least, whole * (1 - slack)),
                      fmin(total.most, whole * (1 + slack))};
}

/* How many tokens top-p keeps out of this total, counting no further than `most`. */
static uint32_t nucleus_size(const ranking *ranked, const tb_scale *scale, double top_p,
                             double total, uint32_t most) {
  const uint64_t limit = tb_nucleus_mass((uint64_t)total, top_p);
  uint32_t size = 1;
  for (uint64_t ahead = 0; size < most; size++) {
    ahead += (uint64_t)mass_of(ranked->logits[size - 1], scale);
    if (ahead >= limit) break;
  }
  return size;
}

typedef struct size_range {
  uint32_t least, most;
} size_range;

/* Bounds on how many tokens the whole row keeps; zeros if it may keep one that is not certain.
 * `most` is what the cuts after top-p keep, or one more than are certain. */
static size_range bound_nucleus(const tb_plan *plan, const ranking *ranked, uint32_t most) {
  const tb_outline *outline = &plan->row.params->chain.outline;
  const tb_scale scale = tb_scale_of(ranked->logits[0], outline->top_p_temperature);
  const mass_range total = bound_total(plan, ranked, &scale);
  if (total.least > total.most) return (size_range){0}; /* The log-normaliser is not this list's. */
  const size_range size = {nucleus_size(ranked, &scale, outline->top_p, total.least, most),
                           nucleus_size(ranked, &scale, outline->top_p, total.most, most)};
  return size.most <= ranked->certain ? size : (size_range){0};
}

/* A back end would take top-p's share of the list alone, so it is given the count instead. */
static bool keep_first(tb_row_plan *plan, uint32_t count, tb_arena *arena) {
  tb_sampling_params *params = tb_arena_copy(arena, plan->params, 1, sizeof *params);
  if (!params) return false;
  tb_chain_replace_top_p(&params->chain, count);
  plan->params = params;
  return true;
}

static float lowest_kept(tb_cuts cuts, const ranking *ranked) {
  return tb_round_up(ranked->logits[0] + cuts.gap);
}

/* Whether some cuts keep only tokens that are certain. Then the list serves any later stage. */
static bool ends_within_list(tb_cuts cuts, const tb_plan *plan, const ranking *ranked) {
  return (cuts.count && cuts.count <= ranked->certain) ||
         plan->best_left_out.logit < lowest_kept(cuts, ranked);
}

/* Whether nothing but a draw's token depends on where the nucleus ends. */
static bool needs_only_winner(const tb_row *row) {
  const tb_config *config = &row->sequence->config;
  return (row->kind == TOMBOLA_DRAW || row->kind == TOMBOLA_PEEK) &&
         !tb_reports_anything(&config->settings) && tb_is_outlined(&config->params.chain);
}

/* The winner of the largest nucleus that there can be also wins any smaller one that holds it. */
static tombola_status wins_among_first(const tb_row *row, const tb_plan *plan, tombola_tokens first,
                                       bool *wins, tombola_error *error) {
  int32_t winner = -1;
  tb_operation draw = {.kind = TB_DRAW, .row = &plan->row, .count = 1, .tokens = &winner};
  tombola_status status;
  TB_TRY(run_on_host(row->planner, &draw, &status, error));
  *wins = !status && tb_find_token(first.ids, first.count, winner) < first.count;
  return TOMBOLA_OK;
}

static tombola_status prove_kept_set(const tb_row *row, tb_plan *plan, const ranking *ranked,
                                     tombola_error *error) {
  const tb_outline *outline = &plan->row.params->chain.outline;
  if (!ranked->certain)
    return tb_ask_for_whole_row(plan, "a token that it left out may be the first", error);
  if (ends_within_list(outline->before, plan, ranked)) return TOMBOLA_OK;

  const float lowest = lowest_kept(outline->after, ranked);
  uint32_t most = 1;
  while (most < ranked->certain && most != outline->after.count && ranked->logits[most] >= lowest)
    most++;
  most += !ends_within_list(outline->after, plan, ranked);
  const size_range size = outline->top_p < 1 ? bound_nucleus(plan, ranked, most) : (size_range){0};
  bool is_proven = size.most && size.least == size.most;
  if (size.most && !keep_first(&plan->row, size.most, row->planner->arena))
    return TB_NO_MEMORY(error);
  if (size.least < size.most && needs_only_winner(row))
    TB_TRY(wins_among_first(row, plan, (tombola_tokens){ranked->tokens, size.least}, &is_proven,
                            error));
  if (is_proven) return TOMBOLA_OK;
  return tb_ask_for_whole_row(plan, "does not show which tokens these settings keep", error);
}

/* ---- Kinds of row ---- */

static bool gives_scores(const tb_row *row) {
  return row->kind == TOMBOLA_SCORE || row->kind == TOMBOLA_SCORE_ALL ||
         row->kind == TOMBOLA_SCORE_CONTINUATION;
}

static bool scores_raw_logits(const tb_row *row, const tb_row_plan *plan) {
  return gives_scores(row) && tb_reported_mode(row, plan) == TOMBOLA_LOGPROBS_RAW;
}

static bool lists_the_scored_tokens(const tb_row *row, const tb_plan *plan) {
  const tombola_tokens tokens = tb_row_score_tokens(row->planner->envelope.step, row->index);
  if (row->kind == TOMBOLA_SCORE_ALL) return false;
  if (row->kind == TOMBOLA_SCORE_CONTINUATION)
    return tokens.ids && is_listed(&plan->row, tokens.ids[plan->input - row->first_logits]);
  for (size_t i = 0; i < tokens.count; i++)
    if (!is_listed(&plan->row, tokens.ids[i])) return false;
  return true;
}

/* Masked and tempered logprobs are normalised over all that is allowed, so the list must hold it.
 */
static bool normalizes_the_report(const tb_row *row, const tb_row_plan *plan) {
  const tombola_settings *settings = &row->sequence->config.settings;
  const tombola_logprobs_mode mode = tb_reported_mode(row, plan);
  if (settings->logprobs < 0 && !settings->entropy && !gives_scores(row)) return true;
  if (mode == TOMBOLA_LOGPROBS_TEMPERED) return !allows_one_left_out(plan);
  if (mode != TOMBOLA_LOGPROBS_MASKED) return true;
  const tb_row_plan masked = tb_plan_as_given(plan, mode);
  return !allows_one_left_out(&masked);
}

/* Whether the list holds all that a beam's log-softmax is over, or its log-normaliser stands in. */
static bool normalizes_a_beam(const tb_row *row, const tb_row_plan *plan) {
  const bool over_allowed = row->sequence->config.settings.beam_softmax == TOMBOLA_SOFTMAX_ALLOWED;
  if (over_allowed && forbids_any(plan)) return !allows_one_left_out(plan);
  return plan->input.sparse.log_normalizer && plan->params->raw_temperature == 1;
}

tombola_status tb_plan_partial(const tb_row *row, tb_plan *plan, tombola_error *error) {
  const tb_row_plan *own = &plan->row;
  const tb_mark last = last_listed(own);
  if (last.logit == -INFINITY || own->columns == own->vocab_size) return TOMBOLA_OK;
  if (!normalizes_the_report(row, own))
    return tb_ask_for_whole_row(plan, "lacks mass that this logprobs_mode counts", error);
  if (scores_raw_logits(row, own) && !lists_the_scored_tokens(row, plan))
    return tb_ask_for_whole_row(plan, "lacks a token to be scored", error);
  if (row->kind == TOMBOLA_BEAM && !normalizes_a_beam(row, own))
    return tb_ask_for_whole_row(plan, "does not give this search's log-softmax", error);
  if (!allows_one_left_out(own)) return TOMBOLA_OK;
  if (!own->columns) return tb_ask_for_whole_row(plan, "lists nothing", error);
  plan->is_partial = true;
  plan->best_left_out = best_left_out(own, last);
  if (row->kind == TOMBOLA_BEAM) return TOMBOLA_OK;

  if (own->mask && own->mask_memory == TOMBOLA_DEVICE)
    return tb_ask_for_whole_row(plan, "its mask is in device memory", error);
  if (own->first_draft < own->draft_limit)
    return tb_ask_for_whole_row(plan, "its penalties count drafts that are in device memory",
                                error);
  ranking ranked;
  TB_TRY(rank_listed(row->planner, plan, &ranked, error));
  /* A NaN in the list fails the row's own job, as it would the whole row's. */
  if (ranked.status == TOMBOLA_BAD_LOGITS) return TOMBOLA_OK;
  if (ranked.count && scores_raw_logits(row, own) && !row->sequence->config.settings.kept_tokens)
    return TOMBOLA_OK;
  return prove_kept_set(row, plan, &ranked, error);
}
