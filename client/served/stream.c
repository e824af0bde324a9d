/* With gRPC's event engine off (proto/tuning.c), bytes move only while a thread waits on the
 * completion queue. So a send waits until the socket has the whole request. It takes in replies
 * meanwhile, since a server reads no further while its reply is stuck. And the keepalive thread
 * polls once a second, since a peer closes a connection that does not answer its pings. */
#include "client/served/stream.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/served/connection.h"
#include "client/served/keepalive.h"
#include "core/base/error.h"
#include "core/base/words.h"
#include "proto/request.h"
#include "proto/rpc.h"
#include "proto/runtime.h"
#include "tombola/tombola.h"

/* gRPC takes one operation of each kind at a time. */
enum { HEADERS, SEND, RECEIVE, STATUS, OPERATIONS };

struct tb_grpc_stream {
  tb_connection connection;
  grpc_completion_queue *queue;
  grpc_call *call;
  uint64_t max_message;

  tb_keepalive keepalive;
  bool has_keepalive;
  pthread_mutex_t lock; /* guards all below */
  uint64_t sent_at_last_poll;

  bool pending[OPERATIONS]; /* each is also its operation's tag */
  bool halted;              /* the call has ended or an operation failed; the status says why */
  bool replies_ended;       /* no more replies will come */
  grpc_metadata_array headers, trailers;
  grpc_status_code status;
  grpc_slice details;

  grpc_byte_buffer *incoming;
  grpc_byte_buffer *replies[TOMBOLA_MAX_IN_FLIGHT]; /* reply n is at n modulo the length */
  uint64_t sent, arrived, taken;
  uint64_t polled; /* how many replies have been polled for; the last has `poll_deadline` */
  gpr_timespec poll_deadline;

  bool lost;
  tombola_error loss;
};

/* ---- Moving bytes -------------------------------------------------------------------------- */

static void start(tb_grpc_stream *stream, int kind, const grpc_op *operations, size_t count) {
  stream->pending[kind] = grpc_call_start_batch(stream->call, operations, count,
                                                &stream->pending[kind], NULL) == GRPC_CALL_OK;
  stream->halted |= !stream->pending[kind];
}

/* It reads on after a failed send, since gRPC holds the status back behind any unread reply. */
static void read_if_due(tb_grpc_stream *stream) {
  if (stream->pending[RECEIVE] || stream->replies_ended || stream->arrived == stream->sent) return;
  const grpc_op read = {.op = GRPC_OP_RECV_MESSAGE,
                        .data.recv_message.recv_message = &stream->incoming};
  start(stream, RECEIVE, &read, 1);
}

/* Waits for one operation to end; false at the deadline. */
static bool pump(tb_grpc_stream *stream, gpr_timespec deadline) {
  const grpc_event event = tb_next_event(stream->queue, deadline);
  if (event.type != GRPC_OP_COMPLETE) return false;
  *(bool *)event.tag = false;
  stream->halted |= !event.success || event.tag == &stream->pending[STATUS];
  if (event.tag != &stream->pending[RECEIVE]) return true;
  if (stream->incoming)
    stream->replies[stream->arrived++ % TOMBOLA_MAX_IN_FLIGHT] = stream->incoming;
  else
    stream->halted = stream->replies_ended = true;
  stream->incoming = NULL;
  read_if_due(stream);
  return true;
}

static bool await(tb_grpc_stream *stream, int kind, gpr_timespec deadline) {
  while (stream->pending[kind])
    if (!pump(stream, deadline)) return false;
  return true;
}

/* ---- Losing the server --------------------------------------------------------------------- */

/* Ends the call now, not when the stream is closed: until gRPC releases a call it holds the unsent
 * parts of a request, which may be the caller's logits. */
static void stop(tb_grpc_stream *stream) {
  if (!stream->call) return;
  stream->halted = stream->replies_ended = true;
  grpc_call_cancel(stream->call, NULL);
  tb_connection_sever(&stream->connection);
  for (int kind = 0; kind < OPERATIONS; kind++)
    await(stream, kind, gpr_inf_future(GPR_CLOCK_MONOTONIC));
  grpc_call_unref(stream->call);
  stream->call = NULL;
}

/* gRPC enforces one of the server's limits itself, in words that do not name it. */
static const char *unnamed_limit(const tb_grpc_stream *stream) {
  const bool is_named = memmem(GRPC_SLICE_START_PTR(stream->details),
                               GRPC_SLICE_LENGTH(stream->details), "--max-", strlen("--max-"));
  return stream->status == GRPC_STATUS_RESOURCE_EXHAUSTED && !is_named ? "past its --max-memory: "
                                                                       : "";
}

