/* What the speculative loop tells its callbacks, and what it does with their answers. */
#include <stdio.h>

#include "tests/core/speculation/models.h"
#include "tests/core/speculation/rounds.h"
#include "tests/support/halves.h"
#include "tests/support/reference.h"

enum { VOCAB = 6 };

/* A model that knows only what its cache holds, as a real one does. */
typedef struct cached_model {
  tb_toy_model toy;
  tb_text cache;
  size_t calls, tokens_run, rolled_back, last_call;
  tombola_status last_status; /* of call number `last_call`, from 1 */
} cached_model;

static tombola_status run_cached(void *context, const tombola_forward *call, tombola_error *error) {
  cached_model *self = context;
  if (++self->calls == self->last_call) return self->last_status;
  assert_int_equal(self->cache.count - call->rolled_back, call->cached);
  assert_true(call->cached + call->rows <= call->tokens.count || !call->cached);
  self->rolled_back += call->rolled_back;
  for (self->cache.count = call->cached; self->cache.count < call->tokens.count;
       self->tokens_run++) {
    self->cache.ids[self->cache.count] = call->tokens.ids[self->cache.count];
    self->cache.count++;
  }
  assert_memory_equal(self->cache.ids, call->tokens.ids, call->tokens.count * sizeof(int32_t));
  return tb_toy_forward(&self->toy, call, error);
}

typedef struct rig {
  tombola_settings settings;
  cached_model target, drafter;
  tb_text text;
  tombola_speculation speculation;
  tombola_speculation_report report;
  tombola_error error;
} rig;

static rig *new_rig(const tb_fixture *fixture, tb_likeness likeness, int32_t max_tokens) {
  rig *self = TB_NEW(fixture->arena, rig, 1);
  self->settings = tb_settings_with(TOMBOLA_RULE_MATCH);
  self->settings.max_tokens = max_tokens;
  self->target.toy = (tb_toy_model){TB_THE_TARGET, VOCAB};
  self->drafter.toy = (tb_toy_model){likeness, VOCAB};
  self->speculation = tb_toy_speculation(&self->settings, &self->target.toy, NULL, &self->text);
  self->speculation.target.forward = self->speculation.drafter.forward = run_cached;
  self->speculation.target.context = &self->target;
  self->speculation.drafter.context = &self->drafter;
  self->report.size = sizeof self->report;
  return self;
}

static tombola_status run(const tb_fixture *fixture, rig *self) {
  return tombola_speculate(fixture->handle, &self->speculation, &self->report, &self->error);
}

static void models_run_each_token_once_and_roll_back_the_refused(const tb_fixture *fixture) {
  for (tombola_rule rule = 0; rule <= TOMBOLA_RULE_BLOCK; rule++) {
    rig *self = new_rig(fixture, TB_GOOD_DRAFTER, 200);
    self->settings.rule = rule;
    self->speculation.state.prompt = TB_TOKENS(1, 2, 3);
    self->speculation.state.output = TB_TOKENS(4, 5);
    tb_assert_ok(run(fixture, self));
    const tombola_speculation_report *report = &self->report;
    assert_int_equal(self->text.count, 198);
    assert_int_equal(report->tokens, 198);
    assert_int_equal(report->finish, TOMBOLA_FINISH_MAX_TOKENS);
    assert_int_equal(self->target.calls, report->rounds);
    assert_int_equal(self->drafter.calls, report->drafted);
    assert_true(self->target.rolled_back > 0 && self->drafter.rolled_back > 0);
    /* All but the last token, and the refused drafts. */
    assert_int_equal(self->target.tokens_run, 202 + report->drafted - report->accepted);
    assert_true(self->drafter.tokens_run < self->target.tokens_run);
    assert_memory_equal(self->target.cache.ids + 5, self->text.ids, 197 * sizeof(int32_t));
  }
}

/* Proposes the plain text, with a mistake at each fifth position. */
static tombola_status propose(void *context, tombola_tokens tokens, int32_t *drafts,
                              uint32_t *count, tombola_error *error) {
  (void)error;
  const tb_text *plain = context;
  if (*count > 3) *count = 3;
  for (size_t i = 0, at = tokens.count; i < *count; i++, at++)
    drafts[i] = (plain->ids[at] + (at % 5 == 1)) % VOCAB;
  return TOMBOLA_OK;
}

static void use_proposals(rig *self, tb_text *text) {
  self->speculation.drafter = (tombola_model){.context = text};
  self->speculation.propose = propose;
  self->speculation.rule_is_literal = false;
}

