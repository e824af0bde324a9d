/* The transport whose engine is in this process. */
#include <stdlib.h>

#include "client/sdk/transport.h"
#include "core/base/error.h"

typedef struct embedded {
  tb_transport transport;
  tb_pool *pool;
  tb_registry *registry;
  tb_sequences sequences;
} embedded;

static tombola_status start_step(tb_transport *transport, const tb_envelope *envelope,
                                 tombola_error *error) {
  return tb_engine_start(transport->engine, &((embedded *)transport)->sequences, envelope, error);
}

static tombola_status finish_step(tb_transport *transport, const tb_envelope *envelope,
                                  tb_outcome *outcome, tombola_error *error) {
  (void)envelope, (void)error;
  *outcome = tb_engine_finish(transport->engine);
  return TOMBOLA_OK;
}

static bool is_ready(tb_transport *transport) { return tb_engine_is_ready(transport->engine); }

static tombola_status put(void *registry, const char *name, tb_blob *blob, tombola_error *error) {
  return tb_registry_put(registry, name, blob, 0, error);
}

static tombola_status drop(void *registry, const tb_blob_format *format, const char *name,
                           tombola_error *error) {
  return tb_registry_drop(registry, format, name, NULL, error);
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

static const tb_trie_calls registry_calls = {put, drop, list, list_children};

static void close_embedded(tb_transport *transport) {
  embedded *self = (embedded *)transport;
  tb_engine_destroy(transport->engine);
  tb_buffers_clear(&transport->buffers);
  tb_sequences_free(&self->sequences);
  tb_registry_destroy(self->registry);
  tb_pool_destroy(self->pool);
  free(self);
}

tombola_status tb_open_embedded(const tombola_options *options, tb_transport **transport,
                                tombola_error *error) {
  embedded *self = calloc(1, sizeof *self);
  if (!self) return TB_NO_MEMORY(error);
  self->transport = (tb_transport){
      .send = start_step, .receive = finish_step, .is_ready = is_ready, .close = close_embedded};
  self->transport.sequences = &self->sequences;
  self->transport.buffers.ordinal = options->device;
  tombola_status status = tb_pool_create(options->threads, &self->pool, error);
  const tb_engine_options wanted = {options->backend, options->device, options->sleep_in_waits};
  if (!status) status = tb_engine_open(wanted, self->pool, &self->transport.engine, error);
  if (!status) status = tb_registry_create(0, &self->registry, error);
  if (status) {
    close_embedded(&self->transport);
    return status;
  }
  self->transport.tries = &registry_calls;
  self->transport.trie_context = self->sequences.registry = self->registry;
  *transport = &self->transport;
  return TOMBOLA_OK;
}
