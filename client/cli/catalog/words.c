#include "client/cli/catalog/words.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"

#define NO_BREAK_SPACE "\xC2\xA0"

static bool is_space(char letter) {
  return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n';
}

static bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

static tb_span after(tb_span text, size_t count) {
  return (tb_span){text.data + count, text.size - count};
}

static bool is_no_break_space(const char *at) { return !memcmp(at, NO_BREAK_SPACE, 2); }

tb_span tb_trimmed(tb_span text) {
  while (text.size) {
    if (is_space(*text.data))
      text = after(text, 1);
    else if (is_space(text.data[text.size - 1]))
      text.size--;
    else if (text.size > 1 && is_no_break_space(text.data))
      text = after(text, 2);
    else if (text.size > 1 && is_no_break_space(text.data + text.size - 2))
      text.size -= 2;
    else
      break;
  }
  return text;
}

static bool whole_decimal(tb_span text, int64_t *number) {
  char copy[40] = {0}, *end;
  if (text.size >= sizeof copy) return false;
  memcpy(copy, text.data, text.size);
  const char *point = strchr(copy, '.');
  if (strspn(copy, "0123456789.eE+-") != text.size || (point && !strcmp(point, ".000")))
    return false;
  const double value = strtod(copy, &end);
  if (*end || !(fabs(value) < 0x1p53) || value != floor(value)) return false;
  *number = (int64_t)value;
  return true;
}

bool tb_whole_number(tb_span text, int64_t *number) {
  const size_t sign = text.size && (*text.data == '-' || *text.data == '+');
  size_t at = sign;
  int64_t value = 0;
  for (; at < text.size && at < 18 && is_digit(text.data[at]); at++)
    value = value * 10 + (text.data[at] - '0');
  if (at == sign) return false;
  *number = *text.data == '-' ? -value : value;
  return at == text.size || whole_decimal(text, number);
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

tb_word_counts tb_count_words(const tb_reader *reader, tb_span text) {
  tb_word_counts counts = {0};
  tb_span rest = unbracketed(text);
  for (tb_span word = take_word(&rest, false); word.size; word = take_word(&rest, false)) {
    int64_t number;
    counts.all++;
    if (tb_whole_number(word, &number))
      counts.numbers++;
    else if (*word.data == '<' && word.data[word.size - 1] == '>')
      counts.tags++;
    else
      counts.known += json_object_getn(reader->names, word.data, word.size) != NULL;
  }
  return counts;
}

tombola_status tb_add_words(tb_reader *reader, tb_span text, bool all_names, tombola_error *error) {
  tb_span rest = all_names ? text : unbracketed(text);
  for (tb_span word = take_word(&rest, all_names); word.size; word = take_word(&rest, all_names)) {
    int64_t number;
    if (!all_names && tb_whole_number(word, &number))
      TB_TRY(tb_add_token(reader, number, error));
    else if (!all_names && is_digit(*word.data))
      return TB_INVALID(error, "'%.*s' is not a token id in plain digits", TB_QUOTED(word));
    else
      TB_TRY(tb_add_named_token(reader, word, error));
  }
  return TOMBOLA_OK;
}
