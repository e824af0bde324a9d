#include "core/cuda/self_check.h"

#include <stdlib.h>

#include "core/base/error.h"
#include "core/base/float_mode.h"
#include "core/base/seeds.h"
#include "core/cpu/backend.h"

/* Two slices, and a last chunk that is not whole. */
enum { COLUMNS = 4203, ROWS = 4 };

static const struct {
  tombola_dtype dtype;
  float temperature;
  uint32_t top_k;
  double top_p, log_min_p;
  tombola_logprobs_mode mode;
} cases[ROWS] = {
    {TOMBOLA_F32, 0, 0, 1, -INFINITY, TOMBOLA_LOGPROBS_RAW},
    {TOMBOLA_BF16, 0.8F, 50, 0.9, -INFINITY, TOMBOLA_LOGPROBS_PROCESSED},
    {TOMBOLA_F16, 1.3F, 0, 0.7, -INFINITY, TOMBOLA_LOGPROBS_RAW},
    {TOMBOLA_F32, 0.6F, 0, 1, -3, TOMBOLA_LOGPROBS_PROCESSED},
};

typedef struct answer {
  int32_t status, token;
  uint32_t rank;
  float logprob;
} answer;

typedef struct trial {
  uint16_t halves[2 * COLUMNS];
  int32_t tokens[TB_OVERLAY_PADDING];
  float biases[TB_OVERLAY_PADDING], counts[TB_OVERLAY_PADDING];
  tb_overlay overlay;
  tb_rules rules[ROWS];
  tb_row_plan plans[ROWS];
} trial;

static void set_trial(trial *of) {
  /* Bits that are from 2 to 8 as f16, and from 2 to 2^17 as bf16 or the top of an f32. */
  for (uint32_t i = 0; i < 2 * COLUMNS; i++) of->halves[i] = (uint16_t)(0x4000 + tb_mix(i) % 0x800);
  for (int32_t i = 0; i < TB_OVERLAY_PADDING; i++) {
    of->tokens[i] = i * (COLUMNS / TB_OVERLAY_PADDING);
    of->biases[i] = 0.7F * (float)i;
    of->counts[i] = (float)(i % 3);
  }
  of->overlay = (tb_overlay){TB_OVERLAY_PADDING, of->tokens, of->biases, of->counts, of->counts};
  for (uint32_t row = 0; row < ROWS; row++) {
    const float spread = cases[row].dtype == TOMBOLA_F16 ? 1 : 0x1p14F;
    const float temperature = cases[row].temperature * spread;
    of->rules[row] = (tb_rules){.penalties = {1.3F, 0.1F, 0.2F},
                                .temperature = temperature,
                                .cut_temperature = temperature,
                                .log_min_p = cases[row].log_min_p,
                                .top_k = cases[row].top_k,
                                .top_p = cases[row].top_p,
                                .raw_temperature = spread};
    of->plans[row] = (tb_row_plan){.vocab_size = COLUMNS,
                                   .logits = of->halves,
                                   .dtype = cases[row].dtype,
                                   .columns = COLUMNS,
                                   .rules = &of->rules[row],
                                   .overlay = &of->overlay,
                                   .noise = {.seed = row}};
  }
}

__attribute__((noinline)) static tombola_status run_trial(const trial *of, tb_backend *backend,
                                                          tb_cuda_stream *stream,
                                                          answer answers[ROWS],
                                                          tombola_error *error) {
  tb_operation operations[ROWS][2];
  tb_job jobs[ROWS];
  for (uint32_t row = 0; row < ROWS; row++) {
    tb_operation *own = operations[row];
    own[0] = own[1] = (tb_operation){.kind = TB_DRAW,
                                     .row = &of->plans[row],
                                     .mode = cases[row].mode,
                                     .count = 1,
                                     .tokens = &answers[row].token};
    own[1].kind = TB_MEASURE;
    own[1].logprobs = &answers[row].logprob;
    own[1].ranks = &answers[row].rank;
    jobs[row] = (tb_job){.row = row, .operations = own, .operation_count = 2};
  }
  const tombola_step step = {.vocab_size = COLUMNS, .cuda_stream = stream, .row_count = ROWS};
  const tombola_status statuses[ROWS] = {TOMBOLA_OK};
  tb_batch batch = {.jobs = jobs, .job_count = ROWS, .step = &step, .statuses = statuses};
  TB_TRY(backend->start(backend, &batch, error));
  if (backend->finish) TB_TRY(backend->finish(backend, &batch, error));
  for (uint32_t row = 0; row < ROWS; row++) answers[row].status = (int32_t)jobs[row].status;
  return TOMBOLA_OK;
}

static tombola_status run_on_cpu(const trial *of, answer answers[ROWS], tombola_error *error) {
  tb_pool *pool;
  TB_TRY(tb_pool_create(1, &pool, error));
  tb_backend *cpu;
  tombola_status status = tb_cpu_open(TOMBOLA_BACKEND_AUTO, pool, &cpu, error);
  if (!status) {
    status = run_trial(of, cpu, NULL, answers, error);
    cpu->close(cpu);
  }
  tb_pool_destroy(pool);
  return status;
}

__attribute__((noinline)) static tombola_status compare(trial *of, tb_backend *backend,
                                                        const tb_device *device,
                                                        tb_cuda_stream *stream,
                                                        tombola_error *error) {
  answer expected[ROWS] = {0}, actual[ROWS] = {0};
  set_trial(of);
  TB_TRY(run_on_cpu(of, expected, error));
  TB_TRY(run_trial(of, backend, stream, actual, error));
  for (uint32_t row = 0; row < ROWS; row++) {
    const answer *cpu = &expected[row], *gpu = &actual[row];
    if (cpu->status) return TB_NO_MEMORY(error);
    if (gpu->status || gpu->token != cpu->token || gpu->rank != cpu->rank ||
        gpu->logprob != cpu->logprob)
      return TB_FAIL(error, TOMBOLA_DEVICE_FAILED,
                     "GPU %d (%s) failed its self-check: row %u has token %d and logprob %.9g, but "
                     "on the CPU %d and %.9g",
                     device->ordinal, device->name, row, gpu->token, gpu->logprob, cpu->token,
                     cpu->logprob);
  }
  return TOMBOLA_OK;
}

tombola_status tb_cuda_self_check(tb_backend *backend, const tb_device *device,
                                  tb_cuda_stream *stream, tombola_error *error) {
  trial *of = malloc(sizeof *of);
  if (!of) return TB_NO_MEMORY(error);
  const tb_float_mode mode = tb_float_mode_enter();
  const tombola_status status = compare(of, backend, device, stream, error);
  tb_float_mode_leave(&mode);
  free(of);
  return status;
}
