/* Gets a batch to the GPU and back without holding up the caller's stream.
 *
 * Uploads go on a side stream, while the caller's is still busy with the forward pass. The caller's
 * stream then waits for an event, runs one kernel, and records an event that the host waits for.
 *
 * A captured graph has the same three nodes. Its kernel's parameter cannot change, so that points
 * to the standing grid, in device memory, which the side stream rewrites for each prepared step. */
#include "core/cuda/backend.h"

#include <stdlib.h>

#include "core/base/error.h"
#include "core/cuda/addresses.h"
#include "core/cuda/grid.h"
#include "core/cuda/kernel/kernel.h"
#include "core/cuda/pack.h"
#include "core/cuda/self_check.h"

typedef struct cuda_backend {
  tb_backend backend;
  tb_device device;
  tb_cuda_kernels kernels;
  tb_packet packet;
  tb_cuda_stream *side;
  tb_cuda_event *uploaded; /* on the side stream */
  /* Graphs have an event of their own, since an idle launch may come during an ordinary step. */
  tb_cuda_event *ended, *replay_ended;
  tb_buffer standing_grid, pinned_grid; /* the second is what the first is copied from */
  tb_buffer pinned_drafts;
  bool has_graph;
  enum {
    IDLE,     /* the standing grid is zeros, as it is in the next state */
    ENQUEUED, /* a batch is on the caller's stream */
    PREPARED, /* a batch's grid stands */
    PADDING   /* the grid that pads a refused step stands, and nobody will wait for it */
  } state;
  /* Of a batch that could not be packed. Its padding runs in its place, and `finish` reports it. */
  tombola_status failure;
  tombola_error cause;
} cuda_backend;

static tombola_status launch_kernel(const cuda_backend *self, const void *kernel,
                                    const void *parameter, uint32_t blocks, tb_cuda_stream *stream,
                                    tombola_error *error) {
  const tb_launch launch = {.kernel = kernel,
                            .blocks_x = blocks,
                            .blocks_y = 1,
                            .threads = TB_CUDA_THREADS,
                            .parameter = parameter};
  return tb_device_launch(&self->device, &launch, stream, error);
}

static tombola_status launch_grid(const cuda_backend *self, const tb_cuda_grid *grid,
                                  tb_cuda_stream *stream, tombola_error *error) {
  return launch_kernel(self, grid->is_lean ? self->kernels.lean : self->kernels.general,
                       &(tb_cuda_step){*grid, NULL}, grid->block_count, stream, error);
}

/* ---- The side stream ---- */

static tombola_status upload(const cuda_backend *self, const tb_cuda_launch *launch,
                             tombola_error *error) {
  for (const tb_cuda_upload *each = launch->uploads; each < launch->uploads + TB_CUDA_UPLOADS;
       each++)
    TB_TRY(tb_device_copy(&self->device, each->to, each->from, each->bytes, self->side, error));
  if (!launch->merge_count) return TOMBOLA_OK;
  return launch_kernel(self, self->kernels.merge, &launch->merges, launch->merge_count, self->side,
                       error);
}

/* Makes later launches of the graphs run `grid`, or nothing if that is NULL. Launches that are
 * already enqueued must still find the grid before, so the change goes behind them. */
static tombola_status set_standing_grid(const cuda_backend *self, const tb_cuda_grid *grid,
                                        tombola_error *error) {
  const tb_device *device = &self->device;
  void *standing = self->standing_grid.data, *pinned = self->pinned_grid.data;
  TB_TRY(tb_cuda_stream_follow(device, self->side, self->replay_ended, error));
  if (grid) memcpy(pinned, grid, sizeof *grid);
  TB_TRY(grid ? tb_device_copy(device, standing, pinned, sizeof *grid, self->side, error)
              : tb_device_fill(device, standing, 0, sizeof *grid, self->side, error));
  return tb_cuda_event_record(device, self->uploaded, self->side, error);
}

/* Waits until the device has done with the packet and the pinned grid. A prepared step may never
 * have been launched, so its uploads are waited for too. */
