/* A partial row gives the whole row's result, or asks for the whole row. */
#include "tests/support/batch.h"
#include "tests/support/generate.h"
#include "tests/support/reference.h"
#include "tests/support/testing.h"

static uint64_t case_count(void) { return tb_number_from_environment("TOMBOLA_CASES", 6000); }

static tombola_sparse_row *compact(const tb_fixture *fixture, const float *logits, uint32_t rows,
                                   uint32_t vocab_size, uint32_t count) {
  const tombola_step step = {sizeof step, .vocab_size = vocab_size,
                             .logits = {logits, TOMBOLA_F32, .rows = rows}};
  tombola_sparse_row *sparse = TB_NEW(fixture->arena, tombola_sparse_row, rows);
  const size_t entries = (size_t)rows * count;
  tb_assert_ok(tombola_compact(fixture->handle, &step, count,
                               TB_NEW(fixture->arena, int32_t, entries),
                               TB_NEW(fixture->arena, float, entries), sparse, NULL));
  return sparse;
}

static tb_answer ask_best(const tb_fixture *fixture, tb_test_case test_case, uint32_t count) {
  test_case.sparse = compact(fixture, test_case.logits, 1, test_case.vocab_size, count);
  return tb_run_case(fixture->handle, &test_case, fixture->arena);
}

static void assert_enough(const tb_fixture *fixture, const tb_test_case *test_case,
                          uint32_t count) {
  const tb_answer whole = tb_reference(test_case, fixture->arena),
                  found = ask_best(fixture, *test_case, count);
  tb_assert_ok(found.status);
  assert_true(tb_answers_agree(&whole, &found));
}

static void assert_too_few(const tb_fixture *fixture, const tb_test_case *test_case,
                           uint32_t count) {
  tb_assert_status(ask_best(fixture, *test_case, count).status, TOMBOLA_NEEDS_WHOLE_ROW);
}

static void top_p_takes_its_share_of_the_whole_row(const tb_fixture *fixture) {
  float logits[11];
  for (size_t i = 0; i < 11; i++) logits[i] = logf(i < 3 ? (float[]){.5F, .38F, .04F}[i] : .01F);
  tb_test_case test_case = tb_case_of(logits, 11);
  test_case.settings.top_p = 0.9;
  test_case.settings.logprobs_mode = TOMBOLA_LOGPROBS_PROCESSED;
  test_case.kind = TOMBOLA_SCORE_ALL;
  const float *scores = ask_best(fixture, test_case, 4).scores;
  for (size_t i = 0; i < 4; i++)
    tb_assert_near(expf(scores[i]), ((double[]){.543, .413, .043, 0}[i]), 1e-3);
  assert_enough(fixture, &test_case, 3);
  assert_too_few(fixture, &test_case, 2);
  test_case.settings.top_p = 1;
  assert_too_few(fixture, &test_case, 10);
  assert_enough(fixture, &test_case, 11);
}

static void a_row_that_leaves_out_no_mass_is_not_partial(const tb_fixture *fixture) {
  const float logits[] = {1, -INFINITY, 2, 0};
  for (uint32_t count = 1; count <= 5; count++)
    assert_int_equal(compact(fixture, logits, 1, 4, count)->partial, count < 3);
}

static void a_token_that_may_be_lifted_needs_the_whole_row(const tb_fixture *fixture) {
  tb_test_case test_case = tb_case_of((const float[]){-1, -2, -4, -5}, 4);
  test_case.settings.temperature = 0;
  tombola_bias bias = {3, 0.5F};
  test_case.settings.logit_bias = (tombola_biases){&bias, 1};
  assert_enough(fixture, &test_case, 2);
  bias.bias = 1.5F;
  assert_too_few(fixture, &test_case, 2);
  test_case.settings.banned_tokens = TB_TOKENS(3);
  assert_enough(fixture, &test_case, 2);
  test_case.prompt = TB_TOKENS(2);
  test_case.settings.repetition_penalty = 0.25;
  assert_too_few(fixture, &test_case, 2);
  assert_enough(fixture, &test_case, 3);
}

