/* A column holds tokens only on positive evidence: a flag, a known heading, a run of like headings
 * such as c0, c1, c2, or a table with no headings at all. What that leaves open is an error that
 * gives the flags to pass, because a wrong guess would build a wrong trie without a word. */
#include "client/cli/catalog/layout.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/catalog/words.h"
#include "core/base/error.h"

enum { SAMPLE_LINES = 200, SAMPLE_BYTES = 1 << 16 };

typedef struct survey {
  const tb_reader *reader;
  bool plain_names; /* there is a vocabulary and no tag, so plain words may be tokens */
  bool mixed_delimiters;
  tb_line header, line; /* the header has no cells if the table has no headings */
  size_t width, usual_width;
  unsigned forms[TB_MAX_CELLS]; /* every form that a column's first cells have */
} survey;

/* Some columns: how many, and the span that they lie in. */
typedef struct choice {
  size_t count, first, end;
} choice;

static void choose(choice *chosen, size_t column) {
  if (!chosen->count++) chosen->first = column;
  chosen->end = column + 1;
}

static bool is_unbroken(choice chosen) {
  return chosen.count && chosen.count == chosen.end - chosen.first;
}

static tombola_status refuse_text(const survey *table, tombola_error *error) {
  table->reader->catalog->may_be_plain_text = true;
  return TB_INVALID(error, "no line has token ids%s",
                    table->reader->names ? " or names" : "; token names need --vocab");
}

/* ---- Lines --------------------------------------------------------------------------------- */

/* A comma is the likeliest to occur inside a cell, so it must split clearly more lines to win. */
static tombola_status find_delimiter(survey *table, tb_lines *lines, tombola_error *error) {
  const char *given = table->reader->options->delimiter;
  if (given) {
    lines->delimiter = *(!strcmp(given, "tab") || !strcmp(given, "\\t") ? "\t" : given);
    if (lines->delimiter == '\t' || strlen(given) == 1) return TOMBOLA_OK;
    return TB_INVALID(error, "--delimiter takes one character, or 'tab'");
  }
  size_t best = 0;
  lines->delimiter = ',';
  for (const char *candidate = "\t;|,"; *candidate; candidate++) {
    tb_lines rest = {.rest = lines->rest, .delimiter = *candidate};
    size_t split = 0;
    for (size_t i = 0; i < SAMPLE_LINES && tb_next_line(&rest, &table->line); i++)
      split += table->line.count > 1 || table->line.cells[0].quoted;
    table->mixed_delimiters = split && split == best && lines->delimiter != '\t';
    if (split > best) lines->delimiter = *candidate;
    if (split > best) best = split;
  }
  return TOMBOLA_OK;
}

static bool resembles_an_item(const tb_reader *reader, const tb_line *line, bool plain_names) {
  for (size_t column = 0; column < line->count; column++)
    if (tb_form_of(reader, line->cells[column].text, plain_names) & TB_TOKEN_LIKE) return true;
  return false;
}

bool tb_is_comment(const tb_reader *reader, const tb_line *line) {
  const tb_span first = line->cells[0].text;
  return first.size && *first.data == '#' && !resembles_an_item(reader, line, false);
}

typedef enum role { UNKNOWN, HEADER, EITHER } role;

/* Headings are words, and a real vocabulary has most words. */
static bool is_only_words(const tb_line *line) {
  for (size_t column = 0; column < line->count; column++) {
    const tb_span cell = line->cells[column].text;
    for (size_t i = 0; i < cell.size; i++)
      if (!isalpha((uint8_t)cell.data[i]) && !strchr(" _-", cell.data[i])) return false;
  }
  return true;
}

/* A line is surely the header if it has a known heading, or pandas' unnamed index, and its only
 * numbers count from 0 as pandas' do. "0,1,2" and "id,1,2" could be either headings or an item. */
