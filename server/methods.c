#include "server/methods.h"

#include <inttypes.h>
#include <time.h>

#include "core/base/error.h"
#include "core/engine/step.h"
#include "proto/request.h"
#include "proto/response.h"
#include "server/device_failure.h"
#include "server/regions/registrar.h"
#include "server/standard.h"
#include "server/tries.h"

static uint64_t nanoseconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Many rows may name one row of logits, so a request's size says little of its work. */
static tombola_status check_work(const tombola_step *step, uint64_t limit, tombola_error *error) {
  if (!step->logits.rows && !step->draft_logits.rows) return TOMBOLA_OK;
  uint64_t reads = 0;
  for (uint32_t row = 0; row < step->row_count; row++) {
    const uint32_t count = tb_row_logits_count(step, row);
    reads += count < TOMBOLA_MAX_BEAM_WIDTH ? count : TOMBOLA_MAX_BEAM_WIDTH; /* none reads more */
  }
  if (reads * step->vocab_size <= limit) return TOMBOLA_OK;
  return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED,
                 "the step reads %" PRIu64
                 " logits, over the server's --max-step-logits of %" PRIu64,
                 reads * step->vocab_size, limit);
}

static tombola_status run(tb_workspace *workspace, tb_holdings *holdings, const tb_request *request,
                          tb_outcome *outcome, tombola_error *error) {
  size_t score_count;
  TB_TRY(tb_step_check(&request->step, &score_count, error));
  const tb_limits *limits = &workspace->service->options.limits;
  TB_TRY(check_work(&request->step, limits->step_logits, error));
  tb_sequences *sequences = &holdings->sequences;
  sequences->shelf = workspace->service->shelf;
  sequences->account.allowance = &limits->stream;
  const size_t before = sequences->count;
  const tombola_status status =
      tb_engine_step(workspace->engine, sequences, &request->envelope, outcome, error);
  tb_exit_if_device_failed(status, error->message);
  if (status) return status;
  for (uint32_t i = 0; i < request->step.row_count; i++)
    tb_exit_if_device_failed(outcome->rows[i].status, outcome->rows[i].message);
  tb_count(&workspace->metrics, TB_METRIC_SEQUENCES, sequences->count - before);
  tb_count_step(&workspace->metrics, &request->step, outcome);
  return TOMBOLA_OK;
}

static tombola_status sample(tb_workspace *workspace, tb_holdings *holdings,
                             const grpc_byte_buffer *message, grpc_byte_buffer **reply,
                             tombola_error *error) {
  const uint64_t start = nanoseconds_now();
  tb_request request;
  tb_outcome outcome;
  tombola_status status = tb_unpack_sample_request(message, &workspace->arena, &request, error);
  if (!status) status = run(workspace, holdings, &request, &outcome, error);
  if (!status)
    status = tb_pack_sample_response(&request.step, &outcome, &workspace->arena, reply, error);
  tb_count_error(&workspace->metrics, TB_SCOPE_STEP, status);
  tb_count_step_time(&workspace->metrics, nanoseconds_now() - start);
  return status;
}

static tombola_status run_placed(tb_workspace *workspace, tb_holdings *holdings,
                                 tb_request *request, tb_outcome *outcome, tombola_error *error) {
  if (tb_is_all_inline(&request->placement))
    return run(workspace, holdings, request, outcome, error);
  if (!holdings->registrar) return TB_INVALID(error, "this stream has no regions");
  tb_region_table *table = tb_registrar_table(holdings->registrar);
  TB_TRY(tb_regions_begin_step(table, &request->placement, &request->step, error));
  const tombola_status status = run(workspace, holdings, request, outcome, error);
  tb_regions_end_step(table, &request->step);
  return status;
}

static tombola_status open_regions(tb_workspace *workspace, tb_holdings *holdings,
                                   const tombola_step *step, grpc_byte_buffer **reply,
                                   tombola_error *error) {
  if (holdings->registrar || step->change_count || step->row_count)
    return TB_INVALID(error, "open_regions comes once, in a request with no changes or rows");
  return tb_registrar_open(workspace->service, &holdings->registrar, reply, error);
}

/* A refusal promises that nothing changed. So an outcome that cannot be sent ends the stream. */
static tombola_status decode(tb_workspace *workspace, tb_holdings *holdings,
                             const grpc_byte_buffer *message, grpc_byte_buffer **reply,
                             tombola_error *error) {
  const uint64_t start = nanoseconds_now();
  tb_request request;
  tb_outcome outcome;
  tombola_status status = tb_unpack_decode_request(message, &workspace->arena, &request, error);
  if (!status && request.opens_regions) {
    status = open_regions(workspace, holdings, &request.step, reply, error);
    if (!status) return TOMBOLA_OK;
  }
  if (!status) status = run_placed(workspace, holdings, &request, &outcome, error);
  const bool refused = status;
  if (refused)
    *reply = tb_pack_refusal(status, error);
  else
    status = tb_pack_decode_response(&request.step, &outcome, &workspace->arena, reply, error);
  tb_count_error(&workspace->metrics, TB_SCOPE_STEP, status);
  tb_count_step_time(&workspace->metrics, nanoseconds_now() - start);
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

void tb_holdings_free(tb_workspace *workspace, tb_holdings *holdings) {
  tb_count(&workspace->metrics, TB_METRIC_SEQUENCES, -(uint64_t)holdings->sequences.count);
  tb_sequences_free(&holdings->sequences);
  tb_intake_free(holdings->upload);
  holdings->upload = NULL;
  tb_registrar_close(holdings->registrar);
  holdings->registrar = NULL;
}
