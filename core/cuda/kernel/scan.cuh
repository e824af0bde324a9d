/* The one pass that every row takes, a slice to a block and a tile to a warp. It keeps the maximum
 * of each window, so that what follows reads again only the few windows that can matter. It takes
 * the maxima of 16-bit logits two at a time, without widening them. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_SCAN_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_SCAN_CUH

#include "core/cuda/kernel/filter.cuh"

constexpr uint32_t LOADS = TILE / CHUNK / WARP; /* a lane's chunks of a tile */
static_assert(LOADS == 4 && WINDOW == 8 * CHUNK, "window_max is written for this shape");

/* ---- One chunk ---- */

template <tombola_dtype DTYPE>
constexpr uint32_t MINUS_INFINITY = DTYPE == TOMBOLA_F32   ? 0xff800000
                                    : DTYPE == TOMBOLA_F16 ? 0xfc00fc00
                                                           : 0xff80ff80;

/* Puts -inf at the positions that are not open. */
template <tombola_dtype DTYPE>
INLINE void erase_closed(chunk &loaded) {
  uint32_t *const words[CHUNK] = {&loaded.first.x,  &loaded.first.y,  &loaded.first.z,
                                  &loaded.first.w,  &loaded.second.x, &loaded.second.y,
                                  &loaded.second.z, &loaded.second.w};
  if (DTYPE == TOMBOLA_F32) {
    TB_UNROLLED for (uint32_t i = 0; i < CHUNK; i++) {
      if (!(loaded.open >> i & 1)) *words[i] = MINUS_INFINITY<DTYPE>;
    }
  } else {
    TB_UNROLLED for (uint32_t i = 0; i < CHUNK / 2; i++) {
      /* The product has each of four bits at the top of a byte of its own. */
      const uint32_t bytes = (loaded.open >> i / 2 * 4 & 15) * 0x10204080;
      const uint32_t kept = spread_top_bits(bytes, i % 2);
      *words[i] = (*words[i] & kept) | (MINUS_INFINITY<DTYPE> & ~kept);
    }
  }
}

template <tombola_dtype DTYPE>
INLINE uint32_t max_of_words(uint32_t a, uint32_t b) {
  if (DTYPE == TOMBOLA_F16) return max_or_nan_f16x2(a, b);
  if (DTYPE == TOMBOLA_BF16) return max_or_nan_bf16x2(a, b);
  return lanes_to_bits(max_or_nan(lanes_from_bits(a), lanes_from_bits(b)));
}

template <tombola_dtype DTYPE>
INLINE uint32_t max_of_vector(const uint4 &words) {
  return max_of_words<DTYPE>(max_of_words<DTYPE>(words.x, words.y),
                             max_of_words<DTYPE>(words.z, words.w));
}

/* ---- One tile ---- */

/* Eight neighbouring lanes hold a window of each load. They trade halves of what they have, so that
 * four shuffles do for the four windows. Lanes 2i and 2i + 1 of the eight end with load i's. */
template <tombola_dtype DTYPE>
INLINE float window_max(const chunk loaded[LOADS]) {
  uint32_t best[LOADS];
  TB_UNROLLED for (uint32_t i = 0; i < LOADS; i++) {
    best[i] = max_of_vector<DTYPE>(loaded[i].first);
    if (DTYPE == TOMBOLA_F32)
      best[i] = max_of_words<DTYPE>(best[i], max_of_vector<DTYPE>(loaded[i].second));
  }
  const auto trade = [](uint32_t low, uint32_t high, uint32_t distance) {
    const bool is_high = lane() & distance;
    return max_of_words<DTYPE>(is_high ? high : low, exchange(is_high ? low : high, distance));
  };
  uint32_t word = trade(trade(best[0], best[2], 4), trade(best[1], best[3], 4), 2);
  word = max_of_words<DTYPE>(word, exchange(word, 1));
  if (DTYPE == TOMBOLA_F32) return lanes_from_bits(word);
  return widen(max_of_words<DTYPE>(word, word >> 16), DTYPE);
}

/* The maximum of a raw window that has NaN or +inf. */
OUTLINED float max_despite_bad_logits(row_index which, uint32_t window) {
  const view &row = view_of(which);
  float max = -INFINITY;
  const uint32_t first = window * WINDOW;
  ROLLED for (uint32_t position = first; position < first + WINDOW; position++) {
    if (reader_of(row).has(position / CHUNK) && is_open(row, position))
      max = larger(max, usable(row, load_aligned(row.logits, row.dtype, position)));
  }
  return max;
}

