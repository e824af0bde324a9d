/* What a served step allocates, and what happens when it cannot. The linker sends the server's
 * calls here. gRPC's own allocations abort when they fail, and are not seen. */
#include <fcntl.h>
#include <stdlib.h>

#include "core/base/memory.h"
#include "proto/response.h"
#include "tests/proto/scenario.h"
#include "tests/proto/wire.h"
#include "tests/server/in_process.h"
#include "tests/support/heap/heap.h"

enum { VOCAB = 300, STEPS = 60 };

static tb_server *server;

typedef enum shortage { UNTOLD, ENDED_THE_CALL, REFUSED_THE_STEP, FAILED_A_PART } shortage;

typedef struct answer {
  size_t allocations;
  shortage told;
  uint64_t digest; /* of statuses and tokens; with no memory, a failure's message is shortened */
} answer;

static void note(answer *got, tombola_status status, uint64_t value) {
  got->digest = (got->digest * 1000003 + status) * 1000003 + value;
  if (status == TOMBOLA_OUT_OF_MEMORY) got->told = FAILED_A_PART;
}

static void read_reply(const grpc_byte_buffer *reply, const tombola_step *step, answer *got) {
  tb_arena arena = {0};
  tb_outcome outcome;
  tombola_status refusal;
  tombola_error error;
  tb_assert_ok(tb_unpack_decode_response(reply, &(tb_envelope){.step = step}, &arena, &outcome,
                                         &refusal, &error));
  got->digest = refusal;
  if (refusal == TOMBOLA_OUT_OF_MEMORY) got->told = REFUSED_THE_STEP;
  for (uint32_t i = 0; !refusal && i < step->change_count; i++)
    note(got, outcome.changes[i].status, 0);
  for (uint32_t i = 0; !refusal && i < step->row_count; i++) {
    const tb_row_outcome *row = &outcome.rows[i];
    note(got, row->status, row->position);
    for (uint32_t j = 0; j < row->token_count; j++) note(got, TOMBOLA_OK, tb_slot_at(row, j).token);
  }
  tb_arena_free(&arena);
}

/* Fails allocation number `failing` of the step, counted from 1; 0 is none. */
static answer ask_with(tb_in_process_call *call, const tombola_step *step,
                       grpc_byte_buffer *request, size_t failing) {
  grpc_byte_buffer *reply;
  tb_heap.calls = 0;
  tb_heap.failing_call = failing;
  const tombola_status status = tb_in_process_ask(call, TB_DECODE_METHOD, request, &reply);
  tb_heap.failing_call = 0;
  answer got = {.allocations = tb_heap.calls, .told = status ? ENDED_THE_CALL : UNTOLD};
  if (status) {
    tb_assert_status(status, TOMBOLA_OUT_OF_MEMORY);
  } else {
    read_reply(reply, step, &got);
    tb_in_process_connect(call, reply);
  }
  grpc_byte_buffer_destroy(reply);
  return got;
}

static answer ask(tb_in_process_call *call, const tombola_step *step, size_t failing) {
  return ask_with(call, step, tb_request_of(step), failing);
}

static answer ask_step(tb_in_process_call *call, uint64_t seed, size_t failing) {
  tb_arena arena = {0};
  const tombola_step step = tb_scenario_step(seed, VOCAB, &arena);
  const answer got = ask(call, &step, failing);
  tb_arena_free(&arena);
  return got;
}

/* Has the sequences that the steps before `seed` leave, and a worker that has yet to allocate. */
static void open_before(tb_in_process_call *call, uint64_t seed) {
  tb_in_process_call earlier;
  tb_in_process_open(&earlier, server);
  for (uint64_t i = seed - seed % 10; i < seed; i++) ask_step(&earlier, i, 0);
  tb_in_process_open(call, server);
  call->stream = earlier.stream;
  earlier.stream = (tb_stream_state){0};
  tb_in_process_close(&earlier);
}

/* Unless the step came out whole, it says why not. After a refusal, trying again gives it whole. */
static shortage fail_one(uint64_t seed, size_t failing, answer whole) {
  tb_in_process_call call;
  open_before(&call, seed);
  const answer got = ask_step(&call, seed, failing);
  if (!got.told) assert_int_equal(got.digest, whole.digest);
  if (got.told != ENDED_THE_CALL) {
    const answer again = ask_step(&call, seed, 0);
    assert_int_equal(again.told, UNTOLD);
    if (got.told == REFUSED_THE_STEP) assert_int_equal(again.digest, whole.digest);
  }
  tb_in_process_close(&call);
  return got.told;
}

