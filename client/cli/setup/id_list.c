#include "client/cli/setup/id_list.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/catalog/lines.h"
#include "client/cli/catalog/words.h"
#include "client/cli/text/encoding.h"
#include "core/base/error.h"
#include "core/trie/image.h"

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

static bool is_known(const tb_id_list *list, const char *id) {
  return tombola_trie_contains(list->trie, id, NULL);
}

static bool is_known_span(const tb_id_list *list, tb_span text) {
  char id[TOMBOLA_MAX_ITEM_ID + 2];
  (void)snprintf(id, sizeof id, "%.*s", (int)text.size, text.data);
  return is_known(list, id);
}

/* pandas writes whole numbers as floats, which a catalog's reader undoes too. */
static bool finds_item(const tb_id_list *list, char *id) {
  if (is_known(list, id)) return true;
  const size_t digits = strspn(id, "0123456789");
  if (digits && !strcmp(id + digits, ".0")) id[digits] = '\0';
  return is_known(list, id);
}

static bool is_comment(tb_span start) {
  return start.size && *start.data == '#' && !tb_is_error_value(start);
}

static bool read_boost(const char *text, float *boost) {
  char *end;
  *boost = strtof(text, &end);
  return !*end;
}

static void push(tb_id_list *list, const char *id, float boost) {
  size_t count = list->count;
  TB_PUSH(list->ids, count, list->id_capacity, id);
  TB_PUSH(list->boosts, list->count, list->boost_capacity, boost);
}

/* An empty boost is 0. */
static tombola_status add_item(tb_id_list *list, char *id, const char *boost,
                               tombola_error *error) {
  float value;
  if (!finds_item(list, id) && list->is_filter)
    return TB_INVALID(error, "the trie has no item \"%.150s\"", id);
  if (!read_boost(boost, &value) || !isfinite(value))
    return TB_INVALID(error, "\"%.100s\" is followed by \"%.50s\", which is no finite boost%s", id,
                      boost, strchr(boost, ',') ? "; write it as in 1200.5" : "");
  push(list, id, value);
  return TOMBOLA_OK;
}

/* Under any other heading than "boost", a stock or a price could pass for one. */
static tombola_status refuse_heading(tb_span heading, tombola_error *error) {
  return TB_INVALID(error, "it has a column \"%.*s\"; keep only the ids, or have a column boost",
                    TB_QUOTED(heading));
}

/* ---- Bare lines ---------------------------------------------------------------------------- */

/* Where ids have spaces, "Toy Story 4" may be an item that has left the catalog. */
static bool may_be_one_id(const char *line, bool ids_have_spaces) {
  const char *last = strrchr(line, ' ');
  if (!ids_have_spaces || !last || strpbrk(last, "\t,;")) return false;
  while (*last == ' ') last--;
  return !strchr("\t,;\"", *last);
}

/* A line that is an id as it stands has no boost. */
static tombola_status add_line(tb_id_list *list, char *line, bool ids_have_spaces,
                               tombola_error *error) {
  char *id = is_known(list, line) ? line : trim(line, SEPARATORS);
  if (is_known(list, id)) return add_item(list, id, "", error);
  const bool is_ambiguous = may_be_one_id(id, ids_have_spaces);
  const char *boost = list->is_filter ? cut_last_cell(id) : NULL;
  id = unquote(id);
  if (!*id && !boost) return TOMBOLA_OK;
  if (finds_item(list, id) && boost && is_ambiguous && read_boost(boost, &(float){0}))
    return TB_INVALID(error, "the trie has no item \"%.100s %.20s\"; put a comma before a boost",
                      id, boost);
  if (is_known(list, id)) return add_item(list, id, boost ? boost : "", error);
  if (is_comment(tb_span_of(id))) return TOMBOLA_OK;
  if ((!list->count || !list->is_filter) && tb_names_ids(tb_span_of(id), NULL))
    return boost && !tb_names_ids(tb_span_of(boost), "boost")
               ? refuse_heading(tb_span_of(boost), error)
               : TOMBOLA_OK;
  if (!boost || read_boost(boost, &(float){0})) return add_item(list, id, "", error);
  return TB_INVALID(error, "the trie has no item \"%.100s %.50s\"", id, boost);
}

/* Lines that all miss the trie, though their first cells do not, are the rows of a table. */
static tombola_status refuse_rows(const tb_id_list *list, size_t first, tombola_error *error) {
  const char *row = NULL;
  for (size_t i = first; i < list->count; i++) {
    const char *id = list->ids[i];
    if (is_known(list, id)) return TOMBOLA_OK;
    if (!row && is_known_span(list, (tb_span){id, strcspn(id, ",;\t")})) row = id;
  }
  if (!row) return TOMBOLA_OK;
  return TB_INVALID(error, "\"%.100s\" seems to be a row of a table; give its ids the heading id",
                    row);
}

