#include "core/engine/fingerprint.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/base/seeds.h"

static uint64_t mix_in(uint64_t hash, const void *items, size_t bytes) {
  return tb_mix(hash + (bytes ? XXH3_64bits(items, bytes) : 0)) + 1;
}

static uint64_t mix_in_tokens(uint64_t hash, tombola_tokens tokens) {
  return mix_in(hash, tokens.ids, tokens.count * sizeof *tokens.ids);
}

static uint64_t hash_chain(const tb_chain *chain) {
  uint64_t hash = 0;
  for (const tb_stage *stage = chain->stages; stage < chain->stages + chain->count; stage++) {
    const double fields[] = {stage->kind, stage->value, stage->extras[0], stage->extras[1],
                             stage->min_keep};
    hash = mix_in(hash, fields, sizeof fields);
  }
  return hash;
}

static uint64_t mix_in_overlay(uint64_t hash, const tb_overlay *overlay) {
  if (!overlay) return hash;
  const size_t bytes = overlay->count * sizeof(float);
  hash = mix_in_tokens(hash, (tombola_tokens){overlay->tokens, overlay->count});
  hash = mix_in(mix_in(hash, overlay->biases, bytes), overlay->seen, bytes);
  hash = mix_in(hash, overlay->counted, bytes);
  return overlay->deductions ? mix_in(hash, overlay->deductions, bytes) : hash;
}

static uint64_t hash_scalars(const tb_row *row, const tb_row_plan *plan) {
  const tombola_settings *settings = &row->sequence->config.settings;
  const tb_history *history = &row->sequence->history;
  const tb_sampling_params *params = plan->params;
  const uint64_t numbers[] = {plan->noise.seed,
                              row->index,
                              row->kind,
                              row->sample_index,
                              row->outcome->position,
                              history->length,
                              history->length ? (uint32_t)history->tokens[history->length - 1] : 0,
                              params->allowed.ids != NULL,
                              (uint32_t)settings->loop_period,
                              (uint32_t)settings->loop_count,
                              (uint32_t)settings->min_tokens,
                              settings->ignore_stop_tokens,
                              (uint32_t)settings->max_tokens,
                              settings->logprobs_mode};
  const double reals[] = {params->chain.temperature, params->penalties.repetition,
                          params->penalties.frequency, params->penalties.presence,
                          params->tempering.value};
  return mix_in(mix_in(hash_chain(&params->chain), numbers, sizeof numbers), reals, sizeof reals);
}

static uint64_t hash_state(const tb_row *row, const tb_row_plan *plan) {
  const tombola_settings *settings = &row->sequence->config.settings;
  const tombola_ranges banned = plan->params->banned;
  uint64_t hash =
      mix_in(hash_scalars(row, plan), banned.items, banned.count * sizeof *banned.items);
  hash = mix_in_tokens(hash, plan->params->allowed);
  hash = mix_in_tokens(hash, plan->forbidden);
  hash = mix_in_overlay(mix_in_overlay(hash, plan->overlay), plan->delta);
  hash = mix_in_tokens(mix_in_tokens(hash, settings->thinking_start), settings->thinking_end);
  hash = mix_in_tokens(hash, settings->stop_tokens);
  for (size_t i = 0; i < settings->stop_sequences.count; i++)
    hash = mix_in_tokens(hash, settings->stop_sequences.items[i]);
  return hash;
}

static uint32_t hash_mask(const tb_row_plan *plan) {
  if (plan->mask && plan->mask_memory == TOMBOLA_DEVICE) return 0;
  const uint32_t whole = (plan->vocab_size + 31) / 32;
  const uint32_t words = plan->mask_words < whole ? plan->mask_words : whole;
  return (uint32_t)mix_in_tokens(plan->mask != NULL, (tombola_tokens){plan->mask, words}) | 1;
}

tb_fingerprint tb_fingerprint_of(const tb_row *row, const tb_row_plan *plan) {
  return (tb_fingerprint){(uint32_t)hash_state(row, plan), hash_mask(plan)};
}
