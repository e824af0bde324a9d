/* Forbids, biases and penalises. A filter closes the positions that it touches, so that the scan
 * skips them, and lists those that are not forbidden with their new logits. A block closes only the
 * positions of its own slice. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_FILTER_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_FILTER_CUH

#include "core/cuda/kernel/noise.cuh"

INLINE void list_logit(const tb_cuda_task &task, const view &row, uint32_t index, uint32_t token,
                       float logit) {
  listed_logits(row)[index] = logit;
  if (RARELY(row.noise_bounds))
    in_global(row.noise_bounds)[row.window_count + index] =
        noise_bound_of_token(&task.noise, token);
}

INLINE void list_token(const tb_cuda_task &task, const view &row, uint32_t index, uint32_t token,
                       float logit) {
  in_global(row.listed_tokens)[index] = token;
  list_logit(task, row, index, token, logit);
}

/* ---- Forbidding ---- */

/* A word's bits from `token` on, where the word starts at token `first`. */
INLINE uint32_t bits_from(int32_t token, int32_t first) {
  if (token <= first) return ~0U;
  return token < first + 32 ? ~0U << (token - first) : 0;
}

/* These two give a bit for each of the 32 tokens from `first` on, which may be below 0. */
OUTLINED uint32_t listed_as_allowed(row_index which, int32_t first) {
  const tb_cuda_filter &filter = view_of(which).filter;
  const uint32_t start = (uint32_t)larger(first, 0);
  uint32_t bits = filter.has_allowed ? 0 : ~0U;
  for (uint32_t i = first_from(filter.allowed, filter.allowed_count, start);
       i < filter.allowed_count && filter.allowed[i] < first + 32; i++)
    bits |= 1U << (filter.allowed[i] - first);
  for (uint32_t i = first_from(filter.banned, filter.banned_count, start);
       i < filter.banned_count && filter.banned[i].begin < first + 32; i++)
    bits &= ~bits_from(filter.banned[i].begin, first) | bits_from(filter.banned[i].end, first);
  return bits;
}

INLINE uint32_t masked_as_allowed(const tb_cuda_filter &filter, int32_t first) {
  const uint32_t word = (uint32_t)(first >> 5);
  const uint32_t low = word < filter.mask_words ? (uint32_t)__ldg(filter.mask + word) : 0;
  const uint32_t high =
      first % 32 && word + 1 < filter.mask_words ? (uint32_t)__ldg(filter.mask + (word + 1)) : 0;
  return __funnelshift_r(low, high, (uint32_t)first);
}

/* Tells whether the position was open until now. */
INLINE bool close(uint32_t *open, uint32_t position) {
  const uint32_t bit = 1U << position % 32;
  return atomicAnd(&in_global(open)[position / 32], ~bit) & bit;
}

/* A block lists the overlays' entries from this one on, every so many, with its last warps first.
 */
INLINE uint32_t first_entry(slice own) {
  return (from_last() / WARP << own.bits | own.index) * WARP + lane();
}

/* Starts the loads that would otherwise come one after another, from memory: the longer overlay's
 * tokens, the operands of the entry that this thread lists first, and its warp's first tile. */
INLINE void prefetch_for_filter(const view &row, slice own) {
  const tb_cuda_overlay base = row.filter.overlays[1];
  if (threadIdx.x * 8 < base.count) prefetch(base.tokens + threadIdx.x * 8);
  const uint32_t index = first_entry(own) - row.filter.overlays[0].count;
  if (index < base.count && lane() % 4) prefetch(base.tokens + lane() % 4 * base.count + index);
  const reader from = reader_of(row);
  TB_UNROLLED for (uint32_t i = 0; i < TILE / CHUNK; i += WARP) {
    const uint32_t chunk_index = own.first_tile() * (TILE / CHUNK) + i + lane();
    if (from.has(chunk_index))
      prefetch(
          reinterpret_cast<const void *>(from.logits + chunk_index * CHUNK * width_of(from.dtype)));
  }
}