static tombola_status return_to_idle(cuda_backend *self, tombola_error *error) {
  const tb_device *device = &self->device;
  const int state = self->state;
  self->state = IDLE;
  if (state == IDLE) return TOMBOLA_OK;
  if (state == ENQUEUED) return tb_cuda_event_wait(device, self->ended, error);
  if (state == PREPARED) TB_TRY(tb_cuda_event_wait(device, self->replay_ended, error));
  TB_TRY(tb_cuda_event_wait(device, self->uploaded, error));
  return set_standing_grid(self, NULL, error);
}

/* ---- A batch ---- */

static tombola_status check_stream(const cuda_backend *self, const tb_batch *batch,
                                   tombola_error *error) {
  if (batch->replayed && !self->has_graph)
    return TB_INVALID(error, "there is no graph to prepare for: call tombola_capture first");
  bool capturing;
  TB_TRY(tb_cuda_stream_is_capturing(&self->device, batch->step->cuda_stream, &capturing, error));
  if (!capturing) return TOMBOLA_OK;
  return TB_INVALID(error, "cuda_stream is being captured, which only tombola_capture allows");
}

static tombola_status admit(tb_backend *backend, const tb_batch *batch, tombola_error *error) {
  const cuda_backend *self = (cuda_backend *)backend;
  TB_TRY(check_stream(self, batch, error));
  return tb_cuda_check_addresses(&self->device, batch, error);
}

static tombola_status enqueue(cuda_backend *self, const tb_cuda_launch *launch,
                              tb_cuda_stream *stream, tombola_error *error) {
  const tb_device *device = &self->device;
  if (!launch->grid.task_count && !launch->grid.has_device_results) return TOMBOLA_OK;
  TB_TRY(upload(self, launch, error));
  TB_TRY(tb_cuda_event_record(device, self->uploaded, self->side, error));
  TB_TRY(tb_cuda_stream_follow(device, stream, self->uploaded, error));
  TB_TRY(launch_grid(self, &launch->grid, stream, error));
  TB_TRY(tb_cuda_event_record(device, self->ended, stream, error));
  self->state = ENQUEUED;
  return TOMBOLA_OK;
}

static tombola_status prepare(cuda_backend *self, const tb_cuda_launch *launch,
                              tombola_error *error) {
  TB_TRY(upload(self, launch, error));
  TB_TRY(set_standing_grid(self, &launch->grid, error));
  self->state = PREPARED;
  return TOMBOLA_OK;
}

/* It needs no memory, since the lack of that may be the failure. */
static tb_cuda_grid padding(const cuda_backend *self, const tb_batch *batch,
                            tombola_status failure) {
  tb_cuda_grid grid =
      tb_cuda_empty_grid(tb_cuda_usable_results(&self->device, batch), batch->step->row_count);
  grid.failure = failure;
  return grid;
}

static tombola_status start(tb_backend *backend, tb_batch *batch, tombola_error *error) {
  cuda_backend *self = (cuda_backend *)backend;
  tb_cuda_stream *stream = batch->step->cuda_stream;
  tb_cuda_launch launch;
  TB_TRY(return_to_idle(self, error));
  self->failure = tb_packet_write(&self->packet, &self->device, batch, &launch, &self->cause);
  if (self->failure) launch = (tb_cuda_launch){.grid = padding(self, batch, self->failure)};
  const tombola_status status =
      batch->replayed ? prepare(self, &launch, error) : enqueue(self, &launch, stream, error);
  if (!status) return TOMBOLA_OK;
  /* CUDA itself has refused a call, and what was enqueued before must not outlive the packet. */
  (void)tb_cuda_stream_wait(&self->device, self->side, NULL);
  (void)tb_cuda_stream_wait(&self->device, stream, NULL);
  tb_cuda_cache_clear(&self->packet.cache);
  return status;
}

static bool is_ready(tb_backend *backend) {
  const cuda_backend *self = (cuda_backend *)backend;
  if (self->state == IDLE) return true;
  tb_cuda_event *event = self->state == ENQUEUED ? self->ended : self->replay_ended;
  bool complete;
  return tb_cuda_event_poll(&self->device, event, &complete, NULL) || complete;
}

