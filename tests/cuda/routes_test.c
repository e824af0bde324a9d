/* Long rows against the CPU back end, on GPUs of several sizes. A short row is one block's work and
 * fits the shortlist. These rows are scanned in slices, are summed by the whole grid, and overflow
 * what a block can hold, so they take the routes that the other suites seldom reach. */
#include "tests/cuda/gpu.h"
#include "tests/support/batch.h"
#include "tests/support/generate.h"
#include "tests/support/halves.h"
#ifdef TB_STAND_IN
#include "tests/cuda/runtime/stand_in.h"
#endif

enum { MOST_TOP = 600, MOST_ROWS = 19, MOST_DRAFTS = 3 };

static const int multiprocessors[] = {1, 2, 8, 132};
static tombola *cpu, *gpus[TB_COUNT(multiprocessors)];

/* Each trial takes the next GPU. */
static tombola_results run_both(const tb_fixture *fixture, uint32_t trial, tombola_step step) {
  tb_fixture on_gpu = *fixture;
  on_gpu.handle = gpus[trial % TB_COUNT(gpus)];
  return tb_run_both(&on_gpu, cpu, step, MOST_DRAFTS + 1, MOST_TOP);
}

/* ---- Rows ---- */

/* Blocks help with the sums of a row of over 16,384 tokens, and one of over 32,768 has a window for
 * every thread. */
static uint32_t long_vocab_size(tb_random *random) {
  return TB_PICK(random, uint32_t, 16384, 20480, 32768, 50000) + tb_up_to(random, 1024) - 1;
}

typedef enum shape { PEAKED, FLAT, MOSTLY_ABSENT, CONSTANT, FEW_VALUES, ZEROS, SHAPES } shape;

static shape any_shape(tb_random *random) { return (shape)tb_below(random, SHAPES); }

static float *row_of(const tb_fixture *fixture, shape kind, uint32_t vocab_size) {
  tb_random *random = fixture->random;
  float *logits = tb_model_logits(random, vocab_size, fixture->arena);
  const uint32_t odds = 1 + tb_up_to(random, vocab_size / 4);
  for (float *logit = logits; logit < logits + vocab_size; logit++) {
    if (kind == FLAT) *logit = (float)(0.5 * tb_bell(random));
    if (kind == MOSTLY_ABSENT && !tb_one_in(random, odds)) *logit = -INFINITY;
    if (kind == CONSTANT) *logit = -2.5F;
    if (kind == FEW_VALUES) *logit = tb_one_in(random, odds) ? 3 : (float)tb_below(random, 3);
    if (kind == ZEROS) *logit = TB_PICK(random, float, 0.0F, -0.0F, -1);
  }
  return logits;
}

static tombola_logits in_any_type(const tb_fixture *fixture, const float *logits, uint32_t rows,
                                  uint32_t columns) {
  const tombola_dtype dtype =
      TB_PICK(fixture->random, tombola_dtype, TOMBOLA_F32, TOMBOLA_F16, TOMBOLA_BF16);
  if (dtype == TOMBOLA_F32) return (tombola_logits){logits, dtype, rows, 0, TOMBOLA_HOST};
  const size_t count = (size_t)rows * columns;
  uint16_t *halves = TB_NEW(fixture->arena, uint16_t, count);
  for (size_t i = 0; i < count; i++) halves[i] = tb_half_bits(dtype, logits[i]);
  return (tombola_logits){halves, dtype, rows, 0, TOMBOLA_HOST};
}

/* ---- Settings ---- */

static tb_test_case case_about(const tb_fixture *fixture, shape kind, uint32_t vocab_size) {
  tb_test_case test_case = tb_case_of(row_of(fixture, kind, vocab_size), vocab_size);
  test_case.settings.seed = tb_random_word(fixture->random) >> 1;
  test_case.settings.temperature = TB_PICK(fixture->random, double, 0.6, 1, 1, 2);
  test_case.settings.order = (tombola_order)tb_below(fixture->random, 3);
  return test_case;
}

