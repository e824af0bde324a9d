/* Stops, seeds and refused changes, each on a case small enough to work out by eye. */
#include "tests/support/batch.h"
#include "tests/support/testing.h"

enum { VOCAB = 4, ID = 9 };

static const float flat[VOCAB] = {0};

static tb_test_case greedy(void) {
  tb_test_case test_case = tb_case_of(flat, VOCAB);
  test_case.settings.temperature = 0;
  return test_case;
}

/* Offers logits that like `liked` best and then the lower ids. */
#define assert_next(fixture, liked, expected_token, expected_finish)                         \
  do {                                                                                       \
    float logits[VOCAB] = {0};                                                               \
    logits[liked] = 1;                                                                       \
    int32_t token;                                                                           \
    tombola_finish finish;                                                                   \
    tb_assert_ok(tombola_next((fixture)->handle, ID, logits, VOCAB, &token, &finish, NULL)); \
    assert_int_equal(token, expected_token);                                                 \
    assert_int_equal(finish, expected_finish);                                               \
  } while (0)

#define APPLY(fixture, error, ...) \
  tombola_apply((fixture)->handle, &(const tombola_change){.sequence = ID, __VA_ARGS__}, error)

static void a_stop_token_is_returned_and_later_rows_are_finished(const tb_fixture *fixture) {
  tb_test_case test_case = greedy();
  test_case.settings.stop_tokens = TB_TOKENS(3, 2);
  test_case.prompt = TB_TOKENS(2);
  tb_add_sequence(fixture->handle, ID, &test_case);
  assert_next(fixture, 1, 1, TOMBOLA_FINISH_RUNNING);
  assert_next(fixture, 2, 2, TOMBOLA_FINISH_STOP_TOKEN);
  assert_next(fixture, 1, -1, TOMBOLA_FINISH_STOP_TOKEN);
  tb_assert_status(tb_run_sequence_case(fixture->handle, ID, &test_case, fixture->arena).status,
                   TOMBOLA_FINISHED);
}

static void a_stop_token_is_forbidden_within_min_tokens(const tb_fixture *fixture) {
  tb_test_case test_case = greedy();
  test_case.settings.stop_tokens = TB_TOKENS(2);
  test_case.settings.min_tokens = 2;
  tb_add_sequence(fixture->handle, ID, &test_case);
  assert_next(fixture, 2, 0, TOMBOLA_FINISH_RUNNING);
  assert_next(fixture, 2, 0, TOMBOLA_FINISH_RUNNING);
  assert_next(fixture, 2, 2, TOMBOLA_FINISH_STOP_TOKEN);
}

static void a_stop_sequence_lies_in_the_output_and_ends_past_min_tokens(const tb_fixture *fixture) {
  const tombola_tokens phrase = TB_TOKENS(1, 1);
  tb_test_case test_case = greedy();
  test_case.settings.stop_sequences = (tombola_phrases){&phrase, 1};
  test_case.prompt = TB_TOKENS(1);
  for (int32_t least = 0; least < 4; least++) {
    test_case.settings.min_tokens = least;
    tb_add_sequence(fixture->handle, ID, &test_case);
    for (int32_t i = 0; i < least || i < 1; i++) assert_next(fixture, 1, 1, TOMBOLA_FINISH_RUNNING);
    assert_next(fixture, 1, 1, TOMBOLA_FINISH_STOP_SEQUENCE);
    tb_assert_ok(APPLY(fixture, NULL, .kind = TOMBOLA_DROP));
  }
}

static void bad_words_and_repeats_reach_back_into_the_prompt(const tb_fixture *fixture) {
  const tombola_tokens word = TB_TOKENS(2, 3);
  tb_test_case test_case = greedy();
  test_case.settings.bad_words = (tombola_phrases){&word, 1};
  test_case.settings.no_repeat_ngram = 2;
  test_case.prompt = TB_TOKENS(0, 1, 2);
  tb_add_sequence(fixture->handle, ID, &test_case);
  assert_next(fixture, 3, 0, TOMBOLA_FINISH_RUNNING);
  assert_next(fixture, 1, 0, TOMBOLA_FINISH_RUNNING);
  assert_next(fixture, 1, 2, TOMBOLA_FINISH_RUNNING);
}

