/* The sizes of logits. */
#ifndef TOMBOLA_CORE_BASE_DTYPE_H
#define TOMBOLA_CORE_BASE_DTYPE_H

#include "tombola/types.h"

static inline size_t tb_dtype_bytes(tombola_dtype dtype) { return dtype == TOMBOLA_F32 ? 4 : 2; }

#endif
