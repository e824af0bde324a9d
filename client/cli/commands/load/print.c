#include "client/cli/commands/load/print.h"

#include <inttypes.h>
#include <math.h>

#include "client/cli/print/report.h"

static const char *const workload_names[] = {
    [TB_PLAIN] = "plain", [TB_SPECULATIVE] = "speculative", [TB_BEAM] = "beam"};

static const struct percentile {
  const char *name;
  double percent;
} percentiles[] = {{"p50", 50}, {"p90", 90}, {"p99", 99}, {"p999", 99.9}, {"max", 100}};
enum { PERCENTILE_COUNT = sizeof percentiles / sizeof *percentiles };

/* Bars end at 1, 2, 5, 10, ... us, and these cover all that a histogram holds. */
enum { BAR_COUNT = 40, LONGEST_BAR = 40 };

typedef struct bars {
  int64_t counts[BAR_COUNT], highest;
  unsigned first, end;
} bars;

static double bar_end_us(unsigned bar) {
  static const double steps[] = {1, 2, 5};
  const unsigned decade = bar / 3;
  return steps[bar % 3] * pow(10, decade);
}

static bars bars_of(const tb_latencies *times) {
  bars all = {0};
  for (unsigned bin = 0, bar = 0; bin < TB_LATENCY_BINS; bin++) {
    if (!times->counts[bin]) continue;
    while (tb_bin_start_ns(bin) > 1000 * bar_end_us(bar)) bar++;
    if (!all.end) all.first = bar;
    all.end = bar + 1;
    all.counts[bar] += (int64_t)times->counts[bin];
    if (all.counts[bar] > all.highest) all.highest = all.counts[bar];
  }
  return all;
}

static double acceptance(const tb_figures *figures) {
  return (double)figures->counts.accepted / (double)figures->counts.drafted;
}

static double generator_cpus(const tb_figures *figures) {
  return figures->seconds > 0 ? figures->cpu_seconds / figures->seconds : 0;
}

/* ---- JSON ---------------------------------------------------------------------------------- */

static json_t *json_count(uint64_t count) { return json_integer((json_int_t)count); }

static json_t *json_times(const tb_latencies *times) {
  json_t *all = tb_must(json_pack("{s:f}", "mean", tb_mean_us(times)));
  for (const struct percentile *each = percentiles; each < percentiles + PERCENTILE_COUNT; each++)
    tb_json_set(all, each->name, json_real(tb_percentile_us(times, each->percent)));
  return all;
}

static json_t *json_bars(const tb_latencies *times) {
  const bars all = bars_of(times);
  json_t *list = tb_must(json_array());
  for (unsigned bar = all.first; bar < all.end; bar++)
    tb_json_append(list, json_pack("{s:f, s:I}", "up_to_us", bar_end_us(bar), "count",
                                   (json_int_t)all.counts[bar]));
  return list;
}

static json_t *json_causes(const tb_figures *figures) {
  json_t *causes = tb_must(json_object());
  for (size_t i = 0; i < figures->cause_count; i++) {
    const tb_cause *cause = &figures->causes[i];
    tb_json_set(causes, cause->name,
                json_pack("{s:o, s:o}", "count", json_count(cause->count), "first",
                          tb_json_string(cause->first.message)));
  }
  return causes;
}

static void print_json(const tb_setup *setup, const tb_figures *figures, bool generator_limits) {
  const tb_load_options *options = &setup->arguments->load;
  const tb_load_counts *counts = &figures->counts;
  const struct {
    const char *key;
    json_t *value;
  } fields[] = {
      {"workload", json_string(workload_names[options->workload])},
      {"concurrency", json_count(figures->level.streams)},
      {"rate", figures->level.rate ? json_count(figures->level.rate) : json_null()},
      {"in_flight", json_count(options->in_flight)},
      {"batch", json_count(options->batch)},
      {"vocab_size", json_count(setup->file.vocab_size)},
      {"seconds", json_real(figures->seconds)},
      {"interrupted", json_boolean(figures->interrupted)},
      {"checked", json_boolean(options->check)},
      {"steps", json_count(figures->steps)},
      {"unsent_steps", json_count(figures->unsent)},
      {"tokens", json_count(counts->tokens)},
      {"sequences", json_count(counts->sequences)},
      {"steps_per_s", json_real(tb_per_second(figures, figures->steps))},
      {"tokens_per_s", json_real(tb_per_second(figures, counts->tokens))},
      {"acceptance", counts->drafted ? json_real(acceptance(figures)) : json_null()},
      {"errors", json_count(figures->errors)},
      {"errors_by_cause", json_causes(figures)},
      {"latency_us", json_times(&figures->latency)},
      {"first_token_us", json_times(&figures->first_token)},
      {"histogram", json_bars(&figures->latency)},
      {"generator_cpus", json_real(generator_cpus(figures))},
      {"generator_limited", json_boolean(generator_limits)},
  };
  json_t *line = tb_must(json_object());
  for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
    tb_json_set(line, fields[i].key, fields[i].value);
  tb_json_print(setup, line);
}

