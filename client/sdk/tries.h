/* Where a handle's tries are: on its own registry, or on a server's. */
#ifndef TOMBOLA_CLIENT_SDK_TRIES_H
#define TOMBOLA_CLIENT_SDK_TRIES_H

#include "core/trie/registry.h"
#include "core/trie/transition.h"

/* `keeper` is the transport's. Arguments are not NULL, and results lie in `arena`. */
typedef struct tb_trie_calls {
  tombola_status (*put)(void *keeper, const char *name, tombola_trie *trie, tombola_error *error);
  tombola_status (*drop)(void *keeper, const char *name, tombola_error *error);
  tombola_status (*list)(void *keeper, tb_arena *arena, tb_trie_list *listing,
                         tombola_error *error);
  tombola_status (*transition)(void *keeper, const char *name, const uint64_t *nodes, size_t count,
                               tb_arena *arena, tb_offspring *offspring, tombola_error *error);
} tb_trie_calls;

/* For a keeper that is a tb_registry. */
extern const tb_trie_calls tb_registry_calls;

#endif
