/* Tries by name and by hash, within a limit on their memory. Threads may share a registry.
 *
 * Names with equal tries share one. A trie that has lost its names stays, counts against the limit
 * and answers to its hash, until its last borrower lets go. */
#ifndef TOMBOLA_CORE_TRIE_REGISTRY_H
#define TOMBOLA_CORE_TRIE_REGISTRY_H

#include "core/base/arena.h"
#include "tombola/trie.h"

typedef struct tb_registry tb_registry;

/* A `memory_limit` of 0 bytes is none. */
tombola_status tb_registry_create(uint64_t memory_limit, tb_registry **registry,
                                  tombola_error *error);

/* Loans may outlast this call. Accepts NULL. */
void tb_registry_destroy(tb_registry *registry);

tombola_status tb_check_trie_name(const char *name, tombola_error *error);

/* Gives `name` to a trie, which the registry then holds too. A failure changes nothing.
 *
 * `reserved` is 0 or the trie's size, if tb_registry_reserve has set that aside; a put that
 * succeeds uses it up. Errors: INVALID_ARGUMENT, LIMIT_EXCEEDED, OUT_OF_MEMORY. */
tombola_status tb_registry_put(tb_registry *registry, const char *name, tombola_trie *trie,
                               uint64_t reserved, tombola_error *error);

/* Unless `hash` is NULL, only if the name still stands for that. Errors: UNKNOWN_TRIE. */
tombola_status tb_registry_drop(tb_registry *registry, const char *name, const char *hash,
                                tombola_error *error);

/* Counts a trie against the limit while it is still being loaded. Errors: LIMIT_EXCEEDED. */
tombola_status tb_registry_reserve(tb_registry *registry, uint64_t bytes, tombola_error *error);
void tb_registry_unreserve(tb_registry *registry, uint64_t bytes);

typedef struct tb_trie_list {
  tombola_trie_entry *entries; /* by name */
  tombola_trie_totals totals;
} tb_trie_list;

tombola_trie_totals tb_registry_totals(tb_registry *registry);
tombola_status tb_registry_list(tb_registry *registry, tb_arena *arena, tb_trie_list *listing,
                                tombola_error *error);

typedef struct tb_loan {
  tb_registry *registry;
  tombola_trie *trie;
  struct tb_stock *stock;
} tb_loan;

/* By name or hash. Errors: UNKNOWN_TRIE, also when `registry` is NULL. */
tombola_status tb_registry_borrow(tb_registry *registry, const char *name, tb_loan *loan,
                                  tombola_error *error);

/* Accepts a zeroed loan. */
void tb_registry_return(const tb_loan *loan);

#endif
