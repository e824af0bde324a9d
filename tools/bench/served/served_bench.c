/* Times a served step, inline and from shared memory, beside a bare gRPC echo of the inline sizes
 * and the embedded step, and prints one JSON object for each shape and kind of socket. They take
 * turns in short bursts, so that they meet the same noise. Each time is the median of all its
 * calls. Each stream has a server to itself, as the echo has.
 *
 * Usage: served_bench TOMBOLAD ECHO_SERVER [SECONDS_PER_LINE [SHAPE]] */
#include <jansson.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/served/stream.h"
#include "core/base/error.h"
#include "core/engine/step.h"
#include "proto/request.h"
#include "proto/rpc.h"
#include "proto/tuning.h"
#include "tests/server/daemon.h"
#include "tombola/tombola.h"
#include "tools/bench/measure.h"
#include "tools/bench/served/echo_client.h"

enum { MOST_ROWS = 256, LARGE_VOCAB = 128256, SPARSE_COUNT = 64, SLACK_BYTES = 4096 };
enum { BURST = 20, UNTIMED = 3, WARM_UP_BURSTS = 1, MOST_SAMPLES = 1 << 18, TIMEOUT_MS = 60000 };
/* OVERLAPPED is SHARED with two steps in flight, as for a worker that has two batches. */
enum { ECHO, EMBEDDED, SERVED, SHARED, OVERLAPPED, CONTENDERS };

typedef struct shape {
  const char *name;
  uint32_t rows, vocab_size; /* no rows means one sparse row */
  tombola_dtype dtype;
} shape;

static const shape shapes[] = {
    {"sparse 64", 0, LARGE_VOCAB, TOMBOLA_F32},
    {"1 x 2048 f32", 1, 2048, TOMBOLA_F32},
    {"1 x 128256 bf16", 1, LARGE_VOCAB, TOMBOLA_BF16},
    {"1 x 128256 f32", 1, LARGE_VOCAB, TOMBOLA_F32},
    {"8 x 128256 bf16", 8, LARGE_VOCAB, TOMBOLA_BF16},
    {"8 x 128256 f32", 8, LARGE_VOCAB, TOMBOLA_F32},
    {"32 x 128256 bf16", 32, LARGE_VOCAB, TOMBOLA_BF16},
    {"32 x 128256 f32", 32, LARGE_VOCAB, TOMBOLA_F32},
    {"64 x 128256 bf16", 64, LARGE_VOCAB, TOMBOLA_BF16},
    {"64 x 128256 f32", 64, LARGE_VOCAB, TOMBOLA_F32},
    {"128 x 128256 bf16", 128, LARGE_VOCAB, TOMBOLA_BF16},
    {"256 x 128256 bf16", 256, LARGE_VOCAB, TOMBOLA_BF16},
};

typedef struct trial {
  tombola_step start, step; /* the first adds the sequences too */
  size_t request_bytes, reply_bytes;
  tb_echo echo;
  tombola *handles[CONTENDERS];
  const void *rows[CONTENDERS];
  int32_t tokens[CONTENDERS][MOST_ROWS];
} trial;

static char logits[sizeof(float) * MOST_ROWS * LARGE_VOCAB + SLACK_BYTES];
static double samples[CONTENDERS][MOST_SAMPLES];

/* A bell with an exponential upper tail, as a model's logits have. */
static float logit_at(size_t index) {
  const uint64_t bits = tb_mix(index + 1);
  const float bell = (float)((bits & 0xffff) + (bits >> 16 & 0xffff)) / 16384;
  return bell - 1.5F * logf((float)((bits >> 40) + 1) / (1 << 24));
}

static void fill_logits(const shape *size) {
  const size_t bytes = tb_dtype_bytes(size->dtype);
  for (size_t i = 0; i < (size_t)size->rows * size->vocab_size; i++) {
    const float value = logit_at(i);
    memcpy(logits + i * bytes, (const char *)(&value + 1) - bytes,
           bytes); /* bf16 is the top half */
  }
}

