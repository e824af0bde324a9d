/* Any local user can connect to an abstract socket, so a connection is trusted only once it has
 * sent the nonce, which the client got over its stream. Only the first such connection is served.
 *
 * Each registrar has its own thread, so a release can wait for a step without delaying others. */
#include "server/regions/registrar.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/memory.h"
#include "proto/message.h"
#include "proto/side_socket.h"
#include "server/host.h"
#include "tombola/v1/service.pb-c.h"

/* A connection is unverified until it sends the nonce. A new one replaces the oldest, so silent
 * connections cannot keep the client out. */
enum { NONCE_BYTES = 16, MOST_UNVERIFIED = 4, BACKLOG = 16 };
enum { STOP = 0, LISTENER = 1, UNVERIFIED = 2, WATCHED = UNVERIFIED + MOST_UNVERIFIED };

struct tb_registrar {
  tb_service *service;
  tb_region_table *table;
  uint8_t nonce[NONCE_BYTES];
  int stop;
  int listener; /* the thread's, once it has started */
  pthread_t thread;
  bool has_thread;
};

typedef Tombola__V1__RegionRequest region_request;

static void close_file(int *file) {
  if (*file >= 0) close(*file);
  *file = TB_NO_FILE;
}

/* False once the stream ends. */
static bool await_input(struct pollfd *watched, size_t count) {
  for (size_t i = 0; i < count; i++) watched[i].events = POLLIN;
  while (poll(watched, count, -1) < 0) continue;
  return !watched[STOP].revents;
}

static bool respond(int socket, tombola_status status, const tombola_error *error, uint64_t id) {
  Tombola__V1__Failure failure = TOMBOLA__V1__FAILURE__INIT;
  Tombola__V1__RegionResponse response = TOMBOLA__V1__REGION_RESPONSE__INIT;
  if (status) {
    failure.status = (Tombola__V1__Status)status;
    failure.message = (char *)error->message;
    response.result_case = TOMBOLA__V1__REGION_RESPONSE__RESULT_FAILURE;
    response.failure = &failure;
  } else {
    response.result_case = TOMBOLA__V1__REGION_RESPONSE__RESULT_REGION;
    response.region = id;
  }
  return tb_side_send(socket, &response.base, TB_NO_FILE);
}

/* ---- Finding the client -------------------------------------------------------------------- */

static bool sends_nonce(const tb_registrar *self, int socket) {
  region_request *request = tb_side_receive(socket, &tombola__v1__region_request__descriptor, NULL);
  if (!request) return false;
  unsigned difference = request->action_case != TOMBOLA__V1__REGION_REQUEST__ACTION_NONCE ||
                        request->nonce.len != NONCE_BYTES;
  if (!difference) /* in constant time */
    for (size_t i = 0; i < NONCE_BYTES; i++) difference |= request->nonce.data[i] ^ self->nonce[i];
  protobuf_c_message_free_unpacked(&request->base, NULL);
  return !difference && respond(socket, TOMBOLA_OK, NULL, 0);
}

