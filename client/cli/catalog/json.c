/* A catalog in JSON, or in JSON Lines, which is just more values. */
#include <limits.h>
#include <math.h>
#include <string.h>

#include "client/cli/catalog/words.h"
#include "core/base/error.h"

static tb_span span_of(const json_t *string) {
  return (tb_span){json_string_value(string), json_string_length(string)};
}

static tb_span key_at(void *member) {
  return (tb_span){json_object_iter_key(member), json_object_iter_key_len(member)};
}

static bool is_whole(const json_t *value, int64_t *number) {
  const double real = json_real_value(value);
  if (json_is_real(value) && (!(fabs(real) < 0x1p53) || real != floor(real))) return false;
  *number = json_is_real(value) ? (int64_t)real : json_integer_value(value);
  return json_is_number(value);
}

/* ---- One item ------------------------------------------------------------------------------ */

static tombola_status add_element(tb_reader *reader, const json_t *element, tombola_error *error) {
  int64_t number;
  if (is_whole(element, &number)) return tb_add_token(reader, number, error);
  if (!json_is_string(element))
    return TB_INVALID(error, "a token must be a whole number or a name");
  if (!reader->names && tb_whole_number(span_of(element), &number))
    return tb_add_token(reader, number, error);
  return tb_add_named_token(reader, span_of(element), error);
}

static tombola_status add_text(tb_reader *reader, tb_span text, tombola_error *error) {
  const unsigned has = tb_form_of(reader, text, false) & (TB_HAS_WORD | TB_HAS_TAG);
  return tb_add_words(reader, text, has == TB_HAS_WORD, error);
}

static tombola_status add_sequence(tb_reader *reader, const json_t *tokens, tombola_error *error) {
  if (json_is_string(tokens)) return add_text(reader, span_of(tokens), error);
  if (!json_is_array(tokens))
    return TB_INVALID(error, "an item's tokens must be a list or a string; see --tokens");
  for (size_t i = 0; i < json_array_size(tokens); i++)
    TB_TRY(add_element(reader, json_array_get(tokens, i), error));
  return TOMBOLA_OK;
}

/* Sets *found to the one member with such a name, or NULL. */
static tombola_status find_member(json_t *record, bool (*is_named)(tb_span, const char *),
                                  const char *wanted, void **found, tombola_error *error) {
  *found = NULL;
  for (void *at = json_object_iter(record); at; at = json_object_iter_next(record, at)) {
    if (!is_named(key_at(at), wanted)) continue;
    if (*found)
      return TB_INVALID(error, "it has both \"%.*s\" and \"%.*s\"; choose with --id and --tokens",
                        TB_QUOTED(key_at(*found)), TB_QUOTED(key_at(at)));
    *found = at;
  }
  return TOMBOLA_OK;
}

static bool names_the_key(const char *flag) { return flag && !strcmp(flag, "key"); }

enum { ID_DIGITS = 24 };

static tombola_status read_id(const json_t *value, char digits[ID_DIGITS], tb_span *id,
                              tombola_error *error) {
  int64_t number;
  *id = span_of(value);
  if (is_whole(value, &number))
    *id = (tb_span){digits, (size_t)snprintf(digits, ID_DIGITS, "%lld", (long long)number)};
  return id->data ? TOMBOLA_OK : TB_INVALID(error, "an id must be a string or a whole number");
}

/* `key` is what the record is filed under, if anything. pandas files records under their row
 * numbers, so a key does not overrule an id inside. */
static tombola_status end_record(tb_reader *reader, json_t *record, tb_span key,
                                 tombola_error *error) {
  const char *wanted = reader->options->id;
  if (reader->wants_no_ids || (key.data && names_the_key(wanted)))
    return tb_end_item(reader, key, error);
  void *member;
  TB_TRY(find_member(record, tb_names_ids, wanted, &member, error));
  if (!member && (wanted || (!key.data && json_object_size(record) > 1)))
    return TB_INVALID(error, "it has no \"%.40s\"; name the key with --id, or give --id none",
                      wanted ? wanted : "id");
  if (!member) return tb_end_item(reader, key, error);
  char digits[ID_DIGITS];
  tb_span id;
  TB_TRY(read_id(json_object_iter_value(member), digits, &id, error));
  if (key.data && !wanted && strcmp(key.data, id.data) != 0)
    return TB_INVALID(error, "it has a second id; give --id %.*s, or --id key",
                      TB_QUOTED(key_at(member)));
  return tb_end_item(reader, id, error);
}

