#include "client/served/regions.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "client/served/connection.h"
#include "core/base/error.h"
#include "proto/response.h"
#include "proto/rpc.h"
#include "proto/side_socket.h"
#include "tombola/v1/service.pb-c.h"

/* No server issues this id, so a step that names it is refused. */
#define UNKNOWN_REGION UINT64_MAX

typedef Tombola__V1__RegionRequest region_request;

void tb_side_close(tb_side *side) {
  if (side->is_open) close(side->socket);
  side->is_open = false;
}

static tombola_status failure_of(const Tombola__V1__Failure *failure, tombola_error *error) {
  const tombola_status status = tb_status_from_wire(failure->status);
  return TB_FAIL(error, tb_is_failure(status) ? status : TOMBOLA_UNAVAILABLE, "%s",
                 failure->message);
}

/* A server hangs up only once it has released every region. */
static tombola_status lose(tb_side *side, tombola_error *error) {
  char byte;
  const ssize_t length = recv(side->socket, &byte, 1, MSG_DONTWAIT);
  side->is_in_doubt = length > 0 || (length < 0 && errno != ECONNRESET);
  tb_side_close(side);
  return TB_FAIL(error, TOMBOLA_UNAVAILABLE, "lost the server: its side socket %s",
                 side->is_in_doubt ? "does not answer" : "has closed");
}

/* One deadline holds for all the waits that signals cut short. */
static bool await_answer(const tb_side *side) {
  const gpr_timespec deadline = tb_deadline_in(side->timeout_ms);
  struct pollfd watched = {.fd = side->socket, .events = POLLIN};
  int ready;
  do ready = poll(&watched, 1, (int)tb_ms_until(deadline));
  while (ready < 0 && errno == EINTR);
  return ready > 0;
}

static tombola_status ask(tb_side *side, const region_request *request, int file, uint64_t *region,
                          tombola_error *error) {
  if (!side->is_open)
    return TB_FAIL(error, TOMBOLA_UNAVAILABLE, "lost the server: its side socket has closed");
  if (!tb_side_send(side->socket, &request->base, file) || !await_answer(side))
    return lose(side, error);
  Tombola__V1__RegionResponse *response =
      tb_side_receive(side->socket, &tombola__v1__region_response__descriptor, NULL);
  if (!response) return lose(side, error);
  const bool refused = response->result_case == TOMBOLA__V1__REGION_RESPONSE__RESULT_FAILURE;
  const tombola_status status = refused ? failure_of(response->failure, error) : TOMBOLA_OK;
  if (!refused && region) *region = response->region;
  protobuf_c_message_free_unpacked(&response->base, NULL);
  return status;
}

/* If no answer comes, the server may have opened the handle all the same. */
static tombola_status offer_handle(tb_buffers *buffers, bool is_event, tb_ipc_handle *handle,
                                   uint64_t *region, tombola_error *error) {
  tb_side *side = buffers->server;
  Tombola__V1__CudaHandle source = TOMBOLA__V1__CUDA_HANDLE__INIT;
  source.handle = (ProtobufCBinaryData){sizeof handle->bytes, handle->bytes};
  source.device_uuid = (ProtobufCBinaryData){TB_UUID_BYTES, buffers->device.uuid};
  region_request request = TOMBOLA__V1__REGION_REQUEST__INIT;
  request.action_case = is_event ? TOMBOLA__V1__REGION_REQUEST__ACTION_CUDA_EVENT
                                 : TOMBOLA__V1__REGION_REQUEST__ACTION_CUDA_MEMORY;
  *(is_event ? &request.cuda_event : &request.cuda_memory) = &source;
  const bool was_open = side->is_open;
  const tombola_status status = ask(side, &request, TB_NO_FILE, region, error);
  if (was_open && side->is_in_doubt) *region = UNKNOWN_REGION;
  return status;
}

