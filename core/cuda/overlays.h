/* Writes overlays as the kernels read them. */
#ifndef TOMBOLA_CORE_CUDA_OVERLAYS_H
#define TOMBOLA_CORE_CUDA_OVERLAYS_H

#include "core/cuda/arena.h"

/* Of an entry with no deduction. */
enum { TB_CUDA_ENTRY_BYTES = sizeof(int32_t) + 3 * sizeof(float) };

void tb_cuda_write_overlay(void *to, const tb_overlay *overlay);

/* Uploads one overlay laid over another. Either may be NULL, and only `over` has deductions. */
tb_cuda_overlay tb_cuda_copy_overlays(tb_cuda_arena *arena, const tb_overlay *under,
                                      const tb_overlay *over);

static inline uint32_t tb_entry_count(const tb_overlay *overlay) {
  return overlay ? overlay->count : 0;
}

#endif
