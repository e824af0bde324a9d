/* Device memory on its way to a server in another process, over the stand-in or a real GPU. */
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "core/cuda/device/ipc.h"
#include "tests/cuda/device/rig.h"
#include "tests/cuda/device/slow_copy.h"
#include "tests/server/regions/raw_client.h"
#include "tests/server/regions/rounds.h"

#ifdef TB_STAND_IN
#include "tests/cuda/runtime/stand_in.h"
#define GPU_TOMBOLAD "tests/server/regions/stand_in_tombolad"
#else
#define GPU_TOMBOLAD TB_TOMBOLAD
#endif

static tb_daemon server;
#define ADDRESS server.addresses[TB_UNIX]

static int start_server(void **state) {
  return tb_rig_open(state) || !tb_daemon_serve(&server, GPU_TOMBOLAD, "--backend=cuda");
}

static int stop_server(void **state) {
  const int status = tb_daemon_stop(&server, SIGTERM);
  assert_string_equal(server.text, "");
  return tb_rig_close(state) || status;
}

#define GPU_TEST(function) cmocka_unit_test_setup_teardown(function, start_server, stop_server)

static void *device_buffer(tombola *handle, size_t size) {
  void *data;
  tb_assert_ok(tombola_buffer_create(handle, TOMBOLA_DEVICE, size, &data, NULL));
  return data;
}

enum { IN_FLIGHT = 3 };

/* The rows are still on their way to `to` when each step is submitted. */
static void run_rounds(tb_rig *rig, tombola *handle, tb_matrices *to, tombola_memory memory) {
  tb_verdicts verdicts[IN_FLIGHT];
  static uint64_t seed;
  tb_assert_ok(tb_buffer_reserve(&rig->gpu, &rig->pinned, IN_FLIGHT * sizeof *to, NULL));
  for (size_t i = 0; i < IN_FLIGHT; i++) {
    tb_matrices *source = memory == TOMBOLA_HOST ? to + i : (tb_matrices *)rig->pinned.data + i;
    tb_matrices_fill(source, seed + i);
    if (memory == TOMBOLA_DEVICE)
      tb_assert_ok(tb_device_copy(&rig->gpu, to + i, source, sizeof *to, rig->stream, NULL));
    tombola_step step = tb_rounds_step(to + i, memory);
    step.cuda_stream = rig->stream;
    const tombola_results results = tb_rounds_results(&verdicts[i]);
    if (tombola_submit(handle, &step, &results, &rig->error)) fail_msg("%s", rig->error.message);
  }
  for (size_t i = 0; i < IN_FLIGHT; i++) {
    if (tombola_wait(handle, &rig->error)) fail_msg("%s", rig->error.message);
    tb_assert_verdicts(&verdicts[i], seed++);
  }
}

static void every_transport_gives_the_same_tokens_from_any_memory(void **state) {
  tb_rig *rig = *state;
  static tb_matrices on_host[IN_FLIGHT];
  tb_assert_ok(tb_buffer_reserve(&rig->gpu, &rig->device, sizeof on_host, NULL));
  for (tombola_transport transport = 0; transport <= TOMBOLA_TRANSPORT_CUDA; transport++) {
    tombola *handle = tb_open_over(ADDRESS, transport);
    void *shared;
    tb_assert_ok(tombola_buffer_create(handle, TOMBOLA_HOST, sizeof on_host, &shared, NULL));
    run_rounds(rig, handle, device_buffer(handle, sizeof on_host), TOMBOLA_DEVICE);
    run_rounds(rig, handle, rig->device.data, TOMBOLA_DEVICE);
    run_rounds(rig, handle, shared, TOMBOLA_HOST);
    run_rounds(rig, handle, on_host, TOMBOLA_HOST);
    tombola_close(handle);
  }
}

static void device_buffers_and_events_move_to_a_server_that_restarts(void **state) {
  tb_rig *rig = *state;
  tb_assert_ok(tb_buffer_reserve(&rig->gpu, &rig->device, IN_FLIGHT * sizeof(tb_matrices), NULL));
  char listen[sizeof "--listen=" + sizeof *server.addresses];
  (void)snprintf(listen, sizeof listen, "--listen=%s", server.addresses[TB_TCP]);
  tombola *handle = tb_open_over(server.addresses[TB_TCP], TOMBOLA_TRANSPORT_CUDA);
  tb_matrices *shared = device_buffer(handle, IN_FLIGHT * sizeof *shared);
  for (int life = 0; life < 3; life++) {
    run_rounds(rig, handle, life % 2 ? shared : rig->device.data, TOMBOLA_DEVICE);
    run_rounds(rig, handle, life % 2 ? rig->device.data : shared, TOMBOLA_DEVICE);
    tb_daemon_stop(&server, SIGKILL);
    assert_true(tb_daemon_start(&server,
                                (const char *[]){GPU_TOMBOLAD, listen, "--backend=cuda", NULL}, 1));
  }
  tombola_close(handle);
}

