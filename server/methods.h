/* The service's methods, from a request's bytes to its reply's. They know nothing of sockets. */
#ifndef TOMBOLA_SERVER_METHODS_H
#define TOMBOLA_SERVER_METHODS_H

#include <grpc/grpc.h>

#include "core/engine/engine.h"

/* What one thread works with. */
typedef struct tb_workspace {
  tb_engine *engine;
  tb_arena arena;
  size_t largest_request; /* in bytes, since it last gave memory back */
} tb_workspace;

/* What one call holds between its requests. Starts zeroed. */
typedef struct tb_holdings {
  tb_sequences sequences;
} tb_holdings;

typedef struct tb_method {
  const char *path;
  bool streams; /* answers any number of requests, where a unary method answers one */
  /* A failure ends the call. */
  tombola_status (*answer)(tb_workspace *workspace, tb_holdings *holdings,
                           const grpc_byte_buffer *request, grpc_byte_buffer **reply,
                           tombola_error *error);
} tb_method;

/* NULL if there is none. */
const tb_method *tb_method_at(grpc_slice path);

void tb_holdings_free(tb_holdings *holdings);

#endif
