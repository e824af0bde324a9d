/* The tokens of a scanned row that a sampler has kept so far, and the one way to go through them.
 */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_RANKING_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_RANKING_CUH

#include "core/cuda/kernel/view.cuh"

/* A stage of sampling takes a ranking, and returns a narrower one. */
struct ranking {
  row_index which;
  interval kept; /* the logit of its high end is that of the first token kept */

  __device__ const view &row() const { return view_of(which); }
  __device__ row_state &state() const { return shared.rows[which]; }
  __device__ float max() const { return logit_of(kept.high); }
  __device__ bool is_held() const {
    return kept.low >= state().held.low && kept.high <= state().held.high;
  }

  /* Thread i's is the ith key that is held, if that is kept, and otherwise 0. */
  __device__ uint64_t own_held_key() const {
    const uint64_t key = threadIdx.x < state().held_count ? state().held_keys[threadIdx.x] : 0;
    return kept.has(key) ? key : 0;
  }
};

/* All that is above -inf, in a row whose largest logit is `max`. */
INLINE ranking whole_row(row_index which, float max) {
  return {which, {lowest_key(-FLT_MAX), highest_key(max)}};
}

/* Drops the tokens below a key. */
INLINE ranking cut_at_key(ranking of, uint64_t low) {
  of.kept.low = larger(of.kept.low, low);
  return of;
}

INLINE ranking cut_at_logit(const ranking &of, float logit) {
  return cut_at_key(of, lowest_key(logit));
}

/* ---- The windows ---- */

/* A thread loads this many windows of its share at once. */
constexpr uint32_t AHEAD = 4;

/* Calls `visit` with the offset from `window` of each of those, its maximum, and what `load` gives
 * for it. Past `limit` the maximum is -inf, and `load` is told so. */
template <class Load, class Visit>
INLINE void for_windows(const float *maxima, uint32_t window, uint32_t limit, Load load,
                        Visit visit) {
  float values[AHEAD], others[AHEAD];
  TB_UNROLLED for (uint32_t i = 0; i < AHEAD; i++) {
    const bool is_there = !i || limit - window > i * THREADS;
    values[i] = is_there ? (in_global(maxima) + window)[i * THREADS] : -INFINITY;
    others[i] = load(window, i * THREADS, is_there);
  }
  TB_UNROLLED for (uint32_t i = 0; i < AHEAD; i++) visit(i, values[i], others[i]);
}

/* The same, of this thread's whole share. */
template <class Load, class Visit>
INLINE void for_share(const view &row, Load load, Visit visit) {
  const uint32_t limit = row.window_count + row.listed_count;
  ROLLED for (uint32_t window = threadIdx.x; window < limit; window += AHEAD * THREADS) {
    for_windows(row.maxima, window, limit, load, visit);
  }
}

template <class Visit>
INLINE void for_share(const view &row, Visit visit) {
  for_share(
      row, [](uint32_t, uint32_t, bool) { return 0.0F; },
      [&](uint32_t, float max, float) { visit(max); });
}

/* The greatest of the threads' values, and one that about 50 of them reach: the lowest of the
 * warps' greatest, where a warp has any above -inf. */
struct spread {
  float max, likely_floor;
};

COLLECTIVE INLINE spread spread_of(float value) {
  const uint32_t none = tb_ordered(-INFINITY),
                 of_warp = from_each_warp(warp_max(tb_ordered(value)), none);
  const uint32_t max = warp_max(of_warp), lowest = ~warp_max(~(of_warp == none ? max : of_warp));
  return {tb_from_ordered(max), tb_from_ordered(lowest)};
}

/* Starts a row's state. Returns the maximum of this thread's share. */
INLINE float survey(row_index which) {
  float max = -INFINITY;
  for_share(view_of(which), [&](float value) { max = fmaxf(max, value); });
  shared.rows[which].share_maxima[threadIdx.x] = max;
  if (!threadIdx.x) {
    shared.rows[which].held = {UINT64_MAX, 0};
    shared.rows[which].held_count = 0;
  }
  return max;
}

COLLECTIVE OUTLINED ranking ranking_of(row_index which) {
  return whole_row(which, tb_from_ordered(block_max(tb_ordered(survey(which)))));
}

/* ---- Going through the tokens ---- */

/* A barrier must come between this and visit_above, or any addition to the shortlist. */
INLINE void clear_shortlist() {
  shared.keys[threadIdx.x] = 0;
  if (!threadIdx.x) shared.key_count = shared.window_count = 0;
}

/* The count goes on rising once it is full. */
INLINE void add_to_shortlist(uint64_t key) {
  const uint32_t slot = take_next(&shared.key_count);
  if (slot < SHORTLIST) shared.keys[slot] = key;
}

/* A bit for each open position of a chunk whose logit is not below `floor`. */
INLINE uint32_t passing_in_chunk(const reader &from, uint32_t index, float floor) {
  const chunk loaded = load_chunk(from, index);
  float logits[CHUNK];
  decode(from.dtype, loaded, logits);
  /* The sign of a difference is the comparison, as long as a floor of 0 adds +0 to a logit of -0.
   */
  const float minus_floor = 0.0F - floor;
  uint32_t below = 0;
  TB_UNROLLED for (uint32_t i = CHUNK; i--;) {
    below = __funnelshift_l(lanes_to_bits(add_with_plain_nan(logits[i], minus_floor)), below, 1);
  }
  return ~below & loaded.open;
}

