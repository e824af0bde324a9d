#include "tests/server/in_process.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "proto/request.h"
#include "proto/side_socket.h"
#include "tests/proto/scenario.h"
#include "tests/proto/wire.h"
#include "tombola/v1/service.pb-c.h"

tb_server *tb_start_in_process_server(const char *const *words) {
  tb_server_options options;
  tb_server_addresses bound;
  tb_server *server;
  if (tb_server_options_parse(words, &options, NULL)) abort();
  options.address_count = 0;
  if (tb_server_start(&options, &bound, &server, NULL)) abort();
  return server;
}

void tb_in_process_open(tb_in_process_call *call, tb_server *server) {
  static tb_pool *pool;
  *call = (tb_in_process_call){.workspace.service = tb_server_service(server), .side = TB_NO_FILE};
  if (!pool && tb_pool_create(1, &pool, NULL)) abort();
  if (tb_engine_open((tb_engine_options){.backend = TOMBOLA_BACKEND_AUTO}, pool,
                     &call->workspace.engine, NULL))
    abort();
}

void tb_in_process_close(tb_in_process_call *call) {
  tb_stream_state_free(&call->workspace, &call->stream);
  if (call->side != TB_NO_FILE) close(call->side);
  tb_engine_destroy(call->workspace.engine);
  tb_arena_free(&call->workspace.arena);
}

tombola_status tb_in_process_ask(tb_in_process_call *call, const char *path,
                                 grpc_byte_buffer *request, grpc_byte_buffer **reply) {
  const tb_method *method = tb_method_at(grpc_slice_from_static_string(path));
  tombola_error error;
  call->stream.request = request;
  call->stream.reply = NULL;
  const tombola_status status = method->answer(&call->workspace, &call->stream, &error);
  *reply = call->stream.reply;
  tb_arena_reset(&call->workspace.arena);
  grpc_byte_buffer_destroy(request);
  return status;
}

grpc_byte_buffer *tb_open_regions_request(void) {
  Tombola__V1__DecodeRequest request = TOMBOLA__V1__DECODE_REQUEST__INIT;
  request.open_regions = true;
  return tb_packed(&request);
}

static tombola_status await_answer(int side, uint64_t *region) {
  Tombola__V1__RegionResponse *response =
      tb_side_receive(side, &tombola__v1__region_response__descriptor, NULL);
  if (!response) return TOMBOLA_UNAVAILABLE;
  const bool refused = response->result_case == TOMBOLA__V1__REGION_RESPONSE__RESULT_FAILURE;
  const tombola_status status = refused ? (tombola_status)response->failure->status : TOMBOLA_OK;
  *region = refused ? 0 : response->region;
  protobuf_c_message_free_unpacked(&response->base, NULL);
  return status;
}

void tb_in_process_connect(tb_in_process_call *call, const grpc_byte_buffer *reply) {
  if (!call->stream.registrar || call->side != TB_NO_FILE) return;
  tb_arena arena = {0};
  ProtobufCMessage *message;
  if (tb_unpack(&tombola__v1__decode_response__descriptor, reply, NULL, &arena, &message, NULL))
    abort();
  const Tombola__V1__RegionAccess *access = ((Tombola__V1__DecodeResponse *)message)->region_access;
  Tombola__V1__RegionRequest greeting = TOMBOLA__V1__REGION_REQUEST__INIT;
  greeting.action_case = TOMBOLA__V1__REGION_REQUEST__ACTION_NONCE;
  greeting.nonce = access->nonce;
  tb_endpoint endpoint;
  uint64_t none;
  call->side = socket(AF_UNIX, TB_SIDE_SOCKET_TYPE, 0);
  if (call->side < 0 || !tb_side_endpoint(access->socket, &endpoint) ||
      connect(call->side, tb_sockaddr(&endpoint), endpoint.bytes) ||
      !tb_side_send(call->side, &greeting.base, TB_NO_FILE) || await_answer(call->side, &none))
    abort();
  tb_arena_free(&arena);
}

static int new_file(size_t bytes, int seals) {
  const int file = memfd_create("tombola-test", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (file < 0 || ftruncate(file, (off_t)bytes) || fcntl(file, F_ADD_SEALS, seals)) abort();
  return file;
}

/* Only a message can bring a file. Other bytes go as they are, and must make the server hang up. */
tombola_status tb_in_process_ask_side(const tb_in_process_call *call, const void *packet,
                                      size_t size, size_t file_bytes, int seals, uint64_t *region) {
  if (call->side == TB_NO_FILE) return TOMBOLA_UNAVAILABLE;
  ProtobufCMessage *request =
      protobuf_c_message_unpack(&tombola__v1__region_request__descriptor, NULL, size, packet);
  const int file = file_bytes ? new_file(file_bytes, seals) : TB_NO_FILE;
  const bool sent = request ? tb_side_send(call->side, request, file)
                            : send(call->side, packet, size, MSG_NOSIGNAL) >= 0;
  if (request) protobuf_c_message_free_unpacked(request, NULL);
  if (file != TB_NO_FILE) close(file);
  return sent ? await_answer(call->side, region) : TOMBOLA_UNAVAILABLE;
}

grpc_byte_buffer *tb_placed_request_of(const tombola_step *step, const tb_placement *placement) {
  tb_arena arena = {0};
  tb_loans loans = 0;
  grpc_byte_buffer *lent;
  if (tb_pack_placed_step(&(tb_envelope){.step = step}, placement, &(tb_seed_source){0}, &arena,
                          &loans, &lent, NULL))
    abort();
  const tb_wire_bytes bytes = tb_flatten(lent);
  grpc_byte_buffer *request = tb_slice_up(bytes, 1000);
  free(bytes.data);
  tb_arena_free(&arena);
  return request;
}

grpc_byte_buffer *tb_request_of(const tombola_step *step) {
  return tb_placed_request_of(step, &(tb_placement){0});
}

grpc_byte_buffer *tb_scenario_request(uint64_t seed, uint32_t vocab_size) {
  tb_arena arena = {0};
  const tombola_step step = tb_scenario_step(seed, vocab_size, &arena);
  grpc_byte_buffer *request = tb_request_of(&step);
  tb_arena_free(&arena);
  return request;
}
