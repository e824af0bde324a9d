#include "core/sequence/config.h"

#include "core/base/error.h"
#include "core/base/float_mode.h"
#include "core/base/sort.h"
#include "core/settings/check.h"

static void *duplicate(tb_arena *arena, const void *items, size_t count, size_t item_size) {
  void *copy = tb_arena_take(arena, count, item_size);
  return copy ? memcpy(copy, items, count * item_size) : NULL;
}

/* A list that is empty but present stays so. */
static bool copy_lists(tb_config *config) {
  for (const tb_setting *which = tb_settings; which < tb_settings + tb_setting_count; which++) {
    if (!tb_is_list(which)) continue;
    const tb_list list = tb_list_in(&config->settings, which);
    if (!list.items) continue;
    void *items = duplicate(&config->lists, list.items, list.count, tb_list_item_size(which));
    if (!items) return false;
    tb_set_list(&config->settings, which, (tb_list){items, list.count});
    if (which->type != TB_SETTING_PHRASES) continue;
    for (tombola_tokens *phrase = items; phrase < (tombola_tokens *)items + list.count; phrase++) {
      phrase->ids = duplicate(&config->lists, phrase->ids, phrase->count, sizeof *phrase->ids);
      if (!phrase->ids) return false;
    }
  }
  return true;
}

static tombola_status sort_biases(tb_config *config, tb_pair *pairs, tombola_error *error) {
  const size_t count = config->settings.logit_bias.count;
  tombola_bias *biases = (tombola_bias *)config->settings.logit_bias.items;
  for (size_t i = 0; i < count; i++) {
    pairs[i].key = (uint32_t)biases[i].token;
    memcpy(&pairs[i].value, &biases[i].bias, sizeof(float));
  }
  tb_sort_pairs(pairs, count);
  for (size_t i = 0; i < count; i++) {
    if (i && pairs[i].key == pairs[i - 1].key)
      return TB_INVALID(error, "logit_bias: token %u is given twice", pairs[i].key);
    biases[i].token = (int32_t)pairs[i].key;
    memcpy(&biases[i].bias, &pairs[i].value, sizeof(float));
  }
  return TOMBOLA_OK;
}

static void sort_allowed(tb_config *config, tb_pair *pairs) {
  tombola_tokens *allowed = &config->settings.allowed_tokens;
  int32_t *ids = (int32_t *)allowed->ids;
  for (size_t i = 0; i < allowed->count; i++) pairs[i] = (tb_pair){(uint32_t)ids[i], 0};
  tb_sort_pairs(pairs, allowed->count);
  size_t distinct = 0;
  for (size_t i = 0; i < allowed->count; i++)
    if (!i || pairs[i].key != pairs[i - 1].key) ids[distinct++] = (int32_t)pairs[i].key;
  allowed->count = distinct;
}

/* Lists banned tokens, banned ranges and biases of -inf, each as its begin and end. */
static size_t list_bans(const tombola_settings *settings, tb_pair *bans) {
  size_t count = 0;
  for (size_t i = 0; i < settings->banned_tokens.count; i++) {
    const uint32_t token = (uint32_t)settings->banned_tokens.ids[i];
    bans[count++] = (tb_pair){token, token + 1};
  }
  for (size_t i = 0; i < settings->banned_ranges.count; i++) {
    const tombola_range range = settings->banned_ranges.items[i];
    const int32_t begin = range.begin < 0 ? 0 : range.begin;
    if (begin < range.end) bans[count++] = (tb_pair){(uint32_t)begin, (uint32_t)range.end};
  }
  for (size_t i = 0; i < settings->logit_bias.count; i++) {
    const tombola_bias bias = settings->logit_bias.items[i];
    if (bias.bias == -INFINITY)
      bans[count++] = (tb_pair){(uint32_t)bias.token, (uint32_t)bias.token + 1};
  }
  return count;
}

static bool merge_bans(tb_config *config, tb_pair *pairs) {
  const size_t count = list_bans(&config->settings, pairs);
  tombola_range *ranges = TB_ARENA_NEW(&config->lists, tombola_range, count);
  if (!ranges) return false;
  tb_sort_pairs(pairs, count);
  size_t merged = 0;
  for (size_t i = 0; i < count; i++) {
    const tombola_range range = {(int32_t)pairs[i].key, (int32_t)pairs[i].value};
    if (!merged || range.begin > ranges[merged - 1].end)
      ranges[merged++] = range;
    else if (range.end > ranges[merged - 1].end)
      ranges[merged - 1].end = range.end;
  }
  config->rules.banned = (tombola_ranges){ranges, merged};
  return true;
}

static tombola_status order_lists(tb_config *config, tombola_error *error) {
  const tombola_settings *settings = &config->settings;
  size_t most =
      settings->banned_tokens.count + settings->banned_ranges.count + settings->logit_bias.count;
  if (settings->allowed_tokens.count > most) most = settings->allowed_tokens.count;
  if (!most) return TOMBOLA_OK;
  tb_pair *pairs = TB_ARENA_NEW(&config->lists, tb_pair, 2 * most);
  if (!pairs) return TB_NO_MEMORY(error);
  TB_TRY(sort_biases(config, pairs, error));
  sort_allowed(config, pairs);
  return merge_bans(config, pairs) ? TOMBOLA_OK : TB_NO_MEMORY(error);
}

/* A positive temperature stays positive and finite as f32. */
static float temperature_of(const tombola_settings *settings) {
  if (settings->temperature == 0 || settings->top_k == 1 || settings->top_p == 0) return 0;
  if (settings->temperature < FLT_TRUE_MIN) return FLT_TRUE_MIN;
  return settings->temperature < FLT_MAX ? (float)settings->temperature : FLT_MAX;
}

tombola_status tb_config_set(tb_config *config, const tombola_settings *settings,
                             tombola_error *error) {
  config->id_limit = 0;
  TB_TRY(tb_settings_check(settings, TOMBOLA_MAX_VOCAB_SIZE, &config->id_limit, error));
  tb_arena_reset(&config->lists);
  config->settings = *settings;
  config->settings.storage = NULL;
  config->rules = (tb_rules){
      .penalties = {(float)settings->repetition_penalty, (float)settings->frequency_penalty,
                    (float)settings->presence_penalty},
      .temperature = temperature_of(settings),
      .log_min_p = settings->min_p > 0 ? tb_log(settings->min_p) : -INFINITY,
      .top_k = settings->top_k > 0 ? (uint32_t)settings->top_k : 0,
      .top_p = settings->top_p,
  };
  if (!copy_lists(config)) return TB_NO_MEMORY(error);
  TB_TRY(order_lists(config, error));
  config->rules.allowed = config->settings.allowed_tokens;
  return TOMBOLA_OK;
}

void tb_config_free(tb_config *config) { tb_arena_free(&config->lists); }

__attribute__((noinline)) static tombola_status try_settings(const tombola_settings *settings,
                                                             tombola_error *error) {
  tb_config config = {0};
  const tombola_status status = tb_config_set(&config, settings, error);
  tb_config_free(&config);
  return status;
}

tombola_status tombola_settings_check(const tombola_settings *settings, tombola_error *error) {
  if (!settings) return TOMBOLA_OK;
  TB_TRY(tb_settings_check_readable(settings, error));
  const tb_float_mode mode = tb_float_mode_enter();
  const tombola_status status = try_settings(settings, error);
  tb_float_mode_leave(&mode);
  return status;
}
