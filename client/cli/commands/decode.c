#include <inttypes.h>

#include "client/cli/print/report.h"

typedef struct decoder {
  tb_job *job;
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
  const tb_span bytes = tb_token_bytes(&self->job->tokenizer, token);
  if (bytes.data) {
    tb_text_feed(&self->text, bytes, TB_TEXT_PROSE, stdout);
  } else {
    tb_text_end(&self->text, TB_TEXT_PROSE, stdout);
    printf("<%" PRId32 ">", token);
  }
  self->line_is_open = true;
}

static void print_step(decoder *self, uint32_t number, bool is_last) {
  tb_job *job = self->job;
  const tb_row_label place = {"step", number};
  if (tb_is_row_failure(job->results->statuses[0])) {
    close_line(self);
    tb_report_failure(job, place, job->results->errors);
  } else if (self->is_prose) {
    print_prose(self, job->results->tokens[0]);
  } else {
    const tb_span bytes = tb_token_bytes(&job->tokenizer, job->results->tokens[0]);
    json_t *text = bytes.data ? tb_json_text(&self->text, bytes, is_last) : NULL;
    tb_report_draw(job, place, job->results, 0, text);
  }
}

static tb_exit run_steps(decoder *self) {
  tb_job *job = self->job;
  TB_OR_EXIT(tb_job_add_sequence(job));
  bool is_last = false;
  for (uint32_t number = 0; !is_last; number++) {
    tombola_step step = tb_job_step(job, number, 1);
    step.sequences = &tb_job_sequence;
    TB_OR_EXIT(tb_job_run(job, &step));
    is_last = job->results->finishes[0] || number + 1 == job->file.logits.rows;
    print_step(self, number, is_last);
    if (fflush(stdout)) return TB_EXIT_FAILED;
  }
  return tb_job_exit(job);
}

static tb_exit decode(tb_job *job) {
  const tb_arguments *arguments = job->arguments;
  decoder self = {
      .job = job,
      .is_prose = arguments->tokenizer && !arguments->json && job->settings.logprobs < 0,
  };
  tb_report_seed(job);
  const tb_exit status = run_steps(&self);
  if (self.is_prose) {
    tb_text_end(&self.text, TB_TEXT_PROSE, stdout);
    close_line(&self);
  }
  if (self.is_prose && job->results->row_count) {
    const tombola_finish finish = job->results->finishes[0];
    if (finish) tb_note("finished: %s", tombola_finish_name(finish));
    const tombola_items items = tb_items_reached(job->results, 0);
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
