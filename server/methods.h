/* The service's methods, from a request's bytes to its reply's. They know nothing of sockets. */
#ifndef TOMBOLA_SERVER_METHODS_H
#define TOMBOLA_SERVER_METHODS_H

#include "core/engine/engine.h"
#include "core/trie/upload.h"
#include "server/service.h"

/* What one thread works with. */
typedef struct tb_workspace {
  struct tb_ticket *ticket; /* of the request that it is answering */
  tb_service *service;
  tb_engine *engine;
  tb_arena arena;
  size_t largest_message; /* in bytes, since it last gave memory back */
  tb_metrics metrics;
} tb_workspace;

/* What one call holds between its requests. Starts zeroed. */
typedef struct tb_stream_state {
  tb_permission permission;
  tb_sequences sequences;
  tb_upload *upload;
  struct tb_registrar *registrar; /* once it has opened regions */
  bool announces;                 /* it has announced a request */
  uint64_t next_bytes;            /* what its next request is expected to have */
} tb_stream_state;

/* A failure ends the call. */
typedef tombola_status tb_answer_request(tb_workspace *workspace, tb_stream_state *stream,
                                         const grpc_byte_buffer *request, grpc_byte_buffer **reply,
                                         tombola_error *error);

/* Reaches the client as NOT_FOUND. */
#define TB_NOT_FOUND TOMBOLA_UNKNOWN_SEQUENCE
/* Reaches the client as PERMISSION_DENIED. */
#define TB_DENIED TOMBOLA_WRONG_POSITION
/* No failure: the request must wait for a turn, and will be given again. */
#define TB_LATER TOMBOLA_START_AGAIN

typedef enum tb_method_shape {
  TB_UNARY,
  TB_STREAM, /* answers any number of requests */
  TB_UPLOAD, /* takes any number, and answers their end, which comes as a NULL request */
  TB_WATCH   /* answers one, and speaks again when the server stops serving */
} tb_method_shape;

typedef struct tb_method {
  const char *path;
  tb_method_shape shape;
  tb_permission needs;
  tb_answer_request *answer;
} tb_method;

/* NULL if there is none. */
const tb_method *tb_method_at(grpc_slice path);

void tb_stream_state_free(tb_workspace *workspace, tb_stream_state *stream);

#endif
