/* The transport that sends a handle's steps over one Decode stream. */
#include <stdlib.h>

#include "client/sdk/transport.h"
#include "client/served/connection.h"
#include "client/served/staging.h"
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
  tb_staging staging;
  tb_berth *berths[TOMBOLA_MAX_IN_FLIGHT]; /* step n's is at n modulo the length */
  uint64_t sent, received;
} served;

static tombola_status stage_and_send(served *self, tb_order order, tb_berth **berth,
                                     tombola_error *error) {
  tombola_step staged = *order.step;
  order.step = &staged;
  tb_placement placement;
  TB_TRY(tb_stage(&self->staging, &staged, &placement, berth, error));
  tb_arena_reset(&self->arena);
  tb_loans loans = 0;
  grpc_byte_buffer *request;
  TB_TRY(
      tb_pack_placed_step(&order, &placement, &self->seeds, &self->arena, &loans, &request, error));
  return tb_stream_send(self->stream, request, &loans, self->timeout_ms, error);
}

static tombola_status send_step(tb_transport *transport, const tb_order *order,
                                tombola_error *error) {
  served *self = (served *)transport;
  if (tb_has_device_results(&order->device))
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED,
                   "a served step's results cannot go to device memory");
  tb_berth **berth = &self->berths[self->sent % TOMBOLA_MAX_IN_FLIGHT];
  const tombola_status status = stage_and_send(self, *order, berth, error);
  if (status)
    tb_berth_leave(&self->staging, *berth);
  else
    self->sent++;
  return status;
}

static tombola_status receive_outcome(tb_transport *transport, const tb_order *order,
                                      tb_outcome *outcome, tombola_error *error) {
  served *self = (served *)transport;
  tb_arena_reset(&self->arena);
  grpc_byte_buffer *reply;
  const tombola_status lost = tb_stream_receive(self->stream, self->timeout_ms, &reply, error);
  tb_berth_leave(&self->staging, self->berths[self->received++ % TOMBOLA_MAX_IN_FLIGHT]);
  if (lost) return lost;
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
  tb_staging_free(&self->staging);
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
  tombola_status status = tb_stream_open(options, TB_DECODE_METHOD, &self->stream, error);
  if (status) {
    free(self);
    return status;
  }
  self->transport.buffers = (tb_buffers){.ordinal = options->device, .transport = options->transport};
  self->staging.buffers = &self->transport.buffers;
  status = tb_staging_reattach(&self->staging, self->stream, self->timeout_ms, error);
  if (status)
    close_served(&self->transport);
  else
    *transport = &self->transport;
  return status;
}