/* Around the most that the short way takes, and the most that a block holds. */
static int32_t edge_count(tb_random *random) {
  return TB_PICK(random, int32_t, 2, 50, 320, 320, 512, 512) - 1 + (int32_t)tb_below(random, 3);
}

static void truncate_somehow(tb_random *random, tombola_settings *settings) {
  if (tb_one_in(random, 2))
    settings->top_k =
        tb_one_in(random, 4) ? 600 + (int32_t)tb_below(random, 15000) : edge_count(random);
  if (tb_one_in(random, 2)) settings->top_p = TB_PICK(random, double, 0.01, 0.5, 0.9, 0.999);
  if (tb_one_in(random, 4)) settings->min_p = TB_PICK(random, double, 1e-6, 0.02, 0.5, 1);
}

static void ask_for_logprobs(tb_random *random, tombola_settings *settings) {
  settings->logprobs = tb_one_in(random, 4) ? edge_count(random) : TB_PICK(random, int32_t, 0, 5);
  if (tb_one_in(random, 3)) settings->logprobs_mode = TOMBOLA_LOGPROBS_PROCESSED;
}

static tb_id_source ids_for(const tb_fixture *fixture, const tb_test_case *test_case) {
  return (tb_id_source){fixture->random, fixture->arena, test_case->vocab_size,
                        tb_favourites_of(test_case->logits, test_case->vocab_size, fixture->arena)};
}

static void penalize(const tb_fixture *fixture, tb_test_case *test_case) {
  const tb_id_source source = ids_for(fixture, test_case);
  test_case->output = tb_random_tokens(&source, tb_up_to(fixture->random, 2000));
  test_case->settings.repetition_penalty = 1.3;
  test_case->settings.frequency_penalty = 0.1;
}

/* ---- Draws ---- */

typedef tb_test_case case_maker(const tb_fixture *fixture, uint32_t vocab_size);

static void run_batch(const tb_fixture *fixture, uint32_t trial, uint32_t vocab_size, uint32_t rows,
                      case_maker *make) {
  tb_test_case cases[MOST_ROWS];
  for (uint32_t row = 0; row < rows; row++) cases[row] = make(fixture, vocab_size);
  tombola_step step = tb_step_of(cases, rows, fixture->arena);
  step.logits = in_any_type(fixture, step.logits.data, rows, vocab_size);
  const tombola_results results = run_both(fixture, trial, step);
  for (uint32_t row = 0; row < rows; row++)
    assert_int_not_equal(results.statuses[row], TOMBOLA_INVALID_ARGUMENT);
  tb_test_arena_free(fixture->arena);
}

static void run_batches(const tb_fixture *fixture, uint32_t trials, case_maker *make) {
  for (uint32_t trial = 0; trial < tb_trials(trials); trial++) {
    const uint32_t vocab_size = long_vocab_size(fixture->random);
    run_batch(fixture, trial, vocab_size, tb_up_to(fixture->random, 3), make);
  }
}

static tb_test_case truncated(const tb_fixture *fixture, uint32_t vocab_size) {
  tb_test_case test_case = case_about(fixture, any_shape(fixture->random), vocab_size);
  truncate_somehow(fixture->random, &test_case.settings);
  return test_case;
}

static void truncations_agree(const tb_fixture *fixture) { run_batches(fixture, 24, truncated); }

/* The smaller top-p is, the more winners fall outside the nucleus and are drawn again. */
static tb_test_case by_top_p_alone(const tb_fixture *fixture, uint32_t vocab_size) {
  tb_test_case test_case = case_about(fixture, any_shape(fixture->random), vocab_size);
  test_case.settings.top_p = TB_PICK(fixture->random, double, 1e-6, 0.05, 0.5, 0.9);
  if (tb_one_in(fixture->random, 4)) penalize(fixture, &test_case);
  return test_case;
}

static void top_p_alone_agrees(const tb_fixture *fixture) {
  run_batches(fixture, 16, by_top_p_alone);
}

