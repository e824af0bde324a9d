/* What a step means: input that could be misread is refused, and ordinary input is not. */
#include "tests/support/batch.h"
#include "tests/support/testing.h"

static const float flat[64] = {0};

static tombola_settings greedy(void) {
  tombola_settings settings = tombola_default_settings();
  settings.temperature = 0;
  return settings;
}

static void a_mask_with_a_byte_or_a_word_for_each_token_is_refused(const tb_fixture *fixture) {
  const int32_t words[64] = {1 << 5};
  tb_test_case test_case = tb_case_of(flat, 64);
  for (uint32_t width = 1; width <= 64; width++) {
    test_case.masks = (tombola_masks){words, 1, width, 0, TOMBOLA_HOST};
    const tb_answer answer = tb_run_case(fixture->handle, &test_case, fixture->arena);
    assert_int_equal(answer.token, width < 16 ? 5 : -1);
    if (width >= 16) tb_assert_contains(answer.error.message, "pass 2 words");
  }
}

static void rows_that_forget_their_sequences_are_refused(const tb_fixture *fixture) {
  tombola_settings settings = greedy();
  settings.allowed_tokens = TB_TOKENS(3);
  tombola_step step = tb_step_over(flat, 64, 1, fixture->arena);
  step.changes = &(const tombola_change){TOMBOLA_ADD, 7, .state.settings = &settings};
  step.change_count = 1;
  const tombola_results results = tb_results_for(&step, fixture->arena);
  tombola_error error;
  tb_assert_refused(tombola_run(fixture->handle, &step, &results, &error), TOMBOLA_INVALID_ARGUMENT,
                    &error, "give sequences");
  step.sequences = &(const uint64_t){7};
  tb_assert_ok(tombola_run(fixture->handle, &step, &results, NULL));
  assert_int_equal(*results.tokens, 3);
}

static void a_change_is_refused_for_a_field_that_it_would_ignore(const tb_fixture *fixture) {
  tombola_error error;
  tombola_change change = {TOMBOLA_ADD, 2, .source = 1};
  tb_assert_refused(tombola_apply(fixture->handle, &change, &error), TOMBOLA_INVALID_ARGUMENT,
                    &error, "takes no source");
  change = (tombola_change){TOMBOLA_APPEND, 2, .position = 1};
  tb_assert_refused(tombola_apply(fixture->handle, &change, &error), TOMBOLA_INVALID_ARGUMENT,
                    &error, "takes no position");
}

static void without_a_row_count_each_logits_row_draws(const tb_fixture *fixture) {
  const float logits[] = {-INFINITY, 0, 0, -INFINITY};
  tombola_step step = {sizeof step, .vocab_size = 2, .logits = {logits, TOMBOLA_F32, .rows = 2},
                       .sparse = &(const tombola_sparse_row){TB_TOKENS(1).ids, flat, .count = 1},
                       .sparse_count = 1};
  for (int submits = 0; submits < 2; submits++) {
    int32_t tokens[3] = {-2, -2, -2};
    const tombola_results results = {sizeof results, .tokens = tokens};
    tb_assert_ok((submits ? tombola_submit : tombola_run)(fixture->handle, &step, &results, NULL));
    if (submits) tb_assert_ok(tombola_wait(fixture->handle, NULL));
    assert_true(tokens[0] == 1 && tokens[1] == 0 && tokens[2] == 1);
  }
  step.kinds = &(const tombola_row_kind){TOMBOLA_VERIFY};
  tombola_error error;
  tb_assert_refused(tombola_run(fixture->handle, &step, NULL, &error), TOMBOLA_INVALID_ARGUMENT,
                    &error, "no row_count");
}

static void rows_that_share_a_seed_add_their_number_to_the_sample_index(const tb_fixture *fixture) {
  enum { ROWS = 30 };
  tb_test_case test_case = tb_case_of(flat, 64);
  test_case.sample_index = 4;
  const tombola_state state = tb_state_of(&test_case);
  tombola_row_kind kinds[ROWS];
  for (uint32_t row = 0; row < ROWS; row++)
    kinds[row] = (tombola_row_kind[]){TOMBOLA_DRAW, TOMBOLA_PEEK, TOMBOLA_VERIFY}[row % 3];
  tombola_step step = tb_step_over(flat, 64, ROWS, fixture->arena);
  step.kinds = kinds;
  step.states = &state;
  step.state_count = 1;
  const tombola_results results = tb_results_for(&step, fixture->arena);
  for (int has_seeds = 0; has_seeds < 2; has_seeds++) {
    if (has_seeds) step.seeds = TB_NEW(fixture->arena, uint64_t, ROWS);
    tb_assert_ok(tombola_run(fixture->handle, &step, &results, NULL));
    for (uint32_t row = 0; row < ROWS; row++) {
      test_case.sample_index = has_seeds || kinds[row] == TOMBOLA_VERIFY ? 4 : 4 + row;
      assert_int_equal(results.tokens[row], tb_checked_answer(fixture, &test_case).token);
    }
  }
}

static void a_prompt_may_have_tokens_with_no_logit(const tb_fixture *fixture) {
  tb_test_case test_case = tb_case_of((const float[]){0, 3, 2.5F, 1}, 4);
  test_case.settings = greedy();
  test_case.prompt = TB_TOKENS(1, 4, 0);
  assert_int_equal(tb_checked_answer(fixture, &test_case).token, 1);
  test_case.settings.repetition_penalty = 1.5;
  assert_int_equal(tb_checked_answer(fixture, &test_case).token, 2);
  test_case.settings.no_repeat_ngram = 1;
  test_case.prompt = TB_TOKENS(4, INT32_MAX, 2, 4, 4, 900, 1);
  tb_add_sequence(fixture->handle, 1, &test_case);
  assert_int_equal(tb_run_sequence_case(fixture->handle, 1, &test_case, fixture->arena).token, 3);
  assert_int_equal(tb_run_sequence_case(fixture->handle, 1, &test_case, fixture->arena).token, 0);
}

