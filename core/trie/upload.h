/* A trie's or a filter's file that arrives in pieces, straight into its final place. */
#ifndef TOMBOLA_CORE_TRIE_UPLOAD_H
#define TOMBOLA_CORE_TRIE_UPLOAD_H

#include "core/trie/registry.h"

typedef struct tb_upload tb_upload;

tombola_status tb_upload_start(tb_registry *registry, const char *name, tb_upload **upload,
                               tombola_error *error);

/* Once the header is in, the whole file counts against the registry's limit. After a failure, the
 * upload can only be freed. Errors: BAD_FILE, LIMIT_EXCEEDED, OUT_OF_MEMORY. */
tombola_status tb_upload_add(tb_upload *upload, const void *bytes, size_t size,
                             tombola_error *error);

/* Checks the file and puts it in the registry. */
tombola_status tb_upload_finish(tb_upload *upload, tb_registry_entry *entry, tombola_error *error);

/* Accepts NULL. */
void tb_upload_free(tb_upload *upload);

#endif