/* `value` is a sequence, or a record that has one. */
static tombola_status add_item(tb_reader *reader, json_t *value, tb_span key,
                               tombola_error *error) {
  const char *wanted = reader->options->tokens;
  if (!json_is_object(value)) {
    if (wanted || (reader->options->id && !(key.data && names_the_key(reader->options->id))))
      return TB_INVALID(error, "it is a bare sequence, with no key for --tokens or --id to name");
    TB_TRY(add_sequence(reader, value, error));
    return tb_end_item(reader, key, error);
  }
  void *tokens;
  TB_TRY(find_member(value, tb_names_tokens, wanted, &tokens, error));
  if (!tokens)
    return TB_INVALID(error, "it has no \"%.40s\"; name the key with --tokens",
                      wanted ? wanted : "tokens");
  TB_TRY(add_sequence(reader, json_object_iter_value(tokens), error));
  return end_record(reader, value, key, error);
}

/* `ids` is one id or a list of them, which all have the sequence that `key` spells. */
static tombola_status add_items_at(tb_reader *reader, tb_span key, const json_t *ids,
                                   tombola_error *error) {
  const bool is_list = json_is_array(ids);
  for (size_t i = 0; i < (is_list ? json_array_size(ids) : 1); i++) {
    char digits[ID_DIGITS];
    tb_span id;
    TB_TRY(add_text(reader, key, error));
    TB_TRY(read_id(is_list ? json_array_get(ids, i) : ids, digits, &id, error));
    TB_TRY(tb_end_item(reader, id, error));
  }
  return TOMBOLA_OK;
}

/* ---- What an object's keys are ------------------------------------------------------------- */

/* An index from sequences to their items, {"12,7,40": [101, 102]}, has the shape of a catalog. Most
 * of its keys are enough to tell, so that a bad one is an error and does not turn the file round.
 */
static tombola_status find_whether_keys_are_tokens(tb_reader *reader, json_t *items,
                                                   tombola_error *error) {
  size_t lists = 0, others = 0;
  bool values_could_be_tokens = true;
  for (void *at = json_object_iter(items); at; at = json_object_iter_next(items, at)) {
    const json_t *value = json_object_iter_value(at);
    if (json_is_object(value)) return TOMBOLA_OK;
    const unsigned form = tb_form_of(reader, key_at(at), false);
    lists += (form & TB_LIST) != 0;
    others += !(form & TB_TOKEN_LIKE);
    values_could_be_tokens &= !(form & TB_HAS_TAG) && json_is_number(json_array_get(value, 1));
  }
  const bool is_told = names_the_key(reader->options->tokens);
  reader->keys_are_tokens = is_told || 2 * lists > json_object_size(items) || (lists && !others);
  if (!reader->keys_are_tokens) return TOMBOLA_OK;
  if (!is_told && values_could_be_tokens)
    return TB_INVALID(error,
                      "its keys could be the tokens or the ids; give --tokens key, or --id key");
  strcpy(reader->catalog->reading, "tokens in the keys, ids in the values");
  return TOMBOLA_OK;
}

static bool names_a_level(tb_span key) {
  static const char words[] = " c code codes codebook l layer level semanticid sid t token ";
  char word[sizeof(tb_name)];
  (void)snprintf(word, sizeof word, " %s ", tb_name_of(key).letters);
  return strstr(words, word);
}

/* So has a table that is saved by columns, {"sku": [1, 2], "c0": [3, 4], "c1": [5, 6]}. A long one
 * gives itself away by its shape. In a short one a run of like keys is not enough, since items may
 * well be named "item_0" and "item_1". */
