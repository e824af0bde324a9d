#include "core/sequence/beam_keys.h"

#include "core/draw/lanes_scalar.h"
/* After the lanes that it is written over. */
#include "core/draw/arithmetic.h"

static tb_beam_candidate candidate_at(const tb_beam_tokens *row, size_t index) {
  const float logit = row->logits[index * row->stride];
  return (tb_beam_candidate){.beam = row->beam,
                             .token = row->tokens[index * row->stride],
                             .logit = logit,
                             .logprob = tb_beam_logprob(logit, &row->normalizer)};
}

/* ---- A repetition penalty, boosts, or both ---- */

static bool has_seen(const tb_adjusted_beams *all, const tb_adjusted_beam *beam, int32_t token) {
  const tb_pairs earlier = tb_pairs_with(all->history, (uint32_t)token);
  return (earlier.count && earlier.items->value >= all->window_start) ||
         tb_pairs_with(beam->seen, (uint32_t)token).count;
}

static float boost_of(const tb_adjusted_beam *beam, int32_t token) {
  const size_t child = tb_lower_bound_by_guess(beam->children.ids, beam->children.count, token);
  return child < beam->children.count ? beam->boosts[child] : -INFINITY;
}

void tb_add_adjusted_tokens(tb_beam_top_k *top_k, const tb_beam_tokens *row) {
  const tb_adjusted_beams *all = top_k->context;
  const tb_adjusted_beam *beam = &all->beams[row->beam];
  for (size_t i = 0; i < row->count; i++) {
    tb_beam_candidate next = candidate_at(row, i);
    if (top_k->bounds[row->beam] + next.logprob < top_k->bar) continue;
    const double base = beam->boosts ? beam->score + boost_of(beam, next.token) : beam->score;
    if (all->penalty != 1 && isfinite(next.logprob)) {
      const float penalised =
          tb_saturate(next.logprob < 0 ? next.logprob * all->penalty : next.logprob / all->penalty);
      if (base + lanes_max(penalised, next.logprob) < top_k->bar) continue;
      if (has_seen(all, beam, next.token)) next.logprob = penalised;
    }
    next.key = base + next.logprob;
    tb_beam_top_k_add(top_k, next);
  }
}

/* ---- Stochastic beam search ---- */

/* Makes the Gumbel noise of one beam's tokens, as a plain draw does. */
typedef struct gumbel_source {
  const tb_beam_tokens *row;
  tb_noise_key key;
  uint32_t group, group_word; /* of the last token, since tokens mostly come in order */
  double most_noise;          /* of any token in that group */
} gumbel_source;

/* -log of a word's Exp(1) value is below this, since that value is at least the word's uniform. */
static double most_noise(uint32_t word) {
  return (__builtin_clzll(2 * (uint64_t)word + 1) - 30) * TB_LN_2 + 0x1p-10;
}

static void enter_group(gumbel_source *source, uint32_t group) {
  _Static_assert(TB_GROUP == 1 << 6, "a group's smallest value is its word's over 2^6");
  source->group = group;
  source->group_word = tb_noise_word(&source->key, TB_STREAM_GROUP, group);
  source->most_noise = most_noise(source->group_word) + 6 * TB_LN_2;
}

static double add_noise(const gumbel_source *source, uint32_t token, double scaled, double least) {
  const uint32_t leader = tb_noise_word(&source->key, TB_STREAM_LEADER, source->group);
  const bool leads = (leader ^ token) % TB_GROUP == 0;
  const uint32_t member_word = tb_noise_word(&source->key, TB_STREAM_MEMBER, token);
  if (!leads && scaled + most_noise(member_word) < least) return -INFINITY;
  return scaled - tb_log_noise(source->group_word, member_word, leads);
}

/* A token's logit over the temperature, plus its noise; or -inf if that is surely below `least`.
 * Most tokens fail their group's bound, so that part is inlined. */
TB_INLINE double perturbed(gumbel_source *source, size_t index, double least) {
  const tb_beam_tokens *row = source->row;
  const uint32_t token = (uint32_t)row->tokens[index * row->stride];
  const double scaled =
      (row->logits[index * row->stride] - row->normalizer.origin) * row->normalizer.rate;
  if (token / TB_GROUP != source->group) enter_group(source, token / TB_GROUP);
  return scaled + source->most_noise >= least ? add_noise(source, token, scaled, least) : -INFINITY;
}

/* -log(e^-parent + e^-own - e^-largest), where `own` is `gap` behind the largest of its siblings.
 */
static double conditioned(double parent, double own, double gap) {
  const double share = 1 - tb_exp(-gap);
  if (share <= 0) return parent;
  const double rest = own - tb_log(share);
  return (rest < parent ? rest : parent) - tb_log(1 + tb_exp(-fabs(rest - parent)));
}

void tb_add_sampled_tokens(tb_beam_top_k *top_k, const tb_beam_tokens *row) {
  const tb_sampled_beams *all = top_k->context;
  const double parent = all->keys[row->beam];
  if (parent < top_k->bar) return;
  /* The first beam has the noise of a plain draw, so the first result is the plain sample. */
  gumbel_source source = {row, all->noise, UINT32_MAX, 0, 0};
  source.key.purpose = TB_PURPOSE(0, row->beam);
  double largest = -INFINITY;
  for (size_t i = 0; i < row->count; i++) {
    const double own = perturbed(&source, i, largest);
    if (own > largest) largest = own;
  }
  const double offset = all->scores[row->beam] - row->normalizer.log_total;
  for (size_t i = 0; i < row->count; i++) {
    /* A child that is log 2 behind both the bar and the largest has a key below the bar. */
    const double bar = top_k->bar - offset, lower = bar < largest ? bar : largest;
    const double own = perturbed(&source, i, lower - 1 - (fabs(offset) + fabs(lower)) * 0x1p-48);
    if (own == -INFINITY) continue;
    tb_beam_candidate next = candidate_at(row, i);
    next.key = conditioned(parent, own + offset, largest - own);
    tb_beam_top_k_add(top_k, next);
  }
}
