/* The back end's kernels, for the stand-in. */
#include "tests/cuda/fibers/fibers.h"
/* After the CUDA that it is written in. */
#include "core/cuda/kernel/kernel.cu"
