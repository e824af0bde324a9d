/* The inner loop of an exact sum over a row's dense part: a warp adds up one span. The totals are
 * integers, so it does not matter which block does which span. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_SPANS_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_SPANS_CUH

#include "core/cuda/kernel/ranking.cuh"

static_assert(SPAN == 2 * WARP * CHUNK, "a lane has two chunks of a span");

/* Adds weights of at most 2^41, each rounded as mass_of does. Converting to 64 bits is slow on most
 * GPUs. So one addition rounds a weight to a multiple of 2^20, another rounds what that left to an
 * integer, and both leave their integers in the low bits of a float. */
struct mass_sum {
  static constexpr float HIGH = 0x1.8p43F, LOW = 0x1.8p23F;
  uint32_t high, low;

  __device__ void add(float weight) {
    const float rounded = weight + HIGH;
    high += lanes_to_bits(rounded);
    low += lanes_to_bits(weight + (HIGH + LOW - rounded));
  }

  /* In addition to the span's terms. */
  __device__ void add_mass(uint64_t mass) {
    high += (uint32_t)(mass >> 20);
    low += (uint32_t)mass & 0xfffff;
  }

  /* Of a span's worth, which cannot overflow either half once the constants' own bits are gone. */
  __device__ uint64_t across_warp() const {
    return ((uint64_t)(warp_add(high) - SPAN * lanes_to_bits(HIGH)) << 20) +
           (uint64_t)(int64_t)(int32_t)(warp_add(low) - SPAN * lanes_to_bits(LOW));
  }
};

/* Eight tokens in a row. Those whose logits reach `floor` are kept. */
struct kept_run {
  float logits[CHUNK], floor;

  /* `value`, or 0 if the token is not kept. The value is worked out either way, as that is quicker
   * than a branch. */
  __device__ float if_kept(uint32_t i, float value) const {
    return select_without_branch(logits[i] >= floor, value, 0);
  }
};

/* Of a run that starts at token `first`, has its logits as given, and a bit in `open` for each that
 * is in the dense part. In most runs the floor settles all. In the others, what it would let
 * through wrongly becomes -inf: closed tokens, any above the interval, and those that tie with its
 * last. */
INLINE void keep_in(kept_run &run, uint32_t open, int32_t first, const summand &of) {
  run.floor = open ? floor_from(of.kept.low, first) : INFINITY;
  const auto ends_here = [&](uint64_t key) { return token_of(key) - (uint32_t)first < CHUNK; };
  if (open == 0xff && !of.has_higher && !ends_here(of.kept.low)) return;
  if (RARELY(ends_here(of.kept.low) || ends_here(of.kept.high + 1))) {
    TB_UNROLLED for (int32_t i = 0; i < (int32_t)CHUNK; i++) {
      const bool is_kept = run.logits[i] >= floor_from(of.kept.low, first + i) &&
                           run.logits[i] < floor_from(of.kept.high + 1, first + i);
      open &= ~((uint32_t)!is_kept << i);
    }
  }
  const float ceiling = floor_from(of.kept.high + 1, first + (int32_t)CHUNK);
  TB_UNROLLED for (uint32_t i = 0; i < CHUNK; i++) {
    run.logits[i] = open >> i & 1 && run.logits[i] < ceiling ? run.logits[i] : -INFINITY;
  }
}

INLINE kept_run run_of(const reader &from, const chunk &loaded, int32_t first, const summand &of) {
  kept_run run;
  decode(from.dtype, loaded, run.logits);
  keep_in(run, loaded.open, first, of);
  return run;
}

/* Writes the totals of the spans from `first` up to `limit`, for the sum in shared memory.
 * `add_terms` is given a chunk, its first token and a mass_sum, to which it adds a term for each
 * position. */
template <class Total = mass_sum, class AddTerms>
INLINE void for_spans(uint32_t first, uint32_t limit, uint64_t *totals, AddTerms add_terms) {
  const view &row = view_of(shared.sum.which);
  const reader from = reader_of(row);
  const int32_t origin = row.origin;
  ROLLED for (uint32_t span = first + warp(); span < limit; span += WARPS) {
    Total total = {};
    uint32_t index = span * (SPAN / CHUNK) + lane();
    ROLLED for (uint32_t turn = 0; turn < 2; turn++, index += WARP) {
      add_terms(from, load_chunk(from, index), (int32_t)(index * CHUNK) + origin, total);
    }
    const uint64_t span_total = total.across_warp();
    if (!lane()) in_global(totals)[span] = span_total;
  }
}

/* Every kept token must be within the range of tb_weight_in_range. */
OUTLINED void total_masses(uint32_t first, uint32_t limit, uint64_t *totals) {
  const summand of = shared.sum.summands[0];
  for_spans(first, limit, totals,
            [&](const reader &from, const chunk &loaded, int32_t token, mass_sum &total) {
              const kept_run run = run_of(from, loaded, token, of);
              TB_UNROLLED for (uint32_t i = 0; i < CHUNK; i++) {
                total.add(run.if_kept(i, tb_weight_in_range(run.logits[i], &of.scale)));
              }
            });
}

OUTLINED void total_ones(uint32_t first, uint32_t limit, uint64_t *totals) {
  const summand of = shared.sum.summands[0];
  for_spans(first, limit, totals,
            [&](const reader &from, const chunk &loaded, int32_t token, mass_sum &total) {
              const kept_run run = run_of(from, loaded, token, of);
              TB_UNROLLED for (uint32_t i = 0; i < CHUNK; i++) total.add(run.if_kept(i, 1));
            });
}