static void a_raw_score_needs_its_token_listed(const tb_fixture *fixture) {
  tb_test_case test_case = tb_case_of((const float[]){-1, -2, -4, -5}, 4);
  test_case.kind = TOMBOLA_SCORE;
  test_case.score_tokens = TB_TOKENS(2);
  assert_too_few(fixture, &test_case, 2);
  tb_assert_near(*ask_best(fixture, test_case, 3).scores,
                 *tb_reference(&test_case, fixture->arena).scores, 1e-6);
}

static void a_report_needs_all_the_mass_that_its_mode_counts(const tb_fixture *fixture) {
  tb_test_case test_case = tb_case_of((const float[]){-1, -2, -4, -5}, 4);
  tombola_settings *settings = &test_case.settings;
  settings->top_k = 1;
  settings->entropy = true;
  assert_too_few(fixture, &test_case, 3);
  settings->logprobs = 1;
  test_case.masks = (tombola_masks){(const int32_t[]){0x7}, 1, 1, 0, TOMBOLA_HOST};
  settings->banned_tokens = TB_TOKENS(2);
  settings->logprobs_mode = TOMBOLA_LOGPROBS_MASKED;
  assert_too_few(fixture, &test_case, 2);
  assert_enough(fixture, &test_case, 3);
  settings->logprobs_mode = TOMBOLA_LOGPROBS_TEMPERED;
  assert_too_few(fixture, &test_case, 1);
  assert_enough(fixture, &test_case, 2);
}

/* Coarse logits make ties, at the list's end too. */
static float *random_rows(const tb_fixture *fixture, size_t count) {
  float *logits = TB_NEW(fixture->arena, float, count);
  const uint32_t levels = TB_PICK(fixture->random, uint32_t, 4, 30, 100000);
  for (size_t i = 0; i < count; i++) {
    const float level = (float)tb_below(fixture->random, levels) / (float)levels;
    logits[i] = 12 * level * level * level - 4;
  }
  return logits;
}

static tb_test_case random_case(const tb_fixture *fixture, const float *logits,
                                uint32_t vocab_size) {
  tb_random *random = fixture->random;
  tb_test_case test_case = tb_case_of(logits, vocab_size);
  tombola_settings *settings = &test_case.settings;
  settings->seed = tb_below(random, 1000000);
  settings->temperature = TB_PICK(random, double, 0, 0.3, 1, 1, 1, 2);
  settings->top_k = TB_PICK(random, int32_t, 0, 0, 2, 7, 30);
  settings->top_p = TB_PICK(random, double, 1, 0.31, 0.77, 0.953);
  settings->min_p = TB_PICK(random, double, 0, 0, 0.02, 0.4);
  settings->order = (tombola_order)tb_below(random, 4);
  settings->logprobs = 3;
  settings->logprobs_mode = TOMBOLA_LOGPROBS_PROCESSED;
  settings->entropy = settings->seed % 2;
  settings->kept_tokens = (int32_t)(settings->seed % 7);
  return test_case;
}

static void add_history(const tb_fixture *fixture, tb_test_case *test_case) {
  const tb_id_source source = {
      .random = fixture->random,
      .arena = fixture->arena,
      .vocab_size = test_case->vocab_size,
      .favourites = tb_favourites_of(test_case->logits, test_case->vocab_size, fixture->arena)};
  test_case->prompt = tb_random_tokens(&source, 6);
  test_case->output = tb_random_tokens(&source, 4);
  if (tb_one_in(source.random, 2)) tb_random_bans(&source, &test_case->settings);
  if (tb_one_in(source.random, 2)) tb_random_adjustments(&source, &test_case->settings);
  if (tb_one_in(source.random, 3)) tb_random_history_rules(&source, &test_case->settings);
  if (tb_one_in(source.random, 4)) test_case->masks = tb_random_masks(&source);
}

/* Whether the list is sure to prove what a case with no history keeps. */
static bool must_be_enough(const tb_test_case *test_case, uint32_t count, tb_test_arena *arena) {
  const tombola_settings *settings = &test_case->settings;
  const tb_ranking all = tb_reference_ranking(test_case->logits, test_case->vocab_size, arena);
  const uint32_t kept = tb_reference_truncate(all, test_case).count;
  const bool counts_first = settings->order != TOMBOLA_ORDER_SGLANG || settings->top_p == 1;
  if (settings->temperature == 0 ||
      (counts_first && settings->top_k && (uint32_t)settings->top_k <= count))
    return true;
  if (settings->top_p == 1) return kept < count;
  if (settings->temperature != 1 || settings->top_k || settings->min_p != 0) return false;
  tb_test_case lower = *test_case, higher = *test_case;
  lower.settings.top_p -= 1e-4;
  higher.settings.top_p += 1e-4;
  return kept <= count &&
         tb_reference_truncate(all, &lower).count == tb_reference_truncate(all, &higher).count;
}

