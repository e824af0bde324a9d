/* A call does one thing at a time: "send this reply and read the next request", wait for room or
 * for a turn, or answer. So its steps run in order, it buffers one reply at most, and HTTP/2's flow
 * control holds back a client that does not read.
 *
 * Beside that it waits for its own end, which tells of a cancellation or a deadline at once. */
#include "server/call.h"
#include "proto/request.h"

#include <grpc/support/alloc.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "core/base/error.h"
#include "core/base/memory.h"
#include "server/descriptors.h"
#include "server/room.h"
#include "server/standard.h"
#include "server/turns.h"

#define DRAINING_MESSAGE "the server is shutting down"
/* --max-streams bounds the shorter replies well enough, and counting costs a shared cache line. */
enum { SHORTEST_COUNTED_REPLY = 16 << 10 };

typedef struct call {
  tb_waiter waiter, closing;
  tb_service *service;
  const tb_method *method;
  tb_stream_state stream;
  bool admitted, greeted;
  grpc_status_code code;
  tb_activity activity;
  tb_ticket ticket;
  tb_claim claim;
  bool has_claimed; /* and has yet to settle for nothing */

  /* What the pending batch uses. */
  grpc_metadata headers[2]; /* the draw version, and for a stream --max-message */
  size_t header_count;
  grpc_byte_buffer *request, *reply;
  size_t reply_charge;
  grpc_slice details;
  int cancelled;

  tb_number reads; /* odd while it waits for a request */

  /* The list's lock guards these. */
  LIST_ENTRY(call) link;
  uint64_t seen_reads;
  bool watching, was_idle, is_closed;
  unsigned batches_left; /* before it can be freed */
} call;

struct tb_calls {
  pthread_mutex_t lock;
  LIST_HEAD(, call) all;
  uint32_t admitted[2]; /* by is_probe */
};

static bool is_probe(const call *self) { return self->method->needs == TB_MAY_PROBE; }
static bool may_bring_steps(const call *self) { return self->admitted && !is_probe(self); }
static size_t length_of(const grpc_byte_buffer *buffer) {
  return buffer ? buffer->data.raw.slice_buffer.length : 0;
}

/* ---- Ending -------------------------------------------------------------------------------- */

static void log_call(const call *self, tb_log_level level, const char *message, const char *cause) {
  if (!tb_logs(level)) return;
  char *peer = grpc_call_get_peer(self->waiter.call);
  tb_log_event(level, message, "peer", peer, "method", self->method ? self->method->path : "?",
               "code", tb_code_name(self->code), cause ? "cause" : NULL, cause);
  gpr_free(peer);
}

static void drop_reply(call *self) {
  grpc_byte_buffer_destroy(self->reply);
  if (self->reply_charge) tb_memory_credit(self->reply_charge);
  self->reply = NULL;
  self->reply_charge = 0;
}

/* Before its status is sent, so that a client that has seen the end finds its place free. */
static void give_up_place(call *self) {
  if (!self->admitted) return;
  tb_calls *calls = self->service->calls;
  if (may_bring_steps(self)) tb_workers_remove_call(self->service->workers, self->activity);
  pthread_mutex_lock(&calls->lock);
  calls->admitted[is_probe(self)]--;
  self->admitted = false;
  pthread_mutex_unlock(&calls->lock);
}

static void end_batch(call *self, tb_workspace *workspace) {
  tb_calls *calls = self->service->calls;
  pthread_mutex_lock(&calls->lock);
  const bool is_last = --self->batches_left == 0;
  if (is_last) LIST_REMOVE(self, link);
  pthread_mutex_unlock(&calls->lock);
  if (!is_last) return;
  if (self->cancelled && !self->code) self->code = GRPC_STATUS_CANCELLED;
  if (self->was_idle) self->code = GRPC_STATUS_UNAVAILABLE;
  tb_add(&workspace->metrics.calls[self->code], 1);
  log_call(self, TB_LOG_DEBUG, "a call ended", NULL);
  give_up_place(self);
  drop_reply(self);
  grpc_slice_unref(self->details);
  grpc_call_unref(self->waiter.call);
  free(self);
}

