#include "core/base/arena.h"

#include <stdalign.h>

#include "core/base/pieces.h"
#include "tests/support/testing.h"

static void takings_are_aligned_and_never_overlap(const tb_fixture *fixture) {
  enum { COUNT = 300 };
  tb_arena arena = {0};
  unsigned char *starts[COUNT];
  size_t sizes[COUNT];
  for (size_t i = 0; i < COUNT; i++) {
    sizes[i] = tb_up_to(fixture->random, 5000) - 1;
    starts[i] = tb_arena_take(&arena, sizes[i], 1);
    assert_non_null(starts[i]);
    assert_int_equal((uintptr_t)starts[i] % alignof(max_align_t), 0);
    memset(starts[i], (int)(i % 251), sizes[i]);
  }
  for (size_t i = 0; i < COUNT; i++)
    for (size_t at = 0; at < sizes[i]; at++) assert_int_equal(starts[i][at], i % 251);
  tb_arena_free(&arena);
}

static void a_reset_hands_out_the_same_memory_again(const tb_fixture *fixture) {
  (void)fixture;
  tb_arena arena = {0};
  tb_arena_reset(&arena);
  assert_non_null(tb_arena_take(&arena, 10, 1));
  const void *largest = tb_arena_take(&arena, 100000, 1);
  tb_arena_reset(&arena);
  assert_ptr_equal(tb_arena_take(&arena, 100000, 1), largest);
  tb_arena_free(&arena);
}

static void sizes_that_overflow_are_refused(const tb_fixture *fixture) {
  (void)fixture;
  tb_arena arena = {0};
  assert_null(tb_arena_take(&arena, SIZE_MAX / 2 + 1, 2));
  assert_null(tb_arena_take(&arena, SIZE_MAX - 8, 1));
  assert_non_null(tb_arena_take(&arena, 0, 8));
  tb_arena_free(&arena);
}

static void every_run_of_pieces_joins_to_its_bytes(const tb_fixture *fixture) {
  (void)fixture;
  const char whole[] = "abcdefghij";
  const tb_piece items[] = {{"a", 0, 1}, {"bcde", 1, 5}, {"f", 5, 6}, {"ghij", 6, 10}};
  const tb_pieces pieces = {items, TB_COUNT(items)};
  tb_arena arena = {0};
  assert_int_equal(tb_pieces_bytes(&pieces), 10);
  const tb_piece *first;
  for (size_t begin = 0; begin < 10; begin++) {
    first = tb_piece_at(&pieces, begin / 2);
    for (size_t bytes = 1; begin + bytes <= 10; bytes++)
      assert_memory_equal(tb_pieces_read(&first, begin, bytes, &arena), whole + begin, bytes);
  }
  first = items;
  assert_ptr_equal(tb_pieces_read(&first, 1, 4, &arena), items[1].data);
  tb_arena_free(&arena);
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(takings_are_aligned_and_never_overlap),
      TB_TEST(a_reset_hands_out_the_same_memory_again),
      TB_TEST(sizes_that_overflow_are_refused),
      TB_TEST(every_run_of_pieces_joins_to_its_bytes),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
