#include "server/server.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "core/base/error.h"
#include "core/base/memory.h"
#include "proto/runtime.h"
#include "server/call.h"
#include "server/exporter.h"
#include "server/workers.h"

enum { FAILED_START_STOP_MS = 5000 };

struct tb_server {
  tb_waiter closing; /* first, so that it can be cast to the server */
  atomic_bool is_closed;
  tb_service service;
  grpc_server *handle;
  tb_exporter *exporter;
  tb_acceptor acceptor;
};

/* ---- Starting ------------------------------------------------------------------------------ */

static grpc_server *create_handle(const tb_service *service) {
  const tb_limits *limits = &service->options.limits;
  const grpc_arg own[] = {
      /* Beyond --max-streams, some are for probes and some for clients to hear their refusal. */
      TB_INTEGER_ARGUMENT(GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS, 2 * (int)limits->streams + 64),
      /* Nothing inflates a compressed message, so it is refused by name. */
      TB_INTEGER_ARGUMENT(GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET,
                          1 << GRPC_COMPRESS_NONE),
      /* Left to itself, gRPC widens each stream's window until flow control holds nothing back. */
      TB_INTEGER_ARGUMENT(GRPC_ARG_HTTP2_BDP_PROBE, 0),
      TB_INTEGER_ARGUMENT(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, tb_stream_window(limits)),
      TB_INTEGER_ARGUMENT(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 4 << 20),
      /* By default gRPC may cancel calls once 1,000 wait to be accepted. --max-streams decides. */
      TB_INTEGER_ARGUMENT("grpc.server.max_pending_requests", INT_MAX),
      TB_INTEGER_ARGUMENT("grpc.server.max_pending_requests_hard_limit", INT_MAX),
      {.type = GRPC_ARG_POINTER,
       .key = GRPC_ARG_RESOURCE_QUOTA,
       .value.pointer = {service->admission.grpc_quota, grpc_resource_quota_arg_vtable()}},
  };
  tb_argument_buffer buffer;
  const grpc_channel_args arguments =
      tb_arguments_with(&tb_server_arguments, own, sizeof own / sizeof *own, buffer);
  return grpc_server_create(&arguments, NULL);
}

static tombola_status open_service(tb_service *service, tombola_error *error) {
  const tb_limits *limits = &service->options.limits;
  tb_memory_set_limit(tb_counted_memory_limit(limits),
                      "out of memory, within the server's --max-memory");
  tb_admission_open(&service->admission, limits);
  service->calls.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  (void)snprintf(service->max_message, sizeof service->max_message, "%" PRIu64,
                 limits->message_bytes);
  TB_TRY(tb_access_open(&service->options, &service->access, error));
  TB_TRY(tb_registry_create(limits->trie_bytes, &service->registry, error));
  tb_long_steps_open(&service->long_steps);
  TB_TRY(tb_workers_start(service, &service->workers, error));
  return tb_trie_folder_load(&service->folder, service->registry, error);
}

static void free_server(tb_server *self) {
  tb_workers_stop(self->service.workers);
  grpc_resource_quota_unref(self->service.admission.grpc_quota);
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
  if (status) {
    free_server(self);
    return status;
  }
  self->handle = create_handle(&self->service);
  self->acceptor.server = self->handle;
  self->acceptor.queue = tb_workers_queue(self->service.workers);
  grpc_server_register_completion_queue(self->handle, self->acceptor.queue, NULL);
  status = listen_everywhere(self, bound, error);
  /* Even after a failure, so that there is one way to release what was bound. */
  grpc_server_start(self->handle);
  tb_accept_calls(&self->acceptor);
  if (status)
    tb_server_stop(self, FAILED_START_STOP_MS);
  else
    *server = self;
  return status;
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
  tb_calls_end_watches(&server->service.calls);
}

bool tb_server_drain(tb_server *server) {
  /* An idle stream gets one tick of the drain, in case its next step is on its way. */
  if (server->service.phase == TB_DRAINING)
    tb_calls_end_idle_streams(&server->service.calls, TB_DRAIN_TICK_MS * INT64_C(1000000));
  server->service.phase = TB_DRAINING;
  return tb_calls_are_over(&server->service.calls);
}

static void on_closed(tb_waiter *waiter, tb_workspace *workspace, bool succeeded) {
  (void)workspace, (void)succeeded;
  ((tb_server *)waiter)->is_closed = true;
}

bool tb_server_stop(tb_server *server, uint32_t timeout_ms) {
  tb_exporter_stop(server->exporter);
  grpc_server_shutdown_and_notify(server->handle, tb_workers_queue(server->service.workers),
                                  tb_then(&server->closing, on_closed));
  grpc_server_cancel_all_calls(server->handle);
  const gpr_timespec deadline = tb_deadline_in(timeout_ms);
  while (!server->is_closed || !server->acceptor.done ||
         !tb_calls_are_over(&server->service.calls)) {
    if (gpr_time_cmp(gpr_now(GPR_CLOCK_MONOTONIC), deadline) > 0) return false;
    gpr_sleep_until(tb_deadline_in(1));
  }
  grpc_server_destroy(server->handle);
  free_server(server);
  return true;
}
