/* The public calls on a handle's tries. */
#include "client/sdk/transport.h"
#include "core/base/error.h"

tombola_status tombola_put_trie(tombola *handle, const char *name, tombola_trie *trie,
                                tombola_error *error) {
  tb_transport *transport;
  TB_TRY(tb_idle_transport(handle, &transport, error));
  TB_TRY(tb_check_trie_name(name, error));
  if (!trie) return TB_INVALID(error, "trie is NULL");
  tombola_status status;
  tombola_error cause;
  do status = transport->tries->put(transport->trie_context, name, trie, &cause);
  while (tb_try_elsewhere(transport, status, &cause, error));
  return status;
}

tombola_status tombola_drop_trie(tombola *handle, const char *name, tombola_error *error) {
  tb_transport *transport;
  TB_TRY(tb_idle_transport(handle, &transport, error));
  TB_TRY(tb_check_trie_name(name, error));
  tombola_status status;
  tombola_error cause;
  do status = transport->tries->drop(transport->trie_context, name, &cause);
  while (tb_try_elsewhere(transport, status, &cause, error));
  return status;
}

tombola_status tombola_list_tries(tombola *handle, tombola_trie_entry *entries, size_t capacity,
                                  tombola_trie_totals *totals, tombola_error *error) {
  tb_transport *transport;
  TB_TRY(tb_idle_transport(handle, &transport, error));
  if (!totals || (capacity && !entries)) return TB_INVALID(error, "entries or totals is NULL");
  tb_arena arena = {0};
  tb_trie_list listing;
  tombola_status status;
  tombola_error cause;
  do status = transport->tries->list(transport->trie_context, &arena, &listing, &cause);
  while (tb_try_elsewhere(transport, status, &cause, error));
  for (size_t i = 0; !status && i < listing.totals.count && i < capacity; i++)
    entries[i] = listing.entries[i];
  if (!status) *totals = listing.totals;
  tb_arena_free(&arena);
  return status;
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
