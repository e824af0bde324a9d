/* Times what DRY, a thinking budget and loop detection add to a step, and llama.cpp's DRY.
 *
 * Two sequences follow one text, one with the settings and one without. A step appends the text's
 * next token and peeks at a row, and the figure is the mean difference between the two. Both are
 * truncated now and then, so that the history keeps its length while the text goes on afresh.
 *
 * Usage: time_history TEXT LENGTH [llama | SETTING=VALUE...], where TEXT is a file of int32. */
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/seeds.h"
#include "tombola/tombola.h"
#include "tools/bench/measure.h"

enum { VOCAB = 128256, RUNS = 15, MOST_STEPS = 400, MOST_TOKENS = 1 << 21 };

/* A slow case stops its run early. */
#define RUN_US 1e4

typedef struct text {
  int32_t *ids;
  uint32_t length; /* of the history; MOST_STEPS more follow for each run */
} text;

static text read_text(const char *path, const char *length) {
  const text read = {tb_must_calloc(MOST_TOKENS, sizeof(int32_t)),
                     (uint32_t)strtoul(length, NULL, 10)};
  FILE *file = fopen(path, "rb");
  if (!file ||
      fread(read.ids, sizeof *read.ids, MOST_TOKENS, file) < read.length + RUNS * MOST_STEPS)
    tb_give_up("the text is missing or too short");
  (void)fclose(file);
  return read;
}

/* A few likely tokens above a long tail. */
static float *make_row(void) {
  float *logits = tb_must_calloc(VOCAB, sizeof *logits);
  for (uint32_t token = 0; token < VOCAB; token++)
    logits[token] = (float)(tb_mix(token) % 4096) / (token % 4096 ? 1024.0F : 200.0F);
  return logits;
}

static double time_step(tombola *handle, uint64_t sequence, const int32_t *token,
                        const float *row) {
  const tombola_change append = {TOMBOLA_APPEND, sequence, .state.output = {token, 1}};
  const tombola_step step = {.size = sizeof step,
                             .changes = &append,
                             .change_count = 1,
                             .vocab_size = VOCAB,
                             .logits = {.data = row, .rows = 1},
                             .row_count = 1,
                             .sequences = &sequence,
                             .kinds = &(tombola_row_kind){TOMBOLA_PEEK}};
  int32_t drawn = -1;
  const tombola_results results = {.size = sizeof results, .tokens = &drawn};
  const double began = tb_microseconds();
  TB_MUST(tombola_run, handle, &step, &results);
  const double taken = tb_microseconds() - began;
  if (drawn < 0) tb_give_up("the sequence has ended");
  return taken;
}

static double time_tombola(text given, tombola_settings *settings, const float *row) {
  tombola *handle;
  TB_MUST(tombola_open, NULL, &handle);
  tombola_settings plain = tombola_default_settings();
  plain.seed = settings->seed = 1;
  for (uint64_t sequence = 0; sequence < 2; sequence++) {
    const tombola_state state = {sequence ? settings : &plain, .output = {given.ids, given.length}};
    TB_MUST(tombola_apply, handle, &(tombola_change){TOMBOLA_ADD, sequence, .state = state});
  }
  double added[RUNS];
  for (size_t run = 0; run < RUNS; run++) {
    const int32_t *next = given.ids + given.length + run * MOST_STEPS;
    double totals[2] = {0};
    size_t steps = 0;
    for (; steps < MOST_STEPS && totals[1] < RUN_US; steps++)
      for (uint64_t turn = steps; turn < steps + 2; turn++)
        totals[turn % 2] += time_step(handle, turn % 2, next + steps, row);
    added[run] = (totals[1] - totals[0]) / (double)steps;
    for (uint64_t sequence = 0; sequence < 2; sequence++)
      TB_MUST(tombola_apply, handle,
              &(tombola_change){TOMBOLA_TRUNCATE, sequence, .position = given.length});
  }
  tombola_close(handle);
  return tb_median(added, RUNS);
}

/* Its DRY sampler alone, at the usual settings, on an array that is already filled. */
static double time_llama(text given, const float *row) {
  struct llama_sampler *dry =
      llama_sampler_init_dry(NULL, (int32_t)given.length, 0.8F, 1.75F, 2, -1, NULL, 0);
  llama_token_data *tokens = tb_must_calloc(VOCAB, sizeof *tokens);
  for (uint32_t i = 0; i < given.length; i++) llama_sampler_accept(dry, given.ids[i]);
  double times[RUNS];
  for (size_t run = 0; run < RUNS; run++) {
    for (llama_token id = 0; id < VOCAB; id++) tokens[id] = (llama_token_data){id, row[id], 0};
    const double began = tb_microseconds();
    llama_sampler_accept(dry, given.ids[given.length + run]);
    llama_sampler_apply(dry, &(llama_token_data_array){tokens, VOCAB, -1, false});
    times[run] = tb_microseconds() - began;
  }
  free(tokens);
  llama_sampler_free(dry);
  return tb_median(times, RUNS);
}

int main(int argc, char **argv) {
  if (argc < 4) tb_give_up("usage: time_history TEXT LENGTH [llama | SETTING=VALUE...]");
  const text given = read_text(argv[1], argv[2]);
  const bool is_peer = !strcmp(argv[3], "llama");
  tombola_settings settings = tombola_default_settings();
  for (int i = 3; i < argc && !is_peer; i++) {
    const char *name = strsep(&argv[i], "=");
    TB_MUST(tombola_settings_set, &settings, name, argv[i]);
  }
  float *row = make_row();
  printf("%.4f\n", is_peer ? time_llama(given, row) : time_tombola(given, &settings, row));
  tombola_settings_free(&settings);
  free(row);
  free(given.ids);
  return 0;
}
