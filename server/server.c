#include "server/server.h"

#include <stdlib.h>

#include "core/base/error.h"
#include "proto/rpc.h"
#include "server/call.h"

enum { STOP_WITHIN_MS = 5000 };

/* Waits for one call at a time; gRPC queues those that come meanwhile. */
typedef struct acceptor {
  tb_waiter waiter;
  tb_server *server;
  grpc_call *call;
  grpc_call_details details;
  grpc_metadata_array headers;
  atomic_bool done;
} acceptor;

typedef struct closer {
  tb_waiter waiter;
  atomic_bool done;
} closer;

struct tb_server {
  grpc_server *handle;
  tb_workers *workers;
  acceptor acceptor;
  closer closer;
};

static tb_resume on_call;

static void accept_call(acceptor *self) {
  grpc_call_details_init(&self->details);
  grpc_metadata_array_init(&self->headers);
  grpc_completion_queue *queue = tb_workers_queue(self->server->workers);
  grpc_server *handle = self->server->handle;
  if (grpc_server_request_call(handle, &self->call, &self->details, &self->headers, queue, queue,
                               tb_then(&self->waiter, on_call)))
    self->done = true;
}

/* Accepting fails only once the server shuts down. */
static void on_call(tb_waiter *waiter, tb_workspace *workspace, bool succeeded) {
  (void)workspace;
  acceptor *self = (acceptor *)waiter;
  if (succeeded)
    tb_serve_call(self->server->workers, self->call, self->details.method, &self->headers);
  grpc_call_details_destroy(&self->details);
  grpc_metadata_array_destroy(&self->headers);
  if (succeeded)
    accept_call(self);
  else
    self->done = true;
}

static void on_closed(tb_waiter *waiter, tb_workspace *workspace, bool succeeded) {
  (void)workspace, (void)succeeded;
  ((closer *)waiter)->done = true;
}

tombola_status tb_server_start(const tb_server_options *options, tb_bound_address *bound,
                               tb_server **server, tombola_error *error) {
  tb_server *self = calloc(1, sizeof *self);
  if (!self) return TB_NO_MEMORY(error);
  grpc_init();
  tombola_status status =
      tb_workers_start(options->backend, options->threads, &self->workers, error);
  if (status) {
    grpc_shutdown();
    free(self);
    return status;
  }
  self->handle = grpc_server_create(&tb_server_arguments, NULL);
  grpc_server_register_completion_queue(self->handle, tb_workers_queue(self->workers), NULL);
  for (size_t i = 0; !status && i < options->address_count; i++)
    status =
        tb_listen(self->handle, options->addresses[i], options->trusted_network, &bound[i], error);
  /* Even after a failure, so that there is one way to release what was bound. */
  grpc_server_start(self->handle);
  self->acceptor.server = self;
  accept_call(&self->acceptor);
  if (status)
    tb_server_stop(self);
  else
    *server = self;
  return status;
}

uint32_t tb_server_call_count(const tb_server *server) {
  return tb_workers_call_count(server->workers);
}

bool tb_server_stop(tb_server *server) {
  grpc_server_shutdown_and_notify(server->handle, tb_workers_queue(server->workers),
                                  tb_then(&server->closer.waiter, on_closed));
  grpc_server_cancel_all_calls(server->handle);
  const gpr_timespec deadline = tb_deadline_in(STOP_WITHIN_MS);
  while (!server->closer.done || !server->acceptor.done || tb_server_call_count(server)) {
    if (gpr_time_cmp(gpr_now(GPR_CLOCK_MONOTONIC), deadline) > 0) return false;
    gpr_sleep_until(tb_deadline_in(1));
  }
  grpc_server_destroy(server->handle);
  tb_workers_stop(server->workers);
  grpc_shutdown();
  free(server);
  return true;
}