static tb_test_case at_extreme_temperature(const tb_fixture *fixture, uint32_t vocab_size) {
  tb_test_case test_case = truncated(fixture, vocab_size);
  test_case.settings.temperature =
      TB_PICK(fixture->random, double, 0, 1e-44, 1e-19, 1e-17, 1e-4, 1e4, 1e17, 1e19, 3e38);
  if (tb_one_in(fixture->random, 3)) ask_for_logprobs(fixture->random, &test_case.settings);
  return test_case;
}

static void extreme_temperatures_agree(const tb_fixture *fixture) {
  run_batches(fixture, 12, at_extreme_temperature);
}

static tb_test_case with_logprobs(const tb_fixture *fixture, uint32_t vocab_size) {
  tb_test_case test_case = truncated(fixture, vocab_size);
  ask_for_logprobs(fixture->random, &test_case.settings);
  if (tb_one_in(fixture->random, 3)) penalize(fixture, &test_case);
  return test_case;
}

static void logprobs_agree(const tb_fixture *fixture) { run_batches(fixture, 20, with_logprobs); }

/* A mask leaves a few tokens or about half. NaN and +inf are errors only where it leaves them. */
static tb_test_case masked_with_bad_logits(const tb_fixture *fixture, uint32_t vocab_size) {
  tb_random *random = fixture->random;
  tb_test_case test_case = with_logprobs(fixture, vocab_size);
  float *logits = (float *)test_case.logits;
  for (uint32_t left = tb_up_to(random, 4); left; left--) {
    const uint32_t from_end = tb_up_to(random, vocab_size);
    logits[vocab_size - from_end] = TB_PICK(random, float, NAN, -NAN, INFINITY);
  }
  if (tb_one_in(random, 4)) return test_case;
  const uint32_t words = (vocab_size + 31) / 32;
  uint32_t *mask = TB_NEW(fixture->arena, uint32_t, words);
  for (uint32_t left = TB_PICK(random, uint32_t, 1, 7, 600, vocab_size / 2); left; left--) {
    const uint32_t token = tb_below(random, vocab_size);
    mask[token / 32] |= 1U << token % 32;
  }
  test_case.masks = (tombola_masks){(const int32_t *)mask, 1, words, 0, TOMBOLA_HOST};
  return test_case;
}

static void masks_and_bad_logits_agree(const tb_fixture *fixture) {
  run_batches(fixture, 12, masked_with_bad_logits);
}

static tb_test_case of_any_kind(const tb_fixture *fixture, uint32_t vocab_size) {
  tb_test_case test_case = tb_random_case(fixture->random, vocab_size, fixture->arena);
  if (test_case.settings.logprobs > MOST_TOP) test_case.settings.logprobs = MOST_TOP;
  return test_case;
}

static void rows_of_any_kind_agree(const tb_fixture *fixture) {
  run_batches(fixture, 12, of_any_kind);
}

/* The three smaller GPUs run at most 2, 4 and 16 blocks. */
static void more_tasks_than_blocks_agree(const tb_fixture *fixture) {
  static const uint32_t rows[] = {5, 7, MOST_ROWS};
  for (uint32_t trial = 0; trial < tb_trials(3); trial++)
    run_batch(fixture, trial % 3, 17001, rows[trial % 3], with_logprobs);
}

/* A block chooses among 5,120 windows of 64 tokens at once. */
static void more_windows_than_a_batch_agree(const tb_fixture *fixture) {
  for (uint32_t trial = 0; trial < tb_trials(4); trial++) {
    const uint32_t vocab_size = 5120 * 64 + 40000 + tb_below(fixture->random, 1000);
    run_batch(fixture, trial, vocab_size, 1, trial % 3 ? truncated : with_logprobs);
  }
}

/* ---- Rounds ---- */

/* Each row is the case's, or as much of it as fits, with noise of its own. */
static tombola_logits rows_near(const tb_fixture *fixture, const tb_test_case *test_case,
                                uint32_t rows, uint32_t columns) {
  float *logits = TB_NEW(fixture->arena, float, (size_t)rows *columns);
  const double spread = TB_PICK(fixture->random, double, 0, 0.1, 0.5, 1);
  for (size_t i = 0; i < (size_t)rows * columns; i++)
    logits[i] = test_case->logits[i % columns] + (float)(spread * tb_bell(fixture->random));
  return in_any_type(fixture, logits, rows, columns);
}

