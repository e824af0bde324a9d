/* beam_sampling, against the exact distribution of a sample without replacement. */
#include <stdlib.h>

#include "core/base/seeds.h"
#include "tests/search/driver.h"
#include "tests/support/reference.h"
#include "tests/support/statistics.h"

enum { VOCAB = 5, MOST_WIDTH = 40, MOST_SEQUENCES = 40 };

/* A model whose logits depend on the whole output so far, through its hash. */
static uint64_t hash_after(uint64_t hash, int32_t token) {
  return tb_mix(hash + 1 + (uint32_t)token);
}

static void write_logits(uint64_t hash, uint32_t vocab_size, float *logits) {
  for (uint32_t token = 0; token < vocab_size; token++)
    logits[token] = (float)(tb_mix(hash * 31 + token) % 1000) / 400;
}

static tombola_endings sample_beams(tombola *handle, const tombola_state *state) {
  tb_start_search(handle, state);
  float logits[MOST_WIDTH][VOCAB];
  uint64_t hashes[MOST_WIDTH] = {0}, parents[MOST_WIDTH];
  int32_t tokens[MOST_WIDTH], origins[MOST_WIDTH];
  uint32_t live = 1;
  tombola_endings endings;
  const tombola_results results = {sizeof results,      .token_counts = &live,
                                   .endings = &endings, .token_stride = MOST_WIDTH,
                                   .tokens = tokens,    .origins = origins};
  while (live) {
    for (uint32_t i = 0; i < live; i++) write_logits(parents[i] = hashes[i], VOCAB, logits[i]);
    const uint32_t rows = live;
    tombola_step step = tb_beam_step(*logits, VOCAB);
    step.logits.rows = rows;
    step.logits_counts = &rows;
    tb_assert_ok(tombola_run(handle, &step, &results, NULL));
    for (uint32_t i = 0; i < live; i++) hashes[i] = hash_after(parents[origins[i]], tokens[i]);
  }
  return endings;
}

/* ---- Every sequence that plain sampling can give, with its probability ---- */

typedef struct enumeration {
  const tb_search_catalog *listing;
  const tombola_settings *settings;
  tb_test_arena *arena;
  tombola_tokens sequences[MOST_SEQUENCES];
  double probabilities[MOST_SEQUENCES];
  uint32_t count;
} enumeration;

// NOLINTNEXTLINE(misc-no-recursion): it goes no deeper than a sequence is long.
static void enumerate(enumeration *all, tombola_tokens output, uint64_t hash, double probability) {
  const tombola_finish finish = tb_finish_under(all->listing, all->settings, output);
  if (finish) {
    if (all->listing && finish != TOMBOLA_FINISH_TRIE_LEAF) return;
    assert_true(all->count < MOST_SEQUENCES);
    all->sequences[all->count] = output;
    all->probabilities[all->count++] = probability;
    return;
  }
  float logits[VOCAB];
  write_logits(hash, VOCAB, logits);
  tb_test_case row = tb_case_of(logits, VOCAB);
  row.settings = *all->settings;
  row.output = output;
  row = tb_case_under(all->listing, row, all->arena);
  const float *processed = tb_reference_logits(&row, all->arena);
  double weights[VOCAB], total = 0;
  for (int token = 0; token < VOCAB; token++)
    total += weights[token] = exp(processed[token] / all->settings->temperature);
  for (int32_t token = 0; token < VOCAB; token++)
    if (weights[token] > 0)
      enumerate(all, tb_extended(output, token, all->arena), hash_after(hash, token),
                probability * weights[token] / total);
}

static uint32_t number_of(const enumeration *all, tombola_tokens tokens) {
  uint32_t number = 0;
  while (number < all->count && !tb_are_same(all->sequences[number], tokens)) number++;
  assert_true(number < all->count);
  return number;
}

/* Each of `width` results in turn is drawn from the sequences that are left. An outcome has their
 * numbers as its digits, the first lowest. */
static double probability_of(const enumeration *all, uint32_t outcome, uint32_t width) {
  if (!all->count) return 0;
  double left = 0, probability = 1;
  for (uint32_t i = 0; i < all->count; i++) left += all->probabilities[i];
  for (uint64_t drawn = 0; width--; outcome /= all->count) {
    const uint32_t number = outcome % all->count;
    if (drawn >> number & 1) return 0;
    drawn |= UINT64_C(1) << number;
    probability *= all->probabilities[number] / left;
    left -= all->probabilities[number];
  }
  return probability;
}

