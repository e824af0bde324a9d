/* A server's methods, called on this thread with no socket. */
#ifndef TOMBOLA_TESTS_SERVER_DESK_H
#define TOMBOLA_TESTS_SERVER_DESK_H

#include "server/methods.h"
#include "server/server.h"

/* Starts a server that listens nowhere. `words` are its options, and end with NULL. */
tb_server *tb_start_unheard_server(const char *const *words);

/* A worker and a call. */
typedef struct tb_desk {
  tb_workspace workspace;
  tb_holdings holdings;
} tb_desk;

void tb_desk_open(tb_desk *desk, tb_server *server);
void tb_desk_close(tb_desk *desk);

/* Takes `request`. The caller owns *reply, which may be NULL. */
tombola_status tb_desk_ask(tb_desk *desk, const char *path, grpc_byte_buffer *request,
                           grpc_byte_buffer **reply);

/* A step, or number `seed` of tb_scenario_step, as a DecodeRequest that borrows nothing. */
grpc_byte_buffer *tb_request_of(const tombola_step *step);
grpc_byte_buffer *tb_scenario_request(uint64_t seed, uint32_t vocab_size);

#endif