/* Some thread calls `visit` with each token, and its logit, that is not below `floor_of` its
 * window, which is above -inf and is called as for_windows calls `load`. Only the windows whose
 * maxima reach their floors are read. Neither function may be collective. It ends with a barrier.
 */
template <class Floor, class Visit>
COLLECTIVE INLINE void visit_above(const view &row, Floor floor_of, Visit visit) {
  constexpr uint32_t CHUNKS = WINDOW / CHUNK;
  const float *const maxima = in_global(row.maxima);
  const uint32_t dense = row.window_count, limit = dense + row.listed_count;
  const int32_t origin = row.origin;
  const reader from = reader_of(row);
  uint32_t first = 0, done = 0;
  do {
    const uint32_t end = smaller(first + WINDOW_BATCH, limit);
    ROLLED for (uint32_t window = first + threadIdx.x; window < end; window += AHEAD * THREADS) {
      for_windows(maxima, window, end, floor_of, [&](uint32_t ahead, float max, float floor) {
        if (max >= floor)
          shared.windows[take_next(&shared.window_count) - done] =
              (uint16_t)(window - first + ahead * THREADS);
      });
    }
    __syncthreads();
    const uint32_t count = shared.window_count - done;
    ROLLED for (uint32_t i = threadIdx.x; i < count * CHUNKS; i += THREADS) {
      const uint32_t window = first + shared.windows[i / CHUNKS],
                     index = window * CHUNKS + i % CHUNKS;
      /* No chunk of a listed token's window is in the dense part. Its first thread takes the token.
       */
      const bool is_listed = window >= dense && i % CHUNKS == 0;
      uint32_t token = index * CHUNK + origin;
      if (is_listed) token = in_global(row.listed_tokens)[window - dense];
      uint32_t passed = passing_in_chunk(from, index, floor_of(window, 0, true)) | is_listed;
      /* Registers have no index, so the few that pass are read again, from the cache. */
      for (; passed; passed &= passed - 1) {
        const uint32_t member = __ffs(passed) - 1;
        visit(token + member, is_listed
                                  ? maxima[window]
                                  : load_aligned(from.logits, from.dtype, index * CHUNK + member));
      }
    }
    __syncthreads();
    done += count;
  } while ((first += WINDOW_BATCH) < limit);
}

template <class Visit>
INLINE void visit_listed(const ranking &of, Visit visit) {
  const view &row = of.row();
  ROLLED for (uint32_t i = threadIdx.x; i < row.listed_count; i += THREADS) {
    const uint64_t key = key_of(listed_logits(row)[i], in_global(row.listed_tokens)[i]);
    if (of.kept.has(key)) visit(key);
  }
}

/* Some thread calls `visit` with the key of each kept token, in no order. It clears the shortlist,
 * and has a barrier before the first call and after the last. */
template <class Visit>
COLLECTIVE INLINE void visit_row(const ranking &of, Visit visit) {
  const view &row = of.row();
  const int32_t origin = row.origin;
  const uint32_t dense = row.window_count;
  const auto floor_of = [&](uint32_t window, uint32_t offset, bool) {
    window += offset;
    return floor_from(of.kept.low, window < dense ? (int32_t)(window * WINDOW) + origin : 0);
  };
  clear_shortlist();
  __syncthreads();
  visit_above(row, floor_of, [&](uint32_t token, float logit) {
    const uint64_t key = key_of(usable(row, logit), token);
    if (of.kept.has(key)) visit(key);
  });
}

/* ---- Masses ---- */

INLINE uint64_t mass_of(float weight) { return __float2ull_rn(weight); }

/* For one thread. A weight of e^-35 is about 2^-50 of the unit, which has 40 fractional bits. */
INLINE void write_temperature(row_index which, float max, float temperature) {
  shared.rows[which].scale = tb_scale_of(max, temperature);
  shared.rows[which].mass_floor = fmaxf(-__fmaf_rd(35, temperature, -max), -FLT_MAX);
}

/* From now on the row's masses are those at this temperature, and `max` has the unit's. */
COLLECTIVE INLINE void set_temperature(row_index which, float max, float temperature) {
  __syncthreads();
  if (!threadIdx.x) write_temperature(which, max, temperature);
  __syncthreads();
}

/* What a token counts for. */
enum weighing : uint32_t { BY_COUNT, BY_MASS };

INLINE uint64_t weight_of(const ranking &of, weighing by, uint64_t key) {
  return by == BY_MASS ? mass_of(tb_weight(logit_of(key), &of.state().scale)) : 1;
}

/* A token's weight, or 0 if it is not kept. */
INLINE float weight_at(row_index which, const summand &of, uint32_t token) {
  const float logit = logit_at(which, token);
  return of.kept.has(key_of(logit, token)) ? tb_weight(logit, &of.scale) : 0;
}

#endif
