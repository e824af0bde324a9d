/* The transport that sends a handle's steps over one Decode stream. */
#include <stdlib.h>

#include "client/sdk/transport.h"
#include "client/served/connection.h"
#include "client/served/stream.h"
#include "client/served/tries.h"
#include "core/base/error.h"
#include "proto/request.h"
#include "proto/response.h"
#include "proto/rpc.h"

typedef struct served {
  tb_transport transport;
  tb_stream *stream;
  uint32_t timeout_ms;
  tb_remote_shelf shelf;
  tb_seed_source seeds;
  tb_arena arena; /* holds one request while it is packed, or one outcome */
} served;

static tombola_status send_step(tb_transport *transport, const tb_order *order,
                                tombola_error *error) {
  served *self = (served *)transport;
  const tombola_step *step = order->step;
  if (tb_has_device_results(&order->device))
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED,
                   "a served step's results cannot go to device memory");
  if (step->logits.memory || step->draft_logits.memory || step->masks.memory)
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED, "this build cannot send device memory");
  tb_arena_reset(&self->arena);
  tb_loans loans = 0;
  grpc_byte_buffer *request;
  TB_TRY(tb_pack_step(order, &self->seeds, &self->arena, &loans, &request, error));
  return tb_stream_send(self->stream, request, &loans, self->timeout_ms, error);
}

static tombola_status receive_outcome(tb_transport *transport, const tb_order *order,
                                      tb_outcome *outcome, tombola_error *error) {
  served *self = (served *)transport;
  tb_arena_reset(&self->arena);
  grpc_byte_buffer *reply;
  TB_TRY(tb_stream_receive(self->stream, self->timeout_ms, &reply, error));
  tombola_status refusal;
  tombola_error cause;
  const tombola_status unread =
      tb_unpack_decode_response(reply, order, &self->arena, outcome, &refusal, &cause);
  grpc_byte_buffer_destroy(reply);
  /* The step may have moved sequences, and there is no telling where to. */
  if (unread) return tb_stream_abandon(self->stream, cause.message, error);
  return refusal ? TB_FAIL(error, refusal, "%s", cause.message) : TOMBOLA_OK;
}

static void close_served(tb_transport *transport) {
  served *self = (served *)transport;
  tb_stream_close(self->stream);
  tb_arena_free(&self->arena);
  free(self);
}

tombola_status tb_open_served(const tombola_options *options, tb_transport **transport,
                              tombola_error *error) {
  served *self = malloc(sizeof *self);
  if (!self) return TB_NO_MEMORY(error);
  *self = (served){
      .transport = {.send = send_step, .receive = receive_outcome, .close = close_served},
      .timeout_ms = options->timeout_ms ? options->timeout_ms : TB_DEFAULT_STEP_MS,
  };
  self->shelf = (tb_remote_shelf){&self->stream, self->timeout_ms};
  self->transport.tries = &tb_remote_shelf_calls;
  self->transport.trie_keeper = &self->shelf;
  const tombola_status status = tb_stream_open(options, TB_DECODE_METHOD, &self->stream, error);
  if (status)
    free(self);
  else
    *transport = &self->transport;
  return status;
}
