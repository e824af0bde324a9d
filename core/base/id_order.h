/* The order of token ids, found in less time than sorting them takes. */
#ifndef TOMBOLA_CORE_BASE_ID_ORDER_H
#define TOMBOLA_CORE_BASE_ID_ORDER_H

#include "core/base/arena.h"

/* Unsigned, so that a negative id is the largest of all. 0 if there are none. */
uint32_t tb_largest_id(const int32_t *ids, size_t count);

/* Gives each id its ordinal: the number of distinct ids below it. The ids are from 0 to `largest`.
 * Sets *distinct to the number of distinct ids. NULL if memory runs out. */
const uint32_t *tb_order_ids(const int32_t *ids, size_t count, uint32_t largest, tb_arena *arena,
                             uint32_t *distinct);

#endif
