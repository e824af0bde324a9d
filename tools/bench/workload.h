/* What a timing program is asked to time. Its arguments are NAME=VALUE, each NAME a field here or a
 * setting; it prints one JSON object. */
#ifndef TOMBOLA_TOOLS_BENCH_WORKLOAD_H
#define TOMBOLA_TOOLS_BENCH_WORKLOAD_H

#include "tools/bench/measure.h"

typedef struct tb_bench_workload {
  char *logits; /* from a file of bare rows; here each starts on a cache line */
  tombola_dtype dtype;
  uint32_t vocab_size;
  uint32_t rows;         /* if given, the file's are repeated to make so many */
  size_t row_bytes;      /* from one row's start to the next */
  tombola_tokens prompt; /* from a file of int32 */
  tombola_masks mask;    /* from a file of one row */
  const char *trie;      /* the path of an index, or NULL */
  const char *filter;    /* likewise, of a filter of that index */
  tombola_settings settings;
  tombola_backend backend;
  uint32_t threads, batch;
  uint32_t drafts; /* in a round */
  bool cold;       /* rows come from memory, not from the cache */
  bool stateless;  /* each step brings its settings and prompt along */
} tb_bench_workload;

/* Exits on any error. */
tb_bench_workload tb_workload_read(int argc, char **argv);
void tb_workload_free(tb_bench_workload *workload);

/* Adds a sequence with the workload's settings and prompt, updates it to those settings, or
 * truncates it to the prompt. */
tombola_change tb_workload_change(const tb_bench_workload *workload, tombola_change_kind kind,
                                  uint64_t sequence);

/* The logits of a step that reads `count` rows from `data` on. */
tombola_logits tb_workload_logits(const tb_bench_workload *workload, const char *data,
                                  uint32_t count);

/* Reads that many rows once, which leaves them in cache as far as they fit, as a model that has
 * just written them does. Returns the microseconds. */
double tb_workload_read_rows(const tb_bench_workload *workload, const char *data, uint32_t count);

#endif
