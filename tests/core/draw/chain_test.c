/* The stages, against their rules in float64. The conformance test holds every back end to the
 * reference bit for bit, but the reference shares the product's integer sums; these tests do not.
 */
#include <stdio.h>

#include "tests/support/generate.h"
#include "tests/support/reference.h"
#include "tests/support/testing.h"

enum { VOCAB = 3000, ROWS = 60 };

/* A token this near a boundary may fall on either side. */
#define MARGIN 2e-5

static tb_test_case random_row(const tb_fixture *fixture) {
  float *logits = TB_NEW(fixture->arena, float, VOCAB);
  const double spread = TB_PICK(fixture->random, double, 0.01, 1, 3, 6);
  const double offset = TB_PICK(fixture->random, double, 0, -100, 20);
  for (uint32_t i = 0; i < VOCAB; i++)
    logits[i] = i % 7 ? (float)(offset + spread * tb_bell(fixture->random)) : -INFINITY;
  tb_test_case test_case = tb_case_of(logits, VOCAB);
  test_case.settings.temperature = TB_PICK(fixture->random, double, 0.5, 1, 2);
  return test_case;
}

static const float *processed_logprobs(const tb_fixture *fixture, tb_test_case test_case) {
  test_case.kind = TOMBOLA_SCORE_ALL;
  test_case.settings.logprobs_mode = TOMBOLA_LOGPROBS_PROCESSED;
  const tb_answer answer = tb_checked_answer(fixture, &test_case);
  tb_assert_ok(answer.status);
  return answer.scores;
}

typedef struct exact {
  double logprobs[VOCAB], max, entropy, sigma, count;
} exact;

static const exact *exact_of(const tb_fixture *fixture, const float *logits, double temperature) {
  exact *row = TB_NEW(fixture->arena, exact, 1);
  double total = 0, mean = 0;
  row->max = -INFINITY;
  for (uint32_t i = 0; i < VOCAB; i++) row->max = fmax(row->max, logits[i]);
  for (uint32_t i = 0; i < VOCAB; i++) {
    if (logits[i] == -INFINITY) continue;
    total += exp((logits[i] - row->max) / temperature);
    mean += logits[i];
    row->count++;
  }
  for (uint32_t i = 0; i < VOCAB; i++) {
    row->logprobs[i] = (logits[i] - row->max) / temperature - log(total);
    if (logits[i] == -INFINITY) continue;
    row->entropy -= exp(row->logprobs[i]) * row->logprobs[i];
    row->sigma += pow(logits[i] - mean / row->count, 2) / row->count;
  }
  row->sigma = sqrt(row->sigma);
  return row;
}

/* The tokens kept are those from this logprob up, and the first. */
static void assert_keeps_from(const float *found, const exact *row, double lowest) {
  double first = -INFINITY;
  for (uint32_t i = 0; i < VOCAB; i++) first = fmax(first, row->logprobs[i]);
  for (uint32_t i = 0; i < VOCAB; i++)
    if (fabs(row->logprobs[i] - lowest) > MARGIN)
      assert_int_equal(found[i] > -INFINITY, row->logprobs[i] >= fmin(lowest, first));
}

static void the_cutoffs_fall_where_their_rules_say(const tb_fixture *fixture) {
  for (int turn = 0; turn < ROWS; turn++) {
    const tb_test_case plain = random_row(fixture);
    const double temperature = plain.settings.temperature;
    const exact *row = exact_of(fixture, plain.logits, temperature);
    tb_test_case epsilon = plain, eta = plain, sigma = plain;
    const double cutoff = pow(10, -1 - 4 * tb_uniform(fixture->random));
    epsilon.settings.epsilon_cutoff = eta.settings.eta_cutoff = cutoff;
    sigma.settings.top_n_sigma = 4 * tb_uniform(fixture->random);
    assert_keeps_from(processed_logprobs(fixture, epsilon), row, log(cutoff));
    assert_keeps_from(processed_logprobs(fixture, eta), row,
                      log(fmin(cutoff, sqrt(cutoff) * exp(-row->entropy))));
    const double first = row->logprobs[1] + (row->max - plain.logits[1]) / temperature;
    assert_keeps_from(processed_logprobs(fixture, sigma), row,
                      first - sigma.settings.top_n_sigma * row->sigma / temperature);
  }
}

