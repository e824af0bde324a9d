/* tombola_speculate: the whole loop of speculative decoding for one sequence.
 *
 * Each round drafts, runs the target once over the drafts, verifies them and emits the tokens.
 * round_steps.h makes the steps, and round_masks.h follows any constraint. This file calls the
 * models, tracks what their caches hold, and keeps the report. A function that returns a bool tells
 * whether the loop goes on; see callbacks.h. */
#include <string.h>

#include "client/sdk/draft_length.h"
#include "client/sdk/speculation_plan.h"
#include "core/engine/step.h"
#include "core/settings/check.h"
#include "tombola/tombola.h"

/* How many tokens a model's cache holds, and how many of those are still in the context. */
typedef struct cache {
  size_t held, valid;
} cache;

typedef struct loop {
  tombola *handle;
  tb_speculation_plan plan;
  tombola_speculation_report *report;
  tb_draft_length draft_length;
  bool has_sequence;
  tb_loop_end end;

  int32_t *context; /* the prompt and the output, which are `length` long; then the drafts */
  size_t length, capacity;
  uint32_t drafted;
  cache target_cache, draft_cache;
} loop;

/* Makes room in the context for `length` tokens and a round. */
static bool reserve(loop *self, size_t length) {
  length += self->plan.asked.max_drafts + 1;
  return TB_RESERVE(self->context, self->capacity, length) ||
         tb_goes_on(&self->end, TB_NO_MEMORY(self->end.error));
}

static void append(loop *self, tombola_tokens tokens) {
  for (size_t i = 0; i < tokens.count; i++) self->context[self->length++] = tokens.ids[i];
}

static uint32_t position_of(const loop *self) {
  return (uint32_t)(self->length - self->plan.asked.state.prompt.count);
}

static tombola_tokens drafts_of(const loop *self) {
  return (tombola_tokens){self->context + self->length, self->drafted};
}

/* Has a model fill its buffer from row `first` to the row that follows the last draft. */
static bool forward(loop *self, const char *name, const tombola_model *model, cache *seen,
                    uint32_t first) {
  const size_t count = self->length + self->drafted, before = self->length + first;
  const size_t reusable = before ? before - 1 : 0;
  const size_t cached = seen->valid < reusable ? seen->valid : reusable;
  const tombola_forward call = {
      .tokens = {self->context, count},
      .cached = cached,
      .rolled_back = seen->held - cached,
      .rows = self->drafted + 1 - first,
      .logits = (char *)model->buffer + first * model->stride * tb_dtype_bytes(model->dtype)};
  *seen = (cache){count, count};
  return TB_CALL_BACK(&self->end, name, model->forward, model->context, &call);
}

/* ---- Steps --------------------------------------------------------------------------------- */

static tombola_step step_of(const loop *self) {
  const tombola_speculation *asked = &self->plan.asked;
  return (tombola_step){.size = sizeof(tombola_step),
                        .vocab_size = asked->target.vocab_size,
                        .draft_vocab_size = asked->drafter.vocab_size,
                        .cuda_stream = asked->cuda_stream,
                        .row_count = 1,
                        .sequences = &asked->sequence};
}

static bool run(loop *self, const tombola_step *step) {
  return tb_goes_on(&self->end,
                    tombola_run(self->handle, step, self->plan.results, self->end.error));
}

static bool add_sequence(loop *self) {
  const tombola_speculation *asked = &self->plan.asked;
  const tombola_results *results = self->plan.results;
  const tombola_change add = {
      .kind = TOMBOLA_ADD, .sequence = asked->sequence, .state = asked->state};
  if (!run(self, &(tombola_step){sizeof(tombola_step), .changes = &add, .change_count = 1}))
    return false;
  self->has_sequence = true;
  self->report->unknown_excluded = *results->change_unknown_excluded;

  /* A draft row that needs no model tells the seed, whether the sequence has ended already, and
   * whether its token ids fit the vocabulary, before a model is given any. */
  tombola_step probe = step_of(self);
  probe.kinds = &(const tombola_row_kind){TOMBOLA_DRAFT};
  probe.draft_probabilities = &(const tombola_probabilities){&(int32_t){0}, &(float){1}, 1};
  probe.draft_probability_count = 1;
  const bool has_run = run(self, &probe);
  if (results->row_count) self->report->seed = *results->seeds;
  if (!has_run || *results->statuses != TOMBOLA_FINISHED) return has_run;
  self->report->finish = *results->finishes;
  return false;
}

