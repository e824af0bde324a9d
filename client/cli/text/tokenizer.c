#include "client/cli/text/tokenizer.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/text/encoding.h"
#include "client/cli/text/spelling.h"
#include "core/base/error.h"

/* jansson refuses NUL in a key, and some SentencePiece vocabularies have it. So it is parsed as a
 * noncharacter, which Unicode reserves for such use, and turned back afterwards. */
#define NUL_ESCAPE "\\u0000"
#define STAND_IN_ESCAPE "\\uFDD0"
#define STAND_IN "\xEF\xB7\x90"

static void hide_nuls(char *text, size_t size) {
  for (size_t i = 0; i < size; i++) {
    if (text[i] != '\\') continue;
    if (tb_starts_with((tb_span){text + i, size - i}, NUL_ESCAPE)) {
      memcpy(text + i, STAND_IN_ESCAPE, sizeof STAND_IN_ESCAPE - 1);
    }
    i++;
  }
}

static size_t restore_nuls(char *bytes, size_t size) {
  size_t kept = 0;
  for (size_t i = 0; i < size; i++) {
    const bool is_nul = tb_starts_with((tb_span){bytes + i, size - i}, STAND_IN);
    bytes[kept++] = *(is_nul ? "" : bytes + i);
    if (is_nul) i += strlen(STAND_IN) - 1;
  }
  return kept;
}

static bool starts_an_object(tb_span text) {
  size_t at = 0;
  while (at < text.size && strchr(" \t\r\n", text.data[at])) at++;
  return at < text.size && text.data[at] == '{';
}

static bool could_be_an_object(const tb_bytes *start) {
  return tb_could_be_text(start) && memchr(start->data, '{', start->size);
}

static tombola_status parse(tb_bytes *file, json_t **root, tombola_error *error) {
  tb_span whole;
  TB_TRY(tb_text_of(file, &whole, error));
  if (!starts_an_object(whole))
    return TB_INVALID(error, "not a tokenizer.json or vocab.json: it is no JSON object");
  char *text = strndup(whole.data, whole.size);
  if (!text) return TB_NO_MEMORY(error);
  hide_nuls(text, whole.size);
  json_error_t why;
  *root = json_loadb(text, whole.size, 0, &why);
  free(text);
  if (*root) return TOMBOLA_OK;
  return TB_INVALID(error, "bad JSON at line %d, column %d: %s", why.line, why.column, why.text);
}

static tb_span span_of(const json_t *string) {
  return (tb_span){json_string_value(string), json_string_length(string)};
}

static bool is_of_type(const json_t *stage, const char *type) {
  const char *own = json_string_value(json_object_get(stage, "type"));
  return own && !strcmp(own, type);
}

/* A stage of the pipeline is one step, or a sequence of them under the key `steps`. */
static bool has_step(const json_t *stage, const char *steps, const char *type) {
  const json_t *list = json_object_get(stage, steps);
  for (size_t i = 0; i < json_array_size(list); i++) {
    if (is_of_type(json_array_get(list, i), type)) return true;
  }
  return is_of_type(stage, type);
}

/* Guesses how a bare vocabulary is spelt. Either kind may hold a few entries that look like the
 * other's, so the majority decides. */
static tb_spelling spelling_of_entries(json_t *vocab) {
  if (!json_is_object(vocab)) return TB_SPELLING_SENTENCEPIECE;
  long lead = 0;
  for (void *at = json_object_iter(vocab); at; at = json_object_iter_next(vocab, at)) {
    const tb_span piece = tb_span_of(json_object_iter_key(at));
    lead += tb_starts_with(piece, TB_BYTE_LEVEL_SPACE);
    lead -= tb_starts_with(piece, TB_SENTENCEPIECE_SPACE) || tb_is_byte_piece(piece);
  }
  return lead >= 0 ? TB_SPELLING_BYTE_LEVEL : TB_SPELLING_SENTENCEPIECE;
}

static tb_spelling spelling_of_pipeline(const json_t *root, const json_t *model) {
  const json_t *decoder = json_object_get(root, "decoder");
  if (has_step(decoder, "decoders", "ByteLevel") ||
      has_step(json_object_get(root, "pre_tokenizer"), "pretokenizers", "ByteLevel"))
    return TB_SPELLING_BYTE_LEVEL;
  if (is_of_type(decoder, "WordPiece") || is_of_type(model, "WordPiece"))
    return TB_SPELLING_WORDPIECE;
  if (json_is_object(decoder)) return TB_SPELLING_SENTENCEPIECE;
  return spelling_of_entries(json_object_get(model, "vocab"));
}

static tombola_status put(tb_tokenizer *tokenizer, size_t id, tb_span piece, tb_spelling spelling,
                          tombola_error *error) {
  if (!piece.data) return TB_INVALID(error, "token %zu has no text", id);
  if (tokenizer->names &&
      json_object_setn_new(tokenizer->names, piece.data, piece.size, json_integer((json_int_t)id)))
    return TB_NO_MEMORY(error);
  if (!TB_RESERVE(tokenizer->tokens, tokenizer->capacity, id + 1)) return TB_NO_MEMORY(error);
  while (tokenizer->count <= id) tokenizer->tokens[tokenizer->count++] = (tb_span){0};
  char *bytes = TB_ARENA_NEW(&tokenizer->storage, char, piece.size + 1);
  if (!bytes) return TB_NO_MEMORY(error);
  tokenizer->tokens[id] = (tb_span){bytes, restore_nuls(bytes, tb_unspell(spelling, piece, bytes))};
  return TOMBOLA_OK;
}