static void typical_p_keeps_the_shortest_run_around_the_entropy(const tb_fixture *fixture) {
  int dropped_first = 0;
  for (int turn = 0; turn < ROWS; turn++) {
    tb_test_case test_case = random_row(fixture);
    const exact *row = exact_of(fixture, test_case.logits, test_case.settings.temperature);
    const double share = test_case.settings.typical_p = tb_uniform(fixture->random);
    const float *found = processed_logprobs(fixture, test_case);
    double furthest = 0, mass = 0, inner_mass = 0;
    for (uint32_t i = 0; i < VOCAB; i++)
      if (found[i] > -INFINITY) furthest = fmax(furthest, fabs(row->logprobs[i] + row->entropy));
    for (uint32_t i = 0; i < VOCAB; i++) {
      const bool is_inner = fabs(row->logprobs[i] + row->entropy) < furthest - 2 * MARGIN;
      if (is_inner) assert_true(found[i] > -INFINITY);
      inner_mass += is_inner ? exp(row->logprobs[i]) : 0;
      mass += found[i] > -INFINITY ? exp(row->logprobs[i]) : 0;
      dropped_first += test_case.logits[i] == row->max && found[i] == -INFINITY;
    }
    assert_true(mass > share - MARGIN && inner_mass < share + MARGIN);
  }
  assert_true(dropped_first > ROWS / 4 && dropped_first < ROWS);
}

static void a_dynamic_temperature_follows_the_entropy(const tb_fixture *fixture) {
  for (int turn = 0; turn < ROWS; turn++) {
    tb_test_case test_case = random_row(fixture);
    tombola_settings *settings = &test_case.settings;
    settings->dynatemp_range = TB_PICK(fixture->random, double, 0.25, 0.75);
    settings->dynatemp_exponent = TB_PICK(fixture->random, double, 0, 0.5, 1, 1.5);
    const exact *at_1 = exact_of(fixture, test_case.logits, 1);
    const double low = fmax(0, settings->temperature - settings->dynatemp_range);
    const double high = settings->temperature + settings->dynatemp_range;
    const double share = pow(at_1->entropy / log(at_1->count), settings->dynatemp_exponent);
    const exact *row = exact_of(fixture, test_case.logits, low + (high - low) * share);
    const float *found = processed_logprobs(fixture, test_case);
    for (uint32_t i = 1; i < VOCAB; i += 7)
      tb_assert_near(found[i], row->logprobs[i], 1e-4 * (1 + fabs(row->logprobs[i])));
  }
}

static void dropping_a_head_gives_the_bits_of_banning_it(const tb_fixture *fixture) {
  size_t banned = 0;
  for (int turn = 0; turn < ROWS; turn++) {
    tb_test_case dropping = random_row(fixture), banning = dropping;
    const exact *row = exact_of(fixture, dropping.logits, dropping.settings.temperature);
    dropping.settings.xtc_probability = 1;
    dropping.settings.xtc_threshold = 0.03125;
    const tb_ranking ranking = tb_reference_ranking(dropping.logits, VOCAB, fixture->arena);
    int32_t ids[32];
    size_t count = 0;
    for (; exp(row->logprobs[ranking.entries[count + 1].token]) >= 0.03125; count++)
      ids[count] = ranking.entries[count].token;
    banning.settings.banned_tokens = (tombola_tokens){ids, count};
    banned += count;
    assert_memory_equal(processed_logprobs(fixture, dropping), processed_logprobs(fixture, banning),
                        VOCAB * sizeof(float));
    assert_int_equal(tb_checked_answer(fixture, &dropping).token,
                     tb_checked_answer(fixture, &banning).token);
  }
  assert_true(banned > ROWS);
}

/* Sets settings from "name=value name=value". */
static tombola_settings settings_of(const char *text) {
  tombola_settings settings = tombola_default_settings();
  settings.seed = 0;
  char name[64], value[64];
  for (int length; sscanf(text, " %63[^=]=%63s%n", name, value, &length) == 2; text += length)
    tb_assert_ok(tombola_settings_set(&settings, name, value, NULL));
  return settings;
}