static bool is_by_columns(json_t *items) {
  enum { MOST_COLUMNS = 32 };
  const size_t keys = json_object_size(items);
  const size_t rows = json_array_size(json_object_iter_value(json_object_iter(items)));
  if (keys < 2 || keys > MOST_COLUMNS || !rows) return false;
  size_t unnumbered = 0;
  bool has_run = false, has_heading = false;
  for (void *at = json_object_iter(items), *next; at; at = next) {
    if (json_array_size(json_object_iter_value(at)) != rows) return false;
    next = json_object_iter_next(items, at);
    const bool is_in_run = next && tb_names_are_alike(key_at(at), key_at(next));
    has_run |= is_in_run;
    has_heading |= tb_names_ids(key_at(at), NULL) || (is_in_run && names_a_level(key_at(at)));
    unnumbered += tb_name_of(key_at(at)).number < 0;
  }
  return rows > MOST_COLUMNS || (has_run && (has_heading || (unnumbered && 2 * unnumbered < keys)));
}

/* ---- One value of the file ----------------------------------------------------------------- */

static tombola_status add_collection(tb_reader *reader, json_t *items, tombola_error *error) {
  if (json_object_size(items) && !names_the_key(reader->options->id)) {
    if (!reader->catalog->source.count && !reader->options->id)
      TB_TRY(find_whether_keys_are_tokens(reader, items, error));
    if (!reader->keys_are_tokens && is_by_columns(items))
      return TB_INVALID(error,
                        "its keys seem to be the headings of a table's columns; save it as CSV, "
                        "or give --id key if they are ids");
  }
  for (size_t i = 0; i < json_array_size(items); i++)
    TB_TRY(tb_locate(add_item(reader, json_array_get(items, i), (tb_span){0}, error), error,
                     "item %zu", i));
  for (void *at = json_object_iter(items); at; at = json_object_iter_next(items, at)) {
    json_t *value = json_object_iter_value(at);
    const tb_span key = key_at(at);
    TB_TRY(tb_locate(reader->keys_are_tokens ? add_items_at(reader, key, value, error)
                                             : add_item(reader, value, key, error),
                     error, "item \"%.*s\"", TB_QUOTED(key)));
  }
  return TOMBOLA_OK;
}

static bool holds_items(const tb_reader *reader, const json_t *list) {
  const json_t *first = json_array_get(list, 0);
  if (!json_is_string(first)) return json_is_array(first) || json_is_object(first);
  return !json_object_get(reader->names, json_string_value(first)) &&
         tb_form_of(reader, span_of(first), true) & TB_LIST;
}

static bool is_record(const tb_reader *reader, json_t *object) {
  for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
    if (tb_names_tokens(key_at(at), reader->options->tokens) ||
        (tb_names_ids(key_at(at), reader->options->id) &&
         !json_is_array(json_object_iter_value(at))))
      return true;
  return false;
}

static tombola_status add_value(tb_reader *reader, json_t *value, tombola_error *error) {
  json_t *wrapped = json_object_get(value, "items");
  if (json_is_object(wrapped) || holds_items(reader, wrapped))
    return add_collection(reader, wrapped, error);
  const bool is_collection =
      json_is_object(value) ? !is_record(reader, value) : holds_items(reader, value);
  return is_collection ? add_collection(reader, value, error)
                       : add_item(reader, value, (tb_span){0}, error);
}

static size_t line_at(const tb_reader *reader, const char *place) {
  size_t line = 1 + reader->options->skip;
  for (const char *at = reader->text.data; at < place; at++) line += *at == '\n';
  return line;
}

tombola_status tb_read_json(tb_reader *reader, tombola_error *error) {
  for (tb_span rest = tb_trimmed(reader->text); rest.size; rest = tb_trimmed(rest)) {
    tb_note_progress(reader, reader->text.size - rest.size, reader->text.size);
    json_error_t why;
    json_t *value = json_loadb(rest.data, rest.size < INT_MAX ? rest.size : INT_MAX,
                               JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &why);
    if (!value)
      return TB_INVALID(error, "line %zu: bad JSON: %s",
                        line_at(reader, rest.data + (why.position > 0 ? why.position - 1 : 0)),
                        why.text);
    const tombola_status status = add_value(reader, value, error);
    json_decref(value);
    const size_t size = (size_t)why.position;
    if (status && size == rest.size && rest.data == tb_trimmed(reader->text).data) return status;
    if (status) return tb_locate(status, error, "line %zu", line_at(reader, rest.data));
    rest = (tb_span){rest.data + size, rest.size - size};
  }
  return TOMBOLA_OK;
}