/* The rounds are 0-1, 2-5, 6, 7-10 and 11. The last has no room for a draft. */
static void the_report_counts_drafts_by_offset(const tb_fixture *fixture) {
  rig *self = new_rig(fixture, TB_GOOD_DRAFTER, 12);
  tb_text plain =
      tb_plain_text(fixture->handle, &self->settings, &self->target.toy, fixture->arena);
  use_proposals(self, &plain);
  tb_assert_ok(run(fixture, self));
  tb_assert_same_text(&self->text, &plain);
  const tombola_speculation_report *report = &self->report;
  assert_int_equal(report->rule, TOMBOLA_RULE_MATCH);
  assert_true(report->rounds == 5 && report->drafted == 12 && report->accepted == 7);
  assert_memory_equal(report->drafted_at, ((uint64_t[]){4, 4, 4, 0}), 4 * sizeof(uint64_t));
  assert_memory_equal(report->accepted_at, ((uint64_t[]){3, 2, 2, 0}), 4 * sizeof(uint64_t));
  tb_assert_near(report->acceptance_rate, 7.0 / 12, 0);
  tb_assert_near(report->tokens_per_target_call, 12.0 / 5, 0);
  tb_assert_near(report->acceptance_rate_at[0], 0.75, 0);
  tb_assert_near(report->acceptance_rate_at[3], 0, 0);
}

static void draft_logits_make_block_the_default_and_a_seed_replays(const tb_fixture *fixture) {
  rig *first = new_rig(fixture, TB_GOOD_DRAFTER, 30),
      *again = new_rig(fixture, TB_GOOD_DRAFTER, 30);
  first->settings.seed = TOMBOLA_RANDOM_SEED;
  first->speculation.rule_is_literal = false;
  tb_assert_ok(run(fixture, first));
  assert_int_equal(first->report.rule, TOMBOLA_RULE_BLOCK);
  again->settings.rule = TOMBOLA_RULE_BLOCK;
  again->settings.seed = first->report.seed;
  tb_assert_ok(run(fixture, again));
  tb_assert_same_text(&again->text, &first->text);
}

static double mean_draft_length(const tb_fixture *fixture, tb_likeness likeness, double cost) {
  rig *self = new_rig(fixture, likeness, 400);
  self->settings.rule = TOMBOLA_RULE_TOKEN;
  self->speculation.max_drafts = 12;
  self->speculation.draft_cost = cost;
  tb_assert_ok(run(fixture, self));
  return (double)self->report.drafted / (double)self->report.rounds;
}

static void the_draft_length_follows_acceptance_and_cost(const tb_fixture *fixture) {
  assert_true(mean_draft_length(fixture, TB_DISJOINT_DRAFTER, 0) > 11.5);
  assert_true(mean_draft_length(fixture, TB_DISJOINT_DRAFTER, 0.1) < 1.1);
  assert_true(mean_draft_length(fixture, TB_THE_TARGET, 0.1) > 10.5);
  const double cheap = mean_draft_length(fixture, TB_GOOD_DRAFTER, 0.05);
  const double dear = mean_draft_length(fixture, TB_GOOD_DRAFTER, 0.4);
  assert_true(dear > 1.5 && cheap > dear + 3);
}

/* Compares with a plain draw after the same text, and stops the loop at its tenth token. */
typedef struct checker {
  const tb_fixture *fixture;
  rig *rig;
  uint32_t drafts;
} checker;

static tombola_status check_token(void *context, const tombola_emitted *emitted,
                                  tombola_error *error) {
  (void)error;
  checker *self = context;
  tb_text *text = &self->rig->text;
  float logits[VOCAB];
  tb_toy_logits(&self->rig->target.toy, tb_tokens_of(text), logits);
  tb_test_case test_case = tb_case_of(logits, VOCAB);
  test_case.settings = self->rig->settings;
  test_case.output = tb_tokens_of(text);
  const tb_answer expected = tb_reference(&test_case, self->fixture->arena);
  const tb_answer actual = {.token = emitted->token,
                            .finish = emitted->finish,
                            .logprob = emitted->logprob,
                            .rank = emitted->rank,
                            .top_count = emitted->top_count,
                            .top_tokens = (int32_t *)emitted->top_tokens,
                            .top_logprobs = (float *)emitted->top_logprobs,
                            .entropy = emitted->entropy,
                            .kept_logprob = emitted->kept_logprob,
                            .kept_count = emitted->kept_count,
                            .kept_room = (uint32_t)emitted->kept_tokens.count,
                            .kept_tokens = (int32_t *)emitted->kept_tokens.ids};
  assert_true(tb_answers_agree(&expected, &actual));
  assert_int_equal(emitted->position, text->count);
  self->drafts += emitted->was_draft;
  text->ids[text->count++] = emitted->token;
  return text->count == 10 ? TOMBOLA_FINISHED : TOMBOLA_OK;
}

