#include "core/base/seeds.h"

#include <sys/random.h>
#include <time.h>

uint64_t tb_random_seed(tb_seed_source *source) {
  if (!source->state && getentropy(&source->state, sizeof source->state)) {
    /* A sandbox may deny the call. Seeds need to differ, not to be secret. */
    struct timespec now;
    (void)timespec_get(&now, TIME_UTC);
    source->state = tb_mix((uint64_t)now.tv_sec << 30 | (uint64_t)now.tv_nsec) ^ (uintptr_t)source;
  }
  return tb_next_mixed(&source->state) >> 11;
}
