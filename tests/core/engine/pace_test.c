/* A step can be paused and stopped between its pieces. */
#include "core/base/pace.h"

#include "core/base/pool.h"
#include "tests/support/batch.h"
#include "tests/support/generate.h"
#include "tests/support/testing.h"

enum { VOCAB = 1500, ROWS = 96, BEAMS = 40 };

/* It is always due, and says yes so many times. */
typedef struct counter {
  tb_pace pace;
  uint32_t asked, allowed;
} counter;

static bool count(tb_pace *pace) {
  counter *self = (counter *)pace;
  return self->asked++ < self->allowed;
}

static uint32_t run_paced(tombola *handle, const tombola_step *step, const tombola_results *results,
                          uint32_t allowed) {
  counter own = {{true, count}, 0, allowed};
  tb_own_pace = &own.pace;
  (void)tombola_run(handle, step, results, NULL);
  tb_own_pace = NULL;
  return own.asked;
}

static void a_step_that_is_stopped_anywhere_gives_no_wrong_row(const tb_fixture *fixture) {
  const tb_quiz quiz = tb_random_quiz(fixture->random, VOCAB, 8, fixture->arena);
  const tombola_step step = tb_step_of(quiz.cases, quiz.count, fixture->arena);
  const tombola_results whole = tb_results_for(&step, fixture->arena);
  const tombola_results cut = tb_results_for(&step, fixture->arena);
  const uint32_t pieces = run_paced(fixture->handle, &step, &whole, UINT32_MAX);
  assert_true(tb_results_agree(quiz.answers, quiz.count, &whole));
  assert_true(pieces > 3 * quiz.count);
  for (uint32_t allowed = 0; allowed < pieces; allowed++) {
    run_paced(fixture->handle, &step, &cut, allowed);
    uint32_t stopped = 0;
    for (uint32_t i = 0; i < quiz.count; i++) {
      stopped += cut.statuses[i] == TOMBOLA_UNAVAILABLE;
      if (!cut.statuses[i]) assert_int_equal(cut.tokens[i], whole.tokens[i]);
    }
    assert_true(stopped > 0);
  }
}

static void a_search_is_asked_at_each_beam(const tb_fixture *fixture) {
  static const float logits[VOCAB];
  tombola_settings settings = tombola_default_settings();
  settings.beam_width = BEAMS;
  settings.max_tokens = 9;
  const tombola_change add = {TOMBOLA_ADD, 1, .state.settings = &settings};
  tb_assert_ok(tombola_apply(fixture->handle, &add, NULL));
  const tombola_step step = {sizeof step,
                             .vocab_size = VOCAB,
                             .logits = {.data = logits, .rows = 1},
                             .row_count = 1,
                             .sequences = &add.sequence,
                             .logits_counts = (uint32_t[]){1},
                             .kinds = (tombola_row_kind[]){TOMBOLA_BEAM}};
  tombola_status status;
  const tombola_results results = {sizeof results, .statuses = &status,
                                   .tokens = (int32_t[BEAMS]){0}, .token_stride = BEAMS};
  run_paced(fixture->handle, &step, &results, UINT32_MAX);
  tb_assert_ok(status);
  assert_true(run_paced(fixture->handle, &step, &results, UINT32_MAX) > 2 * BEAMS);
}

static void the_changes_after_a_stop_are_not_made(const tb_fixture *fixture) {
  const tombola_change adds[] = {{TOMBOLA_ADD, .sequence = 1}, {TOMBOLA_ADD, .sequence = 2}};
  const tombola_step step = {sizeof step, .changes = adds, .change_count = TB_COUNT(adds)};
  run_paced(fixture->handle, &step, NULL, 1);
  assert_int_not_equal(tombola_apply(fixture->handle, &adds[0], NULL), TOMBOLA_OK);
  tb_assert_ok(tombola_apply(fixture->handle, &adds[1], NULL));
}

typedef struct batch {
  tb_pace pace;
  tb_pool *pool;
  atomic_uint runs[ROWS];
  uint32_t pauses, allowed;
} batch;

static void run_task(void *context, uint32_t index, tb_arena *scratch) {
  (void)scratch;
  batch *self = context;
  self->runs[index]++;
  if (index % 32 == 0) self->pace.due = true;
}

static bool pause_batch(tb_pace *pace) {
  batch *self = (batch *)pace;
  pace->due = self->pauses++ >= self->allowed;
  return !pace->due;
}

static uint32_t tasks_run(uint32_t helpers, uint32_t allowed) {
  batch own = {.pace.may_go_on = pause_batch, .allowed = allowed};
  tb_assert_ok(tb_pool_create(3, &own.pool, NULL));
  tb_own_pace = &own.pace;
  tb_pool_run(own.pool, helpers, run_task, &own, ROWS, NULL);
  tb_own_pace = NULL;
  tb_pool_destroy(own.pool);
  uint32_t total = 0;
  for (uint32_t i = 0; i < ROWS; i++) {
    assert_true(own.runs[i] <= 1);
    total += own.runs[i];
  }
  return total;
}

static void a_batch_that_is_paused_runs_each_task_once(const tb_fixture *fixture) {
  (void)fixture;
  for (uint32_t helpers = 0; helpers < 3; helpers++) {
    assert_int_equal(tasks_run(helpers, UINT32_MAX), ROWS);
    /* Each thread stops after a task that makes the pace due, if not before. */
    assert_true(tasks_run(helpers, 0) <= 1 + 32 * helpers);
  }
}

int main(void) {
  const tb_test tests[] = {
      TB_TEST(a_step_that_is_stopped_anywhere_gives_no_wrong_row),
      TB_TEST(a_search_is_asked_at_each_beam),
      TB_TEST(the_changes_after_a_stop_are_not_made),
      TB_TEST(a_batch_that_is_paused_runs_each_task_once),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