static void make_steps(const shape *size, trial *run) {
  static uint64_t sequences[MOST_ROWS];
  static tombola_change changes[MOST_ROWS];
  static tombola_settings settings;
  static int32_t ids[SPARSE_COUNT];
  static float values[SPARSE_COUNT];
  static const tombola_sparse_row sparse = {.ids = ids, .logits = values, .count = SPARSE_COUNT};
  settings = tombola_default_settings();
  settings.temperature = 0.8;
  settings.top_k = 50;
  settings.top_p = 0.9;
  settings.seed = 1;
  for (uint32_t i = 0; i < MOST_ROWS; i++) {
    sequences[i] = i;
    changes[i] = (tombola_change){
        .kind = TOMBOLA_ADD, .sequence = i, .state = {.settings = &settings, .sample_index = i}};
  }
  for (int32_t i = 0; i < SPARSE_COUNT; i++) {
    ids[i] = i * (LARGE_VOCAB / SPARSE_COUNT);
    values[i] = logit_at((size_t)i);
  }
  run->step = (tombola_step){.size = sizeof run->step,
                             .vocab_size = size->vocab_size,
                             .logits = {.data = logits, .dtype = size->dtype, .rows = size->rows},
                             .sparse = &sparse,
                             .sparse_count = !size->rows,
                             .row_count = size->rows ? size->rows : 1,
                             .sequences = sequences};
  run->start = run->step;
  run->start.changes = changes;
  run->start.change_count = run->step.row_count;
}

/* Sends a step on a stream of its own, and notes the sizes of its request and reply. */
static tombola_status weigh(tb_grpc_stream *stream, const tombola_step *step, trial *run,
                            tombola_error *error) {
  tb_arena arena = {0};
  tb_loans loans = 0;
  grpc_byte_buffer *message;
  const tombola_status status = tb_pack_step(&(tb_envelope){.step = step}, &(tb_seed_source){0},
                                             &arena, &loans, &message, error);
  tb_arena_free(&arena);
  if (status) return status;
  run->request_bytes = grpc_byte_buffer_length(message);
  TB_TRY(tb_grpc_stream_send(stream, message, &loans, TIMEOUT_MS, error));
  TB_TRY(tb_grpc_stream_receive(stream, TIMEOUT_MS, &message, error));
  run->reply_bytes = grpc_byte_buffer_length(message);
  grpc_byte_buffer_destroy(message);
  return TOMBOLA_OK;
}

/* Each has the rows in a buffer of its own handle's. */
static tombola_status open_contender(trial *run, int who, const char *server,
                                     tombola_error *error) {
  const tombola_options options = {
      sizeof options, .address = who == EMBEDDED ? NULL : server,
      .transport = who >= SHARED ? TOMBOLA_TRANSPORT_SHM : TOMBOLA_TRANSPORT_INLINE};
  TB_TRY(tombola_open(&options, &run->handles[who], error));
  const tb_matrix matrix = tb_matrix_of(&run->step, TB_LOGITS);
  const size_t bytes = tb_matrix_span(&matrix);
  void *buffer = NULL;
  if (bytes) {
    TB_TRY(tombola_buffer_create(run->handles[who], TOMBOLA_HOST, bytes, &buffer, error));
    memcpy(buffer, logits, bytes);
  }
  run->start.logits.data = run->rows[who] = buffer;
  return tombola_run(run->handles[who], &run->start, NULL, error);
}

static tombola_status open_trial(trial *run, const tb_daemon *daemons, int transport,
                                 tombola_error *error) {
  tb_grpc_stream *stream;
  const tombola_options where = {sizeof where, .address = daemons[SERVED].addresses[transport],
                                 .timeout_ms = TIMEOUT_MS};
  TB_TRY(tb_grpc_stream_open(&where, where.address, TB_DECODE_METHOD, 60000, &stream, error));
  tombola_status status = weigh(stream, &run->start, run, error);
  if (!status) status = weigh(stream, &run->step, run, error);
  tb_grpc_stream_close(stream);
  if (status) return status;
  for (int who = EMBEDDED; who < CONTENDERS; who++)
    TB_TRY(open_contender(run, who, daemons[who].addresses[transport], error));
  return tb_echo_open(daemons[ECHO].addresses[transport], &run->echo, error);
}

static tombola_status call(trial *run, int who, bool is_first, tombola_error *error) {
  if (who == ECHO)
    return tb_echo_round_trip(&run->echo, logits, run->request_bytes, (uint32_t)run->reply_bytes,
                              error);
  const tombola_results results = {.size = sizeof results, .tokens = run->tokens[who]};
  run->step.logits.data = run->rows[who];
  if (who != OVERLAPPED) return tombola_run(run->handles[who], &run->step, &results, error);
  TB_TRY(tombola_submit(run->handles[who], &run->step, &results, error));
  return is_first ? TOMBOLA_OK : tombola_wait(run->handles[who], error);
}

/* The first few calls only win the caches back from the contender before. Overlapped replies can
 * come in pairs, so each of those calls counts as the mean of its burst. */
