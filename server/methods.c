#include "server/methods.h"

#include <inttypes.h>

#include "core/base/clock.h"
#include "core/base/error.h"
#include "core/engine/step.h"
#include "proto/request.h"
#include "proto/response.h"
#include "server/device_failure.h"
#include "server/estimate.h"
#include "server/regions/registrar.h"
#include "server/standard.h"
#include "server/tries.h"
#include "server/turns.h"

static tombola_status admit(tb_workspace *workspace, const tb_sequences *sequences,
                            const tombola_step *step, tombola_error *error) {
  size_t score_count;
  TB_TRY(tb_step_check(step, &score_count, error));
  const tb_estimate cost = tb_estimate_step(step, score_count, sequences);
  const uint64_t limit = workspace->service->options.limits.step_logits;
  if (cost.dense_logits > limit)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED,
                   "the step reads %" PRIu64
                   " logits, over the server's --max-step-logits of %" PRIu64,
                   cost.dense_logits, limit);
  return tb_may_start(workspace, cost.nanoseconds) ? TOMBOLA_OK : TB_LATER;
}

static void count_end(tb_workspace *workspace, tombola_status status, int64_t start) {
  tb_count_error(&workspace->metrics, TB_SCOPE_STEP, status);
  tb_count_step_time(&workspace->metrics, (uint64_t)(tb_now_ns() - start));
}

static tombola_status run(tb_workspace *workspace, tb_stream_state *stream,
                          const tb_request *request, tb_outcome *outcome, tombola_error *error) {
  tb_sequences *sequences = &stream->sequences;
  TB_TRY(admit(workspace, sequences, &request->step, error));
  sequences->registry = workspace->service->registry;
  sequences->account.quota = &workspace->service->options.limits.stream;
  tb_envelope envelope = request->envelope;
  envelope.cancellation = workspace->ticket ? &workspace->ticket->cancellation : NULL;
  const size_t before = sequences->count;
  const tombola_status status =
      tb_engine_step(workspace->engine, sequences, &envelope, outcome, error);
  tb_exit_if_device_failed(status, error->message);
  if (status) return status;
  for (uint32_t i = 0; i < request->step.row_count; i++)
    tb_exit_if_device_failed(outcome->rows[i].status, outcome->rows[i].message);
  tb_count(&workspace->metrics, TB_METRIC_SEQUENCES, sequences->count - before);
  if (tb_is_cancelled(envelope.cancellation))
    return TB_FAIL(error, TOMBOLA_UNAVAILABLE, "the step was cancelled");
  tb_count_step(&workspace->metrics, &request->step, outcome);
  return TOMBOLA_OK;
}

static tombola_status sample(tb_workspace *workspace, tb_stream_state *stream,
                             const grpc_byte_buffer *message, grpc_byte_buffer **reply,
                             tombola_error *error) {
  const int64_t start = tb_now_ns();
  tb_request request;
  tb_outcome outcome;
  tombola_status status = tb_unpack_sample_request(message, &workspace->arena, &request, error);
  if (!status) status = run(workspace, stream, &request, &outcome, error);
  if (status == TB_LATER) return status;
  if (!status)
    status = tb_pack_sample_response(&request.step, &outcome, &workspace->arena, reply, error);
  count_end(workspace, status, start);
  return status;
}

static tombola_status run_placed(tb_workspace *workspace, tb_stream_state *stream,
                                 tb_request *request, tb_outcome *outcome, tombola_error *error) {
  if (tb_is_all_inline(&request->placement)) return run(workspace, stream, request, outcome, error);
  if (!stream->registrar) return TB_INVALID(error, "this stream has no regions");
  tb_region_table *table = tb_registrar_table(stream->registrar);
  TB_TRY(tb_regions_begin_step(table, &request->placement, &request->step,
                               workspace->ticket ? &workspace->ticket->cancelled : NULL, error));
  const tombola_status status = run(workspace, stream, request, outcome, error);
  tb_regions_end_step(table, &request->step);
  return status;
}

