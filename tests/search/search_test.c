/* What a search promises, checked without the naive one. */
#include <float.h>

#include "tests/search/driver.h"
#include "tests/trie/catalogs.h"

enum { VOCAB = 8, STEPS = 6 };

static tb_search_catalog put(const tb_fixture *fixture, uint32_t length, tombola_tokens tokens) {
  const tombola_trie_source source = {sizeof source, tokens.count / length, tokens.ids,
                                      .length = length};
  tb_put_catalog(fixture->handle, "catalog", &source);
  return tb_search_catalog_of(&source, fixture->arena);
}

static tombola_endings search(const tb_fixture *fixture, const tombola_settings *settings,
                              const float *rows) {
  return tb_search_over(fixture->handle, &(const tombola_state){settings, .trie = "catalog"}, rows,
                        VOCAB);
}

static void assert_items_in_order(const tb_search_catalog *listing, tombola_endings endings,
                                  tombola_tokens order) {
  assert_int_equal(endings.count, order.count);
  for (size_t i = 0; i < order.count; i++)
    tb_assert_ending(listing, &endings.items[i], listing->items[order.ids[i]].tokens);
}

/* ---- Faults that other searches have had ---- */

static const float flat[STEPS][VOCAB];

static void fewer_items_than_beams_give_fewer_results(const tb_fixture *fixture) {
  const tb_search_catalog listing = put(fixture, 2, TB_TOKENS(1, 2, 1, 3));
  const tombola_settings settings = tb_search_settings(5);
  assert_items_in_order(&listing, search(fixture, &settings, *flat), TB_TOKENS(0, 1));
}

static void a_huge_logit_outside_the_trie_gets_in_nowhere(const tb_fixture *fixture) {
  static const float rows[2][VOCAB] = {{[3] = 1, [7] = 2e6F}, {[7] = 2e6F}};
  const tb_search_catalog listing = put(fixture, 2, TB_TOKENS(1, 2, 3, 0));
  const tombola_settings settings = tb_search_settings(4);
  const tombola_endings endings = search(fixture, &settings, *rows);
  assert_items_in_order(&listing, endings, TB_TOKENS(1, 0));
  tb_assert_near(endings.items->score, 1 - 4e6, 0);
}

static void a_narrow_first_level_gives_no_filler_or_duplicate(const tb_fixture *fixture) {
  const tb_search_catalog listing = put(fixture, 2, TB_TOKENS(5, 7, 2, 1, 5, 0, 2, 6, 5, 3, 2, 1));
  const tombola_settings settings = tb_search_settings(6);
  assert_items_in_order(&listing, search(fixture, &settings, *flat), TB_TOKENS(1, 3, 2, 4, 0));
}

/* The four best continuations finish at once. The fifth lives, and wins by its length. */
static void finished_and_live_beams_are_counted_apart(const tb_fixture *fixture) {
  static const float rows[2][VOCAB] = {{5, 5, 5, 5, 4.9F}, {[7] = 100}};
  tombola_settings settings = tb_search_settings(2);
  settings.stop_tokens = TB_TOKENS(0, 1, 2, 3);
  settings.max_tokens = 2;
  settings.early_stopping = TOMBOLA_EARLY_STOPPING_NEVER;
  const tombola_endings endings =
      tb_search_over(fixture->handle, &(const tombola_state){.settings = &settings}, *rows, VOCAB);
  assert_int_equal(endings.count, 2);
  tb_assert_ending(NULL, &endings.items[0], TB_TOKENS(4, 7));
  tb_assert_ending(NULL, &endings.items[1], TB_TOKENS(0));
  const tb_search_catalog listing = put(fixture, 1, TB_TOKENS(0, 1, 2, 3, 4));
  settings = tb_search_settings(2);
  assert_items_in_order(&listing, search(fixture, &settings, *rows), TB_TOKENS(0, 1));
}

