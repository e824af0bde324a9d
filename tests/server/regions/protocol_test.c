/* What the server makes of regions from any client. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "server/regions/table.h"
#include "tests/server/regions/mappings.h"
#include "tests/server/regions/raw_client.h"

enum { FILE_BYTES = 4096, FILE_VALUES = FILE_BYTES / sizeof(float), LARGE_VOCAB = 1 << 14 };

#define assert_invalid(call, client, part) \
  tb_assert_refused(call, TOMBOLA_INVALID_ARGUMENT, &(client).error, part)

/* Zeros, but for [9, 0] at byte 0 and [0, 9] at byte 512. */
static int new_file(off_t size, int seals) {
  const int file = memfd_create("tombola-test", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  assert_int_equal(pwrite(file, (float[]){9, 0}, 8, 0), 8);
  assert_int_equal(pwrite(file, (float[]){0, 9}, 8, 512), 8);
  assert_int_equal(ftruncate(file, size), 0);
  assert_int_equal(fcntl(file, F_ADD_SEALS, seals), 0);
  return file;
}

static uint64_t add_region(tb_raw_client *client, off_t size) {
  const int file = new_file(size, F_SEAL_SHRINK);
  tb_assert_ok(tb_raw_add_file(client, file));
  close(file);
  return client->region;
}

static tombola_status draw(tb_raw_client *client, tb_raw_rows rows) {
  const tb_raw_step step = tb_raw_greedy(&rows, 2);
  return tb_raw_run(client, &step);
}

static void a_range_must_lie_inside_its_region(void **state) {
  tb_raw_client client;
  tb_raw_open(&client, ((tb_daemon *)*state)->addresses[TB_UNIX]);
  const uint64_t id = add_region(&client, FILE_BYTES);
  const tb_raw_rows outside[] = {
      tb_raw_rows_at(id, FILE_BYTES - 4, 1, 0),
      tb_raw_rows_at(id, UINT64_MAX - 7, 1, 0),
      tb_raw_rows_at(id, 0, FILE_VALUES / 2 + 1, 0),
      tb_raw_rows_at(id, 0, 2, FILE_VALUES - 1),
      tb_raw_rows_at(id, 16, 2, (UINT64_MAX - 7) / 4 - 2), /* 2^64 - 8 bytes */
      tb_raw_rows_at(id, 0, 3, (uint64_t)1 << 63),
      tb_raw_rows_at(id, 0, 2, (uint64_t)1 << 62),
  };
  for (size_t i = 0; i < TB_COUNT(outside); i++)
    assert_invalid(draw(&client, outside[i]), client, "past the end");
  assert_invalid(draw(&client, tb_raw_rows_at(id, 2, 1, 0)), client, "not a multiple of 4");
  assert_invalid(draw(&client, tb_raw_rows_at(id, 0, 2, 1)), client, "stride");
  tb_assert_ok(draw(&client, tb_raw_rows_at(id, 0, 2, FILE_VALUES - 2)));
  tb_assert_ok(draw(&client, tb_raw_rows_at(id, 512, 1, 0)));
  assert_int_equal(client.token, 1);

  tb_raw_rows logits = tb_raw_rows_at(id, 0, 1, 0),
              other = tb_raw_rows_at(id, FILE_BYTES - 4, 1, 0);
  tb_raw_step step = tb_raw_greedy(&logits, 2);
  step.draft_logits_region = &other;
  assert_invalid(tb_raw_run(&client, &step), client, "draft_logits: 1 rows");
  step.draft_logits_region = NULL;
  step.masks_region = &other;
  other.mask_words = 2;
  assert_invalid(tb_raw_run(&client, &step), client, "masks: 1 rows");
  tb_raw_close(&client);
}

static void a_request_that_could_mean_two_things_is_refused(void **state) {
  tb_raw_client client;
  tb_raw_open(&client, ((tb_daemon *)*state)->addresses[TB_UNIX]);
  tb_raw_rows rows = tb_raw_rows_at(add_region(&client, FILE_BYTES), 0, 1, 0);
  tb_raw_step step = tb_raw_greedy(&rows, 2);
  step.logits = (ProtobufCBinaryData){8, (uint8_t[8]){0}};
  assert_invalid(tb_raw_run(&client, &step), client, "both inline and in a region");
  step = tb_raw_greedy(&rows, 2);
  step.ready_event = rows.region;
  assert_invalid(tb_raw_run(&client, &step), client, "ready_event");
  step = tb_raw_greedy(NULL, 2);
  step.open_regions = true;
  assert_invalid(tb_raw_run(&client, &step), client, "open_regions comes once");
  assert_invalid(draw(&client, tb_raw_rows_at(0, 0, 1, 0)), client, "names no region");
  tb_raw_close(&client);
}

static void a_stream_reaches_only_its_own_regions_until_it_releases_them(void **state) {
  const tb_daemon *server = *state;
  tb_raw_client owner, other;
  tb_raw_open(&owner, server->addresses[TB_TCP]);
  tb_raw_open(&other, server->addresses[TB_TCP]);
  const tb_raw_rows rows = tb_raw_rows_at(add_region(&owner, FILE_BYTES), 0, 1, 0);
  assert_int_not_equal(add_region(&other, FILE_BYTES), rows.region);
  assert_invalid(draw(&other, rows), other, "has no region");
  assert_invalid(tb_raw_release(&other, rows.region), other, "has no region");
  tb_assert_ok(draw(&owner, rows));
  tb_assert_ok(tb_raw_release(&owner, rows.region));
  assert_int_not_equal(add_region(&owner, FILE_BYTES), rows.region);
  assert_invalid(draw(&owner, rows), owner, "has no region");
  tb_raw_close(&owner);
  tb_raw_close(&other);
}

static void only_the_nonce_opens_the_side_socket_and_only_once(void **state) {
  const tb_daemon *server = *state;
  tb_raw_client client, neighbour;
  tb_raw_open_stream(&client, server->addresses[TB_UNIX]);
  tb_raw_open_stream(&neighbour, server->addresses[TB_UNIX]);
  int silent[10];
  for (size_t i = 0; i < TB_COUNT(silent); i++) silent[i] = tb_raw_connect(&client);
  const int file = new_file(FILE_BYTES, F_SEAL_SHRINK);
  for (int says_nonce = 0; says_nonce < 2; says_nonce++) {
    client.side = tb_raw_connect(&client);
    tb_assert_status(
        says_nonce ? tb_raw_say_nonce(&client, neighbour.nonce) : tb_raw_add_file(&client, file),
        TOMBOLA_UNAVAILABLE);
    close(client.side);
  }
  client.side = tb_raw_connect(&client);
  tb_assert_ok(tb_raw_say_nonce(&client, client.nonce));
  tb_assert_ok(tb_raw_add_file(&client, file));
  assert_int_equal(tb_raw_connect(&client), -1);

  assert_int_equal(send(client.side, "\xff\xff", 2, 0), 2);
  assert_int_equal(recv(client.side, &(char){0}, 1, 0), 0);
  assert_int_equal(tb_count_mappings(server->pid), 0);
  for (size_t i = 0; i < TB_COUNT(silent); i++) close(silent[i]);
  close(file);
  tb_raw_close(&client);
  tb_raw_close(&neighbour);
}

static void only_a_file_that_cannot_shrink_is_taken(void **state) {
  tb_raw_client client;
  tb_raw_open(&client, ((tb_daemon *)*state)->addresses[TB_UNIX]);
  const int unfit[] = {new_file(FILE_BYTES, F_SEAL_GROW), new_file(0, F_SEAL_SHRINK),
                       open("/dev/zero", O_RDONLY | O_CLOEXEC), -1};
  for (size_t i = 0; i < TB_COUNT(unfit); i++) {
    assert_invalid(tb_raw_add_file(&client, unfit[i]), client, "F_SEAL_SHRINK");
    if (unfit[i] >= 0) close(unfit[i]);
  }
  const int file = new_file(FILE_BYTES, F_SEAL_SHRINK);
  tb_assert_ok(tb_raw_add_file(&client, file));
  assert_int_equal(ftruncate(file, 0), -1);
  assert_int_equal(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, FILE_BYTES), 0);
  tb_assert_ok(draw(&client, tb_raw_rows_at(client.region, 512, 1, 0)));
  assert_int_equal(client.token, 0);
  close(file);
  tb_assert_refused(tb_raw_add_handle(&client, false, (char[64]){0}, (char[16]){0}),
                    TOMBOLA_UNSUPPORTED, &client.error, "--backend cuda");
  tb_raw_close(&client);
}

