/* Truncates a ranking as its task says, and races what is left. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_DRAW_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_DRAW_CUH

#include "core/cuda/kernel/select.cuh"

/* ---- The race ---- */

INLINE tb_runner no_runner() { return {{-INFINITY, 0}, -INFINITY, LAST_TOKEN}; }

OUTLINED tb_runner runner_of(const tb_cuda_task &task, uint64_t key) {
  const uint32_t token = token_of(key), group = token / GROUP;
  const bool leads = tb_noise_word(&task.noise, TB_STREAM_LEADER, group) % GROUP == token % GROUP;
  const float log_clock = tb_log_clock(tb_noise_word(&task.noise, TB_STREAM_GROUP, group),
                                       tb_noise_word(&task.noise, TB_STREAM_MEMBER, token), leads);
  return {tb_score_of(logit_of(key), task.temperature, log_clock), logit_of(key), token};
}

INLINE tb_runner faster(tb_runner runner, tb_runner other) {
  return tb_beats(&other, &runner) ? other : runner;
}

/* Rounding keeps the order of scores, so only the lanes that lead as f32, usually one, are
 * compared. */
INLINE tb_runner fastest_in_warp(tb_runner own) {
  const uint32_t rough = own.logit > -INFINITY ? ordered((float)own.score.high) : 0;
  const uint32_t lead = __reduce_max_sync(ALL_LANES, rough);
  tb_runner best = no_runner();
  if (!lead) return best;
  for (uint32_t lanes = __ballot_sync(ALL_LANES, rough == lead); lanes; lanes &= lanes - 1)
    best = faster(best, exchange(own, lane() ^ (__ffs(lanes) - 1)));
  return best;
}

COLLECTIVE OUTLINED tb_runner fastest(tb_runner runner) {
  return across_block(runner, no_runner(), [](tb_runner own) { return fastest_in_warp(own); });
}

/* No token of the key's group, with at most its logit, scores more. No clock is below 2^-39. */
INLINE double score_bound(const float *group_clocks, float temperature, uint64_t key) {
  const float log_clock = group_clocks ? group_clocks[token_of(key) / GROUP] : -28;
  return tb_score_of(logit_of(key), temperature, log_clock).high;
}

/* A kept token of this thread's that is likely to do well, or none. */
INLINE uint64_t favourite(const ranking &of, float temperature) {
  uint64_t best = of.own >= of.cut ? of.own : 0;
  if (of.is_short) return best;
  double best_bound = -INFINITY;
  for (uint32_t group = first_group(*of.view) + threadIdx.x; group < of.view->group_limit;
       group += THREADS) {
    const uint64_t key = of.view->group_keys[group];
    const double bound = score_bound(of.view->group_clocks, temperature, key);
    if (key < of.cut || bound <= best_bound) continue;
    best = key;
    best_bound = bound;
  }
  return best;
}

/* The winner's key. The threads' favourites set a score that few other tokens could reach, and
 * those are shared out, so that their clocks are worked out side by side. */
COLLECTIVE OUTLINED uint64_t race(const ranking of, const tb_cuda_task &task) {
  const float temperature = task.temperature, *group_clocks = of.view->group_clocks;
  const uint64_t first = favourite(of, temperature);
  tb_runner best = fastest(first ? runner_of(task, first) : no_runner());
  if (!of.is_short) {
    const double bar = best.score.high;
    const auto may_win = [&](uint64_t key) {
      return score_bound(group_clocks, temperature, key) >= bar;
    };
    if (threadIdx.x) best = no_runner();
    start_shortlist();
    visit_some(of, may_win, [&](uint64_t key) {
      if (!may_win(key)) return;
      const uint32_t slot = take_slot();
      if (slot < SHORTLIST)
        shared().keys[slot] = key;
      else
        best = faster(best, runner_of(task, key));
    });
    if (threadIdx.x < end_shortlist())
      best = faster(best, runner_of(task, shared().keys[threadIdx.x]));
    best = fastest(best);
  }
  /* Nothing runs only if the logits were rewritten during the step. */
  return best.logit > -INFINITY ? key_of(best.logit, best.index) : of.top;
}

