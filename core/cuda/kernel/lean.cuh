/* The short way to a token, for a row with a short top-k, or a greedy one. It is what the chain's
 * outline says of such a row, with the stages overlapped, since a small batch takes as long as one
 * row's chain of instructions does. One selection finds the best tokens; some warps sort and weigh
 * them while others find their noise; and one warp applies top-p and draws. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_LEAN_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_LEAN_CUH

#include "core/cuda/kernel/report.cuh"

COLLECTIVE OUTLINED float lowest_within_gap(float max) {
  return broadcast(!threadIdx.x, [&] { return tb_round_up(max + shared.task.gap); });
}

/* The task's row has been surveyed, its maximum is finite, and the shortlist has been cleared.
 * Returns false if the row needs the long way, as when too many tokens tie. Otherwise the first
 * warp has the winner's key. */
COLLECTIVE INLINE bool draw_from_top_k(float share_max, const spread &maxima, uint64_t &winner) {
  const tb_cuda_task &task = shared.task;
  const uint32_t top_k = task.top_k, wanted = task.shortlist_count;
  const float min_p_floor = RARELY(task.gap > -INFINITY) ? lowest_within_gap(maxima.max) : -FLT_MAX;
  const float floor =
      fmaxf(wanted == 1 ? maxima.max : floor_of_best(share_max, maxima, wanted), -FLT_MAX);
  visit_above(
      task.view, [&](uint32_t, uint32_t, bool) { return floor; },
      [](uint32_t token, float logit) { add_to_shortlist(key_of(logit, token)); });
  const uint32_t count = shared.key_count;
  if (RARELY(count - 1 >= SHORTLIST)) return false;

  uint64_t *const sorted = shared.rows[OWN_ROW].held_keys;
  rank_shortlist(count, [&](uint64_t key, uint32_t rank) {
    /* If min-p comes first, what it drops has no share in top-p's total. */
    const tb_scale scale = {1, -maxima.max, task.top_p_rate};
    const bool has_mass = task.gap_follows_top_p || logit_of(key) >= min_p_floor;
    sorted[rank] = key;
    shared.weights[rank] =
        mass_of(select_without_branch(has_mass, tb_weight(logit_of(key), &scale), 0));
  });
  if (top_k > 1) draw_noise(count);
  __syncthreads();
  winner = sorted[0];
  if (top_k == 1) return true;

  score_shortlist(count);
  uint32_t kept = smaller(top_k, count);
  if (!warp() && task.top_p < 1)
    kept = count_within(kept, [&](uint64_t total) { return tb_nucleus_mass(total, task.top_p); });
  __syncthreads();
  const uint64_t low = larger(sorted[larger(kept, 1U) - 1], lowest_key(min_p_floor));
  if (!warp()) winner = winner_of_shortlist(count, low).key;
  return true;
}

/* ---- Raw logprobs, of a row with no filter ---- */

/* Other blocks add up the row's mass while this one draws. */
COLLECTIVE INLINE void post_raw_mass(float max) {
  if (!threadIdx.x) {
    write_temperature(OWN_ROW, max, 1);
    const row_state &state = shared.rows[OWN_ROW];
    shared.sum.kind = SUM_OF_MASSES;
    shared.sum.which = OWN_ROW;
    shared.sum.summands[0] = {cut_at_logit(whole_row(OWN_ROW, max), state.mass_floor).kept,
                              state.scale, false};
  }
  __syncthreads();
  post_sum(0);
}

/* Follows the draw, whose sorted shortlist has the best tokens and the winner's rank. The task's
 * operations are in shared memory. If the draw failed, this only completes the sum. */
COLLECTIVE INLINE void report_from_shortlist(float max, bool has_drawn, uint64_t winner) {
  complete_sum(0);
  const uint64_t mass = total_of_spans(BY_MASS);
  if (warp() || !has_drawn) return;
  const tb_normalizer normalizer = tb_normalizer_of(max, 1, mass);
  const tb_cuda_operation &measure = shared.operations[0], &top = shared.operations[1];
  const bool has_top = shared.task.operation_count > 1;
  const uint32_t count = shared.key_count, listed = has_top ? smaller(top.count, count) : 0;
  tb_cuda_slot *const slot = shared.task.slot;
  const uint32_t capacity = slot ? slot->top_capacity : 0;
  uint32_t ahead = 0;
  ROLLED for (uint32_t i = lane(); i < count; i += WARP) {
    const uint64_t key = shared.rows[OWN_ROW].held_keys[i];
    const int32_t token = (int32_t)token_of(key);
    ahead += key > winner;
    if (i < listed) top.picks[i] = {token, logit_of(key), 0};
    if (i < listed && i < capacity)
      top_entries_of(slot)[i] = {token, tb_logprob(logit_of(key), &normalizer)};
  }
  const tb_cuda_slot made = {tb_logprob(logit_of(winner), &normalizer), warp_add(ahead) + 1, listed,
                             capacity};
  if (!lane()) {
    *measure.logprobs = made.logprob;
    *measure.ranks = made.rank;
    if (has_top) *top.report = {normalizer, listed, 0};
    if (slot) *slot = made;
  }
  __syncwarp();
}

#endif
