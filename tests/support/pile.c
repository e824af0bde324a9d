#include "tests/support/pile.h"

#include <stdlib.h>

struct tb_pile_piece {
  struct tb_pile_piece *older;
  void *memory;
};

void *tb_pile_take(tb_pile *pile, size_t count, size_t item_size) {
  struct tb_pile_piece *piece = malloc(sizeof *piece);
  void *memory = count ? calloc(count, item_size) : calloc(1, 1);
  if (!piece || !memory) abort();
  *piece = (struct tb_pile_piece){pile->newest, memory};
  pile->newest = piece;
  return memory;
}

void tb_pile_free(tb_pile *pile) {
  while (pile->newest) {
    struct tb_pile_piece *piece = pile->newest;
    pile->newest = piece->older;
    free(piece->memory);
    free(piece);
  }
}
