#include "tests/support/reference_history.h"

#include <float.h>
#include <math.h>

#include "core/draw/scalar.h"

/* Whether the first `length` tokens end with these. */
static bool ends_with(const int32_t *tokens, size_t length, const int32_t *ending, size_t count) {
  if (count > length) return false;
  for (size_t i = 0; i < count; i++)
    if (tokens[length - count + i] != ending[i]) return false;
  return true;
}

bool tb_reference_is_exempt(const tombola_settings *settings, int32_t token) {
  for (size_t i = 0; i < settings->penalty_exempt.count; i++)
    if (settings->penalty_exempt.ids[i] == token) return true;
  return false;
}

/* ---- Biases ---- */

static void add_bias(float *sum, float bias) {
  const bool forbids = *sum == -INFINITY || bias == -INFINITY;
  *sum = forbids ? -INFINITY : fmaxf(-FLT_MAX, fminf(*sum + bias, FLT_MAX));
}

float *tb_reference_biases(const tb_test_case *test_case, tombola_tokens history,
                           tb_test_arena *arena) {
  const tombola_settings *settings = &test_case->settings;
  float *sums = TB_NEW(arena, float, test_case->vocab_size);
  for (size_t i = 0; i < settings->logit_bias.count; i++)
    add_bias(&sums[settings->logit_bias.items[i].token], settings->logit_bias.items[i].bias);
  for (int has_lead = 0; has_lead < 2; has_lead++) {
    for (size_t i = 0; i < settings->sequence_bias.count; i++) {
      const tombola_sequence_bias given = settings->sequence_bias.items[i];
      const size_t lead = given.tokens.count - 1;
      if ((lead > 0) == has_lead && ends_with(history.ids, history.count, given.tokens.ids, lead))
        add_bias(&sums[given.tokens.ids[lead]], given.bias);
    }
  }
  return sums;
}

/* ---- DRY ---- */

static bool ends_with_breaker(const tombola_settings *settings, const int32_t *tokens,
                              size_t length) {
  for (size_t i = 0; i < settings->dry_breakers.count; i++) {
    const tombola_tokens breaker = settings->dry_breakers.items[i];
    if (ends_with(tokens, length, breaker.ids, breaker.count)) return true;
  }
  return false;
}

/* The power is the product of the base's repeated squares, from the least. */
static float dry_penalty(const tombola_settings *settings, size_t exponent) {
  double power = 1, square = (float)settings->dry_base;
  for (size_t bit = 1; bit <= exponent; bit *= 2, square *= square)
    if (exponent & bit) power *= square;
  return (float)fmin((float)settings->dry_multiplier * power, FLT_MAX);
}

float *tb_reference_dry(const tb_test_case *test_case, tombola_tokens history,
                        tb_test_arena *arena) {
  const tombola_settings *settings = &test_case->settings;
  float *penalties = TB_NEW(arena, float, test_case->vocab_size);
  if ((float)settings->dry_multiplier == 0) return penalties;
  size_t count = history.count, since_breaker = 0;
  if (settings->dry_window >= 0 && (size_t)settings->dry_window < count)
    count = (size_t)settings->dry_window;
  const int32_t *window = history.ids + history.count - count;
  while (since_breaker < count && !ends_with_breaker(settings, window, count - since_breaker))
    since_breaker++;
  for (size_t place = 1; place < count; place++) {
    const int32_t token = window[place];
    size_t run = 0;
    while (run < place && run < since_breaker && window[place - 1 - run] == window[count - 1 - run])
      run++;
    if (run < (size_t)settings->dry_allowed_length || (uint32_t)token >= test_case->vocab_size ||
        ends_with_breaker(settings, &token, 1) || tb_reference_is_exempt(settings, token))
      continue;
    penalties[token] =
        fmaxf(penalties[token], dry_penalty(settings, run - (size_t)settings->dry_allowed_length));
  }
  return penalties;
}