static void drafts_end_at_their_padding(const tb_fixture *fixture) {
  const float logits[] = {9, 0, 0, 9, NAN, NAN, NAN, NAN, 0, 9};
  const tombola_settings settings = greedy();
  tombola_step step = {sizeof step,
                       .vocab_size = 2,
                       .logits = {logits, TOMBOLA_F32, .rows = 5},
                       .row_count = 2,
                       .kinds = (const tombola_row_kind[]){TOMBOLA_VERIFY, TOMBOLA_DRAW},
                       .drafts = (const tombola_drafts[2]){{.tokens = TB_TOKENS(0, -1, -1)}},
                       .states = &(const tombola_state){.settings = &settings},
                       .state_count = 1};
  int32_t tokens[2][2];
  const tombola_results results = {sizeof results, .token_stride = 2, .tokens = *tokens};
  tb_assert_ok(tombola_run(fixture->handle, &step, &results, NULL));
  assert_true(tokens[0][0] == 0 && tokens[0][1] == 1 && tokens[1][0] == 1);
}

static void a_wider_drafter_loses_its_last_columns(const tb_fixture *fixture) {
  const tombola_settings settings = greedy();
  const tombola_step step = {
      sizeof step,
      .vocab_size = 3,
      .draft_vocab_size = 5,
      .draft_logits = {(const float[]){0, 1, 0, 9, NAN}, TOMBOLA_F32, .rows = 1},
      .row_count = 1,
      .kinds = &(const tombola_row_kind){TOMBOLA_DRAFT},
      .states = &(const tombola_state){.settings = &settings},
      .state_count = 1};
  int32_t token;
  const tombola_results results = {sizeof results, .tokens = &token};
  tb_assert_ok(tombola_run(fixture->handle, &step, &results, NULL));
  assert_int_equal(token, 1);
}

static void a_stop_token_that_is_all_a_mask_leaves_comes_before_min_tokens(
    const tb_fixture *fixture) {
  tb_test_case test_case = tb_case_of((const float[]){0, 1, 9, 3}, 4);
  test_case.settings = greedy();
  test_case.settings.stop_tokens = TB_TOKENS(2);
  test_case.settings.min_tokens = 5;
  test_case.masks = (tombola_masks){(const int32_t[]){1 << 2 | 1 << 1}, 1, 1, 0, TOMBOLA_HOST};
  assert_int_equal(tb_checked_answer(fixture, &test_case).token, 1);
  test_case.settings.banned_tokens = TB_TOKENS(1);
  tb_add_sequence(fixture->handle, 1, &test_case);
  const tb_answer answer = tb_run_sequence_case(fixture->handle, 1, &test_case, fixture->arena);
  assert_true(answer.token == 2 && answer.finish == TOMBOLA_FINISH_STOP_TOKEN);
  tb_assert_status(tb_run_sequence_case(fixture->handle, 1, &test_case, fixture->arena).status,
                   TOMBOLA_FINISHED);

  test_case.masks = (tombola_masks){0};
  test_case.settings.allowed_tokens = TB_TOKENS(2);
  tb_assert_status(tb_checked_answer(fixture, &test_case).status, TOMBOLA_NOTHING_LEFT);
}

static void a_seed_of_minus_one_is_none(const tb_fixture *fixture) {
  (void)fixture;
  tombola_settings settings = tombola_default_settings();
  tb_assert_ok(tombola_settings_set(&settings, "seed", "18446744073709551615", NULL));
  assert_true(settings.seed_is_literal);
  tb_assert_ok(tombola_settings_set(&settings, "seed", "-1", NULL));
  assert_true(settings.seed == TOMBOLA_RANDOM_SEED && !settings.seed_is_literal);
}

static void a_token_may_be_banned_twice_by_its_bias(const tb_fixture *fixture) {
  tombola_bias biases[] = {{1, -INFINITY}, {0, 1}, {1, -INFINITY}};
  tb_test_case test_case = tb_case_of((const float[]){0, 9, 0}, 3);
  test_case.settings = greedy();
  test_case.settings.logit_bias = (tombola_biases){biases, 3};
  assert_int_equal(tb_checked_answer(fixture, &test_case).token, 0);
  biases[0].bias = 2;
  tb_assert_contains(tb_run_case(fixture->handle, &test_case, fixture->arena).error.message,
                     "twice");
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(a_mask_with_a_byte_or_a_word_for_each_token_is_refused),
      TB_TEST(rows_that_forget_their_sequences_are_refused),
      TB_TEST(a_change_is_refused_for_a_field_that_it_would_ignore),
      TB_TEST(without_a_row_count_each_logits_row_draws),
      TB_BACKEND_TEST(rows_that_share_a_seed_add_their_number_to_the_sample_index),
      TB_BACKEND_TEST(a_prompt_may_have_tokens_with_no_logit),
      TB_BACKEND_TEST(drafts_end_at_their_padding),
      TB_BACKEND_TEST(a_wider_drafter_loses_its_last_columns),
      TB_BACKEND_TEST(a_stop_token_that_is_all_a_mask_leaves_comes_before_min_tokens),
      TB_TEST(a_seed_of_minus_one_is_none),
      TB_TEST(a_token_may_be_banned_twice_by_its_bias),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
