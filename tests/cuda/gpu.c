#include "tests/cuda/gpu.h"

#include <stdlib.h>

#include "tests/support/batch.h"

void *tb_to_gpu(tb_gpu_arena *arena, const void *data, size_t bytes, size_t skew) {
  if (arena->count >= TB_COUNT(arena->pieces)) abort();
  tb_assert_cuda(cudaMalloc(&arena->pieces[arena->count], skew + bytes));
  char *start = (char *)arena->pieces[arena->count++] + skew;
  tb_assert_cuda(data ? cudaMemcpy(start, data, bytes, cudaMemcpyDefault)
                      : cudaMemsetAsync(start, 0, bytes, NULL));
  tb_assert_cuda(cudaDeviceSynchronize());
  return start;
}

void tb_gpu_arena_free(tb_gpu_arena *arena) {
  while (arena->count) tb_assert_cuda(cudaFree(arena->pieces[--arena->count]));
}

int32_t *tb_from_gpu(const int32_t *words, size_t count, tb_test_arena *arena) {
  int32_t *copy = TB_NEW(arena, int32_t, count);
  tb_assert_cuda(cudaDeviceSynchronize());
  tb_assert_cuda(cudaMemcpy(copy, words, count * sizeof *copy, cudaMemcpyDefault));
  return copy;
}

tombola *tb_open_on(tombola_backend backend, int device) {
  const tombola_options options = {
      .size = sizeof options, .device = device, .backend = backend, .threads = 1};
  tombola *handle;
  tombola_error error;
  if (tombola_open(&options, &handle, &error)) fail_msg("%s", error.message);
  return handle;
}

tombola_results tb_room_for(const tombola_step *step, uint32_t token_stride, uint32_t top_stride,
                            tb_test_arena *arena) {
  const size_t rows = step->row_count, slots = rows * token_stride;
  tombola_results room = tb_results_for(step, arena);
  room.token_counts = TB_NEW(arena, uint32_t, rows);
  room.accepted = TB_NEW(arena, uint32_t, rows);
  room.endings = TB_NEW(arena, tombola_endings, rows);
  room.token_stride = token_stride;
  room.tokens = TB_NEW(arena, int32_t, slots);
  room.origins = TB_NEW(arena, int32_t, slots);
  room.logprobs = TB_NEW(arena, float, slots);
  room.ranks = TB_NEW(arena, uint32_t, slots);
  room.top_counts = TB_NEW(arena, uint32_t, slots);
  room.entropies = TB_NEW(arena, float, slots);
  room.kept_counts = TB_NEW(arena, uint32_t, slots);
  room.kept_logprobs = TB_NEW(arena, float, slots);
  room.kept_tokens = TB_NEW(arena, int32_t, slots *room.kept_stride);
  room.top_stride = top_stride;
  room.top_tokens = TB_NEW(arena, int32_t, slots *top_stride);
  room.top_logprobs = TB_NEW(arena, float, slots *top_stride);
  return room;
}

static void assert_same_endings(tombola_endings expected, tombola_endings actual) {
  assert_int_equal(actual.count, expected.count);
  for (size_t i = 0; i < expected.count; i++) {
    const tombola_tokens tokens = expected.items[i].tokens;
    assert_int_equal(actual.items[i].tokens.count, tokens.count);
    assert_memory_equal(actual.items[i].tokens.ids, tokens.ids, tokens.count * sizeof *tokens.ids);
    assert_true(actual.items[i].score == expected.items[i].score);
  }
}

#define ASSERT_SAME(field, count) \
  assert_memory_equal(actual->field, expected->field, (count) * sizeof *actual->field)

void tb_assert_same_results(const tombola_step *step, const tombola_results *expected,
                            const tombola_results *actual) {
  const size_t rows = step->row_count, slots = rows * expected->token_stride;
  for (size_t row = 0; row < rows; row++) {
    assert_string_equal(actual->errors[row].message, expected->errors[row].message);
    tb_assert_status(actual->statuses[row], expected->statuses[row]);
    assert_same_endings(expected->endings[row], actual->endings[row]);
  }
  ASSERT_SAME(accepted, rows);
  ASSERT_SAME(token_counts, rows);
  ASSERT_SAME(tokens, slots);
  ASSERT_SAME(finishes, rows);
  ASSERT_SAME(origins, slots);
  ASSERT_SAME(logprobs, slots);
  ASSERT_SAME(ranks, slots);
  ASSERT_SAME(top_counts, slots);
  ASSERT_SAME(top_tokens, slots * expected->top_stride);
  ASSERT_SAME(top_logprobs, slots * expected->top_stride);
  ASSERT_SAME(entropies, slots);
  ASSERT_SAME(kept_counts, slots);
  ASSERT_SAME(kept_logprobs, slots);
  ASSERT_SAME(kept_tokens, slots * expected->kept_stride);
  ASSERT_SAME(scores, expected->scores_capacity);
}

/* ---- A step on both back ends ---- */

enum { PAD = 3 };

uint32_t tb_trials(uint32_t usual) {
  return usual * (uint32_t)tb_number_from_environment("TOMBOLA_TRIALS", 1);
}

