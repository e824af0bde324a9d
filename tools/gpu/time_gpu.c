/* Times an embedded step on GPU 0, from raw bf16 logits, and prints a Markdown table.
 *
 * Usage: time_gpu [VOCAB_SIZE ROUNDS MOST_ROWS], or time_gpu describe
 *
 * Each round reads other rows, from a pool several times the size of the L2 cache. Device time lies
 * between two events, queued behind a delay so that the host's work is not in it; it includes the
 * step's own copies. Each figure is a median. */
#include <cuda_runtime_api.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "core/base/error.h"
#include "core/base/seeds.h"
#include "tests/cuda/device/slow_copy.h"
#include "tombola/tombola.h"
#include "tools/gpu/floor.h"

enum { MOST_ROWS = 128, MOST_ROUNDS = 1000, UNTIMED = 2, HISTORY = 2048, CACHES = 4, DELAY_MS = 3 };

typedef struct setting {
  const char *name;
  int32_t top_k;
  double top_p, repetition_penalty;
  double target_us[3]; /* on an H100, by batch */
} setting;

static const uint32_t batches[] = {1, 32, MOST_ROWS};
static const setting settings[] = {
    {"top-k 50, top-p 0.9", 50, 0.9, 1, {6.4, 9.4, 21}},
    {"the same, 2,048 tokens penalised", 50, 0.9, 1.2, {0}},
    {"top-p 0.9", 0, 0.9, 1, {10, 15, 35}},
};

typedef struct bench {
  uint32_t vocab_size, rounds, most_rows;
  tb_device gpu;
  tb_cuda_stream *stream;
  cudaEvent_t start, end;
  tb_buffer pool, sink;
  uint16_t *host_pool;
  size_t pool_rows, next_row;
  tombola *handle;
  tombola_step step;
  int32_t tokens[MOST_ROWS];
  double times[MOST_ROUNDS];
} bench;

typedef enum contender { NOTHING, FLOOR, ON_DEVICE, SUBMIT_TO_RESULT, CONTENDERS } contender;

static tombola_status check(cudaError_t code, tombola_error *error) {
  return code ? TB_FAIL(error, TOMBOLA_DEVICE_FAILED, "%s", cudaGetErrorString(code)) : TOMBOLA_OK;
}

/* A bell with an exponential upper tail, as a model's logits have. */
static uint16_t bf16_at(size_t index) {
  const uint64_t bits = tb_mix(index + 1);
  const float logit = (float)((bits & 0xffff) + (bits >> 16 & 0xffff)) / 16384 -
                      1.5F * logf((float)((bits >> 40) + 1) / (1 << 24));
  uint32_t word;
  memcpy(&word, &logit, sizeof word);
  return (uint16_t)(word >> 16);
}

static size_t row_bytes(const bench *self) { return self->vocab_size * sizeof(uint16_t); }

static tombola_status prepare(bench *self, tombola_error *error) {
  self->pool_rows =
      CACHES * (size_t)self->gpu.l2_bytes / row_bytes(self) + 2 * (size_t)self->most_rows;
  const size_t bytes = self->pool_rows * row_bytes(self);
  self->host_pool = malloc(bytes);
  if (!self->host_pool) return TB_NO_MEMORY(error);
  for (size_t i = 0; i < bytes / sizeof(uint16_t); i++) self->host_pool[i] = bf16_at(i);
  TB_TRY(tb_cuda_stream_create(&self->gpu, &self->stream, error));
  TB_TRY(tb_buffer_reserve(&self->gpu, &self->pool, bytes, error));
  TB_TRY(tb_buffer_reserve(&self->gpu, &self->sink, sizeof(unsigned), error));
  TB_TRY(tb_device_copy(&self->gpu, self->pool.data, self->host_pool, bytes, self->stream, error));
  TB_TRY(check(cudaEventCreateWithFlags(&self->start, 0), error));
  return check(cudaEventCreateWithFlags(&self->end, 0), error);
}

