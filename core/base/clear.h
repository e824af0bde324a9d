/* Zeroes a struct that is made for every row of a step. */
#ifndef TOMBOLA_CORE_BASE_CLEAR_H
#define TOMBOLA_CORE_BASE_CLEAR_H

#include <string.h>

/* On x86, gcc zeroes more than 80 bytes with `rep stos`, which is slow to start. Pieces of 64 bytes
 * get vector stores instead. `bytes` must be a constant. */
__attribute__((always_inline)) static inline void tb_clear(void *memory, size_t bytes) {
  enum { PIECE = 64 };
#pragma GCC unroll 8
  for (size_t at = 0; at < bytes; at += PIECE)
    memset((char *)memory + at, 0, bytes - at < PIECE ? bytes - at : PIECE);
}

#endif
