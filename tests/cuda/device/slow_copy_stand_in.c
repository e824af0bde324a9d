/* The stand-in delays all work for as long as it can, so this one need not wait. */
#include <string.h>

#include "tests/cuda/device/slow_copy.h"
#include "tests/cuda/runtime/stand_in.h"

static void run(const tb_launch *launch) {
  const tb_slow_copy *copy = launch->parameter;
  memcpy(copy->to, copy->from, copy->size);
}

static const tb_stand_in_kernel kernel = {run, sizeof(tb_slow_copy)};
const void *const tb_slow_copy_kernel = &kernel;