/* ---- Thinking and loops ---- */

static bool ends_with_loop(const tombola_settings *settings, const int32_t *output, size_t length) {
  const size_t count = (size_t)settings->loop_count;
  for (size_t period = 1; period <= (size_t)settings->loop_period && count * period <= length;
       period++) {
    size_t copies = 1;
    while (copies < count &&
           ends_with(output, length - copies * period, output + length - period, period))
      copies++;
    if (copies == count) return true;
  }
  return false;
}

tb_reference_thinking tb_thinking_after(const tombola_settings *settings, tombola_tokens prompt,
                                        tombola_tokens output) {
  tb_reference_thinking now = {0};
  if (!settings->thinking_start.count) return now;
  tb_test_arena arena = {0};
  const tombola_tokens history = tb_joined(prompt, output, &arena);
  for (size_t length = 1; length <= history.count; length++) {
    const tombola_tokens marker = now.is_open ? settings->thinking_end : settings->thinking_start;
    if (ends_with(history.ids + now.since, length - now.since, marker.ids, marker.count))
      now = (tb_reference_thinking){!now.is_open, false, length};
    if (now.is_open && !now.has_looped && length > prompt.count)
      now.has_looped = ends_with_loop(settings, output.ids, length - prompt.count);
  }
  tb_test_arena_free(&arena);
  return now;
}

int32_t tb_reference_forced(const tombola_settings *settings, tombola_tokens prompt,
                            tombola_tokens output) {
  if (output.count < settings->forced_tokens.count)
    return settings->forced_tokens.ids[output.count];
  const tb_reference_thinking now = tb_thinking_after(settings, prompt, output);
  const size_t thought = prompt.count + output.count - now.since;
  const bool is_spent =
      settings->thinking_budget >= 0 && thought >= (size_t)settings->thinking_budget;
  if (!now.is_open || !(is_spent || now.has_looped)) return -1;
  tb_test_arena arena = {0};
  const int32_t *block = tb_joined(prompt, output, &arena).ids + now.since;
  const tombola_tokens closing =
      tb_joined(settings->thinking_message, settings->thinking_end, &arena);
  size_t done = closing.count - 1;
  while (!ends_with(block, thought, closing.ids, done)) done--;
  const int32_t token = closing.ids[done];
  tb_test_arena_free(&arena);
  return token;
}

tombola_finish tb_reference_finish(const tombola_settings *settings, tombola_tokens output) {
  const bool is_late = output.count > (size_t)settings->min_tokens;
  for (size_t i = 0; (is_late || !settings->beam_width) && i < settings->stop_tokens.count; i++)
    if (!settings->ignore_stop_tokens &&
        ends_with(output.ids, output.count, settings->stop_tokens.ids + i, 1))
      return TOMBOLA_FINISH_STOP_TOKEN;
  if (is_late) {
    for (size_t i = 0; i < settings->stop_sequences.count; i++) {
      const tombola_tokens phrase = settings->stop_sequences.items[i];
      if (ends_with(output.ids, output.count, phrase.ids, phrase.count))
        return TOMBOLA_FINISH_STOP_SEQUENCE;
    }
  }
  const bool full = settings->max_tokens >= 0 && output.count >= (size_t)settings->max_tokens;
  return full ? TOMBOLA_FINISH_MAX_TOKENS : TOMBOLA_FINISH_RUNNING;
}

tombola_finish tb_reference_finish_after(const tombola_settings *settings, tombola_tokens prompt,
                                         tombola_tokens output) {
  const tombola_finish finish = tb_reference_finish(settings, output);
  if (finish) return finish;
  const bool loops = output.count >= (size_t)settings->min_tokens &&
                     ends_with_loop(settings, output.ids, output.count) &&
                     !tb_thinking_after(settings, prompt, output).is_open;
  return loops ? TOMBOLA_FINISH_LOOP : finish;
}