static void on_end(tb_waiter *waiter, tb_workspace *workspace, bool succeeded) {
  (void)succeeded;
  end_batch((call *)waiter, workspace);
}

static void on_closed(tb_waiter *waiter, tb_workspace *workspace, bool succeeded) {
  (void)succeeded;
  call *self = (call *)((char *)waiter - offsetof(call, closing));
  tb_service *service = self->service;
  if (self->cancelled) {
    tb_ticket_cancel(service->turns, &self->ticket);
    tb_claim_cancel(service->room, &self->claim);
  }
  pthread_mutex_lock(&service->calls->lock);
  self->is_closed = true;
  self->watching = false;
  pthread_mutex_unlock(&service->calls->lock);
  end_batch(self, workspace);
}

static void await_close(call *self) {
  const grpc_op closing = {.op = GRPC_OP_RECV_CLOSE_ON_SERVER,
                           .data.recv_close_on_server.cancelled = &self->cancelled};
  grpc_call *handle = self->waiter.call;
  if (grpc_call_start_batch(handle, &closing, 1, tb_then(&self->closing, on_closed), NULL)) abort();
}

/* Adds what is waiting to be sent to at most one operation, and starts them. From then on the
 * call may belong to another thread. gRPC refuses a batch only if the code here is wrong. */
static void start(call *self, const grpc_op *own, tb_resume *resume) {
  grpc_op operations[3];
  size_t count = 0;
  if (own) operations[count++] = *own;
  if (!self->greeted)
    operations[count++] = (grpc_op){
        .op = GRPC_OP_SEND_INITIAL_METADATA,
        .data.send_initial_metadata = {.count = self->header_count, .metadata = self->headers}};
  self->greeted = true;
  if (self->reply)
    operations[count++] =
        (grpc_op){.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = self->reply};
  grpc_call *handle = self->waiter.call;
  if (grpc_call_start_batch(handle, operations, count, tb_then(&self->waiter, resume), NULL))
    abort();
}

static void send_status(call *self, grpc_status_code code, const char *message) {
  self->code = code;
  self->details = grpc_slice_from_copied_string(message);
  const grpc_op status = {
      .op = GRPC_OP_SEND_STATUS_FROM_SERVER,
      .data.send_status_from_server = {.status = code, .status_details = &self->details}};
  start(self, &status, on_end);
}

static void end(call *self, tb_workspace *workspace, grpc_status_code code, const char *message) {
  tb_stream_state_free(workspace, &self->stream);
  /* A reply can wait for its client without end, so it keeps the place. */
  if (!self->reply) give_up_place(self);
  send_status(self, code, message);
}

/* ---- Watching health ----------------------------------------------------------------------- */

/* With the list's lock held. */
static void end_watch(call *self) {
  self->watching = false;
  self->batches_left++;
  self->reply = tb_pack_not_serving();
  send_status(self, GRPC_STATUS_UNAVAILABLE, DRAINING_MESSAGE);
}

static void on_health_sent(tb_waiter *waiter, tb_workspace *workspace, bool succeeded) {
  (void)succeeded;
  call *self = (call *)waiter;
  tb_calls *calls = self->service->calls;
  drop_reply(self);
  pthread_mutex_lock(&calls->lock);
  self->watching = !self->is_closed;
  if (self->watching && self->service->phase != TB_SERVING) end_watch(self);
  pthread_mutex_unlock(&calls->lock);
  end_batch(self, workspace);
}

/* ---- Requests ------------------------------------------------------------------------------ */

