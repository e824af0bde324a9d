#include "core/base/arena.h"

#include <string.h>

#include "core/base/memory.h"

enum { SMALLEST_BLOCK = 1024 };

static void free_blocks(struct tb_arena_block *block) {
  while (block) {
    struct tb_arena_block *older = block->older;
    tb_free(block);
    block = older;
  }
}

bool tb_arena_grow(tb_arena *arena, size_t bytes) {
  const size_t capacity = 2 * arena->capacity + bytes + SMALLEST_BLOCK;
  struct tb_arena_block *block = tb_malloc(sizeof *block + capacity);
  if (!block) return false;
  ASAN_POISON_MEMORY_REGION(block->bytes, capacity);
  block->older = arena->blocks;
  *arena = (tb_arena){.blocks = block, .capacity = capacity};
  return true;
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

void *tb_arena_copy(tb_arena *arena, const void *items, size_t count, size_t item_size) {
  void *copy = tb_arena_take(arena, count, item_size);
  return copy && count ? memcpy(copy, items, count * item_size) : copy;
}
