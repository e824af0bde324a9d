#include "core/cuda/self_check.h"

#include <stdlib.h>

#include "core/base/error.h"
#include "core/base/float_mode.h"
#include "core/base/seeds.h"
#include "core/cpu/backend.h"
#include "core/settings/chain.h"

/* Several tiles, and a last chunk that is not whole. */
enum { COLUMNS = 4203, ROWS = 4 };

/* Each row is drawn from twice, and then two of them make a round. */
enum { ANSWERS = 2 * ROWS + 1, DRAFTER = 2, TARGET = 3 };

static const struct {
  tombola_dtype dtype;
  float temperature;
  int32_t top_k;
  double top_p, min_p;
  tombola_logprobs_mode mode;
} cases[ROWS] = {
    {TOMBOLA_F32, 0, 0, 1, 0, TOMBOLA_LOGPROBS_RAW},
    {TOMBOLA_BF16, 0.8F, 50, 0.9, 0, TOMBOLA_LOGPROBS_PROCESSED},
    {TOMBOLA_F16, 1.3F, 0, 0.7, 0, TOMBOLA_LOGPROBS_RAW},
    {TOMBOLA_F32, 0.6F, 0, 1, 0.05, TOMBOLA_LOGPROBS_PROCESSED},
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
  tb_overlay overlay, no_overlay;
  tb_sampling_params params[ROWS];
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
  of->overlay =
      (tb_overlay){TB_OVERLAY_PADDING, of->tokens, of->biases, of->counts, of->counts, NULL};
  of->no_overlay = of->overlay;
  of->no_overlay.count = 0;
  for (uint32_t row = 0; row < ROWS; row++) {
    const float spread = cases[row].dtype == TOMBOLA_F16 ? 1 : 0x1p14F;
    tombola_settings settings = tombola_default_settings();
    settings.temperature = cases[row].temperature * spread;
    settings.top_k = cases[row].top_k;
    settings.top_p = cases[row].top_p;
    settings.min_p = cases[row].min_p;
    of->params[row] =
        (tb_sampling_params){.penalties = {1.3F, 0.1F, 0.2F}, .raw_temperature = spread};
    (void)tb_chain_compile(&settings, &of->params[row].chain, NULL);
    of->plans[row] =
        (tb_row_plan){.vocab_size = COLUMNS,
                      .input = {TB_DENSE, cases[row].dtype, .dense.logits = of->halves},
                      .columns = COLUMNS,
                      .params = &of->params[row],
                      /* A row with no filter has a scan of its own. */
                      .overlay = row ? &of->overlay : &of->no_overlay,
                      .noise = {.seed = row}};
  }
}

static tombola_status run_jobs(tb_backend *backend, tb_cuda_stream *stream, tb_job *jobs,
                               uint32_t count, answer *answers, tombola_error *error) {
  const tombola_step step = {.vocab_size = COLUMNS, .cuda_stream = stream, .row_count = count};
  const tombola_status statuses[ROWS] = {TOMBOLA_OK};
  tb_batch batch = {.jobs = jobs, .job_count = count, .step = &step, .statuses = statuses};
  TB_TRY(backend->start(backend, &batch, error));
  if (backend->finish) TB_TRY(backend->finish(backend, &batch, error));
  for (uint32_t row = 0; row < count; row++) answers[row].status = (int32_t)jobs[row].status;
  return TOMBOLA_OK;
}

static tb_operation draw_of(const trial *of, uint32_t row, answer *to) {
  return (tb_operation){.kind = TB_DRAW,
                        .row = &of->plans[row],
                        .mode = cases[row].mode,
                        .count = 1,
                        .tokens = &to->token};
}

/* With logprobs this takes the general kernel, and without them the lean one. */
static tombola_status run_draws(const trial *of, tb_backend *backend, tb_cuda_stream *stream,
                                bool has_logprobs, answer answers[ROWS], tombola_error *error) {
  tb_operation operations[ROWS][2];
  tb_job jobs[ROWS];
  for (uint32_t row = 0; row < ROWS; row++) {
    tb_operation *own = operations[row];
    own[0] = own[1] = draw_of(of, row, &answers[row]);
    own[1].kind = TB_MEASURE;
    own[1].logprobs = &answers[row].logprob;
    own[1].ranks = &answers[row].rank;
    jobs[row] = (tb_job){.row = row, .operations = own, .operation_count = has_logprobs ? 2 : 1};
  }
  return run_jobs(backend, stream, jobs, ROWS, answers, error);
}

/* Rejection sampling of one draft, which the drafter's row has drawn. */
static tombola_status run_round(const trial *of, tb_backend *backend, tb_cuda_stream *stream,
                                int32_t token, answer *to, tombola_error *error) {
  tb_operation draw = draw_of(of, TARGET, to);
  const tb_draft_position position = {&of->plans[TARGET], &of->plans[DRAFTER], &draw, 1};
  const tb_draft draft = {token, 0, TB_NO_POSITION};
  uint32_t path;
  tb_round round = {TOMBOLA_RULE_TOKEN,  .positions = &position, .drafts = &draft,
                    .position_count = 1, .draft_count = 1,       .path = &path};
  return run_jobs(backend, stream, &(tb_job){.round = &round}, 1, to, error);
}

__attribute__((noinline)) static tombola_status run_trial(const trial *of, tb_backend *backend,
                                                          tb_cuda_stream *stream,
                                                          answer answers[ANSWERS],
                                                          tombola_error *error) {
  TB_TRY(run_draws(of, backend, stream, true, answers, error));
  TB_TRY(run_draws(of, backend, stream, false, answers + ROWS, error));
  return run_round(of, backend, stream, answers[DRAFTER].token, &answers[ANSWERS - 1], error);
}

static tombola_status run_on_cpu(const trial *of, answer answers[ANSWERS], tombola_error *error) {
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
  answer expected[ANSWERS] = {0}, actual[ANSWERS] = {0};
  set_trial(of);
  TB_TRY(run_on_cpu(of, expected, error));
  TB_TRY(run_trial(of, backend, stream, actual, error));
  for (uint32_t row = 0; row < ANSWERS; row++) {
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