static tombola_status put_numbered(tb_tokenizer *tokenizer, const json_t *id, tb_span piece,
                                   tb_spelling spelling, tombola_error *error) {
  const double value = json_is_number(id) ? json_number_value(id) : -1;
  if (value < 0 || value >= TOMBOLA_MAX_VOCAB_SIZE || value != (double)(size_t)value)
    return TB_INVALID(error,
                      "not a tokenizer.json or vocab.json: \"%.60s\" has no token id from 0 to %d",
                      piece.data ? piece.data : "", TOMBOLA_MAX_VOCAB_SIZE - 1);
  return put(tokenizer, (size_t)value, piece, spelling, error);
}

/* BPE and WordPiece map each piece to its id. Unigram lists [piece, score] in the order of ids. */
static tombola_status put_vocab(tb_tokenizer *tokenizer, json_t *vocab, tb_spelling spelling,
                                tombola_error *error) {
  for (void *at = json_object_iter(vocab); at; at = json_object_iter_next(vocab, at)) {
    const tb_span piece = tb_span_of(json_object_iter_key(at));
    TB_TRY(put_numbered(tokenizer, json_object_iter_value(at), piece, spelling, error));
  }
  for (size_t id = 0; id < json_array_size(vocab); id++) {
    const tb_span piece = span_of(json_array_get(json_array_get(vocab, id), 0));
    TB_TRY(put(tokenizer, id, piece, spelling, error));
  }
  return tokenizer->count ? TOMBOLA_OK : TB_INVALID(error, "the file has no vocabulary");
}

static tombola_status load(json_t *root, tb_tokenizer *tokenizer, tombola_error *error) {
  /* In a vocab.json, "model" is a token like any other. */
  const json_t *model = json_object_get(root, "model");
  if (!json_is_object(model)) return put_vocab(tokenizer, root, spelling_of_entries(root), error);

  tb_spelling spelling = spelling_of_pipeline(root, model);
  TB_TRY(put_vocab(tokenizer, json_object_get(model, "vocab"), spelling, error));
  if (spelling == TB_SPELLING_BYTE_LEVEL) spelling = TB_SPELLING_LITERAL;
  const json_t *added = json_object_get(root, "added_tokens");
  for (size_t i = 0; i < json_array_size(added); i++) {
    const json_t *token = json_array_get(added, i);
    TB_TRY(put_numbered(tokenizer, json_object_get(token, "id"),
                        span_of(json_object_get(token, "content")), spelling, error));
  }
  return TOMBOLA_OK;
}

static tombola_status read_file(const char *path, tb_tokenizer *tokenizer, tombola_error *error) {
  tb_bytes file;
  TB_TRY(tb_bytes_open(path, could_be_an_object, &file, error));
  json_t *root = NULL;
  tombola_status status = parse(&file, &root, error);
  tb_bytes_close(&file);
  if (!status) status = load(root, tokenizer, error);
  json_decref(root);
  if (status) tb_tokenizer_close(tokenizer);
  return status;
}

tombola_status tb_tokenizer_open(const char *path, tb_tokenizer *tokenizer, tombola_error *error) {
  *tokenizer = (tb_tokenizer){0};
  return read_file(path, tokenizer, error);
}

static tombola_status merge_names(json_t *names, json_t *added, tombola_error *error) {
  for (void *at = json_object_iter(added); at; at = json_object_iter_next(added, at)) {
    const json_t *earlier = json_object_get(names, json_object_iter_key(at));
    if (earlier && !json_equal(earlier, json_object_iter_value(at))) {
      return TB_INVALID(error, "'%.60s' has another id in an earlier file; give one model's files",
                        json_object_iter_key(at));
    }
  }
  return json_object_update(names, added) ? TB_NO_MEMORY(error) : TOMBOLA_OK;
}

tombola_status tb_token_names_add(const char *path, json_t **names, tombola_error *error) {
  json_t *added = json_object();
  if (!added) return TB_NO_MEMORY(error);
  tb_tokenizer tokenizer = {.names = added};
  tombola_status status = read_file(path, &tokenizer, error);
  tb_tokenizer_close(&tokenizer);
  if (!status && *names) status = merge_names(*names, added, error);
  if (!*names) *names = json_incref(added);
  json_decref(added);
  return status;
}

void tb_tokenizer_close(tb_tokenizer *tokenizer) {
  tb_free(tokenizer->tokens);
  tb_arena_free(&tokenizer->storage);
  *tokenizer = (tb_tokenizer){0};
}

tb_span tb_token_bytes(const tb_tokenizer *tokenizer, int32_t token) {
  return (size_t)token < tokenizer->count ? tokenizer->tokens[token] : (tb_span){0};
}
