/* The order of work on streams, the memory that a step may name, and several GPUs. */
#include "tests/cuda/device/slow_copy.h"
#include "tests/cuda/embedded/worker.h"

static void a_row_inside_an_allocation_is_read_where_it_is(const tb_fixture *fixture) {
  const float both[130] = {9, 0, [128] = 0, 9};
  tb_worker *self = tb_worker_start(fixture, first_wins, 2, 1);
  self->step.logits.data = (char *)tb_to_gpu(&self->arena, both, sizeof both, 0) + 512;
  tb_assert_ok(tb_worker_run(fixture->handle, self));
  assert_int_equal(self->tokens[0], 1);
  tb_worker_end(self);
}

static void a_step_follows_the_work_before_it_on_its_stream(const tb_fixture *fixture) {
  tb_worker *self = tb_worker_start(fixture, first_wins, 2, 1);
  tb_device gpu;
  tb_assert_ok(tb_device_open(0, &gpu, NULL));
  const tb_slow_copy forward_pass = {(void *)self->step.logits.data,
                                     tb_to_gpu(&self->arena, second_wins, sizeof second_wins, 0),
                                     sizeof second_wins, 50};
  tb_assert_ok(tb_copy_slowly(&gpu, forward_pass, self->stream));
  tb_assert_ok(tb_worker_run(fixture->handle, self));
  assert_int_equal(self->tokens[0], 1);
  tb_worker_end(self);
}

static void tokens_are_on_the_device_before_the_wait_and_bad_rows_are_padded(
    const tb_fixture *fixture) {
  tb_worker *self = tb_worker_start(fixture, (const float[]){0, 9, NAN, 0, 0, 9, 0, 9}, 2, 4);
  tb_worker_use_sequences(fixture->handle, self);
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
  tb_worker_end(self);
}

static void tokens_fill_one_column_of_a_matrix_of_either_width(const tb_fixture *fixture) {
  static const int32_t narrow[2][3] = {{0, 1, 0}, {0, -1, 0}};
  static const int64_t wide[2][3] = {{0, 1, 0}, {0, -1, 0}};
  tb_worker *self = tb_worker_start(fixture, (const float[]){0, 9, NAN, 0}, 2, 2);
  int32_t *narrow_matrix = tb_to_gpu(&self->arena, NULL, sizeof narrow, 0);
  int64_t *wide_matrix = tb_to_gpu(&self->arena, NULL, sizeof wide, 0);
  self->results.pad_token = -1;
  self->results.device_token_row_stride = 3;
  self->results.device_tokens = narrow_matrix + 1;
  tb_assert_status(tb_worker_run(fixture->handle, self), TOMBOLA_BAD_LOGITS);
  assert_memory_equal(tb_from_gpu(narrow_matrix, 6, fixture->arena), narrow, sizeof narrow);
  self->results.device_tokens64 = wide_matrix + 1;
  tb_assert_refused(tb_worker_run(fixture->handle, self), TOMBOLA_INVALID_ARGUMENT, &self->error,
                    "both kinds");
  self->results.device_tokens = NULL;
  tb_assert_status(tb_worker_run(fixture->handle, self), TOMBOLA_BAD_LOGITS);
  assert_memory_equal(tb_from_gpu((int32_t *)wide_matrix, 12, fixture->arena), wide, sizeof wide);
  tb_worker_end(self);
}

static void memory_that_the_device_cannot_reach_is_refused_by_name(const tb_fixture *fixture) {
  tb_worker *self = tb_worker_start(fixture, second_wins, 2, 1);
  const tb_worker right = *self;
  const char *const names[] = {
      "logits.data", "logits.data",   "draft_logits.data", "masks.data",
      "aligned",     "device_tokens", "device_statuses",   "device_token_counts"};
  const tombola_row_kind draws[] = {TOMBOLA_DRAW, TOMBOLA_DRAW};
  int32_t on_host = 0;
  for (size_t i = 0; i < TB_COUNT(names); i++, *self = right) {
    if (i == 0) self->step.logits.data = second_wins;
    if (i == 1) self->step.logits.rows = 1 << 16, self->step.logits.stride = 1 << 20;
    if (i == 2) self->step.kinds = draws;
    if (i == 2)
      self->step.draft_logits = (tombola_logits){second_wins, TOMBOLA_F32, 1, 0, TOMBOLA_DEVICE};
    if (i == 3) self->step.masks = (tombola_masks){&on_host, 1, 1, 0, TOMBOLA_DEVICE};
    if (i == 4)
      self->step.masks =
          (tombola_masks){tb_to_gpu(&self->arena, NULL, 4, 2), 1, 1, 0, TOMBOLA_DEVICE};
    if (i == 5) self->results.device_tokens = &on_host;
    if (i == 6) self->results.device_statuses = &on_host;
    if (i == 7) self->results.device_token_counts = &on_host;
    tb_assert_refused(tb_worker_run(fixture->handle, self), TOMBOLA_INVALID_ARGUMENT, &self->error,
                      names[i]);
    if (i == 4) tb_assert_cuda(cudaFree(self->arena.pieces[right.arena.count]));
  }
  tb_assert_ok(tb_worker_run(fixture->handle, self));
  tb_worker_end(self);
}

static void so_are_device_logprobs_and_wide_tokens(const tb_fixture *fixture) {
  tb_worker *self = tb_worker_start(fixture, second_wins, 2, 1);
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
    tb_assert_refused(tb_worker_run(fixture->handle, self), TOMBOLA_INVALID_ARGUMENT, &self->error,
                      cases[i].cause);
  }
  tb_worker_end(self);
}

static void two_gpus_serve_one_thread_and_leave_its_device_alone(const tb_fixture *fixture) {
  int count, current;
  tb_assert_cuda(cudaGetDeviceCount(&count));
  if (count < 2) skip();
  tb_assert_cuda(cudaSetDevice(1));
  tb_worker *second = tb_worker_start(fixture, second_wins, 2, 1);
  tb_assert_cuda(cudaSetDevice(0));
  tb_worker *first = tb_worker_start(fixture, first_wins, 2, 1);
  tombola *other = tb_open_on(TOMBOLA_BACKEND_CUDA, 1);
  tb_assert_ok(tombola_submit(other, &second->step, &second->results, NULL));
  tb_assert_ok(tb_worker_run(fixture->handle, first));
  tb_assert_ok(tombola_wait(other, NULL));
  assert_true(first->tokens[0] == 0 && second->tokens[0] == 1);
  second->step.logits = first->step.logits;
  tb_assert_refused(tb_worker_run(other, second), TOMBOLA_INVALID_ARGUMENT, &second->error,
                    "logits.data");
  tombola_close(other);
  tb_assert_cuda(cudaGetDevice(&current));
  assert_int_equal(current, 0);
  tb_worker_end(first);
  tb_worker_end(second);
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(a_row_inside_an_allocation_is_read_where_it_is),
      TB_BACKEND_TEST(a_step_follows_the_work_before_it_on_its_stream),
      TB_BACKEND_TEST(tokens_are_on_the_device_before_the_wait_and_bad_rows_are_padded),
      TB_BACKEND_TEST(tokens_fill_one_column_of_a_matrix_of_either_width),
      TB_BACKEND_TEST(memory_that_the_device_cannot_reach_is_refused_by_name),
      TB_BACKEND_TEST(so_are_device_logprobs_and_wide_tokens),
      TB_BACKEND_TEST(two_gpus_serve_one_thread_and_leave_its_device_alone),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
