/* The definition of what is reported beside a token: logprobs in each mode, the entropy, and the
 * kept set. */
#include "tests/support/reference.h"
#include "tests/support/reference_history.h"

/* No mask applies where a token is forced. */
static tombola_logprobs_mode mode_of(const tb_test_case *test_case) {
  const tombola_settings *settings = &test_case->settings;
  const bool has_mask = test_case->masks.rows &&
                        tb_reference_forced(settings, test_case->prompt, test_case->output) < 0;
  const tombola_logprobs_mode mode = settings->logprobs_mode;
  return mode == TOMBOLA_LOGPROBS_MASKED && !has_mask ? TOMBOLA_LOGPROBS_RAW : mode;
}

static tb_ranking masked_ranking(const tb_test_case *test_case, tb_test_arena *arena) {
  float *logits = TB_NEW(arena, float, test_case->vocab_size);
  for (uint32_t token = 0; token < test_case->vocab_size; token++)
    logits[token] =
        tb_reference_mask_allows(&test_case->masks, token) ? test_case->logits[token] : -INFINITY;
  return tb_reference_ranking(logits, test_case->vocab_size, arena);
}

/* The chain runs with the temperature's settings alone, and a greedy row does without even those.
 */
static tb_ranking tempered_ranking(const tb_test_case *test_case, tb_test_arena *arena) {
  const tombola_settings *given = &test_case->settings;
  const tb_ranking whole =
      tb_reference_ranking(tb_reference_logits(test_case, arena), test_case->vocab_size, arena);
  if (given->temperature == 0 && (float)given->dynatemp_range == 0) return whole;
  tb_test_case untruncated = tb_case_of(NULL, 0);
  untruncated.settings.temperature = given->temperature;
  untruncated.settings.dynatemp_range = given->dynatemp_range;
  untruncated.settings.dynatemp_exponent = given->dynatemp_exponent;
  return tb_reference_truncate(whole, &untruncated);
}

static tb_ranking reported_ranking(tb_ranking kept, const tb_test_case *test_case,
                                   tb_test_arena *arena) {
  const tombola_logprobs_mode mode = mode_of(test_case);
  if (mode == TOMBOLA_LOGPROBS_PROCESSED) return kept;
  if (mode == TOMBOLA_LOGPROBS_MASKED) return masked_ranking(test_case, arena);
  if (mode == TOMBOLA_LOGPROBS_TEMPERED) return tempered_ranking(test_case, arena);
  return tb_reference_ranking(test_case->logits, test_case->vocab_size, arena);
}

static tb_normalizer normalizer_of(tb_ranking ranking) {
  return tb_normalizer_of(ranking.entries[0].logit, ranking.temperature,
                          tb_reference_mass(ranking, ranking.count, ranking.temperature));
}

static void report_logprobs(tb_ranking ranking, const tb_test_case *test_case, tb_answer *answer,
                            tb_test_arena *arena) {
  const tb_normalizer normalizer = mode_of(test_case) == TOMBOLA_LOGPROBS_RAW && test_case->sparse
                                       ? (tb_normalizer){0, 1, test_case->sparse->log_normalizer}
                                       : normalizer_of(ranking);
  float *logprobs = TB_NEW(arena, float, test_case->vocab_size);
  for (uint32_t token = 0; token < test_case->vocab_size; token++) logprobs[token] = -INFINITY;
  for (uint32_t place = 0; place < ranking.count; place++) {
    const tb_ranked_token entry = ranking.entries[place];
    logprobs[entry.token] = tb_logprob(entry.logit, &normalizer);
    if (entry.token == answer->token) answer->rank = place + 1;
    if ((int32_t)place < test_case->settings.logprobs) {
      answer->top_tokens[place] = entry.token;
      answer->top_logprobs[answer->top_count++] = logprobs[entry.token];
    }
  }
  if (answer->token >= 0) answer->logprob = logprobs[answer->token];
  for (size_t i = 0; i < answer->score_count; i++)
    answer->scores[i] =
        logprobs[test_case->kind == TOMBOLA_SCORE ? (size_t)test_case->score_tokens.ids[i] : i];
}

static void report_kept_set(tb_ranking kept, tb_answer *answer) {
  const tb_normalizer normalizer = normalizer_of(kept);
  answer->kept_count = kept.count;
  if (answer->token >= 0) answer->kept_logprob = -INFINITY;
  for (uint32_t place = 0; place < kept.count; place++) {
    const tb_ranked_token entry = kept.entries[place];
    if (place < answer->kept_room) answer->kept_tokens[place] = entry.token;
    if (entry.token == answer->token) answer->kept_logprob = tb_logprob(entry.logit, &normalizer);
  }
}

void tb_reference_report(tb_ranking kept, const tb_test_case *test_case, tb_answer *answer,
                         tb_test_arena *arena) {
  const tombola_settings *settings = &test_case->settings;
  if (settings->kept_tokens) report_kept_set(kept, answer);
  const bool has_logprobs = settings->logprobs >= 0 || answer->token < 0;
  if (!has_logprobs && !settings->entropy) return;
  const tb_ranking ranking = reported_ranking(kept, test_case, arena);
  if (has_logprobs) report_logprobs(ranking, test_case, answer, arena);
  if (settings->entropy)
    answer->entropy = (float)tb_entropy(tb_reference_entropy_sums(ranking, ranking.temperature));
}