/* Adds the batch's sequences and draws once, from the pool's first rows. */
static tombola_status start_sequences(bench *self, const setting *chosen, tombola_backend backend,
                                      tombola_error *error) {
  static uint64_t sequences[MOST_ROWS];
  static int32_t prompt[HISTORY];
  tombola_change changes[MOST_ROWS];
  tombola_settings values = tombola_default_settings();
  values.top_k = chosen->top_k;
  values.top_p = chosen->top_p;
  values.repetition_penalty = chosen->repetition_penalty;
  values.seed = 1;
  for (size_t i = 0; i < HISTORY; i++) prompt[i] = (int32_t)(tb_mix(i) % self->vocab_size);
  for (uint32_t i = 0; i < self->step.row_count; i++) {
    sequences[i] = i;
    changes[i] = (tombola_change){
        TOMBOLA_ADD, i,
        .state = {.settings = &values, .prompt = {prompt, HISTORY}, .sample_index = i}};
  }
  self->step.sequences = sequences;
  tombola_step first = self->step;
  first.changes = changes;
  first.change_count = first.row_count;
  if (backend != TOMBOLA_BACKEND_CUDA)
    first.logits =
        (tombola_logits){self->host_pool, TOMBOLA_BF16, first.row_count, 0, TOMBOLA_HOST};
  tombola_close(self->handle);
  TB_TRY(tombola_open(&(tombola_options){sizeof(tombola_options), .backend = backend},
                      &self->handle, error));
  return tombola_run(self->handle, &first,
                     &(tombola_results){sizeof(tombola_results), .tokens = self->tokens}, error);
}

static tombola_status launch_floor(bench *self, tombola_error *error) {
  const tb_floor floor = {self->step.logits.data,
                          self->step.row_count * row_bytes(self) / TB_FLOOR_LOAD_BYTES,
                          self->sink.data};
  const size_t each = (size_t)TB_FLOOR_THREADS * TB_FLOOR_LOADS;
  const tb_launch launch = {
      tb_floor_kernel, (uint32_t)((floor.loads + each - 1) / each), 1, TB_FLOOR_THREADS, 0, &floor};
  return tb_device_launch(&self->gpu, &launch, self->stream, error);
}

static tombola_status time_on_device(bench *self, contender who, const tombola_results *results,
                                     double *us, tombola_error *error) {
  const tb_slow_copy delay = {self->sink.data, self->sink.data, 0, DELAY_MS};
  if (tb_copy_slowly(&self->gpu, delay, self->stream))
    return TB_FAIL(error, TOMBOLA_DEVICE_FAILED, "cannot launch the delay");
  TB_TRY(check(cudaEventRecord(self->start, self->stream), error));
  if (who == FLOOR) TB_TRY(launch_floor(self, error));
  if (who == ON_DEVICE) TB_TRY(tombola_submit(self->handle, &self->step, results, error));
  TB_TRY(check(cudaEventRecord(self->end, self->stream), error));
  if (who == ON_DEVICE) TB_TRY(tombola_wait(self->handle, error));
  TB_TRY(tb_cuda_stream_wait(&self->gpu, self->stream, error));
  float milliseconds;
  TB_TRY(check(cudaEventElapsedTime(&milliseconds, self->start, self->end), error));
  *us = 1e3 * milliseconds;
  return TOMBOLA_OK;
}

