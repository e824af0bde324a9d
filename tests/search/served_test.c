/* A server's searches are the naive ones too. */
#include "tests/search/driver.h"
#include "tests/search/lockstep.h"
#include "tests/server/fixture.h"

static void check_over(void **state, tombola_transport transport) {
  const tb_daemon *daemon = *state;
  tb_test_arena arena = {0};
  tb_random random = {transport};
  const tb_fixture fixture = {
      .handle = tb_open_over(daemon->addresses[TB_UNIX], transport), &arena, &random};
  tb_census census = {0};
  for (int i = 0; i < 12; i++)
    tb_run_random_searches(&fixture, i % 4 ? 1 + tb_up_to(&random, 200) : 3000, 5, &census);
  assert_true(census.endings > 50 && census.failures);
  tb_check_searches_in_flight(&fixture);
  tombola_close(fixture.handle);
  tb_test_arena_free(&arena);
}

static void searches_are_served_inline(void **state) {
  check_over(state, TOMBOLA_TRANSPORT_INLINE);
}

static void searches_are_served_over_shared_memory(void **state) {
  check_over(state, TOMBOLA_TRANSPORT_SHM);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TB_SERVED_TEST(searches_are_served_inline),
      TB_SERVED_TEST(searches_are_served_over_shared_memory),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
