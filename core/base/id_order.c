#include "core/base/id_order.h"

#include <string.h>

#include "core/base/sort.h"

/* Counting bits is quick only with an instruction that the first x86-64 CPUs lack. */
#ifdef __x86_64__
#define COUNTS_BITS __attribute__((target("popcnt")))
#define CAN_COUNT_BITS __builtin_cpu_supports("popcnt")
#else
#define COUNTS_BITS
#define CAN_COUNT_BITS true
#endif

/* Sorting an id costs as much as this many words of a bitmap. */
enum { WORDS_PER_SORTED_ID = 16 };

uint32_t tb_largest_id(const int32_t *ids, size_t count) {
  /* A run of fixed length becomes vector instructions. */
  enum { RUN = 8 };
  uint32_t runs[RUN] = {0}, largest = 0;
  size_t next = 0;
  for (; next + RUN <= count; next += RUN) {
    _Pragma("GCC unroll 8") for (size_t i = 0; i < RUN; i++) {
      runs[i] = (uint32_t)ids[next + i] > runs[i] ? (uint32_t)ids[next + i] : runs[i];
    }
  }
  for (size_t i = 0; count >= RUN && i < RUN; i++) largest = runs[i] > largest ? runs[i] : largest;
  for (; next < count; next++)
    largest = (uint32_t)ids[next] > largest ? (uint32_t)ids[next] : largest;
  return largest;
}

COUNTS_BITS static bool order_by_bitmap(const uint32_t *ids, size_t count, size_t words,
                                        tb_arena *arena, uint32_t *ordinals, uint32_t *distinct) {
  uint64_t *present = TB_ARENA_NEW(arena, uint64_t, words);
  uint32_t *before = TB_ARENA_NEW(arena, uint32_t, words), total = 0;
  if (!present || !before) return false;
  memset(present, 0, words * sizeof *present);
  for (size_t i = 0; i < count; i++) present[ids[i] / 64] |= (uint64_t)1 << ids[i] % 64;
  for (size_t word = 0; word < words; word++) {
    before[word] = total;
    total += (uint32_t)__builtin_popcountll(present[word]);
  }
  for (size_t i = 0; i < count; i++) {
    const uint64_t up_to_own = present[ids[i] / 64] << (63 - ids[i] % 64);
    ordinals[i] = before[ids[i] / 64] + (uint32_t)__builtin_popcountll(up_to_own) - 1;
  }
  *distinct = total;
  return true;
}

static bool order_by_sort(const uint32_t *ids, size_t count, tb_arena *arena, uint32_t *ordinals,
                          uint32_t *distinct) {
  tb_pair *pairs = TB_ARENA_NEW(arena, tb_pair, 2 * count);
  if (!pairs) return false;
  for (uint32_t i = 0; i < count; i++) pairs[i] = (tb_pair){ids[i], i};
  tb_sort_pairs(pairs, count);
  uint32_t total = 0;
  for (size_t i = 0; i < count; i++) {
    total += !i || pairs[i].key != pairs[i - 1].key;
    ordinals[pairs[i].value] = total - 1;
  }
  *distinct = total;
  return true;
}

const uint32_t *tb_order_ids(const int32_t *ids, size_t count, uint32_t largest, tb_arena *arena,
                             uint32_t *distinct) {
  const size_t words = largest / 64 + 1;
  uint32_t *ordinals = TB_ARENA_NEW(arena, uint32_t, count);
  if (!ordinals) return NULL;
  const bool ordered =
      words <= count * WORDS_PER_SORTED_ID && CAN_COUNT_BITS
          ? order_by_bitmap((const uint32_t *)ids, count, words, arena, ordinals, distinct)
          : order_by_sort((const uint32_t *)ids, count, arena, ordinals, distinct);
  return ordered ? ordinals : NULL;
}