static void move_logits(tombola_logits *logits, uint32_t columns, tb_random *random,
                        tb_gpu_arena *arena) {
  if (!logits->rows || tb_one_in(random, 4)) return;
  const size_t values = (logits->rows - 1) * (logits->stride ? logits->stride : columns) + columns;
  const size_t width = logits->dtype == TOMBOLA_F32 ? 4 : 2;
  const size_t skew =
      TB_PICK(random, size_t, 0, 0, 0, 1, 2, width, 2 * width, 3 * width, 6 * width, 7 * width, 16);
  logits->data = tb_to_gpu(arena, logits->data, values * width, skew);
  logits->memory = TOMBOLA_DEVICE;
}

void tb_move_inputs(tombola_step *step, tb_random *random, tb_gpu_arena *arena) {
  move_logits(&step->logits, step->vocab_size, random, arena);
  move_logits(&step->draft_logits,
              step->draft_vocab_size ? step->draft_vocab_size : step->vocab_size, random, arena);
  tombola_masks *masks = &step->masks;
  if (!masks->rows || tb_one_in(random, 4)) return;
  const size_t words =
      (masks->rows - 1) * (masks->stride ? masks->stride : masks->words) + masks->words;
  masks->data = tb_to_gpu(arena, masks->data, words * sizeof *masks->data, 0);
  masks->memory = TOMBOLA_DEVICE;
}

static void assert_device_results(const tombola_results *results, size_t rows,
                                  tb_test_arena *arena) {
  const size_t slots = rows * results->token_stride;
  const int32_t *tokens = tb_from_gpu(results->device_tokens, slots, arena);
  for (size_t slot = 0; slot < slots; slot++)
    assert_int_equal(tokens[slot], results->tokens[slot] < 0 ? PAD : results->tokens[slot]);
  assert_memory_equal(tb_from_gpu(results->device_statuses, rows, arena), results->statuses,
                      rows * sizeof(int32_t));
  assert_memory_equal(tb_from_gpu(results->device_token_counts, rows, arena), results->token_counts,
                      rows * sizeof(int32_t));
}

static void ask_for_device_logprobs(tombola_results *results, size_t rows, tb_gpu_arena *arena) {
  const size_t bytes = rows * results->token_stride * sizeof(int32_t);
  results->device_logprobs = tb_to_gpu(arena, NULL, bytes, 0);
  results->device_ranks = tb_to_gpu(arena, NULL, bytes, 0);
  results->device_top_tokens = tb_to_gpu(arena, NULL, bytes * results->top_stride, 0);
  results->device_top_logprobs = tb_to_gpu(arena, NULL, bytes * results->top_stride, 0);
}

static void assert_device_logprobs(const tombola_results *results, size_t rows,
                                   tb_test_arena *arena) {
  const size_t slots = rows * results->token_stride, entries = slots * results->top_stride;
  assert_memory_equal(tb_from_gpu((const int32_t *)results->device_logprobs, slots, arena),
                      results->logprobs, slots * sizeof(float));
  assert_memory_equal(tb_from_gpu(results->device_ranks, slots, arena), results->ranks,
                      slots * sizeof(int32_t));
  const int32_t *tokens = tb_from_gpu(results->device_top_tokens, entries, arena);
  const int32_t *logprobs =
      tb_from_gpu((const int32_t *)results->device_top_logprobs, entries, arena);
  for (size_t slot = 0; slot < slots; slot++) {
    /* A score row has no token, so its top entries go to the host alone. */
    const size_t count = results->tokens[slot] < 0 ? 0 : results->top_counts[slot];
    const size_t first = slot * results->top_stride;
    assert_memory_equal(tokens + first, results->top_tokens + first, count * sizeof *tokens);
    assert_memory_equal(logprobs + first, results->top_logprobs + first, count * sizeof *logprobs);
    for (size_t i = count; i < results->top_stride; i++) assert_int_equal(tokens[first + i], PAD);
  }
}

tombola_results tb_run_both(const tb_fixture *fixture, tombola *cpu, tombola_step step,
                            uint32_t token_stride, uint32_t top_stride) {
  const tombola_results expected = tb_room_for(&step, token_stride, top_stride, fixture->arena);
  tombola_results actual = tb_room_for(&step, token_stride, top_stride, fixture->arena);
  const tombola_status status = tombola_run(cpu, &step, &expected, NULL);
  tb_gpu_arena arena = {0};
  tb_move_inputs(&step, fixture->random, &arena);
  if (!step.kinds || step.kinds[0] != TOMBOLA_BEAM) {
    const size_t bytes = step.row_count * sizeof(int32_t);
    actual.device_tokens = tb_to_gpu(&arena, NULL, bytes * token_stride, 0);
    actual.device_statuses = tb_to_gpu(&arena, NULL, bytes, 0);
    actual.device_token_counts = tb_to_gpu(&arena, NULL, bytes, 0);
    actual.pad_token = PAD;
    if (tb_one_in(fixture->random, 4)) ask_for_device_logprobs(&actual, step.row_count, &arena);
  }
  tb_assert_status(tombola_run(fixture->handle, &step, &actual, NULL), status);
  tb_assert_same_results(&step, &expected, &actual);
  if (actual.device_tokens) assert_device_results(&actual, step.row_count, fixture->arena);
  if (actual.device_logprobs) assert_device_logprobs(&actual, step.row_count, fixture->arena);
  tb_gpu_arena_free(&arena);
  return expected;
}
