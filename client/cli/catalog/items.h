/* The options for reading a catalog, and the items that the reader of each format fills in. */
#ifndef TOMBOLA_CLIENT_CLI_CATALOG_ITEMS_H
#define TOMBOLA_CLIENT_CLI_CATALOG_ITEMS_H

#include "client/cli/files/bytes.h"
#include "core/base/arena.h"
#include "tombola/trie.h"

enum { TB_MAX_VOCAB_FILES = 8 };

/* Zeroed, it leaves everything to what the file looks like. */
typedef struct tb_catalog_options {
  const char *vocab[TB_MAX_VOCAB_FILES];
  size_t vocab_count;
  const char *tokens, *id; /* columns or keys */
  const char *delimiter;
  enum { TB_HEADER_AUTO, TB_HEADER_YES, TB_HEADER_NO } header;
  uint64_t skip; /* lines */
  bool has_pad_token;
  int32_t pad_token;

  void (*progress)(void *context, double done);
  void *progress_context;
} tb_catalog_options;

typedef struct tb_catalog_file {
  tombola_trie_source source; /* points into what follows */
  char reading[200];          /* for people: how a table or an index was taken; else empty */
  bool has_names;             /* so the vocabulary was used */
  bool may_be_plain_text;     /* which would explain a failure */

  tb_bytes bytes;
  int32_t *tokens;
  uint64_t *starts;
  const char **ids;
  size_t token_count, token_capacity, start_capacity, id_capacity;
  tb_arena id_text;
} tb_catalog_file;

#endif
