#include "core/engine/engine.h"

#include <stdlib.h>

#include "core/base/error.h"
#include "core/base/float_mode.h"
#include "core/cpu/backend.h"
#include "core/cuda/backend.h"
#include "core/engine/compact.h"
#include "core/engine/digest.h"
#include "core/engine/shape.h"

struct tb_engine {
  tb_backend *backend;
  tb_backend *host; /* merges shards and ranks partial rows; opened when first needed */
  tb_pool *pool;
  tb_arena arena; /* the step's plans and outcome */
  tb_arena scratch;
  tb_temporary_sequences temporaries;

  /* The step under way. */
  tb_change_outcome *changes;
  tb_rows rows;
  tb_digests digests;
  tombola_status status; /* of the back end */
  tombola_error cause;
};

static tombola_status open_backend(tb_engine_options options, tb_pool *pool, tb_backend **backend,
                                   tombola_error *error) {
  const tombola_backend kind = options.backend;
  if (!tombola_backend_name(kind)) return TB_INVALID(error, "%d is no back end", (int)kind);
  if (kind != TOMBOLA_BACKEND_CUDA) return tb_cpu_open(kind, pool, backend, error);
  return tb_cuda_open(options.device, options.sleep_in_waits, backend, error);
}

tombola_status tb_engine_open(tb_engine_options options, tb_pool *pool, tb_engine **engine,
                              tombola_error *error) {
  *engine = NULL;
  tb_backend *opened;
  TB_TRY(open_backend(options, pool, &opened, error));
  *engine = calloc(1, sizeof **engine);
  if (!*engine) {
    opened->close(opened);
    return TB_NO_MEMORY(error);
  }
  (*engine)->backend = opened;
  (*engine)->pool = pool;
  return TOMBOLA_OK;
}

void tb_engine_destroy(tb_engine *engine) {
  if (!engine) return;
  engine->backend->close(engine->backend);
  if (engine->host) engine->host->close(engine->host);
  tb_temporary_sequences_free(&engine->temporaries);
  tb_arena_free(&engine->arena);
  tb_arena_free(&engine->scratch);
  free(engine);
}

tombola_backend tb_engine_backend(const tb_engine *engine) { return engine->backend->kind; }

static tb_batch empty_batch(const tb_envelope *envelope) {
  return (tb_batch){
      .step = envelope->step, .device = envelope->device, .replayed = envelope->replayed};
}

void tb_engine_pad(tb_engine *engine, const tb_envelope *envelope, tombola_status failure) {
  const tb_batch outline = empty_batch(envelope);
  if (engine->backend->pad) engine->backend->pad(engine->backend, &outline, failure);
}

static void apply_change(tb_engine *engine, tb_sequences *sequences, const tombola_change *change,
                         tb_change_outcome *outcome) {
  tombola_error cause;
  tombola_status status = tb_check_cancelled(engine->rows.batch.cancellation, &cause);
  if (!status) status = tb_sequences_apply(sequences, change, &engine->scratch, &cause);
  *outcome =
      (tb_change_outcome){status, .message = tb_keep_message(&engine->arena, status, &cause)};
  tb_sequence *added;
  if (status || change->kind != TOMBOLA_ADD ||
      tb_sequences_find(sequences, change->sequence, &added, NULL))
    return;
  outcome->seed = added->seed;
  if (!added->catalog) return;
  outcome->unknown_excluded = tb_catalog_unknown_excluded(added->catalog);
  memcpy(outcome->trie, tb_catalog_info(added->catalog)->hash, sizeof outcome->trie);
  const tombola_filter_info *filter = tb_catalog_filter(added->catalog);
  if (filter) memcpy(outcome->filter, filter->hash, sizeof outcome->filter);
}

static tombola_status open_host(tb_engine *engine, tombola_error *error) {
  if (engine->host) return TOMBOLA_OK;
  return tb_cpu_open(TOMBOLA_BACKEND_AUTO, engine->pool, &engine->host, error);
}

/* Applies the changes and plans the rows. It is not inlined, so that none of its arithmetic moves
 * outside the caller's floating-point mode. */
__attribute__((noinline)) static tombola_status plan_step(tb_engine *engine,
                                                          tb_sequences *sequences,
                                                          const tb_envelope *envelope,
                                                          const tb_row_path *path,
                                                          tombola_error *error) {
  const tombola_step *step = envelope->step;
  tb_backend *backend = engine->backend;
  const tb_batch outline = empty_batch(envelope);
  if (tb_has_device_drafts(step) && !backend->download_drafts)
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED,
                   "the %s back end cannot read device_drafts; use the cuda back end",
                   tombola_backend_name(backend->kind));
  TB_TRY(backend->admit(backend, &outline, error));
  if (step->sparse_count) TB_TRY(open_host(engine, error));
  tb_arena_reset(&engine->arena);
  engine->changes = TB_ARENA_NEW(&engine->arena, tb_change_outcome, step->change_count);
  if (!engine->changes || !tb_rows_start(&engine->rows, envelope, path, backend, &engine->arena) ||
      (!step->sequences && step->row_count &&
       !tb_temporary_sequences_start(&engine->temporaries, envelope, sequences, &engine->scratch)))
    return TB_NO_MEMORY(error);

  for (uint32_t i = 0; i < step->change_count; i++)
    apply_change(engine, sequences, &step->changes[i], &engine->changes[i]);
  engine->rows.planner.host = engine->host;
  tb_rows_plan(&engine->rows, sequences, &engine->temporaries);
  return TOMBOLA_OK;
}

