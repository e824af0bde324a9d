#include "client/cli/text/spelling.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

bool tb_starts_with(tb_span text, const char *prefix) {
  return text.size >= strlen(prefix) && !memcmp(text.data, prefix, strlen(prefix));
}

bool tb_is_byte_piece(tb_span piece) {
  return piece.size == strlen("<0x0A>") && tb_starts_with(piece, "<0x") &&
         isxdigit((uint8_t)piece.data[3]) && isxdigit((uint8_t)piece.data[4]) &&
         piece.data[5] == '>';
}

static size_t literal(tb_span piece, char *bytes) {
  memcpy(bytes, piece.data, piece.size);
  return piece.size;
}

/* Bytes that print as Latin-1 stand for themselves. The other 68 (0 to 0x20, 0x7F to 0xA0, and
 * 0xAD) take the code points from 0x100 on, in order. -1 for a character outside that alphabet. */
static int byte_of(uint32_t code) {
  if ((code > 0x20 && code < 0x7F) || (code > 0xA0 && code <= 0xFF && code != 0xAD))
    return (int)code;
  if (code < 0x100 || code > 0x143) return -1;
  const int rank = (int)code - 0x100;
  if (rank <= 0x20) return rank;
  return rank < 0x43 ? rank - 0x21 + 0x7F : 0xAD;
}

static size_t byte_level(tb_span piece, char *bytes) {
  size_t size = 0;
  for (tb_span rest = piece; rest.size;) {
    const int byte = byte_of(tb_take_character(&rest));
    if (byte < 0) return literal(piece, bytes); /* a special token among the ordinary ones */
    bytes[size++] = (char)byte;
  }
  return size;
}

static size_t sentencepiece(tb_span piece, char *bytes) {
  if (tb_is_byte_piece(piece)) {
    bytes[0] = (char)strtol(piece.data + 1, NULL, 16);
    return 1;
  }
  size_t size = 0;
  while (piece.size) {
    const bool is_space = tb_starts_with(piece, TB_SENTENCEPIECE_SPACE);
    const size_t taken = is_space ? strlen(TB_SENTENCEPIECE_SPACE) : 1;
    bytes[size++] = *(is_space ? " " : piece.data);
    piece = (tb_span){piece.data + taken, piece.size - taken};
  }
  return size;
}

static size_t wordpiece(tb_span piece, char *bytes) {
  if (tb_starts_with(piece, "##")) return literal((tb_span){piece.data + 2, piece.size - 2}, bytes);
  bytes[0] = ' ';
  return 1 + literal(piece, bytes + 1);
}

size_t tb_unspell(tb_spelling spelling, tb_span piece, char *bytes) {
  switch (spelling) {
    case TB_SPELLING_BYTE_LEVEL:
      return byte_level(piece, bytes);
    case TB_SPELLING_SENTENCEPIECE:
      return sentencepiece(piece, bytes);
    case TB_SPELLING_WORDPIECE:
      return wordpiece(piece, bytes);
    default:
      return literal(piece, bytes);
  }
}