static void the_order_of_stages_decides_what_is_kept(const tb_fixture *fixture) {
  static const struct {
    const char *settings, *kept;
  } cases[] = {{"top_k=2 top_p=0.55", "10000"},
               {"top_k=2 top_p=0.55 order=sglang", "11000"},
               {"top_k=2 top_p=0.55 chain=top_p,top_k", "11000"},
               {"top_p=0.75 temperature=0.2", "10000"},
               {"top_p=0.75 temperature=0.2 chain=top_p,temperature", "11100"},
               {"top_p=0 min_keep=3", "11100"},
               {"min_p=1 min_keep=2", "11000"},
               {"typical_p=0", "01000"},
               {"typical_p=0 min_keep=2", "11000"},
               {"epsilon_cutoff=1", "10000"},
               {"xtc_probability=1 xtc_threshold=0.12", "00111"},
               {"xtc_probability=1 xtc_threshold=0.12 min_keep=4", "11111"},
               {"xtc_probability=1 xtc_threshold=0", "00001"},
               {"xtc_probability=1 xtc_threshold=0.12 temperature=0", "10000"},
               {"xtc_probability=1 xtc_threshold=0.12 temperature=0 order=llama_cpp", "00100"}};
  const float logits[] = {logf(0.4F), logf(0.3F), logf(0.15F), logf(0.1F), logf(0.05F)};
  for (size_t i = 0; i < TB_COUNT(cases); i++) {
    tb_test_case test_case = tb_case_of(logits, TB_COUNT(logits));
    test_case.settings = settings_of(cases[i].settings);
    const float *found = processed_logprobs(fixture, test_case);
    char kept[TB_COUNT(logits) + 1] = {0};
    for (size_t token = 0; token < TB_COUNT(logits); token++)
      kept[token] = found[token] > -INFINITY ? '1' : '0';
    if (strcmp(kept, cases[i].kept) != 0) fail_msg("%s keeps %s", cases[i].settings, kept);
    tombola_settings_free(&test_case.settings);
  }
}

static void a_chain_that_cannot_be_honoured_is_refused_by_name(const tb_fixture *fixture) {
  (void)fixture;
  static const char *const cases[][2] = {
      {"chain=top_k,top_p,top_k", "chain lists top_k twice"},
      {"chain=top_k top_p=0.5", "top_p is set, but chain does not list top_p"},
      {"chain=top_k temperature=0", "does not list temperature"},
      {"chain=top_k xtc_probability=1", "xtc_probability is set, but chain does not list xtc"},
      {"chain=top_k dynatemp_range=1", "dynatemp_range is set"},
      {"chain=top_k draft_top_p=0.5", "draft_top_p is set"},
      {"beam_width=2 top_n_sigma=1", "cannot use top_n_sigma"},
      {"beam_width=2 dynatemp_range=1", "cannot use dynatemp_range"},
      {"beam_widths=2,3 xtc_probability=1", "cannot use xtc_probability"},
      {"beam_width=2 temperature=0", "cannot use a temperature of 0"}};
  tombola_error error;
  for (size_t i = 0; i < TB_COUNT(cases); i++) {
    tombola_settings settings = settings_of(cases[i][0]);
    tb_assert_refused(tombola_settings_check(&settings, &error), TOMBOLA_INVALID_ARGUMENT, &error,
                      cases[i][1]);
    tombola_settings_free(&settings);
  }
  tombola_settings settings = tombola_default_settings();
  settings.chain = (tombola_stages){(const tombola_stage *)(const int32_t[]){99}, 1};
  tb_assert_refused(tombola_settings_check(&settings, &error), TOMBOLA_INVALID_ARGUMENT, &error,
                    "99 is no stage");
}

static void another_engines_name_suggests_ours(const tb_fixture *fixture) {
  (void)fixture;
  static const char *const cases[][2] = {{"temp", "did you mean temperature?"},
                                         {"repeat_penalty", "did you mean repetition_penalty?"},
                                         {"n_predict", "did you mean max_tokens?"},
                                         {"top_nsigma", "did you mean top_n_sigma?"},
                                         {"topK", "did you mean top_k?"}};
  tombola_settings settings = tombola_default_settings();
  tombola_error error;
  for (size_t i = 0; i < TB_COUNT(cases); i++)
    tb_assert_refused(tombola_settings_set(&settings, cases[i][0], "1", &error),
                      TOMBOLA_INVALID_ARGUMENT, &error, cases[i][1]);
  (void)tombola_settings_set(&settings, "mirostat", "1", &error);
  assert_string_equal(error.message, "there is no setting 'mirostat'");
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(the_cutoffs_fall_where_their_rules_say),
      TB_TEST(typical_p_keeps_the_shortest_run_around_the_entropy),
      TB_TEST(a_dynamic_temperature_follows_the_entropy),
      TB_BACKEND_TEST(dropping_a_head_gives_the_bits_of_banning_it),
      TB_BACKEND_TEST(the_order_of_stages_decides_what_is_kept),
      TB_TEST(a_chain_that_cannot_be_honoured_is_refused_by_name),
      TB_TEST(another_engines_name_suggests_ours),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
