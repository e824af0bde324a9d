#include "core/base/pieces.h"

#include <stdint.h>
#include <string.h>

enum { CACHE_LINE = 64 };

static const tb_piece *piece_at(const tb_pieces *pieces, size_t offset) {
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

const void *tb_pieces_join(const tb_pieces *pieces, size_t begin, size_t bytes, tb_arena *arena) {
  const tb_piece *piece = piece_at(pieces, begin);
  const size_t end = begin + bytes;
  if (end <= piece->end) return (const char *)piece->data + (begin - piece->begin);
  char *joined = tb_arena_take(arena, bytes + CACHE_LINE, 1);
  if (!joined) return NULL;
  joined += -(uintptr_t)joined % CACHE_LINE;
  for (size_t at = begin; at < end; at = piece++->end)
    memcpy(joined + (at - begin), (const char *)piece->data + (at - piece->begin),
           (end < piece->end ? end : piece->end) - at);
  return joined;
}
