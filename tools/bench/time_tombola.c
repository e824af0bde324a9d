/* Times steps through the embedded SDK, each beside the floor of reading its rows. Every step has
 * other rows and seeds than the one before, so that no branch is learnt from repetition. */
#include <stdio.h>

#include "tombola/tombola.h"
#include "tools/bench/workload.h"

enum { ROWS_TIMED = 1024, LEAST_STEPS = 16 };

typedef struct timer {
  tb_bench_workload workload;
  tombola *handle;
  tombola_state state;
  tombola_step step;
  tombola_results results;
  uint64_t *sequences, *seeds;
  uint32_t steps;
} timer;

static void apply(timer *self, tombola_change_kind kind, uint64_t sequence) {
  const tombola_change change = tb_workload_change(&self->workload, kind, sequence);
  TB_MUST(tombola_apply, self->handle, &change);
}

static void start(timer *self) {
  const tb_bench_workload *workload = &self->workload;
  const size_t batch = workload->batch;
  tombola_options options = TOMBOLA_OPTIONS_INIT;
  options.backend = workload->backend;
  options.threads = workload->threads;
  TB_MUST(tombola_open, &options, &self->handle);
  self->state = (tombola_state){.settings = &workload->settings, .prompt = workload->prompt};
  self->sequences = tb_must_calloc(batch, sizeof *self->sequences);
  self->seeds = tb_must_calloc(batch, sizeof *self->seeds);
  for (uint32_t row = 0; row < batch; row++) apply(self, TOMBOLA_ADD, self->sequences[row] = row);

  self->step = (tombola_step){
      .size = sizeof self->step,
      .vocab_size = workload->vocab_size,
      .logits = tb_workload_logits(workload, NULL, workload->batch),
      .masks = workload->mask,
      .row_count = workload->batch,
      .mask_rows = workload->mask.rows ? tb_must_calloc(batch, sizeof(int32_t)) : NULL,
      .sequences = workload->stateless ? NULL : self->sequences,
      .states = workload->stateless ? &self->state : NULL,
      .state_count = workload->stateless,
      .seeds = workload->stateless ? self->seeds : NULL,
  };
  const uint32_t top = workload->settings.logprobs > 0 ? (uint32_t)workload->settings.logprobs : 1;
  const uint32_t kept = (uint32_t)workload->settings.kept_tokens;
  self->results = (tombola_results){
      .size = sizeof self->results,
      .tokens = tb_must_calloc(batch, sizeof(int32_t)),
      .logprobs = tb_must_calloc(batch, sizeof(float)),
      .top_stride = top,
      .top_tokens = tb_must_calloc(batch * top, sizeof(int32_t)),
      .top_logprobs = tb_must_calloc(batch * top, sizeof(float)),
      .kept_stride = kept,
      .kept_tokens = kept ? tb_must_calloc(batch * kept, sizeof(int32_t)) : NULL,
  };
}

static const char *rows_of(const tb_bench_workload *workload, uint32_t step) {
  return workload->logits + (size_t)step * workload->batch % workload->rows * workload->row_bytes;
}

static void time_step(void *context, uint32_t index, double times[2]) {
  timer *self = context;
  tb_bench_workload *workload = &self->workload;
  for (uint32_t row = 0; row < workload->batch; row++) {
    workload->settings.seed = self->seeds[row] = (uint64_t)index * workload->batch + row;
    apply(self, TOMBOLA_TRUNCATE, row);
    apply(self, TOMBOLA_UPDATE, row);
  }
  const char *rows = rows_of(workload, index);
  for (int pass = 0; pass < 2 && !workload->cold; pass++)
    (void)tb_workload_read_rows(workload, rows, workload->batch);
  /* From memory, the floor reads rows half the buffer away, so that neither warms the other's. */
  const char *others = workload->cold ? rows_of(workload, index + self->steps / 2) : rows;
  times[0] = tb_workload_read_rows(workload, others, workload->batch);
  self->step.logits.data = rows;
  const double began = tb_microseconds();
  TB_MUST(tombola_run, self->handle, &self->step, &self->results);
  times[1] = tb_microseconds() - began;
}

int main(int argc, char **argv) {
  static timer self;
  self.workload = tb_workload_read(argc, argv);
  start(&self);
  const uint32_t batch = self.workload.batch;
  self.steps = (self.workload.cold ? self.workload.rows : ROWS_TIMED) / batch;
  double means[2];
  tb_time_cases(time_step, &self, self.steps < LEAST_STEPS ? LEAST_STEPS : self.steps, means);
  printf("{\"floor_us\": %.4f, \"us\": %.4f, \"backend\": \"%s\"}\n", means[0] / batch,
         means[1] / batch, tombola_backend_name(tombola_backend_in_use(self.handle)));
  tombola_close(self.handle);
  tb_workload_free(&self.workload);
  return 0;
}