static tombola_status finish(tb_backend *backend, tb_batch *batch, tombola_error *error) {
  cuda_backend *self = (cuda_backend *)backend;
  const tombola_status status = return_to_idle(self, error);
  if (!status && !self->failure && tb_packet_read(&self->packet, batch)) return TOMBOLA_OK;
  tb_cuda_cache_clear(&self->packet.cache);
  if (status) return status;
  if (self->failure) return TB_FAIL(error, self->failure, "%s", self->cause.message);
  if (batch->replayed)
    return TB_INVALID(
        error,
        "the graph was not launched on cuda_stream between tombola_prepare and tombola_wait");
  return TB_FAIL(error, TOMBOLA_DEVICE_FAILED, "GPU %d (%s) ran a step but left no results",
                 self->device.ordinal, self->device.name);
}

static void pad(tb_backend *backend, const tb_batch *batch, tombola_status failure) {
  cuda_backend *self = (cuda_backend *)backend;
  if (check_stream(self, batch, NULL)) return;
  const tb_cuda_grid grid = padding(self, batch, failure);
  if (batch->replayed) {
    if (!return_to_idle(self, NULL) && !set_standing_grid(self, &grid, NULL)) self->state = PADDING;
  } else if (grid.has_device_results) {
    (void)launch_grid(self, &grid, batch->step->cuda_stream, NULL);
  }
}

/* ---- Drafts that the host needs ---- */

static tombola_status reserve_drafts(cuda_backend *self, size_t rows, size_t width,
                                     tombola_error *error) {
  const size_t bytes = width ? rows * (width * sizeof(int64_t) + sizeof(int32_t)) : 0;
  return tb_buffer_reserve(&self->device, &self->pinned_drafts, bytes, error);
}

/* It waits through an event, since only those can be told to sleep. */
static tombola_status download_drafts(tb_backend *backend, const tombola_step *step,
                                      tombola_device_drafts *copy, tombola_error *error) {
  cuda_backend *self = (cuda_backend *)backend;
  const tb_device *device = &self->device;
  const tombola_device_drafts *from = &step->device_drafts;
  const size_t rows = step->row_count, stride = from->stride ? from->stride : from->width;
  const size_t token_bytes = from->tokens64 ? sizeof(int64_t) : sizeof(int32_t);
  TB_TRY(reserve_drafts(self, rows, from->width, error));
  void *tokens = self->pinned_drafts.data;
  int32_t *counts = (int32_t *)((int64_t *)tokens + rows * from->width);
  TB_TRY(tb_device_copy_rows(
      device, tokens, from->tokens64 ? (const void *)from->tokens64 : from->tokens,
      from->width * token_bytes, stride * token_bytes, rows, step->cuda_stream, error));
  if (from->counts)
    TB_TRY(tb_device_copy(device, counts, from->counts, rows * sizeof *counts, step->cuda_stream,
                          error));
  TB_TRY(tb_cuda_event_record(device, self->ended, step->cuda_stream, error));
  TB_TRY(tb_cuda_event_wait(device, self->ended, error));
  *copy = (tombola_device_drafts){.tokens = from->tokens ? tokens : NULL,
                                  .tokens64 = from->tokens64 ? tokens : NULL,
                                  .width = from->width,
                                  .counts = from->counts ? counts : NULL};
  return TOMBOLA_OK;
}

/* ---- Setting up ---- */

static tombola_status reserve(tb_backend *backend, const tombola_step_shape *shape,
                              tombola_error *error) {
  cuda_backend *self = (cuda_backend *)backend;
  TB_TRY(reserve_drafts(self, shape->row_count, shape->drafts, error));
  return tb_packet_reserve(&self->packet, &self->device, shape, error);
}

/* The step's memory is not checked here: what a graph allocates for itself is not mapped during its
 * capture, and the kernel only ever sees the addresses that tombola_prepare has checked. */