/* The biased logit rounds up, to a logprob of 1.19 * FLT_MAX. */
static void the_largest_bias_gives_a_finite_score(const tb_fixture *fixture) {
  static const float row[VOCAB] = {[5] = 0x1p127F};
  tombola_settings settings = tb_search_settings(1);
  settings.logit_bias = (tombola_biases){&(const tombola_bias){5, FLT_MAX}, 1};
  settings.temperature = 1e-7;
  settings.max_tokens = 1;
  const tombola_endings endings =
      tb_search_over(fixture->handle, &(const tombola_state){.settings = &settings}, row, VOCAB);
  tb_assert_ending(NULL, endings.items, TB_TOKENS(5));
  tb_assert_near(endings.items->score, FLT_MAX, 0);
}

/* ---- Against brute force, in double ---- */

static double exact_score(const float *rows, tombola_tokens tokens, double temperature,
                          tombola_bias bias) {
  double score = 0;
  for (size_t step = 0; step < tokens.count; step++, rows += VOCAB) {
    double total = 0;
    for (int token = 0; token < VOCAB; token++) total += exp(rows[token] / temperature);
    score += rows[tokens.ids[step]] / temperature - log(total);
    if (tokens.ids[step] == bias.token) score += bias.bias;
  }
  return score;
}

static void a_wide_search_ranks_every_item_by_its_exact_score(const tb_fixture *fixture) {
  for (int catalog = 0; catalog < 25; catalog++) {
    const tombola_trie_source source = tb_catalog_within(fixture, VOCAB, 60);
    const tb_search_catalog whole = tb_search_catalog_of(&source, fixture->arena);
    const tb_search_catalog listing = catalog ? tb_random_exclusions(fixture, &whole) : whole;
    if (!listing.count) continue;
    tb_put_catalog(fixture->handle, "catalog", &source);
    float rows[STEPS * VOCAB];
    for (size_t i = 0; i < TB_COUNT(rows); i++) rows[i] = (float)(3 * tb_bell(fixture->random));
    const tombola_bias bias = {1, 2.5F};
    tombola_settings settings = tb_search_settings(60);
    settings.temperature = 0.5 + tb_uniform(fixture->random);
    settings.length_penalty = tb_bell(fixture->random);
    settings.logit_bias = (tombola_biases){&bias, 1};
    const tombola_state state = {&settings, .trie = "catalog", .excluded = listing.excluded};
    const tombola_endings endings = tb_search_over(fixture->handle, &state, rows, VOCAB);
    for (const tombola_ending *ending = endings.items; ending < endings.items + endings.count;
         ending++) {
      tb_assert_ending(&listing, ending, ending->tokens);
      assert_true(ending->items.count);
      tb_assert_near(ending->score, exact_score(rows, ending->tokens, settings.temperature, bias),
                     5e-5);
      tb_assert_near(
          ending->ranked_score * pow((double)ending->tokens.count, settings.length_penalty),
          ending->score, 1e-11);
      assert_true(ending == endings.items || ending[-1].ranked_score >= ending->ranked_score);
    }
    for (const tb_listed *item = listing.items; item < listing.items + listing.count; item++) {
      size_t times = 0;
      for (size_t i = 0; i < endings.count; i++)
        times += tb_are_same(endings.items[i].tokens, item->tokens);
      assert_int_equal(times, 1);
    }
  }
}

/* ---- Bad input ---- */

static void settings_that_a_search_cannot_honour_are_refused(const tb_fixture *fixture) {
  static const char *const cases[][2] = {
      {"top_k", "5"},           {"top_p", "0.9"},           {"min_p", "0.1"},
      {"logprobs", "0"},        {"frequency_penalty", "1"}, {"temperature", "0"},
      {"presence_penalty", "1"}};
  for (size_t i = 0; i < TB_COUNT(cases); i++) {
    tombola_settings settings = tb_search_settings(2);
    tb_assert_ok(tombola_settings_set(&settings, cases[i][0], cases[i][1], NULL));
    const tombola_change add = {TOMBOLA_ADD, .state.settings = &settings};
    tombola_error error;
    tb_assert_refused(tombola_apply(fixture->handle, &add, &error), TOMBOLA_INVALID_ARGUMENT,
                      &error, cases[i][0]);
  }
}

