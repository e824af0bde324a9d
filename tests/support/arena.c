#include "tests/support/arena.h"

#include <stdlib.h>

struct tb_test_allocation {
  struct tb_test_allocation *older;
  void *memory;
};

void *tb_test_arena_take(tb_test_arena *arena, size_t count, size_t item_size) {
  struct tb_test_allocation *piece = malloc(sizeof *piece);
  void *memory = count ? calloc(count, item_size) : calloc(1, 1);
  if (!piece || !memory) abort();
  *piece = (struct tb_test_allocation){arena->newest, memory};
  arena->newest = piece;
  return memory;
}

void tb_test_arena_free(tb_test_arena *arena) {
  while (arena->newest) {
    struct tb_test_allocation *piece = arena->newest;
    arena->newest = piece->older;
    free(piece->memory);
    free(piece);
  }
}