static void an_embedded_handle_draws_from_its_device_buffer(void **state) {
  const tombola_options options = {sizeof options, .backend = TOMBOLA_BACKEND_CUDA};
  tombola *handle;
  tb_assert_ok(tombola_open(&options, &handle, NULL));
  run_rounds(*state, handle, device_buffer(handle, IN_FLIGHT * sizeof(tb_matrices)),
             TOMBOLA_DEVICE);
  tombola_close(handle);
}

static tombola_status draw_greedily(tb_rig *rig, tombola *handle, const void *row, int32_t *token) {
  tombola_settings greedy = tombola_default_settings();
  greedy.temperature = 0;
  const tombola_step step = {sizeof step,
                             .vocab_size = 2,
                             .logits = {row, .rows = 1, .memory = TOMBOLA_DEVICE},
                             .cuda_stream = rig->stream,
                             .row_count = 1,
                             .states = &(tombola_state){.settings = &greedy},
                             .state_count = 1};
  const tombola_results results = {sizeof results, .tokens = token};
  return tombola_run(handle, &step, &results, &rig->error);
}

static void assert_draws(tb_rig *rig, tombola *handle, const void *row, int32_t expected) {
  int32_t token;
  if (draw_greedily(rig, handle, row, &token)) fail_msg("%s", rig->error.message);
  assert_int_equal(token, expected);
}

static void put_row(tb_rig *rig, void *to, float first, float second) {
  tb_assert_ok(tb_device_copy(&rig->gpu, to, (float[]){first, second}, 8, rig->stream, NULL));
  tb_assert_ok(tb_cuda_stream_wait(&rig->gpu, rig->stream, NULL));
}

static void a_row_inside_an_allocation_is_read_there_and_after_its_delayed_write(void **state) {
  tb_rig *rig = *state;
  memcpy(rig->pinned.data, (float[]){0, 9}, 8);
  for (tombola_transport transport = 0; transport <= TOMBOLA_TRANSPORT_CUDA; transport++) {
    tombola *handle = tb_open_over(ADDRESS, transport);
    char *allocations[] = {device_buffer(handle, 1024), rig->device.data};
    for (size_t i = 0; i < TB_COUNT(allocations); i++) {
      char *row = allocations[i];
      put_row(rig, row, 9, 0);
      put_row(rig, row + 512, 0, 9);
      assert_draws(rig, handle, row + 512, 1);
      assert_draws(rig, handle, row, 0);
      tb_assert_ok(
          tb_copy_slowly(&rig->gpu, (tb_slow_copy){row, rig->pinned.data, 8, 50}, rig->stream));
      assert_draws(rig, handle, row, 1);
    }
    int32_t token;
    tb_assert_refused(draw_greedily(rig, handle, (float[]){0, 9}, &token), TOMBOLA_INVALID_ARGUMENT,
                      &rig->error, "logits is not device memory");
    tombola_close(handle);
  }
}

static void the_server_checks_handles_and_ranges_before_a_kernel_sees_them(void **state) {
  tb_rig *rig = *state;
  tb_buffer memory = {.kind = TB_BUFFER_EXPORTED};
  tb_ipc_handle handles[2];
  tb_cuda_event *event;
  tb_raw_client client;
  tb_assert_ok(tb_buffer_reserve(&rig->gpu, &memory, 8, NULL));
  tb_assert_ok(tb_ipc_export_memory(&rig->gpu, &memory, &handles[0], NULL));
  tb_assert_ok(tb_ipc_export_event(&rig->gpu, &event, &handles[1], NULL));
  put_row(rig, (char *)memory.data + memory.size - 8, 0, 9);
  tb_raw_open(&client, ADDRESS);
  uint64_t ids[2];
  for (int is_event = 0; is_event < 2; is_event++) {
    tb_assert_refused(tb_raw_add_handle(&client, is_event, &handles[is_event], (char[16]){0}),
                      TOMBOLA_UNSUPPORTED, &client.error, "another GPU");
    tb_assert_status(tb_raw_add_handle(&client, is_event, (char[64]){1, 2, 3}, rig->gpu.uuid),
                     TOMBOLA_INVALID_ARGUMENT);
    tb_assert_ok(tb_raw_add_handle(&client, is_event, &handles[is_event], rig->gpu.uuid));
    ids[is_event] = client.region;
  }
  const struct {
    uint64_t region, offset, event;
    const char *complaint;
  } wrong[] = {{ids[0], memory.size - 4, ids[1], "past the end"},
               {ids[0], 1, ids[1], "not a multiple"},
               {ids[1], 0, ids[1], "is an event"},
               {ids[0], 0, ids[0], "is not an event"},
               {ids[0], 0, 0, "need a ready_event"}};
  tb_raw_rows rows;
  tb_raw_step step = tb_raw_greedy(&rows, 2);
  for (size_t i = 0; i < TB_COUNT(wrong); i++) {
    rows = tb_raw_rows_at(wrong[i].region, wrong[i].offset, 1, 0);
    step.ready_event = wrong[i].event;
    tb_assert_refused(tb_raw_run(&client, &step), TOMBOLA_INVALID_ARGUMENT, &client.error,
                      wrong[i].complaint);
  }
  rows = tb_raw_rows_at(ids[0], memory.size - 8, 1, 0);
  step.ready_event = ids[1];
  tb_assert_ok(tb_raw_run(&client, &step));
  assert_int_equal(client.token, 1);
  for (size_t i = 0; i < 2; i++) tb_assert_ok(tb_raw_release(&client, ids[i]));
  tb_cuda_event_destroy(&rig->gpu, event);
  tb_buffer_free(&rig->gpu, &memory);
  tb_raw_close(&client);
}

