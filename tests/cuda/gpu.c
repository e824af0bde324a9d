#include "tests/cuda/gpu.h"

#include <stdlib.h>

#include "tests/support/batch.h"

void *tb_to_gpu(tb_gpu_pile *pile, const void *data, size_t bytes, size_t skew) {
  if (pile->count >= TB_COUNT(pile->pieces)) abort();
  tb_assert_cuda(cudaMalloc(&pile->pieces[pile->count], skew + bytes));
  char *start = (char *)pile->pieces[pile->count++] + skew;
  tb_assert_cuda(data ? cudaMemcpy(start, data, bytes, cudaMemcpyDefault)
                      : cudaMemsetAsync(start, 0, bytes, NULL));
  tb_assert_cuda(cudaDeviceSynchronize());
  return start;
}

void tb_gpu_pile_free(tb_gpu_pile *pile) {
  while (pile->count) tb_assert_cuda(cudaFree(pile->pieces[--pile->count]));
}

int32_t *tb_from_gpu(const int32_t *words, size_t count, tb_pile *pile) {
  int32_t *copy = TB_NEW(pile, int32_t, count);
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
                            tb_pile *pile) {
  const size_t rows = step->row_count, slots = rows * token_stride;
  tombola_results room = tb_results_for(step, pile);
  room.token_counts = TB_NEW(pile, uint32_t, rows);
  room.accepted = TB_NEW(pile, uint32_t, rows);
  room.endings = TB_NEW(pile, tombola_endings, rows);
  room.token_stride = token_stride;
  room.tokens = TB_NEW(pile, int32_t, slots);
  room.origins = TB_NEW(pile, int32_t, slots);
  room.logprobs = TB_NEW(pile, float, slots);
  room.ranks = TB_NEW(pile, uint32_t, slots);
  room.top_counts = TB_NEW(pile, uint32_t, slots);
  room.top_stride = top_stride;
  room.top_tokens = TB_NEW(pile, int32_t, slots *top_stride);
  room.top_logprobs = TB_NEW(pile, float, slots *top_stride);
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
  ASSERT_SAME(scores, expected->scores_capacity);
}
