/* Seeded choices for tests, apart from the noise that they test. */
#ifndef TOMBOLA_TESTS_SUPPORT_RANDOM_H
#define TOMBOLA_TESTS_SUPPORT_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

#include "core/base/seeds.h"

#define TB_COUNT(array) (sizeof(array) / sizeof *(array))

/* Starts as any seed. */
typedef struct tb_random {
  uint64_t state;
} tb_random;

static inline uint64_t tb_random_word(tb_random *random) { return tb_next_mixed(&random->state); }

static inline uint32_t tb_below(tb_random *random, uint64_t limit) {
  return (uint32_t)((tb_random_word(random) >> 32) * limit >> 32);
}

static inline bool tb_one_in(tb_random *random, uint32_t odds) { return !tb_below(random, odds); }

/* From 0 up to 1. */
static inline double tb_uniform(tb_random *random) {
  return (double)(tb_random_word(random) >> 11) * 0x1p-53;
}

/* A bell with mean 0 and variance 1. */
static inline double tb_bell(tb_random *random) {
  const uint64_t word = tb_random_word(random);
  const uint64_t sum =
      (word & 0xffff) + (word >> 16 & 0xffff) + (word >> 32 & 0xffff) + (word >> 48);
  return ((double)sum - 131070) / 37837.2;
}

/* From 1 to `most`, each power of two about as often as the next. */
static inline uint32_t tb_up_to(tb_random *random, uint32_t most) {
  const uint32_t bits = tb_below(random, 33U - (uint32_t)__builtin_clz(most));
  const uint32_t value = (1U << bits) / 2 + 1 + tb_below(random, (1U << bits) / 2);
  return value < most ? value : most;
}

#define TB_PICK(random, type, ...) \
  ((const type[]){__VA_ARGS__}[tb_below(random, sizeof((type[]){__VA_ARGS__}) / sizeof(type))])

#endif
