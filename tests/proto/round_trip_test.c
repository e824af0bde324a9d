/* Steps and outcomes go through their messages to an engine and back, whole or damaged. */
#include <stdlib.h>

#include "core/base/error.h"
#include "core/engine/engine.h"
#include "core/engine/step.h"
#include "proto/request.h"
#include "proto/response.h"
#include "tests/proto/scenario.h"
#include "tests/proto/wire.h"

enum { DIRECT, WIRED };

typedef struct bench {
  tb_pool *pool;
  tb_engine *engines[2];
  tb_sequences sequences[2];
  tb_arena arena;
} bench;

static int set_up(void **state) {
  bench *b = *state = calloc(1, sizeof *b);
  return tb_pool_create(1, &b->pool, NULL) ||
         tb_engine_open((tb_engine_options){.backend = TOMBOLA_BACKEND_AUTO}, b->pool,
                        &b->engines[DIRECT], NULL) ||
         tb_engine_open((tb_engine_options){.backend = TOMBOLA_BACKEND_AUTO}, b->pool,
                        &b->engines[WIRED], NULL);
}

static int tear_down(void **state) {
  bench *b = *state;
  for (int side = DIRECT; side <= WIRED; side++) {
    tb_engine_destroy(b->engines[side]);
    tb_sequences_free(&b->sequences[side]);
  }
  tb_pool_destroy(b->pool);
  tb_arena_free(&b->arena);
  free(b);
  return 0;
}

static tb_wire_bytes request_for(bench *b, const tombola_step *step) {
  tb_loans loans = 0;
  grpc_byte_buffer *buffer;
  assert_int_equal(tb_pack_step(&(tb_envelope){.step = step}, &(tb_seed_source){0}, &b->arena,
                                &loans, &buffer, NULL),
                   0);
  const tb_wire_bytes bytes = tb_flatten(buffer);
  assert_int_equal(loans, 0);
  return bytes;
}

/* As a server would. The response has no data if the request is refused. */
static tb_wire_bytes respond(bench *b, tb_wire_bytes bytes, size_t slice_bytes) {
  grpc_byte_buffer *message = tb_slice_up(bytes, slice_bytes), *reply;
  tb_request request;
  tb_outcome outcome;
  size_t scores;
  tombola_error error = {""};
  const bool refused = tb_unpack_decode_request(message, &b->arena, &request, &error) ||
                       tb_step_check(&request.step, &scores, &error) ||
                       tb_engine_step(b->engines[WIRED], &b->sequences[WIRED], &request.envelope,
                                      &outcome, &error) ||
                       tb_pack_decode_response(&request.step, &outcome, &b->arena, &reply, &error);
  grpc_byte_buffer_destroy(message);
  assert_int_equal(refused, error.message[0] != '\0');
  return refused ? (tb_wire_bytes){0} : tb_flatten(reply);
}

static bool read_response(bench *b, tb_wire_bytes bytes, const tombola_step *step,
                          tb_outcome *outcome) {
  grpc_byte_buffer *message = tb_slice_up(bytes, 50);
  tombola_status refusal;
  const tombola_status status = tb_unpack_decode_response(message, &(tb_envelope){.step = step},
                                                          &b->arena, outcome, &refusal, NULL);
  grpc_byte_buffer_destroy(message);
  return !status && !refusal;
}

static void assert_same_slot(tb_slot got, tb_slot want) {
  assert_int_equal(got.token, want.token);
  assert_int_equal(got.origin, want.origin);
  assert_int_equal(got.rank, want.rank);
  assert_memory_equal(&got.logprob, &want.logprob, sizeof(float));
  assert_int_equal(got.top_count, want.top_count);
  assert_memory_equal(&got.entropy, &want.entropy, sizeof(float));
  assert_memory_equal(&got.kept_logprob, &want.kept_logprob, sizeof(float));
  assert_int_equal(got.kept_count, want.kept_count);
  assert_int_equal(got.kept_listed, want.kept_listed);
  if (want.kept_listed)
    assert_memory_equal(got.kept_tokens, want.kept_tokens, want.kept_listed * sizeof(int32_t));
  if (!want.top_count) return;
  assert_memory_equal(got.top_tokens, want.top_tokens, want.top_count * sizeof(int32_t));
  assert_memory_equal(got.top_logprobs, want.top_logprobs, want.top_count * sizeof(float));
}

