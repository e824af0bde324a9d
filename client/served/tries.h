/* A served handle's calls on tries. */
#ifndef TOMBOLA_CLIENT_SERVED_TRIES_H
#define TOMBOLA_CLIENT_SERVED_TRIES_H

#include "client/sdk/tries.h"
#include "client/served/stream.h"

/* Where the transport keeps its stream. */
typedef struct tb_remote_shelf {
  tb_stream *const *stream;
  uint32_t timeout_ms;
} tb_remote_shelf;

/* For a keeper that is a tb_remote_shelf. */
extern const tb_trie_calls tb_remote_shelf_calls;

#endif
