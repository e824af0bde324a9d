/* A call, from the moment that accept.c takes it until gRPC has finished with it.
 *
 * A call does one thing at a time: it sends a reply and reads the next request, or waits for
 * memory, or is being answered. So its steps run in order, it buffers one reply at most, and
 * HTTP/2's flow control holds back a client that does not read. Beside that it always waits for its
 * own end, which tells it at once of a cancellation or a deadline. */
#ifndef TOMBOLA_SERVER_CALL_H
#define TOMBOLA_SERVER_CALL_H

#include "server/methods.h"

#define TB_DRAINING_MESSAGE "the server is shutting down"

typedef struct tb_call {
  tb_waiter waiter; /* first, so that a waiter can be cast to its call */
  tb_waiter closing;
  tb_service *service;
  const tb_method *method;
  tb_stream_state stream;
  bool admitted, sent_headers;
  grpc_status_code code;
  tb_number reads; /* odd while it waits for a request */

  /* The request under way. */
  tb_reservation reservation;
  tb_budget_kind budget;
  bool has_reserved; /* spares the small requests of a stream the admission's lock */
  tb_long_step long_step;
  tb_arena arena; /* holds a long step's unpacked request */
  tombola_status status;
  tombola_error error;

  /* What gRPC's pending operations use. */
  grpc_metadata headers[2]; /* the draw version, and for a stream --max-message */
  size_t header_count;
  size_t reply_charge;
  grpc_slice details;
  int cancelled;

  /* The lock of the service's list of calls guards these. */
  LIST_ENTRY(tb_call) link;
  uint64_t seen_reads;
  int64_t seen_at; /* when `reads` was first seen to have that value */
  bool watching, was_idle, is_closed;
  unsigned batches_left; /* before it can be freed */
} tb_call;

/* Probes of health are counted apart, so that a full server is not taken for a dead one. */
static inline bool tb_is_probe(const tb_call *call) { return call->method->needs == TB_MAY_PROBE; }

/* From accept.c. */
typedef struct tb_acceptor {
  tb_waiter waiter;
  grpc_server *server;
  grpc_completion_queue *queue;
  grpc_call *call;
  grpc_call_details details;
  grpc_metadata_array headers;
  atomic_bool done; /* the server has shut down */
} tb_acceptor;
void tb_accept_calls(tb_acceptor *acceptor);

/* From requests.c: sends the reply if there is one, and reads and answers the next request. */
void tb_call_read_request(tb_call *call);
/* Runs the step of a call that has left the queue of long steps, and wakes the call. */
void tb_call_run_long_step(tb_call *call, tb_workspace *workspace);

/* The rest are from call.c. After one that starts an operation, another thread may own the call. */

/* Lists the call, and admits it unless it has a code already or --max-streams is reached. */
void tb_call_open(tb_call *call);
/* Starts `own`, which may be NULL, together with the headers and the reply that are yet unsent. */
void tb_call_start(tb_call *call, const grpc_op *own, tb_resume *resume);
void tb_call_drop_reply(tb_call *call);
void tb_call_finish(tb_call *call, tb_workspace *workspace, grpc_status_code code,
                    const char *message);
/* Sends the reply, and leaves the call open until the server stops serving. */
void tb_call_watch_health(tb_call *call);
/* `name` and `value` are one more field, and `cause` another unless it is NULL. */
void tb_call_log(const tb_call *call, tb_log_level level, const char *message, const char *name,
                 const char *value, const char *cause);

/* Whether no call holds anything, refused ones included. */
bool tb_calls_are_over(tb_call_list *calls);
/* The number of calls that have begun or read a request within the last second. */
uint32_t tb_calls_count_active(tb_call_list *calls);
/* Tells those that watch health that the server no longer serves. */
void tb_calls_end_watches(tb_call_list *calls);
/* Ends the streams that have waited this long for a request. */
void tb_calls_end_idle_streams(tb_call_list *calls, int64_t nanoseconds);

#endif