static tombola_status share(tb_buffers *buffers, tb_handle_buffer *buffer, tombola_error *error) {
  if (buffer->memory == TOMBOLA_DEVICE) {
    tb_ipc_handle handle;
    TB_TRY(tb_ipc_export_memory(&buffers->device, &buffer->block, &handle, error));
    return offer_handle(buffers, false, &handle, &buffer->region, error);
  }
  region_request request = TOMBOLA__V1__REGION_REQUEST__INIT;
  request.action_case = TOMBOLA__V1__REGION_REQUEST__ACTION_SHARED_MEMORY;
  request.shared_memory = true;
  return ask(buffers->server, &request, buffer->file, &buffer->region, error);
}

static bool unshare_region(tb_buffers *buffers, uint64_t region) {
  tb_side *side = buffers->server;
  region_request request = TOMBOLA__V1__REGION_REQUEST__INIT;
  request.action_case = TOMBOLA__V1__REGION_REQUEST__ACTION_RELEASE;
  request.release = region;
  (void)ask(side, &request, TB_NO_FILE, NULL, NULL);
  return !side->is_in_doubt;
}

tombola_status tb_side_share_event(tb_buffers *buffers, tb_ipc_handle *handle, uint64_t *region,
                                   tombola_error *error) {
  return offer_handle(buffers, true, handle, region, error);
}

static tombola_status connect_side(tb_side *side, const Tombola__V1__RegionAccess *access,
                                   tombola_error *error) {
  tb_endpoint endpoint;
  if (!access || !tb_side_endpoint(access->socket, &endpoint))
    return TB_FAIL(error, TOMBOLA_UNAVAILABLE, "the server names no side socket");
  side->socket = socket(AF_UNIX, TB_SIDE_SOCKET_TYPE, 0);
  side->is_open = side->socket >= 0;
  const int failure =
      side->is_open ? tb_connect_socket(side->socket, &endpoint, tb_deadline_in(side->timeout_ms))
                    : errno;
  if (failure == EMFILE) return TB_NO_DESCRIPTORS(error);
  char cause[64];
  if (failure)
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED,
                   "cannot reach the server's side socket (%s): the shm and cuda transports need "
                   "a server on this host, in this network namespace",
                   strerror_r(failure, cause, sizeof cause));
  region_request request = TOMBOLA__V1__REGION_REQUEST__INIT;
  request.action_case = TOMBOLA__V1__REGION_REQUEST__ACTION_NONCE;
  request.nonce = access->nonce;
  return ask(side, &request, TB_NO_FILE, NULL, error);
}

static tombola_status ask_for_access(tb_grpc_stream *stream, uint32_t timeout_ms, tb_arena *arena,
                                     ProtobufCMessage **response, tombola_error *error) {
  Tombola__V1__DecodeRequest request = TOMBOLA__V1__DECODE_REQUEST__INIT;
  request.open_regions = true;
  grpc_byte_buffer *bytes;
  const tb_loans loans = 0;
  TB_TRY(tb_pack(&request.base, &bytes, error));
  TB_TRY(tb_grpc_stream_send(stream, bytes, &loans, timeout_ms, error));
  TB_TRY(tb_grpc_stream_receive(stream, timeout_ms, &bytes, error));
  const tombola_status status =
      tb_unpack(&tombola__v1__decode_response__descriptor, bytes, NULL, arena, response, error);
  grpc_byte_buffer_destroy(bytes);
  return status;
}

tombola_status tb_side_open(tb_side *side, tb_grpc_stream *stream, uint32_t step_ms,
                            tb_buffers *buffers, tombola_error *error) {
  tb_side_close(side);
  side->is_in_doubt = false;
  side->timeout_ms = step_ms;
  for (tb_handle_buffer *each = buffers->list; each; each = each->next)
    if (each->region) each->region = UNKNOWN_REGION;
  buffers->share = share;
  buffers->unshare = unshare_region;
  buffers->server = side;
  tb_arena arena = {0};
  ProtobufCMessage *message;
  tombola_status status = ask_for_access(stream, step_ms, &arena, &message, error);
  if (!status) {
    const Tombola__V1__DecodeResponse *response = (const Tombola__V1__DecodeResponse *)message;
    status = response->failure ? failure_of(response->failure, error)
                               : connect_side(side, response->region_access, error);
  }
  tb_arena_free(&arena);
  for (tb_handle_buffer *each = buffers->list; each && !status; each = each->next)
    if (each->region) status = share(buffers, each, error);
  return status;
}
