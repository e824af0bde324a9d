#include "client/cli/catalog/layout.h"

#include <stdlib.h>
#include <string.h>

#include "client/cli/catalog/words.h"
#include "core/base/error.h"

enum { SAMPLE_LINES = 200 };

/* What a cell looks like. A NAME is one token's, and a LIST has several tokens of either kind. */
typedef enum kind { EMPTY, TEXT, NUMBER, NAME, LIST, KINDS } kind;

typedef struct survey {
  const tb_reader *reader;
  bool plain_names; /* there is a vocabulary and no tag, so plain words may be tokens */
  bool mixed_delimiters;
  tb_line header, line;
  size_t width, lines;
  struct column {
    uint16_t cells[KINDS];
    bool has_words;
    kind kind;
  } columns[TB_MAX_CELLS];
} survey;

static kind kind_of(const survey *table, tb_span cell) {
  const tb_word_counts words = tb_count_words(table->reader, cell);
  if (!words.all) return EMPTY;
  if (words.numbers + words.tags + (table->plain_names ? words.known : 0) < words.all) return TEXT;
  if (words.all > 1) return LIST;
  return words.numbers ? NUMBER : NAME;
}

static size_t kept_cells(const tb_line *line) {
  return line->count < TB_MAX_CELLS ? line->count : TB_MAX_CELLS;
}

/* ---- The delimiter and the first item ------------------------------------------------------ */

static size_t lines_split_by(survey *table, tb_lines lines, char delimiter) {
  lines.delimiter = delimiter;
  size_t count = 0;
  for (size_t i = 0; i < SAMPLE_LINES && tb_next_line(&lines, &table->line); i++)
    count += table->line.count > 1 || table->line.cells[0].quoted;
  return count;
}

/* A comma is the likeliest to occur inside a cell, so it must split clearly more lines to win. */
static tombola_status find_delimiter(survey *table, tb_lines *lines, tombola_error *error) {
  const char *given = table->reader->options->delimiter;
  if (given) {
    lines->delimiter = *(!strcmp(given, "tab") || !strcmp(given, "\\t") ? "\t" : given);
    return lines->delimiter == '\t' || strlen(given) == 1
               ? TOMBOLA_OK
               : TB_INVALID(error, "--delimiter takes one character, or 'tab'");
  }
  size_t best = 0;
  lines->delimiter = ',';
  for (const char *candidate = "\t;|,"; *candidate; candidate++) {
    const size_t count = lines_split_by(table, *lines, *candidate);
    table->mixed_delimiters = count && count == best && lines->delimiter != '\t';
    if (count > best) lines->delimiter = *candidate;
    if (count > best) best = count;
  }
  return TOMBOLA_OK;
}

static bool has_tags(survey *table, tb_lines lines) {
  for (size_t i = 0; i < SAMPLE_LINES && tb_next_line(&lines, &table->line); i++)
    for (size_t column = 0; column < kept_cells(&table->line); column++)
      if (tb_count_words(table->reader, table->line.cells[column].text).tags) return true;
  return false;
}

/* A bad item must not pass for a title, so anything that is mostly tokens counts. */
static bool resembles_an_item(const tb_reader *reader, const tb_line *line, bool plain_names) {
  for (size_t column = 0; column < kept_cells(line); column++) {
    const tb_span cell = line->cells[column].text;
    const tb_word_counts words = tb_count_words(reader, cell);
    if (words.tags || 2 * words.numbers > words.all) return true;
    if (words.numbers && *cell.data >= '0' && *cell.data <= '9' && words.all == 2) return true;
    if (plain_names && words.all && words.known + words.numbers == words.all) return true;
  }
  return false;
}

bool tb_is_comment(const tb_reader *reader, const tb_line *line) {
  const tb_span first = line->cells[0].text;
  return first.size && *first.data == '#' && !resembles_an_item(reader, line, false);
}

/* It names a column or leaves the first unnamed, and its only numbers count up, as pandas' do. */
static bool is_header(const tb_reader *reader, const tb_line *line) {
  const tb_catalog_options *options = reader->options;
  bool names = line->count > 1 && !line->cells[0].text.size;
  int64_t next = 0, number;
  for (size_t column = 0; column < kept_cells(line); column++) {
    const tb_span cell = line->cells[column].text;
    const tb_word_counts words = tb_count_words(reader, cell);
    if (words.tags || (words.all > 1 && words.numbers == words.all)) return false;
    if (tb_whole_number(cell, &number)) {
      if (number != next++) return false;
    } else if (cell.size) {
      names |= tb_names_ids(cell, options->id) || tb_names_tokens(cell, options->tokens);
    }
  }
  return names;
}

