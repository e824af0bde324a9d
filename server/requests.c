/* The path of each request through its call: reserve memory if it may be large, read it, run its
 * method here or in the queue of long steps, and then reply or end the call. */
#include <inttypes.h>

#include "core/base/error.h"
#include "core/base/memory.h"
#include "proto/request.h"
#include "server/call.h"

/* --max-streams bounds the shorter replies well enough, and counting costs a shared cache line. */
enum { SHORTEST_COUNTED_REPLY = 16 << 10 };

static size_t length_of(const grpc_byte_buffer *buffer) {
  return buffer ? buffer->data.raw.slice_buffer.length : 0;
}

static tombola_status check_size(tb_call *call, uint64_t bytes) {
  const uint64_t limit = call->service->options.limits.message_bytes;
  if (bytes <= limit) return TOMBOLA_OK;
  return TB_FAIL(&call->error, TOMBOLA_LIMIT_EXCEEDED,
                 "the request has %" PRIu64 " bytes, over the server's --max-message of %" PRIu64,
                 bytes, limit);
}

/* ---- Replying ------------------------------------------------------------------------------ */

static grpc_status_code code_of(tombola_status status) {
  if (status == TB_NOT_FOUND || status == TOMBOLA_UNKNOWN_TRIE) return GRPC_STATUS_NOT_FOUND;
  if (status == TB_DENIED) return GRPC_STATUS_PERMISSION_DENIED;
  if (status == TOMBOLA_BAD_FILE) return GRPC_STATUS_DATA_LOSS;
  if (status == TOMBOLA_UNSUPPORTED) return GRPC_STATUS_UNIMPLEMENTED;
  return tb_is_over_a_limit(status) ? GRPC_STATUS_RESOURCE_EXHAUSTED : GRPC_STATUS_INVALID_ARGUMENT;
}

/* A limit concerns the operator. Any other refusal is the client's own mistake, and its message may
 * quote the request, so that stays out of the log. */
static void log_refusal(const tb_call *call, tombola_status status, const char *message,
                        const char *name, const char *value) {
  const bool is_limit = tb_is_over_a_limit(status);
  tb_call_log(call, is_limit ? TB_LOG_WARNING : TB_LOG_INFO, message, name, value,
              is_limit ? call->error.message : NULL);
}

/* Ends the call or reads on, as its status and its method require. */
static void proceed(tb_call *call, tb_workspace *workspace) {
  grpc_byte_buffer *request = call->stream.request;
  call->stream.request = NULL;
  if (call->has_reserved)
    tb_reservation_set(&call->service->admission, &call->reservation, call->budget, 0);
  call->has_reserved = false;
  if (tb_is_cancelled(&call->stream.cancellation)) {
    tb_call_finish(call, workspace, GRPC_STATUS_CANCELLED, "the call broke");
  } else if (call->status) {
    const grpc_status_code code = code_of(call->status);
    log_refusal(call, call->status, "refused a call", "code", tb_code_name(code));
    tb_call_finish(call, workspace, code, call->error.message);
  } else if (call->method->shape == TB_UNARY || !request) {
    tb_call_finish(call, workspace, GRPC_STATUS_OK, "");
  } else if (call->method->shape == TB_WATCH) {
    tb_call_watch_health(call);
  } else if (call->service->phase == TB_DRAINING) {
    tb_call_finish(call, workspace, GRPC_STATUS_UNAVAILABLE, TB_DRAINING_MESSAGE);
  } else {
    tb_call_read_request(call);
  }
  grpc_byte_buffer_destroy(request); /* last, so that the reply does not wait for it */
}

static tombola_status count_reply(tb_call *call, tb_workspace *workspace) {
  const size_t out = length_of(call->stream.reply), both = length_of(call->stream.request) + out;
  if (both > workspace->largest_message) workspace->largest_message = both;
  const size_t charge = out < SHORTEST_COUNTED_REPLY ? 0 : out;
  if (charge && !tb_memory_charge(charge)) {
    tb_call_drop_reply(call);
    return TB_NO_MEMORY(&call->error);
  }
  call->reply_charge = charge;
  tb_count(&workspace->metrics, TB_METRIC_REPLY_BYTES, out);
  return TOMBOLA_OK;
}

