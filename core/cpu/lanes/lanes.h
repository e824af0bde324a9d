/* Chooses the layer of lane operations that a build of the kernel runs on. Each gives LANES, the
 * operations of core/draw/lanes_scalar.h, and those that portable.h describes. */
#ifndef TOMBOLA_CORE_CPU_LANES_LANES_H
#define TOMBOLA_CORE_CPU_LANES_LANES_H

#if defined(TB_LANES_AVX512)
#include "core/cpu/lanes/avx512.h"
#elif defined(TB_LANES_AVX2)
#include "core/cpu/lanes/avx2.h"
#elif defined(__aarch64__) && !defined(TB_LANES_PLAIN)
#include "core/cpu/lanes/neon.h"
#else
#include "core/cpu/lanes/portable.h"
#endif

#include "core/draw/arithmetic.h"

#endif
