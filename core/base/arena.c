#include "core/base/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>

/* AddressSanitizer sees an overrun inside a block only if the unused bytes are marked. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { GUARD_BYTES = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)0)
enum { GUARD_BYTES = 0 };
#endif

enum { SMALLEST_BLOCK = 1024, ALIGNMENT = alignof(max_align_t) };

struct tb_arena_block {
  struct tb_arena_block *older;
  alignas(max_align_t) char bytes[];
};

static void free_blocks(struct tb_arena_block *block) {
  while (block) {
    struct tb_arena_block *older = block->older;
    free(block);
    block = older;
  }
}

void *tb_arena_take(tb_arena *arena, size_t count, size_t item_size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, item_size, &bytes) || bytes > SIZE_MAX / 4) return NULL;
  const size_t span = (bytes + GUARD_BYTES + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  if (!arena->blocks || span > arena->capacity - arena->used) {
    const size_t capacity = 2 * arena->capacity + span + SMALLEST_BLOCK;
    struct tb_arena_block *block = malloc(sizeof *block + capacity);
    if (!block) return NULL;
    ASAN_POISON_MEMORY_REGION(block->bytes, capacity);
    block->older = arena->blocks;
    *arena = (tb_arena){.blocks = block, .capacity = capacity};
  }
  char *start = arena->blocks->bytes + arena->used;
  arena->used += span;
  ASAN_UNPOISON_MEMORY_REGION(start, bytes);
  return start;
}

void tb_arena_reset(tb_arena *arena) {
  if (!arena->blocks) return;
  free_blocks(arena->blocks->older);
  arena->blocks->older = NULL;
  ASAN_POISON_MEMORY_REGION(arena->blocks->bytes, arena->used);
  arena->used = 0;
}

void tb_arena_free(tb_arena *arena) {
  free_blocks(arena->blocks);
  *arena = (tb_arena){0};
}
