#include "client/cli/commands/verify/rounds.h"

#include "client/cli/print/report.h"
#include "core/base/error.h"

/* A batch is large enough to hide a round trip, and reads few enough logits to end in seconds. */
enum { BATCH_SLOTS = 1 << 14, BATCH_LOGITS = 1 << 28 };

void tb_verification_start(tb_verification *self, uint64_t wanted) {
  const tb_setup *setup = self->setup;
  const uint32_t fitting = BATCH_LOGITS / setup->file.vocab_size;
  const uint32_t rows =
      1 + (fitting < BATCH_SLOTS ? fitting : BATCH_SLOTS) / (self->draft_count + 1);
  self->capacity = rows < wanted ? rows : (uint32_t)wanted;
  self->rounds = (tb_round_steps){.target = setup->file.logits,
                                  .draft = self->draft_file.logits,
                                  .share_logits = true,
                                  .has_q = setup->settings.rule != TOMBOLA_RULE_MATCH};
  self->rounds.target.stride = setup->file.vocab_size;
  self->rounds.draft.stride = self->draft_file.vocab_size;
  const bool has_room =
      tb_round_steps_reserve(&self->rounds, self->capacity, self->draft_count, &self->memory);
  self->seeds = tb_must(has_room ? TB_ARENA_NEW(&self->memory, uint64_t, self->capacity) : NULL);
}

/* Runs the round's next step. */
static tb_exit run_step(tb_verification *self, uint64_t first) {
  tb_setup *setup = self->setup;
  const tombola_state state = tb_setup_state(setup, &setup->settings);
  tombola_step step = {.size = sizeof step,
                       .vocab_size = setup->file.vocab_size,
                       .draft_vocab_size = self->draft_vocab_size,
                       .states = &state,
                       .state_count = 1,
                       .seeds = self->seeds};
  tb_round_steps_plan(&self->rounds, &step);
  tombola_error error;
  const tombola_status status = tombola_run(setup->handle, &step, setup->results, &error);
  TB_OR_EXIT(tb_check_unchanged(&setup->file, setup->arguments->path));
  TB_OR_EXIT(tb_check_unchanged(&self->draft_file, setup->arguments->verify.draft));
  /* The arguments have been checked, so an invalid one is a draft with q = 0, or a bad tree. */
  if (status && !tb_is_row_failure(status) && status != TOMBOLA_INVALID_ARGUMENT)
    return TB_FAILED("%s", error.message);
  uint32_t row = 0;
  if (tb_round_steps_are_drafting(&self->rounds))
    row = tb_round_steps_take_drafts(&self->rounds, setup->results);
  else
    while (row < step.row_count && !tb_is_failure(setup->results->statuses[row])) row++;
  if (row == step.row_count) return TB_EXIT_OK;
  tb_report_failure(setup, (tb_row_label){"round", (uint32_t)first + row},
                    &setup->results->errors[row]);
  return TB_EXIT_FAILED;
}

tb_exit tb_verification_run(tb_verification *self, uint64_t first, uint32_t count) {
  const tb_verify_options *given = &self->setup->arguments->verify;
  for (size_t row = 0; row < count; row++)
    self->seeds[row] = self->setup->settings.seed + first + row;
  tb_round_steps_begin(&self->rounds, count, self->draft_count);
  if (given->tokens.is_given)
    tb_round_steps_propose(&self->rounds,
                           (tombola_tokens){given->tokens.items, given->tokens.count},
                           given->parents.is_given ? given->parents.items : NULL);
  while (tb_round_steps_are_drafting(&self->rounds)) TB_OR_EXIT(run_step(self, first));
  return run_step(self, first);
}
