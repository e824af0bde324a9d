/* The long route: runs the chain on the row of the task in shared memory, and draws from what is
 * left. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_SAMPLE_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_SAMPLE_CUH

#include "core/cuda/kernel/chain.cuh"
#include "core/cuda/kernel/gumbel.cuh"

/* ---- Top-p without finding where it ends ---- */

/* The whole row's mass, from the scan's estimates. An exponent of at most 64 carries three
 * roundings of 2^-24 there and two in the exact weight, 1.4e-5 of a mass; rounding the lanes' sums
 * adds 8e-6, rough_exp2, the polynomial and the additions 4e-6, and rounding 2^22 masses to
 * integers 2e-6 of the total. The range allows 2^-14, which is 6e-5. */
COLLECTIVE INLINE mass_range estimate_total(const ranking &of) {
  const view &row = of.row();
  const tb_scale scale = {1, -of.max(), shared.task.top_p_rate};
  uint64_t sum = 0;
  const uint32_t tiles = row.window_count / (TILE / WINDOW);
  ROLLED for (uint32_t i = threadIdx.x; i < tiles + row.listed_count; i += THREADS) {
    const tb_cuda_estimate part = i < tiles ? in_global(row.estimates)[i]
                                            : tb_cuda_estimate{listed_logits(row)[i - tiles], 1};
    if (part.mass > 0) sum += mass_of(tb_weight(part.max, &scale) * part.mass);
  }
  const uint64_t total = block_sum(sum);
  return {total - (total >> 14), total + (total >> 14)};
}

/* Whether a token of `whole` is in its nucleus. The range of its mass is in shared memory, and this
 * may narrow it. */
COLLECTIVE INLINE bool is_in_nucleus(const ranking &whole, uint64_t key) {
  const uint64_t ahead = total_inline(cut_at_key(whole, key + 1), BY_MASS);
  const auto is_inside = [&](uint64_t total) -> bool {
    return __syncthreads_or(!threadIdx.x && ahead < tb_nucleus_mass(total, shared.task.top_p));
  };
  if (!ahead || is_inside(shared.total.low)) return true;
  if (shared.total.low == shared.total.high || !is_inside(shared.total.high)) return false;
  const uint64_t total = total_mass(whole);
  if (!threadIdx.x) shared.total = {total, total};
  return is_inside(total);
}

/* Draws first, and then asks whether the winner is in the nucleus. If it is not, nor is any token
 * behind it, so the same noise decides again among the tokens ahead of it. Top-p takes its share of
 * `whole_kept`, of which the later stages leave the tokens from `low` up. */
COLLECTIVE INLINE uint64_t gumbel_max_in_nucleus(const interval &whole_kept, uint64_t low) {
  const ranking whole = {OWN_ROW, whole_kept};
  const bool has_top_p = shared.task.top_p < 1;
  if (has_top_p) {
    if (!from_last()) write_temperature(OWN_ROW, whole.max(), shared.task.top_p_temperature);
    const mass_range total =
        whole.row().estimates ? estimate_total(whole) : mass_range{0, (uint64_t)1 << 63};
    if (!threadIdx.x) shared.total = total;
  }
  for (;;) {
    const uint64_t winner = gumbel_max_of_many({low, whole_kept.high});
    if (!has_top_p || !winner || is_in_nucleus(whole, winner)) return winner;
    low = winner + 1;
  }
}

COLLECTIVE OUTLINED uint64_t draw_before_top_p(interval whole_kept, uint64_t low) {
  return gumbel_max_in_nucleus(whole_kept, low);
}

/* ---- A task's distribution ---- */

/* The token of a key. Logits that were rewritten during the step may have left no key at all. */
INLINE int32_t token_in(const view &row, uint64_t key) {
  return (int32_t)smaller(token_of(key), token_at(row, row.end - 1));
}

struct sampled {
  int32_t status, token;
};

/* The bad token that is reported is the first. */
COLLECTIVE OUTLINED sampled refuse(ranking of) {
  if (of.kept.is_empty()) return {shared.task.if_empty, -1};
  return {TOMBOLA_BAD_LOGITS, token_in(of.row(), cut_to_count(of, 1).kept.low)};
}

/* Draws, if the task does, from its own row, which has been surveyed. Leaves the processed
 * distribution in shared.result, if the task needs that. */
COLLECTIVE OUTLINED sampled sample(float max) {
  tb_cuda_task &task = shared.task;
  if (RARELY(!(fabsf(max) < INFINITY))) return refuse(whole_row(OWN_ROW, max));
  tb_chain_state now = run_stages({whole_row(OWN_ROW, max), 1}, 0, task.last_top_p);
  const uint64_t whole_low = now.kept.kept.low;
  const bool has_top_p = task.last_top_p < task.stage_count;
  const bool draws_first = has_top_p && !task.needs_cut && !now.kept.is_held();
  if (draws_first && !threadIdx.x) {
    task.top_p = task.stages[task.last_top_p].value;
    task.top_p_temperature = now.temperature;
  }
  if (has_top_p) now = run_stages(now, task.last_top_p + draws_first, task.stage_count);
  const interval kept = now.kept.kept;
  if (!threadIdx.x) {
    shared.result.kept_low = kept.low;
    shared.result.kept_high = kept.high;
    shared.result.temperature = task.temperature = now.temperature;
  }
  __syncthreads();
  if (!task.draws) return {TOMBOLA_OK, task.draft};
  const uint64_t winner = task.is_greedy ? kept.low
                          : draws_first  ? draw_before_top_p({whole_low, kept.high}, kept.low)
                                         : gumbel_max(now.kept);
  return {TOMBOLA_OK, token_in(task.view, winner)};
}

#endif
