/* A trie's file that arrives in pieces, straight into its final place. */
#ifndef TOMBOLA_CORE_TRIE_INTAKE_H
#define TOMBOLA_CORE_TRIE_INTAKE_H

#include "core/trie/shelf.h"

typedef struct tb_intake tb_intake;

tombola_status tb_intake_start(tb_shelf *shelf, const char *name, tb_intake **intake,
                               tombola_error *error);

/* Once the header is in, the whole trie counts against the shelf's limit. After a failure, the
 * intake can only be freed. Errors: BAD_FILE, LIMIT_EXCEEDED, OUT_OF_MEMORY. */
tombola_status tb_intake_add(tb_intake *intake, const void *bytes, size_t size,
                             tombola_error *error);

/* Checks the trie and puts it on the shelf. */
tombola_status tb_intake_finish(tb_intake *intake, tombola_trie_entry *entry, tombola_error *error);

/* Accepts NULL. */
void tb_intake_free(tb_intake *intake);

#endif
