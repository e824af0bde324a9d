#include "tests/llama/dry_with_breakers.h"

#include <vector>

// The library exports this for its own tests, and declares it in no installed header.
llama_sampler *llama_sampler_init_dry_testing(int32_t context_size, float multiplier, float base,
                                              int32_t allowed_length, int32_t window,
                                              const std::vector<std::vector<llama_token>> &);

llama_sampler *tb_llama_dry(const tombola_settings *settings, int32_t context_size) {
  std::vector<std::vector<llama_token>> breakers;
  for (size_t i = 0; i < settings->dry_breakers.count; i++) {
    const tombola_tokens breaker = settings->dry_breakers.items[i];
    breakers.emplace_back(breaker.ids, breaker.ids + breaker.count);
  }
  return llama_sampler_init_dry_testing(context_size, static_cast<float>(settings->dry_multiplier),
                                        static_cast<float>(settings->dry_base),
                                        settings->dry_allowed_length, settings->dry_window,
                                        breakers);
}
