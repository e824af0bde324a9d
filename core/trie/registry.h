/* Tries and filters by name and by hash, within a limit on their memory. Threads may share a
 * registry. The two kinds share the names and the limit, and are both blobs here.
 *
 * Names with equal blobs share one. A blob that has lost its names stays, counts against the limit
 * and answers to its hash, until its last borrower lets go. */
#ifndef TOMBOLA_CORE_TRIE_REGISTRY_H
#define TOMBOLA_CORE_TRIE_REGISTRY_H

#include "core/base/arena.h"
#include "core/trie/blob.h"

typedef struct tb_registry tb_registry;

/* A `memory_limit` of 0 bytes is none. */
tombola_status tb_registry_create(uint64_t memory_limit, tb_registry **registry,
                                  tombola_error *error);

/* Loans may outlast this call. Accepts NULL. */
void tb_registry_destroy(tb_registry *registry);

tombola_status tb_check_trie_name(const char *name, tombola_error *error);

/* Gives `name` to a blob, which the registry then holds too. A failure changes nothing.
 *
 * `reserved` is 0 or the blob's size, if tb_registry_reserve has set that aside; a put that
 * succeeds uses it up. Errors: INVALID_ARGUMENT (also if the other kind has the name),
 * LIMIT_EXCEEDED, OUT_OF_MEMORY. */
tombola_status tb_registry_put(tb_registry *registry, const char *name, tb_blob *blob,
                               uint64_t reserved, tombola_error *error);

/* Unless `hash` is NULL, only if the name still stands for that. Errors: UNKNOWN_TRIE. */
tombola_status tb_registry_drop(tb_registry *registry, const tb_blob_format *format,
                                const char *name, const char *hash, tombola_error *error);

/* Counts a blob against the limit while it is still being loaded. Errors: LIMIT_EXCEEDED. */
tombola_status tb_registry_reserve(tb_registry *registry, const tb_blob *preview,
                                   tombola_error *error);
void tb_registry_unreserve(tb_registry *registry, uint64_t bytes);

/* A name, and the description of what it stands for. */
typedef struct tb_registry_entry {
  char name[TOMBOLA_MAX_TRIE_NAME + 1];
  const tb_blob_format *format;
  union {
    char hash[TB_HASH_SIZE]; /* with which both of the others start */
    tombola_trie_info trie;
    tombola_filter_info filter;
  };
} tb_registry_entry;

/* Takes a name that has passed tb_check_trie_name. */
tb_registry_entry tb_registry_entry_of(const char *name, const tb_blob *blob);

typedef struct tb_trie_list {
  tb_registry_entry *entries; /* of both kinds, each in the order of their names */
  tombola_trie_totals totals;
} tb_trie_list;

/* Its count is of both kinds. */
tombola_trie_totals tb_registry_totals(tb_registry *registry);
tombola_status tb_registry_list(tb_registry *registry, tb_arena *arena, tb_trie_list *listing,
                                tombola_error *error);

typedef struct tb_loan {
  tb_registry *registry;
  union {
    tb_blob *blob;
    tombola_trie *trie;
    tombola_filter *filter;
  };
  struct tb_stock *stock;
} tb_loan;

/* By name or hash. Errors: UNKNOWN_TRIE, also when `registry` is NULL. */
tombola_status tb_registry_borrow(tb_registry *registry, const tb_blob_format *format,
                                  const char *name, tb_loan *loan, tombola_error *error);

/* Accepts a zeroed loan. */
void tb_registry_return(const tb_loan *loan);

#endif
