#include "client/cli/print/json.h"

#include "client/cli/command.h"

void tb_json_set(json_t *object, const char *key, json_t *value) {
  if (json_object_set_new(object, key, value)) tb_must(NULL);
}

void tb_json_append(json_t *array, json_t *value) {
  if (json_array_append_new(array, value)) tb_must(NULL);
}

json_t *tb_json_text(tb_text_stream *stream, tb_span bytes, bool is_last) {
  char *text = NULL;
  size_t size = 0;
  FILE *out = tb_must(open_memstream(&text, &size));
  tb_text_feed(stream, bytes, TB_TEXT_VALID, out);
  if (is_last) tb_text_end(stream, TB_TEXT_VALID, out);
  json_t *string = fclose(out) ? NULL : json_stringn(text, size);
  free(text);
  return tb_must(string);
}

json_t *tb_json_string(const char *text) {
  return tb_json_text(&(tb_text_stream){0}, tb_span_of(text), true);
}

json_t *tb_json_tokens(tombola_tokens tokens) {
  json_t *ids = tb_must(json_array());
  for (size_t i = 0; i < tokens.count; i++) tb_json_append(ids, json_integer(tokens.ids[i]));
  return ids;
}

json_t *tb_json_items(tombola_items items) {
  json_t *ids = tb_must(json_array());
  for (size_t i = 0; i < items.count; i++) tb_json_append(ids, tb_json_string(items.ids[i]));
  return ids;
}

/* DEL is the one control character that jansson leaves raw in ASCII output. */
static int write_json(const char *text, size_t size, void *unused) {
  (void)unused;
  for (size_t i = 0; i < size; i++) {
    if (text[i] == '\x7f') {
      fputs("\\u007f", stdout);
    } else {
      putchar_unlocked(text[i]);
    }
  }
  return 0;
}

void tb_json_write(json_t *line) {
  /* Nine digits tell any two floats apart. */
  const size_t style = JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9);
  if (json_dump_callback(line, write_json, NULL, style)) tb_must(NULL);
  putchar('\n');
  json_decref(line);
}
