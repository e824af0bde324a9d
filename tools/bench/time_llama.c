/* Times llama.cpp's sampler chain on f32 rows, with only the samplers that the settings need. The
 * time includes filling its token array, as llama_sampler_sample does for every token. */
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/bench/workload.h"

typedef struct timer {
  tb_bench_workload workload;
  struct llama_sampler *chain;
  llama_token_data *tokens;
} timer;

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

static struct llama_sampler *make_chain(const tb_bench_workload *workload) {
  const tombola_settings *settings = &workload->settings;
  struct llama_sampler *chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
  if (settings->repetition_penalty != 1)
    llama_sampler_chain_add(
        chain, llama_sampler_init_penalties((int32_t)workload->prompt.count,
                                            (float)settings->repetition_penalty, 0, 0));
  add_stages(chain, settings);
  llama_sampler_chain_add(
      chain, settings->temperature == 0 ? llama_sampler_init_greedy() : llama_sampler_init_dist(1));
  for (size_t i = 0; i < workload->prompt.count; i++)
    llama_sampler_accept(chain, workload->prompt.ids[i]);
  return chain;
}

static void draw(const timer *self, const float *logits) {
  const llama_token count = (llama_token)self->workload.vocab_size;
  llama_token_data *tokens = self->tokens;
  for (llama_token id = 0; id < count; id++) tokens[id] = (llama_token_data){id, logits[id], 0};
  llama_token_data_array array = {tokens, (size_t)count, -1, false};
  llama_sampler_apply(self->chain, &array);
  if (array.selected < 0) tb_give_up("llama.cpp drew nothing");
}

/* The first draw warms the row. */
static void time_draw(void *context, uint32_t index, double times[2]) {
  const timer *self = context;
  const float *logits = (const float *)(self->workload.logits + index * self->workload.row_bytes);
  draw(self, logits);
  const double began = tb_microseconds();
  draw(self, logits);
  times[0] = tb_microseconds() - began;
}

int main(int argc, char **argv) {
  timer self = {.workload = tb_workload_read(argc, argv)};
  if (self.workload.dtype != TOMBOLA_F32) tb_give_up("llama.cpp samples from f32");
  self.chain = make_chain(&self.workload);
  self.tokens = calloc(self.workload.vocab_size, sizeof *self.tokens);
  if (!self.tokens) tb_give_up("out of memory");
  double means[2];
  tb_time_cases(time_draw, &self, self.workload.rows, means);
  printf("{\"us\": %.4f}\n", means[0]);
  free(self.tokens);
  llama_sampler_free(self.chain);
  tb_workload_free(&self.workload);
  return 0;
}
