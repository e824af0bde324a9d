/* Sorting inside a step, where qsort would allocate and be several times slower. */
#ifndef TOMBOLA_CORE_BASE_SORT_H
#define TOMBOLA_CORE_BASE_SORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A key with something to carry along. */
typedef struct tb_pair {
  uint32_t key, value;
} tb_pair;

/* Sorts by ascending key, equal keys staying in order. `pairs` has room for 2 * count. */
void tb_sort_pairs(tb_pair *pairs, size_t count);

typedef struct tb_pairs {
  const tb_pair *items;
  size_t count;
} tb_pairs;

/* The run of pairs that have this key, in a list sorted by key. */
static inline tb_pairs tb_pairs_with(tb_pairs sorted, uint32_t key) {
  size_t first = 0, count = 0;
  for (size_t left = sorted.count; left; left /= 2)
    first += sorted.items[first + left / 2].key < key ? left - left / 2 : 0;
  while (first + count < sorted.count && sorted.items[first + count].key == key) count++;
  return (tb_pairs){count ? sorted.items + first : NULL, count};
}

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

/* tb_lower_bound for each of some ascending keys, several times faster than one by one. */
void tb_lower_bounds(const int32_t *ids, uint32_t count, const int32_t *keys, uint32_t key_count,
                     uint32_t *places);

/* Where an id would be among some ascending ids, of which there is at least one, if they were
 * evenly spread. */
static inline size_t tb_guess_place(const int32_t *ids, size_t count, int32_t id) {
  if (id <= ids[0]) return 0;
  if (id >= ids[count - 1]) return count - 1;
  return (size_t)(id - ids[0]) * (count - 1) / (size_t)(ids[count - 1] - ids[0]);
}

enum { TB_GUESS_MARGIN = 16 };

/* Starts loading what the next function will read if its guess is good. */
__attribute__((always_inline)) static inline void tb_prefetch_guess(const int32_t *ids,
                                                                    size_t count, int32_t id) {
  const size_t guess = tb_guess_place(ids, count, id);
  __builtin_prefetch(ids + (guess > TB_GUESS_MARGIN ? guess - TB_GUESS_MARGIN : 0));
  __builtin_prefetch(ids + guess);
  __builtin_prefetch(ids + (guess + TB_GUESS_MARGIN < count ? guess + TB_GUESS_MARGIN : guess));
}

/* As tb_lower_bound, for a long list that is not in cache. A good guess reads one cache line
 * besides the list's two ends, and a bad one costs a few reads more than a plain binary search. */
static inline size_t tb_lower_bound_by_guess(const int32_t *ids, size_t count, int32_t id) {
  if (count <= (size_t)4 * TB_GUESS_MARGIN || id <= ids[0] || id > ids[count - 1])
    return tb_lower_bound(ids, count, id);
  const size_t guess = tb_guess_place(ids, count, id);
  size_t first = guess > TB_GUESS_MARGIN ? guess - TB_GUESS_MARGIN : 0;
  size_t last = guess + TB_GUESS_MARGIN < count ? guess + TB_GUESS_MARGIN : count - 1;
  __builtin_prefetch(ids + guess);
  const bool is_earlier = ids[first] >= id, is_later = ids[last] < id;
  if (is_earlier) last = first, first = 0;
  if (is_later) first = last, last = count - 1;
  return first + tb_lower_bound(ids + first, last - first, id);
}

#endif