/* TB_NO_FILE if the stream ends first, or the server is out of file descriptors. */
static int await_client(tb_registrar *self) {
  struct pollfd watched[WATCHED] = {[STOP] = {.fd = self->stop},
                                    [LISTENER] = {.fd = self->listener}};
  struct pollfd *unverified = watched + UNVERIFIED;
  for (size_t i = 0; i < MOST_UNVERIFIED; i++) unverified[i].fd = TB_NO_FILE;
  int client = TB_NO_FILE;
  for (size_t accepted = 0; client == TB_NO_FILE && await_input(watched, WATCHED);) {
    for (size_t i = 0; i < MOST_UNVERIFIED && client == TB_NO_FILE; i++) {
      if (!unverified[i].revents) continue;
      if (sends_nonce(self, unverified[i].fd))
        client = unverified[i].fd;
      else
        close(unverified[i].fd);
      unverified[i].fd = TB_NO_FILE;
    }
    if (client != TB_NO_FILE || !watched[LISTENER].revents) continue;
    int *oldest = &unverified[accepted++ % MOST_UNVERIFIED].fd;
    close_file(oldest);
    *oldest = accept4(self->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (*oldest < 0 && errno == EMFILE) (void)tb_lack_descriptors(NULL);
    if (*oldest < 0) break;
  }
  for (size_t i = 0; i < MOST_UNVERIFIED; i++) close_file(&unverified[i].fd);
  close_file(&self->listener);
  return client;
}

/* ---- Serving it ---------------------------------------------------------------------------- */

static tombola_status add_handle(tb_region_table *table, tb_region_kind kind,
                                 const Tombola__V1__CudaHandle *sent, uint64_t *id,
                                 tombola_error *error) {
  if (sent->handle.len != TB_IPC_HANDLE_BYTES || sent->device_uuid.len != TB_UUID_BYTES)
    return TB_INVALID(error, "a CUDA handle has %d bytes, and its device_uuid %d",
                      TB_IPC_HANDLE_BYTES, TB_UUID_BYTES);
  tb_region_source source = {.kind = kind};
  memcpy(source.handle.bytes, sent->handle.data, TB_IPC_HANDLE_BYTES);
  memcpy(source.uuid, sent->device_uuid.data, TB_UUID_BYTES);
  return tb_region_add(table, &source, id, error);
}

static tombola_status act(tb_region_table *table, const region_request *request, int file,
                          uint64_t *id, tombola_error *error) {
  TB_TRY(tb_refuse_unknown_fields(&request->base, error));
  if (file == TB_DROPPED_FILE) return tb_lack_descriptors(error);
  switch (request->action_case) {
    case TOMBOLA__V1__REGION_REQUEST__ACTION_SHARED_MEMORY:
      return tb_region_add(table, &(tb_region_source){TB_SHARED_MEMORY, .file = file}, id, error);
    case TOMBOLA__V1__REGION_REQUEST__ACTION_CUDA_MEMORY:
      return add_handle(table, TB_DEVICE_MEMORY, request->cuda_memory, id, error);
    case TOMBOLA__V1__REGION_REQUEST__ACTION_CUDA_EVENT:
      return add_handle(table, TB_DEVICE_EVENT, request->cuda_event, id, error);
    case TOMBOLA__V1__REGION_REQUEST__ACTION_RELEASE:
      *id = request->release;
      return tb_region_release(table, *id, error);
    default:
      return TB_INVALID(error, "the request neither adds nor releases a region");
  }
}

static void record_refusal(tb_service *service, tombola_status status, const char *cause) {
  service->metrics.errors[TB_SCOPE_REGION][status]++;
  tb_log_event(tb_is_over_a_limit(status) ? TB_LOG_WARNING : TB_LOG_INFO, "refused a region",
               "status", tombola_status_name(status), "cause", cause);
}

static bool serve_request(tb_registrar *self, int client) {
  int file;
  region_request *request =
      tb_side_receive(client, &tombola__v1__region_request__descriptor, &file);
  if (!request) return false;
  tombola_error error;
  uint64_t id = 0;
  const tombola_status status = act(self->table, request, file, &id, &error);
  if (status) record_refusal(self->service, status, error.message);
  protobuf_c_message_free_unpacked(&request->base, NULL);
  close_file(&file);
  return respond(client, status, &error, id);
}

/* The hang-up tells the client that it may free its device memory. */
static void *serve(void *context) {
  tb_registrar *self = context;
  const int client = await_client(self);
  if (client == TB_NO_FILE) return NULL;
  tb_region_table_watch(self->table, client);
  struct pollfd watched[] = {[STOP] = {.fd = self->stop}, {.fd = client}};
  while (await_input(watched, 2) && serve_request(self, client)) continue;
  tb_region_release_all(self->table);
  close(client);
  return NULL;
}

/* ---- Opening and closing ------------------------------------------------------------------- */

static tombola_status start(tb_registrar *self, grpc_byte_buffer **reply, tombola_error *error) {
  uint64_t random;
  char name[64];
  tb_endpoint endpoint;
  if (getentropy(self->nonce, NONCE_BYTES) || getentropy(&random, sizeof random))
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED, "the server has no random numbers: %m");
  (void)snprintf(name, sizeof name, TB_SIDE_SOCKET_PREFIX "%016llx", (unsigned long long)random);
  tb_side_endpoint(name, &endpoint);
  TB_TRY(tb_check_descriptors(error));
  self->stop = eventfd(0, EFD_CLOEXEC);
  self->listener = socket(AF_UNIX, TB_SIDE_SOCKET_TYPE | SOCK_NONBLOCK, 0);
  if (self->stop < 0 || self->listener < 0 ||
      bind(self->listener, tb_sockaddr(&endpoint), endpoint.bytes) ||
      listen(self->listener, BACKLOG))
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "the server cannot open a side socket: %m");
  self->has_thread = pthread_create(&self->thread, NULL, serve, self) == 0;
  if (!self->has_thread) return TB_FAIL(error, TOMBOLA_OUT_OF_MEMORY, "cannot start a thread");

  Tombola__V1__RegionAccess access = TOMBOLA__V1__REGION_ACCESS__INIT;
  Tombola__V1__DecodeResponse response = TOMBOLA__V1__DECODE_RESPONSE__INIT;
  access.socket = name;
  access.nonce = (ProtobufCBinaryData){NONCE_BYTES, self->nonce};
  response.region_access = &access;
  return tb_pack(&response.base, reply, error);
}

tombola_status tb_registrar_open(tb_service *service, tb_registrar **registrar,
                                 grpc_byte_buffer **reply, tombola_error *error) {
  if (!service->options.limits.regions)
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED,
                   "the server takes no regions: its --max-regions is 0");
  tb_registrar *self = tb_malloc(sizeof *self);
  if (!self) return TB_NO_MEMORY(error);
  *self = (tb_registrar){service, tb_region_table_create(service), .stop = TB_NO_FILE,
                         .listener = TB_NO_FILE};
  const tombola_status status = self->table ? start(self, reply, error) : TB_NO_MEMORY(error);
  if (status)
    tb_registrar_close(self);
  else
    *registrar = self;
  return status;
}

void tb_registrar_close(tb_registrar *registrar) {
  if (!registrar) return;
  if (registrar->has_thread) {
    eventfd_write(registrar->stop, 1);
    pthread_join(registrar->thread, NULL);
  }
  close_file(&registrar->listener);
  close_file(&registrar->stop);
  tb_region_table_destroy(registrar->table);
  tb_free(registrar);
}

tb_region_table *tb_registrar_table(const tb_registrar *registrar) { return registrar->table; }
