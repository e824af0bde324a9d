/* Searches against their definition. TOMBOLA_SEARCHES sets how many batches of them are run. */
#include "tests/search/lockstep.h"
#include "tests/trie/catalogs.h"

static void run_batches(const tb_fixture *fixture, uint64_t batches, uint32_t most_tokens,
                        uint32_t searches) {
  tb_census census = {0};
  for (uint64_t i = 0; i < batches; i++) {
    tb_fixture own = *fixture;
    tb_test_arena arena = {0};
    own.arena = &arena;
    tb_run_random_searches(&own, 1 + tb_up_to(own.random, most_tokens), searches, &census);
    tb_test_arena_free(&arena);
  }
  assert_true(census.beams > batches && census.endings > batches && census.failures);
}

static void random_searches_are_the_naive_ones(const tb_fixture *fixture) {
  run_batches(fixture, tb_number_from_environment("TOMBOLA_SEARCHES", 60), 2500, 5);
}

static void many_searches_share_a_batch_and_its_threads(const tb_fixture *fixture) {
  tb_fixture threaded = *fixture;
  threaded.handle = tb_open_handle(fixture, 3);
  run_batches(&threaded, 2, 100, 100);
  tombola_close(threaded.handle);
}

static tb_trial plain_trial(uint32_t vocab_size, int32_t width, const tb_search_catalog *listing) {
  tb_trial trial = {.naive = {.start = tb_case_of(NULL, vocab_size), .listing = listing}};
  trial.naive.start.settings.beam_width = width;
  trial.naive.start.settings.max_tokens = 3;
  return trial;
}

/* The children of the second level are most of the vocabulary, or a good part, or a few. */
static void nodes_of_any_fan_out_give_the_naive_beams(const tb_fixture *fixture) {
  enum { VOCAB = 1100, FIRSTS = 12, WIDTH = 10 };
  for (uint32_t fan_out = 2000; fan_out > 5; fan_out /= 4) {
    const tombola_trie_source source = tb_even_catalog(fixture, FIRSTS * fan_out, 3, VOCAB);
    for (size_t i = 0; i < source.count; i++) ((int32_t *)source.tokens)[3 * i] %= FIRSTS;
    tb_put_catalog(fixture->handle, "catalog", &source);
    const tb_search_catalog listing = tb_search_catalog_of(&source, fixture->arena);
    tb_trial trials[6];
    for (size_t i = 0; i < TB_COUNT(trials); i++) {
      trials[i] = plain_trial(VOCAB, WIDTH, &listing);
      trials[i].masked = i % 2;
      trials[i].shares_a_row = i == 2;
    }
    tb_census census = {0};
    tb_run_in_lockstep(fixture, trials, TB_COUNT(trials), &census);
    assert_true(census.endings > WIDTH * TB_COUNT(trials) / 2);
  }
}

static void the_widest_search_is_the_naive_one(const tb_fixture *fixture) {
  enum { VOCAB = 80 };
  const tombola_trie_source source = tb_even_catalog(fixture, 7000, 3, VOCAB);
  tb_put_catalog(fixture->handle, "catalog", &source);
  const tb_search_catalog listing = tb_search_catalog_of(&source, fixture->arena);
  tb_trial trials[] = {plain_trial(VOCAB, TOMBOLA_MAX_BEAM_WIDTH, &listing),
                       plain_trial(VOCAB, TOMBOLA_MAX_BEAM_WIDTH, NULL)};
  tb_census census = {0};
  tb_run_in_lockstep(fixture, trials, 2, &census);
  assert_int_equal(census.endings, 2 * TOMBOLA_MAX_BEAM_WIDTH);
}

/* These have enough beams to index their prompts. Three tokens make most of a prompt, so that a
 * lead has from no match to hundreds. */
static void searches_that_index_their_ngrams_are_the_naive_ones(const tb_fixture *fixture) {
  enum { VOCAB = 12, WIDTH = 70, PROMPT = 400 };
  tb_trial trials[10];
  for (size_t i = 0; i < TB_COUNT(trials); i++) {
    const size_t length = i % 2 ? PROMPT : 3 + i;
    int32_t *prompt = TB_NEW(fixture->arena, int32_t, length);
    for (size_t at = 0; at < length; at++)
      prompt[at] = (int32_t)tb_below(fixture->random, at % 16 ? 3 : VOCAB / 2);
    trials[i] = plain_trial(VOCAB, WIDTH, NULL);
    trials[i].naive.start.prompt = (tombola_tokens){prompt, length};
    tombola_settings *settings = &trials[i].naive.start.settings;
    settings->no_repeat_ngram = 1 + (int32_t)i / 2;
    settings->max_tokens = 10;
    static const tombola_bias biases[] = {{0, 4}, {1, 4}, {2, 4}};
    settings->logit_bias = (tombola_biases){biases, TB_COUNT(biases)};
  }
  tb_census census = {0};
  tb_run_in_lockstep(fixture, trials, TB_COUNT(trials), &census);
  assert_true(census.endings > WIDTH * TB_COUNT(trials) / 2);
}

/* These outgrow their tables of n-grams, and hand them from beam to beam many times. */
static void long_searches_without_repeats_are_the_naive_ones(const tb_fixture *fixture) {
  enum { VOCAB = 9, LENGTH = 70 };
  tb_trial trials[12];
  for (size_t i = 0; i < TB_COUNT(trials); i++) {
    trials[i] = plain_trial(VOCAB, 2 + (int32_t)i, NULL);
    static const int32_t prompt[] = {1, 2, 1, VOCAB, 0};
    trials[i].naive.start.prompt = (tombola_tokens){prompt, i % 6};
    trials[i].shares_a_row = i % 2;
    tombola_settings *settings = &trials[i].naive.start.settings;
    settings->no_repeat_ngram = 3 + (int32_t)i % 3;
    settings->max_tokens = LENGTH;
    static const tombola_bias biases[] = {{0, 6}, {1, 6}, {2, 6}};
    settings->logit_bias = (tombola_biases){biases, TB_COUNT(biases)};
  }
  tb_census census = {0};
  tb_run_in_lockstep(fixture, trials, TB_COUNT(trials), &census);
  assert_true(census.beams > LENGTH * TB_COUNT(trials));
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(random_searches_are_the_naive_ones),
      TB_BACKEND_TEST(many_searches_share_a_batch_and_its_threads),
      TB_BACKEND_TEST(nodes_of_any_fan_out_give_the_naive_beams),
      TB_BACKEND_TEST(the_widest_search_is_the_naive_one),
      TB_BACKEND_TEST(searches_that_index_their_ngrams_are_the_naive_ones),
      TB_TEST(long_searches_without_repeats_are_the_naive_ones),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
