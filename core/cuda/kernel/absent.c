/* For a build without CUDA, in which no device opens and so nothing is launched. */
#include "core/cuda/kernel/kernel.h"

tb_cuda_kernels tb_cuda_find_kernels(void) { return (tb_cuda_kernels){0}; }
