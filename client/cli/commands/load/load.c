/* `tombola load` runs one level of load, or each level of a sweep, and judges it against the limits
 * given. A level (run.c) is a number of streams, each a thread with a handle (client.c) that sends
 * the steps of a simulated inference worker (workload.c), over logits laid out once (rows.c). */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "client/cli/commands/load/print.h"
#include "client/cli/commands/load/rows.h"
#include "client/cli/commands/load/run.h"
#include "client/cli/flags/flags.h"
#include "client/cli/print/report.h"
#include "core/settings/search.h"

enum { USUAL_BEAM_WIDTH = 4, MOST_LEVELS = 32 };

static tb_exit settle_request(tb_setup *setup) {
  const tb_load_options *options = &setup->arguments->load;
  tombola_settings *settings = &setup->settings;
  if (options->concurrency.count > 1 && options->rate.count > 1)
    return TB_MISUSED("sweep --concurrency or --rate, not both");
  if (options->workload != TB_SPECULATIVE)
    TB_OR_EXIT(
        tb_refuse_settings(setup->arguments, TB_TAKES_DRAFTS, "needs --workload speculative"));
  if (options->workload != TB_BEAM)
    TB_OR_EXIT(tb_refuse_settings(setup->arguments, TB_TAKES_SEARCH, "needs --workload beam"));
  if (options->workload != TB_BEAM && tb_widest_beam(settings))
    return TB_MISUSED("--beam-width needs --workload beam");
  if (options->workload == TB_BEAM && !tb_widest_beam(settings))
    settings->beam_width = USUAL_BEAM_WIDTH;
  if (settings->max_tokens == 0) return TB_MISUSED("max_tokens is 0, so no step would draw");
  tombola_error error;
  return tombola_settings_check(settings, &error) ? TB_MISUSED("%s", error.message) : TB_EXIT_OK;
}

static uint32_t level_of(const tb_numbers *levels, size_t index) {
  return levels->count ? (uint32_t)levels->items[levels->count > 1 ? index : 0] : 0;
}

static tb_exit judge(const tb_load_options *options, const tb_figures *figures) {
  const double p99_us = tb_percentile_us(&figures->latency, 99);
  if (tb_figures_have(figures, TB_WRONG_TOKEN))
    return TB_FAILED("failed: tokens differ from the embedded engine's");
  if (figures->errors > options->max_errors)
    return TB_FAILED("failed: %" PRIu64 " errors, and --max-errors is %" PRIu64, figures->errors,
                     options->max_errors);
  if (options->max_p99_us && p99_us > (double)options->max_p99_us)
    return TB_FAILED("failed: p99 is %.1f us, and --max-p99 is %" PRIu64, p99_us,
                     options->max_p99_us);
  if (!figures->steps && !figures->interrupted)
    return TB_FAILED("failed: no step was answered after the warm-up");
  return TB_EXIT_OK;
}

static tb_exit cannot_write(const char *path) { return TB_FAILED("%s: %s", path, strerror(errno)); }

/* Adds to *done each level that has figures. One that breaks a limit does not end the sweep. */
static tb_exit sweep(const tb_setup *setup, tb_figures *levels, size_t *done) {
  const tb_load_options *options = &setup->arguments->load;
  const size_t count = options->rate.count > 1 ? options->rate.count : options->concurrency.count;
  tb_exit verdict = TB_EXIT_OK;
  for (size_t i = 0; i < count && !(i && levels[i - 1].interrupted); i++) {
    levels[i].level = (tb_level){level_of(&options->concurrency, i), level_of(&options->rate, i)};
    TB_OR_EXIT(tb_load_run(setup, &levels[i]));
    ++*done;
    tb_print_figures(setup, &levels[i], i, count);
    if (judge(options, &levels[i])) verdict = TB_EXIT_FAILED;
  }
  return verdict;
}

static tb_exit load(tb_setup *setup) {
  TB_OR_EXIT(settle_request(setup));
  /* Opened first, so that a bad path costs no sweep. */
  const char *svg_path = setup->arguments->load.svg_path;
  FILE *svg = svg_path ? fopen(svg_path, "we") : NULL;
  if (svg_path && !svg) return cannot_write(svg_path);
  /* The setup's own handle would be one stream more than was asked for, but it holds any trie. */
  if (!setup->constraint.trie) {
    tombola_close(setup->handle);
    setup->handle = NULL;
  }
  tb_report_seed(setup);
  tb_catch_interruptions();

  tb_figures *levels = TB_ZEROED(tb_figures, MOST_LEVELS);
  size_t done = 0;
  tb_exit status = sweep(setup, levels, &done);
  if (svg && done) tb_draw_chart(levels, done, svg);
  if (svg && fclose(svg)) status = cannot_write(svg_path);
  fflush(stdout); /* which an end by signal would not do */
  tb_heed_interruption();
  free(levels);
  return status;
}

enum { MOST_STREAMS = 100000, MOST_RATE = 10000000, MOST_SECONDS = 30 * 24 * 3600 };