/* ---- Truncation ---- */

INLINE uint64_t min_p_cut(const ranking &of, const tb_cuda_task &task) {
  return cut_at_least(tb_min_p_limit(logit_of(of.top), task.cut_temperature, task.log_min_p));
}

/* The tokens whose mass top-p takes a share of. */
COLLECTIVE INLINE ranking before_top_p(ranking of, const tb_cuda_task &task) {
  if (task.temperature == 0) return {of.view, of.top, of.top, threadIdx.x ? 0 : of.top, true};
  if (!task.min_p_last) of = raised(of, min_p_cut(of, task));
  return task.top_k ? cut_to(of, by_count(), task.top_k) : of;
}

/* The processed distribution's tokens, given those. */
COLLECTIVE INLINE ranking after_top_p(ranking of, const tb_cuda_task &task) {
  if (task.temperature == 0) return of;
  if (task.top_p < 1) {
    const weighing weigh = by_mass(of, task.cut_temperature);
    of = cut_to(of, weigh, tb_nucleus_mass(total_of(of, weigh), task.top_p));
  }
  return raised(of, min_p_cut(of, task));
}

/* Greedy keeps one token, whose distribution is the same at any temperature. */
INLINE float temperature_of(const tb_cuda_task &task) {
  return task.temperature == 0 ? 1 : task.temperature;
}

/* ---- Top-p without finding where it ends ---- */

struct mass_range {
  uint64_t low, high;
};

/* The whole row's mass, from the scan's sums. An exponent of at most 64 carries three roundings of
 * 2^-24 here and two in the exact weight, 1.4e-5 of a mass; exp2f, the polynomial and the sums add
 * 2e-6, and rounding 2^22 masses to integers 2e-6 of the total. The range allows 2^-14. */
COLLECTIVE INLINE mass_range estimate_total(const tb_cuda_view &view, const weighing &weigh) {
  uint64_t sum = 0;
  for (uint32_t i = first_group(view) + threadIdx.x; i < view.group_limit; i += THREADS) {
    const float weight = tb_weight(logit_of(view.group_keys[i]), &weigh.scale);
    if (weight > 0) sum += mass_of(weight * view.group_sums[i]);
  }
  for (uint32_t i = threadIdx.x; i < view.listed_count; i += THREADS) sum += weigh(view.listed[i]);
  const uint64_t total = block_sum(sum);
  return {total - (total >> 14), total + (total >> 14)};
}

/* A winner outside the nucleus shows that all behind it are outside too, so the race is run again
 * among the tokens ahead of it. `whole` is from before_top_p. */
COLLECTIVE INLINE uint64_t race_in_nucleus(const ranking &whole, const tb_cuda_task &task) {
  const weighing weigh = by_mass(whole, task.cut_temperature);
  mass_range total = {0, (uint64_t)1 << 63};
  if (whole.view->group_sums) total = estimate_total(*whole.view, weigh);
  for (ranking field = raised(whole, min_p_cut(whole, task));;) {
    const uint64_t winner = race(field, task);
    if (winner >= whole.top) return winner;
    field.cut = winner + 1;
    const uint64_t ahead = total_of(field, weigh);
    if (ahead >= tb_nucleus_mass(total.high, task.top_p)) continue;
    if (ahead >= tb_nucleus_mass(total.low, task.top_p))
      total.low = total.high = total_of(whole, weigh);
    if (ahead < tb_nucleus_mass(total.low, task.top_p)) return winner;
  }
}

/* The winner, if the task draws. Leaves `of` as the processed distribution if the task needs that.
 */
COLLECTIVE INLINE uint64_t truncate_and_draw(ranking &of, const tb_cuda_task &task) {
  of = before_top_p(of, task);
  if (!task.needs_cut && task.top_p < 1 && !of.is_short)
    return task.draws ? race_in_nucleus(of, task) : 0;
  of = after_top_p(of, task);
  return task.draws && of.cut < of.top ? race(of, task) : of.top;
}

#endif
