#include "tests/server/regions/raw_client.h"

#include <stdio.h>
#include <unistd.h>

#include "core/base/error.h"
#include "proto/rpc.h"
#include "proto/side_socket.h"

enum { PATIENCE_MS = 60000 };

typedef Tombola__V1__RegionRequest region_request;

void tb_raw_send(tb_raw_client *client, const tb_raw_step *step) {
  const tb_loans loans = 0;
  tb_assert_ok(tb_grpc_stream_send(client->stream, tb_packed(step), &loans, PATIENCE_MS, NULL));
}

static tombola_status take_failure(tb_raw_client *client, const Tombola__V1__Failure *failure) {
  return TB_FAIL(&client->error, failure->status, "%s", failure->message);
}

tombola_status tb_raw_run(tb_raw_client *client, const tb_raw_step *step) {
  grpc_byte_buffer *reply;
  ProtobufCMessage *message;
  tb_arena arena = {0};
  tb_raw_send(client, step);
  tb_assert_ok(tb_grpc_stream_receive(client->stream, PATIENCE_MS, &reply, NULL));
  tb_assert_ok(
      tb_unpack(&tombola__v1__decode_response__descriptor, reply, NULL, &arena, &message, NULL));
  const Tombola__V1__DecodeResponse *response = (const Tombola__V1__DecodeResponse *)message;
  const Tombola__V1__Failure *failure =
      response->n_row_failures ? response->row_failures[0] : response->failure;
  const tombola_status status = failure ? take_failure(client, failure) : TOMBOLA_OK;
  client->token = response->n_tokens ? response->tokens[0] : -1;
  if (response->region_access) {
    assert_int_equal(response->region_access->nonce.len, sizeof client->nonce);
    memcpy(client->nonce, response->region_access->nonce.data, sizeof client->nonce);
    (void)snprintf(client->name, sizeof client->name, "%s", response->region_access->socket);
  }
  grpc_byte_buffer_destroy(reply);
  tb_arena_free(&arena);
  return status;
}

void tb_raw_open_stream(tb_raw_client *client, const char *address) {
  *client = (tb_raw_client){.side = TB_NO_FILE};
  const tombola_options options = {sizeof options, .address = address, .timeout_ms = PATIENCE_MS};
  tb_assert_ok(tb_grpc_stream_open(&options, options.address, TB_DECODE_METHOD, 60000,
                                   &client->stream, NULL));
  tb_raw_step step = TOMBOLA__V1__DECODE_REQUEST__INIT;
  step.open_regions = true;
  tb_assert_ok(tb_raw_run(client, &step));
}

int tb_raw_connect(const tb_raw_client *client) {
  tb_endpoint endpoint;
  assert_true(tb_side_endpoint(client->name, &endpoint));
  const int side = socket(AF_UNIX, TB_SIDE_SOCKET_TYPE, 0);
  if (side < 0) return TB_NO_FILE;
  if (connect(side, tb_sockaddr(&endpoint), endpoint.bytes) == 0) return side;
  close(side);
  return TB_NO_FILE;
}

void tb_raw_open(tb_raw_client *client, const char *address) {
  tb_raw_open_stream(client, address);
  client->side = tb_raw_connect(client);
  tb_assert_ok(tb_raw_say_nonce(client, client->nonce));
}

void tb_raw_close(tb_raw_client *client) {
  tb_grpc_stream_close(client->stream);
  if (client->side != TB_NO_FILE) close(client->side);
}

static tombola_status ask(tb_raw_client *client, region_request request, int action, int file) {
  request.base = (ProtobufCMessage){.descriptor = &tombola__v1__region_request__descriptor};
  request.action_case = action;
  if (!tb_side_send(client->side, &request.base, file)) return TOMBOLA_UNAVAILABLE;
  Tombola__V1__RegionResponse *response =
      tb_side_receive(client->side, &tombola__v1__region_response__descriptor, NULL);
  if (!response) return TOMBOLA_UNAVAILABLE;
  const bool refused = response->result_case == TOMBOLA__V1__REGION_RESPONSE__RESULT_FAILURE;
  const tombola_status status = refused ? take_failure(client, response->failure) : TOMBOLA_OK;
  client->region = refused ? 0 : response->region;
  protobuf_c_message_free_unpacked(&response->base, NULL);
  return status;
}

tombola_status tb_raw_say_nonce(tb_raw_client *client, const uint8_t nonce[16]) {
  return ask(client, (region_request){.nonce = {16, (uint8_t *)nonce}},
             TOMBOLA__V1__REGION_REQUEST__ACTION_NONCE, TB_NO_FILE);
}

tombola_status tb_raw_add_file(tb_raw_client *client, int file) {
  return ask(client, (region_request){.shared_memory = true},
             TOMBOLA__V1__REGION_REQUEST__ACTION_SHARED_MEMORY, file);
}

tombola_status tb_raw_add_handle(tb_raw_client *client, bool is_event, const void *handle,
                                 const void *uuid) {
  Tombola__V1__CudaHandle offer = TOMBOLA__V1__CUDA_HANDLE__INIT;
  offer.handle = (ProtobufCBinaryData){64, (uint8_t *)handle};
  offer.device_uuid = (ProtobufCBinaryData){16, (uint8_t *)uuid};
  if (is_event)
    return ask(client, (region_request){.cuda_event = &offer},
               TOMBOLA__V1__REGION_REQUEST__ACTION_CUDA_EVENT, TB_NO_FILE);
  return ask(client, (region_request){.cuda_memory = &offer},
             TOMBOLA__V1__REGION_REQUEST__ACTION_CUDA_MEMORY, TB_NO_FILE);
}

tombola_status tb_raw_release(tb_raw_client *client, uint64_t region) {
  return ask(client, (region_request){.release = region},
             TOMBOLA__V1__REGION_REQUEST__ACTION_RELEASE, TB_NO_FILE);
}

tb_raw_rows tb_raw_rows_at(uint64_t region, uint64_t offset, uint32_t rows, uint64_t stride) {
  tb_raw_rows placed = TOMBOLA__V1__REGION_ROWS__INIT;
  placed.region = region;
  placed.offset = offset;
  placed.rows = rows;
  placed.stride = stride;
  return placed;
}

tb_raw_step tb_raw_greedy(tb_raw_rows *logits, uint32_t vocab_size) {
  static Tombola__V1__Settings settings = TOMBOLA__V1__SETTINGS__INIT;
  static Tombola__V1__State state = TOMBOLA__V1__STATE__INIT, *states = &state;
  settings.temperature_presence_case = TOMBOLA__V1__SETTINGS__TEMPERATURE_PRESENCE_TEMPERATURE;
  state.settings = &settings;
  tb_raw_step step = TOMBOLA__V1__DECODE_REQUEST__INIT;
  step.vocab_size = vocab_size;
  step.logits_region = logits;
  step.n_states = 1;
  step.states = &states;
  return step;
}
