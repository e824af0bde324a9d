/* Listing a trie's items, and looking one up. */
#include "core/trie/item_ids.h"

bool tombola_trie_item_at(const tombola_trie *trie, uint64_t index, tombola_trie_item *item) {
  if (index >= trie->header.entries) return false;
  const uint32_t entry = (uint32_t)index;
  tb_write_entry_id(trie, entry, item->id);
  item->length = tb_write_entry_tokens(trie, entry, item->tokens);
  return true;
}

/* The entries whose tokens are exactly these. */
static tb_item_range entries_of(const tombola_trie *trie, tombola_tokens tokens) {
  uint64_t node = 0;
  for (size_t i = 0; i < tokens.count && node != TOMBOLA_NO_NODE; i++)
    node = tb_node_next(trie, node, tokens.ids[i]);
  const bool is_item = node != TOMBOLA_NO_NODE && tb_node_is_leaf(trie, node);
  return is_item ? tb_node_entries(trie, node) : (tb_item_range){0};
}

bool tombola_trie_contains(const tombola_trie *trie, const char *id, const tombola_tokens *tokens) {
  const tb_item_range entries =
      tokens ? entries_of(trie, *tokens) : (tb_item_range){0, trie->header.entries};
  if (!id) return entries.count;
  const tb_item_range places = tb_find_id(trie, id);
  for (uint32_t i = 0; i < places.count; i++) {
    const uint64_t entry = tb_packed_get(&trie->id_entries, places.first + i);
    if (entry >= entries.first && entry - entries.first < entries.count) return true;
  }
  return false;
}
