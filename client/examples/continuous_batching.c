/* Serves four requests with a batch of two: as one finishes, the next takes its place. A request's
 * tokens depend on its own settings and seed, never on its neighbours or its row. */
#include <stdio.h>
#include <tombola/tombola.h>

#include "toy_model.h"

enum { REQUESTS = 4, BATCH = 2 };

typedef struct worker {
  tombola_settings settings[REQUESTS];
  uint32_t admitted;

  uint32_t rows;
  uint64_t sequences[BATCH];
  int32_t tokens[BATCH]; /* the latest of each row */

  /* These ride along with the next step. */
  tombola_change changes[2 * BATCH];
  uint32_t change_count;

  tombola_results *results; /* each step sizes and fills them */
} worker;

static void admit(worker *self) {
  for (; self->rows < BATCH && self->admitted < REQUESTS; self->rows++) {
    const uint32_t id = self->admitted++;
    self->settings[id] = tombola_default_settings();
    self->settings[id].temperature = 0.5 * id;
    self->settings[id].seed = id;
    self->settings[id].max_tokens = 2 + (int32_t)id;
    self->changes[self->change_count++] = (tombola_change){
        .kind = TOMBOLA_ADD, .sequence = id, .state.settings = &self->settings[id]};
    self->sequences[self->rows] = id;
    self->tokens[self->rows] = 0;
  }
}

static void retire(worker *self) {
  uint32_t kept = 0;
  for (uint32_t row = 0; row < self->rows; row++) {
    if (self->results->finishes[row]) {
      self->changes[self->change_count++] =
          (tombola_change){.kind = TOMBOLA_DROP, .sequence = self->sequences[row]};
    } else {
      self->sequences[kept] = self->sequences[row];
      self->tokens[kept++] = self->results->tokens[row];
    }
  }
  self->rows = kept;
}

static tombola_status advance(worker *self, tombola *handle, tombola_error *error) {
  float logits[BATCH][VOCAB_SIZE];
  for (uint32_t row = 0; row < self->rows; row++) toy_forward(self->tokens[row], logits[row]);

  tombola_step step = TOMBOLA_STEP_INIT;
  step.changes = self->changes;
  step.change_count = self->change_count;
  step.vocab_size = VOCAB_SIZE;
  step.logits = (tombola_logits){.data = logits, .dtype = TOMBOLA_F32, .rows = self->rows};
  step.row_count = self->rows;
  step.sequences = self->sequences;

  const tombola_status status = tombola_run(handle, &step, self->results, error);
  if (status) return status;

  for (uint32_t row = 0; row < step.row_count; row++) {
    printf("request %d: token %d%s", (int)self->sequences[row], self->results->tokens[row],
           row + 1 < step.row_count ? ", " : "\n");
  }
  self->change_count = 0;
  retire(self);
  return TOMBOLA_OK;
}

int main(void) {
  worker self = {.results = tombola_results_new()};
  if (!self.results) return 1;
  tombola *handle;
  tombola_error error;
  tombola_status status = tombola_open(NULL, &handle, &error);
  for (admit(&self); !status && self.rows; admit(&self)) status = advance(&self, handle, &error);
  if (status) fprintf(stderr, "%s\n", error.message);
  tombola_close(handle);
  tombola_results_free(self.results);
  return status != TOMBOLA_OK;
}
