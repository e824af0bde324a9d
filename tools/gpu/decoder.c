#include "tools/gpu/decoder.h"

#include <stdlib.h>

#include "core/base/seeds.h"
#include "tools/bench/measure.h"

enum { PROMPT_TOKENS = 2048 };

static void add_sequences(tombola *handle, const tb_gpu_inputs *inputs) {
  int32_t prompt[PROMPT_TOKENS];
  /* It ends as it began, so that DRY has a repeat to penalise. */
  for (size_t i = 0; i < PROMPT_TOKENS; i++)
    prompt[i] = (int32_t)(tb_mix(i % (PROMPT_TOKENS - 4)) % inputs->step.vocab_size);
  for (uint32_t i = 0; i < inputs->step.row_count; i++) {
    const tombola_change add = {
        TOMBOLA_ADD, i,
        .state = {
            .settings = &inputs->settings, .prompt = {prompt, PROMPT_TOKENS}, .sample_index = i}};
    TB_MUST(tombola_apply, handle, &add);
  }
}

/* Asks for the tokens, and for all that goes with logprobs if the settings have them on. */
static void make_results(tb_gpu_decoder *decoder, const tb_gpu_inputs *inputs) {
  const size_t slots = (size_t)inputs->step.row_count * inputs->slots;
  const bool has_logprobs = inputs->settings.logprobs >= 0;
  const uint32_t top = has_logprobs ? (uint32_t)inputs->settings.logprobs : 0;
  decoder->word_count = has_logprobs ? slots * (4 + 2 * top) : slots;
  uint32_t *words = decoder->words = tb_must_calloc(decoder->word_count, sizeof *words);
  tombola_results *results = &decoder->results;
  *results =
      (tombola_results){sizeof *results, .token_stride = inputs->slots, .tokens = (int32_t *)words};
  if (!has_logprobs) return;
  results->logprobs = (float *)(words + slots);
  results->ranks = words + 2 * slots;
  results->top_counts = words + 3 * slots;
  results->top_stride = top;
  results->top_tokens = (int32_t *)(words + 4 * slots);
  results->top_logprobs = (float *)(words + (4 + top) * slots);
}

tb_gpu_decoder tb_gpu_decoder_open(const tb_gpu_inputs *inputs, tombola_backend backend) {
  tb_gpu_decoder decoder = {0};
  const tombola_options options = {sizeof options, .backend = backend};
  TB_MUST(tombola_open, &options, &decoder.handle);
  add_sequences(decoder.handle, inputs);
  make_results(&decoder, inputs);
  return decoder;
}

void tb_gpu_decoder_close(tb_gpu_decoder *decoder) {
  tombola_close(decoder->handle);
  free(decoder->words);
}

void tb_gpu_decoder_submit(tb_gpu_decoder *decoder, const tombola_step *step) {
  TB_MUST(tombola_submit, decoder->handle, step, &decoder->results);
}

void tb_gpu_decoder_wait(tb_gpu_decoder *decoder) {
  TB_MUST(tombola_wait, decoder->handle);
  for (size_t i = 0; i < decoder->word_count; i++)
    decoder->hash = tb_mix(decoder->hash + decoder->words[i] + 1);
  decoder->steps++;
}