static void each_token_comes_with_its_logprobs_until_a_callback_stops(const tb_fixture *fixture) {
  for (int32_t logprobs = -1; logprobs < 12; logprobs += 3) {
    rig *self = new_rig(fixture, TB_THE_TARGET, -1);
    checker tokens = {fixture, self, 0};
    self->settings.logprobs = logprobs;
    self->settings.entropy = logprobs % 2;
    self->settings.kept_tokens = 11 - logprobs;
    self->speculation.max_drafts = 3;
    self->speculation.on_token = check_token;
    self->speculation.on_token_context = &tokens;
    tb_assert_ok(run(fixture, self));
    assert_true(self->text.count == 10 && tokens.drafts == 8);
    assert_int_equal(self->report.finish, TOMBOLA_FINISH_RUNNING);
  }
}

static tombola_status keep_item(void *item, const tombola_emitted *emitted, tombola_error *error) {
  (void)error;
  assert_int_equal(emitted->items.count, emitted->finish == TOMBOLA_FINISH_TRIE_LEAF);
  if (emitted->items.count) *(char *)item = *emitted->items.ids[0];
  return TOMBOLA_OK;
}

static tombola_status run_flat(void *dtype, const tombola_forward *call, tombola_error *error) {
  (void)error;
  for (size_t i = 0; i < (size_t)call->rows * (VOCAB + 1); i++)
    ((uint16_t *)call->logits)[i] =
        tb_half_bits(*(tombola_dtype *)dtype, i % (VOCAB + 1) < VOCAB ? 1 : NAN);
  return TOMBOLA_OK;
}

/* The drafter's vocabulary lacks the second token of the one item that is left. */
static void it_follows_a_trie_over_padded_half_rows(const tb_fixture *fixture) {
  const tombola_trie_source source = {
      .size = sizeof source, .count = 2, .tokens = TB_TOKENS(1, 2, 3, 1, 5, 0).ids, .length = 3};
  tombola_trie *trie;
  tb_assert_ok(tombola_trie_build(&source, &trie, NULL));
  tb_assert_ok(tombola_put_trie(fixture->handle, "items", trie, NULL));
  tombola_trie_free(trie);
  char item = 0;
  tombola_dtype types[] = {TOMBOLA_BF16, TOMBOLA_F16};
  const tombola_speculation speculation = {
      .size = sizeof speculation,
      .state = {.trie = "items", .excluded = {(const char *[]){"0"}, 1}},
      .target = {run_flat, &types[0], VOCAB, NULL, types[0], VOCAB + 1, TOMBOLA_HOST},
      .drafter = {run_flat, &types[1], 4, NULL, types[1], VOCAB + 1, TOMBOLA_HOST},
      .on_token = keep_item,
      .on_token_context = &item};
  tombola_speculation_report report = TOMBOLA_SPECULATION_REPORT_INIT;
  tb_assert_ok(tombola_speculate(fixture->handle, &speculation, &report, NULL));
  assert_true(item == '1' && report.rounds == 2 && report.drafted == 2 && report.accepted == 2);
}

static void a_sequence_that_has_ended_runs_no_model(const tb_fixture *fixture) {
  rig *self = new_rig(fixture, TB_GOOD_DRAFTER, -1);
  self->settings.stop_tokens = self->speculation.state.output = TB_TOKENS(2);
  tb_assert_ok(run(fixture, self));
  assert_int_equal(self->report.finish, TOMBOLA_FINISH_STOP_TOKEN);
  assert_int_equal(self->target.calls + self->drafter.calls, 0);
}

static tombola_status refuse_token(void *context, const tombola_emitted *emitted,
                                   tombola_error *error) {
  (void)context, (void)emitted;
  (void)snprintf(error->message, sizeof error->message, "the reader has gone");
  return TOMBOLA_UNAVAILABLE;
}

