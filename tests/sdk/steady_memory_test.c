/* What the library allocates once it is running. */
#include "tests/core/speculation/models.h"
#include "tests/core/speculation/rounds.h"
#include "tests/sdk/busy.h"
#include "tests/search/driver.h"
#include "tests/support/batch.h"
#include "tests/support/generate.h"
#include "tests/support/heap/heap.h"
#include "tests/support/testing.h"
#include "tests/trie/catalogs.h"

enum { VOCAB = TB_BUSY_VOCAB };

static size_t calls_in_steady_steps(tombola *handle, const tombola_step *step,
                                    const tombola_results *results) {
  for (int warming = 0; warming < 6; warming++) (void)tombola_run(handle, step, results, NULL);
  const size_t before = tb_heap.calls;
  for (int turn = 0; turn < 12; turn++) (void)tombola_run(handle, step, results, NULL);
  return tb_heap.calls - before;
}

static void a_steady_stateless_step_allocates_nothing(const tb_fixture *fixture) {
  const size_t at_first = tb_heap.calls;
  const tb_case_batch batch = tb_random_cases(fixture->random, VOCAB, 80, fixture->arena);
  assert_true(tb_heap.calls > at_first);
  const tombola_step step = tb_step_of(batch.cases, batch.count, fixture->arena);
  const tombola_results results = tb_results_for(&step, fixture->arena);
  assert_int_equal(calls_in_steady_steps(fixture->handle, &step, &results), 0);
  assert_true(tb_results_agree(batch.answers, batch.count, &results));
}

/* A history that doubles does allocate, so this one stays between two powers of two. */
static void a_steady_step_of_a_sequence_allocates_nothing(const tb_fixture *fixture) {
  const tb_test_case test_case = tb_busy_case(fixture, 600);
  tb_add_sequence(fixture->handle, 0, &test_case);
  tombola_step step = tb_step_over(test_case.logits, VOCAB, 1, fixture->arena);
  step.sequences = (const uint64_t[]){0};
  const tombola_results results = tb_results_for(&step, fixture->arena);
  for (int round = 0; round < 10; round++)
    assert_int_equal(calls_in_steady_steps(fixture->handle, &step, &results), 0);
  assert_int_equal(results.positions[0], 179);
}

static void a_sequence_takes_memory_for_its_history_and_not_for_the_vocabulary(
    const tb_fixture *fixture) {
  enum { SEQUENCES = 100 };
  tb_test_case test_case = tb_busy_case(fixture, 10);
  test_case.output = TB_TOKENS(TOMBOLA_MAX_VOCAB_SIZE - 1);
  const size_t before = tb_heap.bytes;
  for (uint64_t i = 0; i < SEQUENCES; i++) tb_add_sequence(fixture->handle, i, &test_case);
  assert_true(tb_heap.bytes - before < (size_t)SEQUENCES * 8192);
}

static void a_steady_step_of_rounds_allocates_nothing(const tb_fixture *fixture) {
  tb_round_cases rounds = tb_random_rounds(fixture->random, 300, 60, fixture->arena);
  for (uint32_t row = 0; row < rounds.step.row_count; row++)
    ((tombola_state *)rounds.step.states)[row].trie = NULL;
  const tombola_results results = tb_round_results_for(&rounds.step, fixture->arena);
  assert_int_equal(calls_in_steady_steps(fixture->handle, &rounds.step, &results), 0);
}

