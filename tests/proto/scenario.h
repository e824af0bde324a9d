/* Seeded steps that use every field of tombola_step, rightly and wrongly, over a few sequence ids.
 * In a row they make a continuous batch: sequences come, change places and go. */
#ifndef TOMBOLA_TESTS_PROTO_SCENARIO_H
#define TOMBOLA_TESTS_PROTO_SCENARIO_H

#include "core/base/arena.h"
#include "tombola/types.h"

/* Every draw has a seed, so two engines must agree on it. The step lives in `arena`. */
tombola_step tb_scenario_step(uint64_t seed, uint32_t vocab_size, tb_arena *arena);

#endif
