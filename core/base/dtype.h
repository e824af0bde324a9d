/* The sizes of logits. */
#ifndef TOMBOLA_CORE_BASE_DTYPE_H
#define TOMBOLA_CORE_BASE_DTYPE_H

#include "tombola/types.h"

static inline size_t tb_dtype_bytes(tombola_dtype dtype) { return dtype == TOMBOLA_F32 ? 4 : 2; }

/* The bytes from the first value of some rows to the end of their last; SIZE_MAX if they are too
 * many to count. */
static inline size_t tb_rows_span(size_t rows, size_t width, size_t stride, size_t value_bytes) {
  if (!rows || !width) return 0;
  size_t span;
  const bool overflows = __builtin_mul_overflow(rows - 1, stride, &span) ||
                         __builtin_add_overflow(span, width, &span) ||
                         __builtin_mul_overflow(span, value_bytes, &span);
  return overflows ? SIZE_MAX : span;
}

#endif
