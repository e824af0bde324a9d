/* Results that the library sizes hold what the caller's own arrays would, and a search's rows need
 * no kinds or counts. */
#include "tests/core/speculation/rounds.h"
#include "tests/search/driver.h"
#include "tests/support/heap/heap.h"

enum { VOCAB = 4 };
static const float rising[8][VOCAB] = {{0, 1, 2, 3}, {3, 2, 1, 0}, {0, 3, 1, 2}, {2, 0, 3, 1}};
static const uint64_t ids[] = {0, 1, 2};

static tombola_step step_over(uint32_t logits_rows, uint32_t row_count) {
  return (tombola_step){.size = sizeof(tombola_step),
                        .vocab_size = VOCAB,
                        .logits = {.data = rising, .rows = logits_rows},
                        .row_count = row_count,
                        .sequences = ids};
}

static void add(tombola *handle, uint64_t id, int32_t beam_width, int32_t logprobs) {
  tombola_settings settings = tb_search_settings(beam_width);
  settings.logprobs = logprobs;
  settings.temperature = beam_width ? 1 : 0;
  settings.max_tokens = beam_width ? 2 : -1;
  tb_assert_ok(
      tombola_apply(handle, &(tombola_change){TOMBOLA_ADD, id, .state.settings = &settings}, NULL));
}

static void one_set_of_results_serves_random_rounds_of_any_shape(const tb_fixture *fixture) {
  tombola_results *results = tombola_results_new();
  for (int turn = 0; turn < 100; turn++) {
    tb_test_arena arena = {0};
    const tb_round_cases rounds = tb_random_rounds(fixture->random, tb_up_to(fixture->random, 200),
                                                   tb_up_to(fixture->random, 6), &arena);
    tb_put_tries(fixture->handle, &rounds);
    (void)tombola_run(fixture->handle, &rounds.step, results, NULL);
    assert_int_equal(results->row_count, rounds.step.row_count);
    for (uint32_t row = 0; row < results->row_count; row++) {
      const tb_round_answer expected = tb_reference_round(&rounds, row, &arena);
      assert_true(tb_round_agrees(&expected, results, row));
    }
    tb_test_arena_free(&arena);
  }
  tombola_results_free(results);
}

static void top_entries_follow_the_settings_and_steady_steps_allocate_nothing(
    const tb_fixture *fixture) {
  tombola_results *results = tombola_results_new();
  add(fixture->handle, 0, 0, 1);
  add(fixture->handle, 1, 0, 3);
  tombola_step step = step_over(2, 2);
  step.kinds = (const tombola_row_kind[]){TOMBOLA_PEEK, TOMBOLA_PEEK};
  for (int turn = 0; turn < 6; turn++) {
    const size_t calls = tb_heap.calls;
    tb_assert_ok(tombola_run(fixture->handle, &step, results, NULL));
    assert_true(turn < 3 || tb_heap.calls == calls);
    assert_true(results->token_stride == 1 && results->top_stride == 3);
    assert_memory_equal(results->top_tokens, ((int32_t[]){3, -1, -1, 0, 1, 2}),
                        6 * sizeof(int32_t));
    assert_true(results->top_logprobs[1] == -INFINITY);
  }
  tombola_results_free(results);
}

static void a_step_may_read_the_results_that_it_fills(const tb_fixture *fixture) {
  tombola_results *results = tombola_results_new();
  add(fixture->handle, 0, 0, -1);
  tombola_step step = step_over(1, 1);
  tb_assert_ok(tombola_run(fixture->handle, &step, results, NULL));
  step = step_over(2, 1);
  step.kinds = &(const tombola_row_kind){TOMBOLA_VERIFY};
  step.drafts = &(const tombola_drafts){.tokens = {results->tokens, 1}};
  tb_assert_ok(tombola_run(fixture->handle, &step, results, NULL));
  assert_true(*results->accepted == 1 && results->tokens[0] == 3 && results->tokens[1] == 0);
  tombola_results_free(results);
}

