#include "tests/core/speculation/models.h"

void tb_toy_logits(const tb_toy_model *model, tombola_tokens history, float *logits) {
  uint64_t hash = 1;
  for (size_t i = 0; i < history.count; i++) hash = tb_mix(hash + (uint64_t)history.ids[i] + 1);
  for (uint32_t token = 0; token < model->vocab_size; token++) {
    const uint64_t word = tb_mix(hash ^ (uint64_t)(token + 1) << 32);
    const float own = (float)(word % 512) / 256, error = (float)(word >> 32 & 255) / 256;
    const bool is_dead = token == hash % model->vocab_size;
    const float by_likeness[] = {[TB_THE_TARGET] = is_dead ? -INFINITY : own,
                                 [TB_GOOD_DRAFTER] = is_dead ? -1 : own + error,
                                 [TB_BAD_DRAFTER] = -own,
                                 [TB_DISJOINT_DRAFTER] = is_dead ? 0 : -INFINITY};
    logits[token] = by_likeness[model->likeness];
  }
}

tombola_status tb_toy_forward(void *model, const tombola_forward *call, tombola_error *error) {
  (void)error;
  const tb_toy_model *self = model;
  for (size_t row = 0; row < call->rows; row++) {
    const tombola_tokens history = {call->tokens.ids, call->tokens.count + 1 + row - call->rows};
    tb_toy_logits(self, history, (float *)call->logits + row * self->vocab_size);
  }
  return TOMBOLA_OK;
}

static tombola_status append(void *context, const tombola_emitted *emitted, tombola_error *error) {
  (void)error;
  tb_text *text = context;
  if (text->count >= TB_MOST_TEXT) return TOMBOLA_LIMIT_EXCEEDED;
  text->ids[text->count++] = emitted->token;
  return TOMBOLA_OK;
}

tombola_speculation tb_toy_speculation(const tombola_settings *settings, tb_toy_model *target,
                                       tb_toy_model *drafter, tb_text *text) {
  text->count = 0;
  return (tombola_speculation){
      .size = sizeof(tombola_speculation),
      .state.settings = settings,
      .rule_is_literal = true,
      .target = {.forward = tb_toy_forward, .context = target, .vocab_size = target->vocab_size},
      .drafter = {.forward = tb_toy_forward, .context = drafter},
      .on_token = append,
      .on_token_context = text};
}

tb_text tb_plain_text(tombola *handle, const tombola_settings *settings, const tb_toy_model *target,
                      tb_test_arena *arena) {
  float *logits = TB_NEW(arena, float, target->vocab_size);
  tb_test_case test_case = tb_case_of(logits, target->vocab_size);
  test_case.settings = *settings;
  tb_text text = {0};
  for (tb_answer answer = {0}; !answer.finish; text.ids[text.count++] = answer.token) {
    test_case.output = tb_tokens_of(&text);
    tb_toy_logits(target, test_case.output, logits);
    answer = tb_run_case(handle, &test_case, arena);
    if (answer.status == TOMBOLA_NOTHING_LEFT) return (tb_text){0};
    tb_assert_ok(answer.status);
  }
  return text;
}
