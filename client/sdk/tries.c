#include "client/sdk/tries.h"

#include "client/sdk/transport.h"
#include "core/base/error.h"

/* ---- On a registry ----------------------------------------------------------------------------
 */

static tombola_status put(void *registry, const char *name, tombola_trie *trie,
                          tombola_error *error) {
  return tb_registry_put(registry, name, trie, 0, error);
}

static tombola_status drop(void *registry, const char *name, tombola_error *error) {
  return tb_registry_drop(registry, name, NULL, error);
}

static tombola_status list(void *registry, tb_arena *arena, tb_trie_list *listing,
                           tombola_error *error) {
  return tb_registry_list(registry, arena, listing, error);
}

static tombola_status list_children(void *registry, const char *name, const uint64_t *nodes,
                                    size_t count, tb_arena *arena, tb_offspring *offspring,
                                    tombola_error *error) {
  return tb_transition_in_registry(registry, name, nodes, count, arena, offspring, error);
}

const tb_trie_calls tb_registry_calls = {put, drop, list, list_children};

/* ---- On a handle --------------------------------------------------------------------------- */

tombola_status tombola_put_trie(tombola *handle, const char *name, tombola_trie *trie,
                                tombola_error *error) {
  tb_transport *transport;
  TB_TRY(tb_idle_transport(handle, &transport, error));
  TB_TRY(tb_check_trie_name(name, error));
  if (!trie) return TB_INVALID(error, "trie is NULL");
  tombola_status status;
  tombola_error cause;
  do status = transport->tries->put(transport->trie_keeper, name, trie, &cause);
  while (tb_try_elsewhere(transport, status, &cause, error));
  return status;
}

tombola_status tombola_drop_trie(tombola *handle, const char *name, tombola_error *error) {
  tb_transport *transport;
  TB_TRY(tb_idle_transport(handle, &transport, error));
  TB_TRY(tb_check_trie_name(name, error));
  tombola_status status;
  tombola_error cause;
  do status = transport->tries->drop(transport->trie_keeper, name, &cause);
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
  do status = transport->tries->list(transport->trie_keeper, &arena, &listing, &cause);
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
    status = transport->tries->transition(transport->trie_keeper, trie, transition->nodes,
                                          transition->count, &arena, &offspring, &cause);
  while (tb_try_elsewhere(transport, status, &cause, error));
  if (!status) status = tb_transition_fill(&offspring, transition, error);
  tb_arena_free(&arena);
  return status;
}
