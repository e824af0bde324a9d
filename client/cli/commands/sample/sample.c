#include "client/cli/commands/sample/draws.h"
#include "client/cli/print/report.h"

/* A batch bounds the size of a message and of the results. With no server there is no message, so
 * however long the rows are, a batch can have as many as an engine's step does. */
enum { BATCH_BYTES = 4 << 20, BATCH_ROWS = 1024, EMBEDDED_ROWS = 256 };

static tb_exit sample_batch(tb_setup *setup, uint32_t first, uint32_t count) {
  /* The engine adds each row's place in the step, so a row's index is its place in the file. */
  tombola_state state = tb_setup_state(setup, &setup->settings);
  state.sample_index = first;
  tombola_step step = tb_setup_step(setup, first, count);
  step.states = &state;
  step.state_count = 1;
  TB_OR_EXIT(tb_setup_run(setup, &step));
  for (uint32_t i = 0; i < count; i++) {
    json_t *text = tb_json_token_text(setup, setup->results->tokens[i]);
    tb_report_draw(setup, (tb_row_label){"row", first + i}, i, text);
  }
  return ferror(stdout) ? TB_EXIT_FAILED : TB_EXIT_OK;
}

static tb_exit sample(tb_setup *setup) {
  const bool explains = setup->arguments->explain;
  if (explains && (setup->arguments->json || setup->arguments->draws))
    return TB_MISUSED("--explain is for people, and for one draw; leave out --json and --draws");
  tb_report_seed(setup);
  if (setup->arguments->draws) return tb_count_draws(setup);
  size_t fitting = 1 + BATCH_BYTES / tb_logits_file_row_bytes(&setup->file);
  if (!setup->options.address && fitting < EMBEDDED_ROWS) fitting = EMBEDDED_ROWS;
  const uint32_t batch =
      tb_setup_batch(setup, fitting < BATCH_ROWS ? (uint32_t)fitting : BATCH_ROWS);
  for (uint32_t left = setup->file.logits.rows; left;) {
    const uint32_t most = explains ? 1 : batch, count = left < most ? left : most;
    if (explains) TB_OR_EXIT(tb_explain_row(setup, setup->file.logits.rows - left));
    TB_OR_EXIT(sample_batch(setup, setup->file.logits.rows - left, count));
    left -= count;
  }
  return tb_setup_exit(setup);
}

const tb_command tb_sample_command = {
    .name = "sample",
    .summary = "Draw a token from each row of a logits file",
    .description =
        "Draws a token from each row. Every row is a new sequence. They share the seed, and are\n"
        "independent: row i has the sample index i.",
    .takes = TB_TAKES_DRAWS | TB_TAKES_SHARDS | TB_TAKES_TOKENIZER,
    .draw = sample,
};