/* Marks the server as lost after a wait has failed, and records whether the call ended or the
 * deadline passed. */
static void lose(tb_grpc_stream *stream, gpr_timespec deadline, uint32_t timeout_ms) {
  if (stream->lost) return;
  stream->lost = true;
  if (!await(stream, STATUS, deadline))
    tb_describe(&stream->loss, "no answer in %u ms", timeout_ms);
  else if (GRPC_SLICE_IS_EMPTY(stream->details))
    tb_describe(&stream->loss, "the call ended with gRPC status %d", (int)stream->status);
  else
    tb_describe(&stream->loss, "%s%.*s", unnamed_limit(stream), TB_SLICE_TEXT(stream->details));
  stop(stream);
}

static tombola_status report_loss(const tb_grpc_stream *stream, tombola_error *error) {
  return TB_FAIL(error, TOMBOLA_UNAVAILABLE, "lost the server: %s", stream->loss.message);
}

static void drop_replies(tb_grpc_stream *stream) {
  while (stream->taken < stream->arrived)
    grpc_byte_buffer_destroy(stream->replies[stream->taken++ % TOMBOLA_MAX_IN_FLIGHT]);
}

tombola_status tb_grpc_stream_abandon(tb_grpc_stream *stream, const char *cause,
                                      tombola_error *error) {
  pthread_mutex_lock(&stream->lock);
  stream->lost = true;
  tb_describe(&stream->loss, "%s", cause);
  stop(stream);
  drop_replies(stream);
  pthread_mutex_unlock(&stream->lock);
  return report_loss(stream, error);
}

/* ---- Requests and replies ------------------------------------------------------------------ */

static void await_write(tb_grpc_stream *stream, gpr_timespec deadline, uint32_t timeout_ms) {
  while (stream->pending[SEND] && !stream->halted && pump(stream, deadline)) continue;
  if (stream->pending[SEND] || stream->halted) lose(stream, deadline, timeout_ms);
}

/* Waits until gRPC no longer points into the caller's memory. That nearly always holds when the
 * write completes. But a call that fails meanwhile may keep its slices until it is released, which
 * `lose` does. */
static void await_loans(tb_grpc_stream *stream, const tb_loans *loans, gpr_timespec deadline,
                        uint32_t timeout_ms) {
  while (atomic_load(loans)) {
    if (stream->halted || !tb_ms_until(deadline)) lose(stream, deadline, timeout_ms);
    pump(stream, tb_deadline_in(1));
  }
}

/* The buffer hint makes the announcement share a socket write with the request. */
void tb_grpc_stream_announce(tb_grpc_stream *stream, const grpc_byte_buffer *request,
                             uint32_t timeout_ms) {
  const size_t bytes = request->data.raw.slice_buffer.length;
  if (bytes <= TB_LARGE_REQUEST_BYTES) return;
  const gpr_timespec deadline = tb_deadline_in(timeout_ms);
  const grpc_op write = {.op = GRPC_OP_SEND_MESSAGE,
                         .flags = GRPC_WRITE_BUFFER_HINT,
                         .data.send_message.send_message = tb_pack_announcement(bytes)};
  pthread_mutex_lock(&stream->lock);
  if (!stream->halted) start(stream, SEND, &write, 1);
  await_write(stream, deadline, timeout_ms);
  pthread_mutex_unlock(&stream->lock);
  grpc_byte_buffer_destroy(write.data.send_message.send_message);
}

tombola_status tb_grpc_stream_send(tb_grpc_stream *stream, grpc_byte_buffer *request,
                                   const tb_loans *loans, uint32_t timeout_ms,
                                   tombola_error *error) {
  const gpr_timespec deadline = tb_deadline_in(timeout_ms);
  pthread_mutex_lock(&stream->lock);
  if (!stream->halted) {
    const grpc_op write = {.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = request};
    start(stream, SEND, &write, 1);
    stream->sent++;
    read_if_due(stream);
  }
  await_write(stream, deadline, timeout_ms);
  grpc_byte_buffer_destroy(request);
  await_loans(stream, loans, deadline, timeout_ms);
  const tombola_status status = stream->lost ? report_loss(stream, error) : TOMBOLA_OK;
  pthread_mutex_unlock(&stream->lock);
  return status;
}

static bool lacks_reply(const tb_grpc_stream *stream) {
  return stream->taken == stream->arrived && !stream->lost;
}