static void a_stream_has_at_most_512_regions(void **state) {
  tb_daemon *server = *state;
  tb_raw_client client;
  tb_raw_open(&client, server->addresses[TB_UNIX]);
  const int file = new_file(FILE_BYTES, F_SEAL_SHRINK);
  for (int i = 0; i < 512; i++) tb_assert_ok(tb_raw_add_file(&client, file));
  tb_assert_refused(tb_raw_add_file(&client, file), TOMBOLA_LIMIT_EXCEEDED, &client.error, "512");
  close(file);
  tb_raw_close(&client);
  assert_int_equal(tb_daemon_stop(server, SIGTERM), 0);
  server->pid = 0;
  tb_assert_contains(server->text, "refused a region");
}

static void start_long_step(tb_raw_client *client, const char *address) {
  tb_raw_open(client, address);
  tb_raw_rows rows = tb_raw_rows_at(add_region(client, sizeof(float[LARGE_VOCAB])), 0, 1, 0);
  const tb_raw_step step = tb_raw_greedy(&rows, LARGE_VOCAB);
  tb_raw_send(client, &step);
}

static void streams_that_end_around_a_step_leave_no_region(void **state) {
  const tb_daemon *server = *state;
  grpc_init();
  for (unsigned i = 0; i < 1000; i++) {
    tb_raw_client client;
    start_long_step(&client, server->addresses[TB_UNIX]);
    if (i % 200) usleep(i % 200);
    if (i % 3 == 0) shutdown(client.side, SHUT_RDWR);
    tb_raw_close(&client);
  }
  grpc_shutdown();
  tb_await_no_mappings(server->pid);
  tb_assert_serves(server->addresses[TB_UNIX]);
}

