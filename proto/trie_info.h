/* The name and description of a trie or a filter, to and from their message. */
#ifndef TOMBOLA_PROTO_TRIE_INFO_H
#define TOMBOLA_PROTO_TRIE_INFO_H

#include "core/trie/registry.h"
#include "tombola/v1/trie.pb-c.h"

/* These messages point into `entry`. */
void tb_trie_info_to_message(tb_registry_entry *entry, Tombola__V1__TrieInfo *message);
void tb_filter_info_to_message(tb_registry_entry *entry, Tombola__V1__FilterInfo *message);

tb_registry_entry tb_trie_info_from_message(const Tombola__V1__TrieInfo *message);
tb_registry_entry tb_filter_info_from_message(const Tombola__V1__FilterInfo *message);

#endif
