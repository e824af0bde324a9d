/* What a launch cost, as counts for a test and as a profile for someone who is tuning a kernel. */
#ifndef TOMBOLA_TESTS_CUDA_INTERPRETER_PROFILE_H
#define TOMBOLA_TESTS_CUDA_INTERPRETER_PROFILE_H

#include <cstdio>

#include "tests/cuda/interpreter/counts.h"
#include "tests/cuda/interpreter/machine/launch.h"

namespace sass {

tb_launch_counts count(const Kernel &kernel, const Launch &launch, const Outcome &outcome);

void write_profile(FILE *file, const Kernel &kernel, const Outcome &outcome,
                   const tb_launch_counts &counts);

}  // namespace sass

#endif
