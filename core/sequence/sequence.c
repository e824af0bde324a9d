#include "core/sequence/sequence.h"

#include "core/base/error.h"
#include "core/base/memory.h"
#include "core/base/seeds.h"
#include "core/sequence/patterns.h"
#include "core/settings/check.h"
#include "core/settings/search.h"

tombola_finish tb_sequence_finish_at(const tb_sequence *sequence, const tb_history *history,
                                     const tb_thinking *thinking, tb_node node) {
  if (sequence->catalog && node != TOMBOLA_NO_NODE && tb_catalog_is_leaf(sequence->catalog, node))
    return TOMBOLA_FINISH_TRIE_LEAF;
  return tb_finish_of(&sequence->config, history, thinking);
}

static void settle_finish(tb_sequence *sequence) {
  sequence->finish =
      tb_sequence_finish_at(sequence, &sequence->history, &sequence->thinking, sequence->node);
}

/* As tb_walk_trie, but refuses a history that leaves the trie, unless it is for thinking_start. */
static tombola_status follow_trie(const tb_catalog *catalog, const tombola_settings *settings,
                                  const tb_history *history, const tb_thinking *thinking,
                                  uint32_t from, tb_node *node, tombola_error *error) {
  if (!catalog) return TOMBOLA_OK;
  *node = tb_walk_trie(catalog, history, thinking, from, *node);
  if (*node != TOMBOLA_NO_NODE || tb_opening_token(thinking, settings, history)) return TOMBOLA_OK;
  uint32_t place =
      thinking->since > history->prompt_length ? thinking->since : history->prompt_length;
  for (tb_node at = TB_ROOT;
       (at = tb_catalog_next(catalog, at, history->tokens[place])) != TOMBOLA_NO_NODE;)
    place++;
  return TB_INVALID(error, "output: token %d, at position %u, leads to no item of the trie",
                    history->tokens[place], place - history->prompt_length);
}

/* Works out the sequence's thinking and its node from all of its history, under these settings. */
static tombola_status read_history(const tb_sequence *sequence, const tombola_settings *settings,
                                   tb_thinking *thinking, tb_node *node, tombola_error *error) {
  const tb_history *history = &sequence->history;
  *thinking = (tb_thinking){0};
  *node = TB_ROOT;
  tb_thinking_follow(thinking, settings, history, 0);
  return follow_trie(sequence->catalog, settings, history, thinking, history->prompt_length, node,
                     error);
}

tombola_status tb_open_catalog_of(const tombola_state *state, tb_registry *registry,
                                  tb_catalog **catalog, tombola_error *error) {
  *catalog = NULL;
  if (!state->trie && state->filter) return TB_INVALID(error, "there is a filter, but no trie");
  if (!state->trie && state->excluded.count)
    return TB_INVALID(error, "items are excluded, but there is no trie");
  if (!state->trie) return TOMBOLA_OK;
  TB_TRY(tb_catalog_open(registry, state, catalog, error));
  const tombola_settings *settings = state->settings;
  if (!tb_catalog_has_boosts(*catalog) ||
      (settings && tb_widest_beam(settings) && !settings->beam_sampling))
    return TOMBOLA_OK;
  return TB_INVALID(error,
                    "filter %s has boosts, which rank a search's results; sampling takes only a "
                    "filter without them",
                    state->filter);
}

/* Even an empty history gets memory, so that its pointer is never NULL. */
static tombola_status reserve_history(tb_history *history, size_t length, tombola_error *error) {
  if (history->tokens && length <= history->capacity) return TOMBOLA_OK;
  if (length > TOMBOLA_MAX_HISTORY)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED,
                   "the prompt and output would be %zu tokens; the limit is %d", length,
                   TOMBOLA_MAX_HISTORY);
  uint32_t capacity = 64;
  while (capacity < length) capacity *= 2;
  int32_t *tokens = tb_realloc(history->tokens, (capacity + 1) * sizeof *tokens);
  if (!tokens) return TB_NO_MEMORY(error);
  history->tokens = tokens;
  history->capacity = capacity;
  return TOMBOLA_OK;
}

static void extend(tb_history *history, tombola_tokens tokens) {
  if (!tokens.count) return;
  memcpy(history->tokens + history->length, tokens.ids, tokens.count * sizeof *tokens.ids);
  history->length += (uint32_t)tokens.count;
}

/* The prompt may have any id from 0 on, since a token such as an image's has no logit. */
static tombola_status check_history(tb_sequence *sequence, const tombola_state *state,
                                    tombola_error *error) {
  sequence->output_id_limit = 0;
  TB_TRY(tb_tokens_check("output", state->output, TOMBOLA_MAX_VOCAB_SIZE,
                         &sequence->output_id_limit, error));
  sequence->history.id_limit = sequence->output_id_limit;
  return tb_tokens_check("prompt", state->prompt, UINT32_MAX, &sequence->history.id_limit, error);
}