static grpc_status_code code_of(tombola_status status) {
  switch (status) {
    case TB_NOT_FOUND:
    case TOMBOLA_UNKNOWN_TRIE:
      return GRPC_STATUS_NOT_FOUND;
    case TB_DENIED:
      return GRPC_STATUS_PERMISSION_DENIED;
    case TOMBOLA_BAD_FILE:
      return GRPC_STATUS_DATA_LOSS;
    case TOMBOLA_LIMIT_EXCEEDED:
    case TOMBOLA_OUT_OF_MEMORY:
      return GRPC_STATUS_RESOURCE_EXHAUSTED;
    case TOMBOLA_UNSUPPORTED:
      return GRPC_STATUS_UNIMPLEMENTED;
    default:
      return GRPC_STATUS_INVALID_ARGUMENT;
  }
}

static tb_resume on_request;

static void on_room(tb_waiter *waiter, tb_workspace *workspace, bool succeeded) {
  (void)workspace, (void)succeeded;
  call *self = (call *)waiter;
  const grpc_op read = {.op = GRPC_OP_RECV_MESSAGE,
                        .data.recv_message.recv_message = &self->request};
  start(self, &read, on_request);
}

static void await_room(tb_waiter *waiter, tb_workspace *workspace, bool succeeded) {
  (void)workspace, (void)succeeded;
  call *self = (call *)waiter;
  const tb_limits *limits = &self->service->options.limits;
  const uint64_t expected = self->claim.is_guess ? tb_room_guess(limits) : self->stream.next_bytes;
  drop_reply(self);
  self->has_claimed = true;
  tb_claim_await(self->service->room, &self->claim, expected, tb_then(waiter, on_room));
}

static void read_request(call *self) {
  tb_add(&self->reads, 1);
  if (self->claim.is_guess)
    await_room(&self->waiter, NULL, true);
  else if (self->stream.next_bytes > TB_LARGE_REQUEST_BYTES)
    start(self, NULL, await_room);
  else
    on_room(&self->waiter, NULL, true);
}

static tombola_status count_reply(call *self, tb_workspace *workspace, tombola_error *error) {
  const size_t out = length_of(self->reply), both = length_of(self->request) + out;
  if (both > workspace->largest_message) workspace->largest_message = both;
  const size_t charge = out < SHORTEST_COUNTED_REPLY ? 0 : out;
  if (charge && !tb_memory_charge(charge)) {
    drop_reply(self);
    return TB_NO_MEMORY(error);
  }
  self->reply_charge = charge;
  tb_count(&workspace->metrics, TB_METRIC_REPLY_BYTES, out);
  return TOMBOLA_OK;
}

/* Ends the call or goes on, as an answer with this status requires. */
static void proceed(call *self, tb_workspace *workspace, tombola_status status, const char *cause) {
  grpc_byte_buffer *request = self->request;
  self->request = NULL;
  if (self->has_claimed) tb_claim_settle(self->service->room, &self->claim, 0);
  self->has_claimed = false;
  if (self->ticket.cancelled)
    end(self, workspace, GRPC_STATUS_CANCELLED, "the call broke");
  else if (status)
    end(self, workspace, code_of(status), cause);
  else if (self->method->shape == TB_UNARY || !request)
    end(self, workspace, GRPC_STATUS_OK, "");
  else if (self->method->shape == TB_WATCH)
    start(self, NULL, on_health_sent);
  else if (self->service->phase == TB_DRAINING)
    end(self, workspace, GRPC_STATUS_UNAVAILABLE, DRAINING_MESSAGE);
  else
    read_request(self);
  grpc_byte_buffer_destroy(request); /* last, so that the reply does not wait for it */
}

static tombola_status check_size(const call *self, uint64_t bytes, tombola_error *error) {
  const uint64_t limit = self->service->options.limits.message_bytes;
  if (bytes <= limit) return TOMBOLA_OK;
  return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED,
                 "the request has %" PRIu64 " bytes, over the server's --max-message of %" PRIu64,
                 bytes, limit);
}

