/* Arrays of integers that take just the bits that they need. */
#ifndef TOMBOLA_CORE_TRIE_PACKED_H
#define TOMBOLA_CORE_TRIE_PACKED_H

#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tries are little-endian");

typedef struct tb_packed {
  uint8_t *bytes;
  uint64_t count;
  uint32_t width; /* bits, at most 56, so that one 8-byte load holds a value */
} tb_packed;

/* The bits that values up to `largest` need. */
static inline uint32_t tb_bits_for(uint64_t largest) {
  return 64 - (uint32_t)__builtin_clzll(largest | 1);
}

/* There is room for a load at index `count`. */
static inline uint64_t tb_packed_size(const tb_packed *array) {
  return array->count * array->width / 8 + 8;
}

/* Any index is safe: one past the end reads the padding. That is why a file's packed arrays need
 * no checking, though they index each other. */
static inline uint64_t tb_packed_get(const tb_packed *array, uint64_t index) {
  const uint64_t bit = (index < array->count ? index : array->count) * array->width;
  uint64_t word;
  memcpy(&word, array->bytes + bit / 8, sizeof word);
  return word >> bit % 8 & ((UINT64_C(1) << array->width) - 1);
}

/* gcc takes a function that only prefetches to do nothing, and drops calls to it. */
__attribute__((always_inline)) static inline void tb_packed_prefetch(const tb_packed *array,
                                                                     uint64_t index) {
  if (index < array->count) __builtin_prefetch(array->bytes + index * array->width / 8);
}

/* The value at `index` must still be zero. */
static inline void tb_packed_set(const tb_packed *array, uint64_t index, uint64_t value) {
  const uint64_t bit = index * array->width;
  uint64_t word;
  memcpy(&word, array->bytes + bit / 8, sizeof word);
  word |= value << bit % 8;
  memcpy(array->bytes + bit / 8, &word, sizeof word);
}

/* Fills an array from its start, without the stalls of loading what was just stored. */
typedef struct tb_packer {
  uint8_t *at;
  uint64_t word;
  uint32_t used, width;
} tb_packer;

static inline tb_packer tb_packer_for(const tb_packed *array) {
  return (tb_packer){.at = array->bytes, .width = array->width};
}

static inline void tb_packer_add(tb_packer *packer, uint64_t value) {
  packer->word |= value << packer->used;
  packer->used += packer->width;
  memcpy(packer->at, &packer->word, sizeof packer->word);
  packer->at += packer->used / 8;
  packer->word >>= packer->used & 56;
  packer->used %= 8;
}

#endif
