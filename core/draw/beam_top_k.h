/* Keeps the best continuations of a search's beams as they are offered, in any order. */
#ifndef TOMBOLA_CORE_DRAW_BEAM_TOP_K_H
#define TOMBOLA_CORE_DRAW_BEAM_TOP_K_H

#include "core/draw/scalar.h"

/* Ordered by score, then by beam, then in rank order. */
typedef struct tb_beam_candidate {
  double score;
  uint32_t beam;
  int32_t token;
  float logit;
} tb_beam_candidate;

static inline bool tb_beam_candidate_is_ahead(const tb_beam_candidate *a,
                                              const tb_beam_candidate *b) {
  if (__builtin_expect(a->score != b->score, 1)) return a->score > b->score;
  if (a->beam != b->beam) return a->beam < b->beam;
  return tb_ranks_ahead(a->logit, (uint32_t)a->token, b->logit, (uint32_t)b->token);
}

typedef struct tb_beam_top_k {
  const double *beam_scores;
  tb_beam_candidate *candidates; /* room for 4 * size */
  uint32_t size, count;
  double bar; /* no lower score can win a place; starts at -inf */
} tb_beam_top_k;

/* Never falls as the logit rises. A bias can take a logprob past the top of f32. */
static inline double tb_beam_top_k_score(const tb_beam_top_k *beam_top_k, uint32_t beam,
                                         float logit, const tb_normalizer *normalizer) {
  const float logprob = tb_logprob(logit, normalizer);
  return beam_top_k->beam_scores[beam] + (logprob < FLT_MAX ? logprob : FLT_MAX);
}

/* Leaves the best `size` entrants at most, best first, and raises the bar. */
void tb_beam_top_k_settle(tb_beam_top_k *beam_top_k);

static inline void tb_beam_top_k_add(tb_beam_top_k *beam_top_k, uint32_t beam, int32_t token,
                                     float logit, const tb_normalizer *normalizer) {
  const double score = tb_beam_top_k_score(beam_top_k, beam, logit, normalizer);
  /* A logit that was rewritten during the step can be anything. */
  if (!(score >= beam_top_k->bar && isfinite(score))) return;
  beam_top_k->candidates[beam_top_k->count++] = (tb_beam_candidate){score, beam, token, logit};
  if (beam_top_k->count == beam_top_k->size || beam_top_k->count == 2 * beam_top_k->size)
    tb_beam_top_k_settle(beam_top_k);
}

#endif