static void answer(tb_waiter *waiter, tb_workspace *workspace, bool succeeded) {
  (void)succeeded;
  call *self = (call *)waiter;
  tombola_error error;
  tombola_status status = TOMBOLA_OK;
  if (may_bring_steps(self)) tb_workers_note_request(self->service->workers, &self->activity);
  tb_attempt_begin(workspace, &self->ticket);
  if (!self->ticket.cancelled)
    status = self->method->answer(workspace, &self->stream, self->request, &self->reply, &error);
  if (status == TB_LATER) {
    tb_attempt_put_off(workspace, tb_then(waiter, answer));
    return;
  }
  tb_attempt_end(workspace);
  /* A request that is announced can be refused before any of it is read. */
  if (!status) status = check_size(self, self->stream.next_bytes, &error);
  if (!status) status = count_reply(self, workspace, &error);
  proceed(self, workspace, status, error.message);
}

static tombola_status check_request(const call *self, tombola_error *error) {
  TB_TRY(check_size(self, length_of(self->request), error));
  const bool may_end = self->method->shape == TB_STREAM || self->method->shape == TB_UPLOAD;
  return self->request || may_end ? TOMBOLA_OK : TB_INVALID(error, "the call has no request");
}

static void on_request(tb_waiter *waiter, tb_workspace *workspace, bool succeeded) {
  call *self = (call *)waiter;
  const size_t bytes = length_of(self->request);
  tb_add(&self->reads, 1);
  drop_reply(self);
  tb_count(&workspace->metrics, TB_METRIC_REQUEST_BYTES, bytes);
  self->stream.next_bytes = self->stream.announces ? 0 : bytes;
  const bool is_large = bytes > TB_LARGE_REQUEST_BYTES;
  if (self->has_claimed || is_large)
    tb_claim_settle(self->service->room, &self->claim, is_large ? bytes : 0);
  self->has_claimed = is_large;
  if (!succeeded) tb_ticket_cancel(self->service->turns, &self->ticket);
  tombola_error error;
  const tombola_status status = check_request(self, &error);
  if (!status && (self->request || self->method->shape == TB_UPLOAD))
    answer(waiter, workspace, true);
  else
    proceed(self, workspace, status, error.message);
}

/* ---- Admitting ----------------------------------------------------------------------------- */

#define REFUSE(error, code, ...) (tb_describe(error, __VA_ARGS__), GRPC_STATUS_##code)

static grpc_status_code check_caller(const call *self, grpc_slice path,
                                     const grpc_metadata_array *headers, tombola_error *error) {
  if (!self->method)
    return REFUSE(error, UNIMPLEMENTED, "Tombola " TOMBOLA_VERSION " has no method %.*s",
                  TB_SLICE_TEXT(path));
  const tb_permission permission = self->stream.permission;
  if (permission < self->method->needs)
    return permission == TB_MAY_PROBE
               ? REFUSE(error, UNAUTHENTICATED, "the bearer token is missing or wrong")
               : REFUSE(error, PERMISSION_DENIED,
                        "changing tries needs the server's admin token, or --trie-changes=anyone");
  bool stated;
  if (tb_check_draw_version(headers, "client", &stated, error))
    return GRPC_STATUS_FAILED_PRECONDITION;
  if (!is_probe(self) && self->service->phase == TB_DRAINING)
    return REFUSE(error, UNAVAILABLE, DRAINING_MESSAGE);
  if (self->method->shape == TB_STREAM && tb_check_descriptors(error))
    return GRPC_STATUS_RESOURCE_EXHAUSTED;
  return GRPC_STATUS_OK;
}

