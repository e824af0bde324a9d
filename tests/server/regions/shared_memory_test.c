/* Shared memory through the SDK, against a real server. */
#include <signal.h>

#include "tests/server/fixture.h"
#include "tests/server/regions/mappings.h"
#include "tests/server/regions/rounds.h"

static void *buffer_of(tombola *handle, size_t size) {
  void *data;
  tb_assert_ok(tombola_buffer_create(handle, TOMBOLA_HOST, size, &data, NULL));
  assert_int_equal((uintptr_t)data % 256, 0);
  return data;
}

static void run_rounds(tombola *handle, tb_matrices *matrices, uint64_t seed) {
  tb_verdicts verdicts;
  tb_matrices_fill(matrices, seed);
  const tombola_step step = tb_rounds_step(matrices, TOMBOLA_HOST);
  const tombola_results results = tb_rounds_results(&verdicts);
  tb_assert_ok(tombola_run(handle, &step, &results, NULL));
  tb_assert_verdicts(&verdicts, seed);
}

static void every_handle_gives_the_same_tokens_from_a_buffer_or_from_elsewhere(void **state) {
  const tb_daemon *server = *state;
  static tb_matrices elsewhere;
  tombola *handles[] = {tb_open_over(NULL, TOMBOLA_TRANSPORT_SHM),
                        tb_open_over(server->addresses[TB_UNIX], TOMBOLA_TRANSPORT_INLINE),
                        tb_open_over(server->addresses[TB_UNIX], TOMBOLA_TRANSPORT_SHM),
                        tb_open_over(server->addresses[TB_TCP], TOMBOLA_TRANSPORT_SHM)};
  for (size_t i = 0; i < TB_COUNT(handles); i++) {
    tb_matrices *buffer = buffer_of(handles[i], 2 * sizeof *buffer);
    for (uint64_t seed = 0; seed < 9; seed++)
      run_rounds(handles[i], seed % 3 == 2 ? &elsewhere : buffer + seed % 3, seed);
    tombola_close(handles[i]);
  }
  tb_await_no_mappings(server->pid);
}

static void only_rows_outside_a_buffer_are_copied_and_their_copy_is_reused(void **state) {
  const tb_daemon *server = *state;
  static tb_matrices elsewhere;
  tombola *handle = tb_open_over(server->addresses[TB_UNIX], TOMBOLA_TRANSPORT_SHM);
  tb_matrices *buffer = buffer_of(handle, sizeof *buffer);
  run_rounds(handle, buffer, 1);
  assert_int_equal(tb_count_mappings(server->pid), 1);
  for (uint64_t seed = 0; seed < 3; seed++) run_rounds(handle, &elsewhere, seed);
  assert_int_equal(tb_count_mappings(server->pid), 2);
  tombola_buffer_free(handle, buffer);
  tombola_buffer_free(handle, NULL);
  assert_int_equal(tb_count_mappings(server->pid), 1);
  tombola_close(handle);
}

static void rows_at_an_odd_address_work_and_rows_past_their_buffer_are_refused(void **state) {
  tombola *handle = tb_open_over(((tb_daemon *)*state)->addresses[TB_UNIX], TOMBOLA_TRANSPORT_SHM);
  char *buffer = buffer_of(handle, 13);
  memcpy(buffer + 1, (float[]){-INFINITY, -INFINITY, 1}, 12);
  int32_t token;
  tombola_error error;
  tombola_step step = {sizeof step, .vocab_size = 3, .logits = {buffer + 1, .rows = 1},
                       .row_count = 1};
  const tombola_results results = {sizeof results, .tokens = &token};
  tb_assert_ok(tombola_run(handle, &step, &results, NULL));
  assert_int_equal(token, 2);
  step.logits.data = buffer + 4;
  tb_assert_refused(tombola_run(handle, &step, &results, &error), TOMBOLA_INVALID_ARGUMENT, &error,
                    "past the end of their buffer");
  void *none;
  tb_assert_status(tombola_buffer_create(handle, TOMBOLA_HOST, 0, &none, NULL),
                   TOMBOLA_INVALID_ARGUMENT);
  tombola_close(handle);
}

