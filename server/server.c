#include "server/server.h"
#include "server/room.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/base/error.h"
#include "core/base/memory.h"
#include "proto/runtime.h"
#include "server/call.h"
#include "server/exporter.h"
#include "server/turns.h"

enum { FAILED_START_PATIENCE_MS = 5000 };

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
  tb_service service;
  grpc_server *handle;
  tb_exporter *exporter;
  acceptor acceptor;
  closer closer;
};

/* ---- Accepting ----------------------------------------------------------------------------- */

static tb_resume on_call;

static void accept_call(acceptor *self) {
  grpc_call_details_init(&self->details);
  grpc_metadata_array_init(&self->headers);
  grpc_completion_queue *queue = tb_workers_queue(self->server->service.workers);
  grpc_server *handle = self->server->handle;
  if (grpc_server_request_call(handle, &self->call, &self->details, &self->headers, queue, queue,
                               tb_then(&self->waiter, on_call)))
    self->done = true;
}

/* Accepting fails only once the server shuts down. */
static void on_call(tb_waiter *waiter, tb_workspace *workspace, bool succeeded) {
  acceptor *self = (acceptor *)waiter;
  if (succeeded) tb_serve_call(workspace, self->call, self->details.method, &self->headers);
  grpc_call_details_destroy(&self->details);
  grpc_metadata_array_destroy(&self->headers);
  if (succeeded)
    accept_call(self);
  else
    self->done = true;
}

/* ---- Starting ------------------------------------------------------------------------------ */

static grpc_server *create_handle(const tb_service *service) {
  const tb_limits *limits = &service->options.limits;
  const grpc_arg own[] = {
      /* Room for those that are to be refused by name, and for probes. */
      TB_INTEGER_ARGUMENT(GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS, 2 * (int)limits->streams + 64),
      /* Nothing inflates a compressed message, so it is refused by name. */
      TB_INTEGER_ARGUMENT(GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET,
                          1 << GRPC_COMPRESS_NONE),
      /* Left to itself, gRPC widens each stream's window until flow control holds nothing back. */
      TB_INTEGER_ARGUMENT(GRPC_ARG_HTTP2_BDP_PROBE, 0),
      TB_INTEGER_ARGUMENT(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, tb_room_window(limits)),
      TB_INTEGER_ARGUMENT(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, tb_room_window(limits)),
      {.type = GRPC_ARG_POINTER,
       .key = GRPC_ARG_RESOURCE_QUOTA,
       .value.pointer = {tb_room_quota(service->room), grpc_resource_quota_arg_vtable()}},
  };
  tb_argument_buffer room;
  const grpc_channel_args arguments =
      tb_arguments_with(&tb_server_arguments, own, sizeof own / sizeof *own, room);
  return grpc_server_create(&arguments, NULL);
}

static tombola_status open_service(tb_service *service, tombola_error *error) {
  const tb_limits *limits = &service->options.limits;
  tb_memory_set_limit(limits->memory_bytes - tb_request_memory(limits),
                      "out of memory, within the server's --max-memory");
  (void)snprintf(service->max_message, sizeof service->max_message, "%" PRIu64,
                 limits->message_bytes);
  TB_TRY(tb_access_open(&service->options, &service->access, error));
  TB_TRY(tb_registry_create(limits->trie_bytes, &service->registry, error));
  service->calls = tb_calls_create();
  service->turns = tb_turns_create((uint32_t)service->options.threads);
  service->room = tb_room_create(limits);
  if (!service->calls || !service->turns || !service->room) return TB_NO_MEMORY(error);
  return tb_workers_start(service, &service->workers, error);
}

static void free_server(tb_server *self) {
  tb_workers_stop(self->service.workers);
  tb_calls_destroy(self->service.calls);
  tb_turns_destroy(self->service.turns);
  tb_room_destroy(self->service.room);
  tb_trie_folder_free(&self->service.folder);
  tb_registry_destroy(self->service.registry);
  tb_access_close(&self->service.access);
  grpc_shutdown();
  free(self);
}

