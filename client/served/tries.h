/* A served handle's calls on tries. */
#ifndef TOMBOLA_CLIENT_SERVED_TRIES_H
#define TOMBOLA_CLIENT_SERVED_TRIES_H

#include "client/sdk/trie_calls.h"
#include "client/served/stream.h"

/* The server's trie registry. It points to the transport's stream, which failover replaces. */
typedef struct tb_remote_registry {
  tb_grpc_stream *const *stream;
  uint32_t timeout_ms;
} tb_remote_registry;

/* Their context is a tb_remote_registry. */
extern const tb_trie_calls tb_remote_registry_calls;

#endif