static void raise_id_limits(tb_sequence *sequence, uint32_t id_limit) {
  if (id_limit > sequence->output_id_limit) sequence->output_id_limit = id_limit;
  if (id_limit > sequence->history.id_limit) sequence->history.id_limit = id_limit;
}

tombola_status tb_sequence_set_history(tb_sequence *sequence, const tombola_state *state,
                                       tombola_error *error) {
  tb_history *history = &sequence->history;
  TB_TRY(reserve_history(history, state->prompt.count + state->output.count, error));
  TB_TRY(check_history(sequence, state, error));
  history->length = 0;
  history->prompt_length = (uint32_t)state->prompt.count;
  extend(history, state->prompt);
  extend(history, state->output);
  return TOMBOLA_OK;
}

tombola_status tb_sequence_set_position(tb_sequence *sequence, const tombola_state *state,
                                        tombola_error *error) {
  sequence->sample_index = state->sample_index;
  TB_TRY(read_history(sequence, &sequence->config.settings, &sequence->thinking, &sequence->node,
                      error));
  settle_finish(sequence);
  return TOMBOLA_OK;
}

tombola_status tb_sequence_start(tb_sequence *sequence, const tombola_state *state,
                                 tb_arena *scratch, tombola_error *error) {
  TB_TRY(tb_config_set(&sequence->config, state->settings ? state->settings : &tb_default_settings,
                       error));
  TB_TRY(tb_sequence_set_history(sequence, state, error));
  if (!tb_token_counts_build(&sequence->token_counts, &sequence->config, &sequence->history,
                             scratch))
    return TB_NO_MEMORY(error);
  return tb_sequence_set_position(sequence, state, error);
}

tombola_status tb_sequence_copy(tb_sequence *sequence, const tb_sequence *source,
                                uint32_t sample_index, tombola_error *error) {
  tb_config_share(&sequence->config, &source->config);
  TB_TRY(reserve_history(&sequence->history, source->history.length, error));
  extend(&sequence->history, (tombola_tokens){source->history.tokens, source->history.length});
  sequence->history.prompt_length = source->history.prompt_length;
  sequence->history.id_limit = source->history.id_limit;
  sequence->output_id_limit = source->output_id_limit;
  sequence->seed = source->seed;
  sequence->sample_index = sample_index;
  sequence->finish = source->finish;
  if (source->catalog) sequence->catalog = tb_catalog_hold(source->catalog);
  sequence->node = source->node;
  sequence->thinking = source->thinking;
  return tb_token_counts_copy(&sequence->token_counts, &source->token_counts) ? TOMBOLA_OK
                                                                              : TB_NO_MEMORY(error);
}

void tb_sequence_free(tb_sequence *sequence) {
  tb_ngram_index_free(&sequence->ngrams);
  tb_repeat_index_free(&sequence->dry_repeats);
  tb_repeat_index_free(&sequence->ngram_repeats);
  tb_config_free(&sequence->config);
  tb_token_counts_free(&sequence->token_counts);
  tb_free(sequence->history.tokens);
  tb_catalog_release(sequence->catalog);
}

tombola_status tb_sequence_update(tb_sequence *sequence, const tombola_settings *settings,
                                  tb_arena *scratch, tombola_error *error) {
  tb_config config = {0};
  tombola_status status = tb_config_set(&config, settings ? settings : &tb_default_settings, error);
  if (!status && config.settings.beam_width)
    status = TB_INVALID(error, "an update cannot set beam_width; add a search instead");
  tb_thinking thinking = sequence->thinking;
  tb_node node = sequence->node;
  if (!status && !tb_same_thinking(&config.settings, &sequence->config.settings))
    status = read_history(sequence, &config.settings, &thinking, &node, error);
  if (!status && !tb_token_counts_update(&sequence->token_counts, &sequence->config, &config,
                                         &sequence->history, scratch))
    status = TB_NO_MEMORY(error);
  if (status) {
    tb_config_free(&config);
    return status;
  }
  tb_config_free(&sequence->config);
  sequence->config = config;
  sequence->thinking = thinking;
  sequence->node = node;
  if (!tb_dry_is_on(&config.dry)) tb_repeat_index_free(&sequence->dry_repeats);
  if (!tb_indexes_ngrams(sequence)) tb_repeat_index_free(&sequence->ngram_repeats);
  if (tb_has_seed(settings)) sequence->seed = settings->seed;
  settle_finish(sequence);
  return TOMBOLA_OK;
}

tombola_status tb_sequence_reserve(tb_sequence *sequence, uint32_t tokens, tombola_error *error) {
  TB_TRY(reserve_history(&sequence->history, (size_t)sequence->history.length + tokens, error));
  return sequence->is_temporary || tb_token_counts_reserve(&sequence->token_counts, tokens)
             ? TOMBOLA_OK
             : TB_NO_MEMORY(error);
}

