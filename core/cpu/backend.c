#include "core/cpu/backend.h"

#include <stdlib.h>

#include "core/base/dtype.h"
#include "core/base/error.h"
#include "core/cpu/floor.h"
#include "core/cpu/kernel/kernel.h"

enum {
  /* A row's fixed costs, as the number of columns that take as long to scan. */
  ROW_OVERHEAD = 1 << 15,
  /* A helper is worth calling for each this many columns: some 10 microseconds of work. */
  COLUMNS_PER_THREAD = 1 << 19
};

typedef struct cpu_backend {
  tb_backend backend;
  const tb_kernel *kernel;
  tb_pool *pool;
  tb_arena scratch;
  const tb_batch *batch; /* of the run under way */
} cpu_backend;

/* NULL if this CPU cannot run it. */
static const tb_kernel *kernel_of(tombola_backend kind) {
#ifdef __x86_64__
  /* Every CPU with AVX2 and FMA has F16C, which not every compiler can ask about. */
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  if (kind == TOMBOLA_BACKEND_AVX512 && avx512) return &tb_avx512_kernel;
  if (kind == TOMBOLA_BACKEND_AVX2 && avx2) return &tb_avx2_kernel;
#endif
  return kind == TOMBOLA_BACKEND_PORTABLE ? &tb_portable_kernel : NULL;
}

bool tb_cpu_is_built(tombola_backend kind) {
#ifdef __x86_64__
  if (kind == TOMBOLA_BACKEND_AVX2 || kind == TOMBOLA_BACKEND_AVX512) return true;
#endif
  return kind == TOMBOLA_BACKEND_PORTABLE;
}

static tombola_backend resolve(tombola_backend kind) {
  if (kind != TOMBOLA_BACKEND_AUTO) return kind;
  if (kernel_of(TOMBOLA_BACKEND_AVX512)) return TOMBOLA_BACKEND_AVX512;
  return kernel_of(TOMBOLA_BACKEND_AVX2) ? TOMBOLA_BACKEND_AVX2 : TOMBOLA_BACKEND_PORTABLE;
}

static void run_one(void *context, uint32_t index, tb_arena *scratch) {
  const cpu_backend *self = context;
  if (!tb_is_cancelled(self->batch->cancellation))
    self->kernel->run_job(&self->batch->jobs[index], scratch);
}

static tombola_status admit(tb_backend *backend, const tb_batch *batch, tombola_error *error) {
  const tombola_step *step = batch->step;
  const char *name = tombola_backend_name(backend->kind);
  if (step->logits.memory || step->draft_logits.memory || step->masks.memory)
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED,
                   "the %s back end cannot read device memory; use the cuda back end", name);
  if (tb_has_device_results(&batch->device) || batch->replayed)
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED,
                   "the %s back end has no device results or graphs; use the cuda back end", name);
  return TOMBOLA_OK;
}

/* A round is taken to reach two rows. */
static uint64_t cost_of(const tb_job *job) {
  if (job->round) return 2 * ((uint64_t)job->round->positions->target->columns + ROW_OVERHEAD);
  const uint64_t columns = job->operations->row->columns;
  if (job->operations_per_row)
    return job->operation_count / job->operations_per_row * (columns + ROW_OVERHEAD);
  return job->beam_top_k ? job->operation_count * (columns * 8 + ROW_OVERHEAD / 4)
                         : columns + ROW_OVERHEAD;
}

static tombola_status run_jobs(tb_backend *backend, tb_batch *batch, tombola_error *error) {
  cpu_backend *self = (cpu_backend *)backend;
  const uint32_t count = batch->job_count;
  uint64_t columns = 0;
  for (uint32_t i = 0; i < count; i++) columns += cost_of(&batch->jobs[i]);
  const uint64_t worthwhile = columns / COLUMNS_PER_THREAD;
  const uint32_t threads = worthwhile < count ? (uint32_t)worthwhile : count;
  self->batch = batch;
  tb_pool_run(self->pool, threads ? threads - 1 : 0, run_one, self, count, &self->scratch);
  return tb_check_cancelled(batch->cancellation, error);
}

static void close_backend(tb_backend *backend) {
  cpu_backend *self = (cpu_backend *)backend;
  tb_arena_free(&self->scratch);
  free(self);
}

tombola_status tb_cpu_open(tombola_backend kind, tb_pool *pool, tb_backend **backend,
                           tombola_error *error) {
  kind = resolve(kind);
  const tb_kernel *kernel = kernel_of(kind);
  if (!kernel)
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED, "this CPU cannot run the %s back end",
                   tombola_backend_name(kind));
  cpu_backend *self = malloc(sizeof *self);
  if (!self) return TB_NO_MEMORY(error);
  *self = (cpu_backend){
      .backend = {.kind = kind, .admit = admit, .start = run_jobs, .close = close_backend},
      .kernel = kernel,
      .pool = pool};
  *backend = &self->backend;
  return TOMBOLA_OK;
}

float tb_read_floor(tombola_backend backend, const void *row, tombola_dtype dtype, uint32_t count) {
  return kernel_of(resolve(backend))->largest_value(row, (size_t)count * tb_dtype_bytes(dtype));
}