static void max_tokens_counts_earlier_output_and_changes_can_reopen_a_sequence(
    const tb_fixture *fixture) {
  tb_test_case test_case = greedy();
  test_case.settings.max_tokens = 2;
  test_case.prompt = TB_TOKENS(0, 0, 0);
  test_case.output = TB_TOKENS(0);
  tb_add_sequence(fixture->handle, ID, &test_case);
  assert_next(fixture, 1, 1, TOMBOLA_FINISH_MAX_TOKENS);
  tb_assert_ok(APPLY(fixture, NULL, .kind = TOMBOLA_TRUNCATE, .position = 0));
  assert_next(fixture, 1, 1, TOMBOLA_FINISH_RUNNING);
  tb_assert_ok(APPLY(fixture, NULL, .kind = TOMBOLA_APPEND, .state.output = TB_TOKENS(3)));
  assert_next(fixture, 1, -1, TOMBOLA_FINISH_MAX_TOKENS);
  test_case.settings.max_tokens = 3;
  tb_assert_ok(APPLY(fixture, NULL, .kind = TOMBOLA_UPDATE, .state.settings = &test_case.settings));
  assert_next(fixture, 1, 1, TOMBOLA_FINISH_MAX_TOKENS);
}

static void max_tokens_0_ends_a_sequence_before_it_draws(const tb_fixture *fixture) {
  tb_test_case test_case = greedy();
  test_case.settings.max_tokens = 0;
  tb_add_sequence(fixture->handle, ID, &test_case);
  assert_next(fixture, 1, -1, TOMBOLA_FINISH_MAX_TOKENS);
}

static uint64_t seed_in_use(const tb_fixture *fixture) {
  tombola_step step = tb_step_over(flat, VOCAB, 1, fixture->arena);
  step.sequences = (const uint64_t[]){ID};
  const tombola_results results = tb_results_for(&step, fixture->arena);
  tb_assert_ok(tombola_run(fixture->handle, &step, &results, NULL));
  return results.seeds[0];
}

static void a_picked_seed_lasts_until_an_update_gives_one(const tb_fixture *fixture) {
  tb_assert_ok(APPLY(fixture, NULL, .kind = TOMBOLA_ADD));
  const uint64_t picked = seed_in_use(fixture);
  tombola_settings settings = tombola_default_settings();
  tb_assert_ok(APPLY(fixture, NULL, .kind = TOMBOLA_UPDATE, .state.settings = &settings));
  assert_int_equal(seed_in_use(fixture), picked);
  settings.seed_is_literal = true;
  tb_assert_ok(APPLY(fixture, NULL, .kind = TOMBOLA_UPDATE, .state.settings = &settings));
  assert_int_equal(seed_in_use(fixture), UINT64_MAX);
  tb_assert_ok(APPLY(fixture, NULL, .kind = TOMBOLA_UPDATE));
  assert_int_equal(seed_in_use(fixture), UINT64_MAX);
}

static void a_sequence_keeps_its_own_copy_of_its_lists(const tb_fixture *fixture) {
  tb_test_case test_case = greedy();
  tb_assert_ok(tombola_settings_set(&test_case.settings, "banned_tokens", "0", NULL));
  int32_t word[] = {1};
  test_case.settings.bad_words = (tombola_phrases){&(const tombola_tokens){word, 1}, 1};
  tb_add_sequence(fixture->handle, ID, &test_case);
  tombola_settings_free(&test_case.settings);
  word[0] = 2;
  assert_next(fixture, 1, 2, TOMBOLA_FINISH_RUNNING);
}

