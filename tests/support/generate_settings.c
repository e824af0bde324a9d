#include <float.h>
#include <math.h>

#include "tests/support/generate.h"
#include "tests/support/reference.h"

static int32_t random_token(const tb_id_source *source, uint32_t odds_of_any) {
  tb_random *random = source->random;
  if (tb_one_in(random, odds_of_any)) return (int32_t)tb_below(random, source->vocab_size);
  return source->favourites.ids[tb_up_to(random, (uint32_t)source->favourites.count) - 1];
}

tombola_tokens tb_random_tokens(const tb_id_source *source, size_t count) {
  const uint32_t odds_of_any = TB_PICK(source->random, uint32_t, 1, 2, 2, 20);
  int32_t *ids = TB_NEW(source->arena, int32_t, count);
  for (size_t i = 0; i < count; i++) ids[i] = random_token(source, odds_of_any);
  return (tombola_tokens){ids, count};
}

static tombola_phrases random_phrases(const tb_id_source *source) {
  const size_t count = tb_up_to(source->random, source->vocab_size < 24 ? 2 : 24);
  tombola_tokens *phrases = TB_NEW(source->arena, tombola_tokens, count);
  for (size_t i = 0; i < count; i++)
    phrases[i] = tb_random_tokens(source, 1 + tb_below(source->random, 3));
  return (tombola_phrases){phrases, count};
}

static tombola_ranges random_ranges(const tb_id_source *source) {
  tb_random *random = source->random;
  const size_t count = tb_up_to(random, 1 + source->vocab_size / 64);
  tombola_range *ranges = TB_NEW(source->arena, tombola_range, count);
  for (size_t i = 0; i < count; i++) {
    const int32_t unit = TB_PICK(random, int32_t, 1, 1, 32, 64);
    const int32_t begin = random_token(source, 2) / unit * unit;
    const int32_t length = (int32_t)tb_up_to(random, 1 + source->vocab_size / (uint32_t)count);
    ranges[i] = (tombola_range){begin, begin + (length - 1) / unit * unit};
  }
  if (tb_one_in(random, 6))
    ranges[0].begin = TB_PICK(random, int32_t, -1, INT32_MIN);
  else if (tb_one_in(random, 6))
    ranges[0].end = INT32_MAX;
  return (tombola_ranges){ranges, count};
}

void tb_random_bans(const tb_id_source *source, tombola_settings *settings) {
  tb_random *random = source->random;
  const uint32_t vocab_size = source->vocab_size;
  if (tb_one_in(random, 4))
    settings->banned_tokens = tb_random_tokens(source, tb_up_to(random, 1 + vocab_size / 2));
  if (tb_one_in(random, 4)) settings->banned_ranges = random_ranges(source);
  if (tb_one_in(random, 4)) {
    /* Near vocab_size / 256 a list changes from being read alone to being a mask. */
    const size_t count = tb_one_in(random, 4) ? vocab_size / 256 + tb_below(random, 3)
                                              : tb_up_to(random, 2 * vocab_size);
    settings->allowed_tokens = tb_random_tokens(source, count);
  }
  if (tb_one_in(random, 4)) settings->bad_words = random_phrases(source);
  if (tb_one_in(random, 4))
    settings->no_repeat_ngram = TB_PICK(random, int32_t, 1, 2, 2, 3, 4, 1024);
}

tombola_masks tb_random_masks(const tb_id_source *source) {
  tb_random *random = source->random;
  const uint32_t whole = (source->vocab_size + 31) / 32, rows = 1 + tb_below(random, 2);
  uint32_t words = tb_one_in(random, 3) ? 1 + tb_below(random, whole + 3) : whole;
  if (words > 2 && 4 * words >= source->vocab_size) words = 2; /* Any more would be refused. */
  const size_t stride = tb_one_in(random, 2) ? 0 : words + tb_below(random, 4);
  const size_t start = (rows - 1) * (stride ? stride : words);
  uint32_t *data = TB_NEW(source->arena, uint32_t, start + words);
  const uint32_t run = TB_PICK(random, uint32_t, 1, 2, 32, 100, 1000000);
  for (uint32_t i = 0, style = 0; i < words; i++) {
    if (i % run == 0) style = tb_below(random, 5);
    const uint32_t word = (uint32_t)tb_random_word(random), one_bit = 1U << word % 32;
    data[start + i] = (const uint32_t[]){word, one_bit, ~one_bit, UINT32_MAX, 0}[style];
  }
  data[start + tb_below(random, words)] |= 1;
  return (tombola_masks){(const int32_t *)data, rows, words, stride, TOMBOLA_HOST};
}

