#include "proto/trie_info.h"

#include <stdio.h>

void tb_trie_info_to_message(tb_registry_entry *entry, Tombola__V1__TrieInfo *message) {
  tombola__v1__trie_info__init(message);
  message->name = entry->name;
  message->hash = entry->trie.hash;
  message->items = entry->trie.items;
  message->sequences = entry->trie.sequences;
  message->bytes = entry->trie.bytes;
  message->id_limit = entry->trie.id_limit;
  message->min_length = entry->trie.min_length;
  message->max_length = entry->trie.max_length;
  message->max_fan_out = entry->trie.max_fan_out;
}

tb_registry_entry tb_trie_info_from_message(const Tombola__V1__TrieInfo *message) {
  tb_registry_entry entry = {.format = &tb_trie_format,
                             .trie = {.items = message->items,
                                      .sequences = message->sequences,
                                      .bytes = message->bytes,
                                      .id_limit = message->id_limit,
                                      .min_length = message->min_length,
                                      .max_length = message->max_length,
                                      .max_fan_out = message->max_fan_out}};
  (void)snprintf(entry.name, sizeof entry.name, "%s", message->name);
  (void)snprintf(entry.trie.hash, sizeof entry.trie.hash, "%s", message->hash);
  return entry;
}

void tb_filter_info_to_message(tb_registry_entry *entry, Tombola__V1__FilterInfo *message) {
  tombola__v1__filter_info__init(message);
  message->name = entry->name;
  message->hash = entry->filter.hash;
  message->trie_hash = entry->filter.trie;
  message->items = entry->filter.items;
  message->bytes = entry->filter.bytes;
  message->has_boosts = entry->filter.has_boosts;
}

tb_registry_entry tb_filter_info_from_message(const Tombola__V1__FilterInfo *message) {
  tb_registry_entry entry = {
      .format = &tb_filter_format,
      .filter = {
          .items = message->items, .bytes = message->bytes, .has_boosts = message->has_boosts}};
  (void)snprintf(entry.name, sizeof entry.name, "%s", message->name);
  (void)snprintf(entry.filter.hash, sizeof entry.filter.hash, "%s", message->hash);
  (void)snprintf(entry.filter.trie, sizeof entry.filter.trie, "%s", message->trie_hash);
  return entry;
}
