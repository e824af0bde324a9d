/* Gumbel-max among a few candidates: the winner has the greatest logit + temperature * noise, where
 * the noise is Gumbel, as core/draw/noise.h defines it. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_CANDIDATES_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_CANDIDATES_CUH

#include "core/cuda/kernel/block.cuh"

/* These two score the shortlist's first `count` keys, with the block's last threads. A barrier must
 * follow each. The first gives a warp each of a key's three random values, to make them side by
 * side.
 */
INLINE void draw_noise(uint32_t count) {
  constexpr uint32_t STREAMS = TB_STREAM_MEMBER + 1;
  ROLLED for (uint32_t item = from_last() / WARP; item / STREAMS * WARP < count; item += WARPS) {
    const uint32_t slot = item / STREAMS * WARP + lane(), token = token_of(shared.keys[slot]);
    const tb_noise_stream stream = (tb_noise_stream)(item % STREAMS);
    const uint32_t word = tb_noise_word(&shared.task.noise, stream,
                                        stream == TB_STREAM_MEMBER ? token : token / TB_GROUP);
    const bool leads = (word ^ token) % TB_GROUP == 0;
    shared.noise[stream][slot] =
        select_without_branch(stream == TB_STREAM_LEADER, leads, tb_exponential(word));
  }
}

/* Rounding down keeps the order of scores, and as f32 they seldom tie. */
INLINE void score_shortlist(uint32_t count) {
  const uint32_t slot = from_last();
  if (slot >= count) return;
  const float log_noise =
      tb_log_noise_of(shared.noise[TB_STREAM_GROUP][slot], shared.noise[TB_STREAM_MEMBER][slot],
                      shared.noise[TB_STREAM_LEADER][slot] != 0);
  shared.log_noises[slot] = log_noise;
  shared.scores[slot] = __fmaf_rd(-shared.task.temperature, log_noise, logit_of(shared.keys[slot]));
}

using candidate = tb_candidate;

INLINE candidate no_candidate() { return {{-INFINITY, 0}, -INFINITY, UINT32_MAX}; }
INLINE candidate better(const candidate &a, const candidate &b) { return tb_beats(&b, &a) ? b : a; }
INLINE uint64_t key_of(const candidate &of) {
  return of.logit > -INFINITY ? key_of(of.logit, of.index) : 0;
}

INLINE candidate candidate_of(uint64_t key, float log_noise) {
  return {tb_score_of(logit_of(key), shared.task.temperature, log_noise), logit_of(key),
          token_of(key)};
}

/* These two are for one warp. They choose among the shortlist's first `count` keys that reach
 * `low`. */
OUTLINED uint64_t winner_by_exact_scores(uint32_t count, uint64_t low) {
  candidate best = no_candidate();
  ROLLED for (uint32_t slot = lane(); slot < count; slot += WARP) {
    if (shared.keys[slot] >= low)
      best = better(best, candidate_of(shared.keys[slot], shared.log_noises[slot]));
  }
  ROLLED for (uint32_t distance = 1; distance < WARP; distance *= 2) {
    best = better(best, {{exchange(best.score.high, distance), exchange(best.score.low, distance)},
                         exchange(best.logit, distance),
                         exchange(best.index, distance)});
  }
  return key_of(best);
}

/* Its key is 0 if there was no candidate. */
struct winner {
  uint64_t key;
  float score; /* rounded down */
};

INLINE winner winner_of_shortlist(uint32_t count, uint64_t low) {
  float best = -INFINITY, second = -INFINITY;
  uint32_t best_slot = 0;
  ROLLED for (uint32_t slot = lane(); slot < count; slot += WARP) {
    const float any = shared.scores[slot], score = shared.keys[slot] >= low ? any : -INFINITY;
    second = fmaxf(second, fminf(score, best));
    if (score > best) best_slot = slot;
    best = fmaxf(best, score);
  }
  const float lead = tb_from_ordered(warp_max(tb_ordered(best)));
  const uint32_t leaders =
      warp_add(best == lead ? best_slot + (second == lead ? 2 : 1) * 0x10000 : 0);
  if (RARELY(leaders >= 2 * 0x10000)) return {winner_by_exact_scores(count, low), lead};
  return {shared.keys[leaders % 0x10000], lead};
}

#endif
