/* Any number of waits in fixed memory, for percentiles that are right to one part in 1,024. */
#ifndef TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_LATENCIES_H
#define TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_LATENCIES_H

#include <stdint.h>

/* 1,024 bins for each doubling, from 1 ns to 2^52 ns. */
enum { TB_LATENCY_BINS = 52 << 10 };

typedef struct tb_latencies {
  uint64_t total, counts[TB_LATENCY_BINS];
  double sum_ns, longest_ns;
} tb_latencies;

/* A wait outside the bins counts as the nearest one inside. */
void tb_latencies_add(tb_latencies *times, int64_t wait_ns, uint64_t count);

double tb_bin_start_ns(unsigned bin);

/* Both are 0 if there are no waits. A percentile is rounded up, but never past the longest wait. */
double tb_mean_us(const tb_latencies *times);
double tb_percentile_us(const tb_latencies *times, double percent);

#endif
