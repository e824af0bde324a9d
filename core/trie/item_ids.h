/* From a trie's entries to the ids of their items, and back. */
#ifndef TOMBOLA_CORE_TRIE_ITEM_IDS_H
#define TOMBOLA_CORE_TRIE_ITEM_IDS_H

#include "core/trie/node.h"

/* NULL if memory runs out. */
const char *tb_entry_id(const tombola_trie *trie, uint32_t entry, tb_arena *arena);
void tb_write_entry_id(const tombola_trie *trie, uint32_t entry, char out[TOMBOLA_MAX_ITEM_ID + 1]);

/* Where in `id_entries` the entries with this id are; none if the trie lacks it. */
tb_item_range tb_find_id(const tombola_trie *trie, const char *id);

/* The number that `id` spells in plain decimal, with no leading zero, or else UINT64_MAX. */
uint64_t tb_id_as_number(const char *id);

#endif
