/* How a call opens and ends, and the list of the calls under way. */
#include "server/call.h"

#include <grpc/support/alloc.h>
#include <inttypes.h>

#include "core/base/clock.h"
#include "core/base/error.h"
#include "core/base/memory.h"

void tb_call_log(const tb_call *call, tb_log_level level, const char *message, const char *name,
                 const char *value, const char *cause) {
  if (!tb_logs(level)) return;
  char *peer = grpc_call_get_peer(call->waiter.call);
  tb_log_event(level, message, "peer", peer, "method", call->method ? call->method->path : "?",
               name, value, cause ? "cause" : NULL, cause);
  gpr_free(peer);
}

void tb_call_drop_reply(tb_call *call) {
  grpc_byte_buffer_destroy(call->stream.reply);
  if (call->reply_charge) tb_memory_credit(call->reply_charge);
  call->stream.reply = NULL;
  call->reply_charge = 0;
}

/* gRPC refuses a batch of operations only if the code here is wrong. */
void tb_call_start(tb_call *call, const grpc_op *own, tb_resume *resume) {
  grpc_op operations[3];
  size_t count = 0;
  if (own) operations[count++] = *own;
  if (!call->sent_headers)
    operations[count++] = (grpc_op){
        .op = GRPC_OP_SEND_INITIAL_METADATA,
        .data.send_initial_metadata = {.count = call->header_count, .metadata = call->headers}};
  call->sent_headers = true;
  if (call->stream.reply)
    operations[count++] =
        (grpc_op){.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = call->stream.reply};
  grpc_call *handle = call->waiter.call;
  if (grpc_call_start_batch(handle, operations, count, tb_then(&call->waiter, resume), NULL))
    abort();
}

/* ---- Ending -------------------------------------------------------------------------------- */

/* Stops counting the call against --max-streams. */
static void release_stream_slot(tb_call *call) {
  if (!call->admitted) return;
  call->admitted = false;
  call->service->calls.admitted[tb_is_probe(call)]--;
}

/* Whichever of a call's batches ends last frees it. */
static void end_batch(tb_call *call, tb_workspace *workspace) {
  tb_call_list *calls = &call->service->calls;
  pthread_mutex_lock(&calls->lock);
  const bool is_last = --call->batches_left == 0;
  if (is_last) LIST_REMOVE(call, link);
  pthread_mutex_unlock(&calls->lock);
  if (!is_last) return;
  if (call->cancelled && !call->code) call->code = GRPC_STATUS_CANCELLED;
  if (call->was_idle) call->code = GRPC_STATUS_UNAVAILABLE;
  tb_add(&workspace->metrics.calls[call->code], 1);
  const bool was_cut = call->code == GRPC_STATUS_CANCELLED || call->code == GRPC_STATUS_UNAVAILABLE;
  tb_call_log(call, was_cut ? TB_LOG_INFO : TB_LOG_DEBUG, "a call ended", "code",
              tb_code_name(call->code), NULL);
  release_stream_slot(call);
  tb_call_drop_reply(call);
  grpc_slice_unref(call->details);
  grpc_call_unref(call->waiter.call);
  free(call);
}

static void on_status_sent(tb_waiter *waiter, tb_workspace *workspace, bool succeeded) {
  (void)succeeded;
  end_batch((tb_call *)waiter, workspace);
}

static void send_status(tb_call *call, grpc_status_code code, const char *message) {
  call->code = code;
  call->details = grpc_slice_from_copied_string(message);
  const grpc_op status = {
      .op = GRPC_OP_SEND_STATUS_FROM_SERVER,
      .data.send_status_from_server = {.status = code, .status_details = &call->details}};
  tb_call_start(call, &status, on_status_sent);
}

/* A client that has seen the end must be able to open another call at once, so this one frees
 * its slot first. A call with a reply keeps it, since its client may never read that reply. */
void tb_call_finish(tb_call *call, tb_workspace *workspace, grpc_status_code code,
                    const char *message) {
  tb_stream_state_free(workspace, &call->stream);
  if (!call->stream.reply) release_stream_slot(call);
  send_status(call, code, message);
}

static void on_closed(tb_waiter *waiter, tb_workspace *workspace, bool succeeded) {
  (void)succeeded;
  tb_call *call = (tb_call *)((char *)waiter - offsetof(tb_call, closing));
  tb_service *service = call->service;
  if (call->cancelled) {
    tb_cancel(&call->stream.cancellation);
    tb_long_steps_cancel(&service->long_steps, &call->long_step);
    tb_reservation_cancel(&service->admission, &call->reservation);
    /* Nothing tells a client's cancellation from one that gRPC makes for want of memory. */
    (void)tb_check_resident_memory(service);
  }
  pthread_mutex_lock(&service->calls.lock);
  call->is_closed = true;
  call->watching = false;
  pthread_mutex_unlock(&service->calls.lock);
  end_batch(call, workspace);
}

