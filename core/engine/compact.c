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

/* Asks for one token more than the caller wants, to learn whether the row is partial. */
static tombola_status plan_row(const tombola_step *step, const tb_compaction *wanted,
                               uint32_t index, tb_arena *arena, compacted *row, tb_job *job,
                               tombola_error *error) {
  const uint32_t count = wanted->count < step->vocab_size ? wanted->count + 1 : step->vocab_size;
  *row = (compacted){
      .plan.row = {.vocab_size = step->vocab_size,
                   .params = &tb_neutral_params,
                   .overlay = &tb_no_overlay},
      .operations = {{.kind = TB_TOP,
                      .row = &row->plan.row,
                      .count = count,
                      .tokens = TB_ARENA_NEW(arena, int32_t, count),
                      .logits = TB_ARENA_NEW(arena, float, count)},
                     {.kind = TB_MEASURE, .row = &row->plan.row, .normalizer = &row->normalizer}}};
  if (!row->operations->tokens || !row->operations->logits) return TB_NO_MEMORY(error);
  *job = (tb_job){.row = index, .operations = row->operations, .operation_count = 2};
  return tb_read_logits(&(tb_envelope){.step = step}, index, NULL, &row->plan.row, error);
}

static void put_row(const tb_compaction *wanted, uint32_t index, const compacted *row) {
  const tb_operation *top = row->operations;
  const bool partial = top->count > wanted->count;
  const uint32_t count = partial ? wanted->count : top->count;
  const size_t start = (size_t)index * wanted->count;
  wanted->rows[index] = (tombola_sparse_row){
      .ids = memcpy(wanted->ids + start, top->tokens, count * sizeof *top->tokens),
      .logits = memcpy(wanted->logits + start, top->logits, count * sizeof *top->logits),
      .count = count,
      .has_log_normalizer = true,
      .log_normalizer = row->normalizer.origin + row->normalizer.log_total,
      .partial = partial};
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
    TB_TRY(plan_row(step, wanted, index, arena, &rows[index], &batch.jobs[index], error));
  }
  TB_TRY(backend->start(backend, &batch, error));
  if (backend->finish) TB_TRY(backend->finish(backend, &batch, error));

  tombola_status first = TOMBOLA_OK;
  for (uint32_t i = 0; i < count; i++) {
    tombola_error cause;
    if (!batch.jobs[i].status) {
      put_row(wanted, i, &rows[i]);
    } else if (!first) {
      first = tb_describe_job(&batch.jobs[i], &cause);
      tb_describe(error, "row %u: %s", i, cause.message);
    }
  }
  return first;
}
