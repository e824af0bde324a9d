/* Where a handle's tries and filters are: on its own registry, or on a server's. */
#ifndef TOMBOLA_CLIENT_SDK_TRIE_CALLS_H
#define TOMBOLA_CLIENT_SDK_TRIE_CALLS_H

#include "core/trie/registry.h"
#include "core/trie/transition.h"

/* `context` is the transport's. Arguments are not NULL, and results lie in `arena`. */
typedef struct tb_trie_calls {
  tombola_status (*put)(void *context, const char *name, tb_blob *blob, tombola_error *error);
  tombola_status (*drop)(void *context, const tb_blob_format *format, const char *name,
                         tombola_error *error);
  tombola_status (*list)(void *context, tb_arena *arena, tb_trie_list *listing,
                         tombola_error *error);
  tombola_status (*transition)(void *context, const char *name, const uint64_t *nodes, size_t count,
                               tb_arena *arena, tb_offspring *offspring, tombola_error *error);
} tb_trie_calls;

#endif