static tombola_biases random_biases(const tb_id_source *source) {
  tb_random *random = source->random;
  const tombola_tokens tokens = tb_random_tokens(source, tb_up_to(random, source->vocab_size));
  bool *taken = TB_NEW(source->arena, bool, source->vocab_size);
  tombola_bias *biases = TB_NEW(source->arena, tombola_bias, tokens.count);
  const bool wild = tb_one_in(random, 3);
  size_t count = 0;
  for (size_t i = 0; i < tokens.count; i++) {
    if (taken[tokens.ids[i]]) continue;
    taken[tokens.ids[i]] = true;
    const float bias =
        wild ? TB_PICK(random, float, 0, -0.0F, 1, -1, -100, 1e-42F, FLT_MAX, -FLT_MAX, -INFINITY)
             : (float)(3 * tb_bell(random));
    biases[count++] = (tombola_bias){tokens.ids[i], bias};
  }
  return (tombola_biases){biases, count};
}

static double random_subtrahend(tb_random *random) {
  if (tb_one_in(random, 6)) return TB_PICK(random, double, FLT_MAX, -FLT_MAX, 1e-44, 1e-60, 1, -1);
  return tb_bell(random);
}

void tb_random_adjustments(const tb_id_source *source, tombola_settings *settings) {
  tb_random *random = source->random;
  if (tb_one_in(random, 3)) settings->logit_bias = random_biases(source);
  if (tb_one_in(random, 2))
    settings->repetition_penalty = TB_PICK(random, double, 1.1, 1.3, 1.3, 2, 0.7, FLT_MIN, FLT_MAX);
  if (tb_one_in(random, 3)) settings->frequency_penalty = random_subtrahend(random);
  if (tb_one_in(random, 3)) settings->presence_penalty = random_subtrahend(random);
  settings->penalize_prompt = tb_one_in(random, 3);
  if (tb_one_in(random, 2))
    settings->penalty_window = TB_PICK(random, int32_t, 0, 1, 2, 3, 5, 15, 16, 17, 64, INT32_MAX);
}

double tb_random_temperature(tb_random *random) {
  if (tb_one_in(random, 6)) return pow(10, -45 + 83.5 * tb_uniform(random));
  if (tb_one_in(random, 10))
    return TB_PICK(random, double, DBL_TRUE_MIN, FLT_TRUE_MIN, FLT_MIN, 0x1p-90, 0x1.fffffep-91,
                   0x1p-100, 0x1p100, 0x1.000002p100, 1e38, FLT_MAX, DBL_MAX);
  return TB_PICK(random, double, 0, 0.05, 0.3, 0.7, 0.8, 1, 1, 1, 1.5, 4);
}

/* Around the counts at which selection changes its method. */
static int32_t random_count(tb_random *random, uint32_t vocab_size) {
  if (tb_one_in(random, 2)) return (int32_t)tb_up_to(random, vocab_size);
  const int32_t size = (int32_t)vocab_size, groups = (size + 63) / 64;
  const int32_t near = TB_PICK(random, int32_t, 1, 16, 32, 50, 64, 256, groups / 2, groups, groups,
                               size, INT32_MAX - 1);
  return near - 1 + (int32_t)tb_below(random, 3);
}

static double random_fraction(tb_random *random) {
  if (tb_one_in(random, 3)) return tb_uniform(random);
  return TB_PICK(random, double, 0, DBL_TRUE_MIN, 1e-30, 1e-8, 1e-3, 0.05, 0.25, 0.5, 0.75, 0.9,
                 0.9, 0.95, 0.999, 1 - 1e-9, 1 - 0x1p-53, 1);
}

