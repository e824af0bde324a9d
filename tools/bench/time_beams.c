/* Times the steps of a batch of beam searches through the embedded SDK, each beside its floor: the
 * exact log-normalisers of the rows that it reads. A first step, which reads one row, is left out.
 * Every search has other rows than the one before, and so takes other paths through the trie.
 *
 * Given a filter, it times whole searches instead, each beside the same search with no filter. */
#include <stdio.h>
#include <stdlib.h>

#include "core/cpu/backend.h"
#include "core/engine/plan.h"
#include "tombola/tombola.h"
#include "tools/bench/workload.h"

enum { MOST_SEARCHES = 16, MOST_BEAMS = 1024, LOGITS_TIMED = 1 << 27 };

typedef struct timer {
  tb_bench_workload workload;
  tombola *handle;
  tb_backend *backend;
  tombola_step step;
  tombola_results results;
  uint32_t first_row;
  uint64_t sequences[MOST_SEARCHES];
  tombola_row_kind kinds[MOST_SEARCHES];
  tombola_finish finishes[MOST_SEARCHES];
  uint32_t logits_counts[MOST_SEARCHES], token_counts[MOST_SEARCHES];
  int32_t tokens[MOST_BEAMS], origins[MOST_BEAMS];
  tombola_endings endings[MOST_SEARCHES];
  tb_row_plan plans[MOST_BEAMS];
  tb_operation measures[MOST_BEAMS];
  tb_normalizer normalizer;
} timer;

static void start(timer *self) {
  const tb_bench_workload *workload = &self->workload;
  const uint32_t width = (uint32_t)workload->settings.beam_width, beams = workload->batch * width;
  if (workload->batch > MOST_SEARCHES || beams > MOST_BEAMS || beams >= workload->rows)
    tb_give_up("too many searches or beams, or too few rows");
  const tombola_options options = {sizeof options, .backend = workload->backend, .threads = 1};
  TB_MUST(tombola_open, &options, &self->handle);
  TB_MUST(tb_cpu_open, workload->backend, NULL, &self->backend);
  if (workload->trie) {
    tombola_trie *trie;
    TB_MUST(tombola_trie_open, workload->trie, TOMBOLA_TRIE_COPY, &trie);
    TB_MUST(tombola_put_trie, self->handle, "timed", trie);
    tombola_trie_free(trie);
  }
  if (workload->filter) {
    tombola_filter *filter;
    TB_MUST(tombola_filter_open, workload->filter, TOMBOLA_TRIE_COPY, &filter);
    TB_MUST(tombola_put_filter, self->handle, "filter", filter);
    tombola_filter_free(filter);
  }
  for (uint32_t i = 0; i < workload->batch; i++) {
    self->sequences[i] = i;
    self->kinds[i] = TOMBOLA_BEAM;
  }
  self->step = (tombola_step){
      .size = sizeof self->step,
      .vocab_size = workload->vocab_size,
      .logits = tb_workload_logits(workload, NULL, beams),
      .row_count = workload->batch,
      .sequences = self->sequences,
      .kinds = self->kinds,
      .logits_counts = self->logits_counts,
  };
  self->results = (tombola_results){.size = sizeof self->results,
                                    .finishes = self->finishes,
                                    .token_counts = self->token_counts,
                                    .endings = self->endings,
                                    .token_stride = width,
                                    .tokens = self->tokens,
                                    .origins = self->origins};
}

/* Moves on to other rows, and returns how many the step will read. */
static uint32_t next_rows(timer *self) {
  const tb_bench_workload *workload = &self->workload;
  self->first_row = (self->first_row * 5 + 1) % 4096;
  self->step.logits.data = workload->logits + self->first_row %
                                                  (workload->rows - self->step.logits.rows) *
                                                  workload->row_bytes;
  uint32_t count = 0;
  for (uint32_t i = 0; i < workload->batch; i++)
    count += self->logits_counts[i] = self->token_counts[i];
  return count;
}

