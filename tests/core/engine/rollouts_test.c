/* What trainers ask for: the modes of logprobs, the entropy, kept sets, and scored continuations.
 */
#include <stdio.h>

#include "tests/support/generate.h"
#include "tests/support/reference.h"
#include "tests/support/testing.h"

static uint64_t case_count(void) { return tb_number_from_environment("TOMBOLA_CASES", 300); }

static const tombola_row_kind continues = TOMBOLA_SCORE_CONTINUATION;

/* ---- Known values ---- */

static double entropy_of(const double *weights, size_t count) {
  double total = 0, sum = 0;
  for (size_t i = 0; i < count; i++) total += weights[i];
  for (size_t i = 0; i < count; i++)
    if (weights[i] > 0) sum -= weights[i] / total * log(weights[i] / total);
  return sum;
}

static void each_mode_counts_what_it_says(const tb_fixture *fixture) {
  const float logits[] = {logf(5), logf(4), logf(3), logf(2), logf(1)};
  static const double weights[][5] = {[TOMBOLA_LOGPROBS_RAW] = {5, 4, 3, 2, 1},
                                      [TOMBOLA_LOGPROBS_MASKED] = {0, 4, 3, 2, 1},
                                      [TOMBOLA_LOGPROBS_TEMPERED] = {0, 16, 0, 4, 1},
                                      [TOMBOLA_LOGPROBS_PROCESSED] = {0, 16, 0, 4, 0}};
  tb_test_case test_case = tb_case_of(logits, 5);
  test_case.kind = TOMBOLA_SCORE_ALL;
  test_case.masks = (tombola_masks){(const int32_t[]){0x1e}, 1, 1, 0, TOMBOLA_HOST};
  tombola_settings *settings = &test_case.settings;
  settings->banned_tokens = TB_TOKENS(2);
  settings->temperature = 0.5;
  settings->top_k = 2;
  settings->entropy = true;
  settings->kept_tokens = 1;
  for (size_t mode = 0; mode < TB_COUNT(weights); mode++) {
    settings->logprobs_mode = (tombola_logprobs_mode)mode;
    const tb_answer answer = tb_checked_answer(fixture, &test_case);
    for (size_t token = 0; token < 5; token++)
      tb_assert_near(exp((double)answer.scores[token] - answer.scores[1]),
                     weights[mode][token] / weights[mode][1], 1e-5);
    tb_assert_near(answer.entropy, entropy_of(weights[mode], 5), 1e-5);
    assert_int_equal(answer.kept_count, 2);
    assert_int_equal(answer.kept_tokens[0], 1);
  }
}

static void the_entropy_of_a_whole_row_is_accurate(const tb_fixture *fixture) {
  enum { VOCAB = 20000 };
  const float *logits = tb_model_logits(fixture->random, VOCAB, fixture->arena);
  double *weights = TB_NEW(fixture->arena, double, VOCAB);
  tb_test_case test_case = tb_case_of(logits, VOCAB);
  test_case.settings.entropy = true;
  test_case.settings.logprobs_mode = TOMBOLA_LOGPROBS_TEMPERED;
  for (int doubling = 0; doubling < 4; doubling++) {
    const double temperature = test_case.settings.temperature = 0.5 * (1 << doubling);
    for (size_t i = 0; i < VOCAB; i++) weights[i] = exp(logits[i] / temperature);
    tb_assert_near(tb_checked_answer(fixture, &test_case).entropy, entropy_of(weights, VOCAB),
                   1e-5);
  }
}

static void a_sparse_row_has_no_raw_entropy(const tb_fixture *fixture) {
  tb_test_case test_case = tb_case_of((const float[]){1, -INFINITY, 2}, 3);
  test_case.sparse =
      &(tombola_sparse_row){(const int32_t[]){0, 2}, (const float[]){1, 2}, 2, true, 3, false};
  test_case.settings.entropy = true;
  test_case.settings.logprobs_mode = TOMBOLA_LOGPROBS_MASKED;
  const tb_answer refused = tb_run_case(fixture->handle, &test_case, fixture->arena);
  tb_assert_status(refused.status, TOMBOLA_INVALID_ARGUMENT);
  tb_assert_contains(refused.error.message, "raw entropy");
  test_case.masks = (tombola_masks){(const int32_t[]){7}, 1, 1, 0, TOMBOLA_HOST};
  tb_assert_ok(tb_checked_answer(fixture, &test_case).status);
}

