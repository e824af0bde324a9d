#include "core/sequence/patterns.h"

#include "core/settings/search.h"

bool tb_leads_up_to(tombola_tokens tokens, tombola_tokens phrase) {
  const size_t lead = phrase.count - 1;
  return lead <= tokens.count &&
         !memcmp(tokens.ids + tokens.count - lead, phrase.ids, lead * sizeof *phrase.ids);
}

static tombola_finish finish_at_length(const tombola_settings *settings, size_t length) {
  return settings->max_tokens >= 0 && length >= (size_t)settings->max_tokens
             ? TOMBOLA_FINISH_MAX_TOKENS
             : TOMBOLA_FINISH_RUNNING;
}

/* The stop that `token` would be after this output, if any. */
static tombola_finish stop_at(const tb_config *config, tombola_tokens output, int32_t token) {
  const tombola_settings *settings = &config->settings;
  const bool is_early = output.count < (size_t)settings->min_tokens;
  /* A stop token comes early only where nothing else was allowed, and never does in a search. */
  const tombola_tokens stops = settings->stop_tokens;
  if (!settings->ignore_stop_tokens && !(is_early && tb_ranks_beams(settings)) &&
      tb_find_token(stops.ids, stops.count, token) < stops.count)
    return TOMBOLA_FINISH_STOP_TOKEN;
  if (!is_early) {
    const tb_pairs alike = tb_pairs_with(config->stop_sequences, (uint32_t)token);
    for (size_t i = 0; i < alike.count; i++)
      if (tb_leads_up_to(output, settings->stop_sequences.items[alike.items[i].value]))
        return TOMBOLA_FINISH_STOP_SEQUENCE;
  }
  return TOMBOLA_FINISH_RUNNING;
}

tombola_finish tb_finish_of(const tb_config *config, const tb_history *history,
                            const tb_thinking *thinking) {
  const tombola_settings *settings = &config->settings;
  const tombola_tokens output = tb_output_of(history);
  if (!output.count) return finish_at_length(settings, 0);
  const tombola_tokens before = {output.ids, output.count - 1};
  const tombola_finish stop = stop_at(config, before, output.ids[before.count]);
  if (stop) return stop;
  const tombola_finish full = finish_at_length(settings, output.count);
  const bool loops = !full && settings->loop_period && tb_ends_in_loop(thinking, settings, history);
  return loops ? TOMBOLA_FINISH_LOOP : full;
}

static bool list_bad_words(const tb_config *config, tombola_tokens history, tb_token_list *list) {
  if (!history.count) return true;
  const tb_pairs alike = tb_pairs_with(config->bad_words, (uint32_t)history.ids[history.count - 1]);
  for (size_t i = 0; i < alike.count; i++) {
    const tombola_tokens word = config->settings.bad_words.items[alike.items[i].value];
    if (tb_leads_up_to(history, word) && !tb_token_list_add(list, word.ids + word.count - 1, 1))
      return false;
  }
  return true;
}

tb_repeat_limits tb_ngram_limits(const tombola_settings *settings) {
  const uint32_t lead = (uint32_t)settings->no_repeat_ngram - 1;
  return (tb_repeat_limits){(uint32_t)settings->no_repeat_ngram_window, lead, lead};
}

static bool list_followers(const tb_history *history, const tb_repeat_index *index,
                           tb_token_list *list) {
  tb_pairs followers;
  if (!tb_find_repeats(history, index->limits, index, list->id_limit, list->arena, &followers))
    return false;
  for (size_t i = 0; i < followers.count; i++)
    if (!tb_token_list_add(list, &(int32_t){(int32_t)followers.items[i].key}, 1)) return false;
  return true;
}

static bool list_ngrams(const tombola_settings *settings, const tb_history *history,
                        tb_ngram_sources sources, tb_token_list *list) {
  if (sources.repeats->heads) return list_followers(history, sources.repeats, list);
  const size_t size = (size_t)settings->no_repeat_ngram;
  const tb_ngram_table *beam = sources.beam;
  /* Only a search has an index of its prompt or a beam, and it has no window. */
  const tombola_tokens seen = tb_last_tokens(history, (uint32_t)settings->no_repeat_ngram_window);
  if (seen.count < size) return true;
  const tombola_tokens lead = {seen.ids + seen.count - (size - 1), size - 1};
  const tombola_tokens before_beam = {seen.ids, seen.count - (beam ? beam->depth : 0)};
  return tb_list_repeats(before_beam, lead, sources.prompt, list) &&
         (!beam || tb_ngram_table_list(beam, lead.ids, list));
}

bool tb_list_forbidden(const tb_config *config, const tb_history *history, tb_ngram_sources sources,
                       tb_token_list *forbidden) {
  const tombola_settings *settings = &config->settings;
  if (config->bad_words.count) {
    const tombola_tokens all = {history->tokens, history->length};
    const tombola_tokens seen = settings->bad_words_in_prompt ? all : tb_output_of(history);
    if (!list_bad_words(config, seen, forbidden)) return false;
  }
  if (!settings->no_repeat_ngram) return true;
  const size_t others = forbidden->count;
  if (!list_ngrams(settings, history, sources, forbidden)) return false;
  tb_token_list_remove(forbidden, others, settings->penalty_exempt);
  return true;
}