/* Draws each draft from the drafter's row at its place, on the CPU. */
static void draw_drafts(tombola_step step, int32_t *tokens, uint32_t count) {
  step.kinds = (const tombola_row_kind[]){TOMBOLA_DRAFT};
  for (uint32_t place = 0; place < count; place++) {
    const tombola_drafts earlier = {.tokens = {tokens, place}};
    step.drafts = &earlier;
    step.logits_rows = &place;
    const tombola_results results = {.size = sizeof results, .tokens = &tokens[place]};
    if (tombola_run(cpu, &step, &results, NULL)) tokens[place] = 0;
  }
}

static tb_test_case case_for_round(const tb_fixture *fixture, tombola_rule rule) {
  tb_random *random = fixture->random;
  const shape kind = tb_one_in(random, 2) ? FLAT : any_shape(random);
  tb_test_case test_case = case_about(fixture, kind, long_vocab_size(random));
  test_case.settings.rule = rule;
  if (tb_one_in(random, 2)) truncate_somehow(random, &test_case.settings);
  if (tb_one_in(random, 3)) penalize(fixture, &test_case);
  if (tb_one_in(random, 4)) ask_for_logprobs(random, &test_case.settings);
  if (tb_one_in(random, 3)) test_case.settings.draft_temperature = 0.8;
  test_case.settings.draft_unconstrained = tb_one_in(random, 4);
  return test_case;
}

/* It has rows for `most` drafts, and `count` of them. Half of the drafters have a smaller
 * vocabulary. */
static tombola_step round_of(const tb_fixture *fixture, const tb_test_case *test_case,
                             uint32_t count, uint32_t most) {
  static const tombola_row_kind verify = TOMBOLA_VERIFY;
  tombola_step step = tb_step_of(test_case, 1, fixture->arena);
  step.mask_rows = NULL;
  step.masks = (tombola_masks){0};
  step.draft_vocab_size = step.vocab_size;
  if (tb_one_in(fixture->random, 2)) step.draft_vocab_size -= tb_up_to(fixture->random, 9000);
  step.logits = rows_near(fixture, test_case, most + 1, step.vocab_size);
  step.draft_logits = rows_near(fixture, test_case, most, step.draft_vocab_size);
  int32_t *tokens = TB_NEW(fixture->arena, int32_t, most);
  memset(tokens, -1, most * sizeof *tokens);
  draw_drafts(step, tokens, count);
  tombola_drafts *drafts = TB_NEW(fixture->arena, tombola_drafts, 1);
  *drafts =
      (tombola_drafts){{tokens, count}, NULL, test_case->settings.rule != TOMBOLA_RULE_MATCH, 0};
  uint32_t *logits_count = TB_NEW(fixture->arena, uint32_t, 1);
  *logits_count = count + 1;
  step.kinds = &verify;
  step.logits_counts = logits_count;
  step.drafts = drafts;
  return step;
}

static void residuals_agree(const tb_fixture *fixture, tombola_rule rule) {
  uint32_t refused = 0;
  for (uint32_t trial = 0; trial < tb_trials(12); trial++, tb_test_arena_free(fixture->arena)) {
    const tb_test_case test_case = case_for_round(fixture, rule);
    const uint32_t count = 1 + tb_below(fixture->random, MOST_DRAFTS);
    const tombola_results results =
        run_both(fixture, trial, round_of(fixture, &test_case, count, count));
    refused += !*results.statuses && *results.accepted < count;
  }
  if (refused < 4) fail_msg("only %u rounds drew from a residual", refused);
}

static void residuals_by_token_agree(const tb_fixture *fixture) {
  residuals_agree(fixture, TOMBOLA_RULE_TOKEN);
}

static void residuals_by_block_agree(const tb_fixture *fixture) {
  residuals_agree(fixture, TOMBOLA_RULE_BLOCK);
}

/* The CPU gets the drafts from the host. The GPU plans for the most, and finds `count` in its
 * memory. */
