/* Submit, poll and wait. */
#include "tests/support/batch.h"
#include "tests/support/testing.h"

enum { VOCAB = 500, STEPS = 3 * TOMBOLA_MAX_IN_FLIGHT };

static const float flat[VOCAB] = {0};
static const uint64_t sequence = 1;

static tombola_step start_sequence(const tb_fixture *fixture) {
  const tb_test_case test_case = tb_case_of(flat, VOCAB);
  tb_add_sequence(fixture->handle, sequence, &test_case);
  tombola_step step = tb_step_over(flat, VOCAB, 1, fixture->arena);
  step.sequences = &sequence;
  return step;
}

static void steps_in_flight_run_in_order_and_give_what_blocking_calls_do(
    const tb_fixture *fixture) {
  const tombola_step step = start_sequence(fixture);
  int32_t tokens[STEPS];
  uint32_t positions[STEPS], waited = 0;
  for (uint32_t submitted = 0; waited < STEPS;) {
    const bool may_submit = submitted < STEPS && submitted - waited < TOMBOLA_MAX_IN_FLIGHT;
    if (may_submit && (submitted == waited || !tb_one_in(fixture->random, 4))) {
      positions[submitted] = UINT32_MAX;
      /* Both structs are gone by the time that the step ends. */
      const tombola_step copy = step;
      const tombola_results results = {
          .size = sizeof results, .tokens = &tokens[submitted], .positions = &positions[submitted]};
      tb_assert_ok(tombola_submit(fixture->handle, &copy, &results, NULL));
      submitted++;
    } else {
      tb_assert_ok(tombola_wait(fixture->handle, NULL));
      assert_int_equal(positions[waited], waited);
      waited++;
    }
  }
  tb_test_case test_case = tb_case_of(flat, VOCAB);
  for (size_t position = 0; position < STEPS; position++) {
    test_case.output = (tombola_tokens){tokens, position};
    assert_int_equal(tokens[position], tb_checked_answer(fixture, &test_case).token);
  }
}

static void a_full_queue_refuses_more_and_closing_abandons_it(const tb_fixture *fixture) {
  const tombola_step step = start_sequence(fixture);
  tombola_error error;
  for (int i = 0; i < TOMBOLA_MAX_IN_FLIGHT; i++)
    tb_assert_ok(tombola_submit(fixture->handle, &step, NULL, NULL));
  tb_assert_refused(tombola_submit(fixture->handle, &step, NULL, &error), TOMBOLA_LIMIT_EXCEEDED,
                    &error, "in flight");
  tb_assert_ok(tombola_wait(fixture->handle, NULL));
  tb_assert_ok(tombola_submit(fixture->handle, &step, NULL, NULL));
}

static void a_blocking_call_cannot_pass_a_step_in_flight(const tb_fixture *fixture) {
  const tombola_step step = start_sequence(fixture);
  tombola_error error;
  tb_assert_refused(tombola_wait(fixture->handle, &error), TOMBOLA_INVALID_ARGUMENT, &error,
                    "no step");
  tb_assert_ok(tombola_submit(fixture->handle, &step, NULL, NULL));
  tb_assert_refused(tombola_run(fixture->handle, &step, NULL, &error), TOMBOLA_INVALID_ARGUMENT,
                    &error, "in flight");
  tb_assert_ok(tombola_wait(fixture->handle, NULL));
  tb_assert_ok(tombola_run(fixture->handle, &step, NULL, NULL));
}

static void a_failed_step_fails_its_own_wait_alone(const tb_fixture *fixture) {
  tombola_step step = start_sequence(fixture);
  const int64_t positions[] = {0, 5, 1};
  for (size_t i = 0; i < TB_COUNT(positions); i++) {
    step.positions = &positions[i];
    tb_assert_ok(tombola_submit(fixture->handle, &step, NULL, NULL));
  }
  tb_assert_ok(tombola_wait(fixture->handle, NULL));
  tb_assert_status(tombola_wait(fixture->handle, NULL), TOMBOLA_WRONG_POSITION);
  tb_assert_ok(tombola_wait(fixture->handle, NULL));
}

static void a_cpu_step_is_ready_as_soon_as_it_is_submitted(const tb_fixture *fixture) {
  const tombola_step step = start_sequence(fixture);
  tombola_error error;
  bool ready = true;
  tb_assert_refused(tombola_poll(fixture->handle, &ready, &error), TOMBOLA_INVALID_ARGUMENT, &error,
                    "no step");
  assert_false(ready);
  for (int i = 0; i < 2; i++) tb_assert_ok(tombola_submit(fixture->handle, &step, NULL, NULL));
  tb_assert_status(tombola_poll(fixture->handle, NULL, NULL), TOMBOLA_INVALID_ARGUMENT);
  for (int i = 0; i < 2; i++) {
    tb_assert_ok(tombola_poll(fixture->handle, &ready, NULL));
    assert_true(ready);
    tb_assert_ok(tombola_wait(fixture->handle, NULL));
  }
}

static void reserving_takes_a_possible_shape_and_an_idle_handle(const tb_fixture *fixture) {
  tombola *handle = fixture->handle;
  const tombola_step step = start_sequence(fixture);
  const tombola_step_shape good = {sizeof good, .row_count = 4, .vocab_size = VOCAB,
                                   .top_logprobs = UINT32_MAX, .overlay_capacity = UINT32_MAX};
  const char *const causes[] = {"rows", "vocabulary", "drafts", "vocab_size is 0", "shape.size"};
  tombola_error error;
  for (size_t i = 0; i < TB_COUNT(causes); i++) {
    tombola_step_shape shape = good;
    if (i == 0) shape.row_count = TOMBOLA_MAX_ROWS + 1;
    if (i == 1) shape.vocab_size = TOMBOLA_MAX_VOCAB_SIZE + 1;
    if (i == 2) shape.drafts = TOMBOLA_MAX_DRAFTS + 1;
    if (i == 3) shape.vocab_size = 0;
    if (i == 4) shape.size = 0;
    tb_assert_refused(tombola_reserve(handle, &shape, &error),
                      i < 3 ? TOMBOLA_LIMIT_EXCEEDED : TOMBOLA_INVALID_ARGUMENT, &error, causes[i]);
  }
  tb_assert_status(tombola_reserve(handle, NULL, NULL), TOMBOLA_INVALID_ARGUMENT);
  tb_assert_ok(tombola_reserve(handle, &good, NULL));
  tb_assert_ok(tombola_submit(handle, &step, NULL, NULL));
  tb_assert_refused(tombola_reserve(handle, &good, &error), TOMBOLA_INVALID_ARGUMENT, &error,
                    "in flight");
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(steps_in_flight_run_in_order_and_give_what_blocking_calls_do),
      TB_TEST(a_full_queue_refuses_more_and_closing_abandons_it),
      TB_TEST(a_blocking_call_cannot_pass_a_step_in_flight),
      TB_TEST(a_failed_step_fails_its_own_wait_alone),
      TB_TEST(a_cpu_step_is_ready_as_soon_as_it_is_submitted),
      TB_TEST(reserving_takes_a_possible_shape_and_an_idle_handle),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
