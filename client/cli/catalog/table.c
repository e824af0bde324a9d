/* A catalog in CSV or TSV. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/catalog/layout.h"
#include "client/cli/catalog/words.h"
#include "core/base/error.h"

static tombola_status add_tokens(tb_reader *reader, const tb_layout *layout, const tb_line *line,
                                 tombola_error *error) {
  if (layout->is_list)
    return tb_add_words(reader, tb_cell_text(line, layout->first), layout->all_names, error);
  size_t end = layout->end < line->count ? layout->end : line->count;
  while (end > layout->first && !line->cells[end - 1].text.size) end--;
  for (size_t column = layout->first; column < end; column++) {
    if (column == layout->id) continue;
    const tb_span cell = line->cells[column].text;
    const size_t before = reader->catalog->token_count;
    TB_TRY(tb_add_words(reader, cell, layout->all_names, error));
    if (reader->catalog->token_count != before + 1)
      return TB_INVALID(error, "column %zu should hold one token, not '%.*s'", column + 1,
                        TB_QUOTED(cell));
  }
  return TOMBOLA_OK;
}

static bool has_exponent(tb_span number) {
  return memchr(number.data, 'e', number.size) || memchr(number.data, 'E', number.size);
}

/* pandas and NumPy write whole numbers as floats, and spreadsheets round long ones. */
static tombola_status end_with_number(tb_reader *reader, tb_span cell, int64_t number,
                                      tombola_error *error) {
  char digits[24];
  const tb_span id = {digits, (size_t)snprintf(digits, sizeof digits, "%" PRId64, number)};
  if (has_exponent(cell) && cell.size < id.size + strlen(".e+00"))
    return TB_INVALID(error, "the id '%.*s' may have lost digits; save ids as text",
                      TB_QUOTED(cell));
  return tb_end_item(reader, id, error);
}

static tombola_status end_with_id(tb_reader *reader, const tb_layout *layout, const tb_line *line,
                                  tombola_error *error) {
  const tb_span cell = tb_cell_text(line, layout->id);
  int64_t number;
  if (layout->numeric_ids && (memchr(cell.data, '.', cell.size) || has_exponent(cell)) &&
      tb_whole_number(cell, &number))
    return end_with_number(reader, cell, number, error);
  if (!layout->is_list && cell.size == 5 && !strncasecmp(cell.data, "total", 5) &&
      !tb_trimmed(layout->items.rest).size)
    return TB_INVALID(error,
                      "it looks like a row of totals; remove it, or move it up if it is an item");
  char id[TOMBOLA_MAX_ITEM_ID + 1];
  size_t size = 0;
  for (size_t i = 0; i < cell.size && size < sizeof id; i++) {
    id[size++] = cell.data[i];
    if (cell.data[i] == '"' && line->cells[layout->id].quoted) i++;
  }
  return tb_end_item(reader, (tb_span){id, size}, error);
}

static tombola_status read_line(tb_reader *reader, const tb_layout *layout, const tb_line *line,
                                tombola_error *error) {
  if (line->count > layout->width || line->count > TB_MAX_CELLS)
    return TB_INVALID(error, "it has %zu cells, where the table has %zu columns", line->count,
                      layout->width);
  TB_TRY(add_tokens(reader, layout, line, error));
  if (layout->id == TB_NO_COLUMN) return tb_end_item(reader, (tb_span){0}, error);
  return end_with_id(reader, layout, line, error);
}

static void describe(const tb_layout *layout, size_t first_line, tb_catalog_file *catalog) {
  char tokens[64], ids[40] = "counted from 0";
  if (layout->is_list)
    snprintf(tokens, sizeof tokens, "column %zu", layout->first + 1);
  else if (layout->end == TB_MAX_CELLS)
    snprintf(tokens, sizeof tokens, "columns %zu on", layout->first + 1);
  else
    snprintf(tokens, sizeof tokens, "columns %zu-%zu", layout->first + 1, layout->end);
  if (layout->id != TB_NO_COLUMN) snprintf(ids, sizeof ids, "in column %zu", layout->id + 1);
  snprintf(catalog->reading, sizeof catalog->reading, "items from line %zu, tokens in %s, ids %s",
           first_line, tokens, ids);
}

tombola_status tb_read_table(tb_reader *reader, tombola_error *error) {
  tb_layout layout;
  TB_TRY(tb_find_layout(reader, &layout, error));
  tb_line *line = malloc(sizeof *line);
  if (!line) return TB_NO_MEMORY(error);
  tombola_status status = TOMBOLA_OK;
  while (!status && tb_next_line(&layout.items, line)) {
    if (tb_is_comment(reader, line)) continue;
    if (!reader->catalog->source.count) describe(&layout, line->number, reader->catalog);
    tb_note_progress(reader, reader->text.size - layout.items.rest.size, reader->text.size);
    status = read_line(reader, &layout, line, error);
    if (status) tb_locate(status, error, "line %zu", line->number);
  }
  free(line);
  return status;
}
