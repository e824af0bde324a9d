#include "client/cli/setup/filter_file.h"

#include <string.h>

#include "client/cli/setup/id_list.h"
#include "client/cli/text/encoding.h"
#include "core/base/error.h"
#include "core/trie/file.h"

static tombola_status build_from_text(tb_span text, const tombola_trie *trie,
                                      tombola_filter **filter, tombola_error *error) {
  if (!text.size)
    return TB_INVALID(error, "the file is empty; to allow nothing, give it the heading id");
  tb_id_list list = {.trie = trie, .is_filter = true};
  tombola_status status = tb_id_list_parse(&list, text, error);
  const tombola_filter_source source = {sizeof source, list.count, list.ids, .boosts = list.boosts};
  if (!status) status = tombola_filter_build(trie, &source, filter, error);
  tb_id_list_free(&list);
  return status;
}

static bool could_be_filter(const tb_bytes *start) {
  return tb_bytes_start_with(start, tb_filter_format.magic) || tb_could_be_text(start);
}

static tombola_status read_filter(tb_bytes *bytes, const tombola_trie *trie,
                                  tombola_filter **filter, tombola_error *error) {
  if (!tb_bytes_start_with(bytes, tb_filter_format.magic)) {
    tb_span text;
    TB_TRY(tb_text_of(bytes, &text, error));
    return build_from_text(text, trie, filter, error);
  }
  tb_blob *blob;
  TB_TRY(tb_blob_from_bytes(&tb_filter_format, bytes->data, bytes->size, &blob, error));
  *filter = (tombola_filter *)blob;
  if (!strcmp(tombola_filter_describe(*filter)->trie, tombola_trie_describe(trie)->hash))
    return TOMBOLA_OK;
  return TB_INVALID(error, "it was made for another trie; make it again from its ids");
}

tb_exit tb_read_filter(const char *path, const tombola_trie *trie, tombola_filter **filter) {
  tb_bytes bytes;
  tombola_error error;
  const bool failed = tb_bytes_open_any(path, could_be_filter, &bytes, &error) ||
                      read_filter(&bytes, trie, filter, &error);
  tb_bytes_close(&bytes);
  return failed ? TB_FAILED("%s: %s", path, error.message) : TB_EXIT_OK;
}
