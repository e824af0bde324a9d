/* Plans and commits all the rows of a step. A row that fails does not affect the others. */
#ifndef TOMBOLA_CORE_ENGINE_ROWS_H
#define TOMBOLA_CORE_ENGINE_ROWS_H

#include "core/draw/backend.h"
#include "core/engine/row.h"
#include "core/engine/temporary_sequences.h"
#include "core/sequence/sequences.h"

typedef struct tb_rows {
  tb_planner planner;
  tb_row *planned; /* one for each of the batch's jobs */
  tb_row_outcome *outcomes;
  tombola_status *statuses;
  tb_batch batch;
  uint32_t beam_width, top_logprobs, kept_tokens; /* as in tb_outcome */
} tb_rows;

/* How a step's rows are planned and concluded: from whole rows of logits, or from a shard's slice
 * of each. The fields are as in tb_planner. */
typedef struct tb_row_path {
  const tb_row_handler *const *handlers;
  uint32_t vocab_size;
  tombola_slice slice;
} tb_row_path;

tb_row_path tb_whole_rows(const tombola_step *step);
tb_row_path tb_sharded_rows(uint32_t vocab_size, tombola_slice slice);

/* Allocates the step's arrays in `arena`. False if memory runs out. */
bool tb_rows_start(tb_rows *rows, const tb_envelope *envelope, const tb_row_path *path,
                   tb_backend *backend, tb_arena *arena);

/* Fills the batch with the jobs of the rows that can run. */
void tb_rows_plan(tb_rows *rows, tb_sequences *sequences,
                  const tb_temporary_sequences *temporaries);

/* Completes the outcomes and moves the sequences. `status` and `cause` are the back end's. */
void tb_rows_commit(tb_rows *rows, tombola_status status, const tombola_error *cause);

/* Writes the message for a job that failed, and returns its status. */
tombola_status tb_describe_job(const tb_job *job, tombola_error *error);

/* NULL unless `status` is a failure. The message lasts as long as the arena's contents. */
const char *tb_keep_message(tb_arena *arena, tombola_status status, const tombola_error *error);

#endif
