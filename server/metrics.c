#include "server/metrics.h"

#include <inttypes.h>

#include "core/base/error.h"
#include "core/engine/step.h"

enum { ROW_BUCKETS = 18 }; /* reach the most rows of a step */

/* ---- Counting ------------------------------------------------------------------------------ */

static void observe(tb_histogram *histogram, uint64_t value, uint64_t unit) {
  const uint64_t units = (value + unit - 1) / unit;
  const int bucket = units > 1 ? 64 - __builtin_clzll(units - 1) : 0;
  tb_add(&histogram->buckets[bucket < TB_BUCKETS ? bucket : TB_BUCKETS - 1], 1);
  tb_add(&histogram->sum, value);
}

void tb_count_error(tb_metrics *own, tb_scope scope, tombola_status status) {
  if (tb_is_failure(status) && (int)status < TB_STATUSES) tb_add(&own->errors[scope][status], 1);
}

void tb_count_step(tb_metrics *own, const tombola_step *step, const tb_outcome *outcome) {
  for (uint32_t i = 0; i < step->change_count; i++)
    tb_count_error(own, TB_SCOPE_CHANGE, outcome->changes[i].status);
  uint64_t tokens = 0;
  for (uint32_t i = 0; i < step->row_count; i++) {
    const tb_row_outcome *row = &outcome->rows[i];
    tb_count_error(own, TB_SCOPE_ROW, row->status);
    tokens += row->token_count;
    if (tb_row_kind(step, i) != TOMBOLA_VERIFY || row->status) continue;
    tb_count(own, TB_METRIC_ROUNDS, 1);
    tb_count(own, TB_METRIC_DRAFTS, tb_row_drafts(step, i).tokens.count);
    tb_count(own, TB_METRIC_ACCEPTED, row->accepted);
  }
  tb_count(own, TB_METRIC_STEPS, 1);
  tb_count(own, TB_METRIC_TOKENS, tokens);
  if (step->row_count) observe(&own->batch_rows, step->row_count, 1);
}

void tb_count_step_time(tb_metrics *own, uint64_t nanoseconds) {
  observe(&own->step_nanoseconds, nanoseconds, 1000);
}

void tb_metrics_add(tb_metrics *total, const tb_metrics *part) {
  for (size_t at = 0; at < sizeof *part; at += sizeof(tb_number))
    tb_add((tb_number *)((char *)total + at), *(const tb_number *)((const char *)part + at));
}

/* ---- Printing ------------------------------------------------------------------------------ */

const char *tb_code_name(grpc_status_code code) {
  static const char *const names[TB_CALL_CODES] = {"OK",
                                                   "CANCELLED",
                                                   "UNKNOWN",
                                                   "INVALID_ARGUMENT",
                                                   "DEADLINE_EXCEEDED",
                                                   "NOT_FOUND",
                                                   "ALREADY_EXISTS",
                                                   "PERMISSION_DENIED",
                                                   "RESOURCE_EXHAUSTED",
                                                   "FAILED_PRECONDITION",
                                                   "ABORTED",
                                                   "OUT_OF_RANGE",
                                                   "UNIMPLEMENTED",
                                                   "INTERNAL",
                                                   "UNAVAILABLE",
                                                   "DATA_LOSS",
                                                   "UNAUTHENTICATED"};
  return names[code];
}

static void introduce(FILE *out, const char *name, const char *type, const char *help) {
  (void)fprintf(out, "# HELP tombola_%s %s\n# TYPE tombola_%s %s\n", name, help, name, type);
}

/* A scrape can see one thread's decrease without another's earlier increase. */
static void print_plain(FILE *out, const char *name, const char *type, const char *help,
                        uint64_t value) {
  introduce(out, name, type, help);
  (void)fprintf(out, "tombola_%s %" PRIu64 "\n", name, value > INT64_MAX ? 0 : value);
}

void tb_print_gauge(FILE *out, const char *name, const char *help, uint64_t value) {
  print_plain(out, name, "gauge", help, value);
}

/* `unit` is the first bucket's end, and `tick` one of the sum's units, as they are printed. */
static void print_histogram(FILE *out, const char *name, const char *help,
                            const tb_histogram *histogram, int buckets, double unit, double tick) {
  introduce(out, name, "histogram", help);
  uint64_t count = 0;
  for (int i = 0; i < TB_BUCKETS; i++) {
    count += histogram->buckets[i];
    if (i < buckets - 1)
      (void)fprintf(out, "tombola_%s_bucket{le=\"%.9g\"} %" PRIu64 "\n", name, unit * (1 << i),
                    count);
  }
  (void)fprintf(out, "tombola_%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, count);
  (void)fprintf(out, "tombola_%s_sum %.15g\n", name, tick * (double)histogram->sum);
  (void)fprintf(out, "tombola_%s_count %" PRIu64 "\n", name, count);
}

static void print_failures(const tb_metrics *metrics, FILE *out) {
  static const char *const scopes[TB_SCOPES] = {"step", "change", "row", "region"};
  introduce(out, "errors_total", "counter", "Steps, changes, rows and regions that failed.");
  for (int scope = 0; scope < TB_SCOPES; scope++)
    for (int status = 0; status < TB_STATUSES; status++)
      if (metrics->errors[scope][status] || status == TOMBOLA_INVALID_ARGUMENT)
        (void)fprintf(out, "tombola_errors_total{scope=\"%s\",status=\"%s\"} %" PRIu64 "\n",
                      scopes[scope], tombola_status_name(status), metrics->errors[scope][status]);
  introduce(out, "calls_total", "counter", "Calls that ended, refused ones included.");
  for (int code = 0; code < TB_CALL_CODES; code++)
    (void)fprintf(out, "tombola_calls_total{code=\"%s\"} %" PRIu64 "\n", tb_code_name(code),
                  metrics->calls[code]);
}

void tb_metrics_print(const tb_metrics *metrics, FILE *out) {
#define PRINT(constant, type, name, help) \
  print_plain(out, name, #type, help, metrics->plain[TB_METRIC_##constant]);
  TB_METRICS(PRINT)
  print_failures(metrics, out);
  print_histogram(out, "step_duration_seconds", "From a whole request to its packed reply.",
                  &metrics->step_nanoseconds, TB_BUCKETS, 1e-6, 1e-9);
  print_histogram(out, "batch_rows", "Rows of each step that has any.", &metrics->batch_rows,
                  ROW_BUCKETS, 1, 1);
}
