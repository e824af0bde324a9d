#include "client/cli/setup/filter_file.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/catalog/lines.h"
#include "client/cli/catalog/words.h"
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

/* Ends a cell in place. Within quotes, CSV doubles each quote. */
static char *end_cell(char *text, size_t length, bool is_quoted) {
  size_t kept = 0;
  for (size_t at = 0; at < length; at += 1 + (is_quoted && text[at] == '"'))
    text[kept++] = text[at];
  text[kept] = '\0';
  return text;
}

static char *unquote(char *text) {
  const size_t length = strlen(text);
  if (length < 2 || *text != '"' || text[length - 1] != '"') return text;
  return end_cell(text + 1, length - 2, true);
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
  const tombola_trie *trie;
  char **ids;
  float *boosts;
  size_t count, id_capacity, boost_capacity;
} listed_items;

static bool is_known(const listed_items *items, const char *id) {
  return tombola_trie_contains(items->trie, id, NULL);
}

/* pandas writes whole numbers as floats, which a catalog's reader undoes too. */
static bool finds_item(const listed_items *items, char *id) {
  if (is_known(items, id)) return true;
  const size_t digits = strspn(id, "0123456789");
  if (digits && !strcmp(id + digits, ".0")) id[digits] = '\0';
  return is_known(items, id);
}

static bool is_comment(tb_span start) {
  return start.size && *start.data == '#' && !tb_is_error_value(start);
}

static bool read_boost(const char *text, float *boost) {
  char *end;
  *boost = strtof(text, &end);
  return !*end;
}

/* An empty boost is 0. */
static tombola_status add_item(listed_items *items, char *id, const char *boost,
                               tombola_error *error) {
  float value;
  if (!finds_item(items, id)) return TB_INVALID(error, "the trie has no item \"%.150s\"", id);
  if (!read_boost(boost, &value) || !isfinite(value))
    return TB_INVALID(error, "\"%.100s\" is followed by \"%.50s\", which is no finite boost%s", id,
                      boost, strchr(boost, ',') ? "; write it as in 1200.5" : "");
  size_t count = items->count;
  TB_PUSH(items->ids, count, items->id_capacity, id);
  TB_PUSH(items->boosts, items->count, items->boost_capacity, value);
  return TOMBOLA_OK;
}

/* ---- Bare lines ---------------------------------------------------------------------------- */

/* An id may have blanks and commas, so a line that is an id as it stands has no boost. */
static tombola_status add_line(listed_items *items, char *line, tombola_error *error) {
  char *id = is_known(items, line) ? line : trim(line, SEPARATORS);
  if (is_known(items, id)) return add_item(items, id, "", error);
  const char *boost = cut_last_cell(id);
  id = unquote(id);
  if (!*id && !boost) return TOMBOLA_OK;
  if (finds_item(items, id)) return add_item(items, id, boost ? boost : "", error);
  if (is_comment(tb_span_of(id))) return TOMBOLA_OK;
  /* Under any other heading than "boost", a stock or a price could pass for one. */
  if (!items->count && tb_names_ids(tb_span_of(id), NULL))
    return boost && !tb_names_ids(tb_span_of(boost), "boost")
               ? TB_INVALID(error, "the second column is \"%.50s\"; remove it, or call it boost",
                            boost)
               : TOMBOLA_OK;
  if (!boost || read_boost(boost, &(float){0})) return add_item(items, id, "", error);
  return TB_INVALID(error, "the trie has no item \"%.100s %.50s\"", id, boost);
}

static tombola_status add_lines(listed_items *items, char *text, tombola_error *error) {
  size_t number = 1;
  for (char *line = text, *next; *line; line = next, number++) {
    char *end = line + strcspn(line, "\r\n");
    next = end + (*end != '\0') + (*end == '\r' && end[1] == '\n');
    *end = '\0';
    TB_TRY(tb_locate(add_line(items, trim(line, BLANKS), error), error, "line %zu", number));
  }
  return TOMBOLA_OK;
}

/* ---- A table with the heading "boost" ------------------------------------------------------ */

typedef struct table {
  tb_lines rows;
  size_t id, boost, width;
} table;

/* The ids are under a known heading, or else in the only other column. */
static bool read_headings(const tb_line *line, table *found) {
  found->id = found->boost = found->width = line->count;
  for (size_t i = line->count; i--;) {
    if (tb_names_ids(line->cells[i].text, "boost")) found->boost = i;
    if (tb_names_ids(line->cells[i].text, NULL)) found->id = i;
  }
  if (line->count == 2 && found->boost < 2) found->id = 1 - found->boost;
  return found->id < line->count && found->boost < line->count;
}

/* Titles may come before the headings, but not an item. */
static bool find_table(const listed_items *items, tb_span text, tb_line *line, table *found) {
  enum { MOST_TITLES = 5 };
  for (const char *delimiter = ",;\t"; *delimiter; delimiter++) {
    found->rows = (tb_lines){text, *delimiter, 0};
    for (int i = 0; i <= MOST_TITLES && tb_next_line(&found->rows, line); i++) {
      char first[TOMBOLA_MAX_ITEM_ID + 1];
      (void)snprintf(first, sizeof first, "%.*s", (int)line->cells->text.size,
                     line->cells->text.data);
      if (is_known(items, first) && !tb_names_ids(line->cells->text, NULL)) break;
      if (!is_comment(line->cells->text) && read_headings(line, found)) return true;
    }
  }
  return false;
}

static char *cell_at(const tb_line *line, size_t column) {
  static char empty[1];
  const tb_span cell = tb_cell_text(line, column);
  return cell.size ? end_cell((char *)cell.data, cell.size, line->cells[column].quoted) : empty;
}

static tombola_status add_rows(listed_items *items, table *found, tb_line *line,
                               tombola_error *error) {
  while (tb_next_line(&found->rows, line)) {
    char *id = cell_at(line, found->id);
    if (is_comment(line->cells->text) && !is_known(items, id)) continue;
    if (line->count > found->width)
      return TB_INVALID(error, "line %zu: it has %zu cells, where the table has %zu columns",
                        line->number, line->count, found->width);
    TB_TRY(tb_locate(add_item(items, id, cell_at(line, found->boost), error), error, "line %zu",
                     line->number));
  }
  return TOMBOLA_OK;
}

/* ---- The file ------------------------------------------------------------------------------ */

static tombola_status build_from_text(tb_span text, const tombola_trie *trie,
                                      tombola_filter **filter, tombola_error *error) {
  if (!text.size)
    return TB_INVALID(error, "the file is empty; to allow nothing, give it the heading id");
  char *copy = tb_must(strndup(text.data, text.size));
  listed_items items = {.trie = trie};
  tb_line line;
  table found;
  tombola_status status = find_table(&items, (tb_span){copy, text.size}, &line, &found)
                              ? add_rows(&items, &found, &line, error)
                              : add_lines(&items, copy, error);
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
