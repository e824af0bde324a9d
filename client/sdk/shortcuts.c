/* The calls that are one small step each. */
#include "core/base/error.h"
#include "tombola/tombola.h"

static tombola_step step_of_one_row(const float *logits, uint32_t vocab_size) {
  return (tombola_step){.size = sizeof(tombola_step),
                        .vocab_size = vocab_size,
                        .logits = {.data = logits, .dtype = TOMBOLA_F32, .rows = 1},
                        .row_count = 1};
}

static tombola_status draw(tombola *handle, const tombola_step *step, int32_t *token,
                           tombola_finish *finish, tombola_error *error) {
  if (!token) return TB_INVALID(error, "there is nowhere to put the token");
  tombola_results results = TOMBOLA_RESULTS_INIT;
  results.tokens = token;
  results.finishes = finish;
  return tombola_run(handle, step, &results, error);
}

tombola_status tombola_sample(tombola *handle, const tombola_settings *settings,
                              const float *logits, uint32_t vocab_size, int32_t *token,
                              tombola_error *error) {
  const tombola_state state = {.settings = settings};
  tombola_step step = step_of_one_row(logits, vocab_size);
  step.states = &state;
  step.state_count = 1;
  return draw(handle, &step, token, NULL, error);
}

tombola_status tombola_next(tombola *handle, uint64_t sequence, const float *logits,
                            uint32_t vocab_size, int32_t *token, tombola_finish *finish,
                            tombola_error *error) {
  tombola_step step = step_of_one_row(logits, vocab_size);
  step.sequences = &sequence;
  return draw(handle, &step, token, finish, error);
}

tombola_status tombola_apply(tombola *handle, const tombola_change *change, tombola_error *error) {
  const tombola_step step = {.size = sizeof step, .changes = change, .change_count = 1};
  return tombola_run(handle, &step, NULL, error);
}
