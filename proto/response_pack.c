/* An outcome, as a DecodeResponse or a SampleResponse. */
#include <string.h>

#include "core/base/error.h"
#include "core/engine/step.h"
#include "proto/response.h"
#include "tombola/v1/service.pb-c.h"

static void put_failure(Tombola__V1__Failure *failure, tombola_status status, const char *message,
                        uint32_t index) {
  failure->status = (Tombola__V1__Status)status;
  failure->message = (char *)message;
  failure->index = index;
}

static size_t scores_of(const tombola_step *step, const tb_outcome *outcome, uint32_t row) {
  return outcome->rows[row].status == TOMBOLA_OK ? tb_row_score_count(step, row) : 0;
}

static bool put_failures(const tombola_step *step, const tb_outcome *outcome,
                         Tombola__V1__DecodeResponse *out, tb_arena *arena) {
  size_t count = 0;
  for (uint32_t i = 0; i < step->change_count; i++)
    count += tb_is_failure(outcome->changes[i].status);
  for (uint32_t i = 0; i < step->row_count; i++) count += tb_is_failure(outcome->rows[i].status);
  out->change_failures = tb_new_messages(&tombola__v1__failure__descriptor, count, arena);
  if (!out->change_failures) return false;
  for (uint32_t i = 0; i < step->change_count; i++) {
    const tb_change_outcome *change = &outcome->changes[i];
    if (tb_is_failure(change->status))
      put_failure(out->change_failures[out->n_change_failures++], change->status, change->message,
                  i);
  }
  out->row_failures = out->change_failures + out->n_change_failures;
  for (uint32_t i = 0; i < step->row_count; i++) {
    const tb_row_outcome *row = &outcome->rows[i];
    if (tb_is_failure(row->status))
      put_failure(out->row_failures[out->n_row_failures++], row->status, row->message, i);
  }
  return true;
}

static bool put_draws(const tb_row_outcome *rows, uint32_t count, Tombola__V1__DecodeResponse *out,
                      tb_arena *arena) {
  out->n_statuses = out->n_tokens = out->n_finishes = out->n_seeds = out->n_positions = count;
  out->statuses = TB_ARENA_NEW(arena, Tombola__V1__Status, count);
  out->tokens = TB_ARENA_NEW(arena, int32_t, count);
  out->finishes = TB_ARENA_NEW(arena, Tombola__V1__Finish, count);
  out->seeds = TB_ARENA_NEW(arena, uint64_t, count);
  out->positions = TB_ARENA_NEW(arena, uint32_t, count);
  if (!out->statuses || !out->tokens || !out->finishes || !out->seeds || !out->positions)
    return false;
  for (uint32_t i = 0; i < count; i++) {
    out->statuses[i] = (Tombola__V1__Status)rows[i].status;
    out->tokens[i] = rows[i].token;
    out->finishes[i] = (Tombola__V1__Finish)rows[i].finish;
    out->seeds[i] = rows[i].seed;
    out->positions[i] = rows[i].position;
  }
  return true;
}

static bool put_logprobs(const tb_row_outcome *rows, uint32_t count,
                         Tombola__V1__DecodeResponse *out, tb_arena *arena) {
  bool any = false;
  size_t tops = 0;
  for (uint32_t i = 0; i < count; i++) {
    any |= rows[i].rank != 0;
    tops += rows[i].top_count;
  }
  if (!any && !tops) return true;
  out->n_logprobs = out->n_ranks = out->n_top_counts = count;
  out->n_top_tokens = out->n_top_logprobs = tops;
  out->logprobs = TB_ARENA_NEW(arena, float, count);
  out->ranks = TB_ARENA_NEW(arena, uint32_t, count);
  out->top_counts = TB_ARENA_NEW(arena, uint32_t, count);
  int32_t *tokens = out->top_tokens = TB_ARENA_NEW(arena, int32_t, tops);
  float *logprobs = out->top_logprobs = TB_ARENA_NEW(arena, float, tops);
  if (!out->logprobs || !out->ranks || !out->top_counts || !tokens || !logprobs) return false;
  for (uint32_t i = 0; i < count; i++) {
    out->logprobs[i] = rows[i].logprob;
    out->ranks[i] = rows[i].rank;
    out->top_counts[i] = rows[i].top_count;
    if (!rows[i].top_count) continue;
    tokens = mempcpy(tokens, rows[i].top_tokens, rows[i].top_count * sizeof *tokens);
    logprobs = mempcpy(logprobs, rows[i].top_logprobs, rows[i].top_count * sizeof *logprobs);
  }
  return true;
}

