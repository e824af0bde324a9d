#include "client/cli/catalog/words.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"

static bool is_space(char letter) {
  return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n';
}

static bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

static tb_span after(tb_span text, size_t count) {
  return (tb_span){text.data + count, text.size - count};
}

/* The size of the space at this place, which may be a no-break one; 0 if there is none. */
static size_t space_at(tb_span text, size_t at) {
  if (at >= text.size) return 0;
  return at + 1 < text.size && !memcmp(text.data + at, "\xC2\xA0", 2) ? 2 : is_space(text.data[at]);
}

tb_span tb_trimmed(tb_span text) {
  for (size_t size; (size = space_at(text, 0));) text = after(text, size);
  while (space_at(text, text.size - 1) || space_at(text, text.size - 2) == 2)
    text.size -= space_at(text, text.size - 1) ? 1 : 2;
  return text;
}

static bool read_decimal(tb_span text, double *value) {
  char copy[40] = {0}, *end;
  if (text.size >= sizeof copy) return false;
  memcpy(copy, text.data, text.size);
  *value = strtod(copy, &end);
  return !*end && strspn(copy, "0123456789.eE+-") == text.size;
}

bool tb_whole_number(tb_span text, int64_t *number) {
  const size_t sign = text.size && (*text.data == '-' || *text.data == '+');
  size_t at = sign;
  int64_t value = 0;
  for (; at < text.size && at < 18 && is_digit(text.data[at]); at++)
    value = value * 10 + (text.data[at] - '0');
  if (at == sign) return false;
  *number = *text.data == '-' ? -value : value;
  if (at == text.size) return true;
  double real;
  if (!read_decimal(text, &real) || !(fabs(real) < 0x1p53) || real != floor(real)) return false;
  *number = (int64_t)real;
  return text.size < 4 || memcmp(text.data + text.size - 4, ".000", 4) != 0;
}

static tb_span unbracketed(tb_span text) {
  text = tb_trimmed(text);
  if (text.size < 2) return text;
  const char first = *text.data, last = text.data[text.size - 1];
  const bool wrapped = (first == '[' && last == ']') || (first == '(' && last == ')');
  return wrapped ? (tb_span){text.data + 1, text.size - 2} : text;
}

/* Quotes count, for Python's way of printing a list of names. */
static bool separates(char letter, bool all_names) {
  return is_space(letter) || (!all_names && letter && strchr(",;|'\"", letter));
}

/* Takes the next word off `rest`; an empty one after the last. */
static tb_span take_word(tb_span *rest, bool all_names) {
  while (rest->size && separates(*rest->data, all_names)) *rest = after(*rest, 1);
  const bool is_tag = !all_names && rest->size && *rest->data == '<';
  size_t size = 0;
  while (size < rest->size) {
    const char letter = rest->data[size];
    if (is_tag ? is_space(letter) : !is_digit(letter) && separates(letter, all_names)) break;
    size++;
    if (is_tag && letter == '>') break;
  }
  const tb_span word = {rest->data, size};
  *rest = after(*rest, size);
  return word;
}

bool tb_is_error_value(tb_span text) {
  static const char values[] = "#DIV/0! #N/A #NAME? #NULL! #NUM! #REF! #VALUE!";
  return text.size > 3 && *text.data == '#' && memmem(values, sizeof values, text.data, text.size);
}

unsigned tb_form_of(const tb_reader *reader, tb_span text, bool plain_names) {
  size_t all = 0, numbers = 0, tags = 0, known = 0;
  tb_span rest = unbracketed(text);
  for (tb_span word; (word = take_word(&rest, false)).size; all++) {
    int64_t number;
    if (tb_whole_number(word, &number))
      numbers++;
    else if (*word.data == '<' && word.data[word.size - 1] == '>')
      tags++;
    else
      known += json_object_getn(reader->names, word.data, word.size) != NULL;
  }
  if (!all) return 0;
  const unsigned has = (tags ? TB_HAS_TAG : 0) | (known ? TB_HAS_WORD : 0);
  const unsigned single = numbers ? TB_NUMBER : TB_NAME;
  if (numbers + tags + (plain_names ? known : 0) == all) return has | (all > 1 ? TB_LIST : single);
  const bool is_fraction = memchr(text.data, '.', text.size) && read_decimal(text, &(double){0});
  const bool is_damaged = tags || 2 * numbers > all || is_fraction || tb_is_error_value(text);
  return has | (is_damaged ? TB_DAMAGED : TB_TEXT);
}

/* Byte-level BPE and SentencePiece spell a word's leading space as one of these marks. Plain text
 * has none, yet its words may all be in the vocabulary, as other tokens than a model would give. */
static void note_marks(tb_reader *reader, tb_span word, bool follows_space) {
  static const char *const marks[] = {"\u0120", "\u2581"};
  for (size_t i = 0; i < sizeof marks / sizeof *marks && !reader->has_marked_name; i++) {
    reader->has_marked_name = memmem(word.data, word.size, marks[i], strlen(marks[i]));
    if (!follows_space || reader->has_unmarked_name) continue;
    char marked[64];
    (void)snprintf(marked, sizeof marked, "%s%.*s", marks[i], TB_QUOTED(word));
    reader->has_unmarked_name = json_object_get(reader->names, marked);
  }
}

tombola_status tb_add_words(tb_reader *reader, tb_span text, bool all_names, tombola_error *error) {
  tb_span rest = all_names ? text : unbracketed(text);
  for (tb_span word = take_word(&rest, all_names); word.size; word = take_word(&rest, all_names)) {
    int64_t number;
    if (all_names) note_marks(reader, word, word.data > text.data);
    if (!all_names && tb_whole_number(word, &number))
      TB_TRY(tb_add_token(reader, number, error));
    else if (tb_is_error_value(word))
      return TB_INVALID(error, "'%.*s' is a spreadsheet's error, not a token; mend the formula",
                        TB_QUOTED(word));
    else if (!all_names && is_digit(*word.data))
      return TB_INVALID(error, "'%.*s' is not a token id in plain digits", TB_QUOTED(word));
    else
      TB_TRY(tb_add_named_token(reader, word, error));
  }
  return TOMBOLA_OK;
}
