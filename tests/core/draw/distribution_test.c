/* Chi-square tests of the draw against a softmax in float64 that shares no arithmetic with it. Each
 * also shows its power, by rejecting the same counts at a slightly wrong temperature. The seeds are
 * fixed, and the conformance test carries the results over to every back end. */
#include <float.h>

#include "core/draw/noise.h"
#include "tests/support/batch.h"
#include "tests/support/reference.h"
#include "tests/support/statistics.h"
#include "tests/support/testing.h"

enum { DRAWS = 100000 };

static double *probabilities_of(const tb_test_case *test_case, double temperature,
                                tb_test_arena *arena) {
  const tombola_settings *settings = &test_case->settings;
  const tb_ranking ranking = tb_reference_ranking(test_case->logits, test_case->vocab_size, arena);
  const tb_ranked_token *entries = ranking.entries;
  double *weights = TB_NEW(arena, double, ranking.count), left = 0;
  uint32_t count = 0;
  for (; count < ranking.count && (!settings->top_k || count < (uint32_t)settings->top_k);
       count++) {
    weights[count] = exp(((double)entries[count].logit - entries[0].logit) / settings->temperature);
    if (weights[count] < settings->min_p) break;
    left += weights[count];
  }
  double *probabilities = TB_NEW(arena, double, test_case->vocab_size), ahead = 0, total = 0;
  for (uint32_t i = 0; i < count && ahead < settings->top_p * left; i++) {
    total += probabilities[entries[i].token] = pow(weights[i], settings->temperature / temperature);
    ahead += weights[i];
  }
  for (uint32_t token = 0; token < test_case->vocab_size; token++) probabilities[token] /= total;
  return probabilities;
}

static void check_tokens(const tb_test_case *test_case, const int32_t *tokens,
                         tb_test_arena *arena) {
  const double temperature = test_case->settings.temperature;
  const double right = tb_deviation(tokens, DRAWS, probabilities_of(test_case, temperature, arena),
                                    test_case->vocab_size, arena);
  const double wrong =
      tb_deviation(tokens, DRAWS, probabilities_of(test_case, 1.08 * temperature, arena),
                   test_case->vocab_size, arena);
  if (!(right < TB_FITS && wrong > TB_MISFITS))
    fail_msg("%.1f deviations from the right distribution, %.1f from a wrong one", right, wrong);
}

static const int32_t *check_across_seeds(const tb_fixture *fixture, const tb_test_case *test_case) {
  const int32_t *tokens = tb_draw_across_seeds(fixture->handle, test_case, DRAWS, fixture->arena);
  check_tokens(test_case, tokens, fixture->arena);
  return tokens;
}

static tb_test_case bell_row(const tb_fixture *fixture, uint32_t vocab_size) {
  float *logits = TB_NEW(fixture->arena, float, vocab_size);
  for (uint32_t i = 0; i < vocab_size; i++) logits[i] = (float)(2.5 * tb_bell(fixture->random));
  return tb_case_of(logits, vocab_size);
}

static void temperature_alone_follows_the_softmax(const tb_fixture *fixture) {
  tb_test_case test_case = bell_row(fixture, 1100);
  test_case.settings.temperature = 0.8;
  check_across_seeds(fixture, &test_case);
}

static void min_p_follows_the_softmax(const tb_fixture *fixture) {
  tb_test_case test_case = bell_row(fixture, 1100);
  test_case.settings.min_p = 0.02;
  check_across_seeds(fixture, &test_case);
}

static void top_k_follows_the_softmax(const tb_fixture *fixture) {
  tb_test_case test_case = bell_row(fixture, 600);
  test_case.settings.top_k = 20;
  check_across_seeds(fixture, &test_case);
  test_case.settings.top_k = 300;
  test_case.settings.temperature = 1.5;
  check_across_seeds(fixture, &test_case);
}

static void top_p_follows_the_softmax(const tb_fixture *fixture) {
  tb_test_case test_case = bell_row(fixture, 600);
  test_case.settings.top_p = 0.8;
  check_across_seeds(fixture, &test_case);
}

static void all_truncations_together_follow_the_softmax(const tb_fixture *fixture) {
  tb_test_case test_case = bell_row(fixture, 600);
  test_case.settings.temperature = 1.2;
  test_case.settings.min_p = 0.005;
  test_case.settings.top_k = 60;
  test_case.settings.top_p = 0.9;
  check_across_seeds(fixture, &test_case);
}

static void extreme_temperatures_follow_the_softmax(const tb_fixture *fixture) {
  tb_test_case hot = tb_case_of((const float[]){FLT_MAX, 0, -FLT_MAX, 1e38F}, 4);
  hot.settings.temperature = 2e38;
  check_across_seeds(fixture, &hot);
  tb_test_case cold = tb_case_of((const float[]){0, 0x1p-149F, -0x1p-148F, 0x1p-148F}, 4);
  cold.settings.temperature = 0x1p-149;
  check_across_seeds(fixture, &cold);
}