static void assert_same_row(const tb_row_outcome *got, const tb_row_outcome *want, size_t scores) {
  assert_int_equal(got->status, want->status);
  if (tb_is_failure(want->status)) assert_string_equal(got->message, want->message);
  assert_int_equal(got->finish, want->finish);
  assert_int_equal(got->seed, want->seed);
  assert_int_equal(got->position, want->position);
  assert_int_equal(got->token_count, want->token_count);
  assert_int_equal(got->accepted, want->accepted);
  for (uint32_t i = 0; i < tb_slot_count(want); i++)
    assert_same_slot(tb_slot_at(got, i), tb_slot_at(want, i));
  if (!want->status && scores)
    assert_memory_equal(got->scores, want->scores, scores * sizeof(float));
}

static void a_step_comes_out_the_same_wherever_its_slices_end(void **state) {
  bench *b = *state;
  static const size_t slice_bytes[] = {1, 2, 7, 64, 1021, 1 << 20};
  for (uint64_t seed = 0; seed < 1500; seed++) {
    const tombola_step step = tb_scenario_step(seed, seed < 1400 ? 70 : 2500, &b->arena);
    tb_outcome got;
    assert_int_equal(tb_engine_start(b->engines[DIRECT], &b->sequences[DIRECT],
                                     &(tb_envelope){.step = &step}, NULL),
                     0);
    const tb_outcome want = tb_engine_finish(b->engines[DIRECT]);
    const tb_wire_bytes request = request_for(b, &step);
    const tb_wire_bytes response = respond(b, request, slice_bytes[seed % TB_COUNT(slice_bytes)]);
    assert_non_null(response.data);
    assert_true(read_response(b, response, &step, &got));
    for (uint32_t i = 0; i < step.change_count; i++) {
      assert_int_equal(got.changes[i].status, want.changes[i].status);
      if (want.changes[i].status)
        assert_string_equal(got.changes[i].message, want.changes[i].message);
    }
    for (uint32_t i = 0; i < step.row_count; i++)
      assert_same_row(&got.rows[i], &want.rows[i], tb_row_score_count(&step, i));
    free(request.data);
    free(response.data);
    tb_arena_reset(&b->arena);
  }
}

static void damage(tb_wire_bytes *bytes, uint64_t seed) {
  const uint64_t noise = tb_mix(seed + 1);
  if (!bytes->count) return;
  if (noise % 4 == 0)
    bytes->count = (noise >> 8) % bytes->count;
  else
    bytes->data[(noise >> 16) % bytes->count] ^= (uint8_t)(1 << (noise >> 8) % 8);
}

static void a_damaged_request_is_refused_with_a_cause_or_runs_safely(void **state) {
  bench *b = *state;
  int refused = 0, ran = 0;
  for (uint64_t seed = 0; seed < 20000; seed++) {
    const tombola_step step = tb_scenario_step(seed, 9, &b->arena);
    tb_wire_bytes request = request_for(b, &step);
    damage(&request, seed);
    const tb_wire_bytes response = respond(b, request, 33);
    ++*(response.data ? &ran : &refused);
    free(request.data);
    free(response.data);
    tb_arena_reset(&b->arena);
  }
  assert_true(refused > 2000 && ran > 2000);
}

/* Reads all that the SDK would. */
static void assert_usable(const tb_row_outcome *row, const tombola_step *step, size_t scores) {
  const tb_slot slot = tb_slot_at(row, 0);
  assert_true(slot.token >= -1 && slot.token < (int32_t)step->vocab_size);
  assert_string_not_equal(tombola_status_name(row->status), "unknown");
  assert_string_not_equal(tombola_finish_name(row->finish), "unknown");
  assert_int_equal(row->message != NULL, tb_is_failure(row->status));
  for (uint32_t i = 0; i < slot.top_count; i++)
    assert_true((uint32_t)slot.top_tokens[i] < step->vocab_size);
  assert_same_row(row, row, scores);
}

static void a_damaged_response_is_refused_or_stays_within_the_step(void **state) {
  bench *b = *state;
  int refused = 0, accepted = 0;
  for (uint64_t seed = 0; seed < 20000; seed++) {
    const tombola_step step = tb_scenario_step(seed, 9, &b->arena);
    const tb_wire_bytes request = request_for(b, &step);
    tb_wire_bytes response = respond(b, request, 1 << 20);
    damage(&response, seed);
    tb_outcome outcome;
    const bool read = read_response(b, response, &step, &outcome);
    ++*(read ? &accepted : &refused);
    for (uint32_t i = 0; read && i < step.row_count; i++)
      assert_usable(&outcome.rows[i], &step, tb_row_score_count(&step, i));
    free(request.data);
    free(response.data);
    tb_arena_reset(&b->arena);
  }
  assert_true(refused > 2000 && accepted > 2000);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(a_step_comes_out_the_same_wherever_its_slices_end),
      TEST(a_damaged_request_is_refused_with_a_cause_or_runs_safely),
      TEST(a_damaged_response_is_refused_or_stays_within_the_step),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