/* ---- Replaying a kept set ---- */

static float replayed(const tb_fixture *fixture, tb_test_case replay, int32_t token) {
  replay.kind = TOMBOLA_SCORE;
  replay.score_tokens = (tombola_tokens){&token, 1};
  const tb_answer answer = tb_run_case(fixture->handle, &replay, fixture->arena);
  tb_assert_ok(answer.status);
  return answer.scores[0];
}

static void a_logprob_replayed_from_the_kept_set_is_the_rollouts(const tb_fixture *fixture) {
  uint64_t narrowed = 0;
  for (uint64_t turn = 0; turn < 3 * case_count(); turn++) {
    const uint32_t vocab_size = tb_up_to(fixture->random, 3000);
    tb_test_case rollout = tb_random_case(fixture->random, vocab_size, fixture->arena);
    rollout.kind = TOMBOLA_DRAW;
    rollout.settings.dynatemp_range = 0;
    rollout.settings.kept_tokens = INT32_MAX;
    const tb_answer drawn = tb_run_case(fixture->handle, &rollout, fixture->arena);
    if (drawn.status) continue;
    narrowed += drawn.kept_count > 1 && drawn.kept_count < vocab_size;

    /* The kept set stands in for every truncation, ban and mask. */
    tb_test_case replay = rollout;
    tb_turn_off_random_stages(&replay.settings);
    replay.settings.top_k = 0;
    replay.settings.min_p = 0;
    replay.settings.top_p = 1;
    replay.settings.stop_tokens = (tombola_tokens){0};
    replay.settings.logprobs_mode = TOMBOLA_LOGPROBS_TEMPERED;
    replay.masks = (tombola_masks){0};
    replay.settings.allowed_tokens = (tombola_tokens){drawn.kept_tokens, drawn.kept_count};
    const float by_list = replayed(fixture, replay, drawn.token);

    const uint32_t words = (vocab_size + 31) / 32;
    uint32_t *mask = TB_NEW(fixture->arena, uint32_t, words);
    for (uint32_t i = 0; i < drawn.kept_count; i++)
      mask[drawn.kept_tokens[i] / 32] |= 1U << drawn.kept_tokens[i] % 32;
    replay.settings.allowed_tokens = (tombola_tokens){0};
    replay.masks = (tombola_masks){(const int32_t *)mask, 1, words, 0, TOMBOLA_HOST};
    const float by_mask = replayed(fixture, replay, drawn.token);
    assert_memory_equal(&by_list, &drawn.kept_logprob, sizeof(float));
    assert_memory_equal(&by_mask, &drawn.kept_logprob, sizeof(float));
    tb_test_arena_free(fixture->arena);
  }
  assert_true(narrowed > case_count() / 2);
}

/* ---- Continuations ---- */

typedef struct text {
  tb_test_case start;
  tombola_tokens tokens;
  float *logits;
  tombola_masks masks;
} text;

static text random_text(const tb_fixture *fixture, uint32_t vocab_size, uint32_t length) {
  tb_random *random = fixture->random;
  text made = {.start = tb_random_case(random, vocab_size, fixture->arena),
               .logits = TB_NEW(fixture->arena, float, (size_t)length *vocab_size)};
  made.start.sparse = NULL;
  made.start.masks = (tombola_masks){0};
  made.start.kind = TOMBOLA_PEEK;
  for (size_t i = 0; i < (size_t)length * vocab_size; i++)
    made.logits[i] = (float)(3 * tb_bell(random));
  const tb_id_source source = {random, fixture->arena, vocab_size,
                               tb_favourites_of(made.logits, vocab_size, fixture->arena)};
  tb_random_adjustments(&source, &made.start.settings);
  if (tb_one_in(random, 2)) tb_random_history_rules(&source, &made.start.settings);
  if (tb_one_in(random, 4)) made.start.settings.no_repeat_ngram = 2 + (int32_t)tb_below(random, 2);
  made.tokens = tb_random_tokens(&source, length);
  if (!tb_one_in(random, 3)) return made;
  const uint32_t words = (vocab_size + 31) / 32;
  uint32_t *masks = TB_NEW(fixture->arena, uint32_t, (size_t)length *words);
  for (size_t i = 0; i < (size_t)length * words; i++) masks[i] = (uint32_t)tb_random_word(random);
  made.masks = (tombola_masks){(const int32_t *)masks, length, words, 0, TOMBOLA_HOST};
  return made;
}

