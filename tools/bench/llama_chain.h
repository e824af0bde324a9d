/* llama.cpp's own samplers for Tombola's settings, to time them and to compare with them. */
#ifndef TOMBOLA_TOOLS_BENCH_LLAMA_CHAIN_H
#define TOMBOLA_TOOLS_BENCH_LLAMA_CHAIN_H

#include <llama.h>

#include "tombola/types.h"

/* The llama_cpp order, with settings from text such as "top_k=40 min_p=0.05", which has no lists.
 * A mistake in it ends the program. */
tombola_settings tb_llama_settings(const char *text);

/* A chain in llama.cpp's default order, with only the samplers that the settings turn on, that has
 * accepted the prompt. `dry` is NULL, or llama.cpp's DRY, which the chain takes over. */
struct llama_sampler *tb_llama_chain(const tombola_settings *settings, struct llama_sampler *dry,
                                     tombola_tokens prompt);

/* Fills a token array, as llama_sampler_sample does for every token. */
static inline llama_token_data_array tb_llama_candidates(const float *logits, int32_t vocab_size,
                                                         llama_token_data *data) {
  for (llama_token token = 0; token < vocab_size; token++)
    data[token] = (llama_token_data){token, logits[token], 0};
  return (llama_token_data_array){data, (size_t)vocab_size, -1, false};
}

#endif
