#include "tests/server/desk.h"

#include <stdlib.h>

#include "proto/request.h"
#include "tests/proto/scenario.h"
#include "tests/proto/wire.h"

tb_server *tb_start_unheard_server(const char *const *words) {
  tb_server_options options;
  tb_server_addresses bound;
  tb_server *server;
  if (tb_server_options_parse(words, &options, NULL)) abort();
  options.address_count = 0;
  if (tb_server_start(&options, &bound, &server, NULL)) abort();
  return server;
}

void tb_desk_open(tb_desk *desk, tb_server *server) {
  static tb_pool *pool;
  *desk = (tb_desk){.workspace.service = tb_server_service(server)};
  if (!pool && tb_pool_create(1, &pool, NULL)) abort();
  if (tb_engine_create(TOMBOLA_BACKEND_AUTO, 0, pool, &desk->workspace.engine, NULL)) abort();
}

void tb_desk_close(tb_desk *desk) {
  tb_holdings_free(&desk->workspace, &desk->holdings);
  tb_engine_destroy(desk->workspace.engine);
  tb_arena_free(&desk->workspace.arena);
}

tombola_status tb_desk_ask(tb_desk *desk, const char *path, grpc_byte_buffer *request,
                           grpc_byte_buffer **reply) {
  const tb_method *method = tb_method_at(grpc_slice_from_static_string(path));
  tombola_error error;
  *reply = NULL;
  const tombola_status status =
      method->answer(&desk->workspace, &desk->holdings, request, reply, &error);
  tb_arena_reset(&desk->workspace.arena);
  grpc_byte_buffer_destroy(request);
  return status;
}

grpc_byte_buffer *tb_request_of(const tombola_step *step) {
  tb_arena arena = {0};
  tb_loans loans = 0;
  grpc_byte_buffer *lent;
  if (tb_pack_step(&(tb_envelope){.step = step}, &(tb_seed_source){0}, &arena, &loans, &lent, NULL))
    abort();
  const tb_bytes bytes = tb_flatten(lent);
  grpc_byte_buffer *request = tb_slice_up(bytes, 1000);
  free(bytes.data);
  tb_arena_free(&arena);
  return request;
}

grpc_byte_buffer *tb_scenario_request(uint64_t seed, uint32_t vocab_size) {
  tb_arena arena = {0};
  const tombola_step step = tb_scenario_step(seed, vocab_size, &arena);
  grpc_byte_buffer *request = tb_request_of(&step);
  tb_arena_free(&arena);
  return request;
}