/* Every run has the same sequence id, so each shows that the one before dropped it. */
static void any_callback_can_fail_or_stop_the_loop(const tb_fixture *fixture) {
  for (int i = 0; i < 4; i++) {
    rig *self = new_rig(fixture, TB_THE_TARGET, 100);
    cached_model *model = i % 2 ? &self->drafter : &self->target;
    model->last_call = i % 2 ? 10 : 3;
    model->last_status = i / 2 ? TOMBOLA_FINISHED : TOMBOLA_DEVICE_FAILED;
    tb_assert_status(run(fixture, self), i / 2 ? TOMBOLA_OK : TOMBOLA_DEVICE_FAILED);
    if (i < 2)
      assert_string_equal(self->error.message, i ? "drafter.forward failed: device_failed"
                                                 : "target.forward failed: device_failed");
    assert_true(self->report.rounds == 2 && self->text.count == 10);
  }
  rig *self = new_rig(fixture, TB_GOOD_DRAFTER, 100);
  self->speculation.on_token = refuse_token;
  tb_assert_refused(run(fixture, self), TOMBOLA_UNAVAILABLE, &self->error,
                    "on_token failed: the reader has gone");
}

#define CHECK_REFUSED(change, status, cause)                            \
  do {                                                                  \
    rig *self = new_rig(fixture, TB_GOOD_DRAFTER, 9);                   \
    change;                                                             \
    tb_assert_refused(run(fixture, self), status, &self->error, cause); \
    assert_int_equal(self->target.calls, 0);                            \
  } while (0)
#define CHECK_INVALID(change, cause) CHECK_REFUSED(change, TOMBOLA_INVALID_ARGUMENT, cause)

static void bad_input_is_refused_before_the_target_sees_it(const tb_fixture *fixture) {
  CHECK_INVALID(self->speculation.size = 1, "TOMBOLA_SPECULATION_INIT");
  CHECK_INVALID(self->report.size = 1, "TOMBOLA_SPECULATION_REPORT_INIT");
  CHECK_INVALID(self->speculation.target.forward = NULL, "target.forward");
  CHECK_INVALID(self->speculation.on_token = NULL, "on_token");
  CHECK_INVALID(self->speculation.propose = propose, "give one of");
  CHECK_INVALID(self->speculation.target.vocab_size = 0, "vocab_size");
  CHECK_INVALID(self->speculation.drafter.stride = 1, "drafter.stride");
  CHECK_INVALID(memset(&self->speculation.target.dtype, 7, sizeof(tombola_dtype)), "dtype");
  CHECK_INVALID(self->speculation.target.memory = TOMBOLA_DEVICE, "target.buffer");
  CHECK_INVALID(self->speculation.draft_cost = NAN, "draft_cost");
  CHECK_INVALID(self->speculation.state.output = TB_TOKENS(VOCAB), "output");
  CHECK_INVALID(self->settings.top_p = 2, "top_p");
  CHECK_INVALID(self->settings.beam_width = 2, "beam");
  CHECK_REFUSED(self->speculation.max_drafts = 256, TOMBOLA_LIMIT_EXCEEDED, "max_drafts");
  tb_text wrong = {{-2}, 1};
  CHECK_INVALID(use_proposals(self, &wrong), "drafts: token -2");
  CHECK_INVALID((use_proposals(self, &wrong), self->settings.rule = TOMBOLA_RULE_TOKEN), "match");
}

static void a_sequence_of_the_callers_is_left_alone(const tb_fixture *fixture) {
  tombola_change change = {.kind = TOMBOLA_ADD};
  tb_assert_ok(tombola_apply(fixture->handle, &change, NULL));
  CHECK_INVALID((void)0, "sequence 0");
  change.kind = TOMBOLA_DROP;
  tb_assert_ok(tombola_apply(fixture->handle, &change, NULL));
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(models_run_each_token_once_and_roll_back_the_refused),
      TB_TEST(the_report_counts_drafts_by_offset),
      TB_TEST(draft_logits_make_block_the_default_and_a_seed_replays),
      TB_TEST(the_draft_length_follows_acceptance_and_cost),
      TB_TEST(each_token_comes_with_its_logprobs_until_a_callback_stops),
      TB_BACKEND_TEST(it_follows_a_trie_over_padded_half_rows),
      TB_TEST(a_sequence_that_has_ended_runs_no_model),
      TB_TEST(any_callback_can_fail_or_stop_the_loop),
      TB_TEST(bad_input_is_refused_before_the_target_sees_it),
      TB_TEST(a_sequence_of_the_callers_is_left_alone),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
