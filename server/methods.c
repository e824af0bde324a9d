#include "server/methods.h"

#include "core/base/error.h"
#include "core/engine/step.h"
#include "proto/request.h"
#include "proto/response.h"
#include "proto/rpc.h"

static tombola_status run(tb_workspace *workspace, tb_holdings *holdings, const tb_request *request,
                          tb_outcome *outcome, tombola_error *error) {
  size_t score_count;
  TB_TRY(tb_step_check(&request->step, &score_count, error));
  return tb_engine_step(workspace->engine, &holdings->sequences, &request->step, &request->logits,
                        outcome, error);
}

static tombola_status sample(tb_workspace *workspace, tb_holdings *holdings,
                             const grpc_byte_buffer *message, grpc_byte_buffer **reply,
                             tombola_error *error) {
  tb_request request;
  tb_outcome outcome;
  TB_TRY(tb_unpack_sample_request(message, &workspace->arena, &request, error));
  TB_TRY(run(workspace, holdings, &request, &outcome, error));
  return tb_pack_sample_response(&request.step, &outcome, &workspace->arena, reply, error);
}

/* A refusal promises that nothing changed. So an outcome that cannot be sent ends the stream. */
static tombola_status decode(tb_workspace *workspace, tb_holdings *holdings,
                             const grpc_byte_buffer *message, grpc_byte_buffer **reply,
                             tombola_error *error) {
  tb_request request;
  tb_outcome outcome;
  tombola_status refusal = tb_unpack_decode_request(message, &workspace->arena, &request, error);
  if (!refusal) refusal = run(workspace, holdings, &request, &outcome, error);
  if (!refusal)
    return tb_pack_decode_response(&request.step, &outcome, &workspace->arena, reply, error);
  *reply = tb_pack_refusal(refusal, error);
  return TOMBOLA_OK;
}

const tb_method *tb_method_at(grpc_slice path) {
  static const tb_method methods[] = {
      {.path = TB_SAMPLE_METHOD, .answer = sample},
      {.path = TB_DECODE_METHOD, .streams = true, .answer = decode},
  };
  for (size_t i = 0; i < sizeof methods / sizeof *methods; i++)
    if (grpc_slice_str_cmp(path, methods[i].path) == 0) return &methods[i];
  return NULL;
}

void tb_holdings_free(tb_holdings *holdings) { tb_sequences_free(&holdings->sequences); }
