#include "tools/bench/llama_chain.h"

#include <stdio.h>

#include "tools/bench/measure.h"

tombola_settings tb_llama_settings(const char *text) {
  tombola_settings settings = tombola_default_settings();
  settings.order = TOMBOLA_ORDER_LLAMA_CPP;
  char name[32], value[32];
  for (int length; sscanf(text, " %31[^=]=%31s%n", name, value, &length) == 2; text += length)
    TB_MUST(tombola_settings_set, &settings, name, value);
  return settings;
}

static void add_stages(struct llama_sampler *chain, const tombola_settings *settings) {
  const size_t min_keep = (size_t)settings->min_keep;
  if (settings->top_n_sigma > 0)
    llama_sampler_chain_add(chain, llama_sampler_init_top_n_sigma((float)settings->top_n_sigma));
  if (settings->top_k > 0)
    llama_sampler_chain_add(chain, llama_sampler_init_top_k(settings->top_k));
  if (settings->typical_p < 1)
    llama_sampler_chain_add(chain,
                            llama_sampler_init_typical((float)settings->typical_p, min_keep));
  if (settings->top_p < 1)
    llama_sampler_chain_add(chain, llama_sampler_init_top_p((float)settings->top_p, min_keep));
  if (settings->min_p > 0)
    llama_sampler_chain_add(chain, llama_sampler_init_min_p((float)settings->min_p, min_keep));
  if (settings->xtc_probability > 0)
    llama_sampler_chain_add(chain,
                            llama_sampler_init_xtc((float)settings->xtc_probability,
                                                   (float)settings->xtc_threshold, min_keep, 1));
  if (settings->dynatemp_range > 0 || (settings->temperature != 0 && settings->temperature != 1))
    llama_sampler_chain_add(chain, llama_sampler_init_temp_ext((float)settings->temperature,
                                                               (float)settings->dynatemp_range,
                                                               (float)settings->dynatemp_exponent));
}

struct llama_sampler *tb_llama_chain(const tombola_settings *settings, struct llama_sampler *dry,
                                     tombola_tokens prompt) {
  struct llama_sampler *chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
  const int32_t window =
      settings->penalty_window < 0 ? (int32_t)prompt.count : settings->penalty_window;
  if (settings->repetition_penalty != 1 || settings->frequency_penalty != 0 ||
      settings->presence_penalty != 0)
    llama_sampler_chain_add(
        chain, llama_sampler_init_penalties(window, (float)settings->repetition_penalty,
                                            (float)settings->frequency_penalty,
                                            (float)settings->presence_penalty));
  if (dry) llama_sampler_chain_add(chain, dry);
  add_stages(chain, settings);
  llama_sampler_chain_add(
      chain, settings->temperature == 0 ? llama_sampler_init_greedy() : llama_sampler_init_dist(1));
  for (size_t i = 0; i < prompt.count; i++) llama_sampler_accept(chain, prompt.ids[i]);
  return chain;
}
