#include "client/cli/setup/id_list.h"

#include <stdlib.h>
#include <string.h>

#include "client/cli/text/encoding.h"

static void add_id(tb_id_list *list, tb_span id) {
  TB_PUSH(list->ids, list->count, list->capacity, tb_must(strndup(id.data, id.size)));
}

static bool is_one_of(char letter, const char *letters) { return strchr(letters, letter); }

static void add_lines(tb_id_list *list, tb_span text) {
  for (size_t at = 0; at < text.size; at++) {
    if (is_one_of(text.data[at], " \t\r\n")) continue;
    tb_span id = {text.data + at, 0};
    for (; at < text.size && !is_one_of(text.data[at], "\r\n"); at++) id.size++;
    while (is_one_of(id.data[id.size - 1], " \t")) id.size--;
    add_id(list, id);
  }
}

static tb_exit add_file(tb_id_list *list, const char *path) {
  tb_bytes bytes;
  tb_span text;
  tombola_error error;
  const bool unread = tb_bytes_open_any(path, tb_could_be_text, &bytes, &error) ||
                      tb_text_of(&bytes, &text, &error);
  if (!unread) add_lines(list, text);
  tb_bytes_close(&bytes);
  return unread ? TB_FAILED("%s: %s", path, error.message) : TB_EXIT_OK;
}

tb_exit tb_id_list_read(const tb_texts *ids, const tb_texts *files, tb_id_list *list) {
  for (size_t i = 0; i < ids->count; i++) add_id(list, tb_span_of(ids->items[i]));
  for (size_t i = 0; i < files->count; i++) TB_OR_EXIT(add_file(list, files->items[i]));
  return TB_EXIT_OK;
}

void tb_id_list_free(tb_id_list *list) {
  for (size_t i = 0; i < list->count; i++) free(list->ids[i]);
  tb_free((void *)list->ids);
}
