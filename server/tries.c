/* The methods that put, list and drop tries, and that follow their transitions. */
#include "core/base/error.h"
#include "core/trie/transition.h"
#include "proto/message.h"
#include "proto/trie_info.h"
#include "server/methods.h"

/* `message` is the address of a pointer to `type`. */
static tombola_status unpack(const ProtobufCMessageDescriptor *type, const tb_stream_state *stream,
                             tb_arena *arena, void *message, tombola_error *error) {
  ProtobufCMessage *unpacked;
  TB_TRY(tb_unpack(type, stream->request, NULL, arena, &unpacked, error));
  *(void **)message = unpacked;
  return tb_refuse_unknown_fields(unpacked, error);
}

/* The operator chose the tries of --tries, so an attempt on one is logged, whatever comes of it. */
static tombola_status check_name(tb_service *service, const tb_stream_state *stream,
                                 const char *name, tombola_error *error) {
  if (!tb_trie_folder_has(&service->folder, name)) return TOMBOLA_OK;
  if (stream->permission == TB_MAY_CHANGE_FOLDER_TRIES) {
    tb_log_event(TB_LOG_WARNING, "a client is changing a trie of --tries", "name", name);
    return TOMBOLA_OK;
  }
  tb_log_event(TB_LOG_WARNING, "refused to change a trie of --tries", "name", name);
  return TB_FAIL(error, TB_DENIED,
                 "the trie %.100s comes from the server's --tries; changing it needs the admin "
                 "token, or --trie-changes=anyone",
                 name);
}

static tombola_status finish_put(tb_stream_state *stream, tombola_error *error) {
  if (!stream->upload) return TB_INVALID(error, "the call has no request");
  tb_registry_entry entry;
  TB_TRY(tb_upload_finish(stream->upload, &entry, error));
  const bool is_filter = entry.format->is_filter;
  tb_log_event(TB_LOG_INFO, is_filter ? "a filter was put" : "a trie was put", "name", entry.name,
               "hash", entry.hash);
  Tombola__V1__TrieInfo trie;
  Tombola__V1__FilterInfo filter;
  Tombola__V1__PutTrieResponse response = TOMBOLA__V1__PUT_TRIE_RESPONSE__INIT;
  if (is_filter)
    tb_filter_info_to_message(&entry, response.filter = &filter);
  else
    tb_trie_info_to_message(&entry, response.trie = &trie);
  return tb_pack(&response.base, &stream->reply, error);
}

tombola_status tb_put_trie(tb_workspace *workspace, tb_stream_state *stream, tombola_error *error) {
  if (!stream->request) return finish_put(stream, error);
  Tombola__V1__PutTrieRequest *put;
  TB_TRY(
      unpack(&tombola__v1__put_trie_request__descriptor, stream, &workspace->arena, &put, error));
  if (!stream->upload) {
    TB_TRY(check_name(workspace->service, stream, put->name, error));
    TB_TRY(tb_upload_start(workspace->service->registry, put->name, &stream->upload, error));
  }
  return tb_upload_add(stream->upload, put->chunk.data, put->chunk.len, error);
}

tombola_status tb_list_tries(tb_workspace *workspace, tb_stream_state *stream,
                             tombola_error *error) {
  tb_arena *arena = &workspace->arena;
  Tombola__V1__ListTriesRequest *list;
  TB_TRY(unpack(&tombola__v1__list_tries_request__descriptor, stream, arena, &list, error));
  tb_trie_list listing;
  TB_TRY(tb_registry_list(workspace->service->registry, arena, &listing, error));
  Tombola__V1__ListTriesResponse response = TOMBOLA__V1__LIST_TRIES_RESPONSE__INIT;
  const size_t count = listing.totals.count;
  response.tries = tb_new_messages(&tombola__v1__trie_info__descriptor, count, arena);
  response.filters = tb_new_messages(&tombola__v1__filter_info__descriptor, count, arena);
  if (!response.tries || !response.filters) return TB_NO_MEMORY(error);
  for (tb_registry_entry *entry = listing.entries; entry < listing.entries + count; entry++) {
    if (entry->format->is_filter)
      tb_filter_info_to_message(entry, response.filters[response.n_filters++]);
    else
      tb_trie_info_to_message(entry, response.tries[response.n_tries++]);
  }
  response.memory_used = listing.totals.memory_used;
  response.memory_limit = listing.totals.memory_limit;
  return tb_pack(&response.base, &stream->reply, error);
}

