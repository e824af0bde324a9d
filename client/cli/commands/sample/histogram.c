#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/commands/sample/draws.h"
#include "client/cli/print/report.h"

enum { MOST_LINES = 20, BAR_WIDTH = 30 };

typedef struct bar {
  int32_t token;
  uint64_t count;
  double expected;
} bar;

static int most_drawn_first(const void *left, const void *right) {
  const bar *a = left, *b = right;
  if (a->count != b->count) return a->count > b->count ? -1 : 1;
  if (a->expected != b->expected) return a->expected > b->expected ? -1 : 1;
  return a->token - b->token;
}

tb_exit tb_score_all_tokens(const tb_setup *setup, uint32_t row, uint32_t sample_index,
                            tombola_settings settings) {
  settings.logprobs_mode = TOMBOLA_LOGPROBS_PROCESSED;
  tombola_state state = tb_setup_state(setup, &settings);
  state.sample_index = sample_index;
  const tombola_row_kind kind = TOMBOLA_SCORE_ALL;
  tombola_step step = tb_setup_step(setup, row, 1);
  step.states = &state;
  step.state_count = 1;
  step.kinds = &kind;
  return tb_setup_run(setup, &step);
}

static void print_shares(const bar *line, uint64_t draws) {
  printf(" %10" PRIu64 " %7.2f%% %7.2f%%", line->count, 100 * (double)line->count / (double)draws,
         100 * line->expected);
}

static void print_bars(const tb_setup *setup, const bar *bars, size_t count) {
  const uint64_t draws = setup->arguments->draws;
  printf("%9s %10s %8s %8s\n", "token", "count", "drawn", "expected");
  for (size_t i = 0; i < count && i < MOST_LINES; i++) {
    printf("%9" PRId32, bars[i].token);
    print_shares(&bars[i], draws);
    const long length = lround(BAR_WIDTH * (double)bars[i].count / (double)bars[0].count);
    const long width = setup->arguments->tokenizer ? BAR_WIDTH : length;
    fputs("  ", stdout);
    for (long column = 0; column < width; column++) putchar(column < length ? '#' : ' ');
    tb_report_quoted(setup, bars[i].token);
    putchar('\n');
  }
  if (count <= MOST_LINES) return;
  bar rest = {0};
  for (size_t i = MOST_LINES; i < count; i++) {
    rest.count += bars[i].count;
    rest.expected += bars[i].expected;
  }
  printf("%9s", "others");
  print_shares(&rest, draws);
  putchar('\n');
}

/* XTC's coin differs between seeds, so a token's chance is a mix of its chances on both sides. */
static tb_exit add_chances(const tb_setup *setup, uint32_t row, bool drops, bar *bars) {
  tombola_settings settings = setup->settings;
  const double share = drops ? settings.xtc_probability : 1 - settings.xtc_probability;
  if (share == 0) return TB_EXIT_OK;
  settings.xtc_probability = drops;
  TB_OR_EXIT(tb_score_all_tokens(setup, row, 0, settings));
  for (uint32_t token = 0; token < setup->file.vocab_size; token++) {
    if (setup->results->scores[token] == -INFINITY) continue;
    bars[token].expected += fmax(share * exp((double)setup->results->scores[token]), DBL_MIN);
  }
  return TB_EXIT_OK;
}

static tb_exit print_histogram(const tb_setup *setup, uint32_t row, const uint64_t *counts,
                               bar *bars) {
  TB_OR_EXIT(add_chances(setup, row, false, bars));
  TB_OR_EXIT(add_chances(setup, row, true, bars));
  size_t kept = 0;
  for (uint32_t token = 0; token < setup->file.vocab_size; token++)
    if (bars[token].expected > 0 || counts[token])
      bars[kept++] = (bar){(int32_t)token, counts[token], bars[token].expected};
  qsort(bars, kept, sizeof *bars, most_drawn_first);
  printf("%srow %" PRIu32 ": %" PRIu64 " draws from %zu possible token%s\n", row ? "\n" : "", row,
         setup->arguments->draws, kept, kept == 1 ? "" : "s");
  print_bars(setup, bars, kept);
  return TB_EXIT_OK;
}

tb_exit tb_print_histogram(const tb_setup *setup, uint32_t row, const uint64_t *counts) {
  bar *bars = tb_must(calloc(setup->file.vocab_size, sizeof *bars));
  const tb_exit status = print_histogram(setup, row, counts, bars);
  free(bars);
  return status;
}
