/* Cuts a ranking to a count or to a mass. The cut falls where the running sum over the held tokens
 * reaches its target. If too many would have to be held, as when they tie, histograms first narrow
 * down where the cut can be. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_SELECT_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_SELECT_CUH

#include "core/cuda/kernel/shortlist.cuh"
#include "core/cuda/kernel/sums.cuh"

/* ---- Cuts among held tokens ---- */

/* Has the row hold the kept tokens, and tells whether those were few enough. */
COLLECTIVE OUTLINED bool hold(ranking of) {
  visit_row(of, [](uint64_t key) { add_to_shortlist(key); });
  const uint32_t count = shared.key_count;
  if (count <= SHORTLIST) {
    rank_shortlist(count, [&](uint64_t key, uint32_t rank) { of.state().held_keys[rank] = key; });
    note_held(of, count);
  }
  __syncthreads();
  return count <= SHORTLIST;
}

/* The last held token that has less weight ahead of it than `target`; or, if that is 0, than this
 * share of their total. If they weigh less than the target, it is 0. */
COLLECTIVE OUTLINED uint64_t last_held_within(ranking of, weighing by, uint64_t target,
                                              double share) {
  const uint64_t key = of.own_held_key();
  shared.weights[threadIdx.x] = key ? weight_of(of, by, key) : 0;
  __syncthreads();
  return from_first_warp([&] {
    bool is_reached = false;
    const uint32_t count = count_within(of.state().held_count, [&](uint64_t total) {
      is_reached = total && total >= target;
      return target ? target : tb_nucleus_mass(total, share);
    });
    return is_reached ? of.state().held_keys[count - 1] : 0;
  });
}

/* ---- Cuts among any number of tokens ---- */

/* Where a cut can be: `count` tokens, of which it keeps those with less than `target` ahead. */
struct search {
  interval within;
  uint64_t target;
  uint32_t count;
};

/* A thread's run of keys in one bin. Neighbours often share one, and atomics on it take turns. */
struct bin_run {
  uint32_t index, count;
  uint64_t weight;
};

INLINE void add_to_bin(const bin_run &run) {
  if (!run.count) return;
  bin &to = shared.bins[run.index];
  atomicAdd(&to.count, run.count);
  const uint32_t low = (uint32_t)run.weight, carry = atomicAdd(&to.weight_low, low) + low < low;
  const uint32_t high = (uint32_t)(run.weight >> 32) + carry;
  if (high) atomicAdd(&to.weight_high, high);
}

INLINE uint64_t own_bin_weight() {
  const bin &own = shared.bins[threadIdx.x];
  return (uint64_t)own.weight_high << 32 | own.weight_low;
}

/* Splits a search in a bin for each thread, and returns the bin that has the cut: one of no tokens
 * if they all weigh too little. Each turn settles 9 of a key's 64 bits. */
COLLECTIVE OUTLINED search narrow(row_index which, search last, weighing by) {
  const view &row = view_of(which);
  interval within = last.within;
  within.low = larger(within.low, key_of(logit_of(within.low), token_at(row, row.end - 1)));
  const uint32_t shift =
      (uint32_t)larger(64 - __clzll((long long)(within.high - within.low)) - 9, 0);
  shared.bins[threadIdx.x] = {};
  bin_run run = {};
  visit_row({which, within}, [&](uint64_t key) {
    const uint32_t index = (uint32_t)((within.high - key) >> shift);
    if (index != run.index) {
      add_to_bin(run);
      run = {index, 0, 0};
    }
    run.count++;
    run.weight += weight_of({which, within}, by, key);
  });
  add_to_bin(run);
  __syncthreads();
  const uint64_t weight = own_bin_weight();
  const uint64_t target = last.target - block_running_sum(weight).before;
  if (!__syncthreads_or(target - 1 < weight)) return {};
  return broadcast(target - 1 < weight, [&] {
    const uint64_t high = within.high - ((uint64_t)threadIdx.x << shift);
    const uint64_t length = smaller(((uint64_t)1 << shift) - 1, high - within.low);
    return search{{high - length, high}, target, shared.bins[threadIdx.x].count};
  });
}

/* Keeps a token while the weight ahead of it is below `target`, which is not 0. */
COLLECTIVE OUTLINED ranking cut_to_weight(ranking of, weighing by, uint64_t target) {
  search left = {of.kept, target, 0};
  if (!of.is_held()) {
    if (by == BY_MASS) left.within = cut_at_logit(of, of.state().mass_floor).kept;
    do left = narrow(of.which, left, by);
    while (left.count > SHORTLIST);
    if (!left.count || !hold({of.which, left.within})) return of;
  }
  return cut_at_key(of, last_held_within({of.which, left.within}, by, left.target, 0));
}

/* ---- The two cuts ---- */

/* A key that at least `count` of the kept tokens reach, if there are so many. Each maximum that is
 * no higher than the kept tokens vouches for one. For more than the threads' shares can vouch for,
 * this bisects the windows' maxima, as far as the bits that tell much. */
COLLECTIVE OUTLINED uint64_t floor_of_count(ranking of, uint32_t count) {
  if (count <= TB_CUDA_MOST_LEAN_K) {
    const float max = of.state().share_maxima[threadIdx.x];
    const float value = highest_key(max) <= of.kept.high ? max : -INFINITY;
    const spread values = spread_of(value);
    return lowest_key(count == 1 ? values.max : floor_of_best(value, values, count));
  }
  uint64_t floor = 0;
  ROLLED for (uint64_t bit = (uint64_t)1 << 63; bit >> 44; bit >>= 1) {
    const interval above = {floor | bit, of.kept.high};
    uint32_t reached = 0;
    for_share(of.row(), [&](float max) { reached += above.has(highest_key(max)); });
    if (warp_add(from_each_warp(warp_add(reached), 0U)) >= count) floor |= bit;
  }
  return floor;
}

/* Keeps the first `count` tokens, at least 1. A shortlist's worth are held afterwards. */
COLLECTIVE OUTLINED ranking cut_to_count(ranking of, uint32_t count) {
  const row_state &state = of.state();
  const bool holds_first = state.held.high == of.kept.high;
  if (!holds_first || (state.held_count < count && !of.is_held())) {
    of = cut_at_key(of, floor_of_count(of, count));
    if (RARELY(!hold(of))) {
      of = cut_to_weight(of, BY_COUNT, count);
      if (count <= SHORTLIST) hold(of);
      return of;
    }
  }
  const uint64_t last = count <= state.held_count ? state.held_keys[count - 1] : 0;
  __syncthreads();
  return cut_at_key(of, last);
}

/* Keeps a token while the mass ahead of it is below this share of the mass that is kept now. A few
 * tokens have most of the mass of most rows, so this tries the first few. */
COLLECTIVE OUTLINED ranking cut_to_mass(ranking of, double share) {
  if (of.is_held()) return cut_at_key(of, last_held_within(of, BY_MASS, 0, share));
  const uint64_t total = total_mass(of);
  const uint64_t target = broadcast(!threadIdx.x, [&] { return tb_nucleus_mass(total, share); });
  const uint64_t last = last_held_within(cut_to_count(of, 100), BY_MASS, target, 0);
  return last ? cut_at_key(of, last) : cut_to_weight(of, BY_MASS, target);
}

#endif
