/* Stands for a GPU whose arithmetic is wrong. */
#ifndef TOMBOLA_TESTS_CUDA_FIBERS_MISCOMPUTE_H
#define TOMBOLA_TESTS_CUDA_FIBERS_MISCOMPUTE_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* While set, kernels widen each f16 to the value of its neighbour. */
void tb_fibers_miscompute(bool wrongly);

#ifdef __cplusplus
}
#endif

#endif