static void assert_cannot_open(const char *address, int32_t device, const char *complaint) {
  const tombola_options options = {sizeof options, .address = address,
                                   .transport = TOMBOLA_TRANSPORT_CUDA, .device = device};
  tombola *handle;
  tombola_error error;
  tb_assert_refused(tombola_open(&options, &handle, &error), TOMBOLA_UNSUPPORTED, &error,
                    complaint);
}

static void a_server_on_its_cpu_refuses_cuda_ipc_on_opening(void **state) {
  (void)state;
  assert_true(tb_daemon_serve(&server, GPU_TOMBOLAD, NULL));
  assert_cannot_open(ADDRESS, 0, "--backend cuda");
  assert_int_equal(tb_daemon_stop(&server, SIGTERM), 0);
}

#ifdef TB_STAND_IN

static void a_step_from_a_buffer_copies_and_allocates_nothing_and_closing_frees_all(void **state) {
  tb_rig *rig = *state;
  const uint64_t live = tb_stand_in_count().live;
  tombola *handle = tb_open_over(ADDRESS, TOMBOLA_TRANSPORT_CUDA);
  void *row = device_buffer(handle, 8);
  put_row(rig, row, 0, 9);
  put_row(rig, rig->device.data, 9, 0);
  const tb_stand_in_counts before = tb_stand_in_count();
  assert_draws(rig, handle, row, 1);
  assert_int_equal(tb_stand_in_count().copies, before.copies);
  assert_int_equal(tb_stand_in_count().allocations, before.allocations);
  assert_draws(rig, handle, rig->device.data, 0);
  assert_int_equal(tb_stand_in_count().copies, before.copies + 1);
  assert_int_equal(tb_stand_in_count().bytes_downloaded, before.bytes_downloaded);
  tombola_close(handle);
  assert_int_equal(tb_stand_in_count().live, live);
}

static void each_load_is_right_over_cuda_ipc(void **state) {
  (void)state;
  const char *const workloads[] = {"plain", "speculative", "beam"};
  for (size_t i = 0; i < TB_COUNT(workloads); i++) {
    const char *arguments[] = {"tests/server/regions/stand_in_tombola",
                               "load",
                               "--server",
                               ADDRESS,
                               "--transport=cuda",
                               "--workload",
                               workloads[i],
                               "--vocab-size=500",
                               "--length=4",
                               "--warm-up=0",
                               "--duration=0.3",
                               "--check",
                               NULL};
    tb_daemon load;
    tb_daemon_start(&load, arguments, 0);
    if (tb_daemon_stop(&load, 0)) fail_msg("%s", load.text);
  }
}

static sem_t stall_ended;

/* The stand-in runs this once the server waits for it. */
static void hang_up_and_stall(const tb_launch *launch) {
  shutdown(*(const int *)launch->parameter, SHUT_WR);
  while (sem_wait(&stall_ended)) continue;
}

