/* A separate gRPC call with any number of requests and then one reply, as the calls on tries are.
 * It uses the connection of a handle's stream, so that it reaches the same server. */
#ifndef TOMBOLA_CLIENT_SERVED_EXCHANGE_H
#define TOMBOLA_CLIENT_SERVED_EXCHANGE_H

#include "client/served/stream.h"

typedef struct tb_exchange {
  tb_grpc_stream *stream;
  uint32_t timeout_ms; /* for each request, and for the reply; past it, the stream is abandoned */
  grpc_completion_queue *queue;
  grpc_call *call;
  bool halted, timed_out;
} tb_exchange;

/* tb_exchange_end must follow. */
tb_exchange tb_exchange_begin(tb_grpc_stream *stream, const char *method, uint32_t timeout_ms);

/* Copies the request. Once `halted`, it sends nothing, and the end tells why. */
tombola_status tb_exchange_send(tb_exchange *exchange, const ProtobufCMessage *request,
                                tombola_error *error);

/* The reply lives in `arena`. `status` is that of the sending: a failure there cancels the call. */
tombola_status tb_exchange_end(tb_exchange *exchange, tombola_status status,
                               const ProtobufCMessageDescriptor *type, tb_arena *arena,
                               ProtobufCMessage **reply, tombola_error *error);

#endif
