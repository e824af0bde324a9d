#include "server/methods.h"

#include <inttypes.h>

#include "core/base/clock.h"
#include "core/base/error.h"
#include "core/engine/step.h"
#include "proto/request.h"
#include "proto/response.h"
#include "server/estimate.h"
#include "server/host.h"
#include "server/regions/registrar.h"

enum { LONG_STEP_NANOSECONDS = 10000000 };

/* A deferred request keeps its memory while it waits, which must not be all that is left. */
tombola_status tb_defer_if_long(const tb_workspace *workspace, tb_stream_state *stream,
                                void *unpacked, uint64_t nanoseconds, tombola_error *error) {
  if (!workspace->defers_long_steps || nanoseconds < LONG_STEP_NANOSECONDS) return TOMBOLA_OK;
  if (!tb_memory_can_spare(0)) return TB_NO_MEMORY(error);
  stream->unpacked = unpacked;
  return TB_DEFERRED;
}

static tombola_status check_cost(tb_workspace *workspace, tb_stream_state *stream,
                                 tb_request *request, tombola_error *error) {
  size_t score_count;
  TB_TRY(tb_step_check(&request->step, &score_count, error));
  const tb_estimate cost = tb_estimate_step(&request->step, score_count, &stream->sequences);
  const uint64_t limit = workspace->service->options.limits.step_logits;
  if (cost.dense_logits > limit)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED,
                   "the step reads %" PRIu64
                   " logits, over the server's --max-step-logits of %" PRIu64,
                   cost.dense_logits, limit);
  return tb_defer_if_long(workspace, stream, request, cost.nanoseconds, error);
}

/* The log gets one failure of a step's changes and rows: the first limit, or else the first, which
 * is often the cause of the others. */
static void note_failure(tb_stream_state *stream, tombola_status status, const char *message,
                         tombola_error *error) {
  const bool is_first_limit = tb_is_over_a_limit(status) && !tb_is_over_a_limit(stream->refusal);
  if (tb_is_failure(status) && (!stream->refusal || is_first_limit))
    stream->refusal = TB_FAIL(error, status, "%s", message);
}

static tombola_status run(tb_workspace *workspace, tb_stream_state *stream, tb_request *request,
                          tb_outcome *outcome, tombola_error *error) {
  TB_TRY(check_cost(workspace, stream, request, error));
  tb_sequences *sequences = &stream->sequences;
  sequences->registry = workspace->service->registry;
  sequences->account.quota = &workspace->service->options.limits.stream;
  request->envelope.cancellation = &stream->cancellation;
  const size_t before = sequences->count;
  tombola_status status = tb_workspace_prepare(workspace, error);
  if (!status)
    status = tb_engine_step(workspace->engine, sequences, &request->envelope, outcome, error);
  tb_exit_if_device_failed(status, error->message);
  if (status) return status;
  for (uint32_t i = 0; i < request->step.change_count; i++)
    note_failure(stream, outcome->changes[i].status, outcome->changes[i].message, error);
  for (uint32_t i = 0; i < request->step.row_count; i++) {
    tb_exit_if_device_failed(outcome->rows[i].status, outcome->rows[i].message);
    note_failure(stream, outcome->rows[i].status, outcome->rows[i].message, error);
  }
  tb_count(&workspace->metrics, TB_METRIC_SEQUENCES, sequences->count - before);
  TB_TRY(tb_check_cancelled(&stream->cancellation, error));
  tb_count_step(&workspace->metrics, &request->step, outcome);
  return TOMBOLA_OK;
}

static void count_end(tb_workspace *workspace, tombola_status status, int64_t start) {
  tb_count_error(&workspace->metrics, TB_SCOPE_STEP, status);
  tb_count_step_time(&workspace->metrics, (uint64_t)(tb_now_ns() - start));
}

typedef tombola_status unpacker(const grpc_byte_buffer *message, tb_arena *arena, tb_request *out,
                                tombola_error *error);

static tombola_status unpack_once(tb_workspace *workspace, const tb_stream_state *stream,
                                  unpacker *unpack, tb_request **request, tombola_error *error) {
  *request = stream->unpacked;
  if (*request) return TOMBOLA_OK;
  *request = TB_ARENA_NEW(&workspace->arena, tb_request, 1);
  return *request ? unpack(stream->request, &workspace->arena, *request, error)
                  : TB_NO_MEMORY(error);
}

static tombola_status sample(tb_workspace *workspace, tb_stream_state *stream,
                             tombola_error *error) {
  const int64_t start = tb_now_ns();
  tb_request *request;
  tb_outcome outcome;
  tombola_status status = unpack_once(workspace, stream, tb_unpack_sample_request, &request, error);
  if (!status) status = run(workspace, stream, request, &outcome, error);
  if (status == TB_DEFERRED || status == TB_CANCELLED) return status;
  if (!status)
    status =
        tb_pack_sample_response(&request->step, &outcome, &workspace->arena, &stream->reply, error);
  count_end(workspace, status, start);
  return status;
}

/* A deferred step holds no region while it waits, and looks its regions up again. */
static tombola_status run_placed(tb_workspace *workspace, tb_stream_state *stream,
                                 tb_request *request, tb_outcome *outcome, tombola_error *error) {
  if (tb_is_all_inline(&request->placement)) return run(workspace, stream, request, outcome, error);
  if (!stream->registrar) return TB_INVALID(error, "this stream has no regions");
  tb_region_table *table = tb_registrar_table(stream->registrar);
  TB_TRY(tb_regions_begin_step(table, &request->placement, &request->step, &stream->cancellation,
                               error));
  const tombola_status status = run(workspace, stream, request, outcome, error);
  tb_regions_end_step(table, &request->step);
  return status;
}

static tombola_status open_regions(tb_workspace *workspace, tb_stream_state *stream,
                                   const tombola_step *step, tombola_error *error) {
  if (stream->registrar || step->change_count || step->row_count)
    return TB_INVALID(error, "open_regions comes once, in a request with no changes or rows");
  return tb_registrar_open(workspace->service, &stream->registrar, &stream->reply, error);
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
                             tombola_error *error) {
  const int64_t start = tb_now_ns();
  tb_request *request;
  tb_outcome outcome;
  tombola_status status = unpack_once(workspace, stream, tb_unpack_decode_request, &request, error);
  if (!status && request->next_request_bytes) return note_size(stream, request, error);
  if (!status && request->opens_regions) {
    status = open_regions(workspace, stream, &request->step, error);
    if (!status) return TOMBOLA_OK;
  }
  if (!status) status = run_placed(workspace, stream, request, &outcome, error);
  if (status == TB_DEFERRED || status == TB_CANCELLED) return status;
  const bool refused = status;
  if (refused) {
    stream->refusal = status;
    stream->reply = tb_pack_refusal(status, error);
  } else {
    status =
        tb_pack_decode_response(&request->step, &outcome, &workspace->arena, &stream->reply, error);
  }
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