/* ---- Moments ---- */

/* An entropy term is that of a token within the range of tb_weight_in_range. */
INLINE float moment_term(sum_kind kind, float logit, const tb_scale &scale) {
  if (kind == SUM_OF_ENTROPY_TERMS)
    return tb_entropy_term(tb_weight_in_range(logit, &scale), tb_gap(logit, &scale), &scale);
  const float depth = tb_depth(logit, &scale);
  return kind == SUM_OF_DEPTHS ? depth : depth * depth;
}

/* Its total is greater the lower the logit, and 0 for none. */
struct lowest_logit {
  uint32_t inverted;
  __device__ uint64_t across_warp() const { return warp_max(inverted); }
};

OUTLINED void total_moments(uint32_t first, uint32_t limit, uint64_t *totals) {
  const summand of = shared.sum.summands[0];
  const sum_kind kind = shared.sum.kind;
  if (kind == LOWEST_LOGIT)
    return for_spans<lowest_logit>(
        first, limit, totals,
        [&](const reader &from, const chunk &loaded, int32_t token, lowest_logit &total) {
          const kept_run run = run_of(from, loaded, token, of);
          TB_UNROLLED for (uint32_t i = 0; i < CHUNK; i++) {
            if (run.logits[i] >= run.floor)
              total.inverted = larger(total.inverted, ~tb_ordered(run.logits[i]));
          }
        });
  for_spans(first, limit, totals,
            [&](const reader &from, const chunk &loaded, int32_t token, mass_sum &total) {
              const kept_run run = run_of(from, loaded, token, of);
              TB_UNROLLED for (uint32_t i = 0; i < CHUNK; i++) {
                total.add(run.if_kept(i, moment_term(kind, run.logits[i], of.scale)));
              }
            });
}

/* ---- Residuals ---- */

OUTLINED uint64_t residual_at(uint32_t token, float logit) {
  const row_sum &sum = shared.sum;
  const summand &target = sum.summands[0];
  const float weight = target.kept.has(key_of(logit, token)) ? tb_weight(logit, &target.scale) : 0;
  if (weight == 0) return 0;
  return mass_of(
      tb_residual(weight, weight_at(SECOND_ROW, sum.summands[1], token), &sum.residual_scale));
}

/* Loads the second row's logits of the tokens from `first` on, and returns a bit for each that is
 * in its dense part. Its chunks are the first row's only if the two are aligned alike. */
INLINE uint32_t load_proposed(const reader &from, uint32_t position, kept_run &run) {
  const uint32_t index = position / CHUNK;
  const chunk loaded = load_chunk(from, index);
  decode(from.dtype, loaded, run.logits);
  if (position % CHUNK == 0) return loaded.open;
  if (!from.has(index) || !from.has(index + 1)) return 0;
  kept_run next;
  const chunk after = load_chunk(from, index + 1);
  decode(from.dtype, after, next.logits);
  TB_UNROLLED for (uint32_t step = CHUNK / 2; step; step /= 2) {
    if (!(position & step)) continue;
    TB_UNROLLED for (uint32_t i = 0; i < 2 * CHUNK - step; i++) {
      const uint32_t later = i + step;
      (i < CHUNK ? run.logits[i] : next.logits[i - CHUNK]) =
          later < CHUNK ? run.logits[later] : next.logits[later - CHUNK];
    }
  }
  return (loaded.open | after.open << CHUNK) >> position % CHUNK & 0xff;
}

/* Every kept token of the target must be within the range of tb_weight_in_range. The few that are
 * in only the target's dense part go one by one. */
OUTLINED void total_residuals(uint32_t first, uint32_t limit, uint64_t *totals) {
  const row_sum &sum = shared.sum;
  for_spans(
      first, limit, totals,
      [&](const reader &from, const chunk &loaded, int32_t token, mass_sum &total) {
        const view &second = view_of(SECOND_ROW);
        kept_run proposed;
        const uint32_t open =
            load_proposed(reader_of(second), position_of(second, (uint32_t)token), proposed);
        keep_in(proposed, open, token, sum.summands[1]);
        const tb_scale scales[2] = {sum.summands[0].scale, sum.summands[1].scale};
        float weights[CHUNK];
        TB_UNROLLED for (uint32_t i = 0; i < CHUNK; i++) {
          const float gap = tb_gap(proposed.logits[i], &scales[1]);
          weights[i] = select_without_branch(
              tb_has_weight(gap, &scales[1]) && proposed.logits[i] >= proposed.floor,
              tb_weight_of(tb_exponent_of(gap, &scales[1])), 0);
        }
        const kept_run target =
            run_of(from, {loaded.first, loaded.second, loaded.open & open}, token, sum.summands[0]);
        const tb_residual_scale residual_scale = sum.residual_scale;
        TB_UNROLLED for (uint32_t i = 0; i < CHUNK; i++) {
          total.add(tb_residual(target.if_kept(i, tb_weight_in_range(target.logits[i], &scales[0])),
                                weights[i], &residual_scale));
        }
        for (uint32_t left = loaded.open & ~open; RARELY(left); left &= left - 1) {
          const uint32_t one = (uint32_t)token + __ffs(left) - 1;
          total.add_mass(residual_at(one, logit_at(OWN_ROW, one)));
        }
      });
}

#endif
