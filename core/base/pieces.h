/* Bytes that lie in many pieces, as they do when they come off a network. */
#ifndef TOMBOLA_CORE_BASE_PIECES_H
#define TOMBOLA_CORE_BASE_PIECES_H

#include "core/base/arena.h"

typedef struct tb_piece {
  const void *data;
  size_t begin, end; /* its place in the whole; each begins where the one before ends */
} tb_piece;

typedef struct tb_pieces {
  const tb_piece *items; /* none empty */
  size_t count;
} tb_pieces;

static inline size_t tb_pieces_bytes(const tb_pieces *pieces) {
  return pieces->count ? pieces->items[pieces->count - 1].end : 0;
}

/* The piece that holds a byte. */
const tb_piece *tb_piece_at(const tb_pieces *pieces, size_t offset);

/* Returns `bytes` contiguous bytes, at least one, from offset `begin`: in place if one piece holds
 * them all, or else copied to `arena`. *first is a cursor, which must not be past the piece that
 * holds `begin`, and is advanced to it. NULL only when memory runs out. */
const void *tb_pieces_read(const tb_piece **first, size_t begin, size_t bytes, tb_arena *arena);

#endif
