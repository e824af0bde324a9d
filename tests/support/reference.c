#include "tests/support/reference.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/draw/lanes_scalar.h"
/* After the lanes that it is written over. */
#include "core/draw/arithmetic.h"

/* ---- Forbid, bias, penalise ---- */

static bool ends_with(tombola_tokens tokens, const int32_t *ending, size_t length) {
  if (length > tokens.count) return false;
  for (size_t i = 0; i < length; i++)
    if (tokens.ids[tokens.count - length + i] != ending[i]) return false;
  return true;
}

static void forbid_tokens(float *logits, tombola_tokens tokens) {
  for (size_t i = 0; i < tokens.count; i++) logits[tokens.ids[i]] = -INFINITY;
}

static void forbid_completion(float *logits, uint32_t vocab_size, tombola_tokens history,
                              tombola_tokens phrase) {
  const int32_t last = phrase.ids[phrase.count - 1];
  if ((uint32_t)last < vocab_size && ends_with(history, phrase.ids, phrase.count - 1))
    logits[last] = -INFINITY;
}

bool tb_reference_mask_allows(const tombola_masks *masks, uint32_t token) {
  if (!masks->rows) return true;
  if (token / 32 >= masks->words) return false;
  return (uint32_t)tb_mask_of(masks)[token / 32] >> token % 32 & 1;
}

static void forbid_by_lists(float *logits, const tb_test_case *test_case, tb_test_arena *arena) {
  const tombola_settings *settings = &test_case->settings;
  bool *listed = TB_NEW(arena, bool, test_case->vocab_size);
  const tombola_tokens allowed = settings->allowed_tokens;
  for (size_t i = 0; allowed.ids && i < allowed.count; i++) listed[allowed.ids[i]] = true;
  for (uint32_t token = 0; token < test_case->vocab_size; token++)
    if ((allowed.ids && !listed[token]) || !tb_reference_mask_allows(&test_case->masks, token))
      logits[token] = -INFINITY;
  forbid_tokens(logits, settings->banned_tokens);
  for (size_t i = 0; i < settings->banned_ranges.count; i++) {
    const tombola_range range = settings->banned_ranges.items[i];
    for (int32_t token = range.begin < 0 ? 0 : range.begin;
         token < range.end && token < (int32_t)test_case->vocab_size; token++)
      logits[token] = -INFINITY;
  }
}

static void forbid_by_history(float *logits, const tb_test_case *test_case, tombola_tokens history,
                              tb_test_arena *arena) {
  const tombola_settings *settings = &test_case->settings;
  const float *biases = tb_reference_biases(test_case, history, arena);
  for (uint32_t token = 0; token < test_case->vocab_size; token++)
    if (biases[token] == -INFINITY) logits[token] = -INFINITY;
  for (size_t i = 0; i < settings->bad_words.count; i++)
    forbid_completion(logits, test_case->vocab_size,
                      settings->bad_words_in_prompt ? history : test_case->output,
                      settings->bad_words.items[i]);
  const size_t size = (size_t)settings->no_repeat_ngram;
  const size_t window = (size_t)settings->no_repeat_ngram_window;
  for (size_t start = 0; size && start + size <= history.count; start++)
    if (history.count - start <= window &&
        !tb_reference_is_exempt(settings, history.ids[start + size - 1]))
      forbid_completion(logits, test_case->vocab_size, history,
                        (tombola_tokens){history.ids + start, size});
}

static bool forbids_stops(const tb_test_case *test_case, tombola_tokens history,
                          tb_test_arena *arena) {
  const tombola_settings *settings = &test_case->settings;
  if (test_case->output.count >= (size_t)settings->min_tokens) return false;
  if (settings->beam_width || !(test_case->masks.rows || test_case->follows_trie)) return true;
  float *others = TB_NEW(arena, float, test_case->vocab_size);
  forbid_by_lists(others, test_case, arena);
  forbid_by_history(others, test_case, history, arena);
  forbid_tokens(others, settings->stop_tokens);
  return tb_reference_ranking(others, test_case->vocab_size, arena).count;
}

static float saturated(float value) { return isinf(value) ? copysignf(FLT_MAX, value) : value; }

static void penalise(float *logits, const tb_test_case *test_case, tombola_tokens history,
                     tb_test_arena *arena) {
  const tombola_settings *settings = &test_case->settings;
  bool *seen = TB_NEW(arena, bool, test_case->vocab_size);
  uint32_t *counts = TB_NEW(arena, uint32_t, test_case->vocab_size);
  for (size_t i = 0; i < history.count; i++) {
    if (settings->penalty_window >= 0 && history.count - i > (size_t)settings->penalty_window)
      continue;
    if ((uint32_t)history.ids[i] >= test_case->vocab_size) continue;
    if (tb_reference_is_exempt(settings, history.ids[i])) continue;
    if (i >= test_case->prompt.count || settings->repetition_in_prompt) seen[history.ids[i]] = true;
    if (i >= test_case->prompt.count || settings->penalize_prompt) counts[history.ids[i]]++;
  }
  const float repetition = (float)settings->repetition_penalty;
  const float *dry = tb_reference_dry(test_case, history, arena);
  for (uint32_t token = 0; token < test_case->vocab_size; token++) {
    float logit = logits[token];
    if (!isfinite(logit)) continue;
    if (seen[token]) logit = saturated(logit > 0 ? logit / repetition : logit * repetition);
    if (counts[token]) {
      logit = saturated(logit - (float)counts[token] * (float)settings->frequency_penalty);
      logit = saturated(logit - (float)settings->presence_penalty);
    }
    logits[token] = saturated(logit - dry[token]);
  }
}