/* Closes what is forbidden, and the overlays' tokens too unless the row is sparse. */
COLLECTIVE INLINE void close_positions(row_index which, slice own) {
  constexpr uint32_t AT_ONCE = 4;
  const view &row = view_of(which);
  const tb_cuda_filter &filter = row.filter;
  uint32_t *const open = row.open;
  const uint32_t end = row.end, origin = (uint32_t)row.origin;
  if (!row.is_sparse) prefetch_for_filter(row, own);
  /* A tile has a word of bits for each lane. */
  ROLLED for (uint32_t tile = own.first_tile(); tile * TILE < end; tile += own.tile_stride()) {
    const uint32_t word = tile * WARP + lane();
    const int32_t first = (int32_t)(word * 32 + origin);
    uint32_t bits = filter.has_mask ? masked_as_allowed(filter, first) : ~0U;
    if (RARELY(filter.has_allowed || filter.banned_count)) bits &= listed_as_allowed(which, first);
    in_global(open)[word] = bits;
  }
  __syncthreads();
  /* The three lists, one after another. */
  const uint32_t base = row.is_sparse ? 0 : filter.overlays[1].count;
  const uint32_t changed = base + (row.is_sparse ? 0 : filter.overlays[0].count);
  const uint32_t count = changed + filter.forbidden_count;
  const auto close_own = [&](uint32_t token) {
    if (token - origin < end && own.has(token - origin)) close(open, token - origin);
  };
  if (base + from_last() < count) {
    ROLLED for (uint32_t i = base + from_last(); i < count; i += THREADS) {
      close_own(*in_global(i < changed ? filter.overlays[0].tokens + (i - base)
                                       : filter.forbidden + (i - changed)));
    }
  }
  const int32_t *const tokens = in_global(filter.overlays[1].tokens);
  ROLLED for (uint32_t first = threadIdx.x; first < base; first += AT_ONCE * THREADS) {
    int32_t ahead[AT_ONCE];
    TB_UNROLLED for (uint32_t i = 0; i < AT_ONCE; i++) {
      ahead[i] = tokens[smaller(first + i * THREADS, base - 1)];
    }
    TB_UNROLLED for (uint32_t i = 0; i < AT_ONCE; i++) close_own((uint32_t)ahead[i]);
  }
  __syncthreads();
}

/* By anything but the mask. */
OUTLINED bool is_forbidden(row_index which, uint32_t token) {
  const tb_cuda_filter &filter = view_of(which).filter;
  uint32_t index;
  return !(listed_as_allowed(which, (int32_t)token) & 1) ||
         find(filter.forbidden, filter.forbidden_count, token, index);
}

/* Runs the stop test of the task in shared memory, in the second view's room. Each of the task's
 * blocks comes to the same answer. */
COLLECTIVE OUTLINED void allow_stops_if_alone() {
  const tb_cuda_stop_test &test = *in_global(shared.task.view.stop_test);
  const tb_cuda_filter &whole = shared.second_view.filter;
  copy_words(&shared.second_view.filter, &test.whole);
  __syncthreads();
  const int32_t limit = (int32_t)test.vocab_size;
  bool has_other = false;
  ROLLED for (int32_t first = 32 * threadIdx.x; first < limit && !has_other;
              first += 32 * THREADS) {
    uint32_t bits = masked_as_allowed(whole, first) & ~bits_from(limit, first);
    if (bits) bits &= listed_as_allowed(SECOND_ROW, first);
    for (uint32_t index; bits && !has_other; bits &= bits - 1)
      has_other = !find(whole.forbidden, whole.forbidden_count, first + __ffs(bits) - 1, index);
  }
  if (!__syncthreads_or(has_other) && !threadIdx.x) {
    shared.task.view.filter.forbidden = test.others;
    shared.task.view.filter.forbidden_count = test.other_count;
  }
  __syncthreads();
}

/* ---- Biases and penalties ---- */

struct operands {
  float bias, seen, counted, deduction;
};

INLINE operands operands_at(const tb_cuda_overlay &overlay, uint32_t index) {
  const float *biases = in_global(reinterpret_cast<const float *>(overlay.tokens)) + overlay.count;
  return {biases[index], biases[overlay.count + index], biases[2 * overlay.count + index],
          overlay.has_deductions ? biases[3 * overlay.count + index] : 0};
}