/* Each lane's sum is rounded to this many fractional bits, and a tile's sum is at most 1,024. */
constexpr float ESTIMATE_UNIT = 0x1p21F;

template <tombola_dtype DTYPE>
INLINE tb_cuda_estimate estimate_tile(const chunk loaded[LOADS], float own_max, float rate) {
  const float max = larger(tb_from_ordered(warp_max(tb_ordered(own_max))), -FLT_MAX);
  float sum = 0;
  TB_UNROLLED for (uint32_t i = 0; i < LOADS; i++) {
    float logits[CHUNK];
    decode(DTYPE, loaded[i], logits);
    TB_UNROLLED for (uint32_t j = 0; j < CHUNK; j++) sum += rough_exp2((logits[j] - max) * rate);
  }
  const uint32_t units = warp_add(__float2uint_rn(sum * ESTIMATE_UNIT));
  return {max, (float)units * (1 / ESTIMATE_UNIT)};
}

template <tombola_dtype DTYPE>
struct dtype_constant {
  static constexpr tombola_dtype value = DTYPE;
};

enum scan_kind { PLAIN, WITH_ESTIMATES, ANY };

/* The type and the kind are constants, so that the usual row runs straight through a short loop. */
template <tombola_dtype DTYPE, scan_kind KIND>
INLINE void scan_tiles(const view &row, row_index which, slice own) {
  reader from = reader_of(row);
  from.dtype = DTYPE;
  if (KIND != ANY) from.open = nullptr;
  float *const maxima = in_global(row.maxima);
  const uint32_t tile_count = row.window_count / (TILE / WINDOW);
  ROLLED for (uint32_t tile = own.first_tile(); tile < tile_count; tile += own.tile_stride()) {
    chunk loaded[LOADS];
    const uint32_t first = tile * (TILE / CHUNK) + lane(), none = MINUS_INFINITY<DTYPE>;
    TB_UNROLLED for (uint32_t i = 0; i < LOADS; i++) {
      loaded[i] = {{none, none, none, none}, {none, none, none, none}, 0};
      load_chunk(from, first, i * WARP, loaded[i]);
    }
    if (from.open) {
      TB_UNROLLED for (uint32_t i = 0; i < LOADS; i++) erase_closed<DTYPE>(loaded[i]);
    }
    const uint32_t window = tile * (TILE / WINDOW) + lane() % 8 / 2 * 4 + lane() / 8;
    const float max = fminf(window_max<DTYPE>(loaded), INFINITY); /* NaN becomes +inf */
    if (lane() % 2) maxima[window] = max;
    if (KIND == WITH_ESTIMATES || (KIND == ANY && RARELY(row.estimates))) {
      const tb_cuda_estimate estimate = estimate_tile<DTYPE>(loaded, max, shared.task.top_p_rate);
      if (!lane()) in_global(row.estimates)[tile] = estimate;
    }
    if (KIND == ANY && RARELY(max == INFINITY && row.is_raw && lane() % 2))
      maxima[window] = max_despite_bad_logits(which, window);
  }
}

/* Calls `scan` with a type that stands for the constant. */
template <class Scan>
INLINE void by_dtype(uint32_t dtype, Scan scan) {
  if (dtype == TOMBOLA_BF16)
    scan(dtype_constant<TOMBOLA_BF16>{});
  else if (dtype == TOMBOLA_F16)
    scan(dtype_constant<TOMBOLA_F16>{});
  else
    scan(dtype_constant<TOMBOLA_F32>{});
}

/* ---- One slice, of a view in shared memory ---- */

template <scan_kind KIND>
INLINE void scan_view(row_index which, slice own) {
  const view &row = view_of(which);
  by_dtype(row.dtype, [&](auto type) { scan_tiles<decltype(type)::value, KIND>(row, which, own); });
}

/* A short slice leaves the last warps no tiles, so they list meanwhile. */
COLLECTIVE INLINE void filter_and_scan(row_index which, slice own) {
  const view &row = view_of(which);
  if (row.open) close_positions(which, own);
  if (RARELY(row.is_sparse)) return list_sparse(which, own);
  if (RARELY(draft_count_of(row))) list_drafts(which, own);
  const uint32_t from_middle = (threadIdx.x + THREADS / 2) % THREADS;
  if (RARELY(from_middle < ragged_count_of(row)))
    list_ragged_ends(shared.task, row, own, from_middle);
  list_overlays(which, own);
  if (own.first_tile() * TILE < row.end) scan_view<ANY>(which, own);
}

#endif
