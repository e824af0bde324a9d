/* Turns any bytes into text that is safe to show, or to put in JSON. */
#ifndef TOMBOLA_CLIENT_CLI_TEXT_UTF8_H
#define TOMBOLA_CLIENT_CLI_TEXT_UTF8_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef struct tb_span {
  const char *data;
  size_t size;
} tb_span;

static inline tb_span tb_span_of(const char *text) { return (tb_span){text, strlen(text)}; }

typedef enum tb_text_style {
  /* Stray bytes become U+FFFD; all else stays, for a JSON writer to escape. */
  TB_TEXT_VALID,
  /* Stray bytes and control characters become escapes such as \x1b, but for newline and tab. */
  TB_TEXT_PROSE,
  /* As the inside of a string literal: newline, tab, quote and backslash are escaped too. */
  TB_TEXT_QUOTED
} tb_text_style;

/* The start of a character whose other bytes are still to come. Starts zeroed. */
typedef struct tb_text_stream {
  char held[4];
  size_t held_count;
} tb_text_stream;

/* Writes the characters that `bytes` completes. */
void tb_text_feed(tb_text_stream *stream, tb_span bytes, tb_text_style style, FILE *out);
/* Writes what is held, as stray bytes. */
void tb_text_end(tb_text_stream *stream, tb_text_style style, FILE *out);
/* Both, for bytes that stand alone. */
void tb_text_write(tb_span bytes, tb_text_style style, FILE *out);

/* Removes the first character of valid UTF-8 that is not empty, and returns its code point. */
uint32_t tb_take_character(tb_span *text);

#endif
