/* The order of token ids, found in less time than sorting them takes. */
#ifndef TOMBOLA_CORE_BASE_RANKS_H
#define TOMBOLA_CORE_BASE_RANKS_H

#include "core/base/arena.h"

/* Unsigned, so that a negative id is the largest of all. 0 if there are none. */
uint32_t tb_largest_id(const int32_t *ids, size_t count);

/* For each id, none negative, the number of distinct ids below it. Sets *distinct to the number of
 * them all. NULL if memory runs out. */
const uint32_t *tb_rank_ids(const int32_t *ids, size_t count, tb_arena *arena, uint32_t *distinct);

#endif
