#ifndef TOMBOLA_SERVER_CLOCK_H
#define TOMBOLA_SERVER_CLOCK_H

#include <stdint.h>
#include <time.h>

#define TB_MILLISECOND ((int64_t)1000000)

static inline int64_t tb_nanoseconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 * TB_MILLISECOND + now.tv_nsec;
}

#endif
