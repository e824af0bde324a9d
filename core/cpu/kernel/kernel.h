/* The builds of the kernel, one for each instruction set. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_KERNEL_H
#define TOMBOLA_CORE_CPU_KERNEL_KERNEL_H

#include "core/base/arena.h"
#include "core/draw/job.h"

typedef struct tb_kernel {
  void (*run_job)(tb_job *job, tb_arena *scratch);
  float (*largest_value)(const void *data, size_t bytes);
} tb_kernel;

extern const tb_kernel tb_portable_kernel, tb_avx2_kernel, tb_avx512_kernel;

#endif
