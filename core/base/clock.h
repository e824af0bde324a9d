/* The monotonic clock. */
#ifndef TOMBOLA_CORE_BASE_CLOCK_H
#define TOMBOLA_CORE_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline int64_t tb_now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

#endif
