/* The public calls on a handle's tries and filters. */
#include <string.h>

#include "client/sdk/transport.h"
#include "core/base/error.h"

static tombola_status put_blob(tombola *handle, const char *name, tb_blob *blob,
                               tombola_error *error) {
  tb_transport *transport;
  TB_TRY(tb_idle_transport(handle, &transport, error));
  TB_TRY(tb_check_trie_name(name, error));
  if (!blob) return TB_INVALID(error, "the trie or filter is NULL");
  tombola_status status;
  tombola_error cause;
  do status = transport->tries->put(transport->trie_context, name, blob, &cause);
  while (tb_try_elsewhere(transport, status, &cause, error));
  return status;
}

static tombola_status drop_name(tombola *handle, const tb_blob_format *format, const char *name,
                                tombola_error *error) {
  tb_transport *transport;
  TB_TRY(tb_idle_transport(handle, &transport, error));
  TB_TRY(tb_check_trie_name(name, error));
  tombola_status status;
  tombola_error cause;
  do status = transport->tries->drop(transport->trie_context, format, name, &cause);
  while (tb_try_elsewhere(transport, status, &cause, error));
  return status;
}

static void write_entry(const tb_registry_entry *entry, void *entries, size_t index) {
  if (!entry->format->is_filter) {
    tombola_trie_entry *to = (tombola_trie_entry *)entries + index;
    memcpy(to->name, entry->name, sizeof to->name);
    to->info = entry->trie;
  } else {
    tombola_filter_entry *to = (tombola_filter_entry *)entries + index;
    memcpy(to->name, entry->name, sizeof to->name);
    to->info = entry->filter;
  }
}

/* `entries` are of the format's public type. */
static tombola_status list_names(tombola *handle, const tb_blob_format *format, void *entries,
                                 size_t capacity, tombola_trie_totals *totals,
                                 tombola_error *error) {
  tb_transport *transport;
  TB_TRY(tb_idle_transport(handle, &transport, error));
  if (!totals || (capacity && !entries)) return TB_INVALID(error, "entries or totals is NULL");
  tb_arena arena = {0};
  tb_trie_list listing;
  tombola_status status;
  tombola_error cause;
  do status = transport->tries->list(transport->trie_context, &arena, &listing, &cause);
  while (tb_try_elsewhere(transport, status, &cause, error));
  size_t count = 0;
  for (size_t i = 0; !status && i < listing.totals.count; i++) {
    if (listing.entries[i].format->is_filter != format->is_filter) continue;
    if (count < capacity) write_entry(&listing.entries[i], entries, count);
    count++;
  }
  if (!status)
    *totals = (tombola_trie_totals){count, listing.totals.memory_used, listing.totals.memory_limit};
  tb_arena_free(&arena);
  return status;
}

tombola_status tombola_put_trie(tombola *handle, const char *name, tombola_trie *trie,
                                tombola_error *error) {
  return put_blob(handle, name, (tb_blob *)trie, error);
}

tombola_status tombola_drop_trie(tombola *handle, const char *name, tombola_error *error) {
  return drop_name(handle, &tb_trie_format, name, error);
}

tombola_status tombola_list_tries(tombola *handle, tombola_trie_entry *entries, size_t capacity,
                                  tombola_trie_totals *totals, tombola_error *error) {
  return list_names(handle, &tb_trie_format, entries, capacity, totals, error);
}

tombola_status tombola_put_filter(tombola *handle, const char *name, tombola_filter *filter,
                                  tombola_error *error) {
  return put_blob(handle, name, (tb_blob *)filter, error);
}

tombola_status tombola_drop_filter(tombola *handle, const char *name, tombola_error *error) {
  return drop_name(handle, &tb_filter_format, name, error);
}

tombola_status tombola_list_filters(tombola *handle, tombola_filter_entry *entries, size_t capacity,
                                    tombola_trie_totals *totals, tombola_error *error) {
  return list_names(handle, &tb_filter_format, entries, capacity, totals, error);
}

tombola_status tombola_run_transition(tombola *handle, const char *trie,
                                      const tombola_transition *transition, tombola_error *error) {
  tb_transport *transport;
  TB_TRY(tb_idle_transport(handle, &transport, error));
  TB_TRY(tb_transition_check(transition, error));
  if (!trie) return TB_INVALID(error, "trie is NULL");
  tb_arena arena = {0};
  tb_offspring offspring;
  tombola_status status;
  tombola_error cause;
  do
    status = transport->tries->transition(transport->trie_context, trie, transition->nodes,
                                          transition->count, &arena, &offspring, &cause);
  while (tb_try_elsewhere(transport, status, &cause, error));
  if (!status) status = tb_transition_fill(&offspring, transition, error);
  tb_arena_free(&arena);
  return status;
}
