/* A server in this process, whose count of calls shows that clients that leave hold nothing. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "client/served/connection.h"
#include "proto/request.h"
#include "proto/rpc.h"
#include "proto/tuning.h"
#include "server/server.h"
#include "server/workers.h"
#include "tests/server/fixture.h"

enum { VOCAB = 262144, PATIENCE_MS = 30000 };

static tb_server *server;
static tb_server_addresses bound;
static const char *const address = bound.listening[0].text;
static float logits[VOCAB];

static int start_server(void **state) {
  (void)state;
  static const char *const words[] = {"--listen=127.0.0.1:0", "--threads=2", NULL};
  tb_server_options options;
  return tb_server_options_parse(words, &options, NULL) ||
         tb_server_start(&options, &bound, &server, NULL);
}

static int stop_server(void **state) {
  (void)state;
  return tb_server_stop(server, PATIENCE_MS) ? 0 : -1;
}

static uint32_t call_count(void) { return tb_server_service(server)->calls.admitted[false]; }

static void await_calls(uint32_t count) {
  for (int i = 0; i < PATIENCE_MS && call_count() != count; i++) usleep(1000);
  assert_int_equal(call_count(), count);
}

/* Adds a sequence, and leaves large steps and their replies in flight. */
static tombola *open_busy_handle(const char *where, int steps) {
  static tombola_step step;
  step = tb_dense_step(logits, 1, VOCAB, TOMBOLA_SCORE_ALL);
  tombola *handle = tb_open_at(where, 0);
  assert_int_equal(tombola_apply(handle, &(tombola_change){.kind = TOMBOLA_ADD}, NULL), TOMBOLA_OK);
  while (steps--) assert_int_equal(tombola_submit(handle, &step, NULL, NULL), TOMBOLA_OK);
  return handle;
}

static void closed_handles_leave_no_call(void **state) {
  (void)state;
  tombola *handles[100];
  for (size_t i = 0; i < TB_COUNT(handles); i++)
    handles[i] = open_busy_handle(address, i % 10 ? 0 : 3);
  await_calls(TB_COUNT(handles));
  for (size_t i = 0; i < TB_COUNT(handles); i++) tombola_close(handles[i]);
  await_calls(0);
}

static void idle_streams_keep_no_worker_awake(void **state) {
  (void)state;
  tombola *handles[] = {open_busy_handle(address, 0), open_busy_handle(address, 0)};
  const tb_workers *workers = tb_server_service(server)->workers;
  for (int waited = 0; tb_workers_wanted(workers) > 1; usleep(1000))
    assert_true(++waited < PATIENCE_MS);
  assert_int_equal(call_count(), 2);
  for (size_t i = 0; i < TB_COUNT(handles); i++) tombola_close(handles[i]);
  await_calls(0);
}

static int be_a_client_until_killed(const char *where) {
  open_busy_handle(where, 8);
  (void)puts("client: listening on nothing");
  (void)fflush(stdout);
  return pause();
}

static void a_killed_client_leaves_no_call(void **state) {
  (void)state;
  tb_daemon client;
  assert_true(tb_daemon_start(&client, (const char *[]){"/proc/self/exe", address, NULL}, 1));
  await_calls(1);
  assert_int_equal(tb_daemon_stop(&client, SIGKILL), 128 + SIGKILL);
  await_calls(0);
  tb_assert_serves(address);
  await_calls(0);
}

static bool completes(grpc_call *call, grpc_completion_queue *queue, grpc_op operation,
                      uint32_t milliseconds) {
  assert_int_equal(grpc_call_start_batch(call, &operation, 1, call, NULL), GRPC_CALL_OK);
  return grpc_completion_queue_next(queue, tb_deadline_in(milliseconds), NULL).success;
}

static void a_client_that_does_not_read_is_held_back_and_can_cancel(void **state) {
  (void)state;
  tb_connection connection;
  const tombola_options options = {sizeof options, .address = address};
  assert_int_equal(
      tb_connect(&options, options.address, tb_deadline_in(PATIENCE_MS), &connection, NULL), 0);
  grpc_completion_queue *queue = grpc_completion_queue_create_for_next(NULL);
  const gpr_timespec never = gpr_inf_future(GPR_CLOCK_MONOTONIC);
  grpc_call *call =
      grpc_channel_create_call(connection.channel, NULL, 0, queue,
                               grpc_slice_from_static_string(TB_DECODE_METHOD), NULL, never, NULL);
  assert_true(completes(call, queue, (grpc_op){.op = GRPC_OP_SEND_INITIAL_METADATA}, PATIENCE_MS));
  const tombola_step step = tb_dense_step(logits, 1, VOCAB, TOMBOLA_SCORE_ALL);
  static tb_loans loans;
  tb_arena arena = {0};
  /* Each is a mebibyte both ways, and HTTP/2's windows hold some tens. */
  int sent = 0;
  grpc_op write = {.op = GRPC_OP_SEND_MESSAGE};
  struct grpc_byte_buffer **request = &write.data.send_message.send_message;
  do {
    grpc_byte_buffer_destroy(*request);
    assert_int_equal(tb_pack_step(&(tb_envelope){.step = &step}, &(tb_seed_source){0}, &arena,
                                  &loans, request, NULL),
                     0);
    assert_true(++sent < 1000);
  } while (completes(call, queue, write, 500));

  tb_assert_serves(address);
  await_calls(1);
  grpc_call_cancel(call, NULL);
  grpc_completion_queue_next(queue, never, NULL);
  await_calls(0);
  grpc_byte_buffer_destroy(*request);
  grpc_call_unref(call);
  grpc_completion_queue_destroy(queue);
  tb_disconnect(&connection);
  tb_arena_free(&arena);
}

int main(int argc, char **argv) {
  tb_tune_process();
  if (argc > 1) return be_a_client_until_killed(argv[1]);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(closed_handles_leave_no_call),
      cmocka_unit_test(idle_streams_keep_no_worker_awake),
      cmocka_unit_test(a_killed_client_leaves_no_call),
      cmocka_unit_test(a_client_that_does_not_read_is_held_back_and_can_cancel),
  };
  return cmocka_run_group_tests(tests, start_server, stop_server);
}
