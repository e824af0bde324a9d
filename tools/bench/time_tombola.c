/* Times steps through the embedded SDK, each beside the floor of reading its rows. Every step has
 * other rows and seeds than the one before, so that no branch is learnt from repetition. */
#include <stdio.h>
#include <stdlib.h>

#include "core/cpu/floor.h"
#include "core/engine/step.h"
#include "tombola/tombola.h"
#include "tools/bench/workload.h"

enum { ROWS_TIMED = 1024, LEAST_STEPS = 16 };

typedef struct timer {
  tb_workload workload;
  tombola *handle;
  tombola_state state;
  tombola_step step;
  tombola_results results;
  uint64_t *sequences, *seeds;
  uint32_t steps;
  volatile float sink;
} timer;

static void *zeroed(size_t count, size_t size) {
  void *items = calloc(count, size);
  if (!items) tb_give_up("out of memory");
  return items;
}

static void apply(timer *self, tombola_change_kind kind, uint64_t sequence) {
  tombola_error error;
  const tombola_change change = {.kind = kind, .sequence = sequence, .state = self->state};
  if (tombola_apply(self->handle, &change, &error)) tb_give_up(error.message);
}

static void start(timer *self) {
  const tb_workload *workload = &self->workload;
  const size_t batch = workload->batch;
  tombola_options options = TOMBOLA_OPTIONS_INIT;
  options.backend = workload->backend;
  options.threads = workload->threads;
  tombola_error error;
  if (tombola_open(&options, &self->handle, &error)) tb_give_up(error.message);
  self->state = (tombola_state){.settings = &workload->settings, .prompt = workload->prompt};
  self->sequences = zeroed(batch, sizeof *self->sequences);
  self->seeds = zeroed(batch, sizeof *self->seeds);
  for (uint32_t row = 0; row < batch; row++) apply(self, TOMBOLA_ADD, self->sequences[row] = row);

  self->step = (tombola_step){
      .size = sizeof self->step,
      .vocab_size = workload->vocab_size,
      .logits = {NULL, workload->dtype, workload->batch,
                 workload->row_bytes / tb_dtype_bytes(workload->dtype), TOMBOLA_HOST},
      .masks = workload->mask,
      .row_count = workload->batch,
      .mask_rows = workload->mask.rows ? zeroed(batch, sizeof(int32_t)) : NULL,
      .sequences = workload->stateless ? NULL : self->sequences,
      .states = workload->stateless ? &self->state : NULL,
      .state_count = workload->stateless,
      .seeds = workload->stateless ? self->seeds : NULL,
  };
  const uint32_t top = workload->settings.logprobs > 0 ? (uint32_t)workload->settings.logprobs : 1;
  self->results = (tombola_results){
      .size = sizeof self->results,
      .tokens = zeroed(batch, sizeof(int32_t)),
      .logprobs = zeroed(batch, sizeof(float)),
      .top_stride = top,
      .top_tokens = zeroed(batch * top, sizeof(int32_t)),
      .top_logprobs = zeroed(batch * top, sizeof(float)),
  };
}

static const char *rows_of(const tb_workload *workload, uint32_t step) {
  return workload->logits + (size_t)step * workload->batch % workload->rows * workload->row_bytes;
}

static double time_floor(timer *self, const char *rows) {
  const tb_workload *workload = &self->workload;
  const double began = tb_microseconds();
  for (size_t row = 0; row < workload->batch; row++)
    self->sink = tb_read_floor(TOMBOLA_BACKEND_AUTO, rows + row * workload->row_bytes,
                               workload->dtype, workload->vocab_size);
  return tb_microseconds() - began;
}

static void time_step(void *context, uint32_t index, double times[2]) {
  timer *self = context;
  tb_workload *workload = &self->workload;
  for (uint32_t row = 0; row < workload->batch; row++) {
    workload->settings.seed = self->seeds[row] = (uint64_t)index * workload->batch + row;
    apply(self, TOMBOLA_TRUNCATE, row);
    apply(self, TOMBOLA_UPDATE, row);
  }
  const char *rows = rows_of(workload, index);
  for (int pass = 0; pass < 2 && !workload->cold; pass++) time_floor(self, rows);
  /* From memory, the floor reads rows half the buffer away, so that neither warms the other's. */
  times[0] = time_floor(self, workload->cold ? rows_of(workload, index + self->steps / 2) : rows);
  self->step.logits.data = rows;
  tombola_error error;
  const double began = tb_microseconds();
  if (tombola_run(self->handle, &self->step, &self->results, &error)) tb_give_up(error.message);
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
