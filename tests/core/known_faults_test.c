/* Kinds of fault that other samplers have shipped, each as a small input with its right result. */
#include "core/draw/noise.h"
#include "tests/support/batch.h"
#include "tests/support/generate.h"
#include "tests/support/halves.h"
#include "tests/support/testing.h"

/* Without a GPU, a draw on CUDA takes a thousand times as long. */
#define SEEDS (tb_tests_cuda() ? 100U : 2000U)

#define ROW(...) \
  tb_case_of((const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

static uint32_t times_drawn(const tb_fixture *fixture, const tb_test_case *test_case,
                            int32_t token) {
  const int32_t *tokens = tb_draw_across_seeds(fixture->handle, test_case, SEEDS, fixture->arena);
  uint32_t times = 0;
  for (uint32_t i = 0; i < SEEDS; i++) times += tokens[i] == token;
  return times;
}

/* Keeps the values as given, and anything past the vocabulary too. */
static void pass_as(const tb_fixture *fixture, tb_test_case *test_case, tombola_dtype dtype,
                    uint32_t count) {
  uint16_t *halves = TB_NEW(fixture->arena, uint16_t, count);
  for (uint32_t i = 0; i < count; i++) halves[i] = tb_half_bits(dtype, test_case->logits[i]);
  test_case->dense = (tombola_logits){halves, dtype, 1, 0, TOMBOLA_HOST};
}

/* Runs the row between two good ones, which must come out as they do alone. */
static void check_refused_alone(const tb_fixture *fixture, const tb_test_case *bad,
                                tombola_status status, const char *cause) {
  const tb_test_case good = ROW(1, 2, 0, 1), rows[] = {good, *bad, good};
  const tombola_step step = tb_step_of(rows, 3, fixture->arena);
  const tombola_results results = tb_results_for(&step, fixture->arena);
  tombola_error error;
  tb_assert_refused(tombola_run(fixture->handle, &step, &results, &error), status, &error, "row 1");
  tb_assert_status(results.statuses[1], status);
  tb_assert_contains(results.errors[1].message, cause);
  assert_int_equal(results.tokens[1], -1);
  const int32_t token = tb_checked_answer(fixture, &good).token;
  for (size_t row = 0; row < 3; row += 2) {
    tb_assert_ok(results.statuses[row]);
    assert_int_equal(results.tokens[row], token);
  }
}

static void a_row_with_nan_or_infinity_fails_alone(const tb_fixture *fixture) {
  const tb_test_case rows[] = {ROW(NAN, NAN, NAN, NAN), ROW(0, 1, NAN, 3), ROW(0, INFINITY, 2, 3)};
  const char *const causes[] = {"token 0", "token 2", "token 1"};
  for (size_t i = 0; i < TB_COUNT(rows); i++)
    check_refused_alone(fixture, &rows[i], TOMBOLA_BAD_LOGITS, causes[i]);
}

static void a_row_with_nothing_left_never_gives_a_forbidden_token(const tb_fixture *fixture) {
  tb_test_case listed = ROW(3, -INFINITY, 1, 0), masked = listed, empty = listed;
  listed.settings.allowed_tokens = TB_TOKENS(1);
  masked.masks = (tombola_masks){(const int32_t[]){0}, 1, 1, 0, TOMBOLA_HOST};
  empty.settings.allowed_tokens = (tombola_tokens){(const int32_t[]){0}, 0};
  const tb_test_case rows[] = {listed, masked, empty};
  for (size_t i = 0; i < TB_COUNT(rows); i++)
    check_refused_alone(fixture, &rows[i], TOMBOLA_NOTHING_LEFT, "nothing left to sample");
}

static void a_tiny_temperature_does_not_overflow(const tb_fixture *fixture) {
  tb_test_case test_case = ROW(10, 12, 11);
  test_case.settings.temperature = 1e-38;
  assert_int_equal(times_drawn(fixture, &test_case, 1), SEEDS);
  test_case.settings.temperature = 1e-4;
  pass_as(fixture, &test_case, TOMBOLA_F16, 3);
  assert_int_equal(times_drawn(fixture, &test_case, 1), SEEDS);
}

static void a_setting_of_nan_is_refused_by_name(const tb_fixture *fixture) {
  tb_test_case test_case = ROW(0, 1, 2, 3);
  tombola_settings *settings = &test_case.settings;
#define NAMED(field)         \
  {                          \
    #field, &settings->field \
  }
  const struct {
    const char *name;
    double *value;
  } numbers[] = {
      NAMED(temperature),       NAMED(top_p),           NAMED(min_p), NAMED(repetition_penalty),
      NAMED(frequency_penalty), NAMED(presence_penalty)};
  for (size_t i = 0; i < TB_COUNT(numbers); i++) {
    *settings = tombola_default_settings();
    *numbers[i].value = NAN;
    check_refused_alone(fixture, &test_case, TOMBOLA_INVALID_ARGUMENT, numbers[i].name);
  }
}

static void a_tiny_top_p_keeps_the_first_token(const tb_fixture *fixture) {
  tb_test_case test_case = ROW(0, 3, 1);
  test_case.settings.top_p = 1e-8;
  assert_int_equal(times_drawn(fixture, &test_case, 1), SEEDS);
}

static void top_p_cuts_through_equal_logits(const tb_fixture *fixture) {
  tb_test_case test_case = ROW(1, 1, 1, 1);
  test_case.settings.top_p = 0.5;
  const uint32_t first = times_drawn(fixture, &test_case, 0);
  assert_int_equal(first + times_drawn(fixture, &test_case, 1), SEEDS);
  tb_assert_near(first, SEEDS * 0.5, 4 * sqrt(SEEDS * 0.25));
}

static void top_p_measures_what_top_k_left(const tb_fixture *fixture) {
  tb_test_case test_case = ROW(logf(0.4F), logf(0.3F), logf(0.2F), logf(0.1F));
  test_case.settings.top_k = 2;
  test_case.settings.top_p = 0.5;
  assert_int_equal(times_drawn(fixture, &test_case, 0), SEEDS);
}

static void every_way_of_turning_top_k_off_gives_the_same_tokens(const tb_fixture *fixture) {
  tb_test_case test_case = ROW(0, 1, 0.5F, -0.5F);
  const int32_t *plain = tb_draw_across_seeds(fixture->handle, &test_case, SEEDS, fixture->arena);
  const int32_t values[] = {4, 5, INT32_MAX, 0, -1};
  for (size_t i = 0; i < TB_COUNT(values); i++) {
    test_case.settings.top_k = values[i];
    assert_memory_equal(tb_draw_across_seeds(fixture->handle, &test_case, SEEDS, fixture->arena),
                        plain, SEEDS * sizeof *plain);
    assert_true(times_drawn(fixture, &test_case, 3) > 0);
  }
}

static void top_k_1_breaks_a_tie_as_greedy_does(const tb_fixture *fixture) {
  tb_test_case test_case = ROW(19, 20, 20);
  pass_as(fixture, &test_case, TOMBOLA_BF16, 3);
  test_case.settings.top_k = 1;
  assert_int_equal(times_drawn(fixture, &test_case, 1), SEEDS);
  test_case.settings.top_k = 0;
  test_case.settings.temperature = 0;
  assert_int_equal(times_drawn(fixture, &test_case, 1), SEEDS);
}

static void the_last_token_is_read_and_nothing_past_it(const tb_fixture *fixture) {
  const uint32_t sizes[] = {1, 7, 33, 50257};
  for (size_t i = 0; i < TB_COUNT(sizes); i++) {
    float *logits = TB_NEW(fixture->arena, float, sizes[i] + 1);
    logits[sizes[i] - 1] = 100;
    logits[sizes[i]] = 200;
    tb_test_case test_case = tb_case_of(logits, sizes[i]);
    for (int turn = 0; turn < 6; turn++) {
      if (turn >= 2)
        pass_as(fixture, &test_case, turn < 4 ? TOMBOLA_F16 : TOMBOLA_BF16, sizes[i] + 1);
      test_case.settings.temperature = turn % 2;
      assert_int_equal(tb_run_case(fixture->handle, &test_case, fixture->arena).token,
                       sizes[i] - 1);
    }
  }
}

static void columns_past_a_short_mask_are_forbidden(const tb_fixture *fixture) {
  const float logits[40] = {[35] = 50};
  tb_test_case test_case = tb_case_of(logits, 40);
  test_case.masks = (tombola_masks){(const int32_t[]){1 << 3}, 1, 1, 0, TOMBOLA_HOST};
  assert_int_equal(tb_run_case(fixture->handle, &test_case, fixture->arena).token, 3);
}

static void a_token_outside_the_vocabulary_is_refused_by_name(const tb_fixture *fixture) {
  const char *const names[] = {"logit_bias",    "stop_tokens",    "stop_sequences",
                               "banned_tokens", "allowed_tokens", "bad_words",
                               "prompt",        "output",         "score_tokens"};
  for (int32_t id = -1; id <= 4; id += 5) {
    const tombola_tokens tokens = TB_TOKENS(0, id);
    tb_test_case rows[TB_COUNT(names)];
    const tb_test_case plain = ROW(0, 1, 2, 3);
    for (size_t i = 0; i < TB_COUNT(rows); i++) rows[i] = plain;
    rows[0].settings.logit_bias = (tombola_biases){&(const tombola_bias){id, 1}, 1};
    rows[1].settings.stop_tokens = tokens;
    rows[2].settings.stop_sequences = (tombola_phrases){&tokens, 1};
    rows[3].settings.banned_tokens = tokens;
    rows[4].settings.allowed_tokens = tokens;
    rows[5].settings.bad_words = (tombola_phrases){&tokens, 1};
    rows[6].prompt = tokens;
    rows[7].output = tokens;
    rows[8].score_tokens = tokens;
    rows[8].kind = TOMBOLA_SCORE;
    for (size_t i = 0; i < TB_COUNT(rows); i++)
      if (id < 0 || !rows[i].prompt.count) /* A prompt may have ids that have no logit. */
        check_refused_alone(fixture, &rows[i], TOMBOLA_INVALID_ARGUMENT, names[i]);
  }
}

static void a_seeded_row_is_unmoved_by_unseeded_and_greedy_neighbours(const tb_fixture *fixture) {
  const float logits[300] = {0};
  tb_test_case rows[8];
  for (size_t row = 0; row < TB_COUNT(rows); row++) {
    rows[row] = tb_case_of(logits, TB_COUNT(logits));
    rows[row].settings.seed = row == 5 ? 7 : TOMBOLA_RANDOM_SEED;
    rows[row].settings.temperature = (double)(row % 2);
  }
  const int32_t output[20] = {0};
  for (size_t position = 0; position < TB_COUNT(output); position++) {
    rows[5].output = (tombola_tokens){output, position};
    const tombola_step step = tb_step_of(rows, TB_COUNT(rows), fixture->arena);
    const tombola_results results = tb_results_for(&step, fixture->arena);
    tb_assert_ok(tombola_run(fixture->handle, &step, &results, NULL));
    assert_int_equal(results.tokens[5], tb_checked_answer(fixture, &rows[5]).token);
  }
}

/* Each token of a group in turn is the only one that is -inf, and then the only one that is not. */
static void check_each_member(const tb_fixture *fixture, uint64_t seed) {
  for (int32_t token = 0; token < TB_GROUP; token++) {
    float logits[TB_GROUP] = {0};
    tb_test_case test_case = tb_case_of(logits, TB_GROUP);
    test_case.settings.seed = seed;
    logits[token] = -INFINITY;
    const int32_t other = tb_checked_answer(fixture, &test_case).token;
    assert_true(other >= 0 && other != token);
    for (int32_t i = 0; i < TB_GROUP; i++) logits[i] = i == token ? 0 : -INFINITY;
    assert_int_equal(tb_checked_answer(fixture, &test_case).token, token);
  }
}

static void random_words_of_all_zeros_or_all_ones_never_draw_minus_infinity(
    const tb_fixture *fixture) {
  /* Found by counting seeds up until word 0 of the stream had that value. */
  static const struct {
    tb_noise_key key;
    tb_noise_stream stream;
    uint32_t word;
  } extremes[] = {{{.seed = TB_LONG_SHOT_SEED}, TB_STREAM_GROUP, 0},
                  {{.seed = 1352247272}, TB_STREAM_GROUP, UINT32_MAX},
                  {{.seed = 3591132164}, TB_STREAM_MEMBER, 0},
                  {{.seed = 478427216}, TB_STREAM_MEMBER, UINT32_MAX}};
  for (size_t i = 0; i < TB_COUNT(extremes); i++) {
    assert_int_equal(tb_noise_word(&extremes[i].key, extremes[i].stream, 0), extremes[i].word);
    tb_test_case last = ROW(0, 0, -INFINITY), first = ROW(-INFINITY, 0, 0);
    last.settings.seed = first.settings.seed = extremes[i].key.seed;
    assert_int_equal(tb_checked_answer(fixture, &last).token & ~1, 0);
    assert_true(tb_checked_answer(fixture, &first).token > 0);
    check_each_member(fixture, extremes[i].key.seed);
  }
}

static void the_repetition_penalty_applies_once_to_a_token(const tb_fixture *fixture) {
  tb_test_case test_case = ROW(1, 2, 3);
  test_case.prompt = TB_TOKENS(2);
  test_case.output = TB_TOKENS(2, 2);
  test_case.settings.repetition_penalty = 1.3;
  test_case.settings.logprobs_mode = TOMBOLA_LOGPROBS_PROCESSED;
  test_case.kind = TOMBOLA_SCORE_ALL;
  const float *scores = tb_run_case(fixture->handle, &test_case, fixture->arena).scores;
  tb_assert_near(scores[2] - scores[1], 3 / 1.3 - 2, 1e-5);
}

static void the_top_list_leaves_out_tokens_of_probability_0(const tb_fixture *fixture) {
  tb_test_case test_case = ROW(2, -INFINITY, -INFINITY);
  test_case.settings.logprobs = 3;
  for (int processed = 0; processed < 2; processed++) {
    if (processed) test_case.settings.logprobs_mode = TOMBOLA_LOGPROBS_PROCESSED;
    const tb_answer answer = tb_run_case(fixture->handle, &test_case, fixture->arena);
    assert_int_equal(answer.top_count, 1);
    assert_true(answer.top_tokens[0] == 0 && answer.top_logprobs[0] == 0);
  }
}

static void raw_logprobs_ignore_truncation_and_processed_ones_follow_it(const tb_fixture *fixture) {
  tb_test_case test_case = ROW(2, 1, 0);
  test_case.settings.top_k = 1;
  test_case.settings.logprobs = 0;
  tb_assert_near(tb_run_case(fixture->handle, &test_case, fixture->arena).logprob, -0.4076, 5e-5);
  test_case.settings.logprobs_mode = TOMBOLA_LOGPROBS_PROCESSED;
  assert_true(tb_run_case(fixture->handle, &test_case, fixture->arena).logprob == 0);
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(a_row_with_nan_or_infinity_fails_alone),
      TB_BACKEND_TEST(a_row_with_nothing_left_never_gives_a_forbidden_token),
      TB_BACKEND_TEST(a_tiny_temperature_does_not_overflow),
      TB_BACKEND_TEST(a_setting_of_nan_is_refused_by_name),
      TB_BACKEND_TEST(a_tiny_top_p_keeps_the_first_token),
      TB_BACKEND_TEST(top_p_cuts_through_equal_logits),
      TB_BACKEND_TEST(top_p_measures_what_top_k_left),
      TB_BACKEND_TEST(every_way_of_turning_top_k_off_gives_the_same_tokens),
      TB_BACKEND_TEST(top_k_1_breaks_a_tie_as_greedy_does),
      TB_BACKEND_TEST(the_last_token_is_read_and_nothing_past_it),
      TB_BACKEND_TEST(columns_past_a_short_mask_are_forbidden),
      TB_BACKEND_TEST(a_token_outside_the_vocabulary_is_refused_by_name),
      TB_BACKEND_TEST(a_seeded_row_is_unmoved_by_unseeded_and_greedy_neighbours),
      TB_BACKEND_TEST(random_words_of_all_zeros_or_all_ones_never_draw_minus_infinity),
      TB_BACKEND_TEST(the_repetition_penalty_applies_once_to_a_token),
      TB_BACKEND_TEST(the_top_list_leaves_out_tokens_of_probability_0),
      TB_BACKEND_TEST(raw_logprobs_ignore_truncation_and_processed_ones_follow_it),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