/* Settings only point to their chain, so the orders are made once and kept. */
static tombola_stages random_chain(tb_random *random) {
  enum { ORDERS = 512, MOST_STAGES = 16 };
  static _Thread_local tombola_stage orders[ORDERS][MOST_STAGES];
  const uint32_t number = tb_below(random, ORDERS);
  tombola_stage *order = orders[number];
  if (order[0] == order[1]) {
    tb_random own = {number};
    for (uint32_t i = 0; i < tb_reference_stage_count; i++) {
      const uint32_t other = tb_below(&own, i + 1);
      order[i] = order[other];
      order[other] = (tombola_stage)i;
    }
  }
  return (tombola_stages){order, tb_reference_stage_count};
}

static double random_cutoff(tb_random *random) {
  return tb_one_in(random, 3) ? random_fraction(random) : pow(10, -5 * tb_uniform(random));
}

void tb_random_stages(tb_random *random, tombola_settings *settings) {
  if (tb_one_in(random, 5))
    settings->top_n_sigma = TB_PICK(random, double, 1e-9, 0.3, 1, 1, 2, 3.5, 8, FLT_MAX);
  if (tb_one_in(random, 4)) settings->typical_p = random_fraction(random);
  if (tb_one_in(random, 6)) settings->epsilon_cutoff = random_cutoff(random);
  if (tb_one_in(random, 6)) settings->eta_cutoff = random_cutoff(random);
  if (tb_one_in(random, 4)) {
    settings->xtc_probability = TB_PICK(random, double, 0.5, 1, 1);
    settings->xtc_threshold = random_cutoff(random);
  }
  if (tb_one_in(random, 5)) {
    settings->dynatemp_range = TB_PICK(random, double, 1e-60, 0.2, 0.5, 0.5, 3, FLT_MAX);
    settings->dynatemp_exponent = TB_PICK(random, double, 0, 0.5, 1, 1, 2, 300, FLT_MAX);
  }
  if (tb_one_in(random, 4))
    settings->min_keep = TB_PICK(random, int32_t, 1, 2, 3, 10, 600, INT32_MAX);
  if (tb_one_in(random, 2)) settings->chain = random_chain(random);
}

void tb_turn_off_random_stages(tombola_settings *settings) {
  settings->top_n_sigma = settings->epsilon_cutoff = settings->eta_cutoff = 0;
  settings->xtc_probability = settings->dynatemp_range = 0;
  settings->typical_p = 1;
  settings->min_keep = 0;
}

void tb_random_truncation(tb_random *random, uint32_t vocab_size, tombola_settings *settings) {
  if (tb_one_in(random, 4)) settings->min_p = random_fraction(random);
  if (tb_one_in(random, 3)) settings->top_k = random_count(random, vocab_size);
  if (tb_one_in(random, 2)) settings->top_p = random_fraction(random);
  if (tb_one_in(random, 3)) settings->order = (tombola_order)tb_below(random, 4);
  if (tb_one_in(random, 2)) tb_random_stages(random, settings);
}

void tb_random_report(tb_random *random, uint32_t vocab_size, tombola_settings *settings) {
  if (!tb_one_in(random, 3))
    settings->logprobs = tb_one_in(random, 3) ? random_count(random, vocab_size)
                                              : TB_PICK(random, int32_t, 0, 1, 5, 20);
  if (!tb_one_in(random, 3))
    settings->logprobs_mode = (tombola_logprobs_mode)(1 + tb_below(random, 3));
  settings->entropy = tb_one_in(random, 4);
  if (tb_one_in(random, 4))
    settings->kept_tokens = tb_one_in(random, 2) ? TB_PICK(random, int32_t, 1, 8, 64, INT32_MAX)
                                                 : (int32_t)tb_up_to(random, vocab_size);
}

void tb_avoid_raw_entropy(tombola_settings *settings) {
  const tombola_logprobs_mode mode = settings->logprobs_mode;
  if (mode == TOMBOLA_LOGPROBS_RAW || mode == TOMBOLA_LOGPROBS_MASKED) settings->entropy = false;
}

void tb_random_stops(const tb_id_source *source, tombola_settings *settings) {
  tb_random *random = source->random;
  if (tb_one_in(random, 2)) settings->stop_tokens = tb_random_tokens(source, tb_up_to(random, 4));
  if (tb_one_in(random, 2)) settings->stop_sequences = random_phrases(source);
  if (tb_one_in(random, 2)) settings->min_tokens = (int32_t)tb_up_to(random, 64);
  if (tb_one_in(random, 3))
    settings->max_tokens = settings->min_tokens + (int32_t)tb_up_to(random, 128) - 1;
}
