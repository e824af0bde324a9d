/* Zeroes or copies a struct that is made for every row of a step. */
#ifndef TOMBOLA_CORE_BASE_CLEAR_H
#define TOMBOLA_CORE_BASE_CLEAR_H

#include <string.h>

enum { TB_PIECE = 64 };

/* On x86, gcc zeroes more than 80 bytes with `rep stos`, which is slow to start. Pieces of 64 bytes
 * get vector stores instead. `bytes` must be a constant. */
__attribute__((always_inline)) static inline void tb_clear(void *memory, size_t bytes) {
#pragma GCC unroll 8
  for (size_t at = 0; at < bytes; at += TB_PIECE)
    memset((char *)memory + at, 0, bytes - at < TB_PIECE ? bytes - at : TB_PIECE);
}

/* The same holds for copies, and `rep movs`. */
__attribute__((always_inline)) static inline void tb_copy_struct(void *to, const void *from,
                                                                 size_t bytes) {
#pragma GCC unroll 16
  for (size_t at = 0; at < bytes; at += TB_PIECE)
    memcpy((char *)to + at, (const char *)from + at, bytes - at < TB_PIECE ? bytes - at : TB_PIECE);
}

#endif
