/* The Gumbel-max draw, with the noise that core/draw/noise.h defines. Cheap upper bounds on scores
 * rule out nearly every token; the few that are left get their exact noise, and only that decides.
 */
#ifndef TOMBOLA_CORE_CPU_KERNEL_GUMBEL_H
#define TOMBOLA_CORE_CPU_KERNEL_GUMBEL_H

#include "core/cpu/kernel/cut.h"
#include "core/cpu/kernel/workspace.h"

TB_DEFINE_PHILOX(philox_lanes, lanes_u64, lanes_multiply_low)

/* The four outputs of a counter in each lane. */
TB_INLINE void noise_of_counters(const tb_noise_key *key, tb_noise_stream stream,
                                 lanes_u32 counters, lanes_u32 outputs[4]) {
  const lanes_u64 zero = {0};
  lanes_u64 even[4] = {(lanes_u64)counters, zero + key->position, zero + key->sample_index,
                       zero + tb_noise_label(key, stream)};
  lanes_u64 odd[4] = {even[0] >> 32, even[1], even[2], even[3]};
  philox_lanes(even, key->seed);
  philox_lanes(odd, key->seed);
  UNROLLED for (int i = 0; i < 4; i++) outputs[i] =
      (lanes_u32)((even[i] & UINT32_MAX) | odd[i] << 32);
}

/* The GROUP words from `first`, a multiple of GROUP. */
TB_INLINE void noise_run(const tb_noise_key *key, tb_noise_stream stream, uint32_t first,
                         lanes_u32 words[PARTS]) {
  UNROLLED for (uint32_t part = 0; part < PARTS / 4; part++) {
    lanes_u32 outputs[4];
    noise_of_counters(key, stream, lanes_count_from(TB_NOISE_COUNTER(first) + part * LANES),
                      outputs);
    UNROLLED for (uint32_t i = 0; i < 4; i++) words[i * (PARTS / 4) + part] = outputs[i];
  }
}

/* Any word in each lane. */
TB_INLINE lanes_u32 noise_words(const tb_noise_key *key, tb_noise_stream stream,
                                lanes_u32 indexes) {
  lanes_u32 outputs[4];
  noise_of_counters(key, stream, TB_NOISE_COUNTER(indexes), outputs);
  lanes_f32 words = lanes_from_bits(outputs[0]);
  UNROLLED for (uint32_t i = 1; i < 4; i++) {
    const lanes_mask own = lanes_same_word(TB_NOISE_OUTPUT(indexes), lanes_of_word(i));
    words = lanes_select(own, lanes_from_bits(outputs[i]), words);
  }
  return lanes_to_bits(words);
}

/* Bounds are on log2(weight / E), which orders tokens as their scores do. The first token has
 * weight 1 and an E below 17, so the winner is above FIRST_BAR; no E is below 2^-39, so its
 * weight is above 2^-44. In that range the rounding of a bound, and the error of an exact E,
 * come to less than 1e-4 together. */
#define FIRST_BAR (-4.25F)
#define BOUND_SLACK 0x1p-9F

typedef struct gumbel_search {
  const view *row;
  tb_scale scale;
  float temperature;
  tb_noise_key key;
  float bar; /* a token whose bound is below this cannot win */
  tb_candidate best;
} gumbel_search;

/* A word's exponential is at least its uniform, which is at least this, in units of 2^-31. */
TB_INLINE lanes_f32 least_exponential(lanes_u32 word) {
  return lanes_from_integer((lanes_i32)(word >> 1));
}

/* `least_noise` is in units of 2^-37. An f32's bits, read as an integer, are 2^23 * (127 + log2) or
 * a little less. */
TB_INLINE lanes_f32 bound_of(const gumbel_search *now, lanes_f32 logits, lanes_f32 least_noise) {
  const lanes_f32 log_weight =
      lanes_fma(tb_gap(logits, &now->scale), lanes_of(now->scale.rate), lanes_of(127 + 37));
  return lanes_fma(lanes_from_integer((lanes_i32)lanes_to_bits(least_noise)), lanes_of(-0x1p-23F),
                   log_weight);
}

/* The tokens of one vector, with all that their noise comes from. */
typedef struct candidate_vector {
  lanes_f32 logits;
  lanes_u32 group_words, member_words;
  lanes_mask leads;
} candidate_vector;

/* The bits of the tokens that may beat the best so far. */
TB_INLINE uint32_t contenders(const gumbel_search *now, const candidate_vector *tokens,
                              lanes_mask kept) {
  const lanes_f32 first = least_exponential(tokens->group_words);
  const lanes_f32 later =
      lanes_fma(least_exponential(tokens->member_words), lanes_of(GROUP), first);
  const lanes_f32 bounds = bound_of(now, tokens->logits, lanes_select(tokens->leads, first, later));
  return lanes_mask_bits(kept & lanes_at_least(bounds, lanes_of(now->bar)));
}

