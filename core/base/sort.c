#include "core/base/sort.h"

#include <string.h>

/* Up to FEW pairs get an insertion sort, and more a radix sort. Its wide digits take fewer passes
 * but need more counters, which pays from MANY pairs on. */
enum { FEW = 40, MANY = 1024, NARROW_BITS = 8, WIDE_BITS = 11 };

static void insertion_sort(tb_pair *pairs, size_t count) {
  for (size_t next = 1; next < count; next++) {
    const tb_pair pair = pairs[next];
    size_t place = next;
    for (; place && pairs[place - 1].key > pair.key; place--) pairs[place] = pairs[place - 1];
    pairs[place] = pair;
  }
}

static void sort_by_digit(const tb_pair *from, tb_pair *to, size_t count, int shift,
                          uint32_t mask) {
  uint32_t starts[1 << WIDE_BITS];
  memset(starts, 0, (mask + 1) * sizeof *starts);
  for (size_t i = 0; i < count; i++) starts[from[i].key >> shift & mask]++;
  for (uint32_t digit = 0, total = 0; digit <= mask; digit++) {
    const uint32_t size = starts[digit];
    starts[digit] = total;
    total += size;
  }
  for (size_t i = 0; i < count; i++) to[starts[from[i].key >> shift & mask]++] = from[i];
}

void tb_sort_pairs(tb_pair *pairs, size_t count) {
  if (count <= FEW) {
    insertion_sort(pairs, count);
    return;
  }
  uint32_t varying = 0, descents = 0;
  for (size_t i = 1; i < count; i++) {
    varying |= pairs[i].key ^ pairs[0].key;
    descents += pairs[i].key < pairs[i - 1].key;
  }
  if (!descents) return;
  tb_pair *from = pairs, *to = pairs + count;
  const int lowest = __builtin_ctz(varying), bits = 32 - __builtin_clz(varying) - lowest;
  const int widest = count < MANY ? NARROW_BITS : WIDE_BITS, passes = (bits + widest - 1) / widest;
  const int width = (bits + passes - 1) / passes;
  for (int pass = 0; pass < passes; pass++) {
    sort_by_digit(from, to, count, lowest + pass * width, (1U << width) - 1);
    tb_pair *const sorted = to;
    to = from;
    from = sorted;
  }
  if (from != pairs) memcpy(pairs, from, count * sizeof *pairs);
}

/* The binary searches of a batch go in step, so that each one's loads wait while the others' run.
 * They search only from the last batch's end to a little past their own. */
void tb_lower_bounds(const int32_t *ids, uint32_t count, const int32_t *keys, uint32_t key_count,
                     uint32_t *places) {
  enum { BATCH = 8 };
  uint32_t from = 0;
  for (; key_count >= BATCH; key_count -= BATCH, keys += BATCH, places += BATCH) {
    const uint32_t most = count - from;
    uint32_t span = 2 * BATCH;
    while (span < most && ids[from + span - 1] < keys[BATCH - 1]) span *= 2;
    const int32_t *found[BATCH];
    _Pragma("GCC unroll 8") for (size_t i = 0; i < BATCH; i++) found[i] = ids + from;
    for (size_t left = span < most ? span : most; left; left /= 2) {
      _Pragma("GCC unroll 8") for (size_t i = 0; i < BATCH; i++) {
        const int32_t *later = found[i] + (left - left / 2);
        __asm__("" : "+r"(later)); /* so that the compiler selects, and does not branch */
        found[i] = found[i][left / 2] < keys[i] ? later : found[i];
      }
    }
    _Pragma("GCC unroll 8") for (size_t i = 0; i < BATCH; i++) places[i] =
        (uint32_t)(found[i] - ids);
    from = places[BATCH - 1];
  }
  for (uint32_t i = 0; i < key_count; i++)
    places[i] = (uint32_t)tb_lower_bound(ids, count, keys[i]);
}
