#include "client/cli/catalog/catalog_file.h"

#include <string.h>
#include <strings.h>

#include "client/cli/catalog/lines.h"
#include "client/cli/catalog/words.h"
#include "client/cli/files/tensor.h"
#include "client/cli/text/encoding.h"
#include "client/cli/text/tokenizer.h"
#include "core/base/error.h"

static bool could_be_a_catalog(const tb_bytes *start) {
  return tb_is_npy(start) || tb_could_be_text(start);
}

static tombola_status refuse_other_formats(const tb_bytes *bytes, tombola_error *error) {
  static const struct {
    const char *start, *advice;
  } others[] = {
      {"\x89TBTRIE", "it is a trie already"},
      {"PK\x03\x04", "it is a zip archive (.xlsx or .npz); save it as CSV, or with numpy.save"},
      {"PAR1", "it is Parquet; save it as CSV or JSON Lines"},
  };
  for (size_t i = 0; i < sizeof others / sizeof *others; i++)
    if (tb_bytes_start_with(bytes, others[i].start))
      return TB_INVALID(error, "%s", others[i].advice);
  return TOMBOLA_OK;
}

static bool is_json(const char *path, const tb_reader *reader) {
  const char *dot = strrchr(path, '.'), *extension = dot ? dot : "";
  if (reader->options->delimiter || reader->options->header || !strcasecmp(extension, ".csv") ||
      !strcasecmp(extension, ".tsv"))
    return false;
  if (!strncasecmp(extension, ".json", 5) || !strcasecmp(extension, ".ndjson")) return true;
  const tb_span text = tb_trimmed(reader->text);
  return text.size && (*text.data == '{' || *text.data == '[');
}

static tombola_status read_items(const char *path, tb_reader *reader, tombola_error *error) {
  const tb_catalog_options *options = reader->options;
  for (size_t i = 0; i < options->vocab_count; i++)
    TB_TRY(tb_locate(tb_token_names_add(options->vocab[i], &reader->names, error), error,
                     "--vocab %s", options->vocab[i]));
  tb_bytes *bytes = &reader->catalog->bytes;
  TB_TRY(tb_bytes_open(path, could_be_a_catalog, bytes, error));
  if (tb_is_npy(bytes)) return tb_read_array(reader, error);
  TB_TRY(refuse_other_formats(bytes, error));
  tb_lines lines = {0};
  TB_TRY(tb_text_of(bytes, &lines.rest, error));
  tb_skip_lines(&lines, options->skip);
  reader->text = lines.rest;
  return is_json(path, reader) ? tb_read_json(reader, error) : tb_read_table(reader, error);
}

/* JSON Lines such as {"path": [1, 2]}, or a last column that is all "NA", would pass for ids. */
static bool has_one_id(const tb_catalog_file *catalog) {
  for (size_t i = 1; catalog->ids && i < catalog->source.count; i++)
    if (strcmp(catalog->ids[i], catalog->ids[0]) != 0) return false;
  return catalog->ids && catalog->source.count > 1;
}

tombola_status tb_catalog_file_open(const char *path, const tb_catalog_options *options,
                                    tb_catalog_file *catalog, tombola_error *error) {
  *catalog = (tb_catalog_file){.source = TOMBOLA_TRIE_SOURCE_INIT};
  tb_catalog_options own = *options;
  tb_reader reader = {&own, own.id && !strcmp(own.id, "none"), .catalog = catalog};
  if (reader.wants_no_ids) own.id = NULL;
  const tombola_status status = read_items(path, &reader, error);
  json_decref(reader.names);
  TB_TRY(status);
  if (!catalog->source.count) return TB_INVALID(error, "the file has no items");
  catalog->may_be_plain_text = reader.has_unmarked_name && !reader.has_marked_name;
  if (catalog->may_be_plain_text)
    return TB_INVALID(error,
                      "its words lack the vocabulary's mark for a space, so they seem to be plain "
                      "text; if they are token names, write them as JSON lists");
  if (!options->id && !reader.keys_are_tokens && has_one_id(catalog))
    return TB_INVALID(error,
                      "every item has the id \"%.40s\"; give --tokens, or --id if that is so",
                      catalog->ids[0]);
  if (catalog->source.tokens) return TOMBOLA_OK; /* they are used where they lie */

  /* The build needs the room. */
  tb_bytes_close(&catalog->bytes);
  if (catalog->source.length) {
    tb_free(catalog->starts);
    catalog->starts = NULL;
  }
  catalog->source.tokens = catalog->tokens;
  catalog->source.starts = catalog->starts;
  catalog->source.ids = catalog->ids;
  return TOMBOLA_OK;
}

void tb_catalog_file_close(tb_catalog_file *catalog) {
  tb_bytes_close(&catalog->bytes);
  tb_free(catalog->tokens);
  tb_free(catalog->starts);
  tb_free((void *)catalog->ids);
  tb_arena_free(&catalog->id_text);
  *catalog = (tb_catalog_file){0};
}