void tb_sequence_push(tb_sequence *sequence, int32_t token) {
  sequence->history.tokens[sequence->history.length++] = token;
  tb_token_counts_add_last(&sequence->token_counts, &sequence->history);
  raise_id_limits(sequence, (uint32_t)token + 1);
  const tb_history *history = &sequence->history;
  tb_thinking_follow(&sequence->thinking, &sequence->config.settings, history, history->length - 1);
  if (sequence->catalog)
    sequence->node = tb_walk_trie(sequence->catalog, history, &sequence->thinking,
                                  history->length - 1, sequence->node);
  settle_finish(sequence);
}

bool tb_sequence_index_repeats(tb_sequence *sequence) {
  /* A temporary sequence lasts one step, and reading its history costs less than indexing it. */
  if (sequence->is_temporary) return true;
  const tb_config *config = &sequence->config;
  const tb_history *history = &sequence->history;
  return (!tb_dry_is_on(&config->dry) ||
          tb_repeat_index_update(&sequence->dry_repeats, config->dry.limits, history)) &&
         (!tb_indexes_ngrams(sequence) ||
          tb_repeat_index_update(&sequence->ngram_repeats, tb_ngram_limits(&config->settings),
                                 history));
}

/* Makes the history longer or shorter. Any new tokens are already in place. */
static tombola_status set_length(tb_sequence *sequence, uint32_t length, tb_thinking thinking,
                                 tb_node node, tb_arena *scratch, tombola_error *error) {
  if (!tb_token_counts_resize(&sequence->token_counts, &sequence->config, &sequence->history,
                              length, scratch))
    return TB_NO_MEMORY(error);
  tb_repeat_index_truncate(&sequence->dry_repeats, &sequence->history, length);
  tb_repeat_index_truncate(&sequence->ngram_repeats, &sequence->history, length);
  sequence->history.length = length;
  sequence->thinking = thinking;
  sequence->node = node;
  settle_finish(sequence);
  return TOMBOLA_OK;
}

tombola_status tb_sequence_append(tb_sequence *sequence, tombola_tokens tokens, tb_arena *scratch,
                                  tombola_error *error) {
  TB_TRY(reserve_history(&sequence->history, sequence->history.length + tokens.count, error));
  uint32_t id_limit = 0;
  TB_TRY(tb_tokens_check("output", tokens, TOMBOLA_MAX_VOCAB_SIZE, &id_limit, error));
  raise_id_limits(sequence, id_limit);
  const tombola_settings *settings = &sequence->config.settings;
  const uint32_t from = sequence->history.length;
  tb_history longer = sequence->history;
  extend(&longer, tokens);
  tb_thinking thinking = sequence->thinking;
  tb_thinking_follow(&thinking, settings, &longer, from);
  tb_node node = sequence->node;
  TB_TRY(follow_trie(sequence->catalog, settings, &longer, &thinking, from, &node, error));
  return set_length(sequence, longer.length, thinking, node, scratch, error);
}

tombola_status tb_sequence_truncate(tb_sequence *sequence, uint32_t position, tb_arena *scratch,
                                    tombola_error *error) {
  const uint32_t current = tb_sequence_position(sequence);
  if (position > current)
    return TB_FAIL(error, TOMBOLA_WRONG_POSITION,
                   "cannot truncate to %u tokens: the output has only %u", position, current);
  const tombola_settings *settings = &sequence->config.settings;
  tb_history shorter = sequence->history;
  shorter.length = shorter.prompt_length + position;
  tb_thinking thinking = sequence->thinking;
  tb_thinking_truncate(&thinking, settings, &shorter);
  tb_node node = TB_ROOT;
  TB_TRY(follow_trie(sequence->catalog, settings, &shorter, &thinking, shorter.prompt_length, &node,
                     error));
  return set_length(sequence, shorter.length, thinking, node, scratch, error);
}

tombola_status tb_sequence_check_ids(tb_sequence *sequence, uint32_t vocab_size,
                                     tombola_error *error) {
  uint32_t id_limit = 0;
  if (sequence->config.id_limit > vocab_size)
    return tb_settings_check(&sequence->config.settings, vocab_size, &id_limit, error);
  if (sequence->catalog && tb_catalog_info(sequence->catalog)->id_limit > vocab_size)
    return TB_INVALID(error, "trie: token %u is outside the vocabulary of %u",
                      tb_catalog_info(sequence->catalog)->id_limit - 1, vocab_size);
  if (sequence->beam_id_limit > vocab_size)
    return TB_INVALID(error, "an earlier beam: token %u is outside the vocabulary of %u",
                      sequence->beam_id_limit - 1, vocab_size);
  if (sequence->output_id_limit <= vocab_size) return TOMBOLA_OK;
  /* The token that raised the limit may have been truncated since. */
  TB_TRY(
      tb_tokens_check("output", tb_sequence_state(sequence).output, vocab_size, &id_limit, error));
  sequence->output_id_limit = id_limit;
  return TOMBOLA_OK;
}

tombola_state tb_sequence_state(const tb_sequence *sequence) {
  const tb_history *history = &sequence->history;
  return (tombola_state){
      .settings = &sequence->config.settings,
      .prompt = {history->tokens, history->prompt_length},
      .output = tb_output_of(history),
      .sample_index = sequence->sample_index,
  };
}
