/* A row's result is its own: the same in any batch, on any thread, beside any other caller. */
#include "tests/support/batch.h"

#include <dirent.h>
#include <pthread.h>
#include <stdlib.h>

#include "core/engine/engine.h"
#include "tests/support/generate.h"
#include "tests/support/testing.h"

enum { VOCAB = 1500, ROWS = 192, CALLERS = 3, ROUNDS = 8 };

static bool runs_as_expected(tombola *handle, tb_case_batch batch) {
  tb_test_arena arena = {0};
  const tombola_step step = tb_step_of(batch.cases, batch.count, &arena);
  const tombola_results results = tb_results_for(&step, &arena);
  (void)tombola_run(handle, &step, &results, NULL);
  const bool agree = tb_results_agree(batch.answers, batch.count, &results);
  tb_test_arena_free(&arena);
  return agree;
}

static void shuffle(tb_random *random, tb_case_batch batch) {
  for (uint32_t i = 1; i < batch.count; i++) {
    const uint32_t other = tb_below(random, i + 1);
    const tb_test_case test_case = batch.cases[i];
    const tb_answer answer = batch.answers[i];
    batch.cases[i] = batch.cases[other];
    batch.answers[i] = batch.answers[other];
    batch.cases[other] = test_case;
    batch.answers[other] = answer;
  }
}

static void a_row_gives_the_same_in_any_batch(const tb_fixture *fixture) {
  const tb_case_batch batch = tb_random_cases(fixture->random, VOCAB, ROWS, fixture->arena);
  for (int round = 0; round < 30; round++) {
    shuffle(fixture->random, batch);
    const tb_case_batch part = {batch.cases, batch.answers, tb_up_to(fixture->random, ROWS)};
    assert_true(runs_as_expected(fixture->handle, part));
  }
}

static void a_batch_gives_the_same_at_any_thread_count(const tb_fixture *fixture) {
  const tb_case_batch batch = tb_random_cases(fixture->random, VOCAB, ROWS, fixture->arena);
  const uint32_t counts[] = {0, 1, 2, 3, 8, 64};
  for (size_t i = 0; i < TB_COUNT(counts); i++) {
    tombola *handle = tb_open_handle(fixture, counts[i]);
    for (int round = 0; round < 3; round++) assert_true(runs_as_expected(handle, batch));
    tombola_close(handle);
  }
}

/* The threads of this process that are not in `known`, a list of as many as *count, which they
 * join. One that has been joined can linger in the list, so a plain count would not do. */
static uint32_t new_threads(uint64_t known[64], size_t *count) {
  DIR *tasks = opendir("/proc/self/task");
  if (!tasks) fail_msg("%s", "cannot list this process's threads");
  uint32_t found = 0;
  for (const struct dirent *task; *count < 64 && (task = readdir(tasks));) {
    const uint64_t id = strtoull(task->d_name, NULL, 10);
    size_t place = 0;
    while (place < *count && known[place] != id) place++;
    if (place < *count) continue;
    known[(*count)++] = id;
    found++;
  }
  closedir(tasks);
  return found;
}

static void threads_start_with_the_first_large_batch_and_keep_to_the_limit(
    const tb_fixture *fixture) {
  const tb_case_batch batch = tb_random_cases(fixture->random, VOCAB, ROWS, fixture->arena);
  tombola *first = tb_open_handle(fixture, 2), *handle = tb_open_handle(fixture, 3);
  /* A sanitizer may start a thread of its own along with the first. */
  assert_true(runs_as_expected(first, batch));
  uint64_t known[64];
  size_t count = 0;
  new_threads(known, &count);
  assert_true(runs_as_expected(handle, (tb_case_batch){batch.cases, batch.answers, 2}));
  assert_int_equal(new_threads(known, &count), 0);
  for (int round = 0; round < 2; round++) assert_true(runs_as_expected(handle, batch));
  assert_int_equal(new_threads(known, &count), 2);
  tombola_close(handle);
  tombola_close(first);
}

/* ---- Several callers at once ---- */

typedef struct caller {
  tb_case_batch batch;
  tb_pool *pool;
  pthread_t thread;
  int agreements;
} caller;

static void *call_own_handle(void *argument) {
  caller *self = argument;
  const tombola_options options = {.size = sizeof options, .threads = 2};
  tombola *handle;
  if (tombola_open(&options, &handle, NULL)) return NULL;
  for (int round = 0; round < ROUNDS; round++)
    self->agreements += runs_as_expected(handle, self->batch);
  tombola_close(handle);
  return NULL;
}

static bool has_tokens_of(const tb_outcome *outcome, tb_case_batch batch) {
  for (uint32_t row = 0; row < batch.count; row++)
    if (tb_slot_at(&outcome->rows[row], 0).token != batch.answers[row].token ||
        tb_slot_at(&outcome->rows[row], 0).rank != batch.answers[row].rank)
      return false;
  return true;
}

static void *call_own_engine(void *argument) {
  caller *self = argument;
  tb_engine *engine;
  if (tb_engine_open((tb_engine_options){.backend = TOMBOLA_BACKEND_AUTO}, self->pool, &engine,
                     NULL))
    return NULL;
  tb_test_arena arena = {0};
  tb_sequences sequences = {0};
  const tombola_step step = tb_step_of(self->batch.cases, self->batch.count, &arena);
  for (int round = 0; round < ROUNDS; round++) {
    tb_outcome outcome;
    self->agreements +=
        !tb_engine_step(engine, &sequences, &(tb_envelope){.step = &step}, &outcome, NULL) &&
        has_tokens_of(&outcome, self->batch);
  }
  tb_sequences_free(&sequences);
  tb_engine_destroy(engine);
  tb_test_arena_free(&arena);
  return NULL;
}

static void run_callers(const tb_fixture *fixture, void *(*call)(void *), tb_pool *pool) {
  caller callers[CALLERS];
  for (size_t i = 0; i < CALLERS; i++)
    callers[i] = (caller){.batch = tb_random_cases(fixture->random, VOCAB, ROWS, fixture->arena),
                          .pool = pool};
  for (size_t i = 0; i < CALLERS; i++)
    assert_int_equal(pthread_create(&callers[i].thread, NULL, call, &callers[i]), 0);
  for (size_t i = 0; i < CALLERS; i++) assert_int_equal(pthread_join(callers[i].thread, NULL), 0);
  for (size_t i = 0; i < CALLERS; i++) assert_int_equal(callers[i].agreements, ROUNDS);
}

static void handles_on_different_threads_share_nothing(const tb_fixture *fixture) {
  run_callers(fixture, call_own_handle, NULL);
}

static void engines_on_different_threads_can_share_a_pool(const tb_fixture *fixture) {
  tb_pool *pool;
  tb_assert_ok(tb_pool_create(4, &pool, NULL));
  run_callers(fixture, call_own_engine, pool);
  tb_pool_destroy(pool);
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(a_row_gives_the_same_in_any_batch),
      TB_BACKEND_TEST(a_batch_gives_the_same_at_any_thread_count),
      TB_TEST(threads_start_with_the_first_large_batch_and_keep_to_the_limit),
      TB_TEST(handles_on_different_threads_share_nothing),
      TB_TEST(engines_on_different_threads_can_share_a_pool),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
