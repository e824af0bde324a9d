/* How the entries of a vocabulary spell the bytes that they stand for. */
#ifndef TOMBOLA_CLIENT_CLI_TEXT_SPELLING_H
#define TOMBOLA_CLIENT_CLI_TEXT_SPELLING_H

#include "client/cli/text/utf8.h"

typedef enum tb_spelling {
  TB_SPELLING_LITERAL,
  TB_SPELLING_BYTE_LEVEL,    /* GPT-2's: one printable character for each byte */
  TB_SPELLING_SENTENCEPIECE, /* U+2581 for a space, and <0x0A> for a byte */
  TB_SPELLING_WORDPIECE      /* a space before each piece that lacks "##" */
} tb_spelling;

#define TB_SENTENCEPIECE_SPACE "\u2581"
#define TB_BYTE_LEVEL_SPACE "\u0120"

bool tb_starts_with(tb_span text, const char *prefix);
bool tb_is_byte_piece(tb_span piece);

/* Writes the bytes of `piece`, which is valid UTF-8, and counts them: at most piece.size + 1. */
size_t tb_unspell(tb_spelling spelling, tb_span piece, char *bytes);

#endif
