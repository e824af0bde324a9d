/* The calls that are one small step each. */
#include "core/base/clear.h"
#include "core/base/error.h"
#include "tombola/tombola.h"

static void start_step(tombola_step *step, const float *logits, uint32_t vocab_size) {
  tb_clear(step, sizeof *step);
  step->size = sizeof *step;
  step->vocab_size = vocab_size;
  step->logits = (tombola_logits){.data = logits, .dtype = TOMBOLA_F32, .rows = 1};
  step->row_count = 1;
}

static tombola_status draw(tombola *handle, const tombola_step *step, int32_t *token,
                           tombola_finish *finish, tombola_error *error) {
  if (!token) return TB_INVALID(error, "there is nowhere to put the token");
  tombola_results results;
  tb_clear(&results, sizeof results);
  results.size = sizeof results;
  results.tokens = token;
  results.finishes = finish;
  return tombola_run(handle, step, &results, error);
}

tombola_status tombola_sample(tombola *handle, const tombola_settings *settings,
                              const float *logits, uint32_t vocab_size, int32_t *token,
                              tombola_error *error) {
  const tombola_state state = {.settings = settings};
  tombola_step step;
  start_step(&step, logits, vocab_size);
  step.states = &state;
  step.state_count = 1;
  return draw(handle, &step, token, NULL, error);
}

tombola_status tombola_next(tombola *handle, uint64_t sequence, const float *logits,
                            uint32_t vocab_size, int32_t *token, tombola_finish *finish,
                            tombola_error *error) {
  tombola_step step;
  start_step(&step, logits, vocab_size);
  step.sequences = &sequence;
  return draw(handle, &step, token, finish, error);
}

tombola_status tombola_apply(tombola *handle, const tombola_change *change, tombola_error *error) {
  const tombola_step step = {.size = sizeof step, .changes = change, .change_count = 1};
  return tombola_run(handle, &step, NULL, error);
}
