/* A call has one batch of operations pending at any time: "send this reply and read the next
 * request". So its steps run in order, it buffers one reply at most, and HTTP/2's flow control
 * holds back a client that does not read. A call that is cancelled fails its batch, and ends. */
#include "server/call.h"

#include <stdlib.h>

#include "core/base/error.h"
#include "proto/rpc.h"

typedef struct call {
  tb_waiter waiter;
  tb_workers *workers;
  grpc_call *handle;
  const tb_method *method;
  tb_holdings holdings;

  /* What the pending batch uses. */
  grpc_metadata version;
  grpc_byte_buffer *request, *reply;
  grpc_slice details;
  int cancelled;

  bool greeted;
} call;

static void on_end(tb_waiter *waiter, tb_workspace *workspace, bool succeeded) {
  (void)workspace, (void)succeeded;
  call *self = (call *)waiter;
  tb_holdings_free(&self->holdings);
  grpc_byte_buffer_destroy(self->reply);
  grpc_slice_unref(self->details);
  grpc_call_unref(self->handle);
  tb_workers_remove_call(self->workers);
  free(self);
}

/* Adds what is waiting to be sent to at most two operations, and starts them. From then on the
 * call may belong to another thread. */
static void start(call *self, grpc_op operations[4], size_t count, tb_resume *resume) {
  if (!self->greeted)
    operations[count++] =
        (grpc_op){.op = GRPC_OP_SEND_INITIAL_METADATA,
                  .data.send_initial_metadata = {.count = 1, .metadata = &self->version}};
  self->greeted = true;
  if (self->reply)
    operations[count++] =
        (grpc_op){.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = self->reply};
  grpc_call *handle = self->handle;
  if (grpc_call_start_batch(handle, operations, count, tb_then(&self->waiter, resume), NULL))
    on_end(&self->waiter, NULL, false);
}

static void end(call *self, grpc_status_code code, const char *message) {
  self->details = grpc_slice_from_copied_string(message);
  grpc_op operations[4] = {
      {.op = GRPC_OP_SEND_STATUS_FROM_SERVER,
       .data.send_status_from_server = {.status = code, .status_details = &self->details}},
      {.op = GRPC_OP_RECV_CLOSE_ON_SERVER, .data.recv_close_on_server.cancelled = &self->cancelled},
  };
  start(self, operations, 2, on_end);
}

static grpc_status_code code_of(tombola_status status) {
  switch (status) {
    case TOMBOLA_OK:
      return GRPC_STATUS_OK;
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

static void read_request(call *self) {
  grpc_op operations[4] = {
      {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &self->request},
  };
  start(self, operations, 1, on_request);
}

static void answer(call *self, tb_workspace *workspace, const grpc_byte_buffer *request) {
  const size_t bytes = request->data.raw.slice_buffer.length;
  if (bytes > workspace->largest_request) workspace->largest_request = bytes;
  tombola_error error;
  const tombola_status status =
      self->method->answer(workspace, &self->holdings, request, &self->reply, &error);
  if (!status && self->method->streams)
    read_request(self);
  else
    end(self, code_of(status), status ? error.message : "");
}

static void on_request(tb_waiter *waiter, tb_workspace *workspace, bool succeeded) {
  call *self = (call *)waiter;
  grpc_byte_buffer *request = self->request;
  grpc_byte_buffer_destroy(self->reply);
  self->request = self->reply = NULL;
  if (!succeeded)
    end(self, GRPC_STATUS_CANCELLED, "the call broke");
  else if (request)
    answer(self, workspace, request);
  else if (self->method->streams)
    end(self, GRPC_STATUS_OK, "");
  else
    end(self, GRPC_STATUS_INVALID_ARGUMENT, "the call has no request");
  grpc_byte_buffer_destroy(request); /* last, so that the reply does not wait for it */
}

void tb_serve_call(tb_workers *workers, grpc_call *handle, grpc_slice path,
                   const grpc_metadata_array *headers) {
  call *self = malloc(sizeof *self);
  if (!self) {
    grpc_call_cancel_with_status(handle, GRPC_STATUS_RESOURCE_EXHAUSTED, "out of memory", NULL);
    grpc_call_unref(handle);
    return;
  }
  *self = (call){.workers = workers,
                 .handle = handle,
                 .method = tb_method_at(path),
                 .version = tb_draw_version_header()};
  tb_workers_add_call(workers);
  tombola_error error;
  bool stated;
  if (!self->method) {
    tb_describe(&error, "Tombola " TOMBOLA_VERSION " has no method %.*s", TB_SLICE_TEXT(path));
    end(self, GRPC_STATUS_UNIMPLEMENTED, error.message);
  } else if (tb_check_draw_version(headers, "client", &stated, &error)) {
    end(self, GRPC_STATUS_FAILED_PRECONDITION, error.message);
  } else {
    read_request(self);
  }
}
