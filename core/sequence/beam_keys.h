/* The keys of a search's continuations, where they are more than a sum of logprobs. Each function
 * here is a tb_beam_top_k's `add_with_keys`, and reads only the context that was planned for it. */
#ifndef TOMBOLA_CORE_SEQUENCE_BEAM_KEYS_H
#define TOMBOLA_CORE_SEQUENCE_BEAM_KEYS_H

#include "core/base/sort.h"
#include "core/draw/beam_top_k.h"
#include "core/draw/noise.h"
#include "tombola/types.h"

/* ---- A repetition penalty, boosts, or both ---- */

typedef struct tb_adjusted_beam {
  double score;
  tb_pairs seen;           /* keyed by the beam's own tokens in the penalty window */
  tombola_tokens children; /* of its node in the trie, if there are boosts */
  const float *boosts;     /* the largest beneath each child; or NULL */
} tb_adjusted_beam;

typedef struct tb_adjusted_beams {
  const tb_adjusted_beam *beams;
  float penalty;
  /* Each token of the history that the beams share, with its last place there. The penalty sees
   * the places from `window_start` on. */
  tb_pairs history;
  uint32_t window_start;
} tb_adjusted_beams;

/* As in transformers, the penalty applies to a token's logprob and bias, and not to its logit. */
void tb_add_adjusted_tokens(tb_beam_top_k *top_k, const tb_beam_tokens *row);

/* ---- Stochastic beam search (Kool et al. 2019) ---- */

typedef struct tb_sampled_beams {
  const double *scores, *keys;
  tb_noise_key noise; /* of a plain draw at this position */
} tb_sampled_beams;

/* A sequence's key is its log-probability plus Gumbel noise, so the best k keys are a sample
 * without replacement. A beam's key is the largest among the sequences that it leads to, so its
 * children's are drawn on the condition that their maximum is its own. It must be given every
 * token. */
void tb_add_sampled_tokens(tb_beam_top_k *top_k, const tb_beam_tokens *row);

#endif