/* Compares the first `compared` results of many seeds with their exact distribution. */
static void assert_exact(const tb_fixture *fixture, tombola_settings settings,
                         const tb_search_catalog *listing, uint32_t compared) {
  enum { DRAWS = 20000 };
  enumeration all = {listing, &settings, fixture->arena, .count = 0};
  enumerate(&all, (tombola_tokens){0}, 0, 1);
  tombola_settings sampled = settings;
  sampled.beam_sampling = true;
  if (!sampled.beam_width) sampled.beam_width = (int32_t)compared;
  tombola_state state = {.settings = &sampled};
  tb_follow_listing(&state, listing);
  uint32_t size = 1;
  for (uint32_t i = 0; i < compared; i++) size *= all.count;
  int32_t *outcomes = TB_NEW(fixture->arena, int32_t, DRAWS);
  for (sampled.seed = 0; sampled.seed < DRAWS; sampled.seed++) {
    const tombola_endings endings = sample_beams(fixture->handle, &state);
    assert_true(endings.count >= compared);
    uint32_t outcome = 0;
    for (uint32_t i = compared; i--;) {
      const uint32_t number = number_of(&all, endings.items[i].tokens);
      tb_assert_near(endings.items[i].score, log(all.probabilities[number]), 1e-5);
      outcome = outcome * all.count + number;
    }
    outcomes[sampled.seed] = (int32_t)outcome;
  }
  double *probabilities = TB_NEW(fixture->arena, double, size);
  for (uint32_t i = 0; i < size; i++) probabilities[i] = probability_of(&all, i, compared);
  assert_true(tb_deviation(outcomes, DRAWS, probabilities, size, fixture->arena) < TB_FITS);
}

static tb_search_catalog put_mixed_lengths(const tb_fixture *fixture) {
  static const int32_t tokens[] = {1, 2, 1, 2, 1, 3, 2, 4, 3, 1, 3, 2, 2, 3, 2, 4, 4};
  static const uint64_t starts[] = {0, 1, 3, 6, 8, 10, 13, 16, 17};
  const tombola_trie_source source = {sizeof source, TB_COUNT(starts) - 1, tokens, .starts = starts,
                                      .has_end_token = true};
  tb_put_catalog(fixture->handle, "catalog", &source);
  return tb_search_catalog_of(&source, fixture->arena);
}

static void items_of_mixed_length_are_sampled_exactly(const tb_fixture *fixture) {
  const tb_search_catalog listing = put_mixed_lengths(fixture);
  tombola_settings settings = tombola_default_settings();
  assert_exact(fixture, settings, &listing, 3);
  settings.temperature = 0.7;
  settings.logit_bias = (tombola_biases){&(const tombola_bias){2, 0.8F}, 1};
  assert_exact(fixture, settings, &listing, 2);
}

static void the_items_of_a_filter_are_sampled_exactly(const tb_fixture *fixture) {
  const tb_search_catalog whole = put_mixed_lengths(fixture);
  tb_search_catalog filtered = whole;
  while (filtered.count < 4 || filtered.count > whole.count - 2)
    filtered = tb_random_filter(fixture, &whole, "some", false);
  assert_exact(fixture, tombola_default_settings(), &filtered, 3);
}

static void free_text_is_sampled_exactly(const tb_fixture *fixture) {
  tombola_settings settings = tombola_default_settings();
  settings.banned_tokens = TB_TOKENS(1, 3);
  settings.stop_tokens = TB_TOKENS(0);
  settings.min_tokens = 1;
  settings.max_tokens = 3;
  assert_exact(fixture, settings, NULL, 2);
}

/* Three of the items are cut short, so of five beams at least two give results. */
static void beams_that_die_leave_an_exact_sample_of_the_rest(const tb_fixture *fixture) {
  const tb_search_catalog listing = put_mixed_lengths(fixture);
  tombola_settings settings = tb_search_settings(5);
  settings.max_tokens = 3;
  assert_exact(fixture, settings, &listing, 2);
}

/* ---- Against plain draws ---- */

static tombola_tokens plain_sample(const tb_fixture *fixture, const tombola_state *state) {
  tb_start_search(fixture->handle, state);
  tombola_tokens output = {0};
  tombola_finish finish = TOMBOLA_FINISH_RUNNING;
  int32_t token = 0;
  const tombola_results results = {sizeof results, .finishes = &finish, .tokens = &token};
  for (uint64_t hash = 0; !*results.finishes; hash = hash_after(hash, token)) {
    float logits[VOCAB];
    write_logits(hash, VOCAB, logits);
    tombola_step step = tb_beam_step(logits, VOCAB);
    step.kinds = NULL;
    tb_assert_ok(tombola_run(fixture->handle, &step, &results, NULL));
    output = tb_extended(output, token, fixture->arena);
  }
  return output;
}

