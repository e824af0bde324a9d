/* A trie's name and description, to and from their message. */
#ifndef TOMBOLA_PROTO_TRIE_INFO_H
#define TOMBOLA_PROTO_TRIE_INFO_H

#include "tombola/trie.h"
#include "tombola/v1/trie.pb-c.h"

/* The message points into `entry`. */
void tb_trie_info_to_message(tombola_trie_entry *entry, Tombola__V1__TrieInfo *message);
tombola_trie_entry tb_trie_info_from_message(const Tombola__V1__TrieInfo *message);

#endif
