/* A server: it listens, accepts calls and hands them to its workers. */
#ifndef TOMBOLA_SERVER_SERVER_H
#define TOMBOLA_SERVER_SERVER_H

#include "server/listen.h"

typedef struct tb_server tb_server;

typedef struct tb_server_options {
  const char *const *addresses;
  size_t address_count;
  bool trusted_network;
  tombola_backend backend;
  uint32_t threads; /* 0 is one for each CPU, up to 16 */
} tb_server_options;

/* Returns once it serves all the addresses, and fills one of `bound` for each. */
tombola_status tb_server_start(const tb_server_options *options, tb_bound_address *bound,
                               tb_server **server, tombola_error *error);

/* The calls that have begun and still hold anything. */
uint32_t tb_server_call_count(const tb_server *server);

/* Stops listening, cancels all calls and frees the server. gRPC never abandons a write to a client
 * that has stopped reading its socket. So after some seconds this gives up and returns false, with
 * threads still running: the process should then _exit. */
bool tb_server_stop(tb_server *server);

#endif
