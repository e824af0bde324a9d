#include "tests/support/statistics.h"

#include <math.h>

/* Neighbours are pooled until they expect 20 draws. The statistic is made a normal deviate by the
 * transformation of Wilson and Hilferty. */
double tb_deviation(const int32_t *outcomes, uint32_t draws, const double *probabilities,
                    uint32_t size, tb_test_arena *arena) {
  uint32_t *counts = TB_NEW(arena, uint32_t, size);
  for (uint32_t i = 0; i < draws; i++) {
    if (outcomes[i] < 0 || probabilities[outcomes[i]] == 0) return INFINITY;
    counts[outcomes[i]]++;
  }
  double statistic = 0, freedom = -1, expected = 0, observed = 0, remaining = draws;
  for (uint32_t i = 0; i < size; i++) {
    expected += probabilities[i] * draws;
    remaining -= probabilities[i] * draws;
    observed += counts[i];
    if (i + 1 < size && (expected < 20 || remaining < 20)) continue;
    statistic += (observed - expected) * (observed - expected) / expected;
    freedom++;
    expected = observed = 0;
  }
  const double variance = 2 / (9 * freedom);
  return (cbrt(statistic / freedom) - 1 + variance) / sqrt(variance);
}
