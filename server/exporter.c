#include "server/exporter.h"

#include <errno.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"
#include "core/base/memory.h"
#include "proto/address.h"
#include "server/host.h"
#include "server/workers.h"

enum { MOST_CONNECTIONS = 64, IDLE_SECONDS = 10 };

static void print_page(tb_service *service, FILE *out) {
  tb_metrics total = {0};
  tb_metrics_add(&total, &service->metrics);
  tb_workers_add_metrics(service->workers, &total);
  tb_metrics_print(&total, out);
  const tb_limits *limits = &service->options.limits;
  tb_print_gauge(out, "serving", "1 until the server drains.", service->phase == TB_SERVING);
  tb_print_gauge(out, "streams", "Calls under way, health aside.", service->calls.admitted[false]);
  tb_print_gauge(out, "streams_limit", "The value of --max-streams.", limits->streams);
  tb_print_gauge(out, "waiting_steps", "Long steps in the queue.", service->long_steps.waiting);
  tb_print_gauge(out, "waiting_streams", "Calls that wait for memory for their request.",
                 service->admission.waiting);
  tb_print_gauge(out, "memory_bytes", "Memory counted against its limit.", tb_memory_in_use());
  tb_print_gauge(out, "memory_limit_bytes", "--max-memory, less the share of requests.",
                 tb_counted_memory_limit(limits));
  const tombola_trie_totals tries = tb_registry_totals(service->registry);
  tb_print_gauge(out, "tries", "Names that stand for a trie or a filter.", tries.count);
  tb_print_gauge(out, "trie_memory_bytes", "Memory that tries and filters hold.",
                 tries.memory_used);
  tb_print_gauge(out, "trie_memory_limit_bytes", "--max-trie-memory.", tries.memory_limit);
  tb_print_gauge(out, "resident_memory_bytes", "The process's resident set.", tb_resident_memory());
}

static struct MHD_Response *new_page(tb_service *service) {
  char *text = NULL;
  size_t size;
  FILE *out = open_memstream(&text, &size);
  if (!out) return NULL;
  print_page(service, out);
  struct MHD_Response *page =
      fclose(out) ? NULL : MHD_create_response_from_buffer(size, text, MHD_RESPMEM_MUST_COPY);
  free(text);
  return page;
}

static enum MHD_Result respond(void *service, struct MHD_Connection *connection, const char *path,
                               const char *method, const char *version, const char *upload,
                               size_t *upload_size, void **state) {
  (void)version, (void)upload, (void)upload_size, (void)state;
  static char hint[] = "GET /metrics\n";
  const bool wanted =
      strcmp(path, "/metrics") == 0 && (strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0);
  struct MHD_Response *page =
      wanted ? new_page(service)
             : MHD_create_response_from_buffer(strlen(hint), hint, MHD_RESPMEM_PERSISTENT);
  if (!page) return MHD_NO;
  (void)MHD_add_response_header(page, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
  const enum MHD_Result queued =
      MHD_queue_response(connection, wanted ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND, page);
  MHD_destroy_response(page);
  return queued;
}

static tombola_status start_at(tb_service *service, const char *text, const tb_address *address,
                               tb_bound_address *bound, tb_exporter **exporter,
                               tombola_error *error) {
  if (address->path) return TB_INVALID(error, "--metrics takes PORT or HOST:PORT");
  if (!tb_is_local(address) && !service->options.trusted_network)
    return TB_INVALID(error,
                      "%.100s is not a loopback address, and metrics have no TLS or "
                      "authentication; pass --trusted-network to serve them there",
                      text);
  const tb_endpoint *endpoint = &address->endpoints[0];
  const unsigned family = endpoint->address.ss_family == AF_INET6 ? MHD_USE_IPv6 : 0;
  *exporter = MHD_start_daemon(
      MHD_USE_AUTO_INTERNAL_THREAD | family, 0, NULL, NULL, respond, service, MHD_OPTION_SOCK_ADDR,
      tb_sockaddr(endpoint), MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
      MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
  char cause[64];
  if (!*exporter)
    return TB_FAIL(error, TOMBOLA_UNAVAILABLE, "cannot serve metrics on %.150s: %s", text,
                   strerror_r(errno, cause, sizeof cause));
  *bound = tb_with_port(text, MHD_get_daemon_info(*exporter, MHD_DAEMON_INFO_BIND_PORT)->port);
  return TOMBOLA_OK;
}

tombola_status tb_exporter_start(tb_service *service, tb_bound_address *bound,
                                 tb_exporter **exporter, tombola_error *error) {
  const char *given = service->options.metrics_address;
  char text[sizeof bound->text];
  (void)snprintf(text, sizeof text, "%s%s", strchr(given, ':') ? "" : "127.0.0.1:", given);
  tb_address address;
  TB_TRY(tb_address_resolve(text, &address, error));
  const tombola_status status = start_at(service, text, &address, bound, exporter, error);
  tb_address_free(&address);
  return status;
}

void tb_exporter_stop(tb_exporter *exporter) {
  if (exporter) MHD_stop_daemon(exporter);
}