static tombola_status time_burst(trial *run, int who, double *times, tombola_error *error) {
  double total = 0;
  for (int i = -UNTIMED; i < BURST; i++) {
    const double start = tb_microseconds();
    TB_TRY(call(run, who, i == -UNTIMED, error));
    if (i >= 0) total += times[i] = tb_microseconds() - start;
  }
  if (who != OVERLAPPED) return TOMBOLA_OK;
  for (int i = 0; i < BURST; i++) times[i] = total / BURST;
  return tombola_wait(run->handles[who], error);
}

static tombola_status time_round(trial *run, size_t at, tombola_error *error) {
  for (int who = 0; who < CONTENDERS; who++) TB_TRY(time_burst(run, who, &samples[who][at], error));
  for (int who = SERVED; who < CONTENDERS; who++)
    if (memcmp(run->tokens[EMBEDDED], run->tokens[who], sizeof run->tokens[who]) != 0)
      return TB_INVALID(error, "the served tokens differ from the embedded ones");
  return TOMBOLA_OK;
}

static void report(const shape *size, int transport, const trial *run, size_t count) {
  double us[CONTENDERS];
  for (int who = 0; who < CONTENDERS; who++) us[who] = tb_median(samples[who], count);
  json_t *line = json_pack(
      "{ss ss sI sI sf sf sf sf sf sf}", "shape", size->name, "transport",
      transport == TB_TCP ? "tcp" : "unix", "request_bytes", (json_int_t)run->request_bytes,
      "reply_bytes", (json_int_t)run->reply_bytes, "echo_us", us[ECHO], "embedded_us", us[EMBEDDED],
      "served_us", us[SERVED], "shared_us", us[SHARED], "overlapped_us", us[OVERLAPPED], "ratio",
      us[SERVED] / (us[ECHO] + us[EMBEDDED]));
  json_dumpf(line, stdout, JSON_COMPACT | JSON_REAL_PRECISION(5));
  json_decref(line);
  (void)putchar('\n');
  (void)fflush(stdout);
}

static tombola_status measure(const shape *size, int transport, const tb_daemon *daemons,
                              double seconds, tombola_error *error) {
  trial run = {0};
  fill_logits(size);
  make_steps(size, &run);
  tombola_status status = open_trial(&run, daemons, transport, error);
  const bool opened = !status;
  for (int i = 0; !status && i < WARM_UP_BURSTS; i++) status = time_round(&run, 0, error);
  const double end = tb_microseconds() + seconds * 1e6;
  size_t count = 0;
  while (!status && count + BURST <= MOST_SAMPLES && (!count || tb_microseconds() < end)) {
    status = time_round(&run, count, error);
    count += BURST;
  }
  if (!status) report(size, transport, &run, count);
  if (opened) tb_echo_close(&run.echo);
  for (int who = 0; who < CONTENDERS; who++) tombola_close(run.handles[who]);
  return status;
}

static tombola_status measure_all(const tb_daemon *daemons, double seconds, const char *only,
                                  tombola_error *error) {
  bool found = false;
  for (const shape *size = shapes; size < shapes + sizeof shapes / sizeof *shapes; size++) {
    if (only && strcmp(only, size->name) != 0) continue;
    found = true;
    for (int transport = 0; transport < TB_TRANSPORTS; transport++)
      TB_TRY(measure(size, transport, daemons, seconds, error));
  }
  return found ? TOMBOLA_OK : TB_INVALID(error, "no shape is named \"%s\"", only);
}

int main(int argc, char **argv) {
  tb_tune_process();
  char *rest = "";
  const double seconds = argc > 3 ? strtod(argv[3], &rest) : 2;
  if (argc < 3 || argc > 5 || *rest || !(seconds >= 0)) {
    (void)fputs("Usage: served_bench TOMBOLAD ECHO_SERVER [SECONDS_PER_LINE [SHAPE]]\n", stderr);
    return 2;
  }
  static tb_daemon daemons[CONTENDERS]; /* but for EMBEDDED */
  tombola_error error;
  tombola_status status = TOMBOLA_OK;
  for (int who = 0; who < CONTENDERS; who++) {
    const char *program = argv[who == ECHO ? 2 : 1];
    if (who != EMBEDDED && !tb_daemon_serve(&daemons[who], program, NULL))
      status = TB_INVALID(&error, "%s did not start", program);
  }
  if (!status) status = measure_all(daemons, seconds, argc > 4 ? argv[4] : NULL, &error);
  if (status) (void)fprintf(stderr, "served_bench: %s\n", error.message);
  for (int who = 0; who < CONTENDERS; who++) {
    if (who == EMBEDDED) continue;
    tb_daemon_stop(&daemons[who], who == ECHO ? SIGKILL : SIGTERM);
    if (status) (void)fputs(daemons[who].text, stderr);
  }
  return status ? EXIT_FAILURE : EXIT_SUCCESS;
}
