/* The tokens of a scanned view that a cut keeps, and the one way to go through them: only the
 * groups whose first token passes are read again. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_RANKING_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_RANKING_CUH

#include "core/cuda/kernel/view.cuh"

struct ranking {
  const tb_cuda_view *view;
  uint64_t top, cut;
  /* Each thread has another token here, or none. They are the best of the threads' shares of the
   * row; or, if the ranking is short, they include every kept token. */
  uint64_t own;
  bool is_short;
};

/* Keeps all that is finite. */
COLLECTIVE OUTLINED ranking ranking_of(const tb_cuda_view *view) {
  uint64_t own = 0;
  for (uint32_t i = first_group(*view) + threadIdx.x; i < view->group_limit; i += THREADS)
    own = larger(own, view->group_keys[i]);
  for (uint32_t i = threadIdx.x; i < view->listed_count; i += THREADS)
    own = larger(own, view->listed[i]);
  return {view, block_max(own), cut_of_finite(), own,
          !view->group_limit && view->listed_count <= SHORTLIST};
}

INLINE ranking raised(ranking of, uint64_t cut) {
  of.cut = larger(of.cut, cut);
  return of;
}

template <class Opens>
COLLECTIVE INLINE uint32_t list_groups(const ranking &of, uint32_t first, Opens opens) {
  const uint64_t *group_keys = of.view->group_keys;
  const uint32_t group_limit = of.view->group_limit;
  uint64_t keys[TILE / THREADS];
  TB_UNROLLED for (uint32_t i = 0; i < TILE / THREADS; i++) {
    const uint32_t group = first + i * THREADS + threadIdx.x;
    keys[i] = group < group_limit ? group_keys[group] : 0;
  }
  if (!threadIdx.x) shared().group_count = 0;
  __syncthreads();
  TB_UNROLLED for (uint32_t i = 0; i < TILE / THREADS; i++) {
    if (keys[i] >= of.cut && opens(keys[i]))
      shared().groups[atomicAdd(&shared().group_count, 1U)] = first + i * THREADS + threadIdx.x;
  }
  __syncthreads();
  return shared().group_count;
}

/* Some thread calls `visit` with the key of each kept token, in no order. It may leave out a group
 * if `opens` refuses the key of its first token. Neither may be collective. */
template <class Opens, class Visit>
COLLECTIVE INLINE void visit_some(const ranking &of, Opens opens, Visit visit) {
  if (of.is_short) {
    if (of.own >= of.cut) visit(of.own);
    return;
  }
  const tb_cuda_view &view = *of.view;
  for (uint32_t i = threadIdx.x; i < view.listed_count; i += THREADS)
    if (view.listed[i] >= of.cut) visit(view.listed[i]);
  const reader from = reader_of(view);
  for (uint32_t first = first_group(view); first < view.group_limit; first += TILE) {
    const uint32_t chunks = list_groups(of, first, opens) * CHUNKS;
    for (uint32_t i = threadIdx.x; i < chunks; i += THREADS) {
      const uint32_t column = shared().groups[i / CHUNKS] * GROUP + i % CHUNKS * CHUNK;
      float logits[CHUNK];
      decode(from, load_chunk(from, column), logits);
      TB_UNROLLED for (uint32_t member = 0; member < CHUNK; member++) {
        const uint64_t key = key_of(logits[member], column + member);
        if (key >= of.cut) visit(key);
      }
    }
    __syncthreads();
  }
}

template <class Visit>
COLLECTIVE INLINE void visit_all(const ranking &of, Visit visit) {
  visit_some(of, [](uint64_t) { return true; }, visit);
}

/* ---- Sums ---- */

INLINE uint64_t mass_of(float weight) { return __float2ull_rn(weight); }

/* What a token counts for: its mass on a scale, or 1. */
struct weighing {
  bool by_mass;
  tb_scale scale;
  __device__ uint64_t operator()(uint64_t key) const {
    return by_mass ? mass_of(tb_weight(logit_of(key), &scale)) : 1;
  }
};

INLINE weighing by_count() { return {}; }

INLINE weighing by_mass(const ranking &of, float temperature) {
  return {true, tb_scale_of(logit_of(of.top), temperature)};
}

COLLECTIVE OUTLINED uint64_t total_of(const ranking of, const weighing weigh) {
  uint64_t sum = 0;
  visit_all(of, [&](uint64_t key) { sum += weigh(key); });
  return block_sum(sum);
}

/* A token's weight, or 0 if it is not kept. */
INLINE float weight_at(const ranking &of, const tb_scale &scale, uint32_t token) {
  const float logit = logit_at(*of.view, token);
  return key_of(logit, token) >= of.cut ? tb_weight(logit, &scale) : 0;
}

#endif
