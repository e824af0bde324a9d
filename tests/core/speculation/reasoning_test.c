/* Forced tokens, thinking budgets, loops, and tries that wait for the thinking: examples worked by
 * hand, and whole texts with and without drafts. The conformance suites have the random rows. */
#include "tests/core/speculation/models.h"
#include "tests/core/speculation/rounds.h"
#include "tests/support/reference.h"
#include "tests/support/reference_history.h"

enum { VOCAB = 8, OPEN = 5, CLOSE = 6, SORRY = 7 };

/* Token 0 is the greedy choice, then 1, and so on. */
static const float falling[VOCAB] = {0, -1, -2, -3, -4, -5, -6, -7};

static tb_test_case thinker(void) {
  static const int32_t open[] = {OPEN}, close[] = {CLOSE, 4};
  tb_test_case test_case = tb_case_of(falling, VOCAB);
  test_case.settings.temperature = 0;
  test_case.settings.thinking_start = (tombola_tokens){open, 1};
  test_case.settings.thinking_end = (tombola_tokens){close, 2};
  return test_case;
}

/* Draws these tokens from the case's state, and gives the last one's finish. */
static tombola_finish assert_draws(const tb_fixture *fixture, tb_test_case test_case,
                                   tombola_tokens expected) {
  tb_add_sequence(fixture->handle, 0, &test_case);
  tombola_finish finish = TOMBOLA_FINISH_RUNNING;
  for (size_t i = 0; i < expected.count; i++) {
    const tb_answer stateless = tb_checked_answer(fixture, &test_case);
    const tb_answer answer = tb_run_sequence_case(fixture->handle, 0, &test_case, fixture->arena);
    assert_true(tb_answers_agree(&stateless, &answer));
    assert_int_equal(answer.token, expected.ids[i]);
    test_case.output = tb_joined(test_case.output, TB_TOKENS(answer.token), fixture->arena);
    finish = answer.finish;
  }
  tb_assert_ok(tombola_apply(fixture->handle, &(tombola_change){.kind = TOMBOLA_DROP}, NULL));
  return finish;
}

static void a_forced_token_beats_bans_and_reports_its_logprob(const tb_fixture *fixture) {
  tb_test_case test_case = tb_case_of(falling, VOCAB);
  test_case.settings.temperature = 0;
  test_case.settings.forced_tokens = test_case.settings.banned_tokens = TB_TOKENS(3, 0);
  test_case.settings.logprobs = 0;
  test_case.masks = (tombola_masks){(const int32_t[]){5}, 1, 1, 0, TOMBOLA_HOST};
  assert_draws(fixture, test_case, TB_TOKENS(3, 0, 2));
  const tb_answer first = tb_checked_answer(fixture, &test_case);
  tb_assert_near(first.logprob, -3 - log((1 - exp(-VOCAB)) / (1 - exp(-1))), 1e-5);
  assert_int_equal(first.rank, 4);
}

static void a_spent_budget_forces_the_message_and_the_end(const tb_fixture *fixture) {
  tb_test_case test_case = thinker();
  test_case.settings.thinking_budget = 3;
  test_case.settings.thinking_message = test_case.settings.banned_tokens = TB_TOKENS(SORRY, SORRY);
  assert_draws(fixture, test_case, TB_TOKENS(0, 0, 0, 0, 0));
  test_case.prompt = TB_TOKENS(1, OPEN, OPEN);
  assert_draws(fixture, test_case, TB_TOKENS(0, 0, SORRY, SORRY, CLOSE, 4, 0));
  test_case.output = TB_TOKENS(2, SORRY);
  assert_draws(fixture, test_case, TB_TOKENS(SORRY, CLOSE, 4, 0));
  test_case.output = TB_TOKENS(2, 2, 2, 2, CLOSE, 4, 1, OPEN);
  assert_draws(fixture, test_case, TB_TOKENS(0, 0, 0, SORRY));
}

static void a_loop_ends_the_thinking_and_then_the_sequence(const tb_fixture *fixture) {
  tb_test_case test_case = thinker();
  test_case.settings.loop_period = 2;
  test_case.settings.loop_count = 3;
  test_case.prompt = TB_TOKENS(OPEN, 0, 0); /* A loop lies within the output. */
  assert_int_equal(assert_draws(fixture, test_case, TB_TOKENS(0, 0, 0, CLOSE, 4, 0, 0, 0)),
                   TOMBOLA_FINISH_LOOP);
  test_case.output = TB_TOKENS(1, 2, 1, 2, 1, 2, 3);
  assert_draws(fixture, test_case, TB_TOKENS(CLOSE, 4));
  test_case.output = TB_TOKENS(1, 2, 3, 1, 2, 3, 1, 2, 3);
  assert_draws(fixture, test_case, TB_TOKENS(0));
}

/* ---- Tries ---- */

