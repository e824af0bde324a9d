#include "core/base/sort.h"

#include <stdlib.h>

#include "tests/support/testing.h"

static int by_key_then_value(const void *first, const void *second) {
  const tb_pair *a = first, *b = second;
  if (a->key != b->key) return a->key < b->key ? -1 : 1;
  return (int)a->value - (int)b->value;
}

static void sorts_by_key_and_keeps_equal_keys_in_order(const tb_fixture *fixture) {
  for (uint32_t turn = 0; turn < 600; turn++) {
    const uint32_t count = turn < 100 ? turn : tb_up_to(fixture->random, 3000);
    const uint32_t varying =
        TB_PICK(fixture->random, uint32_t, 0, 3, 0xff00, 0x80000001, 0x3fffff, UINT32_MAX);
    const bool ascends = tb_one_in(fixture->random, 6);
    tb_pair *pairs = TB_NEW(fixture->arena, tb_pair, (size_t)2 * count);
    tb_pair *expected = TB_NEW(fixture->arena, tb_pair, count);
    for (uint32_t i = 0; i < count; i++) {
      const uint32_t key = ascends ? i / 2 : (uint32_t)tb_random_word(fixture->random);
      pairs[i] = expected[i] = (tb_pair){key & varying, i};
    }
    qsort(expected, count, sizeof *expected, by_key_then_value);
    tb_sort_pairs(pairs, count);
    assert_memory_equal(pairs, expected, count * sizeof *pairs);
  }
}

static void the_lower_bound_counts_the_smaller_ids(const tb_fixture *fixture) {
  for (int32_t count = 0; count < 70; count++) {
    int32_t *ids = TB_NEW(fixture->arena, int32_t, (size_t)count);
    for (int32_t i = 0; i < count; i++) ids[i] = i / 2 * 3;
    for (int32_t id = -1; id < 2 * count + 2; id++) {
      size_t smaller = 0;
      for (int32_t i = 0; i < count; i++) smaller += ids[i] < id;
      assert_int_equal(tb_lower_bound(ids, (size_t)count, id), smaller);
    }
  }
}

static void a_guess_finds_the_same_place_however_the_ids_are_spread(const tb_fixture *fixture) {
  for (int list = 0; list < 100; list++) {
    const uint32_t count = tb_up_to(fixture->random, 600), widest = tb_up_to(fixture->random, 5000);
    int32_t *ids = TB_NEW(fixture->arena, int32_t, count);
    for (uint32_t i = 1; i < count; i++)
      ids[i] = ids[i - 1] + (int32_t)tb_up_to(fixture->random, i % 97 ? 2 : widest);
    for (uint32_t i = 0; i < 3 * count; i++) {
      const int32_t id = ids[i / 3] + (int32_t)(i % 3) - 1;
      assert_int_equal(tb_lower_bound_by_guess(ids, count, id), tb_lower_bound(ids, count, id));
    }
  }
}

static void searches_in_step_find_the_same_places(const tb_fixture *fixture) {
  for (int turn = 0; turn < 500; turn++) {
    int32_t *lists[2];
    uint32_t counts[2];
    for (size_t which = 0; which < 2; which++) {
      counts[which] = tb_up_to(fixture->random, 2000) - 1;
      lists[which] = TB_NEW(fixture->arena, int32_t, counts[which]);
      const uint32_t widest = tb_up_to(fixture->random, 300);
      for (uint32_t i = 0, id = 0; i < counts[which]; i++)
        lists[which][i] = (int32_t)(id += tb_below(fixture->random, widest + 1));
    }
    uint32_t *places = TB_NEW(fixture->arena, uint32_t, counts[1]);
    tb_lower_bounds(lists[0], counts[0], lists[1], counts[1], places);
    for (uint32_t i = 0; i < counts[1]; i++)
      assert_int_equal(places[i], tb_lower_bound(lists[0], counts[0], lists[1][i]));
  }
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(sorts_by_key_and_keeps_equal_keys_in_order),
      TB_TEST(the_lower_bound_counts_the_smaller_ids),
      TB_TEST(a_guess_finds_the_same_place_however_the_ids_are_spread),
      TB_TEST(searches_in_step_find_the_same_places),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