/* Counts the device's drafts in, and adjusts the logit. */
INLINE float adjusted(const view &row, uint32_t token, float logit, operands of) {
  ROLLED for (uint32_t i = row.filter.first_draft; i < row.filter.draft_limit; i++) {
    const float times = (uint32_t)shared.device_drafts.tokens[i] == token;
    of = {of.bias, of.seen + times, of.counted + times, of.deduction};
  }
  const float penalised = tb_adjust(logit, of.bias, of.seen, of.counted, &row.filter.penalties);
  return usable(row, tb_deduct(penalised, of.deduction));
}

/* The entries are dealt out to the task's blocks whichever slices their tokens are in. So an entry
 * cannot ask the open bits whether it counts. */
INLINE void list_overlays(row_index which, slice own) {
  const view &row = view_of(which);
  const tb_cuda_filter &filter = row.filter;
  const uint32_t changes = filter.overlays[0].count, count = changes + filter.overlays[1].count;
  ROLLED for (uint32_t i = first_entry(own); i < count; i += THREADS << own.bits) {
    const bool is_base = i >= changes;
    const tb_cuda_overlay overlay = filter.overlays[is_base];
    const uint32_t index = is_base ? i - changes : i;
    const uint32_t token = (uint32_t)in_global(overlay.tokens)[index];
    const operands of = operands_at(overlay, index);
    const bool is_in_row = position_of(row, token) - row.begin < row.end - row.begin;
    const float given = load_logit(row, is_in_row ? position_of(row, token) : row.begin);
    uint32_t word = filter.has_mask ? 0 : ~0U, place;
    if (token / 32 < filter.mask_words) word = (uint32_t)__ldg(filter.mask + token / 32);
    bool counts = is_in_row && !(is_base && find(filter.overlays[0].tokens, changes, token, place));
    if (RARELY(filter.has_allowed || filter.banned_count || filter.forbidden_count))
      counts = counts && !is_forbidden(which, token);
    const float logit = adjusted(row, token, given, of);
    list_token(shared.task, row, i, token, counts && word >> token % 32 & 1 ? logit : -INFINITY);
  }
}

/* Lists the device's drafts that are still open, each once. The first slice lists any that the row
 * lacks. */
COLLECTIVE OUTLINED void list_drafts(row_index which, slice own) {
  const view &row = view_of(which);
  const tb_cuda_filter &filter = row.filter;
  if (threadIdx.x < draft_count_of(row)) {
    const uint32_t token = (uint32_t)shared.device_drafts.tokens[filter.first_draft + threadIdx.x];
    const bool is_in_row = position_of(row, token) - row.begin < row.end - row.begin;
    const uint32_t position = is_in_row ? position_of(row, token) : row.begin;
    if (own.has(position)) {
      const bool counts = is_in_row && close(row.open, position);
      const float logit = adjusted(row, token, load_logit(row, position), {});
      list_token(shared.task, row,
                 filter.overlays[0].count + filter.overlays[1].count + threadIdx.x, token,
                 counts ? logit : -INFINITY);
    }
  }
  __syncthreads();
}

/* ---- What is listed whatever the filter ---- */

OUTLINED void list_sparse(row_index which, slice own) {
  const view &row = view_of(which);
  ROLLED for (uint32_t i = threadIdx.x; i < row.listed_count; i += THREADS) {
    const uint32_t token = row.listed_tokens[i];
    if (!own.has(token)) continue;
    operands found = {};
    ROLLED for (uint32_t layer = 2, index; layer--;) {
      const tb_cuda_overlay &overlay = row.filter.overlays[layer];
      if (find(overlay.tokens, overlay.count, token, index)) found = operands_at(overlay, index);
    }
    const float given = load_logit(row, i), logit = adjusted(row, token, given, found);
    /* An adjustment by zeros would still lose the sign of a zero. */
    list_logit(shared.task, row, i, token,
               !is_open(row, token) ? -INFINITY
               : logit == given     ? given
                                    : logit);
  }
}

/* Thread i takes the ith, and every 512th from there. */
INLINE void list_ragged_ends(const tb_cuda_task &task, const view &row, slice own,
                             uint32_t thread) {
  const uint32_t count = ragged_count_of(row);
  ROLLED for (uint32_t i = thread; i < count; i += THREADS) {
    const uint32_t position = ragged_position(row, i);
    if (!own.has(position)) continue;
    const float logit = usable(row, load_logit(row, position));
    list_token(task, row, row.listed_count - count + i, token_at(row, position),
               is_open(row, position) ? logit : -INFINITY);
  }
}

#endif