static void search_settings_that_contradict_each_other_are_refused(const tb_fixture *fixture) {
  /* The message names the last setting of each. */
  static const char *const cases[][6] = {
      {"beam_margin", "1"},
      {"beam_prefix_cap", "1"},
      {"beam_sampling", "true"},
      {"beam_width", "2", "beam_prefix_length", "2"},
      {"beam_width", "2", "beam_widths", "4,2"},
      {"beam_widths", "4,2", "top_k", "5"},
      {"beam_sampling", "true", "beam_widths", "4,2"},
      {"beam_width", "2", "beam_sampling", "true", "beam_margin", "1"},
      {"beam_width", "2", "beam_sampling", "true", "beam_prefix_cap", "1"},
      {"beam_width", "2", "beam_sampling", "true", "repetition_penalty", "2"},
      {"beam_width", "2", "beam_sampling", "true", "length_penalty", "2"},
      {"beam_width", "2", "beam_sampling", "true", "early_stopping", "true"}};
  tombola_error error;
  for (size_t i = 0; i < TB_COUNT(cases); i++) {
    tombola_settings settings = tombola_default_settings();
    size_t at = 0;
    for (; at < TB_COUNT(*cases) && cases[i][at]; at += 2)
      tb_assert_ok(tombola_settings_set(&settings, cases[i][at], cases[i][at + 1], NULL));
    const tombola_change add = {TOMBOLA_ADD, .state.settings = &settings};
    tb_assert_refused(tombola_apply(fixture->handle, &add, &error), TOMBOLA_INVALID_ARGUMENT,
                      &error, cases[i][at - 2]);
    tombola_settings_free(&settings);
  }
  tombola_settings settings = tombola_default_settings();
  settings.beam_widths = TB_TOKENS(4, 0, 2);
  tb_assert_refused(tombola_settings_check(&settings, &error), TOMBOLA_INVALID_ARGUMENT, &error,
                    "the width of step 2 must be from 1 to 4096, not 0");
}

static void assert_invalid(const tb_fixture *fixture, tombola_step step, const char *cause) {
  int32_t tokens[2 * 2];
  const tombola_results results = {sizeof results, .token_stride = 2, .tokens = tokens};
  tombola_error error;
  tb_assert_refused(tombola_run(fixture->handle, &step, &results, &error), TOMBOLA_INVALID_ARGUMENT,
                    &error, cause);
}

static void refuse_wrong_rows(const tb_fixture *fixture) {
  const tombola_step right = tb_beam_step(*flat, VOCAB);
  tombola_step step = right;
  step.kinds = &(const tombola_row_kind){TOMBOLA_DRAW};
  assert_invalid(fixture, step, "takes only beam rows");
  step = right;
  step.logits_counts = (const uint32_t[]){0};
  assert_invalid(fixture, step, "2 live beams");
  step.logits_counts = (const uint32_t[]){2};
  assert_invalid(fixture, step, "no logits row 1");
  step.logits.rows = 2;
  step.masks = (tombola_masks){(const int32_t[]){-1}, 1, 1, 0, TOMBOLA_HOST};
  assert_invalid(fixture, step, "no mask row 1");
  assert_invalid(fixture, tb_beam_step(*flat, 3), "trie: token 3 is outside");
  step = right;
  step.logits.rows = 0;
  step.sparse = &(const tombola_sparse_row){(const int32_t[]){2}, *flat, .count = 1};
  step.sparse_count = 1;
  assert_invalid(fixture, step, "log_normalizer");
  step = right;
  step.sequences = NULL;
  assert_invalid(fixture, step, "added with a beam_width");
}

