/* A library with which python_overhead.py times a step from C in its own process, in turn with the
 * same step from Python: a greedy draw for each of `rows` sequences.
 */
#include "tombola/tombola.h"
#include "tools/bench/workload.h"

#define ROOM(field)                                            \
  do {                                                         \
    static __typeof__(*results.field) items[TOMBOLA_MAX_ROWS]; \
    results.field = items;                                     \
  } while (0)

/* The tokens alone, or every array that Python gets for such a step. */
static tombola_results results_for(bool all_arrays) {
  tombola_results results = TOMBOLA_RESULTS_INIT;
  ROOM(tokens);
  if (!all_arrays) return results;
  ROOM(statuses);
  ROOM(errors);
  ROOM(finishes);
  ROOM(seeds);
  ROOM(positions);
  ROOM(token_counts);
  ROOM(accepted);
  ROOM(endings);
  ROOM(origins);
  ROOM(logprobs);
  ROOM(ranks);
  ROOM(top_counts);
  return results;
}

/* Writes the microseconds of each of `count` steps. */
// NOLINTNEXTLINE(misc-use-internal-linkage): ctypes finds it by name.
TOMBOLA_API void tb_time_bare_steps(const float *logits, const uint64_t *sequences, uint32_t rows,
                                    uint32_t vocab_size, double *times, uint32_t count,
                                    bool all_arrays);

void tb_time_bare_steps(const float *logits, const uint64_t *sequences, uint32_t rows,
                        uint32_t vocab_size, double *times, uint32_t count, bool all_arrays) {
  const tombola_options options = {.size = sizeof options, .threads = 1};
  tombola_settings settings = tombola_default_settings();
  settings.temperature = 0;
  tombola *handle;
  tombola_error error;
  if (tombola_open(&options, &handle, &error)) tb_give_up(error.message);
  for (uint32_t row = 0; row < rows; row++) {
    const tombola_change add = {
        .kind = TOMBOLA_ADD, .sequence = sequences[row], .state.settings = &settings};
    if (tombola_apply(handle, &add, &error)) tb_give_up(error.message);
  }
  const tombola_step step = {.size = sizeof step,
                             .vocab_size = vocab_size,
                             .logits = {.data = logits, .rows = rows},
                             .row_count = rows,
                             .sequences = sequences};
  const tombola_results results = results_for(all_arrays);
  for (uint32_t i = 0; i < count; i++) {
    const double began = tb_microseconds();
    if (tombola_run(handle, &step, &results, &error)) tb_give_up(error.message);
    times[i] = tb_microseconds() - began;
  }
  tombola_close(handle);
}