float *tb_reference_logits(const tb_test_case *test_case, tb_test_arena *arena) {
  float *logits = TB_NEW(arena, float, test_case->vocab_size);
  memcpy(logits, test_case->logits, test_case->vocab_size * sizeof *logits);
  const int32_t forced =
      tb_reference_forced(&test_case->settings, test_case->prompt, test_case->output);
  if (forced >= 0) {
    for (uint32_t token = 0; token < test_case->vocab_size; token++)
      if (token != (uint32_t)forced) logits[token] = -INFINITY;
    return logits;
  }
  const tombola_tokens history = tb_joined(test_case->prompt, test_case->output, arena);
  forbid_by_lists(logits, test_case, arena);
  forbid_by_history(logits, test_case, history, arena);
  if (forbids_stops(test_case, history, arena))
    forbid_tokens(logits, test_case->settings.stop_tokens);
  const float *biases = tb_reference_biases(test_case, history, arena);
  for (uint32_t token = 0; token < test_case->vocab_size; token++)
    if (biases[token] != 0 && isfinite(logits[token]))
      logits[token] = saturated(logits[token] + biases[token]);
  penalise(logits, test_case, history, arena);
  return logits;
}

/* ---- Rank and draw ---- */

static int in_rank_order(const void *first, const void *second) {
  const tb_ranked_token *a = first, *b = second;
  if (a->logit != b->logit) return a->logit > b->logit ? -1 : 1;
  return a->token - b->token;
}

tb_ranking tb_reference_ranking(const float *logits, uint32_t vocab_size, tb_test_arena *arena) {
  tb_ranking ranking = {TB_NEW(arena, tb_ranked_token, vocab_size), 0, 1};
  for (uint32_t token = 0; token < vocab_size; token++)
    if (isfinite(logits[token]))
      ranking.entries[ranking.count++] = (tb_ranked_token){logits[token], (int32_t)token};
  qsort(ranking.entries, ranking.count, sizeof *ranking.entries, in_rank_order);
  return ranking;
}

tb_noise_key tb_reference_noise(const tb_test_case *test_case) {
  const uint32_t offset = test_case->purpose / TB_PURPOSE(0, 1);
  return (tb_noise_key){test_case->settings.seed, test_case->sample_index,
                        (uint32_t)test_case->output.count - offset, test_case->purpose};
}

float tb_reference_log_noise(const tb_test_case *test_case, int32_t token) {
  const tb_noise_key key = tb_reference_noise(test_case);
  const uint32_t id = (uint32_t)token, group = id / TB_GROUP;
  return tb_log_noise(tb_noise_word(&key, TB_STREAM_GROUP, group),
                      tb_noise_word(&key, TB_STREAM_MEMBER, id),
                      tb_noise_word(&key, TB_STREAM_LEADER, group) % TB_GROUP == id % TB_GROUP);
}

uint32_t tb_reference_gumbel_max(tb_ranking ranking, const tb_test_case *test_case) {
  const float temperature = ranking.temperature;
  uint32_t winner = 0;
  tb_score best = {-INFINITY, 0};
  for (uint32_t place = 0; place < ranking.count; place++) {
    const tb_ranked_token entry = ranking.entries[place];
    const tb_score score =
        tb_score_of(entry.logit, temperature, tb_reference_log_noise(test_case, entry.token));
    if (score.high > best.high || (score.high == best.high && score.low > best.low)) {
      best = score;
      winner = place;
    }
  }
  return winner;
}

/* ---- The whole row ---- */

static tombola_status work_out(const tb_test_case *test_case, tb_answer *answer,
                               tb_test_arena *arena) {
  const tombola_settings *settings = &test_case->settings;
  answer->finish = tb_reference_finish_after(settings, test_case->prompt, test_case->output);
  if (answer->finish && !test_case->never_ends) return TOMBOLA_FINISHED;
  const float *logits = tb_reference_logits(test_case, arena);
  for (uint32_t token = 0; token < test_case->vocab_size; token++) {
    if (logits[token] < INFINITY) continue;
    (void)snprintf(answer->error.message, sizeof answer->error.message, "token %u is", token);
    return TOMBOLA_BAD_LOGITS;
  }
  tb_ranking ranking = tb_reference_ranking(logits, test_case->vocab_size, arena);
  if (!ranking.count) return TOMBOLA_NOTHING_LEFT;
  ranking = tb_reference_truncate(ranking, test_case);
  if (test_case->kind == TOMBOLA_DRAW || test_case->kind == TOMBOLA_PEEK) {
    answer->token = test_case->emitted
                        ? *test_case->emitted
                        : ranking.entries[tb_reference_gumbel_max(ranking, test_case)].token;
    answer->finish = tb_reference_finish_after(
        settings, test_case->prompt,
        tb_joined(test_case->output, (tombola_tokens){&answer->token, 1}, arena));
  }
  tb_reference_report(ranking, test_case, answer, arena);
  return TOMBOLA_OK;
}

tb_answer tb_reference(const tb_test_case *test_case, tb_test_arena *arena) {
  tb_answer answer = tb_blank_answer(test_case, arena);
  tb_test_arena scratch = {0};
  answer.status = work_out(test_case, &answer, &scratch);
  tb_test_arena_free(&scratch);
  return answer;
}
