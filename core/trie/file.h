/* Trie files, beyond what the public header offers. */
#ifndef TOMBOLA_CORE_TRIE_FILE_H
#define TOMBOLA_CORE_TRIE_FILE_H

#include "core/trie/registry.h"

/* Puts the file's trie on the registry, counting it against the limit before reading it. If
 * the registry has that hash already, no more than the header is read. A failure changes nothing.
 */
tombola_status tb_registry_load(tb_registry *registry, const char *name, const char *path,
                                tombola_trie_access access, tombola_trie_info *info,
                                tombola_error *error);

#endif
