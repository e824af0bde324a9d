/* Sorting items by keys of any length, a few bytes at a time. */
#ifndef TOMBOLA_CORE_TRIE_KEY_SORT_H
#define TOMBOLA_CORE_TRIE_KEY_SORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A key is a run of symbols, none of them 0. */
typedef struct tb_keys {
  uint32_t symbol_bits; /* at most 32 */
  /* Packs `count` symbols of an item's key from `depth` on, the first highest, with zeros past its
   * end. */
  uint64_t (*read)(const void *context, uint32_t item, uint32_t depth, uint32_t count);
  /* Hears, now and then, how many items have reached their places. */
  void (*report)(const void *context, size_t placed);
  const void *context;
} tb_keys;

/* Sorts `items`, a permutation of 0 to count - 1, by key; equal keys stay in order. False if memory
 * runs out. It takes 16 bytes an item, and at most 6 more for ties. */
bool tb_sort_by_key(uint32_t *items, size_t count, const tb_keys *keys);

#endif
