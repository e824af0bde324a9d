/* Tries by name and by hash, within a limit on their memory. Threads may share a shelf.
 *
 * Names with equal tries share one. A trie that has lost its names stays, counts against the limit
 * and answers to its hash, until its last borrower lets go. */
#ifndef TOMBOLA_CORE_TRIE_SHELF_H
#define TOMBOLA_CORE_TRIE_SHELF_H

#include "core/base/arena.h"
#include "tombola/trie.h"

typedef struct tb_shelf tb_shelf;

/* A `memory_limit` of 0 bytes is none. */
tombola_status tb_shelf_create(uint64_t memory_limit, tb_shelf **shelf, tombola_error *error);

/* Loans may outlast this call. Accepts NULL. */
void tb_shelf_destroy(tb_shelf *shelf);

tombola_status tb_check_trie_name(const char *name, tombola_error *error);

/* Gives `name` to a trie, which the shelf then holds too. A failure changes nothing.
 *
 * `reserved` is 0 or the trie's size, if tb_shelf_reserve has set that aside; a put that succeeds
 * uses it up. Errors: INVALID_ARGUMENT, LIMIT_EXCEEDED, OUT_OF_MEMORY. */
tombola_status tb_shelf_put(tb_shelf *shelf, const char *name, tombola_trie *trie,
                            uint64_t reserved, tombola_error *error);

/* Unless `hash` is NULL, only if the name still stands for that. Errors: UNKNOWN_TRIE. */
tombola_status tb_shelf_drop(tb_shelf *shelf, const char *name, const char *hash,
                             tombola_error *error);

/* Counts a trie against the limit while it is still being loaded. Errors: LIMIT_EXCEEDED. */
tombola_status tb_shelf_reserve(tb_shelf *shelf, uint64_t bytes, tombola_error *error);
void tb_shelf_unreserve(tb_shelf *shelf, uint64_t bytes);

typedef struct tb_listing {
  tombola_trie_entry *entries; /* by name */
  tombola_trie_totals totals;
} tb_listing;

tombola_trie_totals tb_shelf_totals(tb_shelf *shelf);
tombola_status tb_shelf_list(tb_shelf *shelf, tb_arena *arena, tb_listing *listing,
                             tombola_error *error);

typedef struct tb_loan {
  tb_shelf *shelf;
  tombola_trie *trie;
  struct tb_stock *stock;
} tb_loan;

/* By name or hash. Errors: UNKNOWN_TRIE, also when `shelf` is NULL. */
tombola_status tb_shelf_borrow(tb_shelf *shelf, const char *name, tb_loan *loan,
                               tombola_error *error);

/* Accepts a zeroed loan. */
void tb_shelf_return(const tb_loan *loan);

#endif
