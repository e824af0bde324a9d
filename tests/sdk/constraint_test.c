/* The speculative loop under a constraint: what the constraint is told, and that the output is that
 * of the masked target under every rule. */
#include "tests/core/speculation/models.h"
#include "tests/core/speculation/rounds.h"
#include "tests/support/statistics.h"

/* An output's number has a digit for each token, which is its id plus 1, and then zeros. */
enum { VOCAB = 4, STOP = 3, LENGTH = 4, BASE = VOCAB + 1, OUTPUTS = BASE * BASE * BASE * BASE };

static tb_toy_model target = {TB_THE_TARGET, VOCAB};
static const int32_t stop_token = STOP;

/* Forbids one or two tokens, by the whole history. The target's dead token leaves at least one. */
static int32_t mask_after(tombola_tokens history) {
  uint64_t hash = 7;
  for (size_t i = 0; i < history.count; i++) hash = tb_mix(hash + (uint64_t)history.ids[i]);
  return 15 & ~(1 << (hash + 1) % VOCAB) & ~(1 << (hash >> 8) % (UINT64_C(2) * VOCAB));
}

/* It is as strict as a grammar library. */
typedef struct grammar {
  tb_text text;
  size_t calls, failing_call, rolled_back;
} grammar;

static tombola_status answer(grammar *self) {
  return ++self->calls == self->failing_call ? TOMBOLA_BAD_FILE : TOMBOLA_OK;
}

static tombola_status fill_mask(void *context, int32_t *mask, uint32_t words,
                                tombola_error *error) {
  (void)error;
  grammar *self = context;
  assert_true(words == 1 && *mask == 0);
  assert_true(!self->text.count || self->text.ids[self->text.count - 1] != STOP);
  *mask = mask_after(tb_tokens_of(&self->text));
  return answer(self);
}

static tombola_status advance(void *context, int32_t token, tombola_error *error) {
  (void)error;
  grammar *self = context;
  assert_true(mask_after(tb_tokens_of(&self->text)) >> token & 1);
  self->text.ids[self->text.count++] = token;
  return answer(self);
}

static tombola_status roll_back(void *context, uint32_t count, tombola_error *error) {
  (void)error;
  grammar *self = context;
  assert_true(count >= 1 && count <= self->text.count);
  self->text.count -= count;
  self->rolled_back += count;
  return answer(self);
}

static tombola_constraint constraint_of(grammar *self) {
  self->text.count = self->calls = 0;
  return (tombola_constraint){fill_mask, advance, roll_back, self};
}

static tombola_settings settings_for(tombola_rule rule, int32_t max_tokens) {
  tombola_settings settings = tb_settings_with(rule);
  settings.stop_tokens = (tombola_tokens){&stop_token, 1};
  settings.max_tokens = max_tokens;
  return settings;
}

static void masked_logits(tombola_tokens history, float logits[VOCAB]) {
  tb_toy_logits(&target, history, logits);
  for (int token = 0; token < VOCAB; token++)
    if (!(mask_after(history) >> token & 1)) logits[token] = -INFINITY;
}

static tb_text plain_text(const tb_fixture *fixture, const tombola_settings *settings) {
  float logits[VOCAB];
  tb_test_case test_case = tb_case_of(logits, VOCAB);
  test_case.settings = *settings;
  tb_text text = {0};
  for (tb_answer drawn = {0}; !drawn.finish; text.ids[text.count++] = drawn.token) {
    test_case.output = tb_tokens_of(&text);
    masked_logits(test_case.output, logits);
    drawn = tb_run_case(fixture->handle, &test_case, fixture->arena);
    tb_assert_ok(drawn.status);
  }
  return text;
}

/* Takes no notice of the grammar, or of the stop token. */
static tombola_status propose(void *random, tombola_tokens tokens, int32_t *drafts, uint32_t *count,
                              tombola_error *error) {
  (void)tokens, (void)error;
  for (uint32_t i = 0; i < *count; i++) drafts[i] = (int32_t)(tb_random_word(random) % VOCAB);
  return TOMBOLA_OK;
}