/* What a draw of the token at this place would report, had nothing ended the sequence. */
static tb_answer expected_at(const text *given, uint32_t place, tb_test_arena *arena) {
  tb_test_case here = given->start;
  here.logits = given->logits + (size_t)place * here.vocab_size;
  here.output = tb_joined(here.output, (tombola_tokens){given->tokens.ids, place}, arena);
  here.masks = given->masks;
  if (here.masks.rows) here.masks.rows = place + 1;
  if (here.settings.logprobs < 0) here.settings.logprobs = 0;
  here.emitted = given->tokens.ids + place;
  here.never_ends = true;
  tb_answer answer = tb_reference(&here, arena);
  answer.finish = TOMBOLA_FINISH_RUNNING;
  return answer;
}

static tombola_step step_of(const text *given, const tombola_state *state) {
  return (tombola_step){
      .size = sizeof(tombola_step),
      .vocab_size = given->start.vocab_size,
      .logits = {given->logits, TOMBOLA_F32, (uint32_t)given->tokens.count, 0, TOMBOLA_HOST},
      .masks = given->masks,
      .row_count = 1,
      .kinds = &continues,
      .score_tokens = &given->tokens,
      .states = state,
      .state_count = state ? 1 : 0};
}

/* Tells whether the row was to succeed. */
static bool check_continuation(const text *given, const tombola_results *results,
                               tb_test_arena *arena) {
  for (uint32_t place = 0; place < given->tokens.count; place++) {
    const tb_answer expected = expected_at(given, place, arena);
    if (expected.status) {
      char where[32];
      (void)snprintf(where, sizeof where, "logits row %u: ", place);
      tb_assert_status(results->statuses[0], expected.status);
      tb_assert_contains(results->errors[0].message, where);
      return false;
    }
    if (results->statuses[0]) continue;
    const tb_answer actual = tb_answer_in(results, place);
    if (tb_answers_agree(&expected, &actual)) continue;
    tb_print_case(&given->start);
    fail_msg("at place %u of %zu", place, given->tokens.count);
  }
  tb_assert_ok(results->statuses[0]);
  assert_int_equal(results->token_counts[0], given->tokens.count);
  return true;
}

static void a_continuation_reports_what_each_draw_would(const tb_fixture *fixture) {
  tombola_results *results = tombola_results_new();
  uint64_t succeeded = 0;
  for (uint64_t turn = 0; turn < case_count(); turn++) {
    const uint32_t longest = turn % 40 ? 70 : 300;
    const uint32_t length = 1 + tb_below(fixture->random, turn % 4 ? 6 : longest);
    const text given = random_text(fixture, 8 + tb_up_to(fixture->random, 600), length);
    const tombola_state state = tb_state_of(&given.start);
    const bool is_stateful = tb_one_in(fixture->random, 2);
    tombola_step step = step_of(&given, is_stateful ? NULL : &state);
    if (is_stateful) {
      tb_add_sequence(fixture->handle, turn, &given.start);
      step.sequences = &turn;
    }
    /* The second time shows that the first has not moved the sequence. */
    for (int time = 0; time <= is_stateful; time++)
      (void)tombola_run(fixture->handle, &step, results, NULL);
    succeeded += check_continuation(&given, results, fixture->arena);
    tb_test_arena_free(fixture->arena);
  }
  assert_true(succeeded > case_count() / 2);
  tombola_results_free(results);
}