TB_INLINE void score_candidates(gumbel_search *now, const candidate_vector *tokens, uint32_t bits,
                                uint32_t first) {
  const lanes_f32 log_noises =
      tb_log_noise(tokens->group_words, tokens->member_words, tokens->leads);
  const lanes_f32 bars = tb_gap(tokens->logits, &now->scale) * now->scale.rate -
                         log_noises * (float)TB_LOG2_E - BOUND_SLACK;
  const float bar = lanes_largest(lanes_select(lanes_mask_of(bits, 0), bars, lanes_of(now->bar)));
  if (bar > now->bar) now->bar = bar;
  bits &= lanes_mask_bits(lanes_at_least(bars + 2 * BOUND_SLACK, lanes_of(now->bar)));
  for (; bits; bits &= bits - 1) {
    const uint32_t lane = (uint32_t)__builtin_ctz(bits);
    const float logit = tokens->logits[lane];
    const tb_candidate candidate = {tb_score_of(logit, now->temperature, log_noises[lane]), logit,
                                    first + lane};
    if (tb_beats(&candidate, &now->best)) now->best = candidate;
  }
}

static void open_group(gumbel_search *now, const fence *limits, uint32_t group,
                       uint32_t group_word) {
  const uint32_t first = group * GROUP;
  const uint64_t leader = (uint64_t)1 << tb_noise_word(&now->key, TB_STREAM_LEADER, group) % GROUP;
  const float *lowest = fence_at(limits, first);
  lanes_u32 words[PARTS];
  lanes_f32 logits[PARTS];
  noise_run(&now->key, TB_STREAM_MEMBER, first, words);
  load_group(now->row, group, logits);
  uint64_t bits = 0;
  UNROLLED for (uint32_t part = 0; part < PARTS; part++) {
    const candidate_vector tokens = {logits[part], lanes_of_word(group_word), words[part],
                                     lanes_mask_of(leader, part)};
    bits |= (uint64_t)contenders(now, &tokens, passes(logits[part], lowest, part)) << part * LANES;
  }
  while (bits) {
    const uint32_t part = (uint32_t)__builtin_ctzll(bits) / LANES;
    const candidate_vector tokens = {logits[part], lanes_of_word(group_word), words[part],
                                     lanes_mask_of(leader, part)};
    score_candidates(now, &tokens, bits >> part * LANES & ALL_LANES, first + part * LANES);
    bits &= ~((uint64_t)ALL_LANES << part * LANES);
  }
}

/* Bounds each group by its largest logit and its smallest E. Returns each lane's highest. */
static lanes_f32 bound_groups(const gumbel_search *now, cut kept, float *restrict bounds,
                              uint32_t *restrict group_words) {
  const view *row = now->row;
  fence limits;
  fence_start(&limits, cut_of_groups(kept));
  lanes_f32 highest = lanes_of(-INFINITY);
  for (uint32_t first = 0; first < row->groups; first += GROUP) {
    const float *lowest = fence_at(&limits, first);
    lanes_f32 maxima[PARTS];
    lanes_mask any = {0};
    UNROLLED for (uint32_t part = 0; part < PARTS; part++) {
      maxima[part] = load_as(TOMBOLA_F32, row->group_max + first, part);
      const lanes_mask open = passes(maxima[part], lowest, part);
      maxima[part] = lanes_select(open, maxima[part], lanes_of(-INFINITY));
      any |= open;
    }
    lanes_u32 words[PARTS] = {0};
    if (lanes_mask_bits(any)) noise_run(&now->key, TB_STREAM_GROUP, first, words);
    UNROLLED for (size_t part = 0; part < PARTS; part++) {
      const lanes_f32 bound = bound_of(now, maxima[part], least_exponential(words[part]));
      lanes_store(bounds + first + part * LANES, bound);
      lanes_store(group_words + first + part * LANES, lanes_from_bits(words[part]));
      highest = lanes_max(highest, bound);
    }
  }
  return highest;
}

/* A level that some twenty bounds reach: the lowest of the highest in each eighth of them. */
static float promising_level(lanes_f32 highest) {
  float level = INFINITY;
  UNROLLED for (int i = 0; i < 8; i++) {
    const float a = highest[i % LANES], b = highest[(i + 8) % LANES], eighth = a > b ? a : b;
    level = eighth < level ? eighth : level;
  }
  return level;
}

/* The sooner the bar rises, the fewer groups open. So the highest bound goes first, then the
 * promising ones, and then the rest, level by level. */