static void a_refused_change_names_its_cause_and_changes_nothing(const tb_fixture *fixture) {
  tb_test_case test_case = greedy();
  test_case.settings.max_tokens = 2;
  test_case.output = TB_TOKENS(0);
  tb_add_sequence(fixture->handle, ID, &test_case);
  tombola_settings bad = tombola_default_settings();
  bad.top_p = 2;
  const struct {
    tombola_change change;
    tombola_status status;
    const char *cause;
  } cases[] = {
      {{.kind = TOMBOLA_ADD, .sequence = ID}, TOMBOLA_INVALID_ARGUMENT, "already exists"},
      {{.kind = TOMBOLA_ADD, .state.settings = &bad}, TOMBOLA_INVALID_ARGUMENT, "top_p"},
      {{.kind = TOMBOLA_UPDATE, .sequence = ID, .state.settings = &bad},
       TOMBOLA_INVALID_ARGUMENT,
       "top_p"},
      {{.kind = TOMBOLA_APPEND, .sequence = ID, .state.output = TB_TOKENS(1, -5)},
       TOMBOLA_INVALID_ARGUMENT,
       "-5"},
      {{.kind = TOMBOLA_TRUNCATE, .sequence = ID, .position = 2}, TOMBOLA_WRONG_POSITION, "only 1"},
      {{.kind = TOMBOLA_FORK, .source = ID}, TOMBOLA_INVALID_ARGUMENT, "sample_index"},
      {{.kind = TOMBOLA_FORK, .sequence = ID, .source = ID, .state.sample_index = 1},
       TOMBOLA_INVALID_ARGUMENT,
       "already exists"},
      {{TOMBOLA_FORK, .source = ID, .state = {&test_case.settings, .sample_index = 1}},
       TOMBOLA_INVALID_ARGUMENT,
       "takes no settings"},
      {{TOMBOLA_APPEND, ID, .state.prompt = TB_TOKENS(1)}, TOMBOLA_INVALID_ARGUMENT, "no prompt"},
      {{TOMBOLA_TRUNCATE, ID, .state.output = TB_TOKENS(1)}, TOMBOLA_INVALID_ARGUMENT, "no output"},
      {{TOMBOLA_UPDATE, ID, .state.sample_index = 1}, TOMBOLA_INVALID_ARGUMENT, "no sample_index"},
      {{TOMBOLA_UPDATE, ID, .state.trie = "shop"}, TOMBOLA_INVALID_ARGUMENT, "no trie"},
      {{TOMBOLA_UPDATE, ID, .state.excluded = {(const char *[]){"lamp"}, 1}},
       TOMBOLA_INVALID_ARGUMENT,
       "no excluded"},
      {{.kind = TOMBOLA_FORK, .source = 5}, TOMBOLA_UNKNOWN_SEQUENCE, "sequence 5"},
      {{.kind = TOMBOLA_DROP}, TOMBOLA_UNKNOWN_SEQUENCE, "sequence 0"},
      // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the mistake under test
      {{.sequence = ID}, TOMBOLA_INVALID_ARGUMENT, "no kind of change"},
  };
  for (size_t i = 0; i < TB_COUNT(cases); i++) {
    tombola_error error;
    tb_assert_refused(tombola_apply(fixture->handle, &cases[i].change, &error), cases[i].status,
                      &error, cases[i].cause);
  }
  assert_next(fixture, 3, 3, TOMBOLA_FINISH_MAX_TOKENS);
}

static void a_token_outside_the_vocabulary_fails_rows_until_it_is_truncated(
    const tb_fixture *fixture) {
  tb_test_case test_case = greedy();
  test_case.settings.repetition_penalty = 2;
  tb_add_sequence(fixture->handle, ID, &test_case);
  tb_assert_ok(APPLY(fixture, NULL, .kind = TOMBOLA_APPEND, .state.output = TB_TOKENS(0, VOCAB)));
  const tb_answer answer = tb_run_sequence_case(fixture->handle, ID, &test_case, fixture->arena);
  tb_assert_status(answer.status, TOMBOLA_INVALID_ARGUMENT);
  tb_assert_contains(answer.error.message, "token 4");
  tb_assert_ok(APPLY(fixture, NULL, .kind = TOMBOLA_TRUNCATE, .position = 1));
  assert_next(fixture, 3, 3, TOMBOLA_FINISH_RUNNING);
}

static void thousands_of_sequences_keep_their_ids_through_drops(const tb_fixture *fixture) {
  enum { COUNT = 3000 };
  tb_test_case test_case = greedy();
  int32_t allowed;
  test_case.settings.allowed_tokens = (tombola_tokens){&allowed, 1};
  for (uint64_t i = 0; i < COUNT; i++) {
    allowed = (int32_t)(i % VOCAB);
    tb_add_sequence(fixture->handle, i << 32, &test_case);
  }
  for (uint64_t i = 0; i < COUNT; i += 3) {
    const tombola_change drop = {.kind = TOMBOLA_DROP, .sequence = i << 32};
    tb_assert_ok(tombola_apply(fixture->handle, &drop, NULL));
  }
  for (uint64_t i = 0; i < COUNT; i++) {
    const tb_answer answer =
        tb_run_sequence_case(fixture->handle, i << 32, &test_case, fixture->arena);
    assert_int_equal(answer.token, i % 3 ? (int32_t)(i % VOCAB) : -1);
  }
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(a_stop_token_is_returned_and_later_rows_are_finished),
      TB_TEST(a_stop_token_is_forbidden_within_min_tokens),
      TB_TEST(a_stop_sequence_lies_in_the_output_and_ends_past_min_tokens),
      TB_TEST(bad_words_and_repeats_reach_back_into_the_prompt),
      TB_TEST(max_tokens_counts_earlier_output_and_changes_can_reopen_a_sequence),
      TB_TEST(max_tokens_0_ends_a_sequence_before_it_draws),
      TB_TEST(a_picked_seed_lasts_until_an_update_gives_one),
      TB_TEST(a_sequence_keeps_its_own_copy_of_its_lists),
      TB_TEST(a_refused_change_names_its_cause_and_changes_nothing),
      TB_TEST(a_token_outside_the_vocabulary_fails_rows_until_it_is_truncated),
      TB_TEST(thousands_of_sequences_keep_their_ids_through_drops),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
