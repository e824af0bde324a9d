#include "client/cli/commands/sample/draws.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/print/report.h"

/* A batch is large enough to hide a round trip, and reads few enough logits to end in seconds. */
enum { BATCH_ROWS = 4096, BATCH_LOGITS = 1 << 29 };

typedef struct token_counts {
  uint32_t batch;
  uint64_t seeds[BATCH_ROWS];
  uint32_t logits_rows[BATCH_ROWS]; /* all 0 */
  uint64_t counts[];                /* by token */
} token_counts;

/* A row that fails, or has finished, does so with every seed. So the first result speaks for all,
 * and a token of -1 there means that nothing was counted. */
static tb_exit count_row(const tb_setup *setup, uint32_t row, token_counts *work) {
  const tombola_state state = tb_setup_state(setup, &setup->settings);
  tombola_step step = tb_setup_step(setup, row, 1);
  step.states = &state;
  step.state_count = 1;
  step.seeds = work->seeds;
  step.logits_rows = work->logits_rows;
  memset(work->counts, 0, setup->file.vocab_size * sizeof *work->counts);
  uint64_t seed = setup->settings.seed;
  for (uint64_t left = setup->arguments->draws; left; left -= step.row_count) {
    step.row_count = left < work->batch ? (uint32_t)left : work->batch;
    for (uint32_t i = 0; i < step.row_count; i++) work->seeds[i] = seed++;
    TB_OR_EXIT(tb_setup_run(setup, &step));
    if (setup->results->tokens[0] < 0) break;
    for (uint32_t i = 0; i < step.row_count; i++) {
      const uint32_t token = (uint32_t)setup->results->tokens[i];
      if (token >= setup->file.vocab_size) return TB_FAILED("row %" PRIu32 " changed in use", row);
      work->counts[token]++;
    }
  }
  return TB_EXIT_OK;
}

static void print_counts(const tb_setup *setup, tb_row_label place, const uint64_t *counts) {
  json_t *by_token = tb_must(json_object());
  for (uint32_t token = 0; token < setup->file.vocab_size; token++) {
    if (!counts[token]) continue;
    char key[sizeof "4294967295"];
    (void)snprintf(key, sizeof key, "%" PRIu32, token);
    tb_json_set(by_token, key, json_integer((json_int_t)counts[token]));
  }
  json_t *line = tb_json_line(place);
  tb_json_set(line, "counts", by_token);
  tb_json_print(setup, line);
}

static tb_exit count_rows(tb_setup *setup, token_counts *work) {
  for (uint32_t row = 0; row < setup->file.logits.rows && !ferror(stdout); row++) {
    const tb_row_label place = {"row", row};
    TB_OR_EXIT(count_row(setup, row, work));
    if (setup->results->tokens[0] < 0) {
      tb_report_draw(setup, place, 0, NULL);
    } else if (setup->arguments->json) {
      print_counts(setup, place, work->counts);
    } else {
      TB_OR_EXIT(tb_print_histogram(setup, row, work->counts));
    }
  }
  return tb_setup_exit(setup);
}

tb_exit tb_count_draws(tb_setup *setup) {
  tb_drop_reports(setup);
  token_counts *work =
      tb_must(calloc(1, sizeof *work + setup->file.vocab_size * sizeof *work->counts));
  const uint32_t fitting = BATCH_LOGITS / setup->file.vocab_size;
  work->batch = tb_setup_batch(setup, fitting < BATCH_ROWS ? fitting : BATCH_ROWS);
  const tb_exit status = count_rows(setup, work);
  free(work);
  return status;
}