static void reply(tb_call *call, tb_workspace *workspace, bool was_long) {
  const tombola_status refusal = call->stream.refusal;
  call->stream.refusal = TOMBOLA_OK;
  call->stream.unpacked = NULL;
  if (refusal)
    log_refusal(call, refusal, "refused a step or a part of it", "status",
                tombola_status_name(refusal));
  if (call->status == TB_CANCELLED) {
    tb_count(&workspace->metrics, TB_METRIC_STOPPED_STEPS, 1);
    tb_call_log(call, TB_LOG_INFO, "stopped a step", "code", "CANCELLED", NULL);
  }
  /* A stream's next step is expected to be like its last. */
  if (call->stream.reply || call->budget == TB_FIRST_BUDGET)
    call->budget = was_long ? TB_LONG_BUDGET : TB_STREAM_BUDGET;
  /* A request that is announced can be refused before any of it is read. */
  if (!call->status) call->status = check_size(call, call->stream.next_bytes);
  if (!call->status) call->status = count_reply(call, workspace);
  proceed(call, workspace);
}

/* ---- Answering ----------------------------------------------------------------------------- */

/* A worker of the usual priority then sends the reply, since that takes gRPC's locks. */
void tb_call_run_long_step(tb_call *call, tb_workspace *workspace) {
  tb_count(&workspace->metrics, TB_METRIC_LONG_STEPS, 1);
  call->status = call->method->answer(workspace, &call->stream, &call->error);
  tb_count(&workspace->metrics, TB_METRIC_LONG_STEPS, -UINT64_C(1));
  tb_wake(&call->waiter);
}

static void on_long_step_over(tb_waiter *waiter, tb_workspace *workspace, bool succeeded) {
  (void)succeeded;
  tb_call *call = (tb_call *)waiter;
  tb_arena_free(&call->arena);
  reply(call, workspace, true);
}

static void answer(tb_call *call, tb_workspace *workspace) {
  tb_service *service = call->service;
  call->status = call->method->answer(workspace, &call->stream, &call->error);
  if (call->status != TB_DEFERRED) {
    reply(call, workspace, false);
    return;
  }
  call->status = TB_CANCELLED; /* unless it gets to run */
  call->arena = workspace->arena;
  workspace->arena = (tb_arena){0};
  if (call->has_reserved) tb_reservation_set_aside(&service->admission, &call->reservation);
  (void)tb_then(&call->waiter, on_long_step_over);
  tb_long_steps_add(&service->long_steps, &call->long_step);
}

/* ---- Reading ------------------------------------------------------------------------------- */

static void on_request(tb_waiter *waiter, tb_workspace *workspace, bool succeeded) {
  tb_call *call = (tb_call *)waiter;
  const size_t bytes = length_of(call->stream.request);
  tb_add(&call->reads, 1);
  tb_call_drop_reply(call);
  tb_count(&workspace->metrics, TB_METRIC_REQUEST_BYTES, bytes);
  call->stream.next_bytes = call->stream.announces ? 0 : bytes;
  call->has_reserved |= bytes > TB_LARGE_REQUEST_BYTES;
  if (call->has_reserved)
    tb_reservation_set(&call->service->admission, &call->reservation, call->budget, bytes);
  if (!succeeded) tb_cancel(&call->stream.cancellation);
  const tb_method_shape shape = call->method->shape;
  call->status = check_size(call, bytes);
  if (!call->stream.request && shape != TB_STREAM && shape != TB_UPLOAD)
    call->status = TB_INVALID(&call->error, "the call has no request");
  const bool wants_answer = call->stream.request || shape == TB_UPLOAD;
  if (wants_answer && !call->status && !tb_is_cancelled(&call->stream.cancellation))
    answer(call, workspace);
  else
    proceed(call, workspace);
}

static void start_reading(tb_waiter *waiter, tb_workspace *workspace, bool succeeded) {
  (void)workspace, (void)succeeded;
  tb_call *call = (tb_call *)waiter;
  const grpc_op read = {.op = GRPC_OP_RECV_MESSAGE,
                        .data.recv_message.recv_message = &call->stream.request};
  tb_call_start(call, &read, on_request);
}

static void reserve(tb_waiter *waiter, tb_workspace *workspace, bool succeeded) {
  (void)workspace, (void)succeeded;
  tb_call *call = (tb_call *)waiter;
  tb_call_drop_reply(call);
  call->has_reserved = true;
  tb_reservation_await(&call->service->admission, &call->reservation, call->budget,
                       call->stream.next_bytes, tb_then(waiter, start_reading));
}

void tb_call_read_request(tb_call *call) {
  tb_add(&call->reads, 1);
  if (call->budget == TB_SAMPLE_BUDGET)
    reserve(&call->waiter, NULL, true);
  else if (call->budget == TB_FIRST_BUDGET || call->stream.next_bytes > TB_LARGE_REQUEST_BYTES)
    tb_call_start(call, NULL, reserve); /* headers and replies must not wait for memory */
  else
    start_reading(&call->waiter, NULL, true);
}