static tombola_status listen_everywhere(tb_server *self, tb_server_addresses *bound,
                                        tombola_error *error) {
  const tb_server_options *options = &self->service.options;
  for (size_t i = 0; i < options->address_count; i++)
    TB_TRY(tb_listen(self->handle, options->addresses[i], &self->service.access,
                     &bound->listening[i], error));
  if (!options->metrics_address) return TOMBOLA_OK;
  return tb_exporter_start(&self->service, &bound->metrics, &self->exporter, error);
}

tombola_status tb_server_start(const tb_server_options *options, tb_server_addresses *bound,
                               tb_server **server, tombola_error *error) {
  tb_server *self = calloc(1, sizeof *self);
  if (!self) return TB_NO_MEMORY(error);
  tombola_status status = tb_grpc_start(error);
  if (status) {
    free(self);
    return status;
  }
  self->service.options = *options;
  self->service.folder =
      (tb_trie_folder){.path = options->trie_folder,
                       .access = options->map_tries ? TOMBOLA_TRIE_MAP : TOMBOLA_TRIE_COPY,
                       .lock = PTHREAD_MUTEX_INITIALIZER};
  status = open_service(&self->service, error);
  if (!status) status = tb_trie_folder_load(&self->service.folder, self->service.registry, error);
  if (status) {
    free_server(self);
    return status;
  }
  self->handle = create_handle(&self->service);
  grpc_server_register_completion_queue(self->handle, tb_workers_queue(self->service.workers),
                                        NULL);
  status = listen_everywhere(self, bound, error);
  /* Even after a failure, so that there is one way to release what was bound. */
  grpc_server_start(self->handle);
  self->acceptor.server = self;
  accept_call(&self->acceptor);
  if (status)
    tb_server_stop(self, FAILED_START_PATIENCE_MS);
  else
    *server = self;
  return status;
}

uint32_t tb_server_call_count(const tb_server *server) {
  return tb_calls_count(server->service.calls, false);
}

void tb_server_reload(tb_server *server) {
  tombola_error error;
  if (tb_trie_folder_load(&server->service.folder, server->service.registry, &error)) {
    server->service.metrics.plain[TB_METRIC_FAILED_RELOADS]++;
    tb_log_event(TB_LOG_ERROR, "a trie was not loaded", "cause", error.message);
  }
  server->service.metrics.plain[TB_METRIC_RELOADS]++;
}

tb_service *tb_server_service(tb_server *server) { return &server->service; }

/* ---- Stopping ------------------------------------------------------------------------------ */

void tb_server_leave(tb_server *server) {
  server->service.phase = TB_LEAVING;
  tb_calls_end_watches(server->service.calls);
}

bool tb_server_drain(tb_server *server) {
  server->service.phase = TB_DRAINING;
  tb_calls_end_idle_streams(server->service.calls);
  return tb_calls_are_over(server->service.calls);
}

static void on_closed(tb_waiter *waiter, tb_workspace *workspace, bool succeeded) {
  (void)workspace, (void)succeeded;
  ((closer *)waiter)->done = true;
}

bool tb_server_stop(tb_server *server, uint32_t patience_ms) {
  tb_exporter_stop(server->exporter);
  grpc_server_shutdown_and_notify(server->handle, tb_workers_queue(server->service.workers),
                                  tb_then(&server->closer.waiter, on_closed));
  grpc_server_cancel_all_calls(server->handle);
  const gpr_timespec deadline = tb_deadline_in(patience_ms);
  while (!server->closer.done || !server->acceptor.done ||
         !tb_calls_are_over(server->service.calls)) {
    if (gpr_time_cmp(gpr_now(GPR_CLOCK_MONOTONIC), deadline) > 0) return false;
    gpr_sleep_until(tb_deadline_in(1));
  }
  grpc_server_destroy(server->handle);
  free_server(server);
  return true;
}
