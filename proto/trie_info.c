#include "proto/trie_info.h"

#include <stdio.h>

void tb_trie_info_to_message(tombola_trie_entry *entry, Tombola__V1__TrieInfo *message) {
  tombola__v1__trie_info__init(message);
  message->name = entry->name;
  message->hash = entry->info.hash;
  message->items = entry->info.items;
  message->sequences = entry->info.sequences;
  message->bytes = entry->info.bytes;
  message->id_limit = entry->info.id_limit;
  message->min_length = entry->info.min_length;
  message->max_length = entry->info.max_length;
  message->max_fan_out = entry->info.max_fan_out;
}

tombola_trie_entry tb_trie_info_from_message(const Tombola__V1__TrieInfo *message) {
  tombola_trie_entry entry = {.info = {.items = message->items,
                                       .sequences = message->sequences,
                                       .bytes = message->bytes,
                                       .id_limit = message->id_limit,
                                       .min_length = message->min_length,
                                       .max_length = message->max_length,
                                       .max_fan_out = message->max_fan_out}};
  (void)snprintf(entry.name, sizeof entry.name, "%s", message->name);
  (void)snprintf(entry.info.hash, sizeof entry.info.hash, "%s", message->hash);
  return entry;
}
