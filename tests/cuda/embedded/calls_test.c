/* The launches, copies, allocations and waits of a step, which only the stand-in can count. */
#include "tests/cuda/embedded/worker.h"
#include "tests/cuda/runtime/stand_in.h"

static void a_steady_step_is_one_launch_with_no_allocation_or_wait(const tb_fixture *fixture) {
  enum { SEEN = 2048, STEPS = 20 };
  tb_worker *self = tb_counting_worker_start(fixture, SEEN);
  tb_assert_ok(tb_worker_run(fixture->handle, self));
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
    tb_assert_counted_to(fixture, self, token);
  }
  tb_worker_end(self);
}

static uint64_t enqueued_on(const tb_worker *self) {
  return tb_stand_in_progress_of(self->stream).enqueued;
}

static void the_callers_stream_gets_a_wait_and_a_kernel_and_no_copy(const tb_fixture *fixture) {
  tb_worker *self = tb_counting_worker_start(fixture, 100);
  const uint64_t copies = tb_stand_in_count().copies;
  tb_assert_ok(tombola_submit(fixture->handle, &self->step, &self->results, NULL));
  assert_true(tb_stand_in_count().copies > copies);
  assert_int_equal(enqueued_on(self), 2);
  tb_stand_in_hurry_all_but(self->stream);
  assert_int_equal(tb_stand_in_progress_of(self->stream).done, 0);
  assert_int_equal(tb_stand_in_count().pending, 2);
  tb_assert_ok(tombola_wait(fixture->handle, NULL));
  tb_assert_counted_to(fixture, self, 100);
  tb_worker_end(self);
}

static void preparing_within_the_capacity_leaves_the_stream_alone_and_allocates_nothing(
    const tb_fixture *fixture) {
  tb_worker *self = tb_counting_worker_start(fixture, 4000);
  cudaGraphExec_t graph = tb_worker_capture(fixture->handle, self, 4096);
  const tb_stand_in_counts before = tb_stand_in_count();
  tb_assert_ok(tombola_prepare(fixture->handle, &self->step, &self->results, NULL));
  const tb_stand_in_counts after = tb_stand_in_count();
  assert_true(after.allocations == before.allocations && after.waits == before.waits);
  assert_int_equal(enqueued_on(self), 0);
  tb_assert_cuda(cudaGraphLaunch(graph, self->stream));
  assert_int_equal(enqueued_on(self), 2);
  tb_assert_ok(tombola_wait(fixture->handle, NULL));
  tb_assert_cuda(cudaGraphExecDestroy(graph));
  tb_worker_end(self);
}

static void a_launch_from_before_a_step_was_prepared_does_not_run_it(const tb_fixture *fixture) {
  tb_worker *self = tb_worker_start(fixture, second_wins, 2, 1);
  cudaGraphExec_t graph = tb_worker_capture(fixture->handle, self, 0);
  tb_assert_cuda(cudaGraphLaunch(graph, self->stream));
  tb_assert_ok(tombola_prepare(fixture->handle, &self->step, &self->results, NULL));
  tb_stand_in_hurry_all_but(self->stream);
  assert_int_equal(*tb_from_gpu(self->results.device_tokens, 1, fixture->arena), 0);
  tb_assert_cuda(cudaGraphLaunch(graph, self->stream));
  tb_assert_ok(tombola_wait(fixture->handle, NULL));
  assert_int_equal(self->tokens[0], 1);
  tb_assert_cuda(cudaGraphExecDestroy(graph));
  tb_worker_end(self);
}

static void a_step_that_outgrows_the_buffers_frees_nothing_and_does_not_wait(
    const tb_fixture *fixture) {
  tb_worker *self = tb_counting_worker_start(fixture, 4000);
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
  tb_worker_end(self);
}

