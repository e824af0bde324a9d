#include "core/settings/check.h"

#include <math.h>

#include "core/base/error.h"
#include "core/base/id_order.h"
#include "core/settings/chain.h"
#include "core/settings/search.h"

static tombola_status check_pointer(const char *name, const void *items, size_t count,
                                    tombola_error *error) {
  if (count && !items) return TB_INVALID(error, "%s has %zu entries but is NULL", name, count);
  if (count > TOMBOLA_MAX_HISTORY)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "%s has %zu entries; the limit is %d", name,
                   count, TOMBOLA_MAX_HISTORY);
  return TOMBOLA_OK;
}

tombola_status tb_settings_check_readable(const tombola_settings *settings, tombola_error *error) {
  TB_TRY(TB_CHECK_SIZE(settings, "settings", tombola_default_settings(), error));
  if (!tb_has_lists(settings)) return TOMBOLA_OK;
  for (const tb_setting *which = tb_settings; which < tb_settings + tb_setting_count; which++) {
    if (!tb_is_list(which)) continue;
    const tb_list list = tb_list_in(settings, which);
    if (!list.count) continue;
    TB_TRY(check_pointer(which->info.name, list.items, list.count, error));
    for (size_t i = 0; tb_has_phrases(which) && i < list.count; i++) {
      const tombola_tokens *phrase = tb_phrase_at(which, list.items, i);
      TB_TRY(check_pointer(which->info.name, phrase->ids, phrase->count, error));
    }
  }
  return TOMBOLA_OK;
}

tombola_status tb_tokens_check(const char *name, tombola_tokens tokens, uint32_t vocab_size,
                               uint32_t *id_limit, tombola_error *error) {
  if (!tokens.count) return TOMBOLA_OK;
  const uint32_t largest = tb_largest_id(tokens.ids, tokens.count);
  if (largest > INT32_MAX)
    return TB_INVALID(error, "%s: token %d is negative", name, (int32_t)largest);
  if (largest >= vocab_size)
    return TB_INVALID(error, "%s: token %u is outside %s vocabulary of %u", name, largest,
                      vocab_size == TOMBOLA_MAX_VOCAB_SIZE ? "the largest" : "the", vocab_size);
  if (largest >= *id_limit) *id_limit = largest + 1;
  return TOMBOLA_OK;
}

static tombola_status check_item(const tb_setting *which, tb_list list, size_t index,
                                 uint32_t vocab_size, uint32_t *id_limit, tombola_error *error) {
  const char *name = which->info.name;
  if (which->type == TB_SETTING_STAGES) {
    const uint32_t stage = ((const uint32_t *)list.items)[index];
    return stage < TB_STAGE_COUNT ? TOMBOLA_OK
                                  : TB_INVALID(error, "%s: %d is no stage", name, (int32_t)stage);
  }
  if (which->type == TB_SETTING_RANGES) {
    const tombola_range range = ((const tombola_range *)list.items)[index];
    if (range.begin <= range.end) return TOMBOLA_OK;
    return TB_INVALID(error, "%s: %d:%d ends before it begins", name, range.begin, range.end);
  }
  if (which->type == TB_SETTING_BIASES) {
    const tombola_bias *bias = (const tombola_bias *)list.items + index;
    if (!(bias->bias < INFINITY))
      return TB_INVALID(error, "%s: the bias of token %d must be finite or -inf, not %g", name,
                        bias->token, bias->bias);
    return tb_tokens_check(name, (tombola_tokens){&bias->token, 1}, vocab_size, id_limit, error);
  }
  if (which->type == TB_SETTING_SEQUENCE_BIASES) {
    const float bias = ((const tombola_sequence_bias *)list.items)[index].bias;
    if (!(bias < INFINITY))
      return TB_INVALID(error, "%s: the bias of entry %zu must be finite or -inf, not %g", name,
                        index, bias);
  }
  const tombola_tokens phrase = *tb_phrase_at(which, list.items, index);
  if (!phrase.count) return TB_INVALID(error, "%s: entry %zu is empty", name, index);
  return tb_tokens_check(name, phrase, vocab_size, id_limit, error);
}

static tombola_status check_list(const tb_setting *which, tb_list list, uint32_t vocab_size,
                                 uint32_t *id_limit, tombola_error *error) {
  if (which->offset == offsetof(tombola_settings, beam_widths))
    return tb_check_beam_widths((tombola_tokens){list.items, list.count}, error);
  if (which->type == TB_SETTING_TOKENS)
    return tb_tokens_check(which->info.name, (tombola_tokens){list.items, list.count}, vocab_size,
                           id_limit, error);
  for (size_t i = 0; i < list.count; i++)
    TB_TRY(check_item(which, list, i, vocab_size, id_limit, error));
  return TOMBOLA_OK;
}

