/* Compiled once for each instruction set. The kernel is one translation unit, so that its passes
 * inline the lane operations and each other. */
#include "core/cpu/kernel/kernel.h"

#include "core/cpu/kernel/beam.h"
#include "core/cpu/kernel/operations.h"
#include "core/cpu/kernel/round.h"

static void run_job(tb_job *job, tb_arena *scratch) {
  workspace work = {.arena = scratch};
  if (job->round)
    job->status = run_round(job, &work);
  else if (job->beam_top_k)
    job->status = run_beam_step(job, &work);
  else
    job->status = run_operations(job, job->operations, job->operation_count, &work);
}

/* The floor that benchmarks measure against: one instruction for each vector of the row, in enough
 * independent chains that only loading limits it. */
static float largest_value(const void *data, size_t bytes) {
  enum { CHAINS = 8 };
  lanes_f32 largest[CHAINS];
  UNROLLED for (size_t i = 0; i < CHAINS; i++) largest[i] = lanes_of(-INFINITY);
  const size_t vectors = bytes / sizeof(lanes_f32);
  size_t next = 0;
  for (; next + CHAINS <= vectors; next += CHAINS) {
    UNROLLED for (size_t i = 0; i < CHAINS; i++) {
      largest[i] = lanes_max(largest[i], load_as(TOMBOLA_F32, data, next + i));
    }
  }
  for (; next < vectors; next++)
    largest[0] = lanes_max(largest[0], load_as(TOMBOLA_F32, data, next));
  UNROLLED for (size_t i = 1; i < CHAINS; i++) largest[0] = lanes_max(largest[0], largest[i]);
  return lanes_largest(largest[0]);
}

const tb_kernel LANES_KERNEL = {run_job, largest_value};
