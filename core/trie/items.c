/* Listing a trie's items, and looking one up. */
#include "core/trie/item_ids.h"

bool tombola_trie_item_at(const tombola_trie *trie, uint64_t index, tombola_trie_item *item) {
  if (index >= trie->header.rows) return false;
  const uint32_t row = (uint32_t)index;
  tb_write_row_id(trie, row, item->id);
  item->length = 0;
  for (int32_t token; (token = tb_row_token(trie, row, item->length)) >= 0;)
    item->tokens[item->length++] = token;
  return true;
}

/* The rows whose tokens are exactly these. */
static tb_item_range rows_of(const tombola_trie *trie, tombola_tokens tokens) {
  uint64_t node = 0;
  for (size_t i = 0; i < tokens.count && node != TOMBOLA_NO_NODE; i++)
    node = tb_node_next(trie, node, tokens.ids[i]);
  const bool is_item = node != TOMBOLA_NO_NODE && tb_node_is_leaf(trie, node);
  return is_item ? tb_node_rows(trie, node) : (tb_item_range){0};
}

bool tombola_trie_contains(const tombola_trie *trie, const char *id, const tombola_tokens *tokens) {
  const tb_item_range rows =
      tokens ? rows_of(trie, *tokens) : (tb_item_range){0, trie->header.rows};
  if (!id) return rows.count;
  const tb_item_range places = tb_find_id(trie, id);
  for (uint32_t i = 0; i < places.count; i++) {
    const uint64_t row = tb_packed_get(&trie->id_rows, places.first + i);
    if (row >= rows.first && row - rows.first < rows.count) return true;
  }
  return false;
}
