/* Marks the small functions that every back end compiles into its own kernels. */
#ifndef TOMBOLA_CORE_DRAW_INLINE_H
#define TOMBOLA_CORE_DRAW_INLINE_H

/* TB_UNROLLED goes before a loop of a few turns that are known when it is compiled. */
#ifdef __CUDACC__
#define TB_INLINE static __device__ __forceinline__
#define TB_UNROLLED _Pragma("unroll")
#else
#define TB_INLINE static inline __attribute__((always_inline))
#define TB_UNROLLED _Pragma("GCC unroll 16")
#endif

#endif