static void a_continuation_follows_its_trie_until_it_leaves_it(const tb_fixture *fixture) {
  enum { LENGTH = 40, VOCAB = 4 };
  int32_t items[2 * LENGTH] = {[2 * LENGTH - 5] = 1}, tokens[LENGTH] = {0};
  const tombola_trie_source source = {
      .size = sizeof source, .count = 2, .tokens = items, .length = LENGTH};
  tombola_trie *trie;
  tb_assert_ok(tombola_trie_build(&source, &trie, NULL));
  tb_assert_ok(tombola_put_trie(fixture->handle, "items", trie, NULL));
  tombola_trie_free(trie);
  text given = {tb_case_of(NULL, VOCAB), {tokens, LENGTH}, (float[LENGTH * VOCAB]){0}, {0}};
  given.start.settings.logprobs_mode = TOMBOLA_LOGPROBS_PROCESSED;
  tombola_state state = tb_state_of(&given.start);
  state.trie = "items";
  const tombola_step step = step_of(&given, &state);
  tombola_results *results = tombola_results_new();
  tb_assert_ok(tombola_run(fixture->handle, &step, results, NULL));
  for (size_t i = 0; i < LENGTH; i++)
    tb_assert_near(results->logprobs[i], i == LENGTH - 5 ? -log(2) : 0, 1e-6);
  tokens[15] = 2;
  tombola_error error;
  tb_assert_refused(tombola_run(fixture->handle, &step, results, &error), TOMBOLA_NOTHING_LEFT,
                    &error, "logits row 16: nothing left");
  tombola_results_free(results);
}

static void a_malformed_continuation_is_refused(const tb_fixture *fixture) {
  text given = {tb_case_of(NULL, 2), TB_TOKENS(0, 1, 0), (float[6]){0}, {0}};
  const tombola_step good = step_of(&given, NULL);
  tombola_step step = good;
  tombola *handle = fixture->handle;
  tombola_error error;
  step.logits.rows = 2;
  tb_assert_refused(tombola_run(handle, &step, NULL, &error), TOMBOLA_INVALID_ARGUMENT, &error,
                    "needs 3 logits rows");
  step.logits_counts = &(const uint32_t){2};
  tb_assert_refused(tombola_run(handle, &step, NULL, &error), TOMBOLA_INVALID_ARGUMENT, &error,
                    "as many logits rows, not 2");
  const tombola_results narrow = {sizeof narrow, .token_stride = 2, .logprobs = (float[2]){0}};
  tb_assert_refused(tombola_run(handle, &good, &narrow, &error), TOMBOLA_INVALID_ARGUMENT, &error,
                    "token_stride is 2");
  given.tokens = TB_TOKENS(0, 2, 0);
  tb_assert_refused(tombola_run(handle, &good, NULL, &error), TOMBOLA_INVALID_ARGUMENT, &error,
                    "score_tokens");
  given.tokens.count = 0;
  tb_assert_refused(tombola_run(handle, &good, NULL, &error), TOMBOLA_INVALID_ARGUMENT, &error,
                    "at least one");
  given.tokens.count = TOMBOLA_MAX_READS + 1;
  tb_assert_refused(tombola_run(handle, &good, NULL, &error), TOMBOLA_LIMIT_EXCEEDED, &error,
                    "score_tokens");
}

static void a_search_refuses_the_reports_by_name(const tb_fixture *fixture) {
  (void)fixture;
  tombola_settings settings = tombola_default_settings();
  tombola_error error;
  settings.beam_width = 2;
  settings.kept_tokens = 1;
  tb_assert_refused(tombola_settings_check(&settings, &error), TOMBOLA_INVALID_ARGUMENT, &error,
                    "cannot use kept_tokens");
  settings.entropy = true;
  tb_assert_refused(tombola_settings_check(&settings, &error), TOMBOLA_INVALID_ARGUMENT, &error,
                    "cannot use entropy");
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(each_mode_counts_what_it_says),
      TB_BACKEND_TEST(the_entropy_of_a_whole_row_is_accurate),
      TB_BACKEND_TEST(a_sparse_row_has_no_raw_entropy),
      TB_BACKEND_TEST(a_logprob_replayed_from_the_kept_set_is_the_rollouts),
      TB_BACKEND_TEST(a_continuation_reports_what_each_draw_would),
      TB_BACKEND_TEST(a_continuation_follows_its_trie_until_it_leaves_it),
      TB_TEST(a_malformed_continuation_is_refused),
      TB_TEST(a_search_refuses_the_reports_by_name),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
