/* The limits that a step's rows share. Reaching the real ones takes gigabytes, so they are lowered.
 */
#include "core/engine/rows.h"
#include "tests/support/batch.h"
#include "tests/support/testing.h"

enum { VOCAB = 100, ROWS = 3 };

static const float flat[VOCAB] = {0};

/* Plans three alike rows, the last of which has to be refused with `part` in its message. */
static void assert_last_is_refused(const tb_fixture *fixture, bool sharded, size_t logprobs,
                                   size_t reads, const char *part) {
  tombola_settings settings = tombola_default_settings();
  settings.top_k = settings.logprobs = 10;
  tombola_step step = tb_step_over(flat, VOCAB, ROWS, fixture->arena);
  step.states = &(tombola_state){.settings = &settings};
  step.state_count = 1;
  const tb_envelope envelope = {.step = &step};
  const tb_row_path path =
      sharded ? tb_sharded_rows(VOCAB, (tombola_slice){0, VOCAB}) : tb_whole_rows(&step);
  tb_arena arena = {0}, scratch = {0};
  tb_sequences sequences = {0};
  tb_temporary_sequences temporaries = {0};
  tb_rows rows;
  assert_true(tb_rows_start(&rows, &envelope, &path, NULL, &arena));
  assert_true(tb_temporary_sequences_start(&temporaries, &envelope, &sequences, &scratch));
  rows.planner.logprobs_left = logprobs;
  rows.planner.reads_left = reads;
  tb_rows_plan(&rows, &sequences, &temporaries);
  assert_int_equal(rows.batch.job_count, ROWS - 1);
  tb_assert_status(rows.outcomes[ROWS - 1].status, TOMBOLA_LIMIT_EXCEEDED);
  tb_assert_contains(rows.outcomes[ROWS - 1].message, part);
  tb_temporary_sequences_free(&temporaries);
  tb_arena_free(&arena);
  tb_arena_free(&scratch);
}

static void only_the_rows_past_a_shared_limit_are_refused(const tb_fixture *fixture) {
  assert_last_is_refused(fixture, false, 29, ROWS, "logprobs");
  assert_last_is_refused(fixture, false, 30, ROWS - 1, "logits rows");
  assert_last_is_refused(fixture, true, 59, ROWS, "digest");
}

int main(void) {
  static const tb_test tests[] = {TB_TEST(only_the_rows_past_a_shared_limit_are_refused)};
  return tb_run_tests(tests, TB_COUNT(tests));
}
