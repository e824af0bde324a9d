/* tombola_trie_transition has two halves: listing each node's children, and padding them into the
 * caller's arrays. For a served handle the server does the first, and the client the second. */
#ifndef TOMBOLA_CORE_TRIE_TRANSITION_H
#define TOMBOLA_CORE_TRIE_TRANSITION_H

#include "core/trie/registry.h"

/* The children of each of a batch of nodes, one node's after another's. */
typedef struct tb_offspring {
  uint32_t *counts;
  int32_t *tokens;
  uint64_t *next_nodes;
  size_t total;
} tb_offspring;

tombola_status tb_transition_check(const tombola_transition *transition, tombola_error *error);

/* `name` is a name or a hash. */
tombola_status tb_transition_in_registry(tb_registry *registry, const char *name,
                                         const uint64_t *nodes, size_t count, tb_arena *arena,
                                         tb_offspring *offspring, tombola_error *error);

/* The counts must add up to the total; the tokens need not be trusted. */
tombola_status tb_transition_fill(const tb_offspring *offspring,
                                  const tombola_transition *transition, tombola_error *error);

#endif