static void put_trie(const tb_fixture *fixture) {
  static const int32_t items[] = {2, 3, 2, 1, 3, 3};
  const tombola_state state = {.trie = "items"};
  const tb_round_cases cases = {{.row_count = 1, .states = &state}, &(tb_item_list){items, 3, 2}};
  tb_put_tries(fixture->handle, &cases);
}

/* A bit for each token that the sequence may draw next; 0 if it has ended. */
static uint32_t allowed_next(const tb_fixture *fixture, uint64_t sequence) {
  tb_test_case test_case = tb_case_of(falling, VOCAB);
  test_case.kind = TOMBOLA_SCORE_ALL;
  const tb_answer answer =
      tb_run_sequence_case(fixture->handle, sequence, &test_case, fixture->arena);
  uint32_t bits = 0;
  for (uint32_t token = 0; token < VOCAB; token++)
    bits |= (uint32_t)(answer.scores[token] > -INFINITY) << token;
  return bits;
}

static void a_trie_waits_for_the_end_of_the_thinking(const tb_fixture *fixture) {
  enum { ROOT = 1 << 2 | 1 << 3, ANY = 0xff };
  tombola *handle = fixture->handle;
  tombola_error error;
  tombola_settings settings = thinker().settings;
  settings.temperature = 1;
  settings.logprobs_mode = TOMBOLA_LOGPROBS_PROCESSED;
  settings.thinking_start = TB_TOKENS(OPEN, 0);
  put_trie(fixture);
  tombola_change change = {TOMBOLA_ADD, .state = {&settings, .trie = "items"}};
  tb_assert_ok(tombola_apply(handle, &change, NULL));
  const int32_t text[] = {OPEN, 0, 7, CLOSE, 4, 2, 1};
  const uint32_t allowed[] = {ROOT | 1 << OPEN, 1, ANY, ANY, ANY, ROOT, 1 << 1 | 1 << 3, 0};
  for (uint32_t length = 0; length <= TB_COUNT(text); length++) {
    assert_int_equal(allowed_next(fixture, 0), allowed[length]);
    /* As a failover adds it again. */
    change = (tombola_change){TOMBOLA_ADD, 1 + length,
                              .state = {&settings, .output = {text, length}, .trie = "items"}};
    tb_assert_ok(tombola_apply(handle, &change, NULL));
    assert_int_equal(allowed_next(fixture, 1 + length), allowed[length]);
    change = (tombola_change){TOMBOLA_APPEND, .state.output = {text + length, 1}};
    if (length < TB_COUNT(text)) tb_assert_ok(tombola_apply(handle, &change, NULL));
  }
  tb_assert_refused(tombola_apply(handle, &(tombola_change){.kind = TOMBOLA_UPDATE}, &error),
                    TOMBOLA_INVALID_ARGUMENT, &error, "token 5, at position 0, leads to no item");
  for (uint32_t length = TB_COUNT(text); length--;) {
    change = (tombola_change){TOMBOLA_TRUNCATE, .position = length};
    tb_assert_ok(tombola_apply(handle, &change, NULL));
    assert_int_equal(allowed_next(fixture, 0), allowed[length]);
  }
  change = (tombola_change){TOMBOLA_APPEND, .state.output = TB_TOKENS(OPEN, 0, CLOSE, 4, 2, 2)};
  tb_assert_refused(tombola_apply(handle, &change, &error), TOMBOLA_INVALID_ARGUMENT, &error,
                    "token 2, at position 5, leads to no item");

  settings.forced_tokens = TB_TOKENS(1);
  change = (tombola_change){TOMBOLA_UPDATE, .state.settings = &settings};
  tb_assert_ok(tombola_apply(handle, &change, NULL));
  const tb_test_case row = tb_case_of(falling, VOCAB);
  const tb_answer forced = tb_run_sequence_case(handle, 0, &row, fixture->arena);
  tb_assert_status(forced.status, TOMBOLA_INVALID_ARGUMENT);
  tb_assert_contains(forced.error.message, "forced_tokens: token 1");
}

/* ---- Whole texts ---- */

static tb_text speculated(const tb_fixture *fixture, const tombola_settings *settings,
                          const char *trie, uint32_t drafts) {
  tb_toy_model target = {TB_THE_TARGET, VOCAB}, drafter = {TB_GOOD_DRAFTER, VOCAB};
  tb_text text;
  tombola_speculation speculation = tb_toy_speculation(settings, &target, &drafter, &text);
  speculation.state.trie = trie;
  speculation.max_drafts = drafts;
  const tombola_status status = tombola_speculate(fixture->handle, &speculation, NULL, NULL);
  /* The toy model gives one token of each row no chance, and that may be the forced one. */
  if (status) tb_assert_status(status, TOMBOLA_NOTHING_LEFT);
  if (status) text.count = 0;
  return text;
}