static void each_allocation_of_a_step_can_fail_and_nothing_leaks(void **state) {
  (void)state;
  const size_t in_use = tb_memory_in_use();
  size_t seen[FAILED_A_PART + 1] = {0};
  for (uint64_t seed = 0; seed < STEPS; seed++) {
    tb_in_process_call call;
    open_before(&call, seed);
    const answer whole = ask_step(&call, seed, 0);
    tb_in_process_close(&call);
    for (size_t failing = 1; failing <= whole.allocations; failing++)
      seen[fail_one(seed, failing, whole)]++;
    assert_int_equal(tb_memory_in_use(), in_use);
  }
  print_message(
      "failed allocations that ended the call: %zu, refused the step: %zu, failed a part: %zu\n",
      seen[ENDED_THE_CALL], seen[REFUSED_THE_STEP], seen[FAILED_A_PART]);
  assert_true(seen[ENDED_THE_CALL] && seen[REFUSED_THE_STEP] && seen[FAILED_A_PART]);
}

enum { OPENING, ADDING, DRAWING, STAGES };

static answer add_region(const tb_in_process_call *call, size_t failing, uint64_t *region) {
  tb_heap.calls = 0;
  tb_heap.failing_call = failing;
  const tombola_status status = tb_in_process_ask_side(
      call, TB_SHARE_PACKET, strlen(TB_SHARE_PACKET), sizeof(float[VOCAB]), F_SEAL_SHRINK, region);
  tb_heap.failing_call = 0;
  if (status) tb_assert_status(status, TOMBOLA_OUT_OF_MEMORY);
  return (answer){tb_heap.calls, status ? REFUSED_THE_STEP : UNTOLD, 0};
}

static answer run_stage(tb_in_process_call *call, int stage, size_t failing, uint64_t *region) {
  if (stage == OPENING)
    return ask_with(call, &(tombola_step){0}, tb_open_regions_request(), failing);
  if (stage == ADDING) return add_region(call, failing, region);
  const tombola_step step = {sizeof step, .vocab_size = VOCAB, .logits.rows = 1, .row_count = 1,
                             .seeds = (uint64_t[]){7}};
  const tb_placement placement = {.places[TB_LOGITS].region = *region};
  return ask_with(call, &step, tb_placed_request_of(&step, &placement), failing);
}

/* Takes a new stream through the stages, and gives one that fails a second try. */
static answer use_a_region(int failing_stage, size_t failing, uint64_t *drawn) {
  tb_in_process_call call;
  tb_in_process_open(&call, server);
  answer spoiled = {0};
  uint64_t region = 0;
  for (int stage = 0; stage < STAGES && spoiled.told != ENDED_THE_CALL; stage++) {
    answer got = run_stage(&call, stage, stage == failing_stage ? failing : 0, &region);
    if (stage == failing_stage) spoiled = got;
    if (got.told == ENDED_THE_CALL) continue;
    if (got.told) got = run_stage(&call, stage, 0, &region);
    assert_int_equal(got.told, UNTOLD);
    if (stage == DRAWING) *drawn = got.digest;
  }
  tb_in_process_close(&call);
  return spoiled;
}

static void each_allocation_for_a_region_can_fail_and_nothing_leaks(void **state) {
  (void)state;
  const size_t in_use = tb_memory_in_use();
  for (int stage = 0; stage < STAGES; stage++) {
    uint64_t expected = 0;
    size_t told = 0;
    const answer whole = use_a_region(stage, 0, &expected);
    for (size_t failing = 1; failing <= whole.allocations; failing++) {
      uint64_t drawn = expected;
      told += use_a_region(stage, failing, &drawn).told != UNTOLD;
      assert_int_equal(drawn, expected);
      assert_int_equal(tb_memory_in_use(), in_use);
      assert_int_equal(tb_server_service(server)->metrics.plain[TB_METRIC_REGIONS], 0);
    }
    assert_true(told > 0 && expected != 0);
  }
}

static void a_steady_step_allocates_nothing_outside_grpc(void **state) {
  (void)state;
  static const float logits[VOCAB];
  const tombola_change add = {.kind = TOMBOLA_ADD, .sequence = 1};
  tombola_step step = {sizeof step,
                       &add,
                       1,
                       VOCAB,
                       .logits = {.data = logits, .rows = 1},
                       .row_count = 1,
                       .sequences = &add.sequence};
  tb_in_process_call call;
  tb_in_process_open(&call, server);
  assert_true(ask(&call, &step, 0).allocations > 0);
  step.change_count = 0;
  for (int warming = 0; warming < 4; warming++) ask(&call, &step, 0);
  for (int turn = 0; turn < 20; turn++) assert_int_equal(ask(&call, &step, 0).allocations, 0);
  assert_int_equal(call.workspace.metrics.plain[TB_METRIC_TOKENS], 25);
  tb_in_process_close(&call);
}

int main(void) {
  server = tb_start_in_process_server((const char *[]){"--threads=1", NULL});
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_allocation_of_a_step_can_fail_and_nothing_leaks),
      cmocka_unit_test(each_allocation_for_a_region_can_fail_and_nothing_leaks),
      cmocka_unit_test(a_steady_step_allocates_nothing_outside_grpc),
  };
  const int failures = cmocka_run_group_tests(tests, NULL, NULL);
  return tb_server_stop(server, 30000) ? failures : 1;
}
