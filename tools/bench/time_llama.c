/* Times llama.cpp's sampler chain on f32 rows, with only the samplers that the settings need. The
 * time includes filling its token array, as llama_sampler_sample does for every token. */
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/bench/llama_chain.h"
#include "tools/bench/workload.h"

typedef struct timer {
  tb_bench_workload workload;
  struct llama_sampler *chain;
  llama_token_data *tokens;
} timer;

static void draw(const timer *self, const float *logits) {
  llama_token_data_array array =
      tb_llama_candidates(logits, (int32_t)self->workload.vocab_size, self->tokens);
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
  self.chain = tb_llama_chain(&self.workload.settings, NULL, self.workload.prompt);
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
