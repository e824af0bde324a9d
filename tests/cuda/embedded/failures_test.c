/* Steps that fail whole, and failures of CUDA itself. */
#include "tests/cuda/embedded/worker.h"
#ifdef TB_STAND_IN
#include "tests/cuda/fibers/miscompute.h"
#include "tests/cuda/runtime/stand_in.h"
#endif

/* It goes on the stream, so padding that ran out of the stream's order would be overwritten. */
static void spoil_results(const tb_worker *self) {
  const size_t bytes = self->step.row_count * sizeof(int32_t);
  tb_assert_cuda(cudaMemsetAsync(self->results.device_tokens, 0, bytes, self->stream));
  tb_assert_cuda(cudaMemsetAsync(self->results.device_statuses, 0, bytes, self->stream));
}

static void assert_padded(const tb_fixture *fixture, const tb_worker *self, tombola_status status) {
  const int32_t *tokens = tb_from_gpu(self->results.device_tokens, 2, fixture->arena);
  const int32_t *statuses = tb_from_gpu(self->results.device_statuses, 2, fixture->arena);
  for (int row = 0; row < 2; row++) {
    assert_int_equal(tokens[row], PAD);
    assert_int_equal(statuses[row], status);
  }
}

static void assert_a_launch_does_nothing(const tb_fixture *fixture, const tb_worker *self,
                                         cudaGraphExec_t graph) {
  spoil_results(self);
  tb_assert_cuda(cudaGraphLaunch(graph, self->stream));
  assert_int_equal(*tb_from_gpu(self->results.device_tokens, 1, fixture->arena), 0);
}

static void a_refused_step_pads_the_device_results_that_are_good(const tb_fixture *fixture) {
  tombola *handle = fixture->handle;
  tb_worker *self = tb_counting_worker_start(fixture, 10);
  cudaGraphExec_t graph = tb_worker_capture(handle, self, 16);
  __typeof__(&tombola_run) const calls[] = {tombola_run, tombola_submit, tombola_prepare};
  int32_t on_host[2];
  for (size_t i = 0; i < 4 * TB_COUNT(calls); i++) {
    tombola_step step = self->step;
    tombola_results results = self->results;
    const size_t fault = i / TB_COUNT(calls);
    if (fault == 0) step.logits.data = on_host;
    if (fault == 1) step.logits.stride = 1;
    if (fault == 2) results.device_token_counts = on_host;
    if (fault == 3) step.vocab_size = TOMBOLA_MAX_VOCAB_SIZE + 1;
    const tombola_status status = fault == 3 ? TOMBOLA_LIMIT_EXCEEDED : TOMBOLA_INVALID_ARGUMENT;
    spoil_results(self);
    tb_assert_status(calls[i % TB_COUNT(calls)](handle, &step, &results, NULL), status);
    if (calls[i % TB_COUNT(calls)] == tombola_prepare)
      tb_assert_cuda(cudaGraphLaunch(graph, self->stream));
    assert_padded(fixture, self, status);
  }
  tb_worker_replay(handle, self, graph);
  tb_assert_counted_to(fixture, self, 10);
  tb_assert_cuda(cudaGraphExecDestroy(graph));
  tb_worker_end(self);
}

static void a_failed_prepare_between_two_steps_disturbs_neither(const tb_fixture *fixture) {
  tombola *handle = fixture->handle;
  tb_worker *self = tb_counting_worker_start(fixture, 10);
  cudaGraphExec_t graph = tb_worker_capture(handle, self, 16);
  tb_worker failing = *self;
  failing.step.vocab_size = 0;
  failing.results.device_tokens = tb_to_gpu(&self->arena, NULL, 2 * sizeof(int32_t), 0);
  failing.results.device_statuses = tb_to_gpu(&self->arena, NULL, 2 * sizeof(int32_t), 0);
  for (int turn = 0; turn < 3; turn++) {
    const tb_worker *own = turn == 1 ? &failing : self;
    tb_assert_status(tombola_prepare(handle, &own->step, &own->results, NULL),
                     turn == 1 ? TOMBOLA_INVALID_ARGUMENT : TOMBOLA_OK);
    tb_assert_cuda(cudaGraphLaunch(graph, self->stream));
  }
  tb_assert_ok(tombola_wait(handle, NULL));
  tb_assert_ok(tombola_wait(handle, NULL));
  assert_padded(fixture, &failing, TOMBOLA_INVALID_ARGUMENT);
  tb_assert_counted_to(fixture, self, 11);
  assert_a_launch_does_nothing(fixture, self, graph);
  tb_assert_cuda(cudaGraphExecDestroy(graph));
  tb_worker_end(self);
}

#ifdef TB_STAND_IN

/* ---- What only the stand-in can break ---- */

