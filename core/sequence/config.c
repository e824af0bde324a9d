#include "core/sequence/config.h"

#include <stdatomic.h>

#include "core/base/clear.h"
#include "core/base/error.h"
#include "core/base/float_mode.h"
#include "core/settings/chain.h"
#include "core/settings/check.h"
#include "core/settings/search.h"

const tb_sampling_params tb_neutral_params = {
    .penalties = {1, 0, 0}, .raw_temperature = 1, .chain = TB_EMPTY_CHAIN};
const tb_overlay tb_no_overlay = {0};

/* A list that is empty but present stays so. */
static bool copy_lists(tb_config *config) {
  if (!tb_has_lists(&config->settings)) return true;
  for (const tb_setting *which = tb_settings; which < tb_settings + tb_setting_count; which++) {
    if (!tb_is_list(which)) continue;
    const tb_list list = tb_list_in(&config->settings, which);
    if (!list.items) continue;
    void *items = tb_arena_copy(&config->lists, list.items, list.count, tb_list_item_size(which));
    if (!items) return false;
    tb_set_list(&config->settings, which, (tb_list){items, list.count});
    for (size_t i = 0; tb_has_phrases(which) && i < list.count; i++) {
      tombola_tokens *phrase = tb_phrase_at(which, items, i);
      phrase->ids = tb_arena_copy(&config->lists, phrase->ids, phrase->count, sizeof *phrase->ids);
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
    biases[i].token = (int32_t)pairs[i].key;
    memcpy(&biases[i].bias, &pairs[i].value, sizeof(float));
    /* Engines differ on whether two biases add up, but two bans mean one thing. */
    if (i && pairs[i].key == pairs[i - 1].key &&
        (biases[i].bias != -INFINITY || biases[i - 1].bias != -INFINITY))
      return TB_INVALID(error,
                        "logit_bias: token %u is given twice; give the one bias that is meant",
                        pairs[i].key);
  }
  return TOMBOLA_OK;
}

/* Sorts one of the config's own lists, and drops its duplicates. */
static void sort_tokens(tombola_tokens *tokens, tb_pair *pairs) {
  if (!tokens->count) return;
  int32_t *ids = (int32_t *)tokens->ids;
  for (size_t i = 0; i < tokens->count; i++) pairs[i] = (tb_pair){(uint32_t)ids[i], 0};
  tb_sort_pairs(pairs, tokens->count);
  size_t distinct = 0;
  for (size_t i = 0; i < tokens->count; i++)
    if (!i || pairs[i].key != pairs[i - 1].key) ids[distinct++] = (int32_t)pairs[i].key;
  tokens->count = distinct;
}

static tb_pair ban_of(int32_t token) { return (tb_pair){(uint32_t)token, (uint32_t)token + 1}; }

/* Lists banned tokens, banned ranges, biases of -inf and bad words of one token, each as its begin
 * and end. */
static size_t list_bans(const tombola_settings *settings, tb_pair *bans) {
  size_t count = 0;
  for (size_t i = 0; i < settings->banned_tokens.count; i++)
    bans[count++] = ban_of(settings->banned_tokens.ids[i]);
  for (size_t i = 0; i < settings->banned_ranges.count; i++) {
    const tombola_range range = settings->banned_ranges.items[i];
    const int32_t begin = range.begin < 0 ? 0 : range.begin;
    if (begin < range.end) bans[count++] = (tb_pair){(uint32_t)begin, (uint32_t)range.end};
  }
  for (size_t i = 0; i < settings->logit_bias.count; i++) {
    const tombola_bias bias = settings->logit_bias.items[i];
    if (bias.bias == -INFINITY) bans[count++] = ban_of(bias.token);
  }
  for (size_t i = 0; i < settings->bad_words.count; i++) {
    const tombola_tokens word = settings->bad_words.items[i];
    if (word.count == 1) bans[count++] = ban_of(word.ids[0]);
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
  config->params.banned = (tombola_ranges){ranges, merged};
  return true;
}

static tombola_status order_lists(tb_config *config, tombola_error *error) {
  const tombola_settings *settings = &config->settings;
  size_t most = settings->banned_tokens.count + settings->banned_ranges.count +
                settings->logit_bias.count + settings->bad_words.count;
  if (settings->allowed_tokens.count > most) most = settings->allowed_tokens.count;
  if (settings->penalty_exempt.count > most) most = settings->penalty_exempt.count;
  if (!most) return TOMBOLA_OK;
  tb_pair *pairs = TB_ARENA_NEW(&config->lists, tb_pair, 2 * most);
  if (!pairs) return TB_NO_MEMORY(error);
  TB_TRY(sort_biases(config, pairs, error));
  sort_tokens(&config->settings.allowed_tokens, pairs);
  sort_tokens(&config->settings.penalty_exempt, pairs);
  return merge_bans(config, pairs) ? TOMBOLA_OK : TB_NO_MEMORY(error);
}

/* By the token that is `back` from the end, 1 being the last. Shorter phrases are left out. */
static bool index_phrases(tombola_phrases phrases, size_t back, tb_arena *arena, tb_pairs *index) {
  *index = (tb_pairs){0};
  if (!phrases.count) return true;
  tb_pair *pairs = TB_ARENA_NEW(arena, tb_pair, 2 * phrases.count);
  if (!pairs) return false;
  for (uint32_t i = 0; i < phrases.count; i++) {
    const tombola_tokens phrase = phrases.items[i];
    if (phrase.count >= back)
      pairs[index->count++] = (tb_pair){(uint32_t)phrase.ids[phrase.count - back], i};
  }
  tb_sort_pairs(pairs, index->count);
  index->items = pairs;
  return true;
}

/* Also raises look_back to what they read. */
static bool index_sequence_biases(tb_config *config) {
  const tombola_sequence_biases biases = config->settings.sequence_bias;
  config->sequence_bias = (tb_pairs){0};
  if (!biases.count) return true;
  tb_pair *pairs = TB_ARENA_NEW(&config->lists, tb_pair, 2 * biases.count);
  if (!pairs) return false;
  for (uint32_t i = 0; i < biases.count; i++) {
    const tombola_tokens phrase = biases.items[i].tokens;
    const size_t lead = phrase.count - 1;
    pairs[i] = (tb_pair){lead ? (uint32_t)phrase.ids[lead - 1] : TB_NO_LEAD, i};
    if (lead > config->look_back) config->look_back = lead;
  }
  tb_sort_pairs(pairs, biases.count);
  config->sequence_bias = (tb_pairs){pairs, biases.count};
  return true;
}

uint64_t tb_new_version(void) {
  static atomic_uint_least64_t last;
  return atomic_fetch_add_explicit(&last, 1, memory_order_relaxed) + 1;
}

static double either(double own, double targets) { return own < 0 ? targets : own; }

/* The drafter's chain is the target's, but for the draft_ settings. */
static tombola_status compile_draft_chain(const tombola_settings *settings, tb_chain *chain,
                                          tombola_error *error) {
  tombola_settings own = *settings;
  own.temperature = either(settings->draft_temperature, settings->temperature);
  if (settings->draft_temperature >= 0) own.dynatemp_range = 0;
  own.min_p = either(settings->draft_min_p, settings->min_p);
  own.top_k = (int32_t)either(settings->draft_top_k, settings->top_k);
  own.top_p = either(settings->draft_top_p, settings->top_p);
  own.beam_width = 0;
  tombola_error cause;
  if (!tb_chain_compile(&own, chain, &cause)) return TOMBOLA_OK;
  return TB_INVALID(error, "draft_%.200s", cause.message);
}

static size_t longest_lead(tombola_phrases phrases, size_t least) {
  for (size_t i = 0; i < phrases.count; i++)
    if (phrases.items[i].count - 1 > least) least = phrases.items[i].count - 1;
  return least;
}

static void scale_bias(float *bias, float factor) {
  if (*bias != -INFINITY) *bias = fminf(fmaxf(*bias * factor, -FLT_MAX), FLT_MAX);
}

/* A search adds its biases after dividing by the temperature, and an overlay adds them before.
 * It applies the repetition penalty itself. A sample of beams has the distribution of a plain draw.
 */
static void set_search_params(tb_config *config) {
  if (config->settings.beam_sampling) {
    config->settings.beam_softmax = TOMBOLA_SOFTMAX_ALLOWED;
    return;
  }
  config->params.penalties.repetition = 1;
  const float temperature = config->params.raw_temperature = config->params.chain.temperature;
  tombola_bias *biases = (tombola_bias *)config->settings.logit_bias.items;
  for (size_t i = 0; i < config->settings.logit_bias.count; i++)
    scale_bias(&biases[i].bias, temperature);
  tombola_sequence_bias *others = (tombola_sequence_bias *)config->settings.sequence_bias.items;
  for (size_t i = 0; i < config->settings.sequence_bias.count; i++)
    scale_bias(&others[i].bias, temperature);
}

/* The parameters already have their lists. */
static tombola_status set_params(tb_config *config, tombola_error *error) {
  const tombola_settings *settings = &config->settings;
  config->params.penalties =
      (tb_penalties){(float)settings->repetition_penalty, (float)settings->frequency_penalty,
                     (float)settings->presence_penalty};
  tb_dry_set_scalars(&config->dry, settings);
  TB_TRY(tb_chain_compile(settings, &config->params.chain, error));
  const bool is_tempered = settings->logprobs_mode == TOMBOLA_LOGPROBS_TEMPERED;
  config->params.tempering = is_tempered ? tb_tempering_of(settings) : (tb_stage){0};
  config->has_draft_params = settings->draft_unconstrained || settings->draft_temperature >= 0 ||
                             settings->draft_min_p >= 0 || settings->draft_top_k >= 0 ||
                             settings->draft_top_p >= 0;
  if (!config->has_draft_params) return TOMBOLA_OK;
  config->draft_params = settings->draft_unconstrained ? tb_neutral_params : config->params;
  return compile_draft_chain(settings, &config->draft_params.chain, error);
}

tombola_status tb_config_set(tb_config *config, const tombola_settings *settings,
                             tombola_error *error) {
  config->id_limit = 0;
  config->holders = NULL;
  TB_TRY(tb_settings_check(settings, TOMBOLA_MAX_VOCAB_SIZE, &config->id_limit, error));
  tb_arena_reset(&config->lists);
  tb_copy_struct(&config->settings, settings, sizeof *settings);
  config->settings.storage = NULL;
  tb_sampling_params *params = &config->params;
  tb_copy_struct(params, &tb_neutral_params,
                 offsetof(tb_sampling_params, chain)); /* compiled below */
  if (!copy_lists(config) ||
      !index_phrases(settings->stop_sequences, 1, &config->lists, &config->stop_sequences) ||
      !index_phrases(settings->bad_words, 2, &config->lists, &config->bad_words))
    return TB_NO_MEMORY(error);
  TB_TRY(order_lists(config, error));
  params->allowed = config->settings.allowed_tokens;
  if (params->allowed.ids || params->banned.count) params->version = tb_new_version();
  config->look_back = longest_lead(settings->stop_sequences, longest_lead(settings->bad_words, 0));
  if (!index_sequence_biases(config) ||
      !tb_dry_set_breakers(&config->dry, config->settings.dry_breakers, &config->lists))
    return TB_NO_MEMORY(error);
  config->settings.beam_width = tb_widest_beam(settings);
  TB_TRY(set_params(config, error));
  if (config->settings.beam_width) set_search_params(config);
  if (!config->lists.blocks) return TOMBOLA_OK;
  config->holders = tb_arena_copy(&config->lists, &(size_t){1}, 1, sizeof(size_t));
  return config->holders ? TOMBOLA_OK : TB_NO_MEMORY(error);
}

void tb_config_share(tb_config *config, const tb_config *source) {
  *config = *source;
  if (config->holders) ++*config->holders;
}

tombola_status tb_config_set_scalars(tb_config *config, const tombola_settings *settings,
                                     tombola_error *error) {
  TB_TRY(tb_settings_check_scalars(settings, error));
  tombola_settings merged = *settings;
  merged.storage = NULL;
  tb_take_lists(&merged, &config->settings);
  config->settings = merged;
  return set_params(config, error);
}

void tb_config_free(tb_config *config) {
  if (!config->holders || !--*config->holders) tb_arena_free(&config->lists);
  *config = (tb_config){0};
}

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
