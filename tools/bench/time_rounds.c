/* Times the verification of drafts through the embedded SDK, each round beside its floor: the
 * plain draws of the positions that it reaches. The file has the target's rows and then the
 * drafter's, which are one fewer, round after round. Drafting is not timed. */
#include <stdio.h>

#include "tombola/tombola.h"
#include "tools/bench/workload.h"

enum { ROUNDS = 256 };

typedef struct timer {
  tb_bench_workload workload;
  tombola *handle;
  const char *rows; /* of the round */
  int32_t drafts[TOMBOLA_MAX_DRAFTS], tokens[TOMBOLA_MAX_DRAFTS + 1];
  uint32_t target_rows, round_rows;
  uint32_t token_count, token_counts[ROUNDS];
} timer;

static void apply(timer *self, tombola_change_kind kind) {
  const tombola_change change = tb_workload_change(&self->workload, kind, 0);
  TB_MUST(tombola_apply, self->handle, &change);
}

/* A row of the sequence that reads from logits row or draft row `first`. */
static double time_row(timer *self, tombola_row_kind kind, uint32_t first, size_t draft_count) {
  const tb_bench_workload *workload = &self->workload;
  const char *draft_rows = self->rows + self->target_rows * workload->row_bytes;
  const tombola_drafts drafts = {.tokens = {self->drafts, draft_count},
                                 .has_q = workload->settings.rule != TOMBOLA_RULE_MATCH};
  const tombola_step step = {
      .size = sizeof step,
      .vocab_size = workload->vocab_size,
      .logits = tb_workload_logits(workload, self->rows, self->target_rows),
      .draft_logits = tb_workload_logits(workload, draft_rows, workload->drafts),
      .row_count = 1,
      .sequences = &(const uint64_t){0},
      .kinds = &kind,
      .logits_rows = &first,
      .drafts = &drafts};
  const tombola_results results = {.size = sizeof results,
                                   .token_counts = &self->token_count,
                                   .token_stride = kind == TOMBOLA_VERIFY ? self->target_rows : 1,
                                   .tokens = self->tokens};
  const double began = tb_microseconds();
  TB_MUST(tombola_run, self->handle, &step, &results);
  return tb_microseconds() - began;
}

static void start_over(timer *self) {
  apply(self, TOMBOLA_TRUNCATE);
  (void)tb_workload_read_rows(&self->workload, self->rows, self->round_rows);
}

static double time_draws(timer *self, uint32_t count) {
  double time = 0;
  start_over(self);
  for (uint32_t i = 0; i < count; i++) time += time_row(self, TOMBOLA_DRAW, i, 0);
  return time;
}

static void time_round(void *context, uint32_t index, double times[2]) {
  timer *self = context;
  tb_bench_workload *workload = &self->workload;
  self->rows = workload->logits + (size_t)(index % (workload->rows / self->round_rows)) *
                                      self->round_rows * workload->row_bytes;
  workload->settings.seed = index;
  apply(self, TOMBOLA_TRUNCATE);
  apply(self, TOMBOLA_UPDATE);
  for (uint32_t i = 0; i < workload->drafts; i++) {
    (void)time_row(self, TOMBOLA_DRAFT, i, i);
    self->drafts[i] = self->tokens[0];
  }
  /* Under `match` both make the same draws, and the second finds their branches learnt. So they
   * take turns to go first, once an earlier pass has shown how far the round gets. */
  const bool draws_first =
      index / (workload->rows / self->round_rows) % 2 && self->token_counts[index];
  if (draws_first) times[0] = time_draws(self, self->token_counts[index]);
  start_over(self);
  times[1] = time_row(self, TOMBOLA_VERIFY, 0, workload->drafts);
  self->token_counts[index] = self->token_count;
  if (!draws_first) times[0] = time_draws(self, self->token_count);
}

int main(int argc, char **argv) {
  static timer self;
  self.workload = tb_workload_read(argc, argv);
  self.target_rows = self.workload.drafts + 1;
  self.round_rows = self.target_rows + self.workload.drafts;
  if (self.workload.drafts > TOMBOLA_MAX_DRAFTS || self.workload.rows < self.round_rows)
    tb_give_up("there are too many drafts, or too few rows for a round of them");
  const tombola_options options = {sizeof options, .backend = self.workload.backend, .threads = 1};
  TB_MUST(tombola_open, &options, &self.handle);
  apply(&self, TOMBOLA_ADD);
  double means[2], tokens = 0;
  tb_time_cases(time_round, &self, ROUNDS, means);
  for (uint32_t i = 0; i < ROUNDS; i++) tokens += (double)self.token_counts[i] / ROUNDS;
  printf("{\"floor_us\": %.4f, \"us\": %.4f, \"backend\": \"%s\", \"tokens\": %.4f}\n", means[0],
         means[1], tombola_backend_name(tombola_backend_in_use(self.handle)), tokens);
  tombola_close(self.handle);
  tb_workload_free(&self.workload);
  return 0;
}
