/* The blocks of docs/cuda.md. */
#include "tests/cuda/gpu.h"

/* Where the model's input goes. */
static int32_t *model_input;

static void forward_pass(const int32_t *device_tokens, cudaStream_t stream) {
  tb_assert_cuda(
      cudaMemcpyAsync(model_input, device_tokens, sizeof *model_input, cudaMemcpyDefault, stream));
}

static void a_step_and_then_a_graph_feed_the_next_pass(const tb_fixture *fixture) {
  static const uint16_t second_wins[] = {0, 0x4200 /* 32 in bf16 */};
  const uint32_t vocab_size = 2, rows = 1, steps = 3;
  tb_gpu_arena arena = {0};
  const void *device_logits = tb_to_gpu(&arena, second_wins, sizeof second_wins, 0);
  int32_t *device_tokens = tb_to_gpu(&arena, NULL, sizeof *device_tokens, 0);
  model_input = tb_to_gpu(&arena, NULL, sizeof *model_input, 0);
  const uint64_t *sequences = NULL;
  int32_t tokens[] = {-1}, pad = 0;
  cudaStream_t stream;
  tb_assert_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  tombola *handle;
  tombola_error error;
#include "tests/docs/cuda_1.inc"
  assert_int_equal(tokens[0], 1);
  assert_int_equal(*tb_from_gpu(model_input, 1, fixture->arena), 1);

  tokens[0] = -1;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
#include "tests/docs/cuda_3.inc"
  assert_int_equal(tokens[0], 1);
  tb_assert_cuda(cudaGraphExecDestroy(executable));
  tb_assert_cuda(cudaGraphDestroy(graph));
  tombola_close(handle);
  tb_assert_cuda(cudaStreamDestroy(stream));
  tb_gpu_arena_free(&arena);
}

/* The logits stay as they are, so these have nothing to do. */
static void drafter_pass(const int64_t *drafts, uint32_t depth, cudaStream_t stream) {
  (void)drafts, (void)depth, (void)stream;
}

static void target_pass(const int64_t *drafts, cudaStream_t stream) { (void)drafts, (void)stream; }

static void drafts_reach_their_verification_on_the_device(const tb_fixture *fixture) {
  (void)fixture;
  static const float second_wins[] = {0, 99, 0, 99, 0, 99};
  const uint32_t k = 2;
  tb_gpu_arena arena = {0};
  int64_t *drafts = tb_to_gpu(&arena, NULL, k * sizeof *drafts, 0);
  cudaStream_t stream = NULL;
  const tombola_logits logits = {.data = second_wins, .rows = k + 1};
  tombola_step draft_step = {sizeof draft_step, .vocab_size = 2,
                             .logits = logits,  .draft_logits = logits,
                             .row_count = 1,    .kinds = &(tombola_row_kind){TOMBOLA_DRAFT}};
  tombola_step verify_step = draft_step;
  verify_step.kinds = &(tombola_row_kind){TOMBOLA_VERIFY};
  uint32_t accepted = 0;
  const tombola_results results = {sizeof results, .accepted = &accepted};
  tombola *handle = tb_open_on(TOMBOLA_BACKEND_CUDA, 0);
  tombola_error error;
#include "tests/docs/cuda_2.inc"
  assert_int_equal(accepted, k);
  tombola_close(handle);
  tb_gpu_arena_free(&arena);
}

int main(void) {
  static const tb_test tests[] = {TB_TEST(a_step_and_then_a_graph_feed_the_next_pass),
                                  TB_TEST(drafts_reach_their_verification_on_the_device)};
  return tb_run_tests(tests, TB_COUNT(tests));
}