static void random_draws_are_the_whole_rows_or_ask_for_it(const tb_fixture *fixture) {
  uint64_t enough = 0;
  for (uint64_t turn = 0; turn < case_count(); turn++) {
    const uint32_t vocab_size = 3 + tb_below(fixture->random, 150);
    const uint32_t count = 1 + tb_below(fixture->random, vocab_size - 1);
    tb_test_case test_case = random_case(fixture, random_rows(fixture, vocab_size), vocab_size);
    if (turn % 2) add_history(fixture, &test_case);
    if (turn % 3 == 2) test_case.settings.logprobs = -1;
    if (turn % 4 == 1) tb_random_stages(fixture->random, &test_case.settings);
    const tb_answer whole = tb_reference(&test_case, fixture->arena),
                    found = ask_best(fixture, test_case, count);
    const bool asks = found.status == TOMBOLA_NEEDS_WHOLE_ROW;
    enough += !asks;
    if (asks ? test_case.prompt.count || !must_be_enough(&test_case, count, fixture->arena)
             : tb_answers_agree(&whole, &found))
      continue;
    tb_print_case(&test_case);
    fail_msg("the best %u tokens gave %s", count, tombola_status_name(found.status));
  }
  assert_true(enough > case_count() / 2 && enough < case_count());
}

/* Runs sequence 1's step over dense rows, and sequence 2's over their best tokens, and then over
 * the whole rows if it asks. Returns whether the best were enough. */
static bool step_both(const tb_fixture *fixture, tombola_step step, uint32_t count,
                      uint32_t *token_count) {
  enum { SLOTS = 4 };
  int32_t tokens[2][SLOTS], origins[2][SLOTS];
  tombola_results results = {sizeof results, .token_stride = SLOTS, .tokens = tokens[0],
                             .origins = origins[0], .token_counts = token_count};
  step.sequences = &(const uint64_t){1};
  const tombola_status whole = tombola_run(fixture->handle, &step, &results, NULL);
  step.sequences = &(const uint64_t){2};
  results.tokens = tokens[1];
  results.origins = origins[1];
  tombola_step partial = step;
  partial.sparse = compact(fixture, step.logits.data, step.logits.rows, step.vocab_size, count);
  partial.sparse_count = step.logits.rows;
  partial.logits.rows = 0;
  tombola_status status = tombola_run(fixture->handle, &partial, &results, NULL);
  const bool is_enough = status != TOMBOLA_NEEDS_WHOLE_ROW;
  if (!is_enough) status = tombola_run(fixture->handle, &step, &results, NULL);
  tb_assert_status(status, whole);
  assert_memory_equal(tokens[0], tokens[1], sizeof *tokens);
  assert_memory_equal(origins[0], origins[1], sizeof *origins);
  return is_enough;
}

static void start_both(const tb_fixture *fixture, const tb_test_case *test_case) {
  for (uint64_t id = 1; id <= 2; id++) {
    (void)tombola_apply(fixture->handle, &(tombola_change){TOMBOLA_DROP, .sequence = id}, NULL);
    tb_add_sequence(fixture->handle, id, test_case);
  }
}