/* The drafter reads fewer words of each mask than the target, so it has a copy of its own. */
static void a_smaller_drafters_host_masks_fit_a_reserved_shape(const tb_fixture *fixture) {
  enum { VOCAB = 1 << 18, DRAFTS = 7, PLACES = DRAFTS + 1, WORDS = VOCAB / 32 };
  const tombola_step_shape shape = {sizeof shape, .row_count = 1, .vocab_size = VOCAB,
                                    .drafts = DRAFTS, .host_masks = true};
  int32_t *masks = TB_NEW(fixture->arena, int32_t, (size_t)PLACES *WORDS);
  for (size_t place = 0; place < PLACES; place++) masks[place * WORDS] = 1;
  tb_worker *self =
      tb_worker_start(fixture, TB_NEW(fixture->arena, float, (size_t)PLACES *VOCAB), VOCAB, PLACES);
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
  tb_worker_end(self);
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
  tb_worker *self = tb_worker_start(fixture, logits, VOCAB, DRAFTS + 1);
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
    tb_worker_use_sequences(fixture->handle, self);
    tb_assert_ok(tombola_run(fixture->handle, step, NULL, NULL));
    for (uint64_t row = 0; row < ROWS; row++)
      tb_assert_ok(tombola_apply(fixture->handle,
                                 &(tombola_change){.kind = TOMBOLA_DROP, .sequence = row}, NULL));
  }
  assert_int_equal(tb_stand_in_count().allocations, allocations);
  tb_worker_end(self);
}

static void waits_spin_unless_they_are_asked_to_sleep(const tb_fixture *fixture) {
  tb_worker *self = tb_worker_start(fixture, second_wins, 2, 1);
  for (int sleeps = 0; sleeps < 2; sleeps++) {
    const tombola_options options = {
        .size = sizeof options, .backend = TOMBOLA_BACKEND_CUDA, .sleep_in_waits = sleeps};
    tombola *handle;
    tb_assert_ok(tombola_open(&options, &handle, NULL));
    cudaGraphExec_t graph = tb_worker_capture(handle, self, 0);
    const tb_stand_in_counts before = tb_stand_in_count();
    tb_assert_ok(tb_worker_run(handle, self));
    tb_worker_replay(handle, self, graph);
    const tb_stand_in_counts after = tb_stand_in_count();
    assert_true(after.waits > before.waits);
    assert_int_equal(after.sleeps - before.sleeps, sleeps ? after.waits - before.waits : 0);
    tb_assert_cuda(cudaGraphExecDestroy(graph));
    tombola_close(handle);
  }
  tb_worker_end(self);
}

static void a_poll_never_waits_and_is_ready_once_the_step_has_run(const tb_fixture *fixture) {
  tombola *handle = fixture->handle;
  tb_worker *self = tb_counting_worker_start(fixture, 10);
  cudaGraphExec_t graph = tb_worker_capture(handle, self, 16);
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
    tb_assert_counted_to(fixture, self, 10 + replayed);
  }
  tb_assert_cuda(cudaGraphExecDestroy(graph));
  tb_worker_end(self);
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(a_steady_step_is_one_launch_with_no_allocation_or_wait),
      TB_BACKEND_TEST(the_callers_stream_gets_a_wait_and_a_kernel_and_no_copy),
      TB_BACKEND_TEST(preparing_within_the_capacity_leaves_the_stream_alone_and_allocates_nothing),
      TB_BACKEND_TEST(a_launch_from_before_a_step_was_prepared_does_not_run_it),
      TB_BACKEND_TEST(a_step_that_outgrows_the_buffers_frees_nothing_and_does_not_wait),
      TB_BACKEND_TEST(a_smaller_drafters_host_masks_fit_a_reserved_shape),
      TB_BACKEND_TEST(rounds_that_fill_a_reserved_shape_allocate_nothing),
      TB_BACKEND_TEST(waits_spin_unless_they_are_asked_to_sleep),
      TB_BACKEND_TEST(a_poll_never_waits_and_is_ready_once_the_step_has_run),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
