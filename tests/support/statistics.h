/* Whether outcomes follow a distribution, by a chi-square test. */
#ifndef TOMBOLA_TESTS_SUPPORT_STATISTICS_H
#define TOMBOLA_TESTS_SUPPORT_STATISTICS_H

#include <stdint.h>

#include "tests/support/arena.h"

/* Thresholds in standard deviations. A correct sampler exceeds TB_FITS once in 30,000 tries. */
enum { TB_FITS = 4, TB_MISFITS = 6 };

/* How far the outcomes, each below `size`, are from their probabilities. Infinite if one is
 * negative or has probability 0. */
double tb_deviation(const int32_t *outcomes, uint32_t draws, const double *probabilities,
                    uint32_t size, tb_test_arena *arena);

#endif
