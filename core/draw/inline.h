/* Marks the small functions that every back end compiles into its own kernels. */
#ifndef TOMBOLA_CORE_DRAW_INLINE_H
#define TOMBOLA_CORE_DRAW_INLINE_H

#define TB_INLINE static inline __attribute__((always_inline))

#endif