inline tombola_status tb_setting_check(const tombola_settings *settings, const tb_setting *which,
                                       uint32_t vocab_size, uint32_t *id_limit,
                                       tombola_error *error) {
  if (tb_is_list(which)) {
    const tb_list list = tb_list_in(settings, which);
    return list.count ? check_list(which, list, vocab_size, id_limit, error) : TOMBOLA_OK;
  }
  if (which->type == TB_SETTING_FLAG || which->type == TB_SETTING_SEED) return TOMBOLA_OK;
  const void *field = tb_setting_in(settings, which);
  const double value =
      which->type == TB_SETTING_NUMBER ? *(const double *)field : *(const int32_t *)field;
  if (tb_is_in_range(value, which->lowest, which->highest)) return TOMBOLA_OK;
  return TB_INVALID(error, "%s must be %s, not %.10g", which->info.name, which->range, value);
}

/* The first setting that a search cannot honour, apart from the stages of the chain. */
static const char *not_for_searches(const tombola_settings *settings) {
  if (settings->logprobs >= 0) return "logprobs";
  if (settings->entropy) return "entropy";
  if (settings->kept_tokens) return "kept_tokens";
  if (settings->ignore_stop_tokens) return "ignore_stop_tokens";
  if (settings->dry_multiplier != 0) return "dry_multiplier";
  if (settings->no_repeat_ngram_window >= 0) return "no_repeat_ngram_window";
  if (settings->thinking_start.count) return "thinking_start";
  if (settings->loop_period) return "loop_period";
  if (settings->repetition_penalty != 1 && settings->penalty_exempt.count)
    return "penalty_exempt with repetition_penalty";
  if (settings->repetition_penalty != 1 && !settings->repetition_in_prompt)
    return "repetition_in_prompt set to false";
  if (settings->frequency_penalty != 0) return "frequency_penalty";
  return settings->presence_penalty != 0 ? "presence_penalty" : NULL;
}

static tombola_status check_length(const char *name, size_t count, size_t limit,
                                   tombola_error *error) {
  if (count <= limit) return TOMBOLA_OK;
  return TB_INVALID(error, "%s has %zu tokens; the limit is %zu", name, count, limit);
}

static tombola_status check_thinking(const tombola_settings *settings, tombola_error *error) {
  if (settings->thinking_start.count && settings->thinking_end.count) {
    TB_TRY(check_length("thinking_start", settings->thinking_start.count, TB_MAX_MARKER, error));
    TB_TRY(check_length("thinking_end", settings->thinking_end.count, TB_MAX_MARKER, error));
    return check_length("thinking_message", settings->thinking_message.count, TB_MAX_MESSAGE,
                        error);
  }
  if (settings->thinking_start.count) return TB_INVALID(error, "thinking_start needs thinking_end");
  if (settings->thinking_end.count) return TB_INVALID(error, "thinking_end needs thinking_start");
  if (settings->thinking_budget < 0 && !settings->thinking_message.count) return TOMBOLA_OK;
  return TB_INVALID(error, "%s needs thinking_start and thinking_end",
                    settings->thinking_budget < 0 ? "thinking_message" : "thinking_budget");
}

/* The rules between settings, none of which reads a list's entries. */
static tombola_status check_together(const tombola_settings *settings, tombola_error *error) {
  TB_TRY(check_thinking(settings, error));
  if (settings->max_tokens >= 0 && settings->min_tokens > settings->max_tokens)
    return TB_INVALID(error, "min_tokens (%d) is above max_tokens (%d)", settings->min_tokens,
                      settings->max_tokens);
  if (settings->acceptance_threshold != 0 && settings->rule != TOMBOLA_RULE_TOKEN)
    return TB_INVALID(error, "acceptance_threshold applies only under the token rule");
  if (tb_widest_beam(settings) && not_for_searches(settings))
    return TB_INVALID(error, "a beam search (beam_width %d) cannot use %s",
                      tb_widest_beam(settings), not_for_searches(settings));
  return tb_check_search_settings(settings, error);
}

tombola_status tb_settings_check(const tombola_settings *settings, uint32_t vocab_size,
                                 uint32_t *id_limit, tombola_error *error) {
  if (!tb_has_lists(settings)) return tb_settings_check_scalars(settings, error);
  for (size_t i = 0; i < tb_setting_count; i++)
    TB_TRY(tb_setting_check(settings, &tb_settings[i], vocab_size, id_limit, error));
  for (size_t i = 0; i < settings->dry_breakers.count; i++)
    TB_TRY(check_length("an entry of dry_breakers", settings->dry_breakers.items[i].count,
                        TB_MAX_MARKER, error));
  return check_together(settings, error);
}

tombola_status tb_settings_check_scalars(const tombola_settings *settings, tombola_error *error) {
  if (tb_scalars_are_in_range(settings)) return check_together(settings, error);
  for (const tb_setting *which = tb_settings; which < tb_settings + tb_setting_count; which++)
    if (!tb_is_list(which)) TB_TRY(tb_setting_check(settings, which, 0, &(uint32_t){0}, error));
  return check_together(settings, error);
}
