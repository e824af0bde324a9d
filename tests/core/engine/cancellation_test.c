/* A step stops when its flag is set, and what it has not done by then is left undone. */
#include <stdlib.h>

#include "core/base/cancellation.h"

#include "core/cpu/backend.h"
#include "core/engine/engine.h"
#include "tests/support/testing.h"

static const float logits[] = {1, 3, 2};

static void a_cancelled_step_changes_nothing_and_the_engine_goes_on(const tb_fixture *fixture) {
  (void)fixture;
  tb_pool *pool;
  tb_engine *engine;
  tb_assert_ok(tb_pool_create(1, &pool, NULL));
  tb_assert_ok(
      tb_engine_open((tb_engine_options){.backend = TOMBOLA_BACKEND_AUTO}, pool, &engine, NULL));
  const tombola_change adds[] = {{TOMBOLA_ADD, .sequence = 1}, {TOMBOLA_ADD, .sequence = 2}};
  tombola_step step = {sizeof step,
                       .changes = adds,
                       .change_count = 1,
                       .vocab_size = TB_COUNT(logits),
                       .logits = {.data = logits, .rows = 1},
                       .row_count = 1,
                       .sequences = &adds[0].sequence};
  tb_cancellation flag = {0};
  const tb_envelope envelope = {.step = &step, .cancellation = &flag};
  tb_sequences sequences = {0};
  tb_outcome outcome = {0};
  tb_assert_ok(tb_engine_step(engine, &sequences, &envelope, &outcome, NULL));
  if (!outcome.rows || !outcome.changes) abort();
  tb_assert_ok(outcome.rows[0].status);

  tb_cancel(&flag);
  step.changes = &adds[1];
  tb_assert_ok(tb_engine_step(engine, &sequences, &envelope, &outcome, NULL));
  assert_int_equal(outcome.changes[0].status, TB_CANCELLED);
  assert_int_equal(outcome.rows[0].status, TB_CANCELLED);

  flag = (tb_cancellation){0};
  tb_assert_ok(tb_engine_step(engine, &sequences, &envelope, &outcome, NULL));
  tb_assert_ok(outcome.changes[0].status);
  assert_int_equal(outcome.rows[0].position, 1);
  tb_sequences_free(&sequences);
  tb_engine_destroy(engine);
  tb_pool_destroy(pool);
}

/* A job that ran would fault, as its row has no logits. */
static void the_cpu_starts_no_job_of_a_cancelled_batch(const tb_fixture *fixture) {
  (void)fixture;
  tb_pool *pool;
  tb_backend *backend;
  tb_assert_ok(tb_pool_create(1, &pool, NULL));
  tb_assert_ok(tb_cpu_open(TOMBOLA_BACKEND_AUTO, pool, &backend, NULL));
  const tb_row_plan row = {.vocab_size = 3, .columns = 3};
  tb_operation draw = {.kind = TB_DRAW, .row = &row};
  tb_job job = {.operations = &draw, .operation_count = 1};
  tb_batch batch = {.jobs = &job, .job_count = 1, .cancellation = &(tb_cancellation){true}};
  assert_int_equal(backend->start(backend, &batch, NULL), TB_CANCELLED);
  backend->close(backend);
  tb_pool_destroy(pool);
}

int main(void) {
  const tb_test tests[] = {
      TB_TEST(a_cancelled_step_changes_nothing_and_the_engine_goes_on),
      TB_TEST(the_cpu_starts_no_job_of_a_cancelled_batch),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