static tombola_status open_regions(tb_workspace *workspace, tb_stream_state *stream,
                                   const tombola_step *step, grpc_byte_buffer **reply,
                                   tombola_error *error) {
  if (stream->registrar || step->change_count || step->row_count)
    return TB_INVALID(error, "open_regions comes once, in a request with no changes or rows");
  return tb_registrar_open(workspace->service, &stream->registrar, reply, error);
}

/* No reply is awaited, so a mistake can only end the stream. */
static tombola_status note_size(tb_stream_state *stream, const tb_request *request,
                                tombola_error *error) {
  if (request->opens_regions || request->step.change_count || request->step.row_count)
    return TB_INVALID(error, "next_request_bytes comes in a request of its own");
  stream->announces = true;
  stream->next_bytes = request->next_request_bytes;
  return TOMBOLA_OK;
}

/* A refusal promises that nothing changed. So an outcome that cannot be sent ends the stream. */
static tombola_status decode(tb_workspace *workspace, tb_stream_state *stream,
                             const grpc_byte_buffer *message, grpc_byte_buffer **reply,
                             tombola_error *error) {
  const int64_t start = tb_now_ns();
  tb_request request;
  tb_outcome outcome;
  tombola_status status = tb_unpack_decode_request(message, &workspace->arena, &request, error);
  if (!status && request.next_request_bytes) return note_size(stream, &request, error);
  if (!status && request.opens_regions) {
    status = open_regions(workspace, stream, &request.step, reply, error);
    if (!status) return TOMBOLA_OK;
  }
  if (!status) status = run_placed(workspace, stream, &request, &outcome, error);
  if (status == TB_LATER) return status;
  const bool refused = status;
  if (refused)
    *reply = tb_pack_refusal(status, error);
  else
    status = tb_pack_decode_response(&request.step, &outcome, &workspace->arena, reply, error);
  count_end(workspace, status, start);
  return refused ? TOMBOLA_OK : status;
}

#define REFLECTION(version) "/grpc.reflection." version ".ServerReflection/ServerReflectionInfo"

const tb_method *tb_method_at(grpc_slice path) {
  static const tb_method methods[] = {
      {TB_SAMPLE_METHOD, TB_UNARY, TB_MAY_SAMPLE, sample},
      {TB_DECODE_METHOD, TB_STREAM, TB_MAY_SAMPLE, decode},
      {TB_PUT_TRIE_METHOD, TB_UPLOAD, TB_MAY_CHANGE_TRIES, tb_put_trie},
      {TB_LIST_TRIES_METHOD, TB_UNARY, TB_MAY_SAMPLE, tb_list_tries},
      {TB_DROP_TRIE_METHOD, TB_UNARY, TB_MAY_CHANGE_TRIES, tb_drop_trie},
      {TB_TRANSITION_METHOD, TB_UNARY, TB_MAY_SAMPLE, tb_run_transition},
      {"/grpc.health.v1.Health/Check", TB_UNARY, TB_MAY_PROBE, tb_check_health},
      {"/grpc.health.v1.Health/Watch", TB_WATCH, TB_MAY_PROBE, tb_watch_health},
      {REFLECTION("v1"), TB_STREAM, TB_MAY_SAMPLE, tb_reflect},
      {REFLECTION("v1alpha"), TB_STREAM, TB_MAY_SAMPLE, tb_reflect},
  };
  for (size_t i = 0; i < sizeof methods / sizeof *methods; i++)
    if (grpc_slice_str_cmp(path, methods[i].path) == 0) return &methods[i];
  return NULL;
}

void tb_stream_state_free(tb_workspace *workspace, tb_stream_state *stream) {
  tb_count(&workspace->metrics, TB_METRIC_SEQUENCES, -(uint64_t)stream->sequences.count);
  tb_sequences_free(&stream->sequences);
  tb_upload_free(stream->upload);
  stream->upload = NULL;
  tb_registrar_close(stream->registrar);
  stream->registrar = NULL;
}
