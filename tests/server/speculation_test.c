/* Rounds and the speculative loop give a served handle the tokens of an embedded one. The device is
 * the stand-in for CUDA. */
#include <cuda_runtime_api.h>

#include "tests/core/speculation/models.h"
#include "tests/core/speculation/rounds.h"
#include "tests/server/fixture.h"

enum { VOCAB = 300, DRAFTS = 3, ROW_BYTES = VOCAB * sizeof(float) };

static const tombola_transport transports[] = {TOMBOLA_TRANSPORT_INLINE, TOMBOLA_TRANSPORT_SHM};

static void served_rounds_give_the_references_answers(void **state) {
  const tb_daemon *server = *state;
  tb_random random = {1};
  for (size_t i = 0; i < TB_COUNT(transports); i++) {
    tombola *handle = tb_open_over(server->addresses[TB_UNIX], transports[i]);
    for (int turn = 0; turn < 60; turn++) {
      tb_test_arena arena = {0};
      const tb_round_cases rounds =
          tb_random_rounds(&random, turn ? tb_up_to(&random, 500) : 9000, 4, &arena);
      const tombola_results results = tb_round_results_for(&rounds.step, &arena);
      tb_put_tries(handle, &rounds);
      (void)tombola_run(handle, &rounds.step, &results, NULL);
      for (uint32_t row = 0; row < rounds.step.row_count; row++) {
        const tb_round_answer expected = tb_reference_round(&rounds, row, &arena);
        assert_true(tb_round_agrees(&expected, &results, row));
      }
      tb_test_arena_free(&arena);
    }
    tombola_close(handle);
  }
}

static tombola_status forward_to_device(void *model, const tombola_forward *call,
                                        tombola_error *error) {
  float logits[DRAFTS + 1][VOCAB];
  tombola_forward on_host = *call;
  on_host.logits = logits;
  const tombola_status status = tb_toy_forward(model, &on_host, error);
  assert_int_equal(
      cudaMemcpy(call->logits, logits, call->rows * (size_t)ROW_BYTES, cudaMemcpyDefault),
      cudaSuccess);
  return status;
}

static void give_buffer(tombola *handle, tombola_model *model, tombola_memory memory, size_t rows) {
  model->memory = memory;
  if (memory == TOMBOLA_DEVICE) model->forward = forward_to_device;
  tb_assert_ok(tombola_buffer_create(handle, memory, rows * ROW_BYTES, &model->buffer, NULL));
}

/* Closes the handle, and with it the buffers. */
static tb_text decode(tombola *handle, tombola_rule rule, tombola_memory memory) {
  tb_toy_model target = {TB_THE_TARGET, VOCAB}, drafter = {TB_GOOD_DRAFTER, VOCAB};
  tombola_settings settings = tb_settings_with(rule);
  settings.max_tokens = 40;
  settings.repetition_penalty = 1.3;
  tb_text text;
  tombola_speculation speculation = tb_toy_speculation(&settings, &target, &drafter, &text);
  speculation.max_drafts = DRAFTS;
  give_buffer(handle, &speculation.target, memory, DRAFTS + 1);
  give_buffer(handle, &speculation.drafter, memory, DRAFTS);
  tombola_error error = {""};
  if (tombola_speculate(handle, &speculation, NULL, &error)) fail_msg("%s", error.message);
  tombola_close(handle);
  assert_int_equal(text.count, 40);
  return text;
}

static void the_loop_gives_the_same_text_served_from_host_or_device(void **state) {
  const char *address = ((tb_daemon *)*state)->addresses[TB_UNIX];
  for (tombola_rule rule = 0; rule <= TOMBOLA_RULE_BLOCK; rule++) {
    const tb_text expected = decode(tb_open_at(NULL, 0), rule, TOMBOLA_HOST);
    for (size_t i = 0; i < 2 * TB_COUNT(transports); i++) {
      const tb_text text =
          decode(tb_open_over(address, transports[i / 2]), rule, (tombola_memory)(i % 2));
      tb_assert_same_text(&text, &expected);
    }
  }
}

static void the_cuda_back_end_gives_that_text_from_device_logits(void **state) {
  (void)state;
  for (tombola_rule rule = 0; rule <= TOMBOLA_RULE_BLOCK; rule++) {
    const tombola_options options = {.size = sizeof options, .backend = TOMBOLA_BACKEND_CUDA};
    tombola *handle;
    tb_assert_ok(tombola_open(&options, &handle, NULL));
    const tb_text text = decode(handle, rule, TOMBOLA_DEVICE);
    const tb_text expected = decode(tb_open_at(NULL, 0), rule, TOMBOLA_HOST);
    tb_assert_same_text(&text, &expected);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TB_SERVED_TEST(served_rounds_give_the_references_answers),
      TB_SERVED_TEST(the_loop_gives_the_same_text_served_from_host_or_device),
      cmocka_unit_test(the_cuda_back_end_gives_that_text_from_device_logits),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
