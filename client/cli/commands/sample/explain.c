/* sample --explain: what each stage of the chain leaves of a row. It scores the row once for each
 * stage that is on, with the later stages turned off. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/commands/sample/draws.h"
#include "client/cli/print/report.h"
#include "core/settings/chain.h"

/* `given` has the logprobs that the stage was given, and gets those that it leaves. */
static void print_stage(const tb_setup *setup, const char *name, float *given) {
  const float *left = setup->results->scores;
  uint32_t count = 0, first = 0;
  double mass = 0;
  for (uint32_t token = 0; token < setup->file.vocab_size; token++) {
    if (left[token] > left[first]) first = token;
    count += left[token] > -INFINITY;
    if (left[token] > -INFINITY) mass += exp((double)given[token]);
    given[token] = left[token];
  }
  printf("%-15s %8" PRIu32 " %7.2f%% %7.2f%% %8" PRIu32, name, count, 100 * mass,
         100 * exp((double)left[first]), first);
  tb_report_quoted(setup, (int32_t)first);
  putchar('\n');
}

static tb_exit explain(const tb_setup *setup, uint32_t row, float *given) {
  const tombola_stages stages = tb_listed_stages(&setup->settings);
  for (size_t run = 0; run <= stages.count; run++) {
    tombola_settings settings = setup->settings, copy = settings;
    if (run && !tb_turn_off_stage(&copy, stages.items[run - 1])) continue;
    for (size_t later = run; later < stages.count; later++)
      tb_turn_off_stage(&settings, stages.items[later]);
    TB_OR_EXIT(tb_score_all_tokens(setup, row, row, settings));
    if (setup->results->statuses[0]) break; /* The draw reports why. */
    if (!run) {
      printf("%s%-15s %8s %8s %8s %8s\n", row ? "\n" : "", "stage", "tokens", "mass", "first p",
             "first");
      memcpy(given, setup->results->scores, setup->file.vocab_size * sizeof *given);
    }
    print_stage(setup, run ? tb_stage_name(stages.items[run - 1]) : "(allowed)", given);
  }
  return TB_EXIT_OK;
}

tb_exit tb_explain_row(const tb_setup *setup, uint32_t row) {
  float *given = tb_must(calloc(setup->file.vocab_size, sizeof *given));
  const tb_exit status = explain(setup, row, given);
  free(given);
  return status;
}
