#include "core/trie/key_sort.h"

#include <stdlib.h>

#include "core/trie/image.h"

enum { FEW = 48, WIDEST_DIGIT = 11, REPORT_EVERY = 1 << 18 };

/* Words whose keys are equal before `depth`. */
typedef struct tie {
  uint32_t first, count, depth;
} tie;

typedef struct sorter {
  const tb_keys *keys;
  uint64_t *words, *spare; /* some symbols of a key, above its item */
  uint32_t item_bits, symbols;
  tie *ties; /* a stack of disjoint ranges, each of two words or more */
  size_t tie_count, placed;
} sorter;

static void insertion_sort(uint64_t *words, size_t count, uint32_t item_bits) {
  for (size_t i = 1; i < count; i++) {
    const uint64_t word = words[i];
    size_t at = i;
    for (; at && words[at - 1] >> item_bits > word >> item_bits; at--) words[at] = words[at - 1];
    words[at] = word;
  }
}

static void sort_by_digit(const uint64_t *from, uint64_t *to, size_t count, uint32_t shift,
                          uint32_t bits) {
  const uint32_t mask = (1U << bits) - 1;
  uint32_t places[1 << WIDEST_DIGIT];
  memset(places, 0, sizeof *places << bits);
  for (size_t i = 0; i < count; i++) places[from[i] >> shift & mask]++;
  for (uint32_t digit = 0, total = 0; digit <= mask; digit++) {
    const uint32_t here = places[digit];
    places[digit] = total;
    total += here;
  }
  for (size_t i = 0; i < count; i++) to[places[from[i] >> shift & mask]++] = from[i];
}

/* Least significant digit first, over just the bits in which words differ. */
static void radix_sort(const sorter *sort, uint64_t *words, size_t count) {
  uint64_t differing = 0;
  for (size_t i = 1; i < count; i++) differing |= words[i] ^ words[0];
  differing &= UINT64_MAX << sort->item_bits;
  const uint32_t bits = tb_bits_for(count) < WIDEST_DIGIT ? tb_bits_for(count) : WIDEST_DIGIT;
  uint64_t *from = words, *to = sort->spare;
  while (differing) {
    const uint32_t shift = (uint32_t)__builtin_ctzll(differing);
    sort_by_digit(from, to, count, shift, bits);
    differing &= ~(((UINT64_C(1) << bits) - 1) << shift);
    uint64_t *sorted = to;
    to = from;
    from = sorted;
  }
  if (from != words) memcpy(words, from, count * sizeof *words);
}

static void break_tie(sorter *sort, tie range) {
  const tb_keys *keys = sort->keys;
  const uint32_t item_bits = sort->item_bits;
  const uint64_t item_mask = (UINT64_C(1) << item_bits) - 1;
  uint64_t *words = sort->words + range.first;
  for (uint32_t i = 0; i < range.count; i++) {
    const uint32_t item = (uint32_t)(words[i] & item_mask);
    words[i] = keys->read(keys->context, item, range.depth, sort->symbols) << item_bits | item;
  }
  if (range.count <= FEW)
    insertion_sort(words, range.count, item_bits);
  else
    radix_sort(sort, words, range.count);

  const uint64_t last_symbol = (UINT64_C(1) << keys->symbol_bits) - 1;
  for (uint32_t first = 0, end = 0; first < range.count; first = end) {
    const uint64_t part = words[first] >> item_bits;
    while (end < range.count && words[end] >> item_bits == part) end++;
    if (end - first > 1 && part & last_symbol)
      sort->ties[sort->tie_count++] =
          (tie){range.first + first, end - first, range.depth + sort->symbols};
    else
      sort->placed += end - first;
  }
}

static void break_all_ties(sorter *sort, size_t count) {
  sort->ties[sort->tie_count++] = (tie){0, (uint32_t)count, 0};
  for (size_t reported = 0; sort->tie_count;) {
    break_tie(sort, sort->ties[--sort->tie_count]);
    if (sort->placed - reported < REPORT_EVERY) continue;
    reported = sort->placed;
    sort->keys->report(sort->keys->context, reported);
  }
}

bool tb_sort_by_key(uint32_t *items, size_t count, const tb_keys *keys) {
  sorter sort = {.keys = keys,
                 .words = tb_allocate_large(count, sizeof *sort.words),
                 .spare = tb_allocate_large(count, sizeof *sort.spare),
                 .item_bits = tb_bits_for(count),
                 .symbols = (64 - tb_bits_for(count)) / keys->symbol_bits,
                 .ties = malloc((count / 2 + 1) * sizeof *sort.ties)};
  const bool ready = sort.words && sort.spare && sort.ties;
  if (ready) {
    for (size_t i = 0; i < count; i++) sort.words[i] = items[i];
    break_all_ties(&sort, count);
    const uint64_t item_mask = (UINT64_C(1) << sort.item_bits) - 1;
    for (size_t i = 0; i < count; i++) items[i] = (uint32_t)(sort.words[i] & item_mask);
  }
  free(sort.words);
  free(sort.spare);
  free(sort.ties);
  return ready;
}
