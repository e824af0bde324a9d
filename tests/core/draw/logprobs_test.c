/* Logprobs against a log-softmax in float64, to the bound that is promised. */
#include <float.h>

#include "tests/support/generate.h"
#include "tests/support/reference.h"
#include "tests/support/testing.h"

/* Which tokens are kept is the conformance test's concern: here it is those with a finite score. */
static void check_scores(const float *scores, const float *logits, uint32_t vocab_size,
                         double temperature) {
  double max = -INFINITY, total = 0;
  for (uint32_t token = 0; token < vocab_size; token++)
    if (scores[token] != -INFINITY && logits[token] > max) max = logits[token];
  for (uint32_t token = 0; token < vocab_size; token++)
    if (scores[token] != -INFINITY) total += exp((logits[token] - max) / temperature);
  assert_true(total >= 1);
  const double log_total = log(total);
  for (uint32_t token = 0; token < vocab_size; token++) {
    if (scores[token] == -INFINITY) continue;
    const double exact = (logits[token] - max) / temperature - log_total;
    if (exact < -FLT_MAX)
      assert_true(scores[token] == -FLT_MAX);
    else
      tb_assert_near(scores[token], exact, 1e-5 + 1e-6 * fabs(exact));
  }
}

/* False if the row has no scores. */
static bool check_row(const tb_fixture *fixture, tb_test_case test_case,
                      tombola_logprobs_mode mode) {
  test_case.kind = TOMBOLA_SCORE_ALL;
  test_case.settings.dynatemp_range = 0; /* The bound is for a known temperature. */
  test_case.settings.logprobs_mode = mode;
  const tb_answer answer = tb_run_case(fixture->handle, &test_case, fixture->arena);
  if (answer.status) return false;
  /* A temperature outside the normal range of f32 means the nearest f32. */
  const double given = test_case.settings.temperature;
  const double temperature =
      given >= FLT_MIN && given <= FLT_MAX ? given : tb_reference_temperature(&test_case.settings);
  if (mode == TOMBOLA_LOGPROBS_RAW)
    check_scores(answer.scores, test_case.logits, test_case.vocab_size, 1);
  else
    check_scores(answer.scores, tb_reference_logits(&test_case, fixture->arena),
                 test_case.vocab_size, temperature);
  return true;
}

static void random_rows_are_within_the_bound(const tb_fixture *fixture) {
  int checked = 0;
  for (int i = 0; i < 1000; i++) {
    const uint32_t vocab_size = tb_up_to(fixture->random, 8000);
    tb_test_case test_case = tb_random_case(fixture->random, vocab_size, fixture->arena);
    checked += check_row(fixture, test_case, TOMBOLA_LOGPROBS_PROCESSED);
    test_case.sparse = NULL;
    checked += check_row(fixture, test_case, TOMBOLA_LOGPROBS_RAW);
    tb_test_arena_free(fixture->arena);
  }
  assert_true(checked > 1600);
}

/* The rounding of masses adds up most where millions of them all round the same way: to 0 just
 * under half of 2^-40, and to 1 just over. The last row has the largest total that there can be. */
static void the_largest_vocabulary_is_within_the_bound(const tb_fixture *fixture) {
  const double tails[] = {log(0.499 * 0x1p-40), log(0.501 * 0x1p-40), -15.3, 0};
  float *logits = TB_NEW(fixture->arena, float, TOMBOLA_MAX_VOCAB_SIZE);
  tb_test_case test_case = tb_case_of(logits, TOMBOLA_MAX_VOCAB_SIZE);
  test_case.kind = TOMBOLA_SCORE;
  test_case.score_tokens = TB_TOKENS(0, TOMBOLA_MAX_VOCAB_SIZE - 1);
  for (size_t i = 0; i < TB_COUNT(tails); i++) {
    const float tail = (float)tails[i];
    for (uint32_t token = 1; token < TOMBOLA_MAX_VOCAB_SIZE; token++) logits[token] = tail;
    const double first = -log1p((TOMBOLA_MAX_VOCAB_SIZE - 1) * exp((double)tail));
    const tb_answer answer = tb_run_case(fixture->handle, &test_case, fixture->arena);
    tb_assert_near(answer.scores[0], first, 1e-5 - 1e-6 * first);
    tb_assert_near(answer.scores[1], first + tail, 1e-5 - 1e-6 * (first + tail));
  }
}

static void a_sparse_row_with_its_normalizer_gives_the_full_rows_logprobs(
    const tb_fixture *fixture) {
  const float full[] = {3, 1, 2, -1};
  const double log_normalizer = log(exp(3) + exp(1) + exp(2) + exp(-1));
  tb_test_case test_case = tb_case_of(full, 4);
  test_case.sparse = &(const tombola_sparse_row){
      (const int32_t[]){2, 0}, (const float[]){2, 3}, 2, true, log_normalizer, false};
  test_case.kind = TOMBOLA_SCORE_ALL;
  const float *scores = tb_run_case(fixture->handle, &test_case, fixture->arena).scores;
  tb_assert_near(scores[0], 3 - log_normalizer, 1e-6);
  tb_assert_near(scores[2], 2 - log_normalizer, 1e-6);
  assert_true(scores[1] == -INFINITY && scores[3] == -INFINITY);
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(random_rows_are_within_the_bound),
      TB_BACKEND_TEST(the_largest_vocabulary_is_within_the_bound),
      TB_BACKEND_TEST(a_sparse_row_with_its_normalizer_gives_the_full_rows_logprobs),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
