/* DRY and sequence_bias: examples worked by hand, and DRY's index on long histories that copy
 * themselves, which is where it leaves positions out. */
#include "core/sequence/repeats.h"
#include "tests/support/testing.h"

enum { VOCAB = 8, PLAIN = VOCAB - 1, LONGEST = 3000 };

static tb_test_case dry_case(tombola_tokens prompt) {
  static const float zeros[VOCAB];
  tb_test_case test_case = tb_case_of(zeros, VOCAB);
  test_case.kind = TOMBOLA_SCORE_ALL;
  test_case.prompt = prompt;
  test_case.settings.logprobs_mode = TOMBOLA_LOGPROBS_PROCESSED;
  test_case.settings.dry_multiplier = 1;
  test_case.settings.dry_base = 2;
  return test_case;
}

/* What the token's logit has lost, beside one that the history lacks. */
static double loss_of(const tb_fixture *fixture, const tb_test_case *test_case, int32_t token) {
  const float *scores = tb_checked_answer(fixture, test_case).scores;
  return (double)scores[PLAIN] - scores[token];
}

static void the_penalty_grows_with_the_longest_repeat(const tb_fixture *fixture) {
  tb_test_case test_case = dry_case(TB_TOKENS(0, 1, 2, 3, 4, 2, 3, 5, 3, 6, 0, 1, 2, 3));
  tb_assert_near(loss_of(fixture, &test_case, 4), 4, 1e-5);
  tb_assert_near(loss_of(fixture, &test_case, 5), 1, 1e-5);
  tb_assert_near(loss_of(fixture, &test_case, 6), 0, 1e-5);
  test_case.settings.dry_window = 13;
  tb_assert_near(loss_of(fixture, &test_case, 4), 2, 1e-5);
  test_case.settings.dry_breakers = (tombola_phrases){(tombola_tokens[]){TB_TOKENS(0, 1)}, 1};
  tb_assert_near(loss_of(fixture, &test_case, 4), 1, 1e-5);
  test_case.settings.dry_breakers = (tombola_phrases){(tombola_tokens[]){TB_TOKENS(5)}, 1};
  test_case.settings.penalty_exempt = TB_TOKENS(4);
  tb_assert_near(loss_of(fixture, &test_case, 4), 0, 1e-5);
  tb_assert_near(loss_of(fixture, &test_case, 5), 0, 1e-5);
}

static void a_bias_comes_before_the_penalties_and_dry_after(const tb_fixture *fixture) {
  tb_test_case test_case = dry_case(TB_TOKENS(1, 2, 3, 1, 2));
  const tombola_sequence_bias biases[] = {
      {TB_TOKENS(1, 2, 3), 8}, {TB_TOKENS(3), 4}, {TB_TOKENS(2, 2, 3), 100}};
  test_case.settings.sequence_bias = (tombola_sequence_biases){biases, TB_COUNT(biases)};
  test_case.settings.repetition_penalty = 4;
  tb_assert_near(loss_of(fixture, &test_case, 3), 1 - (8 + 4) / 4.0, 1e-5);
}

static void a_saturated_penalty_still_leaves_a_token(const tb_fixture *fixture) {
  tb_test_case test_case = dry_case((tombola_tokens){TB_NEW(fixture->arena, int32_t, 500), 500});
  test_case.kind = TOMBOLA_DRAW;
  test_case.settings.allowed_tokens = TB_TOKENS(0);
  const tb_answer answer = tb_checked_answer(fixture, &test_case);
  tb_assert_ok(answer.status);
  assert_int_equal(answer.token, 0);
}

/* Adds a few new tokens, or a long copy from near or far, which may overlap itself. */
static size_t write_more(tb_random *random, int32_t *tokens, size_t length, uint32_t alphabet) {
  const uint32_t distance = length ? tb_up_to(random, (uint32_t)length) : 0;
  const bool copies = distance && !tb_one_in(random, 3);
  const size_t end = length + tb_up_to(random, copies ? 900 : 8);
  for (; length < end && length < LONGEST; length++)
    tokens[length] = copies ? tokens[length - distance] : (int32_t)tb_below(random, alphabet);
  return length;
}

static void follow_a_long_history(const tb_fixture *fixture, uint64_t id) {
  tb_random *random = fixture->random;
  int32_t *tokens = TB_NEW(fixture->arena, int32_t, LONGEST);
  tb_test_case test_case = dry_case((tombola_tokens){0});
  tombola_settings *settings = &test_case.settings;
  /* The first saturates late, and makes comparing each position in turn too slow. */
  settings->dry_base = TB_PICK(random, double, 1.001, 1.75, 1e3, 1e9, 1);
  settings->dry_multiplier = settings->dry_base > 2 ? 1e-3 : 0.8;
  settings->dry_allowed_length = TB_PICK(random, int32_t, 1, 2, 2, 3, 12);
  settings->dry_window = TB_PICK(random, int32_t, -1, -1, 600, 1000, 1500);
  tb_add_sequence(fixture->handle, id, &test_case);
  const uint32_t alphabet = TB_PICK(random, uint32_t, 2, 3, PLAIN);
  for (size_t turn = 0, length = 0; turn < 60; turn++) {
    tombola_change change = {.kind = TOMBOLA_APPEND, .sequence = id};
    const size_t before = length;
    if (length == LONGEST || (length && tb_one_in(random, 3))) {
      length -= tb_up_to(random, (uint32_t)length);
      change.kind = TOMBOLA_TRUNCATE;
      change.position = (uint32_t)length;
    } else {
      length = write_more(random, tokens, length, alphabet);
      change.state.output = (tombola_tokens){tokens + before, length - before};
    }
    tb_assert_ok(tombola_apply(fixture->handle, &change, NULL));
    test_case.output = (tombola_tokens){tokens, length};
    const tb_answer stateless = tb_checked_answer(fixture, &test_case);
    const tb_answer indexed = tb_run_sequence_case(fixture->handle, id, &test_case, fixture->arena);
    if (!tb_answers_agree(&stateless, &indexed)) fail_msg("history %d, turn %zu", (int)id, turn);
  }
}

static void the_index_loses_no_repeat(const tb_fixture *fixture) {
  for (uint64_t id = 0; id < tb_number_from_environment("TOMBOLA_GAMES", 80); id++) {
    follow_a_long_history(fixture, id);
    tb_test_arena_free(fixture->arena);
  }
}

static void a_loop_adds_nothing_to_the_index_after_its_first_turns(const tb_fixture *fixture) {
  enum { LENGTH = 1 << 16 };
  const tb_history history = {TB_NEW(fixture->arena, int32_t, LENGTH), LENGTH, 0, LENGTH, 50};
  for (uint32_t period = 1; period <= 50; period += 7) {
    for (uint32_t i = 0; i < LENGTH; i++) history.tokens[i] = (int32_t)(i % period);
    tb_repeat_index index = {0};
    assert_true(tb_repeat_index_update(&index, (tb_repeat_limits){9000, 2, 160}, &history));
    for (uint32_t hash = 0; hash < index.capacity / 2; hash++) assert_true(index.heads[hash] < 300);
    tb_repeat_index_free(&index);
  }
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(the_penalty_grows_with_the_longest_repeat),
      TB_BACKEND_TEST(a_bias_comes_before_the_penalties_and_dry_after),
      TB_BACKEND_TEST(a_saturated_penalty_still_leaves_a_token),
      TB_TEST(the_index_loses_no_repeat),
      TB_TEST(a_loop_adds_nothing_to_the_index_after_its_first_turns),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
