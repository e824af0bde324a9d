/* A test's memory, freed all at once. Each piece is an allocation of its own, of exactly the size
 * asked for, so that AddressSanitizer sees any access past it. */
#ifndef TOMBOLA_TESTS_SUPPORT_ARENA_H
#define TOMBOLA_TESTS_SUPPORT_ARENA_H

#include <stddef.h>

/* Starts zeroed. */
typedef struct tb_test_arena {
  struct tb_test_allocation *newest;
} tb_test_arena;

/* Zeroed, and never NULL. */
__attribute__((returns_nonnull)) void *tb_test_arena_take(tb_test_arena *arena, size_t count,
                                                          size_t item_size);
#define TB_NEW(arena, type, count) ((type *)tb_test_arena_take(arena, count, sizeof(type)))

void tb_test_arena_free(tb_test_arena *arena);

#endif