static void draw_from_groups(gumbel_search *now, cut kept, workspace *work) {
  const uint32_t groups = now->row->groups, *words = work->group_words;
  float *bounds = work->bounds;
  const lanes_f32 highest = bound_groups(now, kept, bounds, work->group_words);
  fence limits;
  fence_start(&limits, kept);
  uint32_t *list = work->group_list, count = 1;
  list[0] = find_nth(bounds, groups, lanes_largest(highest), 1);
  if (list[0] == TB_ABSENT) return;
  /* Every group at or above `level` is in the list, or has been. */
  float level = INFINITY, next = promising_level(highest);
  for (;;) {
    for (uint32_t i = 0; i < count; i++) {
      if (bounds[list[i]] >= now->bar) open_group(now, &limits, list[i], words[list[i]]);
      bounds[list[i]] = -INFINITY;
    }
    if (level <= now->bar) return;
    level = next > now->bar ? next : now->bar;
    next = level - 1.5F;
    count = list_kept(bounds, groups, cut_at_least(level), list);
  }
}

/* The word of every group that a list's tokens are in, if the list is so long that this costs less
 * than each token's own. Otherwise NULL, as when memory runs out. */
static const uint32_t *all_group_words(const gumbel_search *now, uint32_t tokens, workspace *work) {
  if (!tokens) return NULL;
  const uint32_t groups =
      round_up((uint32_t)now->row->ids[now->row->columns - 1] / GROUP + 1, GROUP);
  /* One counter gives four words. */
  uint32_t *words = tokens > groups / 2 ? TB_ARENA_NEW(work->arena, uint32_t, groups) : NULL;
  for (uint32_t first = 0; words && first < groups; first += GROUP) {
    lanes_u32 run[PARTS];
    noise_run(&now->key, TB_STREAM_GROUP, first, run);
    memcpy(words + first, run, sizeof run);
  }
  return words;
}

/* Each lane makes its own token's three words. The group's comes first, since most tokens would
 * lose even as its leader. */
static void draw_from_list(gumbel_search *now, cut kept, workspace *work) {
  const view *row = now->row;
  const uint32_t count = list_groups(row, kept, work->group_list);
  int32_t last_ids[GROUP] = {0};
  const uint32_t *group_words = all_group_words(now, count * GROUP, work);
  fence limits;
  fence_start(&limits, kept);
  for (uint32_t i = 0; i < count; i++) {
    const uint32_t first = work->group_list[i] * GROUP, left = row->columns - first;
    float logits[GROUP];
    copy_group(row, first / GROUP, logits);
    if (left < GROUP) memcpy(last_ids, row->ids + first, left * sizeof *last_ids);
    const int32_t *ids = left < GROUP ? last_ids : row->ids + first;
    uint32_t words[GROUP];
    for (size_t j = 0; group_words && j < GROUP; j++)
      words[j] = group_words[(uint32_t)ids[j] / GROUP];
    for (uint32_t part = 0; part < PARTS; part++) {
      candidate_vector tokens = {.logits = load_as(TOMBOLA_F32, logits, part)};
      const lanes_mask open = passes(tokens.logits, fence_at(&limits, first), part);
      if (!lanes_mask_bits(open)) continue;
      const lanes_u32 own = lanes_to_bits(load_as(TOMBOLA_F32, ids, part));
      tokens.group_words = group_words ? lanes_load_words(words + (size_t)part * LANES)
                                       : noise_words(&now->key, TB_STREAM_GROUP, own / GROUP);
      tokens.leads = open;
      if (!contenders(now, &tokens, open)) continue;
      const lanes_u32 leaders = noise_words(&now->key, TB_STREAM_LEADER, own / GROUP);
      tokens.leads = lanes_same_word(leaders % GROUP, own % GROUP);
      tokens.member_words = noise_words(&now->key, TB_STREAM_MEMBER, own);
      const uint32_t bits = contenders(now, &tokens, open);
      if (bits) score_candidates(now, &tokens, bits, first + part * LANES);
    }
  }
}

/* The winner among the columns that `kept` keeps, which include the first. Its index is its column;
 * TB_ABSENT only if the logits changed since their scan. */
static tb_candidate gumbel_max(const distribution *of, cut kept, const tb_noise_key *key,
                               workspace *work) {
  gumbel_search now = {of->row, of->scale, of->temperature,
                       *key,    FIRST_BAR, {{-INFINITY, 0}, 0, TB_ABSENT}};
  if (of->row->ids)
    draw_from_list(&now, kept, work);
  else
    draw_from_groups(&now, kept, work);
  return now.best;
}

#endif