static void a_wider_sample_extends_a_narrower_and_starts_with_the_plain_one(
    const tb_fixture *fixture) {
  for (uint64_t seed = 0; seed < (tb_tests_cuda() ? 4 : 200); seed++) {
    const tombola_trie_source source = tb_catalog_within(fixture, VOCAB, MOST_WIDTH);
    tb_put_catalog(fixture->handle, "catalog", &source);
    const tb_search_catalog whole = tb_search_catalog_of(&source, fixture->arena);
    const tb_search_catalog filtered =
        seed % 2 ? tb_random_filter(fixture, &whole, "some", false) : whole;
    const tb_search_catalog listing = tb_random_exclusions(fixture, &filtered);
    if (!listing.count) continue;
    tombola_settings settings = tombola_default_settings();
    settings.seed = seed;
    settings.temperature = 0.3 + tb_uniform(fixture->random);
    tombola_state state = {&settings, .sample_index = seed % 3};
    tb_follow_listing(&state, &listing);
    tombola_tokens known[MOST_WIDTH] = {plain_sample(fixture, &state)};
    size_t known_count = 1;
    settings.beam_sampling = true;
    for (settings.beam_width = 1; settings.beam_width <= MOST_WIDTH; settings.beam_width *= 3) {
      const tombola_endings endings = sample_beams(fixture->handle, &state);
      assert_true(endings.count >= known_count);
      for (size_t i = 0; i < endings.count; i++) {
        const tombola_tokens tokens = endings.items[i].tokens;
        if (i == known_count)
          known[known_count++] = tb_joined(tokens, (tombola_tokens){0}, fixture->arena);
        tb_assert_ending(&listing, &endings.items[i], known[i]);
      }
    }
  }
}

/* Most tokens of a long row never get their noise. Drawing again and again with the same noise,
 * each time without the earlier winners, gives the order that all of it would. */
static void a_long_row_is_sampled_in_the_order_of_its_noise(const tb_fixture *fixture) {
  enum { LONG_VOCAB = 5000, WIDTH = 30 };
  for (uint64_t seed = 0; seed < (tb_tests_cuda() ? 1 : 20); seed++) {
    float *logits = tb_model_logits(fixture->random, LONG_VOCAB, fixture->arena);
    tombola_settings settings = tombola_default_settings();
    settings.seed = seed;
    settings.temperature = seed % 2 ? 0.5 : 4;
    settings.max_tokens = 1;
    tombola_settings sampled = settings;
    sampled.beam_width = WIDTH;
    sampled.beam_sampling = true;
    const tombola_endings endings = tb_search_over(
        fixture->handle, &(const tombola_state){.settings = &sampled}, logits, LONG_VOCAB);
    assert_int_equal(endings.count, WIDTH);
    for (size_t i = 0; i < WIDTH; i++) {
      tb_test_case row = tb_case_of(logits, LONG_VOCAB);
      row.settings = settings;
      const int32_t token = tb_reference(&row, fixture->arena).token;
      assert_int_equal(*endings.items[i].tokens.ids, token);
      logits[token] = -INFINITY;
    }
  }
}

static void a_partial_row_is_asked_for_whole(const tb_fixture *fixture) {
  tombola_settings settings = tb_search_settings(1);
  settings.beam_sampling = true;
  tb_start_search(fixture->handle, &(const tombola_state){.settings = &settings});
  tombola_step step = tb_beam_step(NULL, VOCAB);
  step.logits.rows = 0;
  step.sparse = &(const tombola_sparse_row){
      (const int32_t[]){2, 3}, (const float[]){9, 0}, 2, true, 9.1, true};
  step.sparse_count = 1;
  tb_assert_status(tombola_run(fixture->handle, &step, NULL, NULL), TOMBOLA_NEEDS_WHOLE_ROW);
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(items_of_mixed_length_are_sampled_exactly),
      TB_TEST(the_items_of_a_filter_are_sampled_exactly),
      TB_TEST(free_text_is_sampled_exactly),
      TB_TEST(beams_that_die_leave_an_exact_sample_of_the_rest),
      TB_BACKEND_TEST(a_wider_sample_extends_a_narrower_and_starts_with_the_plain_one),
      TB_BACKEND_TEST(a_long_row_is_sampled_in_the_order_of_its_noise),
      TB_TEST(a_partial_row_is_asked_for_whole),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
