/* The back end in a worker's process: streams, device memory, graphs and several GPUs. */
#include "tests/cuda/device/slow_copy.h"
#include "tests/cuda/gpu.h"
#ifdef TB_STAND_IN
#include "tests/cuda/fibers/miscompute.h"
#include "tests/cuda/runtime/stand_in.h"
#endif

enum { PAD = 7 };

static const float first_wins[] = {9, 0}, second_wins[] = {0, 9};

/* A greedy step over device memory, on a stream of its own, with its results on both sides. */
typedef struct worker {
  tb_gpu_arena arena;
  cudaStream_t stream;
  tombola_settings settings;
  tombola_state state;
  tombola_step step;
  tombola_results results;
  int32_t tokens[4];
  tombola_error error;
} worker;

static worker *start_worker(const tb_fixture *fixture, const float *logits, uint32_t vocab_size,
                            uint32_t rows) {
  worker *self = TB_NEW(fixture->arena, worker, 1);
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

static void end_worker(worker *self) {
  tb_assert_cuda(cudaStreamSynchronize(self->stream));
  tb_assert_cuda(cudaStreamDestroy(self->stream));
  tb_gpu_arena_free(&self->arena);
}

static tombola_status run(tombola *handle, worker *self) {
  return tombola_run(handle, &self->step, &self->results, &self->error);
}

/* Makes each row a sequence with the worker's state. */
static void use_sequences(tombola *handle, worker *self) {
  static const uint64_t ids[] = {0, 1, 2, 3};
  for (uint32_t row = 0; row < self->step.row_count; row++)
    tb_assert_ok(tombola_apply(
        handle, &(tombola_change){.kind = TOMBOLA_ADD, .sequence = row, .state = self->state},
        NULL));
  self->step.sequences = ids;
  self->step.states = NULL;
  self->step.state_count = 0;
}

/* ---- Streams and memory ---- */

static void a_row_inside_an_allocation_is_read_where_it_is(const tb_fixture *fixture) {
  const float both[130] = {9, 0, [128] = 0, 9};
  worker *self = start_worker(fixture, first_wins, 2, 1);
  self->step.logits.data = (char *)tb_to_gpu(&self->arena, both, sizeof both, 0) + 512;
  tb_assert_ok(run(fixture->handle, self));
  assert_int_equal(self->tokens[0], 1);
  end_worker(self);
}

static void a_step_follows_the_work_before_it_on_its_stream(const tb_fixture *fixture) {
  worker *self = start_worker(fixture, first_wins, 2, 1);
  tb_device gpu;
  tb_assert_ok(tb_device_open(0, &gpu, NULL));
  const tb_slow_copy forward_pass = {(void *)self->step.logits.data,
                                     tb_to_gpu(&self->arena, second_wins, sizeof second_wins, 0),
                                     sizeof second_wins, 50};
  tb_assert_ok(tb_copy_slowly(&gpu, forward_pass, self->stream));
  tb_assert_ok(run(fixture->handle, self));
  assert_int_equal(self->tokens[0], 1);
  end_worker(self);
}

static void tokens_are_on_the_device_before_the_wait_and_bad_rows_are_padded(
    const tb_fixture *fixture) {
  worker *self = start_worker(fixture, (const float[]){0, 9, NAN, 0, 0, 9, 0, 9}, 2, 4);
  use_sequences(fixture->handle, self);
  self->settings.max_tokens = 0;
  tb_assert_ok(tombola_apply(
      fixture->handle,
      &(tombola_change){.kind = TOMBOLA_UPDATE, .sequence = 2, .state = self->state}, NULL));
  self->step.sequences = (const uint64_t[]){0, 1, 2, 99};
  tb_assert_ok(tombola_submit(fixture->handle, &self->step, &self->results, NULL));
  const int32_t tokens[] = {1, PAD, PAD, PAD};
  const int32_t statuses[] = {TOMBOLA_OK, TOMBOLA_BAD_LOGITS, TOMBOLA_FINISHED,
                              TOMBOLA_UNKNOWN_SEQUENCE};
  assert_memory_equal(tb_from_gpu(self->results.device_tokens, 4, fixture->arena), tokens,
                      sizeof tokens);
  assert_memory_equal(tb_from_gpu(self->results.device_statuses, 4, fixture->arena), statuses,
                      sizeof statuses);
  tb_assert_status(tombola_wait(fixture->handle, NULL), TOMBOLA_BAD_LOGITS);
  end_worker(self);
}

static void tokens_fill_one_column_of_a_matrix_of_either_width(const tb_fixture *fixture) {
  static const int32_t narrow[2][3] = {{0, 1, 0}, {0, -1, 0}};
  static const int64_t wide[2][3] = {{0, 1, 0}, {0, -1, 0}};
  worker *self = start_worker(fixture, (const float[]){0, 9, NAN, 0}, 2, 2);
  int32_t *narrow_matrix = tb_to_gpu(&self->arena, NULL, sizeof narrow, 0);
  int64_t *wide_matrix = tb_to_gpu(&self->arena, NULL, sizeof wide, 0);
  self->results.pad_token = -1;
  self->results.device_token_row_stride = 3;
  self->results.device_tokens = narrow_matrix + 1;
  tb_assert_status(run(fixture->handle, self), TOMBOLA_BAD_LOGITS);
  assert_memory_equal(tb_from_gpu(narrow_matrix, 6, fixture->arena), narrow, sizeof narrow);
  self->results.device_tokens64 = wide_matrix + 1;
  tb_assert_refused(run(fixture->handle, self), TOMBOLA_INVALID_ARGUMENT, &self->error,
                    "both kinds");
  self->results.device_tokens = NULL;
  tb_assert_status(run(fixture->handle, self), TOMBOLA_BAD_LOGITS);
  assert_memory_equal(tb_from_gpu((int32_t *)wide_matrix, 12, fixture->arena), wide, sizeof wide);
  end_worker(self);
}

static void memory_that_the_device_cannot_reach_is_refused_by_name(const tb_fixture *fixture) {
  worker *self = start_worker(fixture, second_wins, 2, 1);
  const worker right = *self;
  const char *const names[] = {
      "logits.data", "logits.data",   "draft_logits.data", "masks.data",
      "aligned",     "device_tokens", "device_statuses",   "device_token_counts"};
  int32_t on_host = 0;
  for (size_t i = 0; i < TB_COUNT(names); i++, *self = right) {
    if (i == 0) self->step.logits.data = second_wins;
    if (i == 1) self->step.logits.rows = 1 << 16, self->step.logits.stride = 1 << 20;
    if (i == 2)
      self->step.draft_logits = (tombola_logits){second_wins, TOMBOLA_F32, 1, 0, TOMBOLA_DEVICE};
    if (i == 3) self->step.masks = (tombola_masks){&on_host, 1, 1, 0, TOMBOLA_DEVICE};
    if (i == 4)
      self->step.masks =
          (tombola_masks){tb_to_gpu(&self->arena, NULL, 4, 2), 1, 1, 0, TOMBOLA_DEVICE};
    if (i == 5) self->results.device_tokens = &on_host;
    if (i == 6) self->results.device_statuses = &on_host;
    if (i == 7) self->results.device_token_counts = &on_host;
    tb_assert_refused(run(fixture->handle, self), TOMBOLA_INVALID_ARGUMENT, &self->error, names[i]);
    if (i == 4) tb_assert_cuda(cudaFree(self->arena.pieces[right.arena.count]));
  }
  tb_assert_ok(run(fixture->handle, self));
  end_worker(self);
}

static void so_are_device_logprobs_and_wide_tokens(const tb_fixture *fixture) {
  worker *self = start_worker(fixture, second_wins, 2, 1);
  void *on_host = &(int64_t){0};
  char *on_gpu = tb_to_gpu(&self->arena, NULL, 16, 0);
  const struct {
    const char *cause;
    tombola_results results;
  } cases[] = {
      {"device_logprobs", {.device_logprobs = on_host}},
      {"device_ranks", {.device_ranks = on_host}},
      {"device_top_tokens", {.top_stride = 1, .device_top_tokens = on_host}},
      {"device_top_logprobs run", {.top_stride = 1 << 28, .device_top_logprobs = (void *)on_gpu}},
      {"top_stride is 0", {.device_top_tokens64 = (void *)on_gpu}},
      {"device_tokens64 is not", {.device_tokens64 = on_host}},
      {"aligned to 8", {.device_tokens64 = (void *)(on_gpu + 4)}},
      {"stride of 1",
       {.token_stride = 2, .device_tokens = (void *)on_gpu, .device_token_row_stride = 1}},
  };
  for (size_t i = 0; i < TB_COUNT(cases); i++) {
    self->results = cases[i].results;
    self->results.size = sizeof self->results;
    tb_assert_refused(run(fixture->handle, self), TOMBOLA_INVALID_ARGUMENT, &self->error,
                      cases[i].cause);
  }
  end_worker(self);
}

static void two_gpus_serve_one_thread_and_leave_its_device_alone(const tb_fixture *fixture) {
  int count, current;
  tb_assert_cuda(cudaGetDeviceCount(&count));
  if (count < 2) skip();
  tb_assert_cuda(cudaSetDevice(1));
  worker *second = start_worker(fixture, second_wins, 2, 1);
  tb_assert_cuda(cudaSetDevice(0));
  worker *first = start_worker(fixture, first_wins, 2, 1);
  tombola *other = tb_open_on(TOMBOLA_BACKEND_CUDA, 1);
  tb_assert_ok(tombola_submit(other, &second->step, &second->results, NULL));
  tb_assert_ok(run(fixture->handle, first));
  tb_assert_ok(tombola_wait(other, NULL));
  assert_true(first->tokens[0] == 0 && second->tokens[0] == 1);
  second->step.logits = first->step.logits;
  tb_assert_refused(run(other, second), TOMBOLA_INVALID_ARGUMENT, &second->error, "logits.data");
  tombola_close(other);
  tb_assert_cuda(cudaGetDevice(&current));
  assert_int_equal(current, 0);
  end_worker(first);
  end_worker(second);
}

/* ---- Graphs ---- */

static cudaGraphExec_t capture(tombola *handle, worker *self, uint32_t overlay_capacity) {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  tb_assert_cuda(cudaStreamBeginCapture(self->stream, cudaStreamCaptureModeGlobal));
  tb_assert_refused(run(handle, self), TOMBOLA_INVALID_ARGUMENT, &self->error, "being captured");
  tb_assert_ok(tombola_capture(handle, &self->step, &self->results, overlay_capacity, NULL));
  tb_assert_cuda(cudaStreamEndCapture(self->stream, &graph));
  tb_assert_cuda(cudaGraphInstantiate(&executable, graph, 0));
  tb_assert_cuda(cudaGraphDestroy(graph));
  return executable;
}

static void replay(tombola *handle, worker *self, cudaGraphExec_t graph) {
  tb_assert_ok(tombola_prepare(handle, &self->step, &self->results, NULL));
  tb_assert_cuda(cudaGraphLaunch(graph, self->stream));
  tb_assert_ok(tombola_wait(handle, NULL));
}

/* Two rows whose logits fall as ids rise, and whose prompt is the first `seen` tokens. The penalty
 * makes them count up from there, which they do only if every step has its history right. */
static worker *start_counting(const tb_fixture *fixture, uint32_t seen) {
  enum { VOCAB = 5000 };
  float *logits = TB_NEW(fixture->arena, float, (size_t)2 * VOCAB);
  int32_t *prompt = TB_NEW(fixture->arena, int32_t, seen);
  for (uint32_t i = 0; i < 2 * VOCAB; i++) logits[i] = (float)(VOCAB - i % VOCAB);
  for (uint32_t i = 0; i < seen; i++) prompt[i] = (int32_t)i;
  worker *self = start_worker(fixture, logits, VOCAB, 2);
  self->settings.repetition_penalty = 100;
  self->state.prompt = (tombola_tokens){prompt, seen};
  use_sequences(fixture->handle, self);
  return self;
}

static void assert_counted_to(const tb_fixture *fixture, const worker *self, int32_t token) {
  const int32_t tokens[] = {token, token};
  assert_memory_equal(self->tokens, tokens, sizeof tokens);
  assert_memory_equal(tb_from_gpu(self->results.device_tokens, 2, fixture->arena), tokens,
                      sizeof tokens);
}

static void a_graph_follows_its_sequences_between_other_steps(const tb_fixture *fixture) {
  worker *self = start_counting(fixture, 3000);
  cudaGraphExec_t graph = capture(fixture->handle, self, 0);
  for (int32_t token = 3000; token < 3040; token++) {
    if (token % 7)
      replay(fixture->handle, self, graph);
    else
      tb_assert_ok(run(fixture->handle, self));
    assert_counted_to(fixture, self, token);
  }
  tb_assert_cuda(cudaGraphExecDestroy(graph));
  end_worker(self);
}

static void a_graph_that_is_misused_moves_nothing(const tb_fixture *fixture) {
  tombola *handle = fixture->handle;
  worker *self = start_counting(fixture, 10);
  tombola_error *error = &self->error;
  tb_assert_refused(tombola_prepare(handle, &self->step, &self->results, error),
                    TOMBOLA_INVALID_ARGUMENT, error, "tombola_capture");
  tb_assert_refused(tombola_capture(handle, &self->step, &self->results, 0, error),
                    TOMBOLA_INVALID_ARGUMENT, error, "not being captured");
  cudaGraphExec_t graph = capture(handle, self, 16);
  tb_assert_ok(tombola_prepare(handle, &self->step, &self->results, NULL));
  tb_assert_refused(tombola_wait(handle, error), TOMBOLA_INVALID_ARGUMENT, error, "not launched");
  tb_assert_cuda(cudaGraphLaunch(graph, self->stream));
  assert_int_equal(*tb_from_gpu(self->results.device_tokens, 1, fixture->arena), 0);
  replay(handle, self, graph);
  assert_counted_to(fixture, self, 10);
  tb_assert_cuda(cudaGraphExecDestroy(graph));
  end_worker(self);
}

/* A graph's own allocations are not mapped until it is launched, so the driver may not know them.
 */
static void a_capture_does_not_look_at_device_memory(const tb_fixture *fixture) {
  worker *self = start_worker(fixture, second_wins, 2, 1);
  const void *mapped = self->step.logits.data;
  self->step.logits.data = first_wins;
  cudaGraphExec_t graph = capture(fixture->handle, self, 0);
  self->step.logits.data = mapped;
  replay(fixture->handle, self, graph);
  assert_int_equal(self->tokens[0], 1);
  tb_assert_cuda(cudaGraphExecDestroy(graph));
  end_worker(self);
}

/* ---- Steps that fail whole ---- */

/* It goes on the stream, so padding that ran out of the stream's order would be overwritten. */
static void spoil_results(const worker *self) {
  const size_t bytes = self->step.row_count * sizeof(int32_t);
  tb_assert_cuda(cudaMemsetAsync(self->results.device_tokens, 0, bytes, self->stream));
  tb_assert_cuda(cudaMemsetAsync(self->results.device_statuses, 0, bytes, self->stream));
}

static void assert_padded(const tb_fixture *fixture, const worker *self, tombola_status status) {
  const int32_t *tokens = tb_from_gpu(self->results.device_tokens, 2, fixture->arena);
  const int32_t *statuses = tb_from_gpu(self->results.device_statuses, 2, fixture->arena);
  for (int row = 0; row < 2; row++) {
    assert_int_equal(tokens[row], PAD);
    assert_int_equal(statuses[row], status);
  }
}

static void assert_a_launch_does_nothing(const tb_fixture *fixture, const worker *self,
                                         cudaGraphExec_t graph) {
  spoil_results(self);
  tb_assert_cuda(cudaGraphLaunch(graph, self->stream));
  assert_int_equal(*tb_from_gpu(self->results.device_tokens, 1, fixture->arena), 0);
}

static void a_refused_step_pads_the_device_results_that_are_good(const tb_fixture *fixture) {
  tombola *handle = fixture->handle;
  worker *self = start_counting(fixture, 10);
  cudaGraphExec_t graph = capture(handle, self, 16);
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
  replay(handle, self, graph);
  assert_counted_to(fixture, self, 10);
  tb_assert_cuda(cudaGraphExecDestroy(graph));
  end_worker(self);
}

static void a_failed_prepare_between_two_steps_disturbs_neither(const tb_fixture *fixture) {
  tombola *handle = fixture->handle;
  worker *self = start_counting(fixture, 10);
  cudaGraphExec_t graph = capture(handle, self, 16);
  worker failing = *self;
  failing.step.vocab_size = 0;
  failing.results.device_tokens = tb_to_gpu(&self->arena, NULL, 2 * sizeof(int32_t), 0);
  failing.results.device_statuses = tb_to_gpu(&self->arena, NULL, 2 * sizeof(int32_t), 0);
  for (int turn = 0; turn < 3; turn++) {
    const worker *own = turn == 1 ? &failing : self;
    tb_assert_status(tombola_prepare(handle, &own->step, &own->results, NULL),
                     turn == 1 ? TOMBOLA_INVALID_ARGUMENT : TOMBOLA_OK);
    tb_assert_cuda(cudaGraphLaunch(graph, self->stream));
  }
  tb_assert_ok(tombola_wait(handle, NULL));
  tb_assert_ok(tombola_wait(handle, NULL));
  assert_padded(fixture, &failing, TOMBOLA_INVALID_ARGUMENT);
  assert_counted_to(fixture, self, 11);
  assert_a_launch_does_nothing(fixture, self, graph);
  tb_assert_cuda(cudaGraphExecDestroy(graph));
  end_worker(self);
}

#ifdef TB_STAND_IN

/* ---- What only the stand-in can count or break ---- */

static void a_steady_step_is_one_launch_with_no_allocation_or_wait(const tb_fixture *fixture) {
  enum { SEEN = 2048, STEPS = 20 };
  worker *self = start_counting(fixture, SEEN);
  tb_assert_ok(run(fixture->handle, self));
  for (int32_t token = SEEN + 1; token < SEEN + STEPS; token++) {
    const tb_stand_in_counts before = tb_stand_in_count();
    tb_assert_ok(tombola_submit(fixture->handle, &self->step, &self->results, NULL));
    assert_int_equal(tb_stand_in_count().waits, before.waits);
    tb_assert_ok(tombola_wait(fixture->handle, NULL));
    const tb_stand_in_counts after = tb_stand_in_count();
    assert_true(after.launches == before.launches + 1 && after.copies == before.copies + 1);
    assert_true(after.allocations == before.allocations && after.fills == before.fills);
    assert_true(after.waits == before.waits + 1 &&
                after.bytes_downloaded == before.bytes_downloaded);
    assert_true(after.bytes_uploaded - before.bytes_uploaded < 2048); /* an overlay is 32 KB */
    assert_counted_to(fixture, self, token);
  }
  end_worker(self);
}

static uint64_t enqueued_on(const worker *self) {
  return tb_stand_in_progress_of(self->stream).enqueued;
}

static void the_callers_stream_gets_a_wait_and_a_kernel_and_no_copy(const tb_fixture *fixture) {
  worker *self = start_counting(fixture, 100);
  const uint64_t copies = tb_stand_in_count().copies;
  tb_assert_ok(tombola_submit(fixture->handle, &self->step, &self->results, NULL));
  assert_true(tb_stand_in_count().copies > copies);
  assert_int_equal(enqueued_on(self), 2);
  tb_stand_in_hurry_all_but(self->stream);
  assert_int_equal(tb_stand_in_progress_of(self->stream).done, 0);
  assert_int_equal(tb_stand_in_count().pending, 2);
  tb_assert_ok(tombola_wait(fixture->handle, NULL));
  assert_counted_to(fixture, self, 100);
  end_worker(self);
}

static void preparing_within_the_capacity_leaves_the_stream_alone_and_allocates_nothing(
    const tb_fixture *fixture) {
  worker *self = start_counting(fixture, 4000);
  cudaGraphExec_t graph = capture(fixture->handle, self, 4096);
  const tb_stand_in_counts before = tb_stand_in_count();
  tb_assert_ok(tombola_prepare(fixture->handle, &self->step, &self->results, NULL));
  const tb_stand_in_counts after = tb_stand_in_count();
  assert_true(after.allocations == before.allocations && after.waits == before.waits);
  assert_int_equal(enqueued_on(self), 0);
  tb_assert_cuda(cudaGraphLaunch(graph, self->stream));
  assert_int_equal(enqueued_on(self), 2);
  tb_assert_ok(tombola_wait(fixture->handle, NULL));
  tb_assert_cuda(cudaGraphExecDestroy(graph));
  end_worker(self);
}

static void a_launch_from_before_a_step_was_prepared_does_not_run_it(const tb_fixture *fixture) {
  worker *self = start_worker(fixture, second_wins, 2, 1);
  cudaGraphExec_t graph = capture(fixture->handle, self, 0);
  tb_assert_cuda(cudaGraphLaunch(graph, self->stream));
  tb_assert_ok(tombola_prepare(fixture->handle, &self->step, &self->results, NULL));
  tb_stand_in_hurry_all_but(self->stream);
  assert_int_equal(*tb_from_gpu(self->results.device_tokens, 1, fixture->arena), 0);
  tb_assert_cuda(cudaGraphLaunch(graph, self->stream));
  tb_assert_ok(tombola_wait(fixture->handle, NULL));
  assert_int_equal(self->tokens[0], 1);
  tb_assert_cuda(cudaGraphExecDestroy(graph));
  end_worker(self);
}

static void a_step_that_outgrows_the_buffers_frees_nothing_and_does_not_wait(
    const tb_fixture *fixture) {
  worker *self = start_counting(fixture, 4000);
  const tb_stand_in_counts before = tb_stand_in_count();
  const float *on_host = TB_NEW(fixture->arena, float, (size_t)64 * self->step.vocab_size);
  self->step.logits = (tombola_logits){.data = on_host, .rows = 64};
  self->step.row_count = 64;
  self->step.sequences = NULL;
  tb_assert_ok(tombola_submit(fixture->handle, &self->step, NULL, NULL));
  const tb_stand_in_counts after = tb_stand_in_count();
  assert_true(after.allocations > before.allocations);
  assert_int_equal(after.live - before.live, after.allocations - before.allocations);
  assert_int_equal(after.waits, before.waits);
  tb_assert_ok(tombola_wait(fixture->handle, NULL));
  end_worker(self);
}

/* The drafter reads fewer words of each mask than the target, so it has a copy of its own. */
static void a_smaller_drafters_host_masks_fit_a_reserved_shape(const tb_fixture *fixture) {
  enum { VOCAB = 1 << 18, DRAFTS = 7, PLACES = DRAFTS + 1, WORDS = VOCAB / 32 };
  const tombola_step_shape shape = {sizeof shape, .row_count = 1, .vocab_size = VOCAB,
                                    .drafts = DRAFTS, .host_masks = true};
  int32_t *masks = TB_NEW(fixture->arena, int32_t, (size_t)PLACES *WORDS);
  for (size_t place = 0; place < PLACES; place++) masks[place * WORDS] = 1;
  worker *self =
      start_worker(fixture, TB_NEW(fixture->arena, float, (size_t)PLACES *VOCAB), VOCAB, PLACES);
  self->settings.rule = TOMBOLA_RULE_TOKEN;
  tombola_step *step = &self->step;
  step->row_count = 1;
  step->kinds = &(const tombola_row_kind){TOMBOLA_VERIFY};
  step->drafts =
      &(const tombola_drafts){.tokens = {(const int32_t[DRAFTS]){0}, DRAFTS}, .has_q = true};
  step->masks = (tombola_masks){masks, PLACES, WORDS, 0, TOMBOLA_HOST};
  step->draft_logits = step->logits;
  step->draft_vocab_size = VOCAB - 32;
  tb_assert_ok(tombola_reserve(fixture->handle, &shape, NULL));
  const uint64_t allocations = tb_stand_in_count().allocations;
  tb_assert_ok(tombola_run(fixture->handle, step, NULL, NULL));
  assert_int_equal(tb_stand_in_count().allocations, allocations);
  end_worker(self);
}

/* Each step brings new sequences, so that the lists which the device keeps are replaced too. */
static void rounds_that_fill_a_reserved_shape_allocate_nothing(const tb_fixture *fixture) {
  enum { ROWS = 4, VOCAB = 20000, DRAFTS = 3, TOP = 300, SEEN = 3000, STEPS = 10 };
  const tombola_step_shape shape = {
      sizeof shape,        .row_count = ROWS,        .vocab_size = VOCAB, .drafts = DRAFTS,
      .top_logprobs = TOP, .overlay_capacity = SEEN, .host_masks = true};
  float *logits = TB_NEW(fixture->arena, float, (size_t)(DRAFTS + 1) * VOCAB);
  int32_t *prompt = TB_NEW(fixture->arena, int32_t, SEEN),
          *masks = TB_NEW(fixture->arena, int32_t, (size_t)ROWS *(DRAFTS + 1) * VOCAB / 32);
  for (int32_t i = 0; i < (DRAFTS + 1) * VOCAB; i++) logits[i] = (float)tb_bell(fixture->random);
  for (int32_t i = 0; i < SEEN; i++) prompt[i] = i * (VOCAB / SEEN);
  memset(masks, 0xff, (size_t)ROWS * (DRAFTS + 1) * VOCAB / 8);
  worker *self = start_worker(fixture, logits, VOCAB, DRAFTS + 1);
  self->settings = tombola_default_settings();
  self->settings.rule = TOMBOLA_RULE_BLOCK;
  self->settings.repetition_penalty = 1.2;
  self->settings.logprobs = TOP;
  self->state.prompt = (tombola_tokens){prompt, SEEN};
  const tombola_drafts drafts = {.tokens.count = DRAFTS, .has_q = true};
  const tombola_row_kind kind = TOMBOLA_VERIFY;
  tombola_step *step = &self->step;
  step->row_count = ROWS;
  step->kinds = (const tombola_row_kind[ROWS]){kind, kind, kind, kind};
  step->drafts = (const tombola_drafts[ROWS]){drafts, drafts, drafts, drafts};
  step->logits_rows = (const uint32_t[ROWS]){0};
  step->masks = (tombola_masks){masks, ROWS * (DRAFTS + 1), VOCAB / 32, 0, TOMBOLA_HOST};
  step->draft_logits = step->logits;
  step->device_drafts = (tombola_device_drafts){
      .tokens = tb_to_gpu(&self->arena, NULL, sizeof(int32_t[ROWS][DRAFTS]), 0), .width = DRAFTS};
  tb_assert_ok(tombola_reserve(fixture->handle, &shape, NULL));
  const uint64_t allocations = tb_stand_in_count().allocations;
  for (int turn = 0; turn < STEPS; turn++) {
    step->draft_vocab_size = VOCAB - turn % 2;
    use_sequences(fixture->handle, self);
    tb_assert_ok(tombola_run(fixture->handle, step, NULL, NULL));
    for (uint64_t row = 0; row < ROWS; row++)
      tb_assert_ok(tombola_apply(fixture->handle,
                                 &(tombola_change){.kind = TOMBOLA_DROP, .sequence = row}, NULL));
  }
  assert_int_equal(tb_stand_in_count().allocations, allocations);
  end_worker(self);
}

static void waits_spin_unless_they_are_asked_to_sleep(const tb_fixture *fixture) {
  worker *self = start_worker(fixture, second_wins, 2, 1);
  for (int sleeps = 0; sleeps < 2; sleeps++) {
    const tombola_options options = {
        .size = sizeof options, .backend = TOMBOLA_BACKEND_CUDA, .sleep_in_waits = sleeps};
    tombola *handle;
    tb_assert_ok(tombola_open(&options, &handle, NULL));
    cudaGraphExec_t graph = capture(handle, self, 0);
    const tb_stand_in_counts before = tb_stand_in_count();
    tb_assert_ok(run(handle, self));
    replay(handle, self, graph);
    const tb_stand_in_counts after = tb_stand_in_count();
    assert_true(after.waits > before.waits);
    assert_int_equal(after.sleeps - before.sleeps, sleeps ? after.waits - before.waits : 0);
    tb_assert_cuda(cudaGraphExecDestroy(graph));
    tombola_close(handle);
  }
  end_worker(self);
}

static void a_poll_never_waits_and_is_ready_once_the_step_has_run(const tb_fixture *fixture) {
  tombola *handle = fixture->handle;
  worker *self = start_counting(fixture, 10);
  cudaGraphExec_t graph = capture(handle, self, 16);
  for (int replayed = 0; replayed < 2; replayed++) {
    tb_assert_ok(
        (replayed ? tombola_prepare : tombola_submit)(handle, &self->step, &self->results, NULL));
    if (replayed) tb_assert_cuda(cudaGraphLaunch(graph, self->stream));
    const uint64_t step_end = enqueued_on(self), waits = tb_stand_in_count().waits;
    tb_assert_cuda(cudaMemsetAsync(self->results.device_statuses, 0, 4, self->stream));
    for (bool ready = false; !ready;) {
      const bool has_run = tb_stand_in_progress_of(self->stream).done == step_end;
      tb_assert_ok(tombola_poll(handle, &ready, NULL));
      assert_int_equal(ready, has_run);
    }
    assert_int_equal(tb_stand_in_count().waits, waits);
    tb_assert_ok(tombola_wait(handle, NULL));
    assert_int_equal(tb_stand_in_progress_of(self->stream).done, step_end);
    assert_counted_to(fixture, self, 10 + replayed);
  }
  tb_assert_cuda(cudaGraphExecDestroy(graph));
  end_worker(self);
}

static void a_step_that_runs_out_of_memory_is_padded(const tb_fixture *fixture) {
  tombola *handle = fixture->handle;
  worker *self = start_counting(fixture, 10);
  cudaGraphExec_t graph = capture(handle, self, 0);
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
  end_worker(self);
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
  worker *self = start_counting(fixture, 4000);
  uint64_t failures = 0;
  do tb_stand_in_fail_allocation(++failures);
  while (run(fixture->handle, self) == TOMBOLA_OUT_OF_MEMORY);
  tb_stand_in_recover();
  assert_true(failures > 1);
  assert_counted_to(fixture, self, 4000);
  end_worker(self);
}

static void an_illegal_address_fails_that_step_and_the_later_ones(const tb_fixture *fixture) {
  worker *self = start_worker(fixture, first_wins, 2, 1);
  tb_stand_in_fail_launch(1);
  const tombola_status statuses[] = {run(fixture->handle, self), run(fixture->handle, self)};
  tb_stand_in_recover();
  tb_assert_status(statuses[0], TOMBOLA_DEVICE_FAILED);
  tb_assert_status(statuses[1], TOMBOLA_DEVICE_FAILED);
  end_worker(self);
}

static void closing_with_a_step_in_flight_leaves_nothing_behind(const tb_fixture *fixture) {
  worker *self = start_worker(fixture, second_wins, 2, 1);
  const uint64_t live = tb_stand_in_count().live;
  tombola *handle = tb_open_handle(fixture, 1);
  tb_assert_ok(tombola_submit(handle, &self->step, &self->results, NULL));
  tombola_close(handle);
  assert_true(tb_stand_in_count().live == live && !tb_stand_in_count().pending);
  assert_int_equal(self->tokens[0], 0);
  end_worker(self);
}

#endif

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(a_row_inside_an_allocation_is_read_where_it_is),
      TB_BACKEND_TEST(a_step_follows_the_work_before_it_on_its_stream),
      TB_BACKEND_TEST(tokens_are_on_the_device_before_the_wait_and_bad_rows_are_padded),
      TB_BACKEND_TEST(memory_that_the_device_cannot_reach_is_refused_by_name),
      TB_BACKEND_TEST(so_are_device_logprobs_and_wide_tokens),
      TB_BACKEND_TEST(two_gpus_serve_one_thread_and_leave_its_device_alone),
      TB_BACKEND_TEST(a_graph_follows_its_sequences_between_other_steps),
      TB_BACKEND_TEST(a_graph_that_is_misused_moves_nothing),
      TB_BACKEND_TEST(a_capture_does_not_look_at_device_memory),
      TB_BACKEND_TEST(a_refused_step_pads_the_device_results_that_are_good),
      TB_BACKEND_TEST(a_failed_prepare_between_two_steps_disturbs_neither),
      TB_BACKEND_TEST(tokens_fill_one_column_of_a_matrix_of_either_width),
#ifdef TB_STAND_IN
      TB_BACKEND_TEST(a_steady_step_is_one_launch_with_no_allocation_or_wait),
      TB_BACKEND_TEST(the_callers_stream_gets_a_wait_and_a_kernel_and_no_copy),
      TB_BACKEND_TEST(preparing_within_the_capacity_leaves_the_stream_alone_and_allocates_nothing),
      TB_BACKEND_TEST(a_launch_from_before_a_step_was_prepared_does_not_run_it),
      TB_BACKEND_TEST(a_step_that_outgrows_the_buffers_frees_nothing_and_does_not_wait),
      TB_BACKEND_TEST(a_smaller_drafters_host_masks_fit_a_reserved_shape),
      TB_BACKEND_TEST(rounds_that_fill_a_reserved_shape_allocate_nothing),
      TB_BACKEND_TEST(waits_spin_unless_they_are_asked_to_sleep),
      TB_BACKEND_TEST(a_poll_never_waits_and_is_ready_once_the_step_has_run),
      TB_BACKEND_TEST(a_step_that_runs_out_of_memory_is_padded),
      TB_BACKEND_TEST(a_gpu_that_does_not_give_the_cpus_answers_is_not_opened),
      TB_BACKEND_TEST(any_allocation_may_fail_with_nothing_leaked_or_moved),
      TB_BACKEND_TEST(an_illegal_address_fails_that_step_and_the_later_ones),
      TB_BACKEND_TEST(closing_with_a_step_in_flight_leaves_nothing_behind),
#endif
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