tombola_status tb_drop_trie(tb_workspace *workspace, tb_stream_state *stream,
                            tombola_error *error) {
  Tombola__V1__DropTrieRequest *drop;
  TB_TRY(
      unpack(&tombola__v1__drop_trie_request__descriptor, stream, &workspace->arena, &drop, error));
  TB_TRY(check_name(workspace->service, stream, drop->name, error));
  TB_TRY(tb_registry_drop(workspace->service->registry,
                          drop->is_filter ? &tb_filter_format : &tb_trie_format, drop->name, NULL,
                          error));
  tb_log_event(TB_LOG_INFO, drop->is_filter ? "a filter was dropped" : "a trie was dropped", "name",
               drop->name);
  const Tombola__V1__DropTrieResponse response = TOMBOLA__V1__DROP_TRIE_RESPONSE__INIT;
  return tb_pack(&response.base, &stream->reply, error);
}

/* Makes fixed-size arrays and masks for stock clients. The SDK makes its own, to save traffic. */
static tombola_status pad(tb_workspace *workspace, tb_stream_state *stream,
                          Tombola__V1__TransitionRequest *asked, const tb_offspring *offspring,
                          Tombola__V1__PaddedTransition *padded, tombola_error *error) {
  const Tombola__V1__TransitionShape *shape = asked->shape;
  const size_t slots = asked->n_nodes * shape->width;
  const size_t mask = shape->packed ? ((size_t)shape->vocab_size + 63) / 64 * 8 : shape->vocab_size;
  if (slots > TOMBOLA_MAX_TRANSITION || (asked->n_nodes + 1) * mask > TB_MAX_MESSAGE_BYTES / 2)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED,
                   "a transition's shape is limited to %d entries and %d bytes of masks",
                   TOMBOLA_MAX_TRANSITION, TB_MAX_MESSAGE_BYTES / 2);
  /* A short request can ask for a long reply: about a nanosecond for each byte. */
  TB_TRY(
      tb_defer_if_long(workspace, stream, asked, slots * 8 + (asked->n_nodes + 1) * mask, error));
  tb_arena *arena = &workspace->arena;
  tombola_transition out = {.nodes = asked->nodes,
                            .count = (uint32_t)asked->n_nodes,
                            .width = shape->width,
                            .vocab_size = shape->vocab_size};
  if (shape->width) {
    padded->n_tokens = padded->n_next_nodes = padded->valid.len = slots;
    out.tokens = padded->tokens = TB_ARENA_NEW(arena, int32_t, slots);
    out.next_nodes = padded->next_nodes = TB_ARENA_NEW(arena, uint64_t, slots);
    out.valid = padded->valid.data = TB_ARENA_NEW(arena, uint8_t, slots);
    if (!out.tokens || !out.next_nodes || !out.valid) return TB_NO_MEMORY(error);
  }
  if (mask) {
    void *masks = tb_arena_take(arena, out.count, mask), *any = tb_arena_take(arena, 1, mask);
    if (!masks || !any) return TB_NO_MEMORY(error);
    padded->masks = (ProtobufCBinaryData){out.count * mask, masks};
    padded->union_mask = (ProtobufCBinaryData){mask, any};
    if (shape->packed) {
      out.packed_masks = masks;
      out.packed_union_mask = any;
    } else {
      out.masks = masks;
      out.union_mask = any;
    }
  }
  return tb_transition_fill(offspring, &out, error);
}

tombola_status tb_run_transition(tb_workspace *workspace, tb_stream_state *stream,
                                 tombola_error *error) {
  tb_arena *arena = &workspace->arena;
  Tombola__V1__TransitionRequest *asked = stream->unpacked;
  if (!asked)
    TB_TRY(unpack(&tombola__v1__transition_request__descriptor, stream, arena, &asked, error));
  tb_offspring offspring;
  TB_TRY(tb_transition_in_registry(workspace->service->registry, asked->trie, asked->nodes,
                                   asked->n_nodes, arena, &offspring, error));
  Tombola__V1__TransitionResponse response = TOMBOLA__V1__TRANSITION_RESPONSE__INIT;
  response.n_child_counts = asked->n_nodes;
  response.child_counts = offspring.counts;
  response.n_tokens = response.n_next_nodes = offspring.total;
  response.tokens = offspring.tokens;
  response.next_nodes = offspring.next_nodes;
  Tombola__V1__PaddedTransition padded = TOMBOLA__V1__PADDED_TRANSITION__INIT;
  if (asked->shape) {
    TB_TRY(pad(workspace, stream, asked, &offspring, &padded, error));
    response.padded = &padded;
  }
  return tb_pack(&response.base, &stream->reply, error);
}
