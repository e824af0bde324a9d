#include "core/base/id_map.h"

#include "tests/support/testing.h"

static void an_empty_map_finds_nothing(const tb_fixture *fixture) {
  (void)fixture;
  tb_id_map map = {0};
  assert_int_equal(tb_id_map_find(&map, 0), TB_ABSENT);
  assert_true(tb_id_map_reserve(&map, 1));
  assert_int_equal(tb_id_map_find(&map, 0), TB_ABSENT);
  tb_id_map_free(&map);
}

/* Small numbers, numbers that differ only in their high bits, and the largest. */
static uint64_t id_of(uint32_t key) {
  return (const uint64_t[]){key / 3, (uint64_t)key << 48, UINT64_MAX - key / 3}[key % 3];
}

static void follows_an_array_through_sets_removals_and_growth(const tb_fixture *fixture) {
  enum { KEYS = 300 };
  uint32_t model[KEYS];
  memset(model, 0xff, sizeof model);
  tb_id_map map = {0};
  size_t count = 0;
  for (uint32_t turn = 0; turn < 6000; turn++) {
    const uint32_t key = tb_below(fixture->random, 1 + turn * KEYS / 6000);
    if (model[key] != TB_ABSENT && tb_one_in(fixture->random, 2)) {
      tb_id_map_remove(&map, id_of(key));
      model[key] = TB_ABSENT;
      count--;
    } else {
      count += model[key] == TB_ABSENT;
      assert_true(tb_id_map_reserve(&map, count));
      tb_id_map_set(&map, id_of(key), model[key] = turn);
    }
    for (uint32_t other = 0; other < KEYS; other++)
      assert_int_equal(tb_id_map_find(&map, id_of(other)), model[other]);
  }
  tb_id_map_free(&map);
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(an_empty_map_finds_nothing),
      TB_TEST(follows_an_array_through_sets_removals_and_growth),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
