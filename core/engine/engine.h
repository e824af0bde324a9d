/* The engine runs a step over a set of sequences: plan, run, commit. */
#ifndef TOMBOLA_CORE_ENGINE_ENGINE_H
#define TOMBOLA_CORE_ENGINE_ENGINE_H

#include "core/base/pieces.h"
#include "core/base/pool.h"
#include "core/engine/outcome.h"
#include "core/sequence/sequences.h"

/* One thread's working memory and back end. It keeps nothing of a step but its outcome, so it can
 * serve many sets of sequences in turn, and a set can pass between engines. */
typedef struct tb_engine tb_engine;

/* `pool` is borrowed, and may be shared between engines. */
tombola_status tb_engine_create(tombola_backend backend, tb_pool *pool, tb_engine **engine,
                                tombola_error *error);
void tb_engine_destroy(tb_engine *engine);
tombola_backend tb_engine_backend(const tb_engine *engine);

/* Runs a step that has passed tb_step_check. Changes and rows fail one by one, in the outcome,
 * which lasts until the engine's next step. If the call itself fails, nothing has changed.
 *
 * Unless it is NULL, `pieces` holds the dense logits in place of step->logits.data. */
tombola_status tb_engine_step(tb_engine *engine, tb_sequences *sequences, const tombola_step *step,
                              const tb_pieces *pieces, tb_outcome *outcome, tombola_error *error);

#endif
