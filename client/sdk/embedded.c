/* The transport whose engine is in this process. */
#include <stdlib.h>

#include "client/sdk/transport.h"
#include "core/base/error.h"
#include "core/engine/engine.h"

typedef struct embedded {
  tb_transport transport;
  tb_pool *pool;
  tb_engine *engine;
  tb_shelf *shelf;
  tb_sequences sequences;
} embedded;

/* The step runs when it is waited for. */
static tombola_status send_step(tb_transport *transport, const tombola_step *step,
                                tombola_error *error) {
  (void)transport, (void)step, (void)error;
  return TOMBOLA_OK;
}

static tombola_status run_step(tb_transport *transport, const tombola_step *step,
                               tb_outcome *outcome, tombola_error *error) {
  embedded *self = (embedded *)transport;
  return tb_engine_step(self->engine, &self->sequences, step, NULL, outcome, error);
}

static void close_embedded(tb_transport *transport) {
  embedded *self = (embedded *)transport;
  tb_sequences_free(&self->sequences);
  tb_shelf_destroy(self->shelf);
  tb_engine_destroy(self->engine);
  tb_pool_destroy(self->pool);
  free(self);
}

tombola_status tb_open_embedded(const tombola_options *options, tb_transport **transport,
                                tombola_error *error) {
  embedded *self = calloc(1, sizeof *self);
  if (!self) return TB_NO_MEMORY(error);
  tombola_status status = tb_pool_create(options->threads, &self->pool, error);
  if (!status) status = tb_engine_create(options->backend, self->pool, &self->engine, error);
  if (!status) status = tb_shelf_create(0, &self->shelf, error);
  if (status) {
    close_embedded(&self->transport);
    return status;
  }
  self->transport = (tb_transport){.send = send_step,
                                   .receive = run_step,
                                   .close = close_embedded,
                                   .backend = tb_engine_backend(self->engine)};
  self->transport.tries = &tb_shelf_calls;
  self->transport.trie_keeper = self->sequences.shelf = self->shelf;
  *transport = &self->transport;
  return TOMBOLA_OK;
}
