/* What runs jobs. A back end serves one thread at a time, and one batch at a time. */
#ifndef TOMBOLA_CORE_DRAW_BACKEND_H
#define TOMBOLA_CORE_DRAW_BACKEND_H

#include "core/base/cancellation.h"
#include "core/draw/device_results.h"
#include "core/draw/job.h"

/* The jobs of one step, in the order of their rows. There may be none. */
typedef struct tb_batch {
  tb_job *jobs;
  uint32_t job_count;
  const tombola_step *step;       /* for its stream, row count and the extent of its inputs */
  const tombola_status *statuses; /* of each row of the step: OK if it has a job */
  tb_device_results device;
  bool replayed; /* the caller will launch a captured graph, so nothing goes on its stream */
  const tb_cancellation *cancellation; /* or NULL; a back end may heed it between jobs */
} tb_batch;

typedef struct tb_backend tb_backend;

/* The first member of each back end's own struct. A call that fails has failed the whole batch. */
struct tb_backend {
  tombola_backend kind;
  /* Checks that it can reach the step's inputs and device results, and replay if asked to, before
   * any sequence changes: a failure refuses the step whole. The batch has no jobs or statuses. */
  tombola_status (*admit)(tb_backend *self, const tb_batch *batch, tombola_error *error);
  /* Runs the batch, or starts it. The batch and all that it points to last until `finish`. */
  tombola_status (*start)(tb_backend *self, tb_batch *batch, tombola_error *error);
  /* Follows each successful start, and waits for the jobs' results. NULL if start does that. */
  tombola_status (*finish)(tb_backend *self, tb_batch *batch, tombola_error *error);
  /* Abandons any batch that is under way, without writing to its jobs. */
  void (*close)(tb_backend *self);

  /* The rest are NULL in a back end that has no device. */

  /* Whether `finish` would return at once, as it would after a failure. */
  bool (*is_ready)(tb_backend *self);
  /* Gives every row of a step that was refused this status and no tokens, in those device
   * results that it can reach. The batch has no jobs or statuses, and its step may be malformed in
   * all but its row count. No other batch is under way if this one is replayed. */
  void (*pad)(tb_backend *self, const tb_batch *batch, tombola_status failure);
  /* Waits for the step's stream, and copies its device drafts to the host. The copy has a stride of
   * its width, and lasts until the next. */
  tombola_status (*download_drafts)(tb_backend *self, const tombola_step *step,
                                    tombola_device_drafts *copy, tombola_error *error);
  /* tombola_reserve and tombola_capture. No batch is under way. */
  tombola_status (*reserve)(tb_backend *self, const tombola_step_shape *shape,
                            tombola_error *error);
  tombola_status (*capture)(tb_backend *self, void *cuda_stream, tombola_error *error);
};

#endif