static tombola_status time_once(bench *self, contender who, double *us, tombola_error *error) {
  if (self->next_row + self->step.row_count > self->pool_rows) self->next_row = 0;
  self->step.logits.data = (const char *)self->pool.data + self->next_row * row_bytes(self);
  if (who != NOTHING) self->next_row += self->step.row_count;
  const tombola_results results = {sizeof results, .tokens = self->tokens};
  if (who != SUBMIT_TO_RESULT) return time_on_device(self, who, &results, us, error);
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  TB_TRY(tombola_run(self->handle, &self->step, &results, error));
  clock_gettime(CLOCK_MONOTONIC, &end);
  *us = (double)(end.tv_sec - start.tv_sec) * 1e6 + (double)(end.tv_nsec - start.tv_nsec) / 1e3;
  return TOMBOLA_OK;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static tombola_status time_case(bench *self, const setting *chosen, size_t batch,
                                tombola_error *error) {
  const uint32_t rows = batches[batch];
  self->step = (tombola_step){sizeof self->step, .vocab_size = self->vocab_size,
                              .logits = {self->pool.data, TOMBOLA_BF16, rows, 0, TOMBOLA_DEVICE},
                              .cuda_stream = self->stream, .row_count = rows};
  int32_t expected[MOST_ROWS];
  TB_TRY(start_sequences(self, chosen, TOMBOLA_BACKEND_AUTO, error));
  memcpy(expected, self->tokens, sizeof expected);
  TB_TRY(start_sequences(self, chosen, TOMBOLA_BACKEND_CUDA, error));
  if (memcmp(expected, self->tokens, sizeof expected) != 0)
    return TB_INVALID(error, "%s, batch %u: the GPU's tokens are not the CPU's", chosen->name,
                      rows);

  printf("| %s | %u |", chosen->name, rows);
  for (contender who = 0; who < CONTENDERS; who++) {
    double *us = self->times;
    for (uint32_t i = 0; i < UNTIMED + self->rounds; i++)
      TB_TRY(time_once(self, who, &us[i], error));
    qsort(us, self->rounds, sizeof *us, ascending);
    printf(" %.1f |", us[self->rounds / 2]);
  }
  if (chosen->target_us[batch] > 0) printf(" %g", chosen->target_us[batch]);
  printf(" |\n");
  return TOMBOLA_OK;
}

static tombola_status time_all(bench *self, tombola_error *error) {
  TB_TRY(prepare(self, error));
  printf(
      "Microseconds a step, bf16, vocabulary %u. The first column of times is the cost of the two "
      "events alone, which the next two include.\n\n"
      "| Settings | Batch | Events | Memory floor | Tombola, on the device | Tombola, submit to "
      "result | Kernel target on an H100 |\n|---|--:|--:|--:|--:|--:|--:|\n",
      self->vocab_size);
  for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
    for (size_t batch = 0; batch < sizeof batches / sizeof *batches; batch++)
      if (batches[batch] <= self->most_rows) TB_TRY(time_case(self, &settings[i], batch, error));
  return TOMBOLA_OK;
}

static bool read_count(const char *text, uint32_t most, uint32_t *count) {
  char *end;
  const unsigned long value = strtoul(text, &end, 10);
  *count = (uint32_t)value;
  return !*end && value && value <= most;
}

int main(int argc, char **argv) {
  static bench self = {.vocab_size = 128256, .rounds = 200, .most_rows = MOST_ROWS};
  const bool describes = argc == 2 && strcmp(argv[1], "describe") == 0;
  const bool is_sized = argc == 4 &&
                        read_count(argv[1], TOMBOLA_MAX_VOCAB_SIZE, &self.vocab_size) &&
                        read_count(argv[2], MOST_ROUNDS, &self.rounds) &&
                        read_count(argv[3], MOST_ROWS, &self.most_rows) &&
                        row_bytes(&self) % TB_FLOOR_LOAD_BYTES == 0;
  if (argc > 1 && !describes && !is_sized) {
    (void)fputs("Usage: time_gpu [VOCAB_SIZE ROUNDS MOST_ROWS | describe]; 8 divides VOCAB_SIZE\n",
                stderr);
    return 2;
  }
  tombola_error error;
  tombola_status status = tb_device_open(0, &self.gpu, &error);
  if (!status && describes)
    printf("%s, sm_%d, %d multiprocessors\n", self.gpu.name, self.gpu.capability,
           self.gpu.multiprocessors);
  if (!status && !describes) status = time_all(&self, &error);
  tombola_close(self.handle);
  free(self.host_pool);
  if (status) (void)fprintf(stderr, "%s\n", error.message);
  return status ? EXIT_FAILURE : EXIT_SUCCESS;
}