#define LEVELS(field, most) \
  TB_FLAG_WITHIN(field, numbers, 1, most), .longest = MOST_LEVELS, .is_sweep = true

static bool is_speculative(const tb_arguments *arguments) {
  return arguments->load.workload == TB_SPECULATIVE;
}

static bool is_synthetic(const tb_arguments *arguments) { return !arguments->path; }

static bool has_no_prompt(const tb_arguments *arguments) { return !arguments->prompt.count; }

static bool has_no_limit(const tb_arguments *arguments) {
  return arguments->settings.max_tokens < 0;
}

static const tb_need random_lengths = {"random lengths, and --max-tokens fixes them", has_no_limit};
static const tb_need random_prompts = {"random prompts, and --prompt gives one", has_no_prompt};
static const tb_need speculative = {"--workload speculative", is_speculative};
static const tb_need synthetic = {"synthetic logits, and a FILE has its own", is_synthetic};

static const tb_flag flags[] = {
    {"concurrency", "N,...", "Streams at once; a list is a sweep", .fallback = "1",
     LEVELS(load.concurrency, MOST_STREAMS)},
    {"rate", "N,...",
     "Open loop: steps a second over all streams, each timed from when it was due; a list is a "
     "sweep (default closed loop)",
     LEVELS(load.rate, MOST_RATE)},
    {"duration", "SECONDS", "How long to measure, at each level of a sweep", .fallback = "10",
     TB_FLAG_WITHIN(load.duration_s, seconds, 1, MOST_SECONDS)},
    {"warm-up", "SECONDS", "How long to run before that", .fallback = "1",
     TB_FLAG_WITHIN(load.warm_up_s, seconds, 0, MOST_SECONDS)},
    {"workload", "plain|speculative|beam", "What each stream does", .fallback = "plain",
     TB_FLAG_INTO(load.workload, choice)},
    {"batch", "N", "Sequences or searches in each step", .fallback = "1",
     TB_FLAG_COUNT(load.batch, 1, TOMBOLA_MAX_ROWS / 2)},
    {"in-flight", "N", "Steps that a stream sends before it waits, each with a batch of its own",
     .fallback = "1", TB_FLAG_COUNT(load.in_flight, 1, TOMBOLA_MAX_IN_FLIGHT)},
    {"length", "N", "Mean tokens before another sequence takes its place, without --max-tokens",
     .fallback = "64", TB_FLAG_COUNT(load.length, 1, TOMBOLA_MAX_HISTORY / 4),
     .need = &random_lengths},
    {"prompt-length", "N", "Random tokens in each prompt, without --prompt", .fallback = "32",
     TB_FLAG_COUNT(load.prompt_length, 0, TOMBOLA_MAX_HISTORY / 4), .need = &random_prompts},
    {"drafts", "N", "Draft tokens in a speculative round", .fallback = "4",
     TB_FLAG_COUNT(load.drafts, 1, TOMBOLA_MAX_DRAFTS), .need = &speculative},
    {"agreement", "PERCENT", "How often the drafter's logits are the target's", .fallback = "80",
     TB_FLAG_COUNT(load.agreement_percent, 0, 100), .need = &speculative},
    {"vocab-size", "N", "Of the synthetic logits, without FILE", .fallback = "128256",
     TB_FLAG_COUNT(load.vocab_size, 1, TOMBOLA_MAX_VOCAB_SIZE), .need = &synthetic},
    {"dtype", "f32|f16|bf16", "Of the synthetic logits", .fallback = "bf16",
     TB_FLAG_INTO(load.dtype, choice), .need = &synthetic},
    {"check", NULL, "Compare every token with the embedded engine's",
     TB_FLAG_INTO(load.check, switch)},
    {"max-errors", "N", "Exit with 1 after more errors; a wrong token always fails",
     .fallback = "0", TB_FLAG_COUNT(load.max_errors, 0, INT64_MAX)},
    {"max-p99", "MICROSECONDS", "Exit with 1 if the 99th percentile of latency is higher",
     TB_FLAG_COUNT(load.max_p99_us, 1, INT64_MAX)},
    {"svg", "FILE", "Draw latency against throughput, a point for each level",
     TB_FLAG_INTO(load.svg_path, text)},
    {"progress", NULL, "Report progress even if standard error is no terminal",
     TB_FLAG_INTO(load.progress, switch)},
    {.help = NULL},
};

const tb_command tb_load_command = {
    .name = "load",
    .summary = "Load a server as inference workers would, and measure it",
    .description =
        "Runs streams of decode steps, in which sequences come and go, and prints throughput,\n"
        "latency and errors. Without FILE the logits are synthetic, and without --server each\n"
        "stream draws in this process. Ctrl-C prints the figures so far.",
    .flags = flags,
    .invent_logits = tb_invent_logits,
    .takes = TB_TAKES_SEARCH | TB_TAKES_DRAFTS,
    .draw = load,
};
