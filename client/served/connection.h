/* A gRPC channel over a socket that the SDK connects itself.
 *
 * gRPC does not abandon a write that the peer is not reading, even for a cancelled call, and such a
 * write holds the caller's logits. Shutting the socket down is the one way to end it. Connecting
 * here also names the cause of a failure at once, and no proxy variable applies. */
#ifndef TOMBOLA_CLIENT_SERVED_CONNECTION_H
#define TOMBOLA_CLIENT_SERVED_CONNECTION_H

#include <grpc/grpc.h>

#include "tombola/types.h"

typedef struct tb_connection {
  grpc_channel *channel;
  int socket; /* a duplicate of the channel's */
} tb_connection;

/* gRPC stays initialised until tb_disconnect. `deadline` is on the monotonic clock. */
tombola_status tb_connect(const char *address, gpr_timespec deadline, tb_connection *connection,
                          tombola_error *error);

/* Makes every read and write fail, those under way included. */
void tb_connection_sever(const tb_connection *connection);

void tb_disconnect(const tb_connection *connection);

#endif