static void the_limits_on_count_and_bytes_are_named(void **state) {
  (void)state;
  tb_daemon server;
  const char *arguments[] = {TB_TOMBOLAD, "--listen=127.0.0.1:0", "--max-regions=2",
                             "--max-region-memory=1MiB", NULL};
  assert_true(tb_daemon_start(&server, arguments, 1));
  tombola *first = tb_open_over(server.addresses[0], TOMBOLA_TRANSPORT_SHM);
  tombola *second = tb_open_over(server.addresses[0], TOMBOLA_TRANSPORT_SHM);
  tombola_error error;
  void *data, *whole = buffer_of(first, 1 << 20);
  tb_assert_refused(tombola_buffer_create(first, TOMBOLA_HOST, 1, &data, &error),
                    TOMBOLA_LIMIT_EXCEEDED, &error, "--max-region-memory");
  assert_null(data);
  buffer_of(second, 1);
  tb_assert_refused(tombola_buffer_create(second, TOMBOLA_HOST, 1, &data, &error),
                    TOMBOLA_LIMIT_EXCEEDED, &error, "--max-regions");
  assert_false(tb_draws(second));
  tombola_buffer_free(first, whole);
  assert_true(tb_draws(second));
  tombola_close(first);
  tombola_close(second);
  assert_int_equal(tb_daemon_stop(&server, SIGTERM), 0);
  tb_assert_contains(server.text, "refused a region status=\"limit_exceeded\"");
  tb_assert_contains(server.text, "--max-region-memory");
}

static void regions_that_fill_the_memory_leave_room_for_other_streams_steps(void **state) {
  (void)state;
  static const float row[1 << 18];
  tb_daemon server;
  const char *arguments[] = {TB_TOMBOLAD, "--listen=127.0.0.1:0", "--max-memory=128MiB",
                             "--max-region-memory=1GiB", NULL};
  assert_true(tb_daemon_start(&server, arguments, 1));
  tombola *other = tb_open_over(server.addresses[0], TOMBOLA_TRANSPORT_INLINE);
  tombola *hoarder = tb_open_over(server.addresses[0], TOMBOLA_TRANSPORT_SHM);
  tombola_error error;
  void *data;
  for (size_t size = 128 << 20; size; size /= 2)
    (void)tombola_buffer_create(hoarder, TOMBOLA_HOST, size, &data, NULL);
  tb_assert_refused(tombola_buffer_create(hoarder, TOMBOLA_HOST, 1 << 20, &data, &error),
                    TOMBOLA_OUT_OF_MEMORY, &error, "--max-memory");
  const tombola_step step = {sizeof step, .vocab_size = TB_COUNT(row), .logits = {row, .rows = 1},
                             .row_count = 1};
  tb_assert_ok(tombola_run(other, &step, NULL, NULL));
  tombola_close(hoarder);
  tombola_close(other);
  assert_int_equal(tb_daemon_stop(&server, SIGTERM), 0);
}

static void a_server_that_takes_no_regions_says_so_on_opening(void **state) {
  (void)state;
  tb_daemon server;
  assert_true(tb_daemon_serve(&server, TB_TOMBOLAD, "--max-regions=0"));
  const tombola_options options = {sizeof options, .address = server.addresses[TB_UNIX],
                                   .transport = TOMBOLA_TRANSPORT_SHM};
  tombola *handle;
  tombola_error error;
  tb_assert_refused(tombola_open(&options, &handle, &error), TOMBOLA_UNSUPPORTED, &error,
                    "--max-regions is 0");
  assert_int_equal(tb_daemon_stop(&server, SIGTERM), 0);
}

static void a_buffer_outlives_its_server(void **state) {
  tb_daemon *server = *state;
  tombola *handle = tb_open_over(server->addresses[TB_UNIX], TOMBOLA_TRANSPORT_SHM);
  char *buffer = buffer_of(handle, 1);
  tb_daemon_stop(server, SIGKILL);
  server->pid = 0;
  void *other;
  tb_assert_status(tombola_buffer_create(handle, TOMBOLA_HOST, 1, &other, NULL),
                   TOMBOLA_UNAVAILABLE);
  *buffer = 1;
  tombola_close(handle);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TB_SERVED_TEST(every_handle_gives_the_same_tokens_from_a_buffer_or_from_elsewhere),
      TB_SERVED_TEST(only_rows_outside_a_buffer_are_copied_and_their_copy_is_reused),
      TB_SERVED_TEST(rows_at_an_odd_address_work_and_rows_past_their_buffer_are_refused),
      cmocka_unit_test(the_limits_on_count_and_bytes_are_named),
      cmocka_unit_test(regions_that_fill_the_memory_leave_room_for_other_streams_steps),
      cmocka_unit_test(a_server_that_takes_no_regions_says_so_on_opening),
      TB_SERVED_TEST(a_buffer_outlives_its_server),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
