#include "core/base/id_order.h"

#include "tests/support/testing.h"

/* Few ids over a wide range are sorted, and many over a narrow one go through a bitmap. */
static void an_ordinal_counts_the_distinct_ids_below_it(const tb_fixture *fixture) {
  tb_arena arena = {0};
  for (int turn = 0; turn < 400; turn++) {
    int32_t ids[200];
    bool is_first[TB_COUNT(ids)];
    const uint32_t count = tb_below(fixture->random, TB_COUNT(ids));
    const uint32_t range = tb_up_to(fixture->random, TOMBOLA_MAX_VOCAB_SIZE);
    uint32_t firsts = 0, largest = 0, distinct;
    for (uint32_t i = 0; i < count; i++) {
      const bool repeats = i && tb_one_in(fixture->random, 4);
      ids[i] = repeats ? ids[i / 2] : (int32_t)tb_below(fixture->random, range);
      is_first[i] = true;
      for (uint32_t j = 0; j < i; j++) is_first[i] &= ids[j] != ids[i];
      firsts += is_first[i];
      if ((uint32_t)ids[i] > largest) largest = (uint32_t)ids[i];
    }
    tb_arena_reset(&arena);
    const uint32_t *ordinals = tb_order_ids(ids, count, largest, &arena, &distinct);
    assert_int_equal(distinct, firsts);
    assert_int_equal(tb_largest_id(ids, count), largest);
    for (uint32_t i = 0; i < count; i++) {
      uint32_t below = 0;
      for (uint32_t j = 0; j < count; j++) below += is_first[j] && ids[j] < ids[i];
      assert_int_equal(ordinals[i], below);
    }
  }
  tb_arena_free(&arena);
}

int main(void) {
  static const tb_test tests[] = {TB_TEST(an_ordinal_counts_the_distinct_ids_below_it)};
  return tb_run_tests(tests, TB_COUNT(tests));
}
