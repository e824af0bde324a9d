/* The engine runs a step over a set of sequences, in three phases.
 *
 * Plan: it applies the step's changes, and turns each row and its sequence into a job, which holds
 * all that a draw depends on (rows.c, with a handler for each kind of row). Run: a back end, the
 * CPU's or CUDA's, runs the jobs, and knows nothing of sequences. Commit: the jobs' results become
 * the step's outcome, and only then do the sequences gain their tokens.
 *
 * Everything that can fail comes before the sequences move, so a row that fails leaves its sequence
 * where it was, and does not disturb the other rows. */
#ifndef TOMBOLA_CORE_ENGINE_ENGINE_H
#define TOMBOLA_CORE_ENGINE_ENGINE_H

#include "core/base/pool.h"
#include "core/engine/outcome.h"
#include "core/engine/step.h"
#include "core/sequence/sequences.h"

/* One thread's working memory and back end. It keeps nothing of a step but its outcome, so it can
 * serve many sets of sequences in turn, and a set can pass between engines. */
typedef struct tb_engine tb_engine;

/* As the fields of tombola_options. */
typedef struct tb_engine_options {
  tombola_backend backend;
  int device;
  bool sleep_in_waits;
} tb_engine_options;

/* `pool` is borrowed, and may be shared between engines. */
tombola_status tb_engine_open(tb_engine_options options, tb_pool *pool, tb_engine **engine,
                              tombola_error *error);

/* Abandons a step that is under way. */
void tb_engine_destroy(tb_engine *engine);
tombola_backend tb_engine_backend(const tb_engine *engine);

/* Applies the changes of a step that has passed tb_step_check, and runs its rows or starts them.
 * The step and the sequences stay untouched until tb_engine_finish. If this fails, nothing has
 * changed and nothing is under way. */
tombola_status tb_engine_start(tb_engine *engine, tb_sequences *sequences,
                               const tb_envelope *envelope, tombola_error *error);

/* Whether tb_engine_finish would return at once. */
bool tb_engine_is_ready(const tb_engine *engine);

/* Pads the device results of a step that was refused, by its checks or by tb_engine_start. */
void tb_engine_pad(tb_engine *engine, const tb_envelope *envelope, tombola_status failure);

/* Waits for the rows and commits them. Changes and rows fail one by one, in the outcome, which
 * lasts until the engine's next call. */
tb_outcome tb_engine_finish(tb_engine *engine);

/* tb_engine_start and then tb_engine_finish. */
static inline tombola_status tb_engine_step(tb_engine *engine, tb_sequences *sequences,
                                            const tb_envelope *envelope, tb_outcome *outcome,
                                            tombola_error *error) {
  const tombola_status status = tb_engine_start(engine, sequences, envelope, error);
  if (!status) *outcome = tb_engine_finish(engine);
  return status;
}

/* A sharded step takes these two calls in place of tb_engine_start and tb_engine_finish. The first
 * applies the changes and plans the rows. The step's dense rows hold only `slice` of a vocabulary
 * of `vocab_size`, and its own vocab_size is their width. */
tombola_status tb_engine_start_shard(tb_engine *engine, tb_sequences *sequences,
                                     const tb_envelope *envelope, uint32_t vocab_size,
                                     tombola_slice slice, tombola_error *error);

/* Merges the digests of all shards, except in the first call, and makes this shard's next digest.
 * If that has no bytes, the step has been committed and *outcome is set. A failure ends the step
 * too, and fails every row. */
tombola_status tb_engine_exchange(tb_engine *engine, const void *gathered, uint32_t count,
                                  tombola_digest *next, tb_outcome *outcome, tombola_error *error);

/* tombola_reserve, with no step under way. */
tombola_status tb_engine_reserve(tb_engine *engine, tombola_step_shape shape, tombola_error *error);

/* tombola_capture and tombola_compact, for a step that has passed tb_step_check. */
tombola_status tb_engine_capture(tb_engine *engine, const tb_envelope *envelope,
                                 uint32_t overlay_capacity, tombola_error *error);
tombola_status tb_engine_compact(tb_engine *engine, const tombola_step *step, uint32_t count,
                                 int32_t *ids, float *logits, tombola_sparse_row *rows,
                                 tombola_error *error);

#endif
