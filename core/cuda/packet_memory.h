/* The memory in which the host lays out a batch for the kernel. */
#ifndef TOMBOLA_CORE_CUDA_PACKET_MEMORY_H
#define TOMBOLA_CORE_CUDA_PACKET_MEMORY_H

#include "core/cuda/cache.h"

typedef struct tb_packet {
  tb_cuda_arena tables;  /* tasks, jobs and operations, and lists that last one step */
  tb_cuda_arena inputs;  /* logits and masks that came in host memory */
  tb_cuda_arena scratch; /* what the kernel writes for itself */
  tb_cuda_arena results; /* what the host reads */
  tb_copies shared;      /* what several tasks of this batch may have in common */
  tb_cuda_cache cache;
  /* The host's copies, one job after another. Only the jobs that need one have a tb_cuda_job. */
  const tb_cuda_job *jobs;
  const tb_cuda_operation *operations;
  const tb_cuda_outcome *outcomes;
} tb_packet;

#define TB_PACKET_INIT \
  {.scratch.kind = TB_ARENA_DEVICE, .results.kind = TB_ARENA_PINNED, .cache = TB_CUDA_CACHE_INIT}

#endif
