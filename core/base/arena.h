/* An arena hands out memory by advancing a pointer, and takes it all back at once. It keeps its
 * largest block for reuse, so once steps have reached a steady size they make no call to malloc. */
#ifndef TOMBOLA_CORE_BASE_ARENA_H
#define TOMBOLA_CORE_BASE_ARENA_H

#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* AddressSanitizer sees an overrun inside a block only if the unused bytes are marked. */
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define TB_CLANG_ASAN
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(TB_CLANG_ASAN)
#include <sanitizer/asan_interface.h>
enum { TB_ARENA_GUARD = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)0)
enum { TB_ARENA_GUARD = 0 };
#endif

struct tb_arena_block {
  struct tb_arena_block *older;
  alignas(max_align_t) char bytes[];
};

/* Starts zeroed. */
typedef struct tb_arena {
  struct tb_arena_block *blocks; /* newest first */
  size_t used, capacity;         /* of the newest block */
} tb_arena;

/* For tb_arena_take: starts a block with room for `bytes`. */
bool tb_arena_grow(tb_arena *arena, size_t bytes);

/* Uninitialised room for `count` items, aligned for any type. NULL only when memory runs out. */
static inline void *tb_arena_take(tb_arena *arena, size_t count, size_t item_size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, item_size, &bytes) || bytes > SIZE_MAX / 4) return NULL;
  const size_t span = (bytes + TB_ARENA_GUARD + alignof(max_align_t) - 1) & -alignof(max_align_t);
  if ((!arena->blocks || span > arena->capacity - arena->used) && !tb_arena_grow(arena, span))
    return NULL;
  char *start = arena->blocks->bytes + arena->used;
  arena->used += span;
  ASAN_UNPOISON_MEMORY_REGION(start, bytes);
  return start;
}
#define TB_ARENA_NEW(arena, type, count) ((type *)tb_arena_take(arena, count, sizeof(type)))

/* `items` may be NULL if there are none. NULL only when memory runs out. */
void *tb_arena_copy(tb_arena *arena, const void *items, size_t count, size_t item_size);

/* Invalidates all that was handed out, and keeps the largest block for reuse. */
void tb_arena_reset(tb_arena *arena);
void tb_arena_free(tb_arena *arena);

#endif
