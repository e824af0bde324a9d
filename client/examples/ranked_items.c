/* From a catalog to ranked items: a beam search under a trie, which leaves out an item. */
#include <stdio.h>
#include <tombola/tombola.h>

#include "toy_model.h"

enum { WIDTH = 3 };

static tombola_status put_catalog(tombola *handle, tombola_error *error) {
  tombola_trie_source source = TOMBOLA_TRIE_SOURCE_INIT;
  source.count = 6;
  source.length = 3;
  source.tokens = (const int32_t[]){1, 2, 3, 1, 2, 4, 1, 2, 4, 2, 3, 5, 1, 4, 6, 7, 7, 7};
  source.ids = (const char *[]){"lamp", "blue pen", "red pen", "desk", "chair", "safe"};
  tombola_trie *trie;
  tombola_status status = tombola_trie_build(&source, &trie, error);
  if (!status) status = tombola_put_trie(handle, "products", trie, error);
  tombola_trie_free(trie);
  return status;
}

static tombola_status search(tombola *handle, const tombola_results *results,
                             tombola_error *error) {
  tombola_settings settings = tombola_default_settings();
  settings.beam_width = WIDTH;
  const tombola_change add = {
      .kind = TOMBOLA_ADD,
      .sequence = 1,
      .state = {&settings, .trie = "products", .excluded = {(const char *[]){"lamp"}, 1}}};
  tombola_status status = tombola_apply(handle, &add, error);

  float logits[WIDTH][VOCAB_SIZE];
  tombola_step step = TOMBOLA_STEP_INIT;
  step.vocab_size = VOCAB_SIZE;
  step.logits = (tombola_logits){.data = logits, .dtype = TOMBOLA_F32, .rows = 1};
  step.row_count = 1;
  step.sequences = &add.sequence;

  /* Each step has a row of logits for each live beam, of which there is one at first. */
  toy_forward(0, logits[0]);
  while (!status && step.logits.rows) {
    status = tombola_run(handle, &step, results, error);
    step.logits.rows = status ? 0 : results->token_counts[0];
    /* A real model would now give beam i the cache of beam results->origins[i]. */
    for (uint32_t beam = 0; beam < step.logits.rows; beam++)
      toy_forward(results->tokens[beam], logits[beam]);
  }
  return status;
}

int main(void) {
  tombola_results *results = tombola_results_new();
  if (!results) return 1;
  tombola *handle;
  tombola_error error;
  const int failed = tombola_open(NULL, &handle, &error) || put_catalog(handle, &error) ||
                     search(handle, results, &error);
  if (failed) fprintf(stderr, "%s\n", error.message);
  const tombola_endings endings = failed ? (tombola_endings){0} : results->endings[0];
  for (size_t i = 0; i < endings.count; i++)
    for (size_t item = 0; item < endings.items[i].items.count; item++)
      printf("%.2f %s\n", endings.items[i].score, endings.items[i].items.ids[item]);
  tombola_close(handle);
  tombola_results_free(results);
  return failed;
}