/* ---- Drafting ------------------------------------------------------------------------------ */

/* Counts the token that follows the drafts in the context as one more. */
static bool take_draft(loop *self) {
  const int32_t draft = self->context[self->length + self->drafted++];
  return tb_round_masks_follow(&self->plan.masks, draft, &self->end);
}

static bool draw_drafts(loop *self) {
  tb_round_steps *steps = &self->plan.steps;
  while (tb_round_steps_are_drafting(steps) && !self->plan.masks.is_closed) {
    if (!forward(self, "drafter.forward", &self->plan.asked.drafter, &self->draft_cache,
                 self->drafted))
      return false;
    tombola_step step = step_of(self);
    tb_round_steps_plan(steps, &step);
    step.masks = tb_round_masks_at(&self->plan.masks, self->drafted, 1);
    tombola_status status;
    tombola_finish finish;
    const tombola_results results = {.size = sizeof results,
                                     .statuses = &status,
                                     .finishes = &finish,
                                     .tokens = self->context + self->length + self->drafted};
    tombola_error cause;
    (void)tombola_run(self->handle, &step, &results, &cause); /* the row has its status */
    if (tb_round_steps_take_drafts(steps, &results) != step.row_count)
      return tb_goes_on(&self->end, TB_FAIL(self->end.error, status, "%s", cause.message));
    if (!status && !take_draft(self)) return false;
  }
  return true;
}

static tombola_status check_proposal(tombola_tokens *drafts, uint32_t most, uint32_t vocab_size,
                                     tombola_error *error) {
  if (drafts->count > most)
    return TB_INVALID(error, "propose gave %zu drafts, but had room for %u", drafts->count, most);
  *drafts = tb_unpadded(*drafts);
  uint32_t id_limit = 0;
  return tb_tokens_check("drafts", *drafts, vocab_size, &id_limit, error);
}

static bool take_proposal(loop *self, uint32_t most) {
  const tombola_speculation *asked = &self->plan.asked;
  const tombola_tokens so_far = {self->context, self->length};
  int32_t *ids = self->context + self->length;
  uint32_t count = most;
  if (!TB_CALL_BACK(&self->end, "propose", asked->propose, asked->drafter.context, so_far, ids,
                    &count))
    return false;
  tombola_tokens drafts = {ids, count};
  bool goes_on = tb_goes_on(
      &self->end, check_proposal(&drafts, most, asked->target.vocab_size, self->end.error));
  while (goes_on && self->drafted < drafts.count && !self->plan.masks.is_closed)
    goes_on = take_draft(self);
  return goes_on;
}

static bool draft(loop *self) {
  uint32_t most = tb_draft_length_choose(&self->draft_length);
  /* The last token that max_tokens allows comes from the target without a draft. */
  const int32_t limit = self->plan.settings.max_tokens;
  if (limit >= 0 && position_of(self) + most >= (uint32_t)limit)
    most = (uint32_t)limit - position_of(self) - 1;
  self->drafted = 0;
  tb_round_steps_begin(&self->plan.steps, 1, most);
  if (!tb_round_masks_begin(&self->plan.masks, &self->end)) return false;
  return most && self->plan.asked.propose ? take_proposal(self, most) : draw_drafts(self);
}

/* ---- Verifying and emitting ---------------------------------------------------------------- */

static bool verify(loop *self) {
  tombola_step step = step_of(self);
  tb_round_steps_propose(&self->plan.steps, drafts_of(self), NULL);
  tb_round_steps_plan(&self->plan.steps, &step);
  step.masks = tb_round_masks_at(&self->plan.masks, 0, self->drafted + 1);
  if (!run(self, &step)) return false;
  return *self->plan.results->token_counts ||
         tb_goes_on(&self->end,
                    TB_INVALID(self->end.error, "a callback changed the loop's sequence"));
}

static double rate_of(uint64_t part, uint64_t whole) {
  return whole ? (double)part / (double)whole : 0;
}

static void count_round(loop *self, uint32_t token_count, uint32_t accepted) {
  tombola_speculation_report *report = self->report;
  report->rounds++;
  report->drafted += self->drafted;
  report->accepted += accepted;
  report->tokens += token_count;
  report->acceptance_rate = rate_of(report->accepted, report->drafted);
  report->tokens_per_target_call = rate_of(report->tokens, report->rounds);
  for (uint32_t i = 0; i < self->drafted; i++) {
    report->accepted_at[i] += i < accepted;
    report->acceptance_rate_at[i] = rate_of(report->accepted_at[i], ++report->drafted_at[i]);
  }
  tb_draft_length_learn(&self->draft_length, self->drafted, accepted);
}