static void a_wrong_row_or_change_is_refused_and_the_search_goes_on(const tb_fixture *fixture) {
  const tb_search_catalog listing = put(fixture, 2, TB_TOKENS(1, 2, 3, 0));
  const tombola_settings settings = tb_search_settings(2);
  tb_start_search(fixture->handle, &(const tombola_state){&settings, .trie = "catalog"});
  tombola_step step = tb_beam_step(*flat, VOCAB);
  tb_assert_ok(tombola_run(fixture->handle, &step, NULL, NULL));
  refuse_wrong_rows(fixture);
  tombola_error error;
  for (tombola_change_kind kind = TOMBOLA_UPDATE; kind <= TOMBOLA_FORK; kind++) {
    const tombola_change change = {kind, kind == TOMBOLA_FORK,
                                   .state.sample_index = kind == TOMBOLA_FORK};
    tb_assert_refused(tombola_apply(fixture->handle, &change, &error), TOMBOLA_INVALID_ARGUMENT,
                      &error, "can only be dropped");
  }
  int32_t token;
  tombola_results results = {sizeof results, .tokens = &token};
  tb_assert_refused(tombola_run(fixture->handle, &step, &results, &error), TOMBOLA_INVALID_ARGUMENT,
                    &error, "token_stride is 1");
  step.positions = (const int64_t[]){0};
  tb_assert_status(tombola_run(fixture->handle, &step, NULL, NULL), TOMBOLA_WRONG_POSITION);
  step = tb_beam_step((const float[VOCAB]){NAN}, VOCAB);
  tb_assert_refused(tombola_run(fixture->handle, &step, NULL, &error), TOMBOLA_BAD_LOGITS, &error,
                    "token 0");

  tombola_endings endings;
  results = (tombola_results){sizeof results, .endings = &endings};
  step = tb_beam_step(*flat, VOCAB);
  tb_assert_ok(tombola_run(fixture->handle, &step, &results, NULL));
  assert_items_in_order(&listing, endings, TB_TOKENS(0, 1));
}

static void a_vocabulary_that_lacks_a_beams_token_is_refused(const tb_fixture *fixture) {
  enum { WIDE = 5000 };
  static const float row[WIDE] = {[WIDE - 1] = 1};
  tombola_settings settings = tb_search_settings(2);
  settings.no_repeat_ngram = 1;
  tb_start_search(fixture->handle, &(const tombola_state){.settings = &settings});
  const tombola_step wide = tb_beam_step(row, WIDE), narrow = tb_beam_step(row, VOCAB);
  tb_assert_ok(tombola_run(fixture->handle, &wide, NULL, NULL));
  tombola_error error;
  tb_assert_refused(tombola_run(fixture->handle, &narrow, NULL, &error), TOMBOLA_INVALID_ARGUMENT,
                    &error, "token 4999 is outside the vocabulary of 8");
  tb_assert_ok(tombola_run(fixture->handle, &wide, NULL, NULL));
}

static void a_search_is_neither_stateless_nor_made_by_an_update(const tb_fixture *fixture) {
  const tombola_settings settings = tb_search_settings(2);
  tombola_error error;
  tb_assert_refused(tombola_sample(fixture->handle, &settings, *flat, VOCAB, &(int32_t){0}, &error),
                    TOMBOLA_INVALID_ARGUMENT, &error, "cannot be stateless");
  tb_start_search(fixture->handle, &(const tombola_state){0});
  const tombola_change update = {TOMBOLA_UPDATE, .state.settings = &settings};
  tb_assert_refused(tombola_apply(fixture->handle, &update, &error), TOMBOLA_INVALID_ARGUMENT,
                    &error, "cannot set beam_width");
}

static void steps_in_flight_keep_their_endings(const tb_fixture *fixture) {
  tb_check_searches_in_flight(fixture);
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(fewer_items_than_beams_give_fewer_results),
      TB_BACKEND_TEST(a_huge_logit_outside_the_trie_gets_in_nowhere),
      TB_BACKEND_TEST(a_narrow_first_level_gives_no_filler_or_duplicate),
      TB_BACKEND_TEST(finished_and_live_beams_are_counted_apart),
      TB_BACKEND_TEST(the_largest_bias_gives_a_finite_score),
      TB_BACKEND_TEST(a_wide_search_ranks_every_item_by_its_exact_score),
      TB_TEST(settings_that_a_search_cannot_honour_are_refused),
      TB_TEST(search_settings_that_contradict_each_other_are_refused),
      TB_BACKEND_TEST(a_wrong_row_or_change_is_refused_and_the_search_goes_on),
      TB_BACKEND_TEST(a_vocabulary_that_lacks_a_beams_token_is_refused),
      TB_TEST(a_search_is_neither_stateless_nor_made_by_an_update),
      TB_BACKEND_TEST(steps_in_flight_keep_their_endings),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