static void each_step_in_flight_has_results_of_its_own(const tb_fixture *fixture) {
  tombola_results *first = tombola_results_new(), *second = tombola_results_new();
  add(fixture->handle, 0, 3, -1);
  tombola_error error;
  const tombola_step opening = step_over(1, 1), closing = step_over(3, 1);
  tb_assert_ok(tombola_submit(fixture->handle, &opening, first, NULL));
  tb_assert_refused(tombola_submit(fixture->handle, &closing, first, &error),
                    TOMBOLA_INVALID_ARGUMENT, &error, "results of its own");
  tb_assert_refused(tombola_run(fixture->handle, &closing, first, &error), TOMBOLA_INVALID_ARGUMENT,
                    &error, "results of its own");
  tb_assert_ok(tombola_submit(fixture->handle, &closing, second, NULL));
  tb_assert_ok(tombola_wait(fixture->handle, NULL) || tombola_wait(fixture->handle, NULL));
  assert_true(first->token_stride == 3 && !*first->statuses);
  assert_memory_equal(first->tokens, ((int32_t[]){3, 2, 1}), 3 * sizeof(int32_t));
  /* The endings outlast the search, and the handle's next step. */
  tb_assert_ok(tombola_apply(fixture->handle, &(tombola_change){.kind = TOMBOLA_DROP}, NULL));
  assert_int_equal(second->endings->count, 3);
  assert_memory_equal(second->endings->items->tokens.ids, ((int32_t[]){3, 3}), 2 * sizeof(int32_t));
  tombola_results_free(first);
  tombola_results_free(second);
}

/* The lost search had three rows, so the draw would otherwise read the wrong one. */
static void rows_after_an_unknown_search_are_not_misread(const tb_fixture *fixture) {
  tombola_results *results = tombola_results_new();
  add(fixture->handle, 1, 0, -1);
  tombola_step step = step_over(4, 2);
  tb_assert_status(tombola_run(fixture->handle, &step, results, NULL), TOMBOLA_UNKNOWN_SEQUENCE);
  tb_assert_status(results->statuses[1], TOMBOLA_INVALID_ARGUMENT);
  tb_assert_contains(results->errors[1].message, "give logits_counts");
  step.logits.rows = 2;
  tb_assert_status(tombola_run(fixture->handle, &step, results, NULL), TOMBOLA_UNKNOWN_SEQUENCE);
  assert_true(!results->statuses[1] && !results->positions[1]);
  tombola_results_free(results);
}

static void a_refused_step_leaves_no_earlier_results(const tb_fixture *fixture) {
  tombola_results *results = tombola_results_new();
  add(fixture->handle, 0, 0, -1);
  tombola_step step = step_over(1, 1);
  tb_assert_ok(tombola_run(fixture->handle, &step, results, NULL));
  step = step_over(3, 3);
  step.vocab_size = 0;
  tb_assert_status(tombola_run(fixture->handle, &step, results, NULL), TOMBOLA_INVALID_ARGUMENT);
  assert_true(results->row_count == 3 && results->statuses[2] && results->tokens[0] == -1);
  tb_assert_status(tombola_run(fixture->handle, NULL, results, NULL), TOMBOLA_INVALID_ARGUMENT);
  assert_int_equal(results->row_count, 0);
  tombola_results_free(results);
  tombola_results_free(NULL);
}

/* Whichever allocation fails, the sequence has moved only if its token was returned. */
static void a_failed_allocation_loses_no_token(const tb_fixture *fixture) {
  enum { WIDE = 1000 };
  tombola_step step = step_over(1, 1);
  step.vocab_size = WIDE;
  step.logits.data = TB_NEW(fixture->arena, float, WIDE);
  size_t cut_short = 0;
  tombola_status status = TOMBOLA_OUT_OF_MEMORY;
  for (size_t call = 1; status; call++) {
    const ptrdiff_t live = tb_heap.live;
    tombola *handle = tb_open_handle(fixture, 1);
    tombola_results *results = tombola_results_new();
    add(handle, 0, 0, WIDE);
    tombola_error error;
    tb_heap.failing_call = tb_heap.calls + call;
    status = tombola_run(handle, &step, results, &error);
    tb_heap.failing_call = 0;
    if (status) tb_assert_status(status, TOMBOLA_OUT_OF_MEMORY);
    const bool has_token = results->row_count && *results->tokens >= 0;
    cut_short += status && has_token && strstr(error.message, "cut short");
    tb_assert_ok(tombola_run(handle, &step, results, NULL));
    assert_true(*results->positions == has_token && *results->top_counts == WIDE);
    tombola_results_free(results);
    tombola_close(handle);
    assert_int_equal(tb_heap.live, live);
  }
  assert_true(cut_short > 0);
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(one_set_of_results_serves_random_rounds_of_any_shape),
      TB_TEST(top_entries_follow_the_settings_and_steady_steps_allocate_nothing),
      TB_TEST(a_step_may_read_the_results_that_it_fills),
      TB_TEST(each_step_in_flight_has_results_of_its_own),
      TB_TEST(rows_after_an_unknown_search_are_not_misread),
      TB_TEST(a_refused_step_leaves_no_earlier_results),
      TB_TEST(a_failed_allocation_loses_no_token),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
