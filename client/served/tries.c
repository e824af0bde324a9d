#include "client/served/tries.h"

#include "client/served/exchange.h"
#include "core/base/error.h"
#include "proto/rpc.h"
#include "proto/trie_info.h"

enum { CHUNK_BYTES = 256 << 10 };

static tombola_status ask(const tb_remote_registry *registry, const char *method,
                          const ProtobufCMessage *request, const ProtobufCMessageDescriptor *type,
                          tb_arena *arena, ProtobufCMessage **reply, tombola_error *error) {
  tb_exchange exchange = tb_exchange_begin(*registry->stream, method, registry->timeout_ms);
  const tombola_status sent = tb_exchange_send(&exchange, request, error);
  return tb_exchange_end(&exchange, sent, type, arena, reply, error);
}

static tombola_status put(void *context, const char *name, tb_blob *blob, tombola_error *error) {
  const tb_remote_registry *registry = context;
  tb_exchange exchange =
      tb_exchange_begin(*registry->stream, TB_PUT_TRIE_METHOD, registry->timeout_ms);
  tombola_status status = TOMBOLA_OK;
  /* A chunk takes half of --max-message at most, which leaves ample space for the name. */
  const uint64_t half = tb_grpc_stream_max_message(*registry->stream) / 2;
  const uint64_t chunk = half < CHUNK_BYTES ? half : CHUNK_BYTES;
  for (uint64_t sent = 0; !status && !exchange.halted && sent < blob->size; sent += chunk) {
    const uint64_t left = blob->size - sent;
    Tombola__V1__PutTrieRequest request = TOMBOLA__V1__PUT_TRIE_REQUEST__INIT;
    if (!sent) request.name = (char *)name;
    request.chunk = (ProtobufCBinaryData){left < chunk ? left : chunk, blob->bytes + sent};
    status = tb_exchange_send(&exchange, &request.base, error);
  }
  tb_arena arena = {0};
  ProtobufCMessage *reply;
  status = tb_exchange_end(&exchange, status, &tombola__v1__put_trie_response__descriptor, &arena,
                           &reply, error);
  tb_arena_free(&arena);
  return status;
}

static tombola_status drop(void *context, const tb_blob_format *format, const char *name,
                           tombola_error *error) {
  Tombola__V1__DropTrieRequest request = TOMBOLA__V1__DROP_TRIE_REQUEST__INIT;
  request.name = (char *)name;
  request.is_filter = format->is_filter;
  tb_arena arena = {0};
  ProtobufCMessage *reply;
  const tombola_status status =
      ask(context, TB_DROP_TRIE_METHOD, &request.base, &tombola__v1__drop_trie_response__descriptor,
          &arena, &reply, error);
  tb_arena_free(&arena);
  return status;
}

static tombola_status list(void *context, tb_arena *arena, tb_trie_list *listing,
                           tombola_error *error) {
  const Tombola__V1__ListTriesRequest request = TOMBOLA__V1__LIST_TRIES_REQUEST__INIT;
  ProtobufCMessage *reply;
  TB_TRY(ask(context, TB_LIST_TRIES_METHOD, &request.base,
             &tombola__v1__list_tries_response__descriptor, arena, &reply, error));
  const Tombola__V1__ListTriesResponse *response = (void *)reply;
  const size_t count = response->n_tries + response->n_filters;
  *listing = (tb_trie_list){TB_ARENA_NEW(arena, tb_registry_entry, count),
                            {count, response->memory_used, response->memory_limit}};
  if (!listing->entries) return TB_NO_MEMORY(error);
  for (size_t i = 0; i < response->n_tries; i++)
    listing->entries[i] = tb_trie_info_from_message(response->tries[i]);
  for (size_t i = 0; i < response->n_filters; i++)
    listing->entries[response->n_tries + i] = tb_filter_info_from_message(response->filters[i]);
  return TOMBOLA_OK;
}

static tombola_status list_children(void *context, const char *name, const uint64_t *nodes,
                                    size_t count, tb_arena *arena, tb_offspring *offspring,
                                    tombola_error *error) {
  Tombola__V1__TransitionRequest request = TOMBOLA__V1__TRANSITION_REQUEST__INIT;
  request.trie = (char *)name;
  request.nodes = (uint64_t *)nodes;
  request.n_nodes = count;
  ProtobufCMessage *reply;
  TB_TRY(ask(context, TB_TRANSITION_METHOD, &request.base,
             &tombola__v1__transition_response__descriptor, arena, &reply, error));
  const Tombola__V1__TransitionResponse *response = (void *)reply;
  size_t total = 0;
  for (size_t i = 0; i < response->n_child_counts; i++) total += response->child_counts[i];
  if (response->n_child_counts != count || response->n_tokens != total ||
      response->n_next_nodes != total)
    return TB_FAIL(error, TOMBOLA_UNAVAILABLE, "the server's reply does not fit the request");
  *offspring =
      (tb_offspring){response->child_counts, response->tokens, response->next_nodes, total};
  return TOMBOLA_OK;
}

const tb_trie_calls tb_remote_registry_calls = {put, drop, list, list_children};
