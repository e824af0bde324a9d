/* The client of echo_server: the SDK's kind of connection, one batch a round trip, and no copy. */
#ifndef TOMBOLA_TOOLS_BENCH_SERVED_ECHO_CLIENT_H
#define TOMBOLA_TOOLS_BENCH_SERVED_ECHO_CLIENT_H

#include "client/served/connection.h"

typedef struct tb_echo {
  tb_connection connection;
  grpc_completion_queue *queue;
  grpc_call *call;
} tb_echo;

tombola_status tb_echo_open(const char *address, tb_echo *echo, tombola_error *error);
void tb_echo_close(const tb_echo *echo);

/* Sends `request_bytes` (at least 4), all but the first four from `payload`. */
tombola_status tb_echo_round_trip(const tb_echo *echo, const void *payload, size_t request_bytes,
                                  uint32_t reply_bytes, tombola_error *error);

#endif
