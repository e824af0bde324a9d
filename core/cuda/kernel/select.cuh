/* Finds, with no sort, the key at which weights summed from the greatest key down reach a target:
 * the crossing. Top-k, top-p, the best n and a draw from a residual are all this.
 *
 * A source is a collective function of a span and a visitor, to which it gives (key, weight) for at
 * least the keys in the span. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_SELECT_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_SELECT_CUH

#include "core/cuda/kernel/ranking.cuh"

/* Empties the shortlist in shared memory, once all threads are done with it. */
COLLECTIVE INLINE void start_shortlist() {
  __syncthreads();
  if (!threadIdx.x) shared().key_count = 0;
  __syncthreads();
}

/* The next place in it, which is past its end if it is full. */
INLINE uint32_t take_slot() { return atomicAdd(&shared().key_count, 1U); }

/* The number of places taken. */
COLLECTIVE INLINE uint32_t end_shortlist() {
  __syncthreads();
  return shared().key_count;
}

template <class Source>
COLLECTIVE INLINE uint32_t gather(Source source, const span &within) {
  start_shortlist();
  source(within, [&](uint64_t key, uint64_t weight) {
    if (key < within.low || key > within.high) return;
    const uint32_t slot = take_slot();
    if (slot >= SHORTLIST) return;
    shared().keys[slot] = key;
    shared().weights[slot] = weight;
  });
  return end_shortlist();
}

/* The most lanes that each of `count` items can have: a power of two. */
INLINE uint32_t lanes_for_each(uint32_t count) {
  uint32_t lanes = WARP;
  while (lanes * count > THREADS) lanes /= 2;
  return lanes;
}

/* The crossing of the shortlist's first `count` keys, or 0 if they weigh too little. Each is
 * compared with all the others, which for so few is quicker than a sort's many barriers. */
COLLECTIVE OUTLINED uint64_t cross_shortlist(uint32_t count, uint64_t target) {
  block_memory &memory = shared();
  if (!threadIdx.x) memory.crossing = 0;
  __syncthreads();
  const uint32_t lanes = lanes_for_each(count), slot = threadIdx.x / lanes;
  const uint64_t key = slot < count ? memory.keys[slot] : 0;
  uint64_t ahead = 0;
  for (uint32_t other = threadIdx.x % lanes; key && other < count; other += lanes)
    if (memory.keys[other] > key) ahead += memory.weights[other];
  ahead = across_lanes(ahead, lanes, take_sum());
  if (key && threadIdx.x % lanes == 0 && ahead < target && target - ahead <= memory.weights[slot])
    memory.crossing = key;
  __syncthreads();
  const uint64_t crossing = memory.crossing;
  __syncthreads();
  return crossing;
}

/* A thread's run of keys in one bin. Neighbours often share one, and atomics on it take turns. */
struct bin_run {
  uint32_t index, count;
  uint64_t weight;
};

INLINE void add_to_bin(const bin_run &run) {
  if (!run.count) return;
  bin &to = shared().bins[run.index];
  atomicAdd(&to.count, run.count);
  const uint32_t low = (uint32_t)run.weight, carry = atomicAdd(&to.weight_low, low) + low < low;
  const uint32_t high = (uint32_t)(run.weight >> 32) + carry;
  if (high) atomicAdd(&to.weight_high, high);
}

/* Splits a span in a bin for each thread, and returns the bin with the crossing: one with no keys
 * if there is none. Keys have 54 bits, so six turns leave one key at most. */
template <class Source>
COLLECTIVE INLINE span narrow(Source source, const span &within) {
  uint32_t shift = 0;
  while ((within.high - within.low) >> shift >= THREADS) shift++;
  shared().bins[threadIdx.x] = {};
  __syncthreads();
  if (!threadIdx.x) shared().narrowed = {1, 0, 0, 0};
  bin_run run = {};
  source(within, [&](uint64_t key, uint64_t weight) {
    if (key < within.low || key > within.high) return;
    const uint32_t index = (uint32_t)((within.high - key) >> shift);
    if (index != run.index) {
      add_to_bin(run);
      run = {index, 0, 0};
    }
    run.count++;
    run.weight += weight;
  });
  add_to_bin(run);
  __syncthreads();
  const bin own = shared().bins[threadIdx.x];
  const uint64_t weight = (uint64_t)own.weight_high << 32 | own.weight_low,
                 ahead = sum_before(weight);
  if (ahead < within.target && within.target - ahead <= weight) {
    const uint64_t high = within.high - ((uint64_t)threadIdx.x << shift);
    const uint64_t length = smaller(((uint64_t)1 << shift) - 1, high - within.low);
    shared().narrowed = {high - length, high, within.target - ahead, own.count};
  }
  __syncthreads();
  return shared().narrowed;
}

/* The crossing of a span that may hold any number of keys, or 0. */
template <class Source>
COLLECTIVE INLINE uint64_t cross(Source source, span within) {
  do within = narrow(source, within);
  while (within.count > SHORTLIST);
  if (!within.count) return 0;
  return cross_shortlist(smaller(gather(source, within), SHORTLIST), within.target);
}

/* The crossing of any part of a row is no higher than the row's. Of the best tokens of 2k shares of
 * the row, the kth leaves about 1.4k tokens ahead of it, in as many groups at most. */
COLLECTIVE INLINE uint64_t bound_crossing(const ranking &of, const weighing &weigh,
                                          uint64_t target) {
  if (!weigh.by_mass && target > THREADS) return 0;
  const uint32_t lanes =
      lanes_for_each(weigh.by_mass ? THREADS / 4 : smaller(2 * (uint32_t)target, THREADS));
  const uint64_t best = across_lanes(of.own, lanes, take_larger());
  __syncthreads();
  if (threadIdx.x % lanes == 0) {
    shared().keys[threadIdx.x / lanes] = best;
    shared().weights[threadIdx.x / lanes] = best >= of.cut ? weigh(best) : 0;
  }
  return cross_shortlist(THREADS / lanes, target);
}

/* Keeps a token while the weight ahead of it is below `target`, which is not 0. If few stay, the
 * ranking usually becomes short. */
COLLECTIVE OUTLINED ranking cut_to(ranking of, const weighing weigh, uint64_t target) {
  if (!of.is_short) of = raised(of, bound_crossing(of, weigh, target));
  const auto source = [&](const span &within, auto visit) {
    visit_all(raised(of, within.low), [&](uint64_t key) { visit(key, weigh(key)); });
  };
  const span all = {of.cut, of.top, target, 0};
  const uint32_t count = gather(source, all);
  if (count > SHORTLIST) return raised(of, cross(source, all));
  of.own = threadIdx.x < count ? shared().keys[threadIdx.x] : 0;
  of.is_short = true;
  return raised(of, cross_shortlist(count, target));
}

#endif