static void under_match_a_budget_gives_the_text_of_plain_decoding(const tb_fixture *fixture) {
  const tb_toy_model target = {TB_THE_TARGET, VOCAB};
  tombola_settings settings = thinker().settings;
  settings.temperature = 1;
  settings.thinking_budget = 4;
  settings.thinking_message = TB_TOKENS(SORRY);
  settings.loop_period = 2;
  settings.dry_multiplier = 0.8;
  settings.max_tokens = 24;
  int forced = 0;
  for (settings.seed = 0; settings.seed < 200; settings.seed++) {
    settings.draft_unconstrained = settings.seed % 2;
    const tb_text text = speculated(fixture, &settings, NULL, 1 + settings.seed % 5);
    const tb_text plain = tb_plain_text(fixture->handle, &settings, &target, fixture->arena);
    tb_assert_same_text(&text, &plain);
    for (size_t i = 0; i < text.count; i++)
      forced +=
          tb_reference_forced(&settings, (tombola_tokens){0}, (tombola_tokens){text.ids, i}) >= 0;
  }
  assert_true(forced > 100);
}

static void every_rule_thinks_within_its_budget_and_then_names_an_item(const tb_fixture *fixture) {
  tombola_settings settings = thinker().settings;
  settings.temperature = 1;
  settings.forced_tokens = settings.thinking_start;
  settings.thinking_budget = 6;
  put_trie(fixture);
  int texts = 0;
  for (settings.seed = 0; settings.seed < 150; settings.seed++) {
    settings.rule = (tombola_rule)(settings.seed % 3);
    settings.draft_unconstrained = settings.seed % 2;
    const tb_text text = speculated(fixture, &settings, "items", 5);
    if (!text.count) continue;
    const int32_t *end = text.ids + text.count, item = 10 * end[-2] + end[-1];
    assert_true(text.count <= 1 + 6 + 2 + 2 && end[-4] == CLOSE && end[-3] == 4);
    assert_true(item == 23 || item == 21 || item == 33);
    texts++;
  }
  assert_true(texts > 50);
}

/* ---- Refusals ---- */

static void bad_values_are_refused_by_name(const tb_fixture *fixture) {
  static const char *const cases[][5] = {
      {"sequence_bias: the bias of entry 1", "sequence_bias", "1:2;3,4:nan"},
      {"thinking_start needs thinking_end", "thinking_start", "1"},
      {"thinking_end needs thinking_start", "thinking_end", "1"},
      {"thinking_budget needs", "thinking_budget", "0"},
      {"thinking_message needs", "thinking_message", "1"},
      {"cannot use dry_multiplier", "beam_width", "2", "dry_multiplier", "1"},
      {"cannot use loop_period", "beam_width", "2", "loop_period", "1"},
      {"cannot use no_repeat_ngram_window", "beam_width", "2", "no_repeat_ngram_window", "9"}};
  tombola_error error;
  for (size_t i = 0; i < TB_COUNT(cases); i++) {
    tombola_settings settings = tombola_default_settings();
    tombola_status status = tombola_settings_set(&settings, cases[i][1], cases[i][2], &error);
    if (cases[i][3]) tb_assert_ok(tombola_settings_set(&settings, cases[i][3], cases[i][4], NULL));
    if (!status) status = tombola_settings_check(&settings, &error);
    tombola_settings_free(&settings);
    tb_assert_status(status, TOMBOLA_INVALID_ARGUMENT);
    tb_assert_contains(error.message, cases[i][0]);
  }
  tombola_settings settings = thinker().settings;
  const tombola_tokens too_long = {TB_NEW(fixture->arena, int32_t, 65), 65};
  settings.temperature = settings.beam_width = 1;
  tb_assert_refused(tombola_settings_check(&settings, &error), TOMBOLA_INVALID_ARGUMENT, &error,
                    "cannot use thinking_start");
  settings.thinking_end = too_long;
  tb_assert_refused(tombola_settings_check(&settings, &error), TOMBOLA_INVALID_ARGUMENT, &error,
                    "thinking_end has 65 tokens");
  settings.dry_breakers = (tombola_phrases){&too_long, 1};
  tb_assert_refused(tombola_settings_check(&settings, &error), TOMBOLA_INVALID_ARGUMENT, &error,
                    "dry_breakers has 65 tokens");
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(a_forced_token_beats_bans_and_reports_its_logprob),
      TB_TEST(a_spent_budget_forces_the_message_and_the_end),
      TB_TEST(a_loop_ends_the_thinking_and_then_the_sequence),
      TB_TEST(a_trie_waits_for_the_end_of_the_thinking),
      TB_TEST(under_match_a_budget_gives_the_text_of_plain_decoding),
      TB_TEST(every_rule_thinks_within_its_budget_and_then_names_an_item),
      TB_TEST(bad_values_are_refused_by_name),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