static void a_client_that_goes_during_its_forward_pass_holds_up_nothing(void **state) {
  static const tb_stand_in_kernel kernel = {hang_up_and_stall, sizeof(int)};
  tb_rig *rig = *state;
  tb_buffer memory = {.kind = TB_BUFFER_EXPORTED};
  tb_ipc_handle handle;
  tb_cuda_event *event;
  tb_raw_client client;
  tb_raw_open(&client, ADDRESS);
  tb_assert_ok(tb_buffer_reserve(&rig->gpu, &memory, 8, NULL));
  tb_assert_ok(tb_ipc_export_memory(&rig->gpu, &memory, &handle, NULL));
  tb_assert_ok(tb_raw_add_handle(&client, false, &handle, rig->gpu.uuid));
  tb_raw_rows rows = tb_raw_rows_at(client.region, 0, 1, 0);
  tb_raw_step step = tb_raw_greedy(&rows, 2);
  tb_assert_ok(tb_ipc_export_event(&rig->gpu, &event, &handle, NULL));
  tb_assert_ok(tb_raw_add_handle(&client, true, &handle, rig->gpu.uuid));
  step.ready_event = client.region;

  sem_init(&stall_ended, false, 0);
  const tb_launch launch = {&kernel, 1, 1, 1, 0, &client.side};
  tb_assert_ok(tb_device_launch(&rig->gpu, &launch, rig->stream, NULL));
  tb_assert_ok(tb_cuda_event_record(&rig->gpu, event, rig->stream, NULL));
  const tombola_status status = tb_raw_run(&client, &step);
  sem_post(&stall_ended);
  tb_assert_status(status, TOMBOLA_UNAVAILABLE);
  tb_assert_contains(client.error.message, "before ready_event passed");
  assert_int_equal(recv(client.side, &handle, 1, 0), 0);
  tb_cuda_event_destroy(&rig->gpu, event);
  tb_buffer_free(&rig->gpu, &memory);
  sem_destroy(&stall_ended);
  tb_raw_close(&client);
}

static void a_server_draws_on_the_gpu_that_it_is_given(void **state) {
  (void)state;
  const char *arguments[] = {GPU_TOMBOLAD, "--listen=127.0.0.1:0", "--backend=cuda", "--device=1",
                             NULL};
  assert_true(tb_daemon_start(&server, arguments, 1));
  assert_cannot_open(server.addresses[0], 0, "its --device is 1");
  const tombola_options options = {sizeof options, .address = server.addresses[0],
                                   .transport = TOMBOLA_TRANSPORT_CUDA, .device = 1};
  tombola *handle;
  tb_assert_ok(tombola_open(&options, &handle, NULL));
  assert_true(tb_draws(handle));
  tombola_close(handle);
  assert_int_equal(tb_daemon_stop(&server, SIGTERM), 0);
}

static void a_server_whose_cuda_fails_for_good_says_so_and_exits(void **state) {
  (void)state;
  enum { LAST_LAUNCH = 100 };
  for (tombola_transport transport = 0; transport <= TOMBOLA_TRANSPORT_CUDA; transport += 2) {
    setenv("TOMBOLA_STAND_IN_FAIL_LAUNCH", "100", true);
    assert_true(tb_daemon_serve(&server, GPU_TOMBOLAD, "--backend=cuda"));
    unsetenv("TOMBOLA_STAND_IN_FAIL_LAUNCH");
    const uint64_t live = tb_stand_in_count().live;
    tombola *handle = tb_open_over(ADDRESS, transport);
    int drawn = 0;
    while (drawn < LAST_LAUNCH && tb_draws(handle)) drawn++;
    assert_true(drawn >= 1 && drawn < LAST_LAUNCH);
    assert_int_equal(tb_daemon_stop(&server, 0), 1);
    tb_assert_contains(server.text, "CUDA has failed for good");
    tb_assert_contains(server.text, "illegal memory access");
    tombola_close(handle);
    assert_int_equal(tb_stand_in_count().live, live);
  }
}

#endif

int main(void) {
  const struct CMUnitTest tests[] = {
      GPU_TEST(every_transport_gives_the_same_tokens_from_any_memory),
      GPU_TEST(device_buffers_and_events_move_to_a_server_that_restarts),
      TB_RIG_TEST(an_embedded_handle_draws_from_its_device_buffer),
      GPU_TEST(a_row_inside_an_allocation_is_read_there_and_after_its_delayed_write),
      GPU_TEST(the_server_checks_handles_and_ranges_before_a_kernel_sees_them),
      cmocka_unit_test(a_server_on_its_cpu_refuses_cuda_ipc_on_opening),
#ifdef TB_STAND_IN
      GPU_TEST(a_step_from_a_buffer_copies_and_allocates_nothing_and_closing_frees_all),
      GPU_TEST(each_load_is_right_over_cuda_ipc),
      GPU_TEST(a_client_that_goes_during_its_forward_pass_holds_up_nothing),
      cmocka_unit_test(a_server_draws_on_the_gpu_that_it_is_given),
      cmocka_unit_test(a_server_whose_cuda_fails_for_good_says_so_and_exits),
#endif
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
