#include <inttypes.h>

#include "client/cli/print/report.h"

typedef struct decoder {
  tb_setup *setup;
  bool is_prose;     /* the tokens print as running text, not a line each */
  bool line_is_open; /* prose has been printed since the last note */
  tb_text_stream text;
} decoder;

static void close_line(decoder *self) {
  if (self->line_is_open) putchar('\n');
  self->line_is_open = false;
}

static void print_prose(decoder *self, int32_t token) {
  if (token < 0) return;
  const tb_span bytes = tb_token_bytes(&self->setup->tokenizer, token);
  if (bytes.data) {
    tb_text_feed(&self->text, bytes, TB_TEXT_PROSE, stdout);
  } else {
    tb_text_end(&self->text, TB_TEXT_PROSE, stdout);
    printf("<%" PRId32 ">", token);
  }
  self->line_is_open = true;
}

static void print_step(decoder *self, uint32_t number, bool is_last) {
  tb_setup *setup = self->setup;
  const tb_row_label place = {"step", number};
  if (tb_is_row_failure(setup->results->statuses[0])) {
    close_line(self);
    tb_report_failure(setup, place, setup->results->errors);
  } else if (self->is_prose) {
    print_prose(self, setup->results->tokens[0]);
  } else {
    const tb_span bytes = tb_token_bytes(&setup->tokenizer, setup->results->tokens[0]);
    json_t *text = bytes.data ? tb_json_text(&self->text, bytes, is_last) : NULL;
    tb_report_draw(setup, place, 0, text);
  }
}

static tb_exit run_steps(decoder *self) {
  tb_setup *setup = self->setup;
  TB_OR_EXIT(tb_setup_add_sequence(setup));
  bool is_last = false;
  for (uint32_t number = 0; !is_last; number++) {
    tombola_step step = tb_setup_step(setup, number, 1);
    step.sequences = &tb_setup_sequence;
    TB_OR_EXIT(tb_setup_run(setup, &step));
    is_last = setup->results->finishes[0] || number + 1 == setup->file.logits.rows;
    print_step(self, number, is_last);
    if (fflush(stdout)) return TB_EXIT_FAILED;
  }
  return tb_setup_exit(setup);
}

static tb_exit decode(tb_setup *setup) {
  const tb_arguments *arguments = setup->arguments;
  decoder self = {
      .setup = setup,
      .is_prose = arguments->tokenizer && !arguments->json && !tb_has_reports(setup),
  };
  tb_report_seed(setup);
  const tb_exit status = run_steps(&self);
  if (self.is_prose) {
    tb_text_end(&self.text, TB_TEXT_PROSE, stdout);
    close_line(&self);
  }
  if (self.is_prose && setup->results->row_count) {
    const tombola_finish finish = setup->results->finishes[0];
    if (finish) tb_note("finished: %s", tombola_finish_name(finish));
    const tombola_items items = tb_items_reached(setup->results, 0);
    for (size_t i = 0; i < items.count; i++) tb_note("item: %s", items.ids[i]);
  }
  return status;
}

const tb_command tb_decode_command = {
    .name = "decode",
    .summary = "Decode one sequence, whose steps are the rows of a logits file",
    .description =
        "Takes the rows as successive steps of one sequence, and prints each token as it comes,\n"
        "until the sequence finishes or the rows run out. A row that fails is skipped.",
    .takes = TB_TAKES_SHARDS | TB_TAKES_TOKENIZER,
    .draw = decode,
};
