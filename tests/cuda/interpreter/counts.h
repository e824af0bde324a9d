/* What one launch of a kernel cost. */
#ifndef TOMBOLA_TESTS_CUDA_INTERPRETER_COUNTS_H
#define TOMBOLA_TESTS_CUDA_INTERPRETER_COUNTS_H

#include <stdint.h>

typedef struct tb_launch_counts {
  const char *kernel;
  /* From the cubin. */
  uint32_t registers, stack_bytes, spill_instructions;
  uint32_t blocks, blocks_per_multiprocessor; /* the second is how many would fit */
  uint32_t barriers;                          /* the most that one block passed */
  uint32_t code_bytes;                        /* in the 128-byte lines that ran */
  uint64_t warp_instructions;
  uint64_t local_instructions; /* those of them that are LDL or STL */
  double microseconds;
} tb_launch_counts;

#endif
