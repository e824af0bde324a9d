/* What the readers of all formats share: adding tokens and items to a catalog. */
#ifndef TOMBOLA_CLIENT_CLI_CATALOG_READER_H
#define TOMBOLA_CLIENT_CLI_CATALOG_READER_H

#include <jansson.h>

#include "client/cli/catalog/items.h"
#include "client/cli/text/utf8.h"

typedef struct tb_reader {
  const tb_catalog_options *options;
  bool wants_no_ids; /* --id none was given, and `options` has no id */
  tb_catalog_file *catalog;
  json_t *names;        /* token names to ids; NULL without a vocabulary */
  tb_span text;         /* of a text file, as UTF-8, after the lines that are skipped */
  bool keys_are_tokens; /* it is JSON that maps sequences to their items */
  /* Some name starts with the vocabulary's mark for a space; some name that follows a space does
   * not, though the vocabulary has it with that mark too. */
  bool has_marked_name, has_unmarked_name;
} tb_reader;

tombola_status tb_read_array(tb_reader *reader, tombola_error *error);
tombola_status tb_read_json(tb_reader *reader, tombola_error *error);
tombola_status tb_read_table(tb_reader *reader, tombola_error *error);

/* These add to the item that is being read. */
tombola_status tb_add_token(tb_reader *reader, int64_t token, tombola_error *error);
tombola_status tb_add_named_token(tb_reader *reader, tb_span name, tombola_error *error);

/* id.data is NULL for an item that has none. */
tombola_status tb_end_item(tb_reader *reader, tb_span id, tombola_error *error);

/* Now and then, reports that so much of the file is read. */
void tb_note_progress(const tb_reader *reader, size_t done, size_t whole);

/* A heading or a key without its case, spaces and punctuation: "Level 2" is "level" and 2. */
typedef struct tb_name {
  char letters[128];
  long number; /* -1 if it has no digit */
} tb_name;
tb_name tb_name_of(tb_span text);

/* Whether two names differ only in their numbers, as c0 and c1 do. */
bool tb_names_are_alike(tb_span one, tb_span other);

/* Whether a name is `wanted`, or if that is NULL a usual one for its purpose. */
bool tb_names_tokens(tb_span name, const char *wanted);
bool tb_names_ids(tb_span name, const char *wanted);

/* A span as the arguments of "%.*s", cut short for a message. */
#define TB_QUOTED(span) (int)((span).size < 40 ? (span).size : 40), (span).data

#endif
