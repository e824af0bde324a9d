/* Reads a view: its tokens as rank keys, its dense columns a chunk at a time, or any one token. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_VIEW_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_VIEW_CUH

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

#include "core/cuda/kernel/block.cuh"
#include "core/draw/lanes_scalar.h"
/* After the lanes that it is written over. */
#include "core/draw/arithmetic.h"

constexpr uint32_t GROUP = TB_GROUP, CHUNK = TB_CUDA_CHUNK, CHUNKS = GROUP / CHUNK;

/* ---- Rank keys ----
 * A logit above a token id, so that of two tokens the one ahead in rank order has the greater key.
 * No two of a row are equal, and any truncation keeps those from some key up: its cut. 0 is none.
 */

constexpr uint32_t TOKEN_BITS = 22, LAST_TOKEN = (1U << TOKEN_BITS) - 1;
static_assert(TOMBOLA_MAX_VOCAB_SIZE == LAST_TOKEN + 1, "a key has room for every token");

INLINE uint32_t ordered(float value) {
  const uint32_t bits = lanes_to_bits(value + 0.0F); /* -0 becomes +0 */
  return bits >> 31 ? ~bits : bits | 1U << 31;
}

INLINE uint64_t key_of(float logit, uint32_t token) {
  return (uint64_t)ordered(logit) << TOKEN_BITS | (LAST_TOKEN - token);
}

INLINE float logit_of(uint64_t key) {
  const uint32_t bits = (uint32_t)(key >> TOKEN_BITS);
  return lanes_from_bits(bits >> 31 ? bits ^ 1U << 31 : ~bits);
}

INLINE uint32_t token_of(uint64_t key) { return ~(uint32_t)key & LAST_TOKEN; }
INLINE uint64_t cut_at_least(float logit) { return key_of(logit, LAST_TOKEN); }
INLINE uint64_t cut_of_finite() { return cut_at_least(-FLT_MAX); }

/* ---- Dense columns ---- */

/* What loading needs of a view, in registers. */
struct reader {
  const char *logits;
  const uint8_t *open;
  uint32_t first, limit; /* no column outside these is read */
  tombola_dtype dtype;
  float unusable;
};

INLINE reader reader_of(const tb_cuda_view &view) {
  return {view.logits,      reinterpret_cast<const uint8_t *>(view.open),
          view.first_token, view.token_limit,
          view.dtype,       view.unusable};
}

INLINE uint32_t first_group(const tb_cuda_view &view) { return view.first_token / GROUP; }
INLINE uint32_t width_of(tombola_dtype dtype) { return dtype == TOMBOLA_F32 ? 4 : 2; }

INLINE float widen(uint32_t half, tombola_dtype dtype) {
  return dtype == TOMBOLA_F16 ? __half2float(__ushort_as_half((uint16_t)half))
                              : lanes_from_bits(half << 16);
}

INLINE float usable(float logit, float unusable) { return logit < INFINITY ? logit : unusable; }

INLINE uint32_t load_half(const char *address) {
  const uint8_t *bytes = reinterpret_cast<const uint8_t *>(address);
  if ((uintptr_t)address % 2) return bytes[0] | (uint32_t)bytes[1] << 8;
  return *reinterpret_cast<const uint16_t *>(address);
}

/* A column as it is given. */
INLINE float load_logit(const tb_cuda_view &view, uint32_t column) {
  const char *address = view.logits + (size_t)(column - view.first_token) * width_of(view.dtype);
  if (view.dtype != TOMBOLA_F32) return widen(load_half(address), view.dtype);
  return lanes_from_bits(load_half(address) | load_half(address + 2) << 16);
}

/* Of the 16 bytes from `offset` on, those from 0 up to `end`. */
OUTLINED uint4 load_ragged(const char *row, int32_t offset, int32_t end) {
  uint32_t words[4] = {};
  TB_UNROLLED for (int32_t half = 0; half < 8; half++) {
    const int32_t at = offset + 2 * half;
    if (at >= 0 && at < end) words[half / 2] |= load_half(row + at) << half % 2 * 16;
  }
  return {words[0], words[1], words[2], words[3]};
}

/* The same, in one load if they are all there and aligned. */
INLINE uint4 load_vector(const char *row, int32_t offset, int32_t end) {
  if (offset < 0 || offset + 16 > end || (uintptr_t)(row + offset) % 16)
    return load_ragged(row, offset, end);
  return *reinterpret_cast<const uint4 *>(row + offset);
}