static bool put_scores(const tombola_step *step, const tb_outcome *outcome,
                       Tombola__V1__DecodeResponse *out, tb_arena *arena) {
  for (uint32_t i = 0; i < step->row_count; i++) out->n_scores += scores_of(step, outcome, i);
  float *next = out->scores = TB_ARENA_NEW(arena, float, out->n_scores);
  if (!next) return false;
  for (uint32_t i = 0; i < step->row_count; i++) {
    const size_t count = scores_of(step, outcome, i);
    if (count) next = mempcpy(next, outcome->rows[i].scores, count * sizeof *next);
  }
  return true;
}

tombola_status tb_pack_decode_response(const tombola_step *step, const tb_outcome *outcome,
                                       tb_arena *arena, grpc_byte_buffer **buffer,
                                       tombola_error *error) {
  Tombola__V1__DecodeResponse response = TOMBOLA__V1__DECODE_RESPONSE__INIT;
  if (!put_failures(step, outcome, &response, arena) ||
      !put_draws(outcome->rows, step->row_count, &response, arena) ||
      !put_logprobs(outcome->rows, step->row_count, &response, arena) ||
      !put_scores(step, outcome, &response, arena))
    return TB_NO_MEMORY(error);
  return tb_pack(&response.base, buffer, error);
}

grpc_byte_buffer *tb_pack_refusal(tombola_status status, const tombola_error *cause) {
  Tombola__V1__Failure failure = TOMBOLA__V1__FAILURE__INIT;
  put_failure(&failure, status, cause->message, 0);
  Tombola__V1__DecodeResponse response = TOMBOLA__V1__DECODE_RESPONSE__INIT;
  response.failure = &failure;
  grpc_byte_buffer *buffer = NULL;
  (void)tb_pack(&response.base, &buffer, NULL); /* fails only past the message limit */
  return buffer;
}

static bool put_sampled_row(const tb_row_outcome *row, uint32_t index, Tombola__V1__SampledRow *out,
                            tb_arena *arena) {
  if (tb_is_failure(row->status)) {
    out->result_case = TOMBOLA__V1__SAMPLED_ROW__RESULT_FAILURE;
    out->failure = tb_new_message(&tombola__v1__failure__descriptor, arena);
    if (out->failure) put_failure(out->failure, row->status, row->message, index);
    return out->failure;
  }
  if (row->token >= 0) {
    out->result_case = TOMBOLA__V1__SAMPLED_ROW__RESULT_TOKEN;
    out->token = row->token;
  }
  out->finish = (Tombola__V1__Finish)row->finish;
  out->seed = row->seed;
  if (!row->rank) return true;
  out->logprobs = tb_new_message(&tombola__v1__logprobs__descriptor, arena);
  if (!out->logprobs) return false;
  out->logprobs->logprob = row->logprob;
  out->logprobs->rank = row->rank;
  out->logprobs->n_top_tokens = out->logprobs->n_top_logprobs = row->top_count;
  out->logprobs->top_tokens = row->top_tokens;
  out->logprobs->top_logprobs = row->top_logprobs;
  return true;
}

tombola_status tb_pack_sample_response(const tombola_step *step, const tb_outcome *outcome,
                                       tb_arena *arena, grpc_byte_buffer **buffer,
                                       tombola_error *error) {
  Tombola__V1__SampleResponse response = TOMBOLA__V1__SAMPLE_RESPONSE__INIT;
  response.n_rows = step->row_count;
  response.rows = tb_new_messages(&tombola__v1__sampled_row__descriptor, step->row_count, arena);
  if (!response.rows) return TB_NO_MEMORY(error);
  for (uint32_t i = 0; i < step->row_count; i++)
    if (!put_sampled_row(&outcome->rows[i], i, response.rows[i], arena)) return TB_NO_MEMORY(error);
  return tb_pack(&response.base, buffer, error);
}