/* ---- For people ---------------------------------------------------------------------------- */

static void print_heading(const tb_setup *setup) {
  const tb_load_options *options = &setup->arguments->load;
  printf("%s workload, batch %" PRIu64 ", vocabulary %" PRIu32 ", %s%s\n",
         workload_names[options->workload], options->batch, setup->file.vocab_size,
         setup->options.address ? "served" : "embedded", options->check ? ", checked" : "");
}

static void print_times(const char *name, const tb_latencies *times) {
  printf("%-12s%11.1f", name, tb_mean_us(times));
  for (size_t i = 0; i < PERCENTILE_COUNT; i++)
    printf(" %10.1f", tb_percentile_us(times, percentiles[i].percent));
  putchar('\n');
}

static void print_bars(const tb_latencies *times) {
  const bars all = bars_of(times);
  if (all.end) printf("\n%12s%11s\n", "up to (us)", "steps");
  for (unsigned bar = all.first; bar < all.end; bar++) {
    printf("%12.0f%11" PRId64 " ", bar_end_us(bar), all.counts[bar]);
    for (int64_t i = 0; i * all.highest < all.counts[bar] * LONGEST_BAR; i++) putchar('#');
    putchar('\n');
  }
}

static void print_everything(const tb_figures *figures) {
  const tb_load_counts *counts = &figures->counts;
  printf("%" PRIu32 " stream%s, ", figures->level.streams, figures->level.streams > 1 ? "s" : "");
  if (figures->level.rate) printf("open loop at %" PRIu64 " steps/s", figures->level.rate);
  printf("%s, %.1f s%s\n\n", figures->level.rate ? "" : "closed loop", figures->seconds,
         figures->interrupted ? ", interrupted" : "");
  printf("tokens/s    %11.0f\n", tb_per_second(figures, counts->tokens));
  printf("steps/s     %11.0f\n", tb_per_second(figures, figures->steps));
  printf("sequences   %11" PRIu64 "\n", counts->sequences);
  if (counts->drafted) printf("acceptance  %11.3f\n", acceptance(figures));
  if (figures->unsent) printf("unsent steps%11" PRIu64 "\n", figures->unsent);
  printf("errors      %11" PRIu64 "\n\n%-12s%11s", figures->errors, "(us)", "mean");
  for (size_t i = 0; i < PERCENTILE_COUNT; i++) printf(" %10s", percentiles[i].name);
  putchar('\n');
  print_times("step", &figures->latency);
  print_times("first token", &figures->first_token);
  print_bars(&figures->latency);
}

static void print_row(const tb_figures *figures, bool is_first) {
  if (is_first)
    printf("\n%7s %9s %11s %10s %10s %10s %7s\n", "streams", "rate", "tokens/s", "p50 (us)",
           "p99 (us)", "max (us)", "errors");
  printf("%7" PRIu32 " ", figures->level.streams);
  if (figures->level.rate)
    printf("%9" PRIu64, figures->level.rate);
  else
    printf("%9s", "closed");
  printf(" %11.0f %10.1f %10.1f %10.1f %7" PRIu64 "%s\n",
         tb_per_second(figures, figures->counts.tokens), tb_percentile_us(&figures->latency, 50),
         tb_percentile_us(&figures->latency, 99), tb_percentile_us(&figures->latency, 100),
         figures->errors, figures->interrupted ? " interrupted" : "");
}

void tb_print_figures(const tb_setup *setup, const tb_figures *figures, size_t index,
                      size_t count) {
  tombola_error how;
  /* Embedded, the generator's CPUs are the ones under test. */
  const bool generator_limits = setup->options.address && tb_generator_limits(figures, &how);
  if (setup->arguments->json) {
    print_json(setup, figures, generator_limits);
  } else {
    if (!index) print_heading(setup);
    if (count > 1) print_row(figures, !index);
    if (count == 1) print_everything(figures);
  }
  for (const tb_cause *each = figures->causes; each < figures->causes + figures->cause_count;
       each++)
    tb_note("%" PRIu64 " x %s, first: %s", each->count, each->name, each->first.message);
  if (generator_limits) tb_note("warning: the generator is a bottleneck: %s", how.message);
  fflush(stdout);
}