static void random_rounds_are_the_whole_rows_or_ask_for_them(const tb_fixture *fixture) {
  enum { VOCAB = 24, DRAFTS = 3 };
  const uint64_t turns = case_count() / 5;
  uint64_t enough = 0;
  for (uint64_t turn = 0; turn < turns; turn++) {
    const float *logits = random_rows(fixture, (size_t)VOCAB * (DRAFTS + 1));
    tb_test_case test_case = random_case(fixture, logits, VOCAB);
    if (turn % 2) add_history(fixture, &test_case);
    test_case.settings.rule = (tombola_rule)(turn % 3);
    test_case.settings.draft_unconstrained = true;
    test_case.settings.draft_top_k = 2;
    start_both(fixture, &test_case);
    int32_t drafts[DRAFTS];
    for (size_t i = 0; i < DRAFTS; i++)
      drafts[i] = tb_reference_ranking(logits + i * VOCAB, VOCAB, fixture->arena).entries->token;
    const tombola_step step = {
        sizeof step,
        .vocab_size = VOCAB,
        .logits = {logits, TOMBOLA_F32, .rows = DRAFTS + 1},
        .draft_logits = {logits, TOMBOLA_F32, .rows = DRAFTS},
        .row_count = 1,
        .kinds = &(const tombola_row_kind){TOMBOLA_VERIFY},
        .drafts = &(const tombola_drafts){{drafts, DRAFTS}, .has_q = turn % 3}};
    enough += step_both(fixture, step, 1 + tb_below(fixture->random, VOCAB - 1), NULL);
  }
  assert_true(enough > turns / 3 && enough < turns);
}

static void a_row_that_a_round_does_not_reach_need_not_be_enough(const tb_fixture *fixture) {
  const float logits[] = {9, 0, 0, 1, 1, 1};
  tb_test_case test_case = tb_case_of(logits, 3);
  test_case.settings.min_p = 0.1;
  for (int32_t draft = 0; draft < 2; draft++) {
    start_both(fixture, &test_case);
    const tombola_step step = {sizeof step,
                               .vocab_size = 3,
                               .logits = {logits, TOMBOLA_F32, .rows = 2},
                               .row_count = 1,
                               .kinds = &(const tombola_row_kind){TOMBOLA_VERIFY},
                               .drafts = &(const tombola_drafts){.tokens = {&draft, 1}}};
    assert_int_equal(step_both(fixture, step, 2, NULL), draft == 1);
  }
}

static void random_searches_are_the_whole_rows_or_ask_for_them(const tb_fixture *fixture) {
  enum { VOCAB = 16, WIDTH = 3 };
  uint32_t refused = 0;
  for (uint64_t turn = 0; turn < case_count() / 15; turn++) {
    tb_test_case test_case = tb_case_of(NULL, VOCAB);
    test_case.settings.beam_width = WIDTH;
    test_case.settings.max_tokens = 5;
    test_case.settings.beam_softmax = (tombola_beam_softmax)(turn / 2 % 2);
    const int32_t stop = 0;
    const tombola_bias bias = {5, 3};
    if (turn % 2) {
      test_case.settings.no_repeat_ngram = 2;
      test_case.settings.stop_tokens = (tombola_tokens){&stop, 1};
      test_case.settings.logit_bias = (tombola_biases){&bias, 1};
    }
    start_both(fixture, &test_case);
    for (uint32_t beams = 1; beams;) {
      const uint32_t count = 1 + tb_below(fixture->random, 8);
      const tombola_step step = {
          sizeof step,
          .vocab_size = VOCAB,
          .logits = {random_rows(fixture, (size_t)VOCAB * beams), TOMBOLA_F32, .rows = beams},
          .row_count = 1,
          .kinds = &(const tombola_row_kind){TOMBOLA_BEAM},
          .logits_counts = &(const uint32_t){beams}};
      const bool is_enough = step_both(fixture, step, count, &beams);
      assert_true(is_enough || turn % 2 || count < WIDTH);
      refused += !is_enough;
    }
  }
  assert_true(refused);
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(top_p_takes_its_share_of_the_whole_row),
      TB_BACKEND_TEST(a_row_that_leaves_out_no_mass_is_not_partial),
      TB_BACKEND_TEST(a_token_that_may_be_lifted_needs_the_whole_row),
      TB_BACKEND_TEST(a_raw_score_needs_its_token_listed),
      TB_BACKEND_TEST(a_report_needs_all_the_mass_that_its_mode_counts),
      TB_BACKEND_TEST(random_draws_are_the_whole_rows_or_ask_for_it),
      TB_BACKEND_TEST(random_rounds_are_the_whole_rows_or_ask_for_them),
      TB_BACKEND_TEST(a_row_that_a_round_does_not_reach_need_not_be_enough),
      TB_BACKEND_TEST(random_searches_are_the_whole_rows_or_ask_for_them),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
