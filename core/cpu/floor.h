/* The least that a draw could cost, for benchmarks to time. */
#ifndef TOMBOLA_CORE_CPU_FLOOR_H
#define TOMBOLA_CORE_CPU_FLOOR_H

#include "tombola/types.h"

/* Reads the row's whole vectors once, taking a maximum of each 32 bits as an f32. The result only
 * keeps the work from being optimised away. The back end is one that this CPU has. */
float tb_read_floor(tombola_backend backend, const void *row, tombola_dtype dtype, uint32_t count);

#endif
