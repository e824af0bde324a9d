/* What a timing program is asked to time. Its arguments are NAME=VALUE, each NAME a field here or a
 * setting; it prints one JSON object. */
#ifndef TOMBOLA_TOOLS_BENCH_WORKLOAD_H
#define TOMBOLA_TOOLS_BENCH_WORKLOAD_H

#include "tombola/types.h"

typedef struct tb_workload {
  char *logits; /* from a file of bare rows; here each starts on a cache line */
  tombola_dtype dtype;
  uint32_t vocab_size, rows;
  size_t row_bytes;      /* from one row's start to the next */
  tombola_tokens prompt; /* from a file of int32 */
  tombola_masks mask;    /* from a file of one row */
  const char *trie;      /* the path of an index, or NULL */
  tombola_settings settings;
  tombola_backend backend;
  uint32_t threads, batch;
  bool cold;      /* rows come from memory, not from the cache */
  bool stateless; /* each step brings its settings and prompt along */
} tb_workload;

/* Exits on any error. */
tb_workload tb_workload_read(int argc, char **argv);
void tb_workload_free(tb_workload *workload);
_Noreturn void tb_give_up(const char *message);

/* Times one case, in microseconds. */
typedef void tb_trial(void *context, uint32_t index, double times[2]);

/* Runs the cases in turn several times over. A case's times are its medians, which leave out
 * interruptions; the results are the means of those, which keep the slow cases in. */
void tb_time_cases(tb_trial *trial, void *context, uint32_t cases, double means[2]);

double tb_microseconds(void);

#endif
