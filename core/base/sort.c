#include "core/base/sort.h"

#include <string.h>

enum { FEW = 40, DIGITS = 256 };

static void insertion_sort(tb_pair *pairs, size_t count) {
  for (size_t next = 1; next < count; next++) {
    const tb_pair pair = pairs[next];
    size_t place = next;
    for (; place && pairs[place - 1].key > pair.key; place--) pairs[place] = pairs[place - 1];
    pairs[place] = pair;
  }
}

static void sort_by_byte(const tb_pair *from, tb_pair *to, size_t count, int shift) {
  uint32_t starts[DIGITS] = {0};
  for (size_t i = 0; i < count; i++) starts[from[i].key >> shift & (DIGITS - 1)]++;
  for (uint32_t digit = 0, total = 0; digit < DIGITS; digit++) {
    const uint32_t size = starts[digit];
    starts[digit] = total;
    total += size;
  }
  for (size_t i = 0; i < count; i++) to[starts[from[i].key >> shift & (DIGITS - 1)]++] = from[i];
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
  for (int shift = 0; shift < 32; shift += 8) {
    if (!(varying >> shift & (DIGITS - 1))) continue;
    sort_by_byte(from, to, count, shift);
    tb_pair *const sorted = to;
    to = from;
    from = sorted;
  }
  if (from != pairs) memcpy(pairs, from, count * sizeof *pairs);
}
