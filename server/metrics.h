/* What the server counts. Each thread has its own numbers, which a scrape adds up, so counting is a
 * plain load and store. A gauge is a sum of changes, which wraps around where it is negative. */
#ifndef TOMBOLA_SERVER_METRICS_H
#define TOMBOLA_SERVER_METRICS_H

#include <grpc/status.h>
#include <stdatomic.h>
#include <stdio.h>

#include "core/engine/outcome.h"

/* (constant, type, name, help) */
#define TB_METRICS(X)                                                                           \
  X(STEPS, counter, "steps_total", "Steps that ran.")                                           \
  X(TOKENS, counter, "tokens_total", "Tokens returned; a search gives one for each live beam.") \
  X(ROUNDS, counter, "rounds_total", "Speculative rounds verified.")                            \
  X(DRAFTS, counter, "draft_tokens_total", "Draft tokens that those rounds brought.")           \
  X(ACCEPTED, counter, "accepted_tokens_total", "Draft tokens that were accepted.")             \
  X(REQUEST_BYTES, counter, "request_bytes_total", "Bytes of the requests received.")           \
  X(REPLY_BYTES, counter, "reply_bytes_total", "Bytes of the replies made.")                    \
  X(RELOADS, counter, "trie_reloads_total", "Times that --tries was read again.")               \
  X(FAILED_RELOADS, counter, "trie_failed_reloads_total", "Reloads in which a file failed.")    \
  X(MEMORY_OVERRUNS, counter, "memory_overruns_total", "Times found past --max-memory.")        \
  X(STOPPED_STEPS, counter, "stopped_steps_total", "Steps whose call ended before they did.")   \
  X(LONG_STEPS, gauge, "long_steps", "Steps of over 10 ms that have started and not ended.")    \
  X(REGIONS, gauge, "regions", "Shared buffers and events that streams hold.")                  \
  X(REGION_BYTES, gauge, "region_bytes", "Bytes of those buffers.")                             \
  X(SEQUENCES, gauge, "sequences", "Sequences and searches that streams hold.")

#define TB_METRIC_CONSTANT(constant, type, name, help) TB_METRIC_##constant,
typedef enum tb_metric { TB_METRICS(TB_METRIC_CONSTANT) TB_METRIC_COUNT } tb_metric;

/* What a failure was confined to. */
typedef enum { TB_SCOPE_STEP, TB_SCOPE_CHANGE, TB_SCOPE_ROW, TB_SCOPE_REGION, TB_SCOPES } tb_scope;

enum { TB_STATUSES = 16, TB_CALL_CODES = GRPC_STATUS_UNAUTHENTICATED + 1, TB_BUCKETS = 25 };

typedef _Atomic uint64_t tb_number;

/* Bucket i ends at 2^i units, and the last has no end. */
typedef struct tb_histogram {
  tb_number buckets[TB_BUCKETS], sum;
} tb_histogram;

/* Starts zeroed, and holds nothing but numbers. */
typedef struct tb_metrics {
  tb_number plain[TB_METRIC_COUNT];
  tb_number errors[TB_SCOPES][TB_STATUSES];
  tb_number calls[TB_CALL_CODES];
  tb_histogram step_nanoseconds, batch_rows;
} tb_metrics;

/* For a number that no other thread writes. */
static inline void tb_add(tb_number *number, uint64_t amount) {
  atomic_store_explicit(number, atomic_load_explicit(number, memory_order_relaxed) + amount,
                        memory_order_relaxed);
}

static inline void tb_count(tb_metrics *own, tb_metric metric, uint64_t amount) {
  tb_add(&own->plain[metric], amount);
}

void tb_count_error(tb_metrics *own, tb_scope scope, tombola_status status);
void tb_count_step(tb_metrics *own, const tombola_step *step, const tb_outcome *outcome);
void tb_count_step_time(tb_metrics *own, uint64_t nanoseconds);

void tb_metrics_add(tb_metrics *total, const tb_metrics *part);

/* These write Prometheus's text format, and put "tombola_" before each name. */
void tb_metrics_print(const tb_metrics *metrics, FILE *out);
void tb_print_gauge(FILE *out, const char *name, const char *help, uint64_t value);

/* "OK", "CANCELLED", ... */
const char *tb_code_name(grpc_status_code code);

#endif
