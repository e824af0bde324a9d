/* The ids of some items, from flags and from files that have one on each line. */
#ifndef TOMBOLA_CLIENT_CLI_SETUP_ID_LIST_H
#define TOMBOLA_CLIENT_CLI_SETUP_ID_LIST_H

#include "client/cli/flags/arguments.h"

/* Starts zeroed. */
typedef struct tb_id_list {
  char **ids;
  size_t count, capacity;
} tb_id_list;

/* Free the list whether or not this succeeds. */
tb_exit tb_id_list_read(const tb_texts *ids, const tb_texts *files, tb_id_list *list);
void tb_id_list_free(tb_id_list *list);

static inline tombola_items tb_id_list_items(const tb_id_list *list) {
  return (tombola_items){(const char *const *)list->ids, list->count};
}

#endif