bool tb_grpc_stream_poll(tb_grpc_stream *stream, uint32_t timeout_ms) {
  const gpr_timespec at_once = gpr_inf_past(GPR_CLOCK_MONOTONIC);
  pthread_mutex_lock(&stream->lock);
  if (stream->polled <= stream->taken) {
    stream->polled = stream->taken + 1;
    stream->poll_deadline = tb_deadline_in(timeout_ms);
  }
  while (lacks_reply(stream) && pump(stream, at_once)) continue;
  const bool is_late = gpr_time_cmp(gpr_now(GPR_CLOCK_MONOTONIC), stream->poll_deadline) > 0;
  if (lacks_reply(stream) && (is_late || !stream->pending[STATUS]))
    lose(stream, at_once, timeout_ms);
  const bool ready = !lacks_reply(stream);
  pthread_mutex_unlock(&stream->lock);
  return ready;
}

/* Returns once one more reply has arrived, or the server is lost. */
static void await_reply(tb_grpc_stream *stream, uint32_t timeout_ms) {
  const gpr_timespec deadline = tb_deadline_in(timeout_ms);
  for (const uint64_t before = stream->arrived; stream->arrived == before && !stream->lost;)
    if (!stream->pending[RECEIVE] || !pump(stream, deadline)) lose(stream, deadline, timeout_ms);
}

tombola_status tb_grpc_stream_receive(tb_grpc_stream *stream, uint32_t timeout_ms,
                                      grpc_byte_buffer **reply, tombola_error *error) {
  pthread_mutex_lock(&stream->lock);
  if (lacks_reply(stream)) await_reply(stream, timeout_ms);
  tombola_status status = TOMBOLA_OK;
  if (stream->taken < stream->arrived)
    *reply = stream->replies[stream->taken++ % TOMBOLA_MAX_IN_FLIGHT];
  else
    status = report_loss(stream, error);
  pthread_mutex_unlock(&stream->lock);
  return status;
}

tombola_status tb_grpc_stream_receive_newest(tb_grpc_stream *stream, uint32_t timeout_ms,
                                             grpc_byte_buffer **reply, tombola_error *error) {
  pthread_mutex_lock(&stream->lock);
  while (stream->arrived < stream->sent && !stream->lost) await_reply(stream, timeout_ms);
  const tombola_status status = stream->lost ? report_loss(stream, error) : TOMBOLA_OK;
  if (!status) {
    stream->sent = --stream->arrived;
    *reply = stream->replies[stream->arrived % TOMBOLA_MAX_IN_FLIGHT];
  }
  pthread_mutex_unlock(&stream->lock);
  return status;
}

/* ---- Opening and closing ------------------------------------------------------------------- */

/* A stream that is in use answers pings by itself. */
static void poll_if_idle(void *context) {
  tb_grpc_stream *stream = context;
  if (pthread_mutex_trylock(&stream->lock)) return;
  if (stream->sent == stream->sent_at_last_poll) pump(stream, gpr_inf_past(GPR_CLOCK_MONOTONIC));
  stream->sent_at_last_poll = stream->sent;
  pthread_mutex_unlock(&stream->lock);
}

static tombola_status start_keepalive(tb_grpc_stream *stream, tombola_error *error) {
  stream->keepalive = (tb_keepalive){.poll = poll_if_idle, .context = stream};
  TB_TRY(tb_keepalive_start(&stream->keepalive, error));
  stream->has_keepalive = true;
  return TOMBOLA_OK;
}

