/* How a handle finds another server, and when it gives up. */
#include <netdb.h>

#include "tests/server/replicas/fleet.h"

static void an_outage_fails_the_steps_in_flight_and_loses_no_sequence(void **state) {
  fleet *self = *state;
  connect_with(state, (tombola_options){.address = self->addresses[0], .failover_ms = 1500});
  add_both(self, 0, seeded(1));
  draw_both(self, 1, 3);
  const tombola_step step = step_of(self, 1);
  freeze(&self->server);
  for (int i = 0; i < 2; i++) tb_assert_ok(tombola_submit(self->served, &step, NULL, NULL));
  tb_daemon_stop(&self->server, SIGKILL);
  tombola_error error;
  tb_assert_refused(tombola_wait(self->served, &error), TOMBOLA_UNAVAILABLE, &error,
                    "failover failed: cannot connect");
  self->server = serve(self->addresses[0], NULL);
  /* It would follow a step that is going to fail. */
  tb_assert_status(tombola_submit(self->served, &step, NULL, NULL), TOMBOLA_UNAVAILABLE);
  tb_assert_status(tombola_wait(self->served, NULL), TOMBOLA_UNAVAILABLE);
  draw_both(self, 1, 3);
}

static void calls_on_buffers_and_tries_move_too(void **state) {
  fleet *self = connect_with(state, (tombola_options){.transport = TOMBOLA_TRANSPORT_SHM});
  add_both(self, 0, seeded(1));
  replace_server(self, SIGKILL, NULL);
  void *buffer;
  tb_assert_ok(tombola_buffer_create(self->served, TOMBOLA_HOST, 1, &buffer, NULL));
  replace_server(self, SIGKILL, NULL);
  put_trie(NULL, self->served, "items", 20);
  draw_both(self, 1, 2);
}

static void failover_can_be_turned_off(void **state) {
  fleet *self = connect_with(state, (tombola_options){.no_failover = true});
  add_both(self, 0, seeded(1));
  replace_server(self, SIGKILL, NULL);
  for (int i = 0; i < 2; i++) tb_assert_status(draw_served(self, 0, NULL), TOMBOLA_UNAVAILABLE);
}

/* Only one of the servers has a trie. All 40 take the same one once in 10^11 runs. */
static void handles_spread_over_the_list(void **state) {
  fleet *self = *state;
  tb_daemon other = serve(self->addresses[1], NULL);
  put_trie(self->addresses[1], NULL, "items", 20);
  size_t with_trie = 0;
  for (int i = 0; i < 40; i++) {
    tombola_close(self->served);
    tombola_trie_totals totals;
    tb_assert_ok(tombola_list_tries(connect_plainly(state)->served, NULL, 0, &totals, NULL));
    with_trie += totals.count;
  }
  assert_true(with_trie > 0 && with_trie < 40);
  tb_daemon_stop(&other, SIGKILL);
}

static void a_list_with_a_bad_item_is_refused(void **state) {
  const fleet *self = *state;
  const char *const rests[] = {",", ",no-port"};
  for (size_t i = 0; i < sizeof rests / sizeof *rests; i++) {
    char list[128];
    (void)snprintf(list, sizeof list, "%s%s", self->addresses[0], rests[i]);
    const tombola_options options = {sizeof options, .address = list};
    tombola *handle;
    tb_assert_status(tombola_open(&options, &handle, NULL), TOMBOLA_INVALID_ARGUMENT);
  }
}

enum { MANY = 24 };

// NOLINTBEGIN(*-reserved-identifier,cert-dcl*,misc-use-internal-linkage): the linker's names
typedef int resolver(const char *host, const char *port, const struct addrinfo *hints,
                     struct addrinfo **found);
resolver __real_getaddrinfo, __wrap_getaddrinfo;

/* A resolver that knows two names, whose addresses count up from 127.0.0.1. */
int __wrap_getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                       struct addrinfo **found) {
  const bool is_many = strcmp(host, "many.test") == 0;
  if (!is_many && strcmp(host, "replicas.test") != 0)
    return __real_getaddrinfo(host, port, hints, found);
  for (int i = 1; i <= (is_many ? MANY : 2); i++, found = &(*found)->ai_next) {
    char number[32];
    (void)snprintf(number, sizeof number, "127.0.0.%d", i);
    assert_int_equal(__real_getaddrinfo(number, port, hints, found), 0);
    assert_null((*found)->ai_next);
  }
  return 0;
}
// NOLINTEND(*-reserved-identifier,cert-dcl*,misc-use-internal-linkage)

/* The first address takes connections but refuses streams, so connecting is not enough. */
static void each_address_of_a_name_is_a_replica(void **state) {
  tb_daemon full = serve("127.0.0.1:0", "--max-streams=1");
  char second[64], name[64];
  (void)snprintf(second, sizeof second, "127.0.0.2%.6s", strchr(full.addresses[0], ':'));
  (void)snprintf(name, sizeof name, "replicas.test%.6s", strchr(full.addresses[0], ':'));
  tb_daemon spare = serve(second, NULL);
  tombola *occupant = tb_open_at(full.addresses[0], PATIENCE_MS);
  const fleet *self = connect_with(state, (tombola_options){.address = name});
  add_both(self, 0, seeded(1));
  draw_both(self, 1, 2);
  tombola_close(occupant);
  tb_daemon_stop(&spare, SIGKILL);
  draw_both(self, 1, 2);
  tb_daemon_stop(&full, SIGKILL);
}

static void the_last_of_many_addresses_is_used(void **state) {
  char last[32], name[64];
  (void)snprintf(last, sizeof last, "127.0.0.%d:0", MANY);
  tb_daemon server = serve(last, NULL);
  (void)snprintf(name, sizeof name, "many.test%.6s", strchr(server.addresses[0], ':'));
  assert_true(tb_draws(connect_with(state, (tombola_options){.address = name})->served));
  tb_daemon_stop(&server, SIGKILL);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      FLEET_TEST(an_outage_fails_the_steps_in_flight_and_loses_no_sequence),
      FLEET_TEST(calls_on_buffers_and_tries_move_too),
      FLEET_TEST(failover_can_be_turned_off),
      FLEET_TEST(handles_spread_over_the_list),
      FLEET_TEST(a_list_with_a_bad_item_is_refused),
      FLEET_TEST(each_address_of_a_name_is_a_replica),
      FLEET_TEST(the_last_of_many_addresses_is_used),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