static tombola_status add_lines(tb_id_list *list, char *text, tombola_error *error) {
  const size_t id_bytes = list->trie->header.id_bytes;
  const bool ids_have_spaces =
      list->is_filter && id_bytes && memchr(list->trie->id_text, ' ', id_bytes);
  const size_t first = list->count;
  size_t number = 1;
  for (char *line = text, *next; *line; line = next, number++) {
    char *end = line + strcspn(line, "\r\n");
    next = end + (*end != '\0') + (*end == '\r' && end[1] == '\n');
    *end = '\0';
    TB_TRY(tb_locate(add_line(list, trim(line, BLANKS), ids_have_spaces, error), error, "line %zu",
                     number));
  }
  return refuse_rows(list, first, error);
}

/* ---- A table with headings ----------------------------------------------------------------- */

typedef struct table {
  tb_lines rows;
  size_t id, boost, width; /* a column that it lacks is at `width` */
  size_t id_headings;
} table;

/* The ids are under a known heading, or else in the only column beside the boosts. */
static bool read_headings(const tb_line *line, table *found) {
  found->id = found->boost = found->width = line->count;
  found->id_headings = 0;
  for (size_t i = line->count; i--;) {
    if (tb_names_ids(line->cells[i].text, "boost")) found->boost = i;
    if (!tb_names_ids(line->cells[i].text, NULL)) continue;
    found->id = i;
    found->id_headings++;
  }
  if (line->count == 2 && found->boost < 2) found->id = 1 - found->boost;
  return found->id < line->count && line->count > 1;
}

/* Titles may come before the headings, but not an item. */
static bool find_table(const tb_id_list *list, const char *text, tb_line *line, table *found) {
  enum { MOST_TITLES = 5 };
  for (const char *delimiter = ",;\t"; *delimiter; delimiter++) {
    found->rows = (tb_lines){tb_span_of(text), *delimiter, 0};
    for (int i = 0; i <= MOST_TITLES && tb_next_line(&found->rows, line); i++) {
      const tb_span first = line->cells->text, whole = {first.data, strcspn(first.data, "\r\n")};
      if (is_known_span(list, tb_trimmed(whole))) break;
      if (is_known_span(list, first) && !tb_names_ids(first, NULL)) break;
      if (!is_comment(first) && read_headings(line, found)) return true;
    }
  }
  return false;
}

static char *cell_at(const tb_line *line, size_t column) {
  static char empty[1];
  const tb_span cell = tb_cell_text(line, column);
  return cell.size ? end_cell((char *)cell.data, cell.size, line->cells[column].quoted) : empty;
}

static tombola_status add_rows(tb_id_list *list, table *found, tb_line *line,
                               tombola_error *error) {
  if (found->id_headings > 1)
    return TB_INVALID(error, "line %zu: several columns could have the ids; rename the others",
                      line->number);
  for (size_t i = 0; list->is_filter && found->boost == found->width && i < line->count; i++)
    if (i != found->id && line->cells[i].text.size)
      return tb_locate(refuse_heading(line->cells[i].text, error), error, "line %zu", line->number);
  while (tb_next_line(&found->rows, line)) {
    char *id = cell_at(line, found->id);
    if (is_comment(line->cells->text) && !is_known(list, id)) continue;
    if (line->count > found->width)
      return TB_INVALID(error, "line %zu: it has %zu cells, where the table has %zu columns",
                        line->number, line->count, found->width);
    if (!*id) return TB_INVALID(error, "line %zu: it has no id", line->number);
    const char *boost = list->is_filter ? cell_at(line, found->boost) : "";
    TB_TRY(tb_locate(add_item(list, id, boost, error), error, "line %zu", line->number));
  }
  return TOMBOLA_OK;
}

/* ---- Text, files and flags ----------------------------------------------------------------- */

tombola_status tb_id_list_parse(tb_id_list *list, tb_span text, tombola_error *error) {
  if (!text.size) return TOMBOLA_OK;
  char *copy = tb_must(TB_ARENA_NEW(&list->text, char, text.size + 1));
  *(char *)mempcpy(copy, text.data, text.size) = '\0';
  tb_line line;
  table found;
  return find_table(list, copy, &line, &found) ? add_rows(list, &found, &line, error)
                                               : add_lines(list, copy, error);
}

static tb_exit add_file(tb_id_list *list, const char *path) {
  tb_bytes bytes;
  tb_span text;
  tombola_error error;
  const bool unread = tb_bytes_open_any(path, tb_could_be_text, &bytes, &error) ||
                      tb_text_of(&bytes, &text, &error) || tb_id_list_parse(list, text, &error);
  tb_bytes_close(&bytes);
  return unread ? TB_FAILED("%s: %s", path, error.message) : TB_EXIT_OK;
}

tb_exit tb_id_list_read(const tb_texts *ids, const tb_texts *files, tb_id_list *list) {
  for (size_t i = 0; i < ids->count; i++) push(list, ids->items[i], 0);
  for (size_t i = 0; i < files->count; i++) TB_OR_EXIT(add_file(list, files->items[i]));
  return TB_EXIT_OK;
}

void tb_id_list_free(tb_id_list *list) {
  tb_free((void *)list->ids);
  tb_free(list->boosts);
  tb_arena_free(&list->text);
}