static void a_step_that_runs_out_of_memory_is_padded(const tb_fixture *fixture) {
  tombola *handle = fixture->handle;
  tb_worker *self = tb_counting_worker_start(fixture, 10);
  cudaGraphExec_t graph = tb_worker_capture(handle, self, 0);
  /* Rows in host memory are uploaded, and these need more room than any step so far. */
  self->step.vocab_size = 1 << 20;
  self->step.logits = (tombola_logits){.data = TB_NEW(fixture->arena, float, 2 << 20), .rows = 2};
  for (int replayed = 0; replayed < 2; replayed++) {
    spoil_results(self);
    tb_stand_in_fail_allocation(1);
    tb_assert_ok(
        (replayed ? tombola_prepare : tombola_submit)(handle, &self->step, &self->results, NULL));
    if (replayed) tb_assert_cuda(cudaGraphLaunch(graph, self->stream));
    assert_padded(fixture, self, TOMBOLA_OUT_OF_MEMORY);
    tb_assert_status(tombola_wait(handle, NULL), TOMBOLA_OUT_OF_MEMORY);
  }
  assert_a_launch_does_nothing(fixture, self, graph);
  tb_assert_cuda(cudaGraphExecDestroy(graph));
  tb_worker_end(self);
}

static const tombola_options on_cuda = {.size = sizeof on_cuda, .backend = TOMBOLA_BACKEND_CUDA};

static void do_nothing(const tb_launch *launch) { (void)launch; }

static void a_gpu_that_does_not_give_the_cpus_answers_is_not_opened(const tb_fixture *fixture) {
  (void)fixture;
  tombola *handle;
  tombola_error error;
  tb_stand_in_replace_kernels(do_nothing);
  const tombola_status status = tombola_open(&on_cuda, &handle, &error);
  tb_stand_in_recover();
  tb_assert_status(status, TOMBOLA_DEVICE_FAILED);
  tb_assert_contains(error.message, "no results");
  tb_fibers_miscompute(true);
  tb_assert_refused(tombola_open(&on_cuda, &handle, &error), TOMBOLA_DEVICE_FAILED, &error,
                    "self-check");
  tb_fibers_miscompute(false);
}

static void any_allocation_may_fail_with_nothing_leaked_or_moved(const tb_fixture *fixture) {
  const uint64_t live = tb_stand_in_count().live;
  tombola_status status = TOMBOLA_OUT_OF_MEMORY;
  for (uint64_t nth = 1; status; nth++) {
    tombola *handle;
    tb_stand_in_fail_allocation(nth);
    status = tombola_open(&on_cuda, &handle, NULL);
    if (status) tb_assert_status(status, TOMBOLA_OUT_OF_MEMORY);
    tombola_close(handle);
    assert_int_equal(tb_stand_in_count().live, live);
  }
  tb_stand_in_recover();
  tb_worker *self = tb_counting_worker_start(fixture, 4000);
  uint64_t failures = 0;
  do tb_stand_in_fail_allocation(++failures);
  while (tb_worker_run(fixture->handle, self) == TOMBOLA_OUT_OF_MEMORY);
  tb_stand_in_recover();
  assert_true(failures > 1);
  tb_assert_counted_to(fixture, self, 4000);
  tb_worker_end(self);
}

static void an_illegal_address_fails_that_step_and_the_later_ones(const tb_fixture *fixture) {
  tb_worker *self = tb_worker_start(fixture, first_wins, 2, 1);
  tb_stand_in_fail_launch(1);
  const tombola_status statuses[] = {tb_worker_run(fixture->handle, self),
                                     tb_worker_run(fixture->handle, self)};
  tb_stand_in_recover();
  tb_assert_status(statuses[0], TOMBOLA_DEVICE_FAILED);
  tb_assert_status(statuses[1], TOMBOLA_DEVICE_FAILED);
  tb_worker_end(self);
}

static void closing_with_a_step_in_flight_leaves_nothing_behind(const tb_fixture *fixture) {
  tb_worker *self = tb_worker_start(fixture, second_wins, 2, 1);
  const uint64_t live = tb_stand_in_count().live;
  tombola *handle = tb_open_handle(fixture, 1);
  tb_assert_ok(tombola_submit(handle, &self->step, &self->results, NULL));
  tombola_close(handle);
  assert_true(tb_stand_in_count().live == live && !tb_stand_in_count().pending);
  assert_int_equal(self->tokens[0], 0);
  tb_worker_end(self);
}

#endif

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(a_refused_step_pads_the_device_results_that_are_good),
      TB_BACKEND_TEST(a_failed_prepare_between_two_steps_disturbs_neither),
#ifdef TB_STAND_IN
      TB_BACKEND_TEST(a_step_that_runs_out_of_memory_is_padded),
      TB_BACKEND_TEST(a_gpu_that_does_not_give_the_cpus_answers_is_not_opened),
      TB_BACKEND_TEST(any_allocation_may_fail_with_nothing_leaked_or_moved),
      TB_BACKEND_TEST(an_illegal_address_fails_that_step_and_the_later_ones),
      TB_BACKEND_TEST(closing_with_a_step_in_flight_leaves_nothing_behind),
#endif
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