static double time_run(timer *self) {
  const double began = tb_microseconds();
  TB_MUST(tombola_run, self->handle, &self->step, &self->results);
  return tb_microseconds() - began;
}

static void restart(timer *self, const char *filter) {
  const tombola_state state = {.settings = &self->workload.settings,
                               .trie = self->workload.trie ? "timed" : NULL,
                               .filter = filter};
  for (uint32_t i = 0; i < self->workload.batch; i++) {
    const tombola_change drop = {.kind = TOMBOLA_DROP, .sequence = i};
    const tombola_change add = {.kind = TOMBOLA_ADD, .sequence = i, .state = state};
    (void)tombola_apply(self->handle, &drop, NULL); /* at first there is none */
    TB_MUST(tombola_apply, self->handle, &add);
    self->token_counts[i] = 1;
  }
  (void)next_rows(self);
  (void)time_run(self);
}

static const char *row_at(const timer *self, uint32_t row) {
  return (const char *)self->step.logits.data + row * self->workload.row_bytes;
}

static double time_masses(timer *self, uint32_t count) {
  for (uint32_t row = 0; row < count; row++) {
    self->plans[row] =
        (tb_row_plan){.vocab_size = self->workload.vocab_size,
                      .input = {TB_DENSE, self->workload.dtype, .dense.logits = row_at(self, row)},
                      .columns = self->workload.vocab_size,
                      .params = &tb_neutral_params,
                      .overlay = &tb_no_overlay};
    self->measures[row] = (tb_operation){
        .kind = TB_MEASURE, .row = &self->plans[row], .normalizer = &self->normalizer};
  }
  tb_job job = {.operations = self->measures, .operation_count = count};
  const double began = tb_microseconds();
  if (self->backend->start(self->backend, &(tb_batch){.jobs = &job, .job_count = 1}, NULL) ||
      job.status)
    tb_give_up("a row has no mass");
  return tb_microseconds() - began;
}

static bool has_ended(const timer *self) {
  for (uint32_t i = 0; i < self->workload.batch; i++)
    if (self->finishes[i]) return true;
  return false;
}

static void time_step(void *context, uint32_t index, double times[2]) {
  timer *self = context;
  if (!index) self->first_row = 0;
  if (!index || has_ended(self)) restart(self, NULL);
  const uint32_t count = next_rows(self);
  (void)tb_workload_read_rows(&self->workload, self->step.logits.data, count);
  times[0] = time_masses(self, count);
  times[1] = time_run(self);
}

/* From adding the search to its endings. The rows are in cache as far as they fit. */
static double time_search(timer *self, const char *filter) {
  const double began = tb_microseconds();
  restart(self, filter);
  double spent = tb_microseconds() - began;
  while (!has_ended(self)) {
    const uint32_t count = next_rows(self);
    (void)tb_workload_read_rows(&self->workload, self->step.logits.data, count);
    spent += time_run(self);
  }
  return spent;
}

/* The two searches have other rows, so that neither finds its nodes in cache. */
static void time_filter(void *context, uint32_t index, double times[2]) {
  timer *self = context;
  if (!index) self->first_row = 0;
  times[0] = time_search(self, NULL);
  times[1] = time_search(self, "filter");
}

int main(int argc, char **argv) {
  static timer self;
  self.workload = tb_workload_read(argc, argv);
  start(&self);
  const uint32_t steps = LOGITS_TIMED / self.workload.vocab_size / self.step.logits.rows;
  double means[2];
  /* Steps of a gigabyte differ little, and take long. */
  const uint32_t least = steps > 4 ? 40 : 4;
  tb_time_cases(self.workload.filter ? time_filter : time_step, &self,
                steps < least ? least : steps, means);
  printf("{\"floor_us\": %.4f, \"us\": %.4f, \"backend\": \"%s\"}\n", means[0], means[1],
         tombola_backend_name(tombola_backend_in_use(self.handle)));
  self.backend->close(self.backend);
  tombola_close(self.handle);
  tb_workload_free(&self.workload);
  return 0;
}
