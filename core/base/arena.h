/* Memory that is released all at once and then reused, so that a steady step allocates nothing. */
#ifndef TOMBOLA_CORE_BASE_ARENA_H
#define TOMBOLA_CORE_BASE_ARENA_H

#include <stddef.h>

/* Starts zeroed. */
typedef struct tb_arena {
  struct tb_arena_block *blocks; /* newest first */
  size_t used, capacity;         /* of the newest block */
} tb_arena;

/* Uninitialised room for `count` items, aligned for any type. NULL only when memory runs out. */
void *tb_arena_take(tb_arena *arena, size_t count, size_t item_size);
#define TB_ARENA_NEW(arena, type, count) ((type *)tb_arena_take(arena, count, sizeof(type)))

/* Takes back everything, and keeps the largest block. */
void tb_arena_reset(tb_arena *arena);
void tb_arena_free(tb_arena *arena);

#endif
