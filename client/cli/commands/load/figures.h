/* What the steps of one level came to. */
#ifndef TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_FIGURES_H
#define TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_FIGURES_H

#include "client/cli/commands/load/latencies.h"
#include "client/cli/setup/setup.h"

#define TB_WRONG_TOKEN "wrong_token"

/* One level of a sweep. */
typedef struct tb_level {
  uint32_t streams;
  uint64_t rate; /* steps a second; 0 is closed loop */
} tb_level;

typedef struct tb_load_counts {
  uint64_t tokens, sequences, drafted, accepted;
} tb_load_counts;

/* One step. Times are on the monotonic clock. */
typedef struct tb_step_record {
  int64_t due_ns;  /* what its latency counts from */
  int64_t idle_ns; /* for how long it could have been sent, and was not */
  int64_t done_ns;
  tb_load_counts counts;
  const int64_t *first_token_waits;
  uint32_t first_token_count;
  const char *cause; /* of a failure, in static storage; otherwise NULL */
  tombola_error error;
} tb_step_record;

typedef struct tb_cause {
  const char *name;
  uint64_t count;
  tombola_error first;
} tb_cause;

/* More than there are statuses. */
enum { TB_MOST_CAUSES = 32 };

/* Starts zeroed but for its level. */
typedef struct tb_figures {
  tb_level level;
  bool interrupted;
  double seconds, cpu_seconds;
  uint64_t steps, unsent;
  tb_load_counts counts;
  tb_latencies latency, first_token;
  double latency_sum_ns, idle_sum_ns;
  uint64_t errors;
  tb_cause causes[TB_MOST_CAUSES];
  size_t cause_count;
} tb_figures;

/* A failure counts even if the step is not `measured`. */
void tb_figures_add(tb_figures *figures, const tb_step_record *record, bool measured);

/* Steps that were due and got no answer before the end, each after waiting this long. */
void tb_figures_add_unsent(tb_figures *figures, int64_t waited_ns, uint64_t count);

bool tb_figures_have(const tb_figures *figures, const char *cause);
double tb_per_second(const tb_figures *figures, uint64_t count);

/* Says how the generator held the run back, or returns false if it did not. */
bool tb_generator_limits(const tb_figures *figures, tombola_error *how);

#endif