/* Passes over titles, and a header, which is the last line before the items. */
static tombola_status find_first_item(survey *table, tb_lines *lines, tombola_error *error) {
  bool named = false;
  for (size_t i = 0; i < SAMPLE_LINES; i++) {
    tb_lines rest = *lines;
    if (!tb_next_line(&rest, &table->line)) break;
    if (!named && is_header(table->reader, &table->line)) {
      named = true;
      table->header = table->line;
    } else if (named ? !tb_is_comment(table->reader, &table->line)
                     : resembles_an_item(table->reader, &table->line, table->plain_names)) {
      return TOMBOLA_OK;
    } else if (!named) {
      table->header = table->line;
    }
    *lines = rest;
  }
  return TB_INVALID(error, "no line has token ids%s",
                    table->reader->names ? " or names" : "; token names need --vocab");
}

/* ---- Columns ------------------------------------------------------------------------------- */

/* A few bad cells do not change a column's kind: they are errors, when their lines are read. */
static kind kind_of_column(const struct column *column) {
  const uint16_t *cells = column->cells;
  if (cells[TEXT] > cells[NUMBER] + cells[NAME] + cells[LIST]) return TEXT;
  if (cells[LIST]) return LIST;
  if (cells[NAME]) return NAME;
  return cells[NUMBER] ? NUMBER : EMPTY;
}

static void survey_columns(survey *table, tb_lines lines) {
  for (; table->lines < SAMPLE_LINES && tb_next_line(&lines, &table->line); table->lines++) {
    if (tb_is_comment(table->reader, &table->line)) continue;
    const size_t count = kept_cells(&table->line);
    if (count > table->width) table->width = count;
    for (size_t i = 0; i < count; i++) {
      const tb_span cell = table->line.cells[i].text;
      table->columns[i].cells[kind_of(table, cell)]++;
      table->columns[i].has_words |= tb_count_words(table->reader, cell).known > 0;
    }
  }
  for (size_t i = 0; i < table->width; i++)
    table->columns[i].kind = kind_of_column(&table->columns[i]);
}

/* Some columns: how many, and the span that they lie in. */
typedef struct choice {
  size_t count, first, end;
} choice;

static void choose(choice *chosen, size_t column) {
  if (!chosen->count++) chosen->first = column;
  chosen->end = column + 1;
}

static choice headed(const survey *table, bool (*is_named)(tb_span, const char *),
                     const char *wanted) {
  choice chosen = {0};
  for (size_t i = 0; i < kept_cells(&table->header); i++)
    if (is_named(table->header.cells[i].text, wanted)) choose(&chosen, i);
  return chosen;
}

/* pandas writes its index in a first column that has no name. */
static bool is_index(const survey *table, size_t column) {
  return !column && table->header.count > 1 && !table->header.cells[0].text.size;
}

/* Columns that are not yet spoken for; KINDS is any but EMPTY. */
static choice of_kind(const survey *table, const tb_layout *layout, kind wanted) {
  choice chosen = {0};
  for (size_t i = 0; i < table->width; i++) {
    const kind own = table->columns[i].kind;
    if (i == layout->id || (i >= layout->first && i < layout->end) || is_index(table, i)) continue;
    if (wanted == KINDS ? own != EMPTY : own == wanted) choose(&chosen, i);
  }
  return chosen;
}

/* `given` is a heading, a number from 1, or numbers such as "2-4" and "2-". */
static tombola_status find_given(const survey *table, const char *flag, const char *given,
                                 choice *chosen, tombola_error *error) {
  char *end;
  const size_t first = strtoul(given, &end, 10);
  size_t last = first;
  if (first && *end == '-') last = *++end ? strtoul(end, &end, 10) : TB_MAX_CELLS;
  if (first && !*end && first <= table->width && first <= last && last <= TB_MAX_CELLS)
    *chosen = (choice){last - first + 1, first - 1, last};
  else
    *chosen = headed(table, tb_names_tokens, given);
  if (chosen->count && chosen->count == chosen->end - chosen->first) return TOMBOLA_OK;
  return TB_INVALID(error, "%s: the table has no column '%.40s'", flag, given);
}

static tombola_status find_named_id(const survey *table, tb_layout *layout, tombola_error *error) {
  const tb_catalog_options *options = table->reader->options;
  choice chosen = headed(table, tb_names_ids, NULL);
  if (options->id && !tb_wants_no_ids(options))
    TB_TRY(find_given(table, "--id", options->id, &chosen, error));
  if (chosen.count > 1)
    return TB_INVALID(error, "columns %zu and %zu could both hold the ids; choose with --id",
                      chosen.first + 1, chosen.end);
  if (chosen.count) layout->id = chosen.first;
  return TOMBOLA_OK;
}

/* Sorting headings as text, or a join, can leave "c0", "c1", ... out of order. */
static bool headings_count_down(const survey *table, choice columns) {
  int64_t previous = -1, number;
  for (size_t i = columns.first; i < columns.end; i++) {
    const tb_span heading = tb_cell_text(&table->header, i);
    size_t stem = heading.size;
    while (stem && heading.data[stem - 1] >= '0' && heading.data[stem - 1] <= '9') stem--;
    if (!tb_whole_number((tb_span){heading.data + stem, heading.size - stem}, &number)) continue;
    if (number < previous) return true;
    previous = number;
  }
  return false;
}

