#include "client/cli/commands/load/latencies.h"

#include <math.h>

enum { BINS_PER_DOUBLING = 1024 };

double tb_bin_start_ns(unsigned bin) {
  const unsigned doublings = bin / BINS_PER_DOUBLING;
  return ldexp(1 + (double)(bin % BINS_PER_DOUBLING) / BINS_PER_DOUBLING, (int)doublings);
}

void tb_latencies_add(tb_latencies *times, int64_t wait_ns, uint64_t count) {
  if (!count) return;
  const double wait = fmin(fmax((double)wait_ns, 1), tb_bin_start_ns(TB_LATENCY_BINS - 1));
  const int doublings = ilogb(wait);
  const int within = (int)((ldexp(wait, -doublings) - 1) * BINS_PER_DOUBLING);
  times->counts[doublings * BINS_PER_DOUBLING + within] += count;
  times->total += count;
  times->sum_ns += wait * (double)count;
  times->longest_ns = fmax(times->longest_ns, wait);
}

double tb_mean_us(const tb_latencies *times) {
  return times->total ? times->sum_ns / (double)times->total / 1000 : 0;
}

double tb_percentile_us(const tb_latencies *times, double percent) {
  const double rank = fmax(round(percent / 100 * (double)times->total), 1);
  unsigned end = 0;
  for (uint64_t seen = 0; end < TB_LATENCY_BINS && (double)seen < rank;)
    seen += times->counts[end++];
  return fmin(tb_bin_start_ns(end), times->longest_ns) / 1000;
}
