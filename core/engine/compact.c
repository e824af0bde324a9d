#include "core/engine/compact.h"

#include "core/base/error.h"
#include "core/engine/inputs.h"
#include "core/engine/plan.h"
#include "core/engine/rows.h"

typedef struct compacted {
  tb_plan plan;
  tb_operation operations[2];
  tb_normalizer normalizer;
} compacted;

static tombola_status plan_row(const tombola_step *step, const tb_compaction *wanted,
                               uint32_t index, compacted *row, tb_job *job, tombola_error *error) {
  const size_t start = (size_t)index * wanted->count;
  *row = (compacted){
      .plan.row = {.vocab_size = step->vocab_size,
                   .rules = &tb_no_rules,
                   .overlay = &tb_no_overlay},
      .operations = {{.kind = TB_TOP,
                      .row = &row->plan.row,
                      .count = wanted->count < step->vocab_size ? wanted->count : step->vocab_size,
                      .tokens = wanted->ids + start,
                      .logits = wanted->logits + start},
                     {.kind = TB_MEASURE, .row = &row->plan.row, .normalizer = &row->normalizer}}};
  *job = (tb_job){.row = index, .operations = row->operations, .operation_count = 2};
  return tb_read_logits(&(tb_envelope){.step = step}, index, NULL, &row->plan.row, error);
}

tombola_status tb_compact(tb_backend *backend, const tombola_step *step,
                          const tb_compaction *wanted, tb_arena *arena, tombola_error *error) {
  const uint32_t count = step->row_count;
  for (uint32_t i = 0; i < count; i++) wanted->rows[i] = (tombola_sparse_row){0};
  tb_batch batch = {.step = step, .device = {.token_stride = 1}};
  TB_TRY(backend->admit(backend, &batch, error));
  compacted *rows = TB_ARENA_NEW(arena, compacted, count);
  tombola_status *statuses = TB_ARENA_NEW(arena, tombola_status, count);
  batch.jobs = TB_ARENA_NEW(arena, tb_job, count);
  if (!rows || !statuses || !batch.jobs) return TB_NO_MEMORY(error);
  batch.statuses = statuses;
  for (; batch.job_count < count; batch.job_count++) {
    const uint32_t index = batch.job_count;
    statuses[index] = TOMBOLA_OK;
    TB_TRY(plan_row(step, wanted, index, &rows[index], &batch.jobs[index], error));
  }
  TB_TRY(backend->start(backend, &batch, error));
  if (backend->finish) TB_TRY(backend->finish(backend, &batch, error));

  tombola_status first = TOMBOLA_OK;
  for (uint32_t i = 0; i < count; i++) {
    const tb_operation *top = rows[i].operations;
    tombola_error cause;
    if (!batch.jobs[i].status) {
      const tb_normalizer *by = &rows[i].normalizer;
      wanted->rows[i] = (tombola_sparse_row){top->tokens, top->logits, top->count, true,
                                             by->origin + by->log_total};
    } else if (!first) {
      first = tb_describe_job(&batch.jobs[i], &cause);
      tb_describe(error, "row %u: %s", i, cause.message);
    }
  }
  return first;
}