static tombola_status capture(tb_backend *backend, void *stream, tombola_error *error) {
  cuda_backend *self = (cuda_backend *)backend;
  const tb_device *device = &self->device;
  bool capturing;
  TB_TRY(tb_cuda_stream_is_capturing(device, stream, &capturing, error));
  if (!capturing) return TB_INVALID(error, "cuda_stream is not being captured");
  TB_TRY(tb_cuda_graph_follow(device, stream, self->uploaded, error));
  TB_TRY(launch_kernel(self, self->kernels.general,
                       &(tb_cuda_step){.standing = self->standing_grid.data},
                       tb_cuda_most_blocks(device), stream, error));
  TB_TRY(tb_cuda_graph_record(device, self->replay_ended, stream, error));
  self->has_graph = true;
  return TOMBOLA_OK;
}

static void close_backend(tb_backend *backend) {
  cuda_backend *self = (cuda_backend *)backend;
  const tb_device *device = &self->device;
  (void)return_to_idle(self, NULL);
  /* A launch with nothing prepared reads the standing grid too. */
  if (self->has_graph) (void)tb_cuda_event_wait(device, self->replay_ended, NULL);
  if (self->side) (void)tb_cuda_stream_wait(device, self->side, NULL);
  tb_packet_free(&self->packet, device);
  tb_buffer_free(device, &self->standing_grid);
  tb_buffer_free(device, &self->pinned_grid);
  tb_buffer_free(device, &self->pinned_drafts);
  tb_cuda_event_destroy(device, self->uploaded);
  tb_cuda_event_destroy(device, self->ended);
  tb_cuda_event_destroy(device, self->replay_ended);
  tb_cuda_stream_destroy(device, self->side);
  free(self);
}

/* The check runs on the side stream, so that it waits for none of the caller's work. */
static tombola_status set_up(cuda_backend *self, bool sleeps, tombola_error *error) {
  const tb_device *device = &self->device;
  TB_TRY(tb_device_load(device, self->kernels.lean, 0, error));
  TB_TRY(tb_device_load(device, self->kernels.general, 0, error));
  TB_TRY(tb_device_load(device, self->kernels.merge, 0, error));
  TB_TRY(tb_cuda_stream_create(device, &self->side, error));
  TB_TRY(tb_cuda_event_create(device, sleeps, &self->uploaded, error));
  TB_TRY(tb_cuda_event_create(device, sleeps, &self->ended, error));
  TB_TRY(tb_cuda_event_create(device, sleeps, &self->replay_ended, error));
  TB_TRY(tb_buffer_reserve(device, &self->standing_grid, sizeof(tb_cuda_grid), error));
  TB_TRY(tb_buffer_reserve(device, &self->pinned_grid, sizeof(tb_cuda_grid), error));
  TB_TRY(set_standing_grid(self, NULL, error));
  return tb_cuda_self_check(&self->backend, device, self->side, error);
}

tombola_status tb_cuda_open(int device, bool sleeps, tb_backend **backend, tombola_error *error) {
  tb_device opened;
  TB_TRY(tb_device_open(device, &opened, error));
  cuda_backend *self = malloc(sizeof *self);
  if (!self) return TB_NO_MEMORY(error);
  *self = (cuda_backend){.backend = {.kind = TOMBOLA_BACKEND_CUDA,
                                     .admit = admit,
                                     .start = start,
                                     .finish = finish,
                                     .close = close_backend,
                                     .is_ready = is_ready,
                                     .pad = pad,
                                     .download_drafts = download_drafts,
                                     .reserve = reserve,
                                     .capture = capture},
                         .device = opened,
                         .kernels = tb_cuda_find_kernels(),
                         .packet = TB_PACKET_INIT,
                         .pinned_grid.kind = TB_BUFFER_PINNED,
                         .pinned_drafts.kind = TB_BUFFER_PINNED};
  const tombola_status status = set_up(self, sleeps, error);
  if (status)
    close_backend(&self->backend);
  else
    *backend = &self->backend;
  return status;
}