static void leaders_and_other_members_of_one_group_win_their_share(const tb_fixture *fixture) {
  const tb_test_case test_case = bell_row(fixture, TB_GROUP);
  const int32_t *tokens = check_across_seeds(fixture, &test_case);
  uint32_t leaders = 0;
  for (uint32_t seed = 0; seed < DRAWS; seed++) {
    const tb_noise_key key = {.seed = seed};
    leaders += tb_noise_word(&key, TB_STREAM_LEADER, 0) % TB_GROUP == (uint32_t)tokens[seed];
  }
  assert_true(leaders > DRAWS / 10 && leaders < DRAWS * 9 / 10);
}

/* Each of these tokens has a probability of 3e-7, so it wins only on very large noise. */
static void a_far_tail_wins_its_share(const tb_fixture *fixture) {
  enum { VOCAB = 16384 };
  float *logits = TB_NEW(fixture->arena, float, VOCAB);
  logits[0] = 15;
  const tb_test_case test_case = tb_case_of(logits, VOCAB);
  check_across_seeds(fixture, &test_case);
}

/* ---- Along each part of the noise's key, where neighbours must also be independent ---- */

static tb_test_case small_row(void) {
  static const float logits[] = {2, 0.5F, -1, 1, 0, 1.5F};
  return tb_case_of(logits, TB_COUNT(logits));
}

static void check_run(const tb_test_case *test_case, const int32_t *tokens, tb_test_arena *arena) {
  check_tokens(test_case, tokens, arena);
  const uint32_t size = test_case->vocab_size;
  const double *single = probabilities_of(test_case, 1, arena);
  double *joint = TB_NEW(arena, double, (size_t)size *size);
  for (uint32_t i = 0; i < size * size; i++) joint[i] = single[i / size] * single[i % size];
  int32_t *pairs = TB_NEW(arena, int32_t, DRAWS / 2);
  for (size_t i = 0; i < DRAWS / 2; i++)
    pairs[i] = tokens[2 * i] * (int32_t)size + tokens[2 * i + 1];
  assert_true(tb_deviation(pairs, DRAWS / 2, joint, size * size, arena) < TB_FITS);
  /* Power: the second of a pair repeats the first one time in twenty. */
  for (size_t i = 0; i < DRAWS / 2; i += 20) pairs[i] = tokens[2 * i] * ((int32_t)size + 1);
  assert_true(tb_deviation(pairs, DRAWS / 2, joint, size * size, arena) > TB_MISFITS);
}

static void successive_seeds_draw_independently(const tb_fixture *fixture) {
  const tb_test_case test_case = small_row();
  check_run(&test_case, tb_draw_across_seeds(fixture->handle, &test_case, DRAWS, fixture->arena),
            fixture->arena);
}

static void successive_positions_draw_independently(const tb_fixture *fixture) {
  const tb_test_case test_case = small_row();
  int32_t *tokens = TB_NEW(fixture->arena, int32_t, DRAWS);
  tb_add_sequence(fixture->handle, 1, &test_case);
  for (uint32_t i = 0; i < DRAWS; i++)
    tb_assert_ok(tombola_next(fixture->handle, 1, test_case.logits, test_case.vocab_size,
                              &tokens[i], NULL, NULL));
  check_run(&test_case, tokens, fixture->arena);
}

static void successive_sample_indexes_draw_independently(const tb_fixture *fixture) {
  const tb_test_case test_case = small_row();
  int32_t *tokens = TB_NEW(fixture->arena, int32_t, DRAWS);
  tombola_state state = tb_state_of(&test_case);
  tombola_step step = tb_step_over(test_case.logits, test_case.vocab_size, 1, fixture->arena);
  step.states = &state;
  step.state_count = 1;
  for (; state.sample_index < DRAWS; state.sample_index++) {
    const tombola_results results = {.size = sizeof results, .tokens = &tokens[state.sample_index]};
    tb_assert_ok(tombola_run(fixture->handle, &step, &results, NULL));
  }
  check_run(&test_case, tokens, fixture->arena);
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(temperature_alone_follows_the_softmax),
      TB_TEST(min_p_follows_the_softmax),
      TB_TEST(top_k_follows_the_softmax),
      TB_TEST(top_p_follows_the_softmax),
      TB_TEST(all_truncations_together_follow_the_softmax),
      TB_TEST(extreme_temperatures_follow_the_softmax),
      TB_TEST(leaders_and_other_members_of_one_group_win_their_share),
      TB_TEST(a_far_tail_wins_its_share),
      TB_TEST(successive_seeds_draw_independently),
      TB_TEST(successive_positions_draw_independently),
      TB_TEST(successive_sample_indexes_draw_independently),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
