#include "client/cli/text/utf8.h"

#include "core/base/utf8.h"

uint32_t tb_take_character(tb_span *text) {
  const uint8_t *bytes = (const uint8_t *)text->data;
  const size_t size = tb_utf8_size(bytes[0]);
  uint32_t code = size == 1 ? bytes[0] : bytes[0] & (0x7FU >> size);
  for (size_t i = 1; i < size; i++) code = code << 6 | (bytes[i] & 0x3FU);
  *text = (tb_span){text->data + size, text->size - size};
  return code;
}

/* C0, DEL and C1, and the separators and direction overrides that rearrange a line. */
static bool is_control(uint32_t code) {
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

static void write_character(tb_span character, tb_text_style style, FILE *out) {
  tb_span rest = character;
  const uint32_t code = tb_take_character(&rest);
  const bool is_layout = code == '\n' || code == '\t';
  if (style == TB_TEXT_QUOTED && is_layout) {
    fputs(code == '\n' ? "\\n" : "\\t", out);
  } else if (style == TB_TEXT_QUOTED && (code == '"' || code == '\\')) {
    fprintf(out, "\\%c", (int)code);
  } else if (style != TB_TEXT_VALID && is_control(code) && !is_layout) {
    fprintf(out, code < 0x80 ? "\\x%02x" : "\\u%04x", code);
  } else {
    fwrite(character.data, 1, character.size, out);
  }
}

void tb_text_end(tb_text_stream *stream, tb_text_style style, FILE *out) {
  if (style == TB_TEXT_VALID) {
    if (stream->held_count) fputs("\uFFFD", out);
  } else {
    for (size_t i = 0; i < stream->held_count; i++)
      fprintf(out, "\\x%02x", (uint8_t)stream->held[i]);
  }
  stream->held_count = 0;
}

void tb_text_feed(tb_text_stream *stream, tb_span bytes, tb_text_style style, FILE *out) {
  for (size_t i = 0; i < bytes.size; i++) {
    if (!tb_utf8_continues((uint8_t)stream->held[0], stream->held_count, (uint8_t)bytes.data[i]))
      tb_text_end(stream, style, out);
    stream->held[stream->held_count++] = bytes.data[i];
    const size_t size = tb_utf8_size((uint8_t)stream->held[0]);
    if (size == 0) {
      tb_text_end(stream, style, out);
    } else if (size == stream->held_count) {
      write_character((tb_span){stream->held, size}, style, out);
      stream->held_count = 0;
    }
  }
}

void tb_text_write(tb_span bytes, tb_text_style style, FILE *out) {
  tb_text_stream stream = {0};
  tb_text_feed(&stream, bytes, style, out);
  tb_text_end(&stream, style, out);
}
