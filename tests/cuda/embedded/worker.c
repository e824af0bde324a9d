#include "tests/cuda/embedded/worker.h"

tb_worker *tb_worker_start(const tb_fixture *fixture, const float *logits, uint32_t vocab_size,
                           uint32_t rows) {
  tb_worker *self = TB_NEW(fixture->arena, tb_worker, 1);
  tb_assert_cuda(cudaStreamCreateWithFlags(&self->stream, cudaStreamNonBlocking));
  self->settings = tombola_default_settings();
  self->settings.temperature = 0;
  self->state.settings = &self->settings;
  const void *data = tb_to_gpu(&self->arena, logits, sizeof *logits * rows * vocab_size, 0);
  self->step = (tombola_step){.size = sizeof self->step,
                              .vocab_size = vocab_size,
                              .logits = {data, TOMBOLA_F32, rows, 0, TOMBOLA_DEVICE},
                              .cuda_stream = self->stream,
                              .row_count = rows,
                              .states = &self->state,
                              .state_count = 1};
  self->results =
      (tombola_results){.size = sizeof self->results,
                        .tokens = self->tokens,
                        .device_tokens = tb_to_gpu(&self->arena, NULL, rows * sizeof(int32_t), 0),
                        .device_statuses = tb_to_gpu(&self->arena, NULL, rows * sizeof(int32_t), 0),
                        .pad_token = PAD};
  return self;
}

void tb_worker_end(tb_worker *self) {
  tb_assert_cuda(cudaStreamSynchronize(self->stream));
  tb_assert_cuda(cudaStreamDestroy(self->stream));
  tb_gpu_arena_free(&self->arena);
}

tombola_status tb_worker_run(tombola *handle, tb_worker *self) {
  return tombola_run(handle, &self->step, &self->results, &self->error);
}

void tb_worker_use_sequences(tombola *handle, tb_worker *self) {
  static const uint64_t ids[] = {0, 1, 2, 3};
  for (uint32_t row = 0; row < self->step.row_count; row++)
    tb_assert_ok(tombola_apply(
        handle, &(tombola_change){.kind = TOMBOLA_ADD, .sequence = row, .state = self->state},
        NULL));
  self->step.sequences = ids;
  self->step.states = NULL;
  self->step.state_count = 0;
}

cudaGraphExec_t tb_worker_capture(tombola *handle, tb_worker *self, uint32_t overlay_capacity) {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  tb_assert_cuda(cudaStreamBeginCapture(self->stream, cudaStreamCaptureModeGlobal));
  tb_assert_refused(tb_worker_run(handle, self), TOMBOLA_INVALID_ARGUMENT, &self->error,
                    "being captured");
  tb_assert_ok(tombola_capture(handle, &self->step, &self->results, overlay_capacity, NULL));
  tb_assert_cuda(cudaStreamEndCapture(self->stream, &graph));
  tb_assert_cuda(cudaGraphInstantiate(&executable, graph, 0));
  tb_assert_cuda(cudaGraphDestroy(graph));
  return executable;
}

void tb_worker_replay(tombola *handle, tb_worker *self, cudaGraphExec_t graph) {
  tb_assert_ok(tombola_prepare(handle, &self->step, &self->results, NULL));
  tb_assert_cuda(cudaGraphLaunch(graph, self->stream));
  tb_assert_ok(tombola_wait(handle, NULL));
}

tb_worker *tb_counting_worker_start(const tb_fixture *fixture, uint32_t seen) {
  enum { VOCAB = 5000 };
  float *logits = TB_NEW(fixture->arena, float, (size_t)2 * VOCAB);
  int32_t *prompt = TB_NEW(fixture->arena, int32_t, seen);
  for (uint32_t i = 0; i < 2 * VOCAB; i++) logits[i] = (float)(VOCAB - i % VOCAB);
  for (uint32_t i = 0; i < seen; i++) prompt[i] = (int32_t)i;
  tb_worker *self = tb_worker_start(fixture, logits, VOCAB, 2);
  self->settings.repetition_penalty = 100;
  self->state.prompt = (tombola_tokens){prompt, seen};
  tb_worker_use_sequences(fixture->handle, self);
  return self;
}

void tb_assert_counted_to(const tb_fixture *fixture, const tb_worker *self, int32_t token) {
  const int32_t tokens[] = {token, token};
  assert_memory_equal(self->tokens, tokens, sizeof tokens);
  assert_memory_equal(tb_from_gpu(self->results.device_tokens, 2, fixture->arena), tokens,
                      sizeof tokens);
}