static int be_a_client_that_dies(const char *address) {
  tb_raw_client client;
  start_long_step(&client, address);
  return raise(SIGKILL);
}

static void a_client_that_dies_leaves_no_region(void **state) {
  const tb_daemon *server = *state;
  tb_daemon client;
  tb_daemon_start(&client, (const char *[]){"/proc/self/exe", server->addresses[TB_UNIX], NULL}, 0);
  assert_int_equal(tb_daemon_stop(&client, 0), 128 + SIGKILL);
  tb_await_no_mappings(server->pid);
  tb_assert_serves(server->addresses[TB_UNIX]);
}

typedef struct releaser {
  tb_region_table *table;
  uint64_t id;
  atomic_bool done;
} releaser;

static void *release(void *context) {
  releaser *self = context;
  self->done = tb_region_release(self->table, self->id, NULL) == TOMBOLA_OK;
  return NULL;
}

static void a_release_waits_for_the_step_that_reads_and_refuses_later_ones(void **state) {
  (void)state;
  static tb_service service = {.options.limits = {.regions = 1, .region_bytes = FILE_BYTES}};
  releaser other = {.table = tb_region_table_create(&service)};
  const tb_region_source source = {TB_SHARED_MEMORY, .file = new_file(FILE_BYTES, F_SEAL_SHRINK)};
  tombola_error error;
  tb_assert_ok(tb_region_add(other.table, &source, &other.id, &error));
  close(source.file);
  const tb_placement placement = {.places[TB_LOGITS] = {other.id, 512}};
  tombola_step step = {sizeof step, .vocab_size = 2, .logits.rows = 1};
  tb_assert_ok(tb_regions_begin_step(other.table, &placement, &step, NULL, &error));
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, NULL, release, &other), 0);
  usleep(20000);
  assert_false(other.done);
  assert_true(((const float *)step.logits.data)[1] == 9);
  tb_regions_end_step(other.table, &step);
  pthread_join(thread, NULL);
  assert_true(other.done);
  tb_assert_status(tb_regions_begin_step(other.table, &placement, &step, NULL, &error),
                   TOMBOLA_INVALID_ARGUMENT);
  assert_int_equal(service.metrics.plain[TB_METRIC_REGIONS], 0);
  assert_int_equal(service.metrics.plain[TB_METRIC_REGION_BYTES], 0);
  tb_region_table_destroy(other.table);
}

int main(int argc, char **argv) {
  if (argc > 1) return be_a_client_that_dies(argv[1]);
  const struct CMUnitTest tests[] = {
      TB_SERVED_TEST(a_range_must_lie_inside_its_region),
      TB_SERVED_TEST(a_request_that_could_mean_two_things_is_refused),
      TB_SERVED_TEST(a_stream_reaches_only_its_own_regions_until_it_releases_them),
      TB_SERVED_TEST(only_the_nonce_opens_the_side_socket_and_only_once),
      TB_SERVED_TEST(only_a_file_that_cannot_shrink_is_taken),
      TB_SERVED_TEST(a_stream_has_at_most_512_regions),
      TB_SERVED_TEST(streams_that_end_around_a_step_leave_no_region),
      TB_SERVED_TEST(a_client_that_dies_leaves_no_region),
      cmocka_unit_test(a_release_waits_for_the_step_that_reads_and_refuses_later_ones),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