static bool emit(loop *self, uint32_t slot) {
  const tombola_speculation *asked = &self->plan.asked;
  const tombola_results *results = self->plan.results;
  tombola_emitted emitted = {.token = results->tokens[slot],
                             .position = position_of(self),
                             .was_draft = slot < *results->accepted,
                             .logprob = results->logprobs[slot],
                             .rank = results->ranks[slot],
                             .top_count = results->top_counts[slot],
                             .entropy = results->entropies[slot],
                             .kept_logprob = results->kept_logprobs[slot],
                             .kept_count = results->kept_counts[slot]};
  const uint32_t room = results->kept_stride;
  if (room)
    emitted.kept_tokens = (tombola_tokens){results->kept_tokens + (size_t)slot * room,
                                           emitted.kept_count < room ? emitted.kept_count : room};
  if (emitted.top_count) {
    emitted.top_tokens = results->top_tokens + (size_t)slot * results->top_stride;
    emitted.top_logprobs = results->top_logprobs + (size_t)slot * results->top_stride;
  }
  if (!tb_round_masks_emit(&self->plan.masks, slot, emitted.token, &self->end)) return false;
  if (slot + 1 == *results->token_counts) {
    self->report->finish = emitted.finish = *results->finishes;
    if (results->endings->count) emitted.items = results->endings->items->items;
  }
  self->context[self->length++] = emitted.token;
  return TB_CALL_BACK(&self->end, "on_token", asked->on_token, asked->on_token_context, &emitted);
}

static void keep_valid(cache *seen, size_t length) {
  if (seen->valid > length) seen->valid = length;
}

static bool run_round(loop *self) {
  if (!reserve(self, self->length) || !draft(self) ||
      !forward(self, "target.forward", &self->plan.asked.target, &self->target_cache, 0) ||
      !verify(self))
    return false;
  const tombola_results *results = self->plan.results;
  const uint32_t token_count = *results->token_counts, accepted = *results->accepted;
  count_round(self, token_count, accepted);
  keep_valid(&self->target_cache, self->length + accepted);
  keep_valid(&self->draft_cache, self->length + accepted);
  bool goes_on = tb_round_masks_keep(&self->plan.masks, accepted, &self->end);
  for (uint32_t slot = 0; goes_on && slot < token_count; slot++) goes_on = emit(self, slot);
  return goes_on && !*results->finishes;
}

static void run_loop(loop *self, const tombola_speculation *asked) {
  if (!tb_goes_on(&self->end, tb_plan_speculation(asked, &self->plan, self->end.error))) return;
  self->report->rule = self->plan.settings.rule;
  self->draft_length = tb_draft_length_start(self->plan.asked.max_drafts, asked->draft_cost);
  if (!add_sequence(self) || !reserve(self, asked->state.prompt.count + asked->state.output.count))
    return;
  append(self, asked->state.prompt);
  append(self, asked->state.output);
  while (run_round(self)) continue;
  /* A callback may have stopped the loop while the constraint was ahead of the tokens. */
  if (!self->end.status) (void)tb_round_masks_keep(&self->plan.masks, 0, &self->end);
}

tombola_status tombola_speculate(tombola *handle, const tombola_speculation *speculation,
                                 tombola_speculation_report *report, tombola_error *error) {
  tombola_speculation_report unused = TOMBOLA_SPECULATION_REPORT_INIT;
  if (!report) report = &unused;
  TB_TRY(TB_CHECK_SIZE(report, "report", TOMBOLA_SPECULATION_REPORT_INIT, error));
  *report = (tombola_speculation_report)TOMBOLA_SPECULATION_REPORT_INIT;
  loop self = {.handle = handle, .report = report, .end.error = error};
  run_loop(&self, speculation);
  /* This fails only if the sequence is gone already, with its server or by a callback's hand. */
  const tombola_change drop = {.kind = TOMBOLA_DROP, .sequence = self.plan.asked.sequence};
  if (self.has_sequence) (void)tombola_apply(handle, &drop, NULL);
  tb_free(self.context);
  tb_speculation_plan_free(&self.plan);
  return self.end.status;
}
