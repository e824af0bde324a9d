/* A catalog in CSV or TSV. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/catalog/layout.h"
#include "client/cli/catalog/words.h"
#include "core/base/error.h"

static bool is_list(const tb_layout *layout) { return layout->end - layout->first == 1; }

static tombola_status add_cell(tb_reader *reader, const tb_layout *layout, tb_span cell,
                               tombola_error *error) {
  const size_t before = reader->catalog->token_count;
  TB_TRY(tb_add_words(reader, cell, layout->all_names, error));
  if (is_list(layout) || reader->catalog->token_count == before + 1) return TOMBOLA_OK;
  return TB_INVALID(error, "it should hold one token, not '%.*s'", TB_QUOTED(cell));
}

static tombola_status end_with_id(tb_reader *reader, const tb_layout *layout, const tb_line *line,
                                  tombola_error *error) {
  const tb_span cell = tb_cell_text(line, layout->id);
  if (tb_is_error_value(cell))
    return TB_INVALID(error, "the id '%.*s' is a spreadsheet's error", TB_QUOTED(cell));
  if (!is_list(layout) && cell.size == 5 && !strncasecmp(cell.data, "total", 5) &&
      !tb_trimmed(layout->items.rest).size)
    return TB_INVALID(error,
                      "it looks like a row of totals; remove it, or move it up if it is an item");
  char id[TOMBOLA_MAX_ITEM_ID + 2];
  size_t size = 0;
  for (size_t i = 0; i < cell.size && size <= TOMBOLA_MAX_ITEM_ID; i++) {
    id[size++] = cell.data[i];
    if (cell.data[i] == '"' && line->cells[layout->id].quoted) i++;
  }
  id[size] = '\0';
  /* pandas and NumPy write whole numbers as floats, and spreadsheets round long ones. */
  const char *power = strcasestr(id, "e+");
  if (power && power > id && strspn(id, "0123456789.") == (size_t)(power - id) &&
      strtol(power + 1, NULL, 10) > power - id - 2)
    return TB_INVALID(error, "the id '%.40s' may have lost digits; save ids as text", id);
  int64_t number;
  if (layout->numeric_ids && (power || strchr(id, '.')) && tb_whole_number(cell, &number))
    size = (size_t)snprintf(id, sizeof id, "%" PRId64, number);
  return tb_end_item(reader, (tb_span){id, size}, error);
}

static tombola_status read_line(tb_reader *reader, const tb_layout *layout, const tb_line *line,
                                tombola_error *error) {
  const tb_cell first = line->cells[0];
  if (!first.quoted && first.text.size > 1 && !memcmp(first.text.data, "# ", 2))
    return TB_INVALID(error, "line %zu could be a comment or an item; remove it, or quote '%.*s'",
                      line->number, TB_QUOTED(first.text));
  if (line->count > layout->width || line->count == TB_MAX_CELLS)
    return TB_INVALID(error, "line %zu: it has %zu cells, where the table has %zu columns",
                      line->number, line->count, layout->width);
  size_t end = layout->end < line->count ? layout->end : line->count;
  while (end > layout->first && !line->cells[end - 1].text.size) end--;
  for (size_t column = layout->first; column < end; column++) {
    if (column == layout->id && !is_list(layout)) continue;
    const tombola_status status = add_cell(reader, layout, line->cells[column].text, error);
    reader->catalog->may_be_plain_text &= is_list(layout); /* text would be in one column */
    if (status) return tb_locate(status, error, "line %zu, column %zu", line->number, column + 1);
  }
  return tb_locate(layout->id == TB_NO_COLUMN ? tb_end_item(reader, (tb_span){0}, error)
                                              : end_with_id(reader, layout, line, error),
                   error, "line %zu", line->number);
}

static void describe(const tb_layout *layout, size_t first_line, tb_catalog_file *catalog) {
  char last[24] = " on", ids[40] = "counted from 0";
  if (layout->end < TB_MAX_CELLS) snprintf(last, sizeof last, "-%zu", layout->end);
  if (layout->id != TB_NO_COLUMN) snprintf(ids, sizeof ids, "in column %zu", layout->id + 1);
  snprintf(catalog->reading, sizeof catalog->reading,
           "items from line %zu, tokens in column%s %zu%s, ids %s", first_line,
           is_list(layout) ? "" : "s", layout->first + 1, is_list(layout) ? "" : last, ids);
}

tombola_status tb_read_table(tb_reader *reader, tombola_error *error) {
  tb_layout layout;
  TB_TRY(tb_find_layout(reader, &layout, error));
  for (tb_line line; tb_next_line(&layout.items, &line);) {
    if (tb_is_comment(reader, &line)) continue;
    if (!reader->catalog->source.count) describe(&layout, line.number, reader->catalog);
    tb_note_progress(reader, reader->text.size - layout.items.rest.size, reader->text.size);
    TB_TRY(read_line(reader, &layout, &line, error));
  }
  return TOMBOLA_OK;
}
