/* Keeps the best continuations of a search's beams, which a back end adds in any order.
 *
 * Continuations are ordered by a *key*. In a plain search that is the beam's score plus the token's
 * logprob. A search with boosts, a penalty or sampling brings its own function for keys, which runs
 * on the host, and tells the back end only a bound on them. */
#ifndef TOMBOLA_CORE_DRAW_BEAM_TOP_K_H
#define TOMBOLA_CORE_DRAW_BEAM_TOP_K_H

#include "core/draw/scalar.h"

/* Ordered by key, then by beam, then in rank order. */
typedef struct tb_beam_candidate {
  double key;
  uint32_t beam;
  int32_t token;
  float logit;
  float logprob; /* what the token adds to its beam's score */
} tb_beam_candidate;

static inline bool tb_beam_candidate_is_ahead(const tb_beam_candidate *a,
                                              const tb_beam_candidate *b) {
  if (__builtin_expect(a->key != b->key, 1)) return a->key > b->key;
  if (a->beam != b->beam) return a->beam < b->beam;
  return tb_ranks_ahead(a->logit, (uint32_t)a->token, b->logit, (uint32_t)b->token);
}

/* The tokens of one beam's row that may reach the bar, in any order. */
typedef struct tb_beam_tokens {
  uint32_t beam, count;
  const int32_t *tokens;
  const float *logits;
  size_t stride; /* from one token to the next, and from one logit to the next */
  tb_normalizer normalizer;
} tb_beam_tokens;

/* At most `cap` of the best may come from the beams of one group. */
typedef struct tb_beam_groups {
  const uint32_t *of_beam; /* each below `count`; NULL if there is no cap */
  uint32_t *taken;         /* scratch, for each group */
  uint32_t count, cap;
} tb_beam_groups;

typedef struct tb_beam_top_k {
  /* No key of a beam is above its bound plus the token's logprob. A bound may be +inf. */
  const double *bounds;
  /* Works out the tokens' keys and calls tb_beam_top_k_add. If NULL, each key is just that sum. */
  void (*add_with_keys)(struct tb_beam_top_k *self, const tb_beam_tokens *row);
  const void *context; /* for add_with_keys */
  tb_beam_groups groups;
  tb_beam_candidate *candidates; /* room for 4 * size */
  uint32_t size, count;
  uint32_t settle_at; /* the count at which it next settles; starts as `size` */
  double bar;         /* no lower key can be among the best */
} tb_beam_top_k;

/* Never falls as the logit rises. A bias can take a logprob past the top of f32. */
static inline float tb_beam_logprob(float logit, const tb_normalizer *normalizer) {
  const float logprob = tb_logprob(logit, normalizer);
  return logprob < FLT_MAX ? logprob : FLT_MAX;
}

/* A back end calls this at most once for each beam, and tb_beam_top_k_settle at the end. */
void tb_beam_top_k_add_tokens(tb_beam_top_k *self, const tb_beam_tokens *row);

/* Leaves the best `size` candidates at most, best first, and raises the bar. */
void tb_beam_top_k_settle(tb_beam_top_k *self);

static inline void tb_beam_top_k_add(tb_beam_top_k *self, tb_beam_candidate candidate) {
  /* A logit that was rewritten during the step can be anything. */
  if (!(candidate.key >= self->bar && isfinite(candidate.key))) return;
  self->candidates[self->count++] = candidate;
  if (self->count == self->settle_at) tb_beam_top_k_settle(self);
}

#endif