static void start_call(tb_grpc_stream *stream, const char *method) {
  pthread_mutex_init(&stream->lock, NULL);

  stream->queue = grpc_completion_queue_create_for_next(NULL);
  stream->call = grpc_channel_create_call(stream->connection.channel, NULL, GRPC_PROPAGATE_DEFAULTS,
                                          stream->queue, grpc_slice_from_static_string(method),
                                          NULL, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
  const grpc_op opening[] = {
      {.op = GRPC_OP_SEND_INITIAL_METADATA,
       .data.send_initial_metadata = {.count = stream->connection.header_count,
                                      .metadata = stream->connection.headers}},
      {.op = GRPC_OP_RECV_INITIAL_METADATA,
       .data.recv_initial_metadata.recv_initial_metadata = &stream->headers},
  };
  const grpc_op ending = {.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
                          .data.recv_status_on_client = {.trailing_metadata = &stream->trailers,
                                                         .status = &stream->status,
                                                         .status_details = &stream->details}};
  start(stream, HEADERS, opening, 2);
  start(stream, STATUS, &ending, 1);
}

/* The likely mistake when a peer takes the connection and then fails it; empty if none is. */
static const char *likely_mistake(const tb_grpc_stream *stream, bool uses_tls) {
  const char *cause = stream->loss.message;
  if (strstr(cause, "no answer in")) return " (is it stopped, or out of file descriptors?)";
  if (stream->status != GRPC_STATUS_UNAVAILABLE || strstr(cause, "shutting down")) return "";
  if (!uses_tls) return " (does it want TLS?)";
  if (strstr(cause, "verify failed")) return " (is the TLS CA the one that signed it?)";
  if (strstr(cause, "not in peer certificate")) return " (is the TLS server name right?)";
  return " (does it speak TLS, or want a client certificate?)";
}

/* gRPC puts the cause last, behind more words than an error has room for. */
static const char *last_cause(const char *text) {
  static const char *const preambles[] = {"last error: ", "SSL routines::"};
  for (size_t i = 0; i < sizeof preambles / sizeof *preambles; i++) {
    const char *found = strstr(text, preambles[i]);
    if (found) text = found + strlen(preambles[i]);
  }
  return text;
}

/* A server that states no limit is taken to have none. */
static uint64_t max_message_in(const grpc_metadata_array *headers) {
  for (size_t i = 0; i < headers->count; i++) {
    if (grpc_slice_str_cmp(headers->metadata[i].key, TB_MAX_MESSAGE_HEADER) != 0) continue;
    char text[24];
    uint64_t bytes;
    (void)snprintf(text, sizeof text, "%.*s", TB_SLICE_TEXT(headers->metadata[i].value));
    if (tb_read_count(text, TB_LEAST_MAX_MESSAGE, UINT64_MAX, &bytes)) return bytes;
  }
  return UINT64_MAX;
}

static tombola_status await_headers(tb_grpc_stream *stream, const tombola_options *options,
                                    gpr_timespec deadline, uint32_t timeout_ms,
                                    tombola_error *error) {
  bool has_version = false;
  if (await(stream, HEADERS, deadline))
    TB_TRY(tb_check_draw_version(&stream->headers, "server", &has_version, error));
  if (has_version) {
    stream->max_message = max_message_in(&stream->headers);
    return TOMBOLA_OK;
  }
  lose(stream, deadline, timeout_ms);
  const bool is_full = stream->status == GRPC_STATUS_RESOURCE_EXHAUSTED;
  if (is_full || stream->status == GRPC_STATUS_UNAUTHENTICATED)
    return TB_FAIL(error, is_full ? TOMBOLA_LIMIT_EXCEEDED : TOMBOLA_INVALID_ARGUMENT,
                   "the server at %.120s refuses: %s", options->address, stream->loss.message);
  return TB_FAIL(error, TOMBOLA_UNAVAILABLE, "no tombolad answers at %.120s: %s%s",
                 options->address, last_cause(stream->loss.message),
                 likely_mistake(stream, tb_wants_tls(options)));
}

tombola_status tb_grpc_stream_open(const tombola_options *options, const char *name,
                                   const char *method, uint32_t timeout_ms, tb_grpc_stream **stream,
                                   tombola_error *error) {
  tb_grpc_stream *opened = calloc(1, sizeof *opened);
  if (!opened) return TB_NO_MEMORY(error);
  const gpr_timespec deadline = tb_deadline_in(timeout_ms);
  tombola_status status = tb_connect(options, name, deadline, &opened->connection, error);
  if (status) {
    free(opened);
    return status;
  }
  start_call(opened, method);
  status = await_headers(opened, options, deadline, timeout_ms, error);
  if (!status) status = start_keepalive(opened, error);
  if (status)
    tb_grpc_stream_close(opened);
  else
    *stream = opened;
  return status;
}

tb_connection *tb_grpc_stream_connection(tb_grpc_stream *stream) { return &stream->connection; }

uint64_t tb_grpc_stream_max_message(tb_grpc_stream *stream) {
  pthread_mutex_lock(&stream->lock);
  const uint64_t bytes = stream->pending[STATUS] ? stream->max_message : UINT64_MAX;
  pthread_mutex_unlock(&stream->lock);
  return bytes;
}

void tb_grpc_stream_close(tb_grpc_stream *stream) {
  if (stream->has_keepalive) tb_keepalive_stop(&stream->keepalive);
  stop(stream);
  drop_replies(stream);
  grpc_metadata_array_destroy(&stream->headers);
  grpc_metadata_array_destroy(&stream->trailers);
  grpc_slice_unref(stream->details);
  grpc_completion_queue_destroy(stream->queue);
  tb_disconnect(&stream->connection);
  pthread_mutex_destroy(&stream->lock);
  free(stream);
}