void tb_call_open(tb_call *call) {
  call->long_step = (tb_long_step){&call->waiter, .cancellation = &call->stream.cancellation};
  tb_call_list *calls = &call->service->calls;
  const uint64_t limit = call->service->options.limits.streams;
  pthread_mutex_lock(&calls->lock);
  LIST_INSERT_HEAD(&calls->all, call, link);
  call->batches_left = 2; /* one for `waiter`, and one for `closing` */
  if (!call->code && calls->admitted[tb_is_probe(call)] >= limit) {
    call->code = GRPC_STATUS_RESOURCE_EXHAUSTED;
    tb_describe(&call->error, "the server has %" PRIu64 " calls, which is its --max-streams",
                limit);
  }
  call->admitted = !call->code;
  if (call->admitted) calls->admitted[tb_is_probe(call)]++;
  pthread_mutex_unlock(&calls->lock);
  const grpc_op closing = {.op = GRPC_OP_RECV_CLOSE_ON_SERVER,
                           .data.recv_close_on_server.cancelled = &call->cancelled};
  grpc_call *handle = call->waiter.call;
  if (grpc_call_start_batch(handle, &closing, 1, tb_then(&call->closing, on_closed), NULL)) abort();
}

/* With the list's lock held. Requests only count their reads, so that they need no clock. */
static int64_t idle_time(tb_call *call, int64_t now) {
  const uint64_t reads = call->reads;
  if (reads != call->seen_reads) call->seen_at = now;
  call->seen_reads = reads;
  return now - call->seen_at;
}

uint32_t tb_calls_count_active(tb_call_list *calls) {
  uint32_t count = 0;
  pthread_mutex_lock(&calls->lock);
  const int64_t now = tb_now_ns();
  for (tb_call *each = LIST_FIRST(&calls->all); each; each = LIST_NEXT(each, link))
    count += idle_time(each, now) < 1000000000 && !each->is_closed;
  pthread_mutex_unlock(&calls->lock);
  return count;
}

/* ---- Shutting down ------------------------------------------------------------------------- */

/* With the list's lock held. */
static void end_watch(tb_call *call) {
  call->watching = false;
  call->batches_left++;
  call->stream.reply = tb_pack_not_serving();
  send_status(call, GRPC_STATUS_UNAVAILABLE, TB_DRAINING_MESSAGE);
}

static void on_health_sent(tb_waiter *waiter, tb_workspace *workspace, bool succeeded) {
  (void)succeeded;
  tb_call *call = (tb_call *)waiter;
  tb_call_list *calls = &call->service->calls;
  tb_call_drop_reply(call);
  pthread_mutex_lock(&calls->lock);
  call->watching = !call->is_closed;
  if (call->watching && call->service->phase != TB_SERVING) end_watch(call);
  pthread_mutex_unlock(&calls->lock);
  end_batch(call, workspace);
}

void tb_call_watch_health(tb_call *call) { tb_call_start(call, NULL, on_health_sent); }

void tb_calls_end_watches(tb_call_list *calls) {
  pthread_mutex_lock(&calls->lock);
  for (tb_call *each = LIST_FIRST(&calls->all); each; each = LIST_NEXT(each, link))
    if (each->watching) end_watch(each);
  pthread_mutex_unlock(&calls->lock);
}

/* A request that arrives at this very moment goes unanswered, as if it had come just after. */
void tb_calls_end_idle_streams(tb_call_list *calls, int64_t nanoseconds) {
  pthread_mutex_lock(&calls->lock);
  const int64_t now = tb_now_ns();
  for (tb_call *each = LIST_FIRST(&calls->all); each; each = LIST_NEXT(each, link)) {
    if (idle_time(each, now) < nanoseconds || each->seen_reads % 2 == 0) continue;
    if (each->method->shape != TB_STREAM) continue;
    each->was_idle = true;
    grpc_call_cancel_with_status(each->waiter.call, GRPC_STATUS_UNAVAILABLE, TB_DRAINING_MESSAGE,
                                 NULL);
  }
  pthread_mutex_unlock(&calls->lock);
}

bool tb_calls_are_over(tb_call_list *calls) {
  pthread_mutex_lock(&calls->lock);
  const bool over = LIST_EMPTY(&calls->all);
  pthread_mutex_unlock(&calls->lock);
  return over;
}