static role role_of(const survey *table, const tb_line *line) {
  const tb_reader *reader = table->reader;
  const tb_catalog_options *options = reader->options;
  if (options->header == TB_HEADER_YES) return HEADER;
  bool named = line->count > 1 && !line->cells[0].text.size;
  int64_t first = 0, count = 0, number;
  for (size_t column = 0; column < line->count; column++) {
    const tb_span cell = line->cells[column].text;
    if (tb_whole_number(cell, &number)) {
      if (!count) first = number;
      if (number != first + count++) return UNKNOWN;
    } else if (tb_form_of(reader, cell, false) & TB_TOKEN_LIKE) {
      return UNKNOWN;
    } else if (cell.size) {
      named |= tb_names_ids(cell, NULL) || tb_names_ids(cell, options->id) ||
               tb_names_tokens(cell, NULL) || tb_names_tokens(cell, options->tokens);
    }
  }
  if (named && first == 0) return HEADER;
  if (table->plain_names && is_only_words(line) && resembles_an_item(reader, line, true))
    return EITHER;
  return count > 1 && first == (named ? 1 : 0) ? EITHER : UNKNOWN;
}

/* Moves past titles, comments and the header. If no line
 * is surely the header, it is the last of several cells; a line as wide as that ends the search, so
 * that a bad item cannot pass for the header. */
static tombola_status find_first_item(survey *table, tb_lines *lines, tombola_error *error) {
  const tb_reader *reader = table->reader;
  tb_line *line = &table->line, *header = &table->header;
  bool is_sure = reader->options->header == TB_HEADER_NO;
  size_t passed = 0;
  for (tb_lines rest = *lines; passed < SAMPLE_LINES && tb_next_line(&rest, line); passed++) {
    const bool follows_header = is_sure || (header->count > 1 && !tb_is_comment(reader, header));
    const bool is_as_wide = line->count == header->count;
    const role own = is_sure ? UNKNOWN : role_of(table, line);
    if (own == EITHER && !(follows_header && is_as_wide)) {
      reader->catalog->may_be_plain_text = is_only_words(line);
      return TB_INVALID(error, "line %zu could be headings or an item; give --header yes or no",
                        line->number);
    }
    if (own != HEADER && !tb_is_comment(reader, line) &&
        (is_sure || (follows_header && is_as_wide) ||
         resembles_an_item(reader, line, table->plain_names))) {
      /* NumPy writes its header as a comment, and a table of one column has a header of one cell.
       */
      const bool fits = is_as_wide && (line->count > 1 || !tb_is_comment(reader, header));
      if (!follows_header && !fits) header->count = 0;
      return TOMBOLA_OK;
    }
    if (own == HEADER || !follows_header || !tb_is_comment(reader, line)) *header = *line;
    is_sure |= own == HEADER;
    *lines = rest;
  }
  if (passed > 1 && !is_sure) return refuse_text(table, error);
  return TB_INVALID(error, "the file has no items%s", passed ? ", only a header" : "");
}

/* A stray delimiter in a title would shift the cells after it, so a line may not be wider than most
 * lines are. */
static void survey_columns(survey *table, tb_lines lines) {
  const tb_line *line = &table->line;
  size_t votes = 0;
  for (size_t i = 0; i < SAMPLE_LINES && tb_next_line(&lines, &table->line); i++) {
    if (tb_is_comment(table->reader, line)) continue;
    if (!votes) table->usual_width = line->count;
    votes = line->count == table->usual_width ? votes + 1 : votes - 1; /* Boyer and Moore's vote */
    if (line->count > table->width) table->width = line->count;
    for (size_t column = 0; column < line->count; column++)
      table->forms[column] |=
          tb_form_of(table->reader, line->cells[column].text, table->plain_names);
  }
}

/* ---- Columns ------------------------------------------------------------------------------- */

static choice headed(const survey *table, bool (*is_named)(tb_span, const char *),
                     const char *wanted) {
  choice chosen = {0};
  for (size_t i = 0; i < table->header.count; i++)
    if (is_named(tb_cell_text(&table->header, i), wanted)) choose(&chosen, i);
  return chosen;
}