tombola_status tb_engine_start(tb_engine *engine, tb_sequences *sequences,
                               const tb_envelope *envelope, tombola_error *error) {
  const tb_float_mode mode = tb_float_mode_enter();
  const tb_row_path path = tb_whole_rows(envelope->step);
  const tombola_status status = plan_step(engine, sequences, envelope, &path, error);
  if (!status)
    engine->status = engine->backend->start(engine->backend, &engine->rows.batch, &engine->cause);
  tb_float_mode_leave(&mode);
  return status;
}

bool tb_engine_is_ready(const tb_engine *engine) {
  tb_backend *backend = engine->backend;
  return engine->status || !backend->is_ready || backend->is_ready(backend);
}

static tb_outcome commit_step(tb_engine *engine) {
  tb_rows_commit(&engine->rows, engine->status, &engine->cause);
  tb_temporary_sequences_end(&engine->temporaries);
  return (tb_outcome){engine->changes, engine->rows.outcomes, engine->rows.beam_width,
                      engine->rows.top_logprobs, engine->rows.kept_tokens};
}

tb_outcome tb_engine_finish(tb_engine *engine) {
  tb_backend *backend = engine->backend;
  const tb_float_mode mode = tb_float_mode_enter();
  if (!engine->status && backend->finish)
    engine->status = backend->finish(backend, &engine->rows.batch, &engine->cause);
  const tb_outcome outcome = commit_step(engine);
  tb_float_mode_leave(&mode);
  return outcome;
}

tombola_status tb_engine_start_shard(tb_engine *engine, tb_sequences *sequences,
                                     const tb_envelope *envelope, uint32_t vocab_size,
                                     tombola_slice slice, tombola_error *error) {
  TB_TRY(open_host(engine, error));
  engine->digests = (tb_digests){0};
  const tb_float_mode mode = tb_float_mode_enter();
  const tb_row_path path = tb_sharded_rows(vocab_size, slice);
  const tombola_status status = plan_step(engine, sequences, envelope, &path, error);
  tb_float_mode_leave(&mode);
  return status;
}

tombola_status tb_engine_exchange(tb_engine *engine, const void *gathered, uint32_t count,
                                  tombola_digest *next, tb_outcome *outcome, tombola_error *error) {
  tb_digests *digests = &engine->digests;
  tombola_status status = TOMBOLA_OK;
  bool again = true;
  const tb_float_mode mode = tb_float_mode_enter();
  if (digests->exchanges)
    status = tb_digests_merge(digests, &engine->rows, gathered, count, engine->host, &again,
                              &engine->cause);
  if (!status && again)
    status = tb_digests_make(digests, &engine->rows, engine->backend, &engine->cause);
  engine->status = status;
  *next = !status && again ? (tombola_digest){digests->own, digests->bytes} : (tombola_digest){0};
  if (!next->bytes) *outcome = commit_step(engine);
  tb_float_mode_leave(&mode);
  return status ? TB_FAIL(error, status, "%s", engine->cause.message) : TOMBOLA_OK;
}

tombola_status tb_engine_reserve(tb_engine *engine, tombola_step_shape shape,
                                 tombola_error *error) {
  tb_backend *backend = engine->backend;
  TB_TRY(tb_shape_check(&shape, error));
  /* The last step's outcome stays good: an arena drops its older blocks only when it is reset. */
  const size_t bytes = tb_shape_plan_bytes(&shape);
  if (engine->arena.capacity < bytes && !tb_arena_grow(&engine->arena, bytes))
    return TB_NO_MEMORY(error);
  return backend->reserve ? backend->reserve(backend, &shape, error) : TOMBOLA_OK;
}

tombola_status tb_engine_capture(tb_engine *engine, const tb_envelope *envelope,
                                 uint32_t overlay_capacity, tombola_error *error) {
  tb_backend *backend = engine->backend;
  if (!backend->capture)
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED,
                   "the %s back end has no graphs; use the cuda back end",
                   tombola_backend_name(backend->kind));
  TB_TRY(tb_engine_reserve(engine, tb_shape_of(envelope, overlay_capacity), error));
  return backend->capture(backend, envelope->step->cuda_stream, error);
}

tombola_status tb_engine_compact(tb_engine *engine, const tombola_step *step, uint32_t count,
                                 int32_t *ids, float *logits, tombola_sparse_row *rows,
                                 tombola_error *error) {
  tb_arena_reset(&engine->arena);
  const tb_compaction wanted = {count, ids, logits, rows};
  const tb_float_mode mode = tb_float_mode_enter();
  const tombola_status status = tb_compact(engine->backend, step, &wanted, &engine->arena, error);
  tb_float_mode_leave(&mode);
  return status;
}
