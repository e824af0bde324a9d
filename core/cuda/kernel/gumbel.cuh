/* Draws from the kept tokens of the task's own row by Gumbel-max. A token's noise is dear, so it is
 * worked out only for the candidates: the tokens whose logits, with the bound on their group's
 * noise, could reach a bar. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_GUMBEL_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_GUMBEL_CUH

#include "core/cuda/kernel/candidates.cuh"
#include "core/cuda/kernel/noise.cuh"
#include "core/cuda/kernel/ranking.cuh"

/* Calls `visit` with each kept token that might reach the bar. */
template <class Visit>
COLLECTIVE INLINE void visit_candidates(const ranking &of, float bar, Visit visit) {
  const noise_ceiling noise = noise_ceiling_of(of.row());
  const float temperature = shared.task.temperature, floor = logit_of(of.kept.low);
  const auto floor_of = [&](uint32_t window, uint32_t offset, bool is_there) {
    return fmaxf(__fmaf_rd(-temperature, noise(window, offset, is_there), bar), floor);
  };
  clear_shortlist();
  __syncthreads();
  visit_above(of.row(), floor_of, [&](uint32_t token, float logit) {
    const uint64_t key = key_of(logit, token);
    if (of.kept.has(key)) visit(key);
  });
}

OUTLINED float log_noise_of(uint32_t token) {
  const tb_noise_key &noise = shared.task.noise;
  const uint32_t group = token / TB_GROUP;
  const bool leads = tb_noise_word(&noise, TB_STREAM_LEADER, group) % TB_GROUP == token % TB_GROUP;
  return tb_log_noise(tb_noise_word(&noise, TB_STREAM_GROUP, group),
                      tb_noise_word(&noise, TB_STREAM_MEMBER, token), leads);
}

/* For more candidates than the shortlist takes: each thread puts the best of its own there. */
COLLECTIVE OUTLINED void shortlist_each_threads_best(interval kept, float bar) {
  const ranking of = {OWN_ROW, kept};
  candidate best = no_candidate();
  __syncthreads();
  visit_candidates(of, bar, [&](uint64_t key) {
    best = better(best, candidate_of(key, log_noise_of(token_of(key))));
  });
  shared.keys[threadIdx.x] = key_of(best);
  __syncthreads();
}

COLLECTIVE INLINE winner draw_from_shortlist(uint32_t count) {
  draw_noise(count);
  __syncthreads();
  score_shortlist(count);
  __syncthreads();
  return from_first_warp([&] { return winner_of_shortlist(count, 1); });
}

COLLECTIVE OUTLINED uint64_t gumbel_max_of_held(ranking of) {
  shared.keys[threadIdx.x] = of.own_held_key();
  __syncthreads();
  return draw_from_shortlist(of.state().held_count).key;
}

/* A bar that about 50 windows may reach. The winner usually reaches it too. Where a few tokens have
 * all the mass, it is raised to a score that the first token always reaches. */
COLLECTIVE INLINE float guess_bar(const ranking &of) {
  const view &row = of.row();
  const float temperature = shared.task.temperature, floor = logit_of(of.kept.low);
  float best = -INFINITY;
  for_share(row, noise_ceiling_of(row), [&](uint32_t, float max, float noise) {
    best = fmaxf(best, max >= floor ? fmaf(temperature, noise, fminf(max, of.max())) : -INFINITY);
  });
  return fmaxf(fminf(spread_of(best).likely_floor, FLT_MAX), fmaf(temperature, -3, of.max()));
}

/* The winner's key. It is 0 only if nothing is kept, or the logits were rewritten.
 *
 * If the best candidate falls short of the bar, the winner may not have been among them. The
 * candidate's own score is a bar that the winner reaches, but in a flat row thousands might. So the
 * next few turns lower the bar only enough to let in four times as many. */
COLLECTIVE INLINE uint64_t gumbel_max_of_many(const interval &kept) {
  const ranking of = {OWN_ROW, kept};
  constexpr uint32_t GUESSES = 4;
  float bar = guess_bar(of);
  ROLLED for (uint32_t turn = 1;; turn++) {
    visit_candidates(of, bar, [](uint64_t key) { add_to_shortlist(key); });
    const uint32_t count = shared.key_count;
    if (RARELY(count > SHORTLIST)) shortlist_each_threads_best(kept, bar);
    const winner best = draw_from_shortlist(smaller(count, SHORTLIST));
    if (turn > GUESSES || (best.key && best.score >= bar)) return best.key;
    bar = fmaxf(best.score, turn < GUESSES ? fmaf(-1.4F, shared.task.temperature, bar) : -INFINITY);
  }
}

COLLECTIVE OUTLINED uint64_t gumbel_max(ranking of) {
  return of.is_held() ? gumbel_max_of_held(of) : gumbel_max_of_many(of.kept);
}

#endif
