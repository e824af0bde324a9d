#include "client/served/exchange.h"

#include "client/served/connection.h"
#include "core/base/error.h"
#include "proto/rpc.h"
#include "proto/runtime.h"

static void run(tb_exchange *exchange, const grpc_op *operations, size_t count) {
  if (grpc_call_start_batch(exchange->call, operations, count, exchange, NULL)) {
    exchange->halted = true;
    return;
  }
  grpc_event event = tb_next_event(exchange->queue, tb_deadline_in(exchange->timeout_ms));
  if (event.type != GRPC_OP_COMPLETE) {
    exchange->timed_out = true;
    grpc_call_cancel(exchange->call, NULL);
    tb_grpc_stream_abandon(exchange->stream, "no answer in time", NULL);
    event = tb_next_event(exchange->queue, gpr_inf_future(GPR_CLOCK_MONOTONIC));
  }
  exchange->halted |= !event.success || exchange->timed_out;
}

tb_exchange tb_exchange_begin(tb_grpc_stream *stream, const char *method, uint32_t timeout_ms) {
  tb_connection *connection = tb_grpc_stream_connection(stream);
  tb_exchange exchange = {.stream = stream,
                          .timeout_ms = timeout_ms,
                          .queue = grpc_completion_queue_create_for_next(NULL)};
  exchange.call = grpc_channel_create_call(connection->channel, NULL, GRPC_PROPAGATE_DEFAULTS,
                                           exchange.queue, grpc_slice_from_static_string(method),
                                           NULL, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
  const grpc_op opening = {.op = GRPC_OP_SEND_INITIAL_METADATA,
                           .data.send_initial_metadata = {.count = connection->header_count,
                                                          .metadata = connection->headers}};
  run(&exchange, &opening, 1);
  return exchange;
}

tombola_status tb_exchange_send(tb_exchange *exchange, const ProtobufCMessage *request,
                                tombola_error *error) {
  if (exchange->halted) return TOMBOLA_OK;
  grpc_op write = {.op = GRPC_OP_SEND_MESSAGE};
  TB_TRY(tb_pack(request, &write.data.send_message.send_message, error));
  run(exchange, &write, 1);
  grpc_byte_buffer_destroy(write.data.send_message.send_message);
  return TOMBOLA_OK;
}

static tombola_status status_of(grpc_status_code code, grpc_slice details, tombola_error *error) {
  static const tombola_status statuses[] = {
      [GRPC_STATUS_INVALID_ARGUMENT] = TOMBOLA_INVALID_ARGUMENT,
      [GRPC_STATUS_NOT_FOUND] = TOMBOLA_UNKNOWN_TRIE,
      [GRPC_STATUS_PERMISSION_DENIED] = TOMBOLA_UNSUPPORTED,
      [GRPC_STATUS_RESOURCE_EXHAUSTED] = TOMBOLA_LIMIT_EXCEEDED,
      [GRPC_STATUS_UNIMPLEMENTED] = TOMBOLA_UNSUPPORTED,
      [GRPC_STATUS_DATA_LOSS] = TOMBOLA_BAD_FILE,
  };
  if ((size_t)code < sizeof statuses / sizeof *statuses && statuses[code])
    return TB_FAIL(error, statuses[code], "%.*s", TB_SLICE_TEXT(details));
  return TB_FAIL(error, TOMBOLA_UNAVAILABLE, "lost the server: %.*s (gRPC status %d)",
                 TB_SLICE_TEXT(details), (int)code);
}

static tombola_status receive(tb_exchange *exchange, const ProtobufCMessageDescriptor *type,
                              tb_arena *arena, ProtobufCMessage **reply, tombola_error *error) {
  grpc_metadata_array headers = {0}, trailers = {0};
  grpc_byte_buffer *bytes = NULL;
  grpc_status_code code = GRPC_STATUS_UNKNOWN;
  grpc_slice details = grpc_empty_slice();
  const grpc_op ending[] = {
      {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
      {.op = GRPC_OP_RECV_INITIAL_METADATA,
       .data.recv_initial_metadata.recv_initial_metadata = &headers},
      {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &bytes},
      {.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
       .data.recv_status_on_client = {.trailing_metadata = &trailers,
                                      .status = &code,
                                      .status_details = &details}},
  };
  run(exchange, ending, sizeof ending / sizeof *ending);
  tombola_status status;
  if (exchange->timed_out)
    status = TB_FAIL(error, TOMBOLA_UNAVAILABLE, "lost the server: no answer in %u ms",
                     exchange->timeout_ms);
  else if (code || !bytes)
    status = status_of(code, details, error);
  else
    status = tb_unpack(type, bytes, NULL, arena, reply, error);
  grpc_byte_buffer_destroy(bytes);
  grpc_slice_unref(details);
  grpc_metadata_array_destroy(&headers);
  grpc_metadata_array_destroy(&trailers);
  return status;
}

tombola_status tb_exchange_end(tb_exchange *exchange, tombola_status status,
                               const ProtobufCMessageDescriptor *type, tb_arena *arena,
                               ProtobufCMessage **reply, tombola_error *error) {
  if (!status) status = receive(exchange, type, arena, reply, error);
  grpc_call_unref(exchange->call);
  grpc_completion_queue_destroy(exchange->queue);
  return status;
}