static void under_match_the_text_is_that_of_masked_plain_decoding(const tb_fixture *fixture) {
  grammar matcher = {0};
  uint64_t accepted = 0;
  for (uint64_t turn = 0; turn < 400; turn++) {
    tombola_settings settings = settings_for(TOMBOLA_RULE_MATCH, 30);
    settings.seed = turn;
    settings.draft_unconstrained = turn % 3 == 1;
    tb_toy_model drafter = {turn % 2 ? TB_GOOD_DRAFTER : TB_BAD_DRAFTER, VOCAB};
    tb_text text;
    tombola_speculation speculation = tb_toy_speculation(&settings, &target, &drafter, &text);
    speculation.constraint = constraint_of(&matcher);
    if (turn % 3 == 2) {
      speculation.drafter = (tombola_model){.context = fixture->random};
      speculation.propose = propose;
    }
    tombola_speculation_report report = TOMBOLA_SPECULATION_REPORT_INIT;
    tb_assert_ok(tombola_speculate(fixture->handle, &speculation, &report, NULL));
    const tb_text plain = plain_text(fixture, &settings);
    tb_assert_same_text(&text, &plain);
    tb_assert_same_text(&matcher.text, &plain);
    accepted += report.accepted;
  }
  assert_true(accepted > 100 && matcher.rolled_back > 100);
}

static tombola_status allow_all_but_0(void *context, int32_t *mask, uint32_t words,
                                      tombola_error *error) {
  (void)context, (void)words, (void)error;
  *mask = 14;
  return TOMBOLA_OK;
}

static tombola_status advance_unless_0(void *context, int32_t token, tombola_error *error) {
  (void)error;
  assert_int_not_equal(token, 0);
  tb_text *text = &((grammar *)context)->text;
  text->ids[text->count++] = token;
  return TOMBOLA_OK;
}

static tombola_status flat_logits(void *context, const tombola_forward *call,
                                  tombola_error *error) {
  (void)context, (void)error;
  memset(call->logits, 0, sizeof(float) * VOCAB * call->rows);
  return TOMBOLA_OK;
}

/* Gives the loop's status and text, for a constraint that always forbids token 0. */
static tombola_status run_without_0(const tb_fixture *fixture, const tombola_settings *settings,
                                    tb_text *text, tombola_error *error) {
  grammar matcher = {0};
  tombola_speculation speculation = tb_toy_speculation(settings, &target, &target, text);
  speculation.target.forward = speculation.drafter.forward = flat_logits;
  speculation.constraint =
      (tombola_constraint){allow_all_but_0, advance_unless_0, roll_back, &matcher};
  return tombola_speculate(fixture->handle, &speculation, NULL, error);
}

static void an_ignored_stop_token_closes_no_round(const tb_fixture *fixture) {
  for (int rule = 0; rule < 3; rule++) {
    tombola_settings settings = settings_for((tombola_rule)rule, 30);
    settings.ignore_stop_tokens = true;
    settings.forced_tokens = settings.stop_tokens;
    tb_text text;
    tb_assert_ok(run_without_0(fixture, &settings, &text, NULL));
    assert_true(text.count == 30 && text.ids[0] == STOP);
  }
}

static void a_forced_token_that_the_constraint_forbids_is_named(const tb_fixture *fixture) {
  static const int32_t forced[] = {1, 0};
  /* With two tokens at most, the second is no draft. */
  for (int turn = 0; turn < 6; turn++) {
    tombola_settings settings = settings_for((tombola_rule)(turn / 2), turn % 2 ? 2 : 30);
    settings.forced_tokens = (tombola_tokens){forced, 2};
    tb_text text;
    tombola_error error;
    tb_assert_status(run_without_0(fixture, &settings, &text, &error), TOMBOLA_INVALID_ARGUMENT);
    tb_assert_contains(error.message, "forces token 0, which the constraint forbids");
    assert_int_equal(text.count, 1);
  }
}

static double chance_of_next(tombola_tokens output, int32_t token) {
  if (output.count && output.ids[output.count - 1] == STOP) return token < 0;
  if (token < 0) return 0;
  float logits[VOCAB];
  masked_logits(output, logits);
  double total = 0;
  for (int i = 0; i < VOCAB; i++) total += exp((double)logits[i]);
  return exp((double)logits[token]) / total;
}

static double chance_of(int32_t number) {
  int32_t ids[LENGTH];
  tombola_tokens output = {ids, 0};
  double chance = 1;
  for (int32_t unit = OUTPUTS / BASE; unit && chance > 0; unit /= BASE) {
    const int32_t token = number / unit % BASE - 1;
    chance *= chance_of_next(output, token);
    if (token >= 0) ids[output.count++] = token;
  }
  return chance;
}

