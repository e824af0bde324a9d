/* The files of tries and filters, beyond what the public header offers. */
#ifndef TOMBOLA_CORE_TRIE_FILE_H
#define TOMBOLA_CORE_TRIE_FILE_H

#include "core/trie/registry.h"

/* Puts a file of this format in the registry, counting it against the limit before reading it. If
 * the registry has that hash already, no more than the header is read. A failure changes nothing.
 */
tombola_status tb_registry_load(tb_registry *registry, const tb_blob_format *format,
                                const char *name, const char *path, tombola_trie_access access,
                                tb_registry_entry *entry, tombola_error *error);

/* Opens a file of this format, or of either if it is NULL. On failure *blob is NULL. */
tombola_status tb_blob_open(const tb_blob_format *format, const char *path,
                            tombola_trie_access access, tb_blob **blob, tombola_error *error);

/* Likewise, from a copy of what such a file holds. */
tombola_status tb_blob_from_bytes(const tb_blob_format *format, const void *bytes, size_t size,
                                  tb_blob **blob, tombola_error *error);

#endif
