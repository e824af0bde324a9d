/* The one pass over a row, a slice to a block: forbids, biases and penalises, and sums up each
 * group. A block writes only what belongs to the tokens of its slice. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_SCAN_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_SCAN_CUH

#include "core/cuda/kernel/view.cuh"

/* Whole groups, but for the row's last. */
struct slice {
  uint32_t begin, end;
  __device__ bool has(uint32_t token) const { return token >= begin && token < end; }
};

/* ---- Forbid, bias, penalise ---- */

INLINE uint32_t allowed_bits(const tb_cuda_view &view, uint32_t word) {
  const uint32_t first = word * 32;
  uint32_t bits = ~0U;
  if (view.has_allowed) {
    bits = 0;
    for (uint32_t i = first_from(view.allowed, view.allowed_count, first);
         i < view.allowed_count && id_of(view.allowed[i]) < first + 32; i++)
      bits |= 1U << id_of(view.allowed[i]) % 32;
  }
  for (uint32_t i = first_from(view.banned, view.banned_count, first);
       i < view.banned_count && (uint32_t)view.banned[i].begin < first + 32; i++)
    bits &= ~bits_from(view.banned[i].begin, first) | bits_from(view.banned[i].end, first);
  if (view.has_mask) bits &= word < view.mask_words ? (uint32_t)view.mask[word] : 0;
  return bits;
}

/* Tells whether the token was open until now. */
INLINE bool close_token(const tb_cuda_view &view, uint32_t token) {
  const uint32_t bit = 1U << token % 32;
  return atomicAnd(&view.open[token / 32], ~bit) & bit;
}

COLLECTIVE INLINE void mark_open(const tb_cuda_view &view, slice own) {
  for (uint32_t word = own.begin / 32 + threadIdx.x; word * 32 < own.end; word += THREADS)
    view.open[word] = allowed_bits(view, word);
  __syncthreads();
  if (!view.forbidden_count) return;
  for (uint32_t i = threadIdx.x; i < view.forbidden_count; i += THREADS)
    if (own.has(view.forbidden[i])) close_token(view, view.forbidden[i]);
  __syncthreads();
}

INLINE float adjust(const tb_cuda_view &view, const tb_cuda_entry &entry, float logit) {
  return tb_adjust(logit, entry.bias, entry.seen, entry.counted, &view.penalties);
}

/* Moves the entries' tokens from the dense part to the list. One that is closed already, being
 * forbidden or listed before, is -inf there. So is one that the row lacks. */
COLLECTIVE INLINE void list_entries(const tb_cuda_view &view, slice own,
                                    const tb_cuda_entry *entries, uint32_t count, uint64_t *keys) {
  if (!count) return;
  for (uint32_t i = threadIdx.x; i < count; i += THREADS) {
    const uint32_t token = id_of(entries[i]);
    const uint32_t column = larger(view.first_token, smaller(token, view.token_limit - 1));
    if (!own.has(column)) continue;
    const float logit = usable(adjust(view, entries[i], load_logit(view, column)), view.unusable);
    keys[i] = key_of(token == column && close_token(view, token) ? logit : -INFINITY, token);
  }
  __syncthreads();
}

INLINE void list_sparse(const tb_cuda_view &view, slice own) {
  for (uint32_t i = threadIdx.x; i < view.listed_count; i += THREADS) {
    const uint32_t token = id_of(view.ids[i]);
    if (!own.has(token)) continue;
    float logit = load_logit(view, i);
    uint32_t index;
    if (find(view.changes, view.change_count, token, index))
      logit = adjust(view, view.changes[index], logit);
    else if (find(view.base, view.base_count, token, index))
      logit = adjust(view, view.base[index], logit);
    view.listed[i] = key_of(is_open(view, token) ? usable(logit, view.unusable) : -INFINITY, token);
  }
}

/* ---- Sum up the groups ---- */

/* A member's clock is no less than its leader's, but tb_log_clock, good to 3e-7 of at most 27.1,
 * is not quite monotone. */
constexpr float CLOCK_SLACK = 1e-4F;

INLINE void bound_clocks(const tb_cuda_view &view, slice own) {
  for (uint32_t group = own.begin / GROUP + threadIdx.x; group * GROUP < own.end;
       group += THREADS) {
    const uint32_t word = tb_noise_word(&view.task->noise, TB_STREAM_GROUP, group);
    view.group_clocks[group] = tb_log_clock(word, 0, true) - CLOCK_SLACK;
  }
}

struct group_outputs {
  uint64_t *keys;
  float *sums;
  float rate;
};

/* Eight neighbouring lanes hold a group. The whole warp must call it. */
INLINE void sum_up_chunk(const reader &from, const chunk &loaded, uint32_t column,
                         const group_outputs &to) {
  float logits[CHUNK];
  decode(from, loaded, logits);
  float own = logits[0], sum = 0;
  TB_UNROLLED for (uint32_t i = 1; i < CHUNK; i++) own = fmaxf(own, logits[i]);
  const float max = across_lanes(own, CHUNKS, take_larger());
  if (to.sums) {
    TB_UNROLLED for (uint32_t i = 0; i < CHUNK; i++) sum += exp2f((logits[i] - max) * to.rate);
    sum = across_lanes(sum, CHUNKS, take_sum());
  }
  const uint32_t place = lane() % CHUNKS;
  const uint32_t holders = __ballot_sync(ALL_LANES, own == max) >> (lane() - place);
  if (own != max || holders & ((1U << place) - 1) || column >= from.limit) return;
  uint32_t member = CHUNK - 1;
  TB_UNROLLED for (uint32_t i = CHUNK - 1; i--;) member = logits[i] == max ? i : member;
  to.keys[column / GROUP] = key_of(max, column + member);
  if (to.sums) to.sums[column / GROUP] = sum;
}

INLINE void sum_up_groups(const tb_cuda_view &view, slice own) {
  /* 32 KB in flight for each block of 16-bit logits covers the latency of device memory. */
  constexpr uint32_t AHEAD = 4, STRIDE = THREADS * CHUNK;
  reader from = reader_of(view);
  from.limit = own.end;
  const group_outputs to = {view.group_keys, view.group_sums, view.estimate_rate};
  const uint32_t offset = lane() * CHUNK;
  for (uint32_t start = own.begin + threadIdx.x * CHUNK - offset; start < own.end;
       start += AHEAD * STRIDE) {
    chunk loaded[AHEAD];
    TB_UNROLLED for (uint32_t i = 0; i < AHEAD; i++) loaded[i] =
        load_chunk(from, start + i * STRIDE + offset);
    TB_UNROLLED for (uint32_t i = 0; i < AHEAD; i++) {
      if (start + i * STRIDE < own.end)
        sum_up_chunk(from, loaded[i], start + i * STRIDE + offset, to);
    }
  }
}

COLLECTIVE OUTLINED void scan(const tb_cuda_view &view, uint32_t index, uint32_t slices) {
  const uint32_t origin = first_group(view) * GROUP;
  const uint32_t length = ((view.token_limit - origin - 1) / GROUP / slices + 1) * GROUP;
  const slice own = {origin + index * length,
                     smaller(origin + (index + 1) * length, view.token_limit)};
  if (own.begin >= own.end) return;
  if (view.open) mark_open(view, own);
  if (view.ids) return list_sparse(view, own);
  list_entries(view, own, view.changes, view.change_count, view.listed);
  list_entries(view, own, view.base, view.base_count, view.listed + view.change_count);
  sum_up_groups(view, own);
  if (view.group_clocks) bound_clocks(view, own);
}

#endif
