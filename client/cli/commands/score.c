#include <inttypes.h>

#include "client/cli/flags/values.h"
#include "client/cli/print/report.h"

static tb_exit score(tb_setup *setup) {
  const tb_numbers *given = &setup->arguments->score_tokens;
  if (!given->count) return TB_MISUSED("give the tokens to score, as in --score-tokens 4,9,2");
  if (given->count > setup->file.logits.rows)
    return TB_MISUSED("--score-tokens has %" PRIu32 " tokens, but the file has %" PRIu32 " rows",
                      given->count, setup->file.logits.rows);
  for (uint32_t i = 0; i < given->count; i++)
    if ((uint32_t)given->items[i] >= setup->file.vocab_size)
      return TB_MISUSED("--score-tokens: token %" PRId32 " is outside the vocabulary of %" PRIu32,
                        given->items[i], setup->file.vocab_size);
  if (setup->settings.logprobs < 0) setup->settings.logprobs = 0;
  /* Only XTC's coin depends on the seed. */
  setup->seed_was_picked &= setup->settings.xtc_probability > 0;
  tb_report_seed(setup);
  const tombola_state state = tb_setup_state(setup, &setup->settings);
  tombola_step step = tb_setup_step(setup, 0, given->count);
  step.row_count = step.state_count = 1;
  step.states = &state;
  step.kinds = &(const tombola_row_kind){TOMBOLA_SCORE_CONTINUATION};
  step.score_tokens = &(const tombola_tokens){given->items, given->count};
  TB_OR_EXIT(tb_setup_run(setup, &step));
  const tombola_results *results = setup->results;
  if (*results->statuses == TOMBOLA_FINISHED)
    return TB_FAILED("the sequence has ended: %s", tombola_finish_name(*results->finishes));
  if (*results->statuses) return TB_FAILED("%s", results->errors->message);
  for (uint32_t i = 0; i < given->count; i++) tb_report_slot(setup, (tb_row_label){"step", i}, i);
  return ferror(stdout) ? TB_EXIT_FAILED : TB_EXIT_OK;
}

static const tb_flag flags[] = {
    {"score-tokens", "ID,ID,...", "The continuation",
     TB_FLAG_WITHIN(score_tokens, numbers, 0, TOMBOLA_MAX_VOCAB_SIZE - 1),
     .longest = TOMBOLA_MAX_READS},
    {.help = NULL},
};

const tb_command tb_score_command = {
    .name = "score",
    .summary = "Give the logprobs of a continuation",
    .description =
        "Takes the rows as successive steps of one sequence, as decode does, but draws nothing.\n"
        "It reports on each of --score-tokens, under the history up to it.",
    .flags = flags,
    .takes = TB_TAKES_TOKENIZER,
    .draw = score,
};
