#include "client/cli/catalog/reader.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "core/base/error.h"
#include "core/base/utf8.h"

void tb_note_progress(const tb_reader *reader, size_t done, size_t whole) {
  const tb_catalog_options *options = reader->options;
  if (options->progress && reader->catalog->source.count % (1 << 16) == 0)
    options->progress(options->progress_context, (double)done / (double)whole);
}

/* ---- Tokens and items ---------------------------------------------------------------------- */

static bool is_padding(const tb_catalog_options *options, int64_t token) {
  return options->has_pad_token && token == options->pad_token;
}

tombola_status tb_add_token(tb_reader *reader, int64_t token, tombola_error *error) {
  tb_catalog_file *catalog = reader->catalog;
  if ((token < 0 || token >= TOMBOLA_MAX_VOCAB_SIZE) && !is_padding(reader->options, token))
    return TB_INVALID(error, "token %" PRId64 " is not from 0 to %d%s", token,
                      TOMBOLA_MAX_VOCAB_SIZE - 1,
                      token < 0 ? "; if it pads short items, give it as --pad-token" : "");
  if (!TB_RESERVE(catalog->tokens, catalog->token_capacity, catalog->token_count + 1))
    return TB_NO_MEMORY(error);
  catalog->tokens[catalog->token_count++] = (int32_t)token;
  return TOMBOLA_OK;
}

tombola_status tb_add_named_token(tb_reader *reader, tb_span name, tombola_error *error) {
  /* Among token ids, a word such as "NA" is a bad cell, and a vocabulary would not help. */
  const bool may_be_a_name = !reader->catalog->token_count || *name.data == '<';
  const json_t *id = json_object_getn(reader->names, name.data, name.size);
  if (!id && *name.data != '<' && (reader->names || may_be_a_name))
    reader->catalog->may_be_plain_text = true;
  if (!reader->names)
    return TB_INVALID(error, "'%.*s' is no token id%s", TB_QUOTED(name),
                      may_be_a_name ? "; token names need --vocab" : "");
  reader->catalog->has_names = true;
  if (!id) return TB_INVALID(error, "the vocabulary has no token '%.*s'", TB_QUOTED(name));
  return tb_add_token(reader, json_integer_value(id), error);
}

static tombola_status keep_id(tb_catalog_file *catalog, tb_span id, tombola_error *error) {
  if (!id.size) return TB_INVALID(error, "the item's id is empty");
  if (id.size > TOMBOLA_MAX_ITEM_ID)
    return TB_INVALID(error, "the item's id is over %d bytes", TOMBOLA_MAX_ITEM_ID);
  char *copy = TB_ARENA_NEW(&catalog->id_text, char, id.size + 1);
  if (!copy || !TB_RESERVE(catalog->ids, catalog->id_capacity, catalog->source.count + 1))
    return TB_NO_MEMORY(error);
  *(char *)mempcpy(copy, id.data, id.size) = '\0';
  catalog->ids[catalog->source.count] = copy;
  if (tb_is_utf8(copy)) return TOMBOLA_OK;
  return TB_INVALID(error, "the item's id is not UTF-8; save the file as UTF-8");
}

tombola_status tb_end_item(tb_reader *reader, tb_span id, tombola_error *error) {
  tb_catalog_file *catalog = reader->catalog;
  const size_t count = catalog->source.count;
  const bool has_id = id.data && !reader->wants_no_ids;
  if (count && has_id != (catalog->ids != NULL))
    return TB_INVALID(error, "this item has %s id, unlike those before it", has_id ? "an" : "no");
  if (!TB_RESERVE(catalog->starts, catalog->start_capacity, count + 2)) return TB_NO_MEMORY(error);
  catalog->starts[0] = 0;

  const size_t start = catalog->starts[count];
  while (catalog->token_count > start &&
         is_padding(reader->options, catalog->tokens[catalog->token_count - 1]))
    catalog->token_count--;
  const size_t length = catalog->token_count - start;
  if (!length) return TB_INVALID(error, "the item has no tokens");
  if (length > TOMBOLA_MAX_ITEM_LENGTH)
    return TB_INVALID(error, "the item has over %d tokens", TOMBOLA_MAX_ITEM_LENGTH);
  if (has_id) TB_TRY(keep_id(catalog, id, error));
  catalog->source.length = !count || length == catalog->source.length ? (uint32_t)length : 0;
  catalog->starts[++catalog->source.count] = catalog->token_count;
  return TOMBOLA_OK;
}

/* ---- Names of columns and keys ------------------------------------------------------------- */

tb_name tb_name_of(tb_span text) {
  tb_name name = {.number = -1};
  for (size_t i = 0, size = 0; i < text.size && size + 1 < sizeof name.letters; i++) {
    const uint8_t letter = (uint8_t)text.data[i];
    if (isalpha(letter) || letter & 0x80) name.letters[size++] = (char)tolower(letter);
    if (isdigit(letter) && name.number < INT32_MAX)
      name.number = (name.number < 0 ? 0 : 10 * name.number) + letter - '0';
  }
  return name;
}

bool tb_names_are_alike(tb_span one, tb_span other) {
  const tb_name first = tb_name_of(one), second = tb_name_of(other);
  return first.number >= 0 && second.number >= 0 && !strcmp(first.letters, second.letters);
}

static bool is_among(tb_span text, const char *wanted, const char *const *usual) {
  const tb_name name = tb_name_of(text), other = tb_name_of(tb_span_of(wanted ? wanted : ""));
  if (wanted) return name.number == other.number && !strcmp(name.letters, other.letters);
  while (*usual && strcmp(name.letters, *usual) != 0) usual++;
  return *usual && name.number < 0;
}

bool tb_names_tokens(tb_span name, const char *wanted) {
  static const char *const usual[] = {"tokens",      "tokenids",   "inputids", "sequence", "sid",
                                      "semanticids", "semanticid", "codes",    NULL};
  return is_among(name, wanted, usual);
}

bool tb_names_ids(tb_span name, const char *wanted) {
  static const char *const usual[] = {"id",  "itemid",   "item",      "itemnumber",
                                      "key", "entityid", "productid", NULL};
  return is_among(name, wanted, usual);
}