/* A drafter that ignores the masks has drafts that are forbidden, which is the case at risk. */
static void every_rule_keeps_the_masked_targets_distribution(const tb_fixture *fixture) {
  enum { TEXTS = 20000 };
  double probabilities[OUTPUTS];
  for (int32_t number = 0; number < OUTPUTS; number++) probabilities[number] = chance_of(number);
  int32_t *numbers = TB_NEW(fixture->arena, int32_t, TEXTS);
  grammar matcher = {0};
  for (int turn = 0; turn < 6; turn++) {
    tombola_settings settings = settings_for((tombola_rule)(turn / 2), LENGTH);
    settings.draft_unconstrained = turn % 2;
    tb_toy_model drafter = {TB_BAD_DRAFTER, VOCAB};
    for (size_t i = 0; i < TEXTS; i++) {
      tb_text text;
      settings.seed = tb_random_word(fixture->random);
      tombola_speculation speculation = tb_toy_speculation(&settings, &target, &drafter, &text);
      speculation.constraint = constraint_of(&matcher);
      tb_assert_ok(tombola_speculate(fixture->handle, &speculation, NULL, NULL));
      numbers[i] = 0;
      for (size_t at = 0; at < LENGTH; at++)
        numbers[i] = numbers[i] * BASE + (at < text.count ? text.ids[at] + 1 : 0);
    }
    const double found = tb_deviation(numbers, TEXTS, probabilities, OUTPUTS, fixture->arena);
    if (!(found < TB_FITS)) fail_msg("case %d: %.1f deviations", turn, found);
  }
}

static tombola_status stop_at_once(void *context, const tombola_emitted *emitted,
                                   tombola_error *error) {
  (void)error;
  *(tb_text *)context = (tb_text){{emitted->token}, 1};
  return TOMBOLA_FINISHED;
}

static void a_stopped_loop_leaves_the_constraint_after_its_tokens(const tb_fixture *fixture) {
  grammar matcher = {0};
  tombola_settings settings = settings_for(TOMBOLA_RULE_BLOCK, 30);
  for (settings.seed = 0; settings.seed < 20; settings.seed++) {
    tb_text text;
    tombola_speculation speculation = tb_toy_speculation(&settings, &target, &target, &text);
    speculation.constraint = constraint_of(&matcher);
    speculation.on_token = stop_at_once;
    tb_assert_ok(tombola_speculate(fixture->handle, &speculation, NULL, NULL));
    tb_assert_same_text(&matcher.text, &text);
  }
  assert_true(matcher.rolled_back > 0);
}

static void a_failing_or_partial_constraint_is_named(const tb_fixture *fixture) {
  const tombola_settings settings = settings_for(TOMBOLA_RULE_BLOCK, 30);
  tb_toy_model drafter = {TB_BAD_DRAFTER, VOCAB};
  tb_text text;
  tombola_error error;
  tombola_speculation speculation = tb_toy_speculation(&settings, &target, &drafter, &text);
  grammar matcher = {0};
  speculation.constraint = constraint_of(&matcher);
  tb_assert_ok(tombola_speculate(fixture->handle, &speculation, NULL, NULL));
  for (matcher.failing_call = matcher.calls; matcher.failing_call; matcher.failing_call--) {
    speculation.constraint = constraint_of(&matcher);
    text.count = 0;
    tb_assert_refused(tombola_speculate(fixture->handle, &speculation, NULL, &error),
                      TOMBOLA_BAD_FILE, &error, "constraint.");
    assert_int_equal(matcher.calls, matcher.failing_call);
  }
  speculation.constraint.roll_back = NULL;
  tb_assert_refused(tombola_speculate(fixture->handle, &speculation, NULL, &error),
                    TOMBOLA_INVALID_ARGUMENT, &error, "needs all of");
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(under_match_the_text_is_that_of_masked_plain_decoding),
      TB_TEST(an_ignored_stop_token_closes_no_round),
      TB_TEST(a_forced_token_that_the_constraint_forbids_is_named),
      TB_TEST(every_rule_keeps_the_masked_targets_distribution),
      TB_TEST(a_stopped_loop_leaves_the_constraint_after_its_tokens),
      TB_TEST(a_failing_or_partial_constraint_is_named),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
