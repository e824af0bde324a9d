/* NumPy's format: a magic string, a version, a header that is a Python dict, and the values. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/files/tensor.h"
#include "core/base/error.h"

enum { VERSION_AT = 6, LENGTH_AT = 8, WORD_SIZE = 24 };

typedef struct cursor {
  const uint8_t *at, *end;
} cursor;

static void skip_spaces(cursor *text) {
  while (text->at < text->end && isspace(*text->at)) text->at++;
}

static bool take(cursor *text, const char *word) {
  skip_spaces(text);
  const size_t length = strlen(word);
  if ((size_t)(text->end - text->at) < length || memcmp(text->at, word, length) != 0) return false;
  text->at += length;
  return true;
}

static bool take_string(cursor *text, char word[WORD_SIZE]) {
  if (!take(text, "'") && !take(text, "\"")) return false;
  const uint8_t *close = memchr(text->at, text->at[-1], (size_t)(text->end - text->at));
  if (!close || close - text->at >= WORD_SIZE) return false;
  memcpy(word, text->at, (size_t)(close - text->at));
  word[close - text->at] = '\0';
  text->at = close + 1;
  return true;
}

static bool take_number(cursor *text, uint64_t *number) {
  skip_spaces(text);
  const uint8_t *start = text->at;
  for (*number = 0; text->at < text->end && isdigit(*text->at); text->at++) {
    if (*number >= UINT64_MAX / 10) return false;
    *number = *number * 10 + (uint64_t)(*text->at - '0');
  }
  if (text->at == start) return false;
  take(text, "L"); /* Python 2 wrote long integers so. */
  return true;
}

static bool take_shape(cursor *text, tb_file_tensor *tensor) {
  if (!take(text, "(")) return false;
  for (tensor->axis_count = 0; !take(text, ")");) {
    if (tensor->axis_count == TB_MAX_AXES) return false;
    if (!take_number(text, &tensor->shape[tensor->axis_count++])) return false;
    if (!take(text, ",")) return take(text, ")");
  }
  return true;
}

static bool take_order(cursor *text, tb_file_tensor *tensor) {
  tensor->column_major = take(text, "True");
  return tensor->column_major || take(text, "False");
}

static void name_element(const char *code, tb_file_tensor *tensor) {
  char *name = tensor->element_name;
  const size_t size = sizeof tensor->element_name;
  if (*code == 'i' || *code == 'u') {
    (void)snprintf(name, size, "integers (%sint%lu)", *code == 'u' ? "u" : "",
                   8 * strtoul(code + 1, NULL, 10));
  } else if (*code == 'O') {
    (void)snprintf(name, size, "pickled Python objects");
  } else {
    (void)snprintf(name, size, "values of type '%s'", code);
  }
}

static bool take_element(cursor *text, tb_file_tensor *tensor) {
  /* NumPy has no bf16 of its own, and saves ml_dtypes' as two opaque bytes. */
  static const char *const codes[] = {[TB_ELEMENT_F16] = "f2",
                                      [TB_ELEMENT_BF16] = "V2",
                                      [TB_ELEMENT_F32] = "f4",
                                      [TB_ELEMENT_F64] = "f8"};
  char word[WORD_SIZE];
  if (!take_string(text, word)) return false;
  tensor->big_endian = word[0] == '>';
  const char *code = word + strspn(word, "<>|=");
  for (tb_file_element element = TB_ELEMENT_F16; element <= TB_ELEMENT_F64; element++) {
    if (!strcmp(code, codes[element])) tensor->element = element;
  }
  if ((*code == 'i' || *code == 'u') && code[1] && strchr("1248", code[1]) && !code[2])
    tensor->integer_size = (uint32_t)(code[1] - '0');
  tensor->is_signed = *code == 'i';
  name_element(code, tensor);
  return true;
}

static tombola_status parse_header(cursor text, tb_file_tensor *tensor, tombola_error *error) {
  static const struct {
    const char *key, *expected;
    bool (*take_value)(cursor *, tb_file_tensor *);
  } fields[] = {{"descr", "one plain type, such as '<f4'", take_element},
                {"fortran_order", "True or False", take_order},
                {"shape", "a tuple of up to 8 sizes", take_shape}};
  enum { FIELD_COUNT = sizeof fields / sizeof *fields };
  bool seen[FIELD_COUNT] = {false};
  if (!take(&text, "{")) return TB_INVALID(error, "the .npy header is not a dict");
  while (!take(&text, "}")) {
    char key[WORD_SIZE];
    if (!take_string(&text, key) || !take(&text, ":"))
      return TB_INVALID(error, "the .npy header is malformed");
    size_t field = 0;
    while (field < FIELD_COUNT && strcmp(key, fields[field].key) != 0) field++;
    if (field == FIELD_COUNT) return TB_INVALID(error, "the .npy header has a stray key '%s'", key);
    if (!fields[field].take_value(&text, tensor))
      return TB_INVALID(error, "the .npy header's '%s' is not %s", key, fields[field].expected);
    seen[field] = true;
    take(&text, ",");
  }
  for (size_t field = 0; field < FIELD_COUNT; field++) {
    if (!seen[field]) return TB_INVALID(error, "the .npy header lacks '%s'", fields[field].key);
  }
  return TOMBOLA_OK;
}

bool tb_is_npy(const tb_bytes *file) { return tb_bytes_start_with(file, "\x93NUMPY"); }

tombola_status tb_npy_read(const tb_bytes *file, tb_file_tensor *tensor, tombola_error *error) {
  static const char truncated[] = "the file is truncated: it ends inside its .npy header";
  if (file->size < LENGTH_AT + 4) return TB_INVALID(error, truncated);
  const unsigned version = file->data[VERSION_AT];
  if (version < 1 || version > 3) return TB_INVALID(error, "unknown .npy version %u", version);
  const size_t start = LENGTH_AT + (version == 1 ? 2 : 4);
  const size_t length = tb_little_endian(file->data + LENGTH_AT, start - LENGTH_AT);
  if (length > file->size - start) return TB_INVALID(error, truncated);
  *tensor =
      (tb_file_tensor){.data = file->data + start + length, .size = file->size - start - length};
  return parse_header((cursor){file->data + start, tensor->data}, tensor, error);
}