/* pandas writes its index in a first column that has no name. */
static bool is_index(const survey *table, size_t column) {
  return !column && table->header.count > 1 && !table->header.cells[0].text.size;
}

/* The columns not yet spoken for that have some of the `wanted` forms and none of the `barred`. */
static choice spare(const survey *table, const tb_layout *layout, unsigned wanted,
                    unsigned barred) {
  choice chosen = {0};
  for (size_t i = 0; i < table->width; i++) {
    if (i == layout->id || (i >= layout->first && i < layout->end) || is_index(table, i)) continue;
    if (table->forms[i] & wanted && !(table->forms[i] & barred)) choose(&chosen, i);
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
  if (is_unbroken(*chosen)) return TOMBOLA_OK;
  return TB_INVALID(error, "%s: the table has no column '%.40s'", flag, given);
}

static bool are_alike(const survey *table, size_t one, size_t other) {
  return tb_names_are_alike(tb_cell_text(&table->header, one), tb_cell_text(&table->header, other));
}

/* The columns with such headings. The choice is broken unless they are all alike, side by side, and
 * count up from 0 or 1. A heading just before them that lacks only the number breaks it too: pandas
 * writes three columns named code as code, code.1, code.2. */
static choice find_run(const survey *table, size_t id) {
  choice run = {0};
  long next = 0;
  for (size_t i = 0; i < table->header.count; i++) {
    if (!are_alike(table, i, i + 1) && !(run.count && are_alike(table, i, run.first))) continue;
    const long number = tb_name_of(tb_cell_text(&table->header, i)).number;
    if (run.count ? number != next || !are_alike(table, i, run.first) : number > 1)
      return (choice){.count = 1};
    next = number + 1;
    choose(&run, i);
  }
  for (size_t i = 0; i < run.first; i++) run.count += are_alike(table, i, run.first);
  if (run.first && run.first - 1 != id) {
    const tb_name before = tb_name_of(tb_cell_text(&table->header, run.first - 1));
    const tb_name first = tb_name_of(tb_cell_text(&table->header, run.first));
    run.count += first.number == 1 && *first.letters && !strcmp(before.letters, first.letters);
  }
  return run;
}

static tombola_status tokens_by_heading(const survey *table, const tb_layout *layout,
                                        choice *chosen, tombola_error *error) {
  const choice known = headed(table, tb_names_tokens, NULL), run = find_run(table, layout->id);
  const bool has_lists = known.count && table->forms[known.first] & TB_LIST;
  *chosen = known.count ? known : run;
  if (known.count ? known.count == 1 && (has_lists || !run.count) : is_unbroken(run)) {
    /* One heading at the end may stand over all the columns that follow. */
    if (known.end == table->header.count && table->width > known.end && !has_lists)
      chosen->end = TB_MAX_CELLS;
    return TOMBOLA_OK;
  }
  if (!spare(table, layout, TB_TOKEN_LIKE, 0).count) return refuse_text(table, error);
  return TB_INVALID(error,
                    "line %zu: the headings do not settle which columns hold the tokens; give "
                    "--tokens with a heading or with columns, such as 2-4, that are in order",
                    table->header.number);
}

/* One token makes a column of tokens, so that its other cells are errors and are never dropped. */
static tombola_status tokens_by_content(const survey *table, const tb_layout *layout,
                                        choice *chosen, tombola_error *error) {
  const choice lists = spare(table, layout, TB_LIST, 0);
  const choice names = spare(table, layout, TB_NAME, TB_LIST);
  const size_t numbers = spare(table, layout, TB_NUMBER, ~TB_NUMBER).count;
  *chosen = lists.count ? lists : names;
  if (!chosen->count) *chosen = spare(table, layout, TB_NUMBER | TB_DAMAGED, 0);
  if (lists.count ? lists.count > 1 || names.count || numbers > (layout->id == TB_NO_COLUMN)
                  : !is_unbroken(*chosen))
    return TB_INVALID(error,
                      "no heading says which columns hold the tokens; give --tokens, as in 2-4");
  const bool has_text = table->width == 2 && table->forms[1] & TB_TEXT;
  if (has_text && chosen->end == 1 && table->forms[0] == TB_NUMBER && layout->id == TB_NO_COLUMN) {
    table->reader->catalog->may_be_plain_text = true;
    return TB_INVALID(error,
                      "column 1 could hold ids, or one token each; if tokens, give --tokens 1");
  }
  if (!lists.count && table->mixed_delimiters)
    return TB_INVALID(error, "lines have both ',' and '%c'; give --delimiter",
                      layout->items.delimiter);
  if (!lists.count && chosen->end == table->width) chosen->end = TB_MAX_CELLS;
  return TOMBOLA_OK;
}

/* The only spare column, or else the only one of numbers. But numbers that do not come first could
 * be a price or a stock, if they have an unknown heading or the first column is spare too. */
static tombola_status find_spare_id(const survey *table, tb_layout *layout, tombola_error *error) {
  const choice others = spare(table, layout, ~0U, 0);
  const choice id = others.count == 1 ? others : spare(table, layout, TB_NUMBER, ~TB_NUMBER);
  const bool is_doubtful = id.first && !(table->forms[id.first] & (TB_TEXT | TB_NAME)) &&
                           (table->header.count || !others.first);
  if (id.count == 1 && !is_doubtful)
    layout->id = id.first;
  else if (others.count)
    return TB_INVALID(error, "the ids' column is unclear; give one, as in --id %zu, or --id none",
                      others.first + 1);
  else if (is_index(table, 0) && table->forms[0])
    layout->id = 0;
  return TOMBOLA_OK;
}

static tombola_status find_columns(const survey *table, tb_layout *layout, tombola_error *error) {
  const tb_catalog_options *options = table->reader->options;
  const bool has_ids = !table->reader->wants_no_ids;
  choice id = headed(table, tb_names_ids, NULL), tokens;
  if (options->id) TB_TRY(find_given(table, "--id", options->id, &id, error));
  if (has_ids && id.count > 1)
    return TB_INVALID(error, "columns %zu and %zu could both hold the ids; choose with --id",
                      id.first + 1, id.end);
  if (has_ids && id.count) layout->id = id.first;
  if (options->tokens)
    TB_TRY(find_given(table, "--tokens", options->tokens, &tokens, error));
  else if (table->header.count)
    TB_TRY(tokens_by_heading(table, layout, &tokens, error));
  else
    TB_TRY(tokens_by_content(table, layout, &tokens, error));
  layout->first = tokens.first;
  layout->end = tokens.end;
  return has_ids && !id.count ? find_spare_id(table, layout, error) : TOMBOLA_OK;
}

tombola_status tb_find_layout(const tb_reader *reader, tb_layout *layout, tombola_error *error) {
  const tb_span start = {reader->text.data,
                         reader->text.size < SAMPLE_BYTES ? reader->text.size : SAMPLE_BYTES};
  survey *table = &(survey){
      reader, .plain_names = reader->names && !(tb_form_of(reader, start, false) & TB_HAS_TAG)};
  *layout = (tb_layout){.items = {.rest = reader->text, .passed = reader->options->skip},
                        .id = TB_NO_COLUMN};
  TB_TRY(find_delimiter(table, &layout->items, error));
  TB_TRY(find_first_item(table, &layout->items, error));
  survey_columns(table, layout->items);
  TB_TRY(find_columns(table, layout, error));
  for (size_t i = layout->first; i < layout->end; i++)
    layout->all_names |= table->plain_names && table->forms[i] & TB_HAS_WORD;
  layout->numeric_ids = layout->id != TB_NO_COLUMN && table->forms[layout->id] == TB_NUMBER;
  layout->width = table->header.count ? table->header.count : table->usual_width;
  if (layout->end > layout->width) layout->width = layout->end;
  return TOMBOLA_OK;
}
