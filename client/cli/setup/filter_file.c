#include "client/cli/setup/filter_file.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "client/cli/text/encoding.h"
#include "core/base/error.h"
#include "core/trie/file.h"

#define BLANKS " \t"
#define SEPARATORS BLANKS ",;"

/* Cuts these letters from the end of a string, and blanks from its start. */
static char *trim(char *text, const char *letters) {
  text += strspn(text, BLANKS);
  for (size_t length = strlen(text); length && strchr(letters, text[length - 1]);)
    text[--length] = '\0';
  return text;
}

/* Undoes CSV's quoting in place. */
static char *unquote(char *text) {
  const size_t length = strlen(text);
  if (length < 2 || *text != '"' || text[length - 1] != '"') return text;
  size_t kept = 0;
  for (size_t at = 1; at + 1 < length; at += 1 + (text[at] == '"')) text[kept++] = text[at];
  text[kept] = '\0';
  return text;
}

/* Cuts a line's last cell off and returns it, or NULL if the line has only one. */
static char *cut_last_cell(char *line) {
  size_t start = strlen(line);
  while (start && !strchr(SEPARATORS, line[start - 1])) start--;
  const char *quote = strchr(line + start, '"');
  if (!start || (quote && quote > line + start)) return NULL;
  line[start - 1] = '\0';
  trim(line, SEPARATORS);
  return unquote(line + start);
}

typedef struct listed_items {
  char **ids;
  float *boosts;
  size_t count, id_capacity, boost_capacity;
} listed_items;

/* An id may have blanks and commas, so a line that is an id as it stands has no boost. */
static tombola_status add_line(const tombola_trie *trie, char *line, listed_items *items,
                               tombola_error *error) {
  char *id = line, *boost = NULL, *end = NULL;
  if (!tombola_trie_contains(trie, id, NULL)) id = trim(line, SEPARATORS);
  if (!*id) return TOMBOLA_OK;
  if (!tombola_trie_contains(trie, id, NULL)) {
    boost = cut_last_cell(id);
    id = unquote(id);
  }
  const float value = boost ? strtof(boost, &end) : 0;
  const bool is_number = !boost || (end != boost && !*end);
  if (!tombola_trie_contains(trie, id, NULL)) {
    const bool is_heading = !strcasecmp(id, "id") || !strcasecmp(id, "item_id") ||
                            (boost && !strcasecmp(boost, "boost"));
    if (*line == '#' || (is_heading && !items->count)) return TOMBOLA_OK;
    return TB_INVALID(error, "the trie has no item \"%.100s%s%.50s\"", id, is_number ? "" : " ",
                      is_number ? "" : boost);
  }
  if (!is_number || !isfinite(value))
    return TB_INVALID(error, "\"%.100s\" is followed by \"%.50s\", which is no finite boost", id,
                      boost);
  size_t count = items->count;
  TB_PUSH(items->ids, count, items->id_capacity, id);
  TB_PUSH(items->boosts, items->count, items->boost_capacity, value);
  return TOMBOLA_OK;
}

static tombola_status build_from_text(tb_span text, const tombola_trie *trie,
                                      tombola_filter **filter, tombola_error *error) {
  char *copy = tb_must(strndup(text.size ? text.data : "", text.size));
  listed_items items = {0};
  tombola_status status = TOMBOLA_OK;
  size_t number = 1;
  for (char *line = copy, *next; !status && *line; line = next, number++) {
    char *end = line + strcspn(line, "\r\n");
    next = end + (*end != '\0') + (*end == '\r' && end[1] == '\n');
    *end = '\0';
    status =
        tb_locate(add_line(trie, trim(line, BLANKS), &items, error), error, "line %zu", number);
  }
  const tombola_filter_source source = {sizeof source, items.count, (const char *const *)items.ids,
                                        .boosts = items.boosts};
  if (!status) status = tombola_filter_build(trie, &source, filter, error);
  tb_free((void *)items.ids);
  tb_free(items.boosts);
  free(copy);
  return status;
}

static bool could_be_filter(const tb_bytes *start) {
  return tb_bytes_start_with(start, tb_filter_format.magic) || tb_could_be_text(start);
}

static tombola_status read_filter(tb_bytes *bytes, const tombola_trie *trie,
                                  tombola_filter **filter, tombola_error *error) {
  if (!tb_bytes_start_with(bytes, tb_filter_format.magic)) {
    tb_span text;
    TB_TRY(tb_text_of(bytes, &text, error));
    return build_from_text(text, trie, filter, error);
  }
  tb_blob *blob;
  TB_TRY(tb_blob_from_bytes(&tb_filter_format, bytes->data, bytes->size, &blob, error));
  *filter = (tombola_filter *)blob;
  if (!strcmp(tombola_filter_describe(*filter)->trie, tombola_trie_describe(trie)->hash))
    return TOMBOLA_OK;
  return TB_INVALID(error, "it was made for another trie; make it again from its ids");
}

tb_exit tb_read_filter(const char *path, const tombola_trie *trie, tombola_filter **filter) {
  tb_bytes bytes;
  tombola_error error;
  const bool failed = tb_bytes_open_any(path, could_be_filter, &bytes, &error) ||
                      read_filter(&bytes, trie, filter, &error);
  tb_bytes_close(&bytes);
  return failed ? TB_FAILED("%s: %s", path, error.message) : TB_EXIT_OK;
}