/* Probes have places of their own, so that a full server is not taken for a dead one. */
static void enlist(call *self, tombola_error *error) {
  tb_calls *calls = self->service->calls;
  const uint64_t limit = self->service->options.limits.streams;
  pthread_mutex_lock(&calls->lock);
  LIST_INSERT_HEAD(&calls->all, self, link);
  if (!self->code && calls->admitted[is_probe(self)] >= limit)
    self->code = REFUSE(error, RESOURCE_EXHAUSTED,
                        "the server has %" PRIu64 " calls, which is its --max-streams", limit);
  self->admitted = !self->code;
  if (self->admitted) calls->admitted[is_probe(self)]++;
  pthread_mutex_unlock(&calls->lock);
  if (may_bring_steps(self)) tb_workers_add_call(self->service->workers);
}

void tb_serve_call(tb_workspace *workspace, grpc_call *handle, grpc_slice path,
                   const grpc_metadata_array *headers) {
  call *self = malloc(sizeof *self);
  if (!self) {
    grpc_call_cancel_with_status(handle, GRPC_STATUS_RESOURCE_EXHAUSTED, "out of memory", NULL);
    grpc_call_unref(handle);
    return;
  }
  *self =
      (call){.service = workspace->service,
             .waiter.call = handle,
             .method = tb_method_at(path),
             .headers = {tb_draw_version_header(),
                         {.key = grpc_slice_from_static_string(TB_MAX_MESSAGE_HEADER),
                          .value = grpc_slice_from_static_string(workspace->service->max_message)}},
             .batches_left = 2};
  self->stream.permission = tb_access_of(&self->service->access, headers);
  self->claim.is_guess = grpc_slice_str_cmp(path, TB_SAMPLE_METHOD) == 0;
  tombola_error error;
  self->code = check_caller(self, path, headers, &error);
  enlist(self, &error);
  await_close(self);
  if (!self->code) {
    self->header_count = self->method->shape == TB_STREAM ? 2 : 1;
    read_request(self);
    return;
  }
  /* A client that gets its own draw version takes the stream as open. */
  self->header_count = self->code == GRPC_STATUS_FAILED_PRECONDITION;
  log_call(self, self->code == GRPC_STATUS_UNAVAILABLE ? TB_LOG_DEBUG : TB_LOG_WARNING,
           "refused a call", error.message);
  end(self, workspace, self->code, error.message);
}

/* ---- The list ------------------------------------------------------------------------------ */

tb_calls *tb_calls_create(void) {
  tb_calls *calls = calloc(1, sizeof *calls);
  if (calls) pthread_mutex_init(&calls->lock, NULL);
  return calls;
}

void tb_calls_destroy(tb_calls *calls) {
  if (calls) pthread_mutex_destroy(&calls->lock);
  free(calls);
}

uint32_t tb_calls_count(tb_calls *calls, bool probes) {
  pthread_mutex_lock(&calls->lock);
  const uint32_t count = calls->admitted[probes];
  pthread_mutex_unlock(&calls->lock);
  return count;
}

bool tb_calls_are_over(tb_calls *calls) {
  pthread_mutex_lock(&calls->lock);
  const bool over = LIST_EMPTY(&calls->all);
  pthread_mutex_unlock(&calls->lock);
  return over;
}

void tb_calls_end_watches(tb_calls *calls) {
  pthread_mutex_lock(&calls->lock);
  for (call *each = LIST_FIRST(&calls->all); each; each = LIST_NEXT(each, link))
    if (each->watching) end_watch(each);
  pthread_mutex_unlock(&calls->lock);
}

/* A request that arrives at this very moment goes unanswered, as if it had come just after. */
void tb_calls_end_idle_streams(tb_calls *calls) {
  pthread_mutex_lock(&calls->lock);
  for (call *each = LIST_FIRST(&calls->all); each; each = LIST_NEXT(each, link)) {
    const uint64_t reads = each->reads;
    if (reads % 2 && reads == each->seen_reads && each->method->shape == TB_STREAM) {
      each->was_idle = true;
      grpc_call_cancel_with_status(each->waiter.call, GRPC_STATUS_UNAVAILABLE, DRAINING_MESSAGE,
                                   NULL);
    }
    each->seen_reads = reads;
  }
  pthread_mutex_unlock(&calls->lock);
}
