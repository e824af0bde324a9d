/* Steps that are captured in a CUDA graph, and replayed. */
#include "tests/cuda/embedded/worker.h"

static void a_graph_follows_its_sequences_between_other_steps(const tb_fixture *fixture) {
  tb_worker *self = tb_counting_worker_start(fixture, 3000);
  cudaGraphExec_t graph = tb_worker_capture(fixture->handle, self, 0);
  for (int32_t token = 3000; token < 3040; token++) {
    if (token % 7)
      tb_worker_replay(fixture->handle, self, graph);
    else
      tb_assert_ok(tb_worker_run(fixture->handle, self));
    tb_assert_counted_to(fixture, self, token);
  }
  tb_assert_cuda(cudaGraphExecDestroy(graph));
  tb_worker_end(self);
}

static void a_graph_that_is_misused_moves_nothing(const tb_fixture *fixture) {
  tombola *handle = fixture->handle;
  tb_worker *self = tb_counting_worker_start(fixture, 10);
  tombola_error *error = &self->error;
  tb_assert_refused(tombola_prepare(handle, &self->step, &self->results, error),
                    TOMBOLA_INVALID_ARGUMENT, error, "tombola_capture");
  tb_assert_refused(tombola_capture(handle, &self->step, &self->results, 0, error),
                    TOMBOLA_INVALID_ARGUMENT, error, "not being captured");
  cudaGraphExec_t graph = tb_worker_capture(handle, self, 16);
  tb_assert_ok(tombola_prepare(handle, &self->step, &self->results, NULL));
  tb_assert_refused(tombola_wait(handle, error), TOMBOLA_INVALID_ARGUMENT, error, "not launched");
  tb_assert_cuda(cudaGraphLaunch(graph, self->stream));
  assert_int_equal(*tb_from_gpu(self->results.device_tokens, 1, fixture->arena), 0);
  tb_worker_replay(handle, self, graph);
  tb_assert_counted_to(fixture, self, 10);
  tb_assert_cuda(cudaGraphExecDestroy(graph));
  tb_worker_end(self);
}

/* A graph's own allocations are not mapped until it is launched, so the driver may not know them.
 */
static void a_capture_does_not_look_at_device_memory(const tb_fixture *fixture) {
  tb_worker *self = tb_worker_start(fixture, second_wins, 2, 1);
  const void *mapped = self->step.logits.data;
  self->step.logits.data = first_wins;
  cudaGraphExec_t graph = tb_worker_capture(fixture->handle, self, 0);
  self->step.logits.data = mapped;
  tb_worker_replay(fixture->handle, self, graph);
  assert_int_equal(self->tokens[0], 1);
  tb_assert_cuda(cudaGraphExecDestroy(graph));
  tb_worker_end(self);
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(a_graph_follows_its_sequences_between_other_steps),
      TB_BACKEND_TEST(a_graph_that_is_misused_moves_nothing),
      TB_BACKEND_TEST(a_capture_does_not_look_at_device_memory),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
