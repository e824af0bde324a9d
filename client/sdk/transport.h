/* How a handle's steps reach an engine: in this process, or over the wire. */
#ifndef TOMBOLA_CLIENT_SDK_TRANSPORT_H
#define TOMBOLA_CLIENT_SDK_TRANSPORT_H

#include "client/sdk/buffers.h"
#include "client/sdk/trie_calls.h"
#include "core/engine/engine.h"
#include "tombola/tombola.h"

typedef struct tb_transport tb_transport;

/* The first member of each transport's own struct. Steps have passed tb_step_check, and at most
 * TOMBOLA_MAX_IN_FLIGHT are sent and not yet received. A step stays in place meanwhile. */
struct tb_transport {
  /* Starts a step. After a failure the step is not in flight. */
  tombola_status (*send)(tb_transport *self, const tb_envelope *envelope, tombola_error *error);
  /* Ends the oldest step, which is in `envelope`. The outcome lasts until the next call. */
  tombola_status (*receive)(tb_transport *self, const tb_envelope *envelope, tb_outcome *outcome,
                            tombola_error *error);
  /* Whether the oldest step has ended, or its server is lost. It does not block. */
  bool (*is_ready)(tb_transport *self);
  /* Is told what any other call to the server came to, and says whether to make it again, on
   * another server. If not, it may add to `cause`. NULL in this process. */
  bool (*recover)(tb_transport *self, tombola_status status, tombola_error *cause);
  void (*close)(tb_transport *self);
  /* NULL unless it is in this process, and then each step is received before the next is sent. */
  tb_engine *engine;
  tb_sequences *sequences; /* the engine's, if there is one */
  tb_buffers buffers;      /* `close` clears them */
  const tb_trie_calls *tries;
  void *trie_context;
};

/* Whether to make again a call that gave `status` and `cause`. If not, passes a failure on. */
bool tb_try_elsewhere(tb_transport *transport, tombola_status status, tombola_error *cause,
                      tombola_error *error);

/* Fails if the handle is NULL or has steps in flight. */
tombola_status tb_idle_transport(tombola *handle, tb_transport **transport, tombola_error *error);

/* Refuses `call`, by name, on a served handle. */
tombola_status tb_check_embedded(const tombola *handle, const char *call, tombola_error *error);

tombola_status tb_open_embedded(const tombola_options *options, tb_transport **transport,
                                tombola_error *error);

/* libtombola_grpc connects; libtombola refuses. */
tombola_status tb_open_served(const tombola_options *options, tb_transport **transport,
                              tombola_error *error);

#endif
