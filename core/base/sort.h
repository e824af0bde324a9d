/* Sorting inside a step, where qsort would allocate and be several times slower. */
#ifndef TOMBOLA_CORE_BASE_SORT_H
#define TOMBOLA_CORE_BASE_SORT_H

#include <stddef.h>
#include <stdint.h>

/* A key with something to carry along. */
typedef struct tb_pair {
  uint32_t key, value;
} tb_pair;

/* Sorts by ascending key, equal keys staying in order. `pairs` has room for 2 * count. */
void tb_sort_pairs(tb_pair *pairs, size_t count);

/* The index of the first of `count` ascending ids that is at least `id`. */
static inline size_t tb_lower_bound(const int32_t *ids, size_t count, int32_t id) {
  size_t first = 0;
  while (count) {
    const size_t half = count / 2;
    const int before = ids[first + half] < id;
    first += before ? count - half : 0;
    count = half;
  }
  return first;
}

#endif