static void run_device_chain(const tb_fixture *fixture, uint32_t trial,
                             const tb_test_case *test_case, uint32_t count) {
  tombola_step step = round_of(fixture, test_case, count, MOST_DRAFTS);
  const tombola_results expected = tb_room_for(&step, MOST_DRAFTS + 1, MOST_TOP, fixture->arena),
                        actual = tb_room_for(&step, MOST_DRAFTS + 1, MOST_TOP, fixture->arena);
  const tombola_status status = tombola_run(cpu, &step, &expected, NULL);
  if (!count) tb_assert_ok(status);
  tb_gpu_arena arena = {0};
  tb_move_inputs(&step, fixture->random, &arena);
  step.device_drafts = (tombola_device_drafts){
      .tokens = tb_to_gpu(&arena, step.drafts->tokens.ids, MOST_DRAFTS * sizeof(int32_t), 0),
      .width = MOST_DRAFTS};
  const tombola_drafts planned = {{NULL, MOST_DRAFTS}, NULL, step.drafts->has_q, 0};
  step.drafts = &planned;
  step.logits_counts = (const uint32_t[]){MOST_DRAFTS + 1};
  tb_assert_status(tombola_run(gpus[trial % TB_COUNT(gpus)], &step, &actual, NULL), status);
  tb_assert_same_results(&step, &expected, &actual);
  tb_gpu_arena_free(&arena);
  tb_test_arena_free(fixture->arena);
}

static void chains_on_the_device_agree(const tb_fixture *fixture) {
  for (uint32_t trial = 0; trial < tb_trials(9); trial++) {
    const tb_test_case test_case =
        case_for_round(fixture, TB_PICK(fixture->random, tombola_rule, TOMBOLA_RULE_MATCH,
                                        TOMBOLA_RULE_TOKEN, TOMBOLA_RULE_BLOCK));
    run_device_chain(fixture, trial, &test_case, 1 + trial % MOST_DRAFTS);
  }
}

/* A round with no drafts is a plain draw, whose noise is not that of a round's last token. Bounds
 * on the wrong noise would skip the winner's window, but only in a long row. */
static void an_empty_chain_on_the_device_is_a_plain_draw(const tb_fixture *fixture) {
  for (uint32_t trial = 0; trial < tb_trials(4); trial++) {
    tb_test_case test_case = case_about(fixture, FLAT, long_vocab_size(fixture->random));
    test_case.settings.rule = trial % 2 ? TOMBOLA_RULE_TOKEN : TOMBOLA_RULE_BLOCK;
    test_case.settings.top_p = trial / 2 % 2 ? 0.9 : 1;
    run_device_chain(fixture, trial, &test_case, 0);
  }
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(truncations_agree),
      TB_BACKEND_TEST(top_p_alone_agrees),
      TB_BACKEND_TEST(extreme_temperatures_agree),
      TB_BACKEND_TEST(logprobs_agree),
      TB_BACKEND_TEST(masks_and_bad_logits_agree),
      TB_BACKEND_TEST(rows_of_any_kind_agree),
      TB_BACKEND_TEST(more_tasks_than_blocks_agree),
      TB_BACKEND_TEST(more_windows_than_a_batch_agree),
      TB_BACKEND_TEST(residuals_by_token_agree),
      TB_BACKEND_TEST(residuals_by_block_agree),
      TB_BACKEND_TEST(chains_on_the_device_agree),
      TB_BACKEND_TEST(an_empty_chain_on_the_device_is_a_plain_draw),
  };
  cpu = tb_open_on(TOMBOLA_BACKEND_AUTO, 0);
  for (size_t i = 0; i < TB_COUNT(gpus); i++) {
#ifdef TB_STAND_IN
    tb_stand_in_set_multiprocessors(multiprocessors[i]);
#endif
    gpus[i] = tb_open_on(TOMBOLA_BACKEND_CUDA, 0);
  }
  const int status = tb_run_tests(tests, TB_COUNT(tests));
  for (size_t i = 0; i < TB_COUNT(gpus); i++) tombola_close(gpus[i]);
  tombola_close(cpu);
  return status;
}