/* One row has sized the CPU's scratch memory, which does not depend on the batch. */
static void the_first_batch_of_a_reserved_shape_allocates_nothing(const tb_fixture *fixture) {
  enum { ROWS = 100, DRAFTS = 4 };
  const float *logits = TB_NEW(fixture->arena, float, (size_t)(DRAFTS + 1) * VOCAB);
  tb_test_case test_case = tb_case_of(logits, VOCAB);
  test_case.settings.logprobs = 20;
  uint64_t sequences[ROWS];
  tombola_row_kind kinds[ROWS];
  tombola_drafts drafts[ROWS];
  const tombola_tokens chain = TB_TOKENS(1, 2, 3, 4);
  for (uint32_t row = 0; row < ROWS; row++) {
    tb_add_sequence(fixture->handle, sequences[row] = row, &test_case);
    kinds[row] = TOMBOLA_VERIFY;
    drafts[row] = (tombola_drafts){.tokens = chain};
  }
  tombola_step step = tb_step_over(logits, VOCAB, ROWS, fixture->arena);
  step.logits.rows = DRAFTS + 1;
  step.sequences = sequences;
  step.kinds = kinds;
  step.drafts = drafts;
  step.row_count = 1;
  (void)calls_in_steady_steps(fixture->handle, &step, NULL);
  const tombola_step_shape shape = {sizeof shape, .row_count = ROWS, .vocab_size = VOCAB,
                                    .drafts = DRAFTS, .top_logprobs = 20};
  tb_assert_ok(tombola_reserve(fixture->handle, &shape, NULL));
  step.row_count = ROWS;
  const size_t before = tb_heap.calls;
  tb_assert_ok(tombola_run(fixture->handle, &step, NULL, NULL));
  assert_int_equal(tb_heap.calls, before);
}

/* Notes how many allocations there have been at positions 150 and 250. */
static tombola_status note_calls(void *calls, const tombola_emitted *emitted,
                                 tombola_error *error) {
  (void)error;
  if (emitted->position % 100 == 50) ((size_t *)calls)[emitted->position / 100] = tb_heap.calls;
  return TOMBOLA_OK;
}

/* Between those positions the history does not double. */
static void a_steady_round_of_the_loop_allocates_nothing(const tb_fixture *fixture) {
  tb_toy_model target = {TB_THE_TARGET, VOCAB}, drafter = {TB_GOOD_DRAFTER, VOCAB};
  for (tombola_rule rule = 0; rule <= TOMBOLA_RULE_BLOCK; rule++) {
    tb_test_case test_case = tb_busy_case(fixture, 600);
    test_case.settings.rule = rule;
    test_case.settings.min_tokens = test_case.settings.max_tokens = 251;
    size_t calls[3] = {0};
    tombola_speculation speculation =
        tb_toy_speculation(&test_case.settings, &target, &drafter, &(tb_text){0});
    speculation.state.prompt = test_case.prompt;
    speculation.on_token = note_calls;
    speculation.on_token_context = calls;
    tb_assert_ok(tombola_speculate(fixture->handle, &speculation, NULL, NULL));
    assert_true(calls[1] > 0 && calls[2] == calls[1]);
  }
}

/* The record of its beams doubles at steps 32 and 64. */
static void a_steady_step_of_a_search_allocates_nothing(const tb_fixture *fixture) {
  const tombola_trie_source source = tb_even_catalog(fixture, 5000, 60, 40);
  tb_put_catalog(fixture->handle, "catalog", &source);
  const tombola_state state = tb_busy_search(fixture);
  tb_start_search(fixture->handle, &state);
  const tombola_step step =
      tb_beam_step(tb_model_logits(fixture->random, VOCAB, fixture->arena), VOCAB);
  uint32_t beams = 0;
  const tombola_results results = {sizeof results, .token_counts = &beams};
  (void)calls_in_steady_steps(fixture->handle, &step, &results);
  (void)calls_in_steady_steps(fixture->handle, &step, &results);
  assert_int_equal(calls_in_steady_steps(fixture->handle, &step, &results), 0);
  assert_true(beams > 20);
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(a_steady_stateless_step_allocates_nothing),
      TB_BACKEND_TEST(a_steady_step_of_a_sequence_allocates_nothing),
      TB_TEST(a_sequence_takes_memory_for_its_history_and_not_for_the_vocabulary),
      TB_BACKEND_TEST(a_steady_step_of_rounds_allocates_nothing),
      TB_TEST(the_first_batch_of_a_reserved_shape_allocates_nothing),
      TB_TEST(a_steady_round_of_the_loop_allocates_nothing),
      TB_BACKEND_TEST(a_steady_step_of_a_search_allocates_nothing),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