static tombola_status guess_tokens(survey *table, const tb_layout *layout, choice *chosen,
                                   tombola_error *error) {
  const choice lists = of_kind(table, layout, LIST), names = of_kind(table, layout, NAME);
  const choice numbers = of_kind(table, layout, NUMBER);
  const bool needs_id = layout->id == TB_NO_COLUMN;
  *chosen = names.count ? names : numbers;
  if (lists.count) *chosen = lists;
  const bool clear = lists.count ? lists.count == 1 && !names.count && numbers.count <= needs_id
                                 : chosen->count && chosen->count == chosen->end - chosen->first;
  if (!clear) {
    tb_lines lines = layout->items;
    tb_next_line(&lines, &table->line);
    return TB_INVALID(error, "line %zu: it is unclear which columns hold the tokens; give --tokens",
                      table->line.number);
  }
  if (headings_count_down(table, *chosen))
    return TB_INVALID(
        error, "line %zu: the tokens' headings are out of order; give --tokens to take them so",
        table->header.number);
  if (!lists.count && table->mixed_delimiters)
    return TB_INVALID(error, "lines have both ',' and '%c'; give --delimiter",
                      layout->items.delimiter);
  if (!lists.count && chosen->end == table->width) chosen->end = TB_MAX_CELLS;
  return TOMBOLA_OK;
}

static tombola_status find_tokens(survey *table, tb_layout *layout, tombola_error *error) {
  const char *given = table->reader->options->tokens;
  choice chosen = headed(table, tb_names_tokens, NULL);
  const bool runs_on = chosen.end == table->header.count && table->width > chosen.end &&
                       table->columns[chosen.first].kind != LIST;
  if (given)
    TB_TRY(find_given(table, "--tokens", given, &chosen, error));
  else if (chosen.count != 1)
    TB_TRY(guess_tokens(table, layout, &chosen, error));
  else if (runs_on)
    chosen.end = TB_MAX_CELLS;
  layout->first = chosen.first;
  layout->end = chosen.end;
  layout->is_list = chosen.end - chosen.first == 1;
  for (size_t i = chosen.first; i < chosen.end; i++)
    layout->all_names |= table->plain_names && table->columns[i].has_words;
  return TOMBOLA_OK;
}

/* The only other column, or else the only one of numbers. */
static tombola_status guess_id(const survey *table, tb_layout *layout, tombola_error *error) {
  const choice others = of_kind(table, layout, KINDS), numbers = of_kind(table, layout, NUMBER);
  if (others.count == 1 || numbers.count == 1)
    layout->id = others.count == 1 ? others.first : numbers.first;
  else if (others.count)
    return TB_INVALID(error, "columns %zu and %zu could both hold the ids; give --id, or --id none",
                      others.first + 1, others.end);
  else if (is_index(table, 0) && table->columns[0].kind != EMPTY)
    layout->id = 0;
  return TOMBOLA_OK;
}

/* A stray delimiter in a title would shift the cells after it, so this follows most lines. */
static size_t width_of(const survey *table, const tb_layout *layout) {
  size_t width = table->width;
  for (; width > 1; width--) {
    const uint16_t *cells = table->columns[width - 1].cells;
    if (2 * ((size_t)cells[TEXT] + cells[NUMBER] + cells[NAME] + cells[LIST]) > table->lines) break;
  }
  if (table->header.count > width) width = table->header.count;
  if (layout->end > width) width = layout->end;
  return layout->id != TB_NO_COLUMN && layout->id >= width ? layout->id + 1 : width;
}

static tombola_status lay_out(survey *table, tb_layout *layout, tombola_error *error) {
  const tb_reader *reader = table->reader;
  *layout = (tb_layout){.items.rest = reader->text, .id = TB_NO_COLUMN};
  tb_skip_lines(&layout->items, reader->options->skip);
  TB_TRY(find_delimiter(table, &layout->items, error));
  table->plain_names = reader->names && !has_tags(table, layout->items);
  TB_TRY(find_first_item(table, &layout->items, error));
  survey_columns(table, layout->items);
  TB_TRY(find_named_id(table, layout, error));
  TB_TRY(find_tokens(table, layout, error));
  if (tb_wants_no_ids(reader->options))
    layout->id = TB_NO_COLUMN;
  else if (layout->id == TB_NO_COLUMN)
    TB_TRY(guess_id(table, layout, error));
  layout->numeric_ids = layout->id != TB_NO_COLUMN && !table->columns[layout->id].cells[TEXT];
  layout->width = width_of(table, layout);
  return TOMBOLA_OK;
}

tombola_status tb_find_layout(const tb_reader *reader, tb_layout *layout, tombola_error *error) {
  survey *table = calloc(1, sizeof *table);
  if (!table) return TB_NO_MEMORY(error);
  table->reader = reader;
  const tombola_status status = lay_out(table, layout, error);
  free(table);
  return status;
}