/* A word's bits from `token` on, where the word starts at token `first`. */
INLINE uint32_t bits_from(uint32_t token, uint32_t first) {
  if (token <= first) return ~0U;
  return token - first < 32 ? ~0U << (token - first) : 0;
}

/* Loading is apart from decoding, so that a thread can have several loads in flight. */
struct chunk {
  uint4 first, second;
  uint32_t present, open; /* a bit for each column */
};

INLINE chunk load_chunk(const reader &from, uint32_t column) {
  chunk loaded = {};
  if (column >= from.limit) return loaded;
  const int32_t offset = (int32_t)((column - from.first) * width_of(from.dtype));
  const int32_t end = (int32_t)((from.limit - from.first) * width_of(from.dtype));
  loaded.first = load_vector(from.logits, offset, end);
  if (from.dtype == TOMBOLA_F32) loaded.second = load_vector(from.logits, offset + 16, end);
  loaded.present = bits_from(from.first, column) & ~bits_from(from.limit, column);
  loaded.open = from.open ? from.open[column / CHUNK] : 0xff;
  return loaded;
}

/* What is not in the dense part becomes -inf. */
INLINE void decode(const reader &from, const chunk &loaded, float logits[CHUNK]) {
  const uint32_t words[CHUNK] = {loaded.first.x,  loaded.first.y,  loaded.first.z,
                                 loaded.first.w,  loaded.second.x, loaded.second.y,
                                 loaded.second.z, loaded.second.w};
  if (from.dtype == TOMBOLA_F32) {
    TB_UNROLLED for (uint32_t i = 0; i < CHUNK; i++) logits[i] = lanes_from_bits(words[i]);
  } else if (from.dtype == TOMBOLA_F16) {
    TB_UNROLLED for (uint32_t i = 0; i < CHUNK; i++) logits[i] =
        widen(words[i / 2] >> i % 2 * 16, TOMBOLA_F16);
  } else {
    TB_UNROLLED for (uint32_t i = 0; i < CHUNK; i++) logits[i] =
        widen(words[i / 2] >> i % 2 * 16, TOMBOLA_BF16);
  }
  /* A NaN or +inf shows in the sum, so that most chunks need no comparison. */
  float sum = logits[0];
  TB_UNROLLED for (uint32_t i = 1; i < CHUNK; i++) sum += logits[i];
  const uint32_t live = loaded.present & loaded.open;
  if (live == 0xff && sum < INFINITY) return;
  TB_UNROLLED for (uint32_t i = 0; i < CHUNK; i++) {
    logits[i] = live >> i & 1 ? usable(logits[i], from.unusable) : -INFINITY;
  }
}

/* ---- Single tokens ---- */

/* Lists ascend by these. */
INLINE uint32_t id_of(int32_t token) { return (uint32_t)token; }
INLINE uint32_t id_of(const tb_cuda_entry &entry) { return (uint32_t)entry.token; }
INLINE uint32_t id_of(const tombola_range &range) { return (uint32_t)range.end - 1; }

/* The index of the first item that reaches `token`. */
template <class Item>
INLINE uint32_t first_from(const Item *items, uint32_t count, uint32_t token) {
  uint32_t first = 0;
  while (first < count) {
    const uint32_t middle = (first + count) / 2;
    if (id_of(items[middle]) < token)
      first = middle + 1;
    else
      count = middle;
  }
  return first;
}

template <class Item>
INLINE bool find(const Item *items, uint32_t count, uint32_t token, uint32_t &index) {
  index = first_from(items, count, token);
  return index < count && id_of(items[index]) == token;
}

INLINE bool is_open(const tb_cuda_view &view, uint32_t token) {
  return !view.open || view.open[token / 32] >> token % 32 & 1;
}

/* Of a view that has been scanned. */
OUTLINED float logit_at(const tb_cuda_view &view, uint32_t token) {
  uint32_t index;
  if (token < view.first_token || token >= view.token_limit) return -INFINITY;
  if (view.ids)
    return find(view.ids, view.listed_count, token, index) ? logit_of(view.listed[index])
                                                           : -INFINITY;
  if (is_open(view, token)) return usable(load_logit(view, token), view.unusable);
  if (find(view.changes, view.change_count, token, index)) return logit_of(view.listed[index]);
  if (!find(view.base, view.base_count, token, index)) return -INFINITY;
  return logit_of(view.listed[view.change_count + index]);
}

#endif
