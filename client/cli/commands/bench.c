/* Times one sequence's step. Between steps, and off the clock, the sequence gets a new seed. */
#include <inttypes.h>

#include "client/cli/print/report.h"
#include "core/base/clock.h"
#include "core/cpu/floor.h"

/* The step and the read floor are timed in alternate turns of this many calls, so that the
 * machine's noise affects both alike. */
enum { TURN = 8 };

typedef struct timing {
  double step_us, floor_us; /* sums */
  uint64_t count;
} timing;

static double now_us(void) { return (double)tb_now_ns() * 1e-3; }

static tb_exit next_seed(const tb_setup *setup, tombola_settings *settings) {
  settings->seed++;
  settings->seed_is_literal = true;
  const tombola_change update = {
      .kind = TOMBOLA_UPDATE, .sequence = tb_setup_sequence, .state.settings = settings};
  tombola_error error;
  return tombola_apply(setup->handle, &update, &error) ? TB_FAILED("%s", error.message)
                                                       : TB_EXIT_OK;
}

static double time_floor(const tb_setup *setup, const tombola_step *step) {
  const tombola_backend backend = tombola_backend_in_use(setup->handle);
  const double start = now_us();
  for (int i = 0; i < TURN; i++) {
    volatile float maximum =
        tb_read_floor(backend, step->logits.data, step->logits.dtype, step->vocab_size);
    (void)maximum;
  }
  return now_us() - start;
}

static tb_exit time_turn(const tb_setup *setup, const tombola_step *step,
                         tombola_settings *settings, timing *sums) {
  for (int i = 0; i < TURN; i++) {
    TB_OR_EXIT(next_seed(setup, settings));
    const double start = now_us();
    /* Not tb_setup_run, whose look at the file would be timed too. */
    tombola_error error;
    if (tombola_run(setup->handle, step, setup->results, &error))
      return TB_FAILED("%s", error.message);
    sums->step_us += now_us() - start;
  }
  sums->floor_us += time_floor(setup, step);
  sums->count += TURN;
  return TB_EXIT_OK;
}

/* Adds the row's means to `rows`, so that slow rows weigh as much as quick ones. */
static tb_exit time_row(tb_setup *setup, uint32_t row, tombola_settings *settings, timing *rows) {
  const tombola_results *results = setup->results;
  const tombola_row_kind peek = TOMBOLA_PEEK;
  tombola_step step = tb_setup_step(setup, row, 1);
  step.sequences = &tb_setup_sequence;
  step.kinds = &peek;
  TB_OR_EXIT(tb_setup_run(setup, &step)); /* warms the row */
  if (results->statuses[0] == TOMBOLA_FINISHED)
    return TB_MISUSED("max_tokens is 0, so there is no step to time");
  if (results->statuses[0]) {
    tb_note("row %" PRIu32 ": %s", row, results->errors->message);
    setup->any_row_failed = true;
    return TB_EXIT_OK;
  }
  timing sums = {0};
  const double end = now_us() + setup->arguments->duration_s * 1e6 / setup->file.logits.rows;
  do {
    TB_OR_EXIT(time_turn(setup, &step, settings, &sums));
  } while (now_us() < end);
  rows->step_us += sums.step_us / (double)sums.count;
  rows->floor_us += sums.floor_us / (double)sums.count;
  rows->count++;
  return TB_EXIT_OK;
}

static void print_timing(const tb_setup *setup, const timing *rows) {
  static const char *const dtypes[] = {
      [TOMBOLA_F32] = "f32", [TOMBOLA_F16] = "f16", [TOMBOLA_BF16] = "bf16"};
  const char *dtype = dtypes[setup->file.logits.dtype];
  const tombola_backend backend = tombola_backend_in_use(setup->handle);
  const char *where = backend ? tombola_backend_name(backend) : "served";
  const double step_us = rows->step_us / (double)rows->count;
  const double floor_us = rows->floor_us / (double)rows->count;
  if (setup->arguments->json) {
    json_t *line =
        json_pack("{s:f, s:f, s:I, s:i, s:s, s:s}", "us_per_row", step_us, "read_floor_us",
                  floor_us, "rows", (json_int_t)rows->count, "vocab_size",
                  (int)setup->file.vocab_size, "dtype", dtype, "backend", where);
    tb_json_print(setup, tb_must(line));
    return;
  }
  printf("%" PRIu64 " row%s of %" PRIu32 " %s logits, %s\n", rows->count,
         rows->count == 1 ? "" : "s", setup->file.vocab_size, dtype, where);
  printf("step       %9.2f us a row (%.1f x the floor)\n", step_us, step_us / floor_us);
  printf("read floor %9.2f us a row\n", floor_us);
}

static tb_exit bench(tb_setup *setup) {
  tb_report_seed(setup);
  TB_OR_EXIT(tb_setup_add_sequence(setup));
  tombola_settings settings = setup->settings;
  timing rows = {0};
  for (uint32_t row = 0; row < setup->file.logits.rows; row++)
    TB_OR_EXIT(time_row(setup, row, &settings, &rows));
  if (rows.count) print_timing(setup, &rows);
  return tb_setup_exit(setup);
}

const tb_command tb_bench_command = {
    .name = "bench",
    .summary = "Time a step on your own rows and settings",
    .description =
        "Times one sequence's step on each row, warm in cache and with a new seed each time, and\n"
        "prints the mean beside the read floor: the time to take the row's maximum.",
    .takes = TB_TAKES_DURATION,
    .draw = bench,
};
