/* The ids of some items, from flags and from text files: bare lines, or a table with a column of
 * ids. An id may hold blanks, commas and quotes, so the trie's own ids settle how a line is read.
 */
#ifndef TOMBOLA_CLIENT_CLI_SETUP_ID_LIST_H
#define TOMBOLA_CLIENT_CLI_SETUP_ID_LIST_H

#include "client/cli/flags/arguments.h"
#include "client/cli/text/utf8.h"
#include "core/base/arena.h"

/* Starts zeroed but for its first two fields. Free it whether or not reading succeeds. */
typedef struct tb_id_list {
  const tombola_trie *trie;
  bool is_filter; /* so an id may have a boost, and one that the trie lacks is an error */
  const char **ids;
  float *boosts;
  size_t count, id_capacity, boost_capacity;
  tb_arena text;
} tb_id_list;

tombola_status tb_id_list_parse(tb_id_list *list, tb_span text, tombola_error *error);
tb_exit tb_id_list_read(const tb_texts *ids, const tb_texts *files, tb_id_list *list);
void tb_id_list_free(tb_id_list *list);

static inline tombola_items tb_id_list_items(const tb_id_list *list) {
  return (tombola_items){list->ids, list->count};
}

#endif
