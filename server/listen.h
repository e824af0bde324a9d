/* Binding a server to an address, with the checks that gRPC leaves out. */
#ifndef TOMBOLA_SERVER_LISTEN_H
#define TOMBOLA_SERVER_LISTEN_H

#include "server/access.h"

/* An address as it was given, but with the port that it got. */
typedef struct tb_bound_address {
  char text[320];
} tb_bound_address;

tb_bound_address tb_with_port(const char *address, int port);

/* Changes the umask for a moment. Errors: INVALID_ARGUMENT for an address that is malformed, or
 * that other hosts could reach without `access` allowing it; UNAVAILABLE if it cannot be bound. */
tombola_status tb_listen(grpc_server *server, const char *address, const tb_access *access,
                         tb_bound_address *bound, tombola_error *error);

#endif
