/* The service's methods, from a request's bytes to its reply's. They know nothing of sockets. */
#ifndef TOMBOLA_SERVER_METHODS_H
#define TOMBOLA_SERVER_METHODS_H

#include "core/trie/upload.h"
#include "server/workspace.h"

/* What the methods keep for one call. Starts zeroed. */
typedef struct tb_stream_state {
  tb_permission permission;
  tb_cancellation cancellation;
  tb_sequences sequences;
  tb_upload *upload;
  struct tb_registrar *registrar; /* once it has opened regions */
  bool announces;                 /* it has announced a request */
  uint64_t next_bytes;            /* what its next request is expected to have */

  /* The request under way. The caller of a method owns both messages, and clears all four. */
  grpc_byte_buffer *request, *reply;
  void *unpacked;         /* see TB_DEFERRED */
  tombola_status refusal; /* for the log: what the reply says has failed */
} tb_stream_state;

void tb_stream_state_free(tb_workspace *workspace, tb_stream_state *stream);

/* Reads stream->request, and may set stream->reply. A failure ends the call. */
typedef tombola_status tb_answer_request(tb_workspace *workspace, tb_stream_state *stream,
                                         tombola_error *error);

/* Private results of a method, beside TB_CANCELLED. The first two are gRPC's codes of those names.
 * TB_DEFERRED says that the request is long, has changed nothing yet, and is in stream->unpacked.
 * The caller keeps the workspace's arena, and calls the method again on a thread for long steps. */
#define TB_NOT_FOUND TB_PRIVATE_STATUS(110)
#define TB_DENIED TB_PRIVATE_STATUS(111)
#define TB_DEFERRED TB_PRIVATE_STATUS(112)

/* Call this before work that is estimated at `nanoseconds`. It returns TB_DEFERRED if the work is
 * long and this thread is for short steps. */
tombola_status tb_defer_if_long(const tb_workspace *workspace, tb_stream_state *stream,
                                void *unpacked, uint64_t nanoseconds, tombola_error *error);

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

/* In tries.c, health.c and reflection.c. */
tb_answer_request tb_put_trie, tb_list_tries, tb_drop_trie, tb_run_transition;
tb_answer_request tb_check_health, tb_watch_health, tb_reflect;
/* The last message of a watch of health. */
grpc_byte_buffer *tb_pack_not_serving(void);

#endif
