#include "core/base/pieces.h"

#include <string.h>

const tb_piece *tb_piece_at(const tb_pieces *pieces, size_t offset) {
  size_t low = 0, high = pieces->count - 1;
  while (low < high) {
    const size_t middle = low + (high - low) / 2;
    if (pieces->items[middle].end <= offset)
      low = middle + 1;
    else
      high = middle;
  }
  return &pieces->items[low];
}

const void *tb_pieces_read(const tb_piece **first, size_t begin, size_t bytes, tb_arena *arena) {
  while ((*first)->end <= begin) ++*first;
  const tb_piece *piece = *first;
  const size_t end = begin + bytes;
  if (end <= piece->end) return (const char *)piece->data + (begin - piece->begin);
  char *joined = tb_arena_take(arena, bytes, 1);
  if (!joined) return NULL;
  for (size_t at = begin; at < end; at = piece++->end)
    memcpy(joined + (at - begin), (const char *)piece->data + (at - piece->begin),
           (end < piece->end ? end : piece->end) - at);
  return joined;
}
