#include "core/cuda/backend.h"

#include <stdlib.h>

#include "core/base/error.h"
#include "core/cuda/kernel/kernel.h"
#include "core/cuda/pack.h"
#include "core/cuda/reach.h"
#include "core/cuda/self_check.h"

typedef struct cuda_backend {
  tb_backend backend;
  tb_device device;
  tb_cuda_kernels kernels;
  tb_cuda_event *ended;
  tb_packet packet;
  /* All that a captured graph names, so that the packet is free to move: the errand that it is to
   * carry out, which is zeros unless a step is prepared, and that errand's grid on the device. */
  tb_buffer standing_errand, fetched_grid;
  bool has_graph;
  /* Of the batch under way. */
  enum { IDLE, ENQUEUED, PREPARED } state;
  tb_cuda_stream *stream;
} cuda_backend;

static tombola_status launch_step(const cuda_backend *self, const tb_cuda_step *step,
                                  uint32_t blocks, tb_cuda_stream *stream, tombola_error *error) {
  const tb_launch launch = {.kernel = self->kernels.step,
                            .blocks_x = blocks,
                            .blocks_y = 1,
                            .threads = TB_CUDA_THREADS,
                            .shared_bytes = self->kernels.step_shared_bytes,
                            .parameter = step};
  return tb_device_launch(&self->device, &launch, stream, error);
}

static tombola_status enqueue(cuda_backend *self, const tb_cuda_errand *errand,
                              tombola_error *error) {
  for (const tb_cuda_upload *upload = errand->uploads; upload < errand->uploads + TB_CUDA_UPLOADS;
       upload++)
    if (upload->bytes)
      TB_TRY(tb_device_copy(&self->device, upload->to, upload->from, upload->bytes, self->stream,
                            error));
  const uint32_t blocks = errand->grid.view_count * errand->grid.slices;
  TB_TRY(launch_step(self, &(tb_cuda_step){errand->grid, NULL}, blocks ? blocks : 1, self->stream,
                     error));
  return tb_cuda_event_record(&self->device, self->ended, self->stream, error);
}

/* An event would have to be part of the caller's graph, so a replay waits for its whole stream. */
static tombola_status wait_for_batch(cuda_backend *self, tombola_error *error) {
  tombola_status status = TOMBOLA_OK;
  if (self->state == ENQUEUED) status = tb_cuda_event_wait(&self->device, self->ended, error);
  if (self->state == PREPARED) {
    status = tb_cuda_stream_wait(&self->device, self->stream, error);
    memset(self->standing_errand.data, 0, sizeof(tb_cuda_errand));
  }
  self->state = IDLE;
  return status;
}

static tombola_status admit(tb_backend *backend, const tb_batch *batch, tombola_error *error) {
  const cuda_backend *self = (cuda_backend *)backend;
  if (batch->replayed && !self->has_graph)
    return TB_INVALID(error, "there is no graph to prepare for: call tombola_capture first");
  bool capturing;
  TB_TRY(tb_cuda_stream_is_capturing(&self->device, batch->step->cuda_stream, &capturing, error));
  if (capturing)
    return TB_INVALID(error, "cuda_stream is being captured, which only tombola_capture allows");
  return tb_cuda_check_reach(&self->device, batch, error);
}

static tombola_status start(tb_backend *backend, tb_batch *batch, tombola_error *error) {
  cuda_backend *self = (cuda_backend *)backend;
  tb_cuda_errand errand;
  TB_TRY(tb_packet_write(&self->packet, &self->device, batch, &errand, error));
  self->stream = batch->step->cuda_stream;
  if (batch->replayed) {
    memcpy(self->standing_errand.data, &errand, sizeof errand);
    self->state = PREPARED;
    return TOMBOLA_OK;
  }
  if (!errand.grid.view_count && !errand.grid.row_count) return TOMBOLA_OK;
  const tombola_status status = enqueue(self, &errand, error);
  if (!status) {
    self->state = ENQUEUED;
    return TOMBOLA_OK;
  }
  /* What was enqueued must not outlive the packet. */
  (void)tb_cuda_stream_wait(&self->device, self->stream, NULL);
  tb_zone_clear(&self->packet.kept);
  return status;
}

static tombola_status finish(tb_backend *backend, tb_batch *batch, tombola_error *error) {
  cuda_backend *self = (cuda_backend *)backend;
  const tombola_status status = wait_for_batch(self, error);
  if (!status && tb_packet_read(&self->packet, batch)) return TOMBOLA_OK;
  tb_zone_clear(&self->packet.kept);
  if (status) return status;
  if (batch->replayed)
    return TB_INVALID(
        error,
        "the graph was not launched on cuda_stream between tombola_prepare and tombola_wait");
  return TB_FAIL(error, TOMBOLA_DEVICE_FAILED, "GPU %d (%s) ran a step but left no results",
                 self->device.ordinal, self->device.name);
}

static tombola_status capture(tb_backend *backend, const tb_batch *batch, uint32_t overlay_capacity,
                              tombola_error *error) {
  /* Enough loads in flight to fill the bus. */
  enum { FETCH_BLOCKS = 16 };
  cuda_backend *self = (cuda_backend *)backend;
  tb_cuda_stream *stream = batch->step->cuda_stream;
  if (self->state != IDLE)
    return TB_INVALID(error, "a step is in flight: wait for it before capturing");
  bool capturing;
  TB_TRY(tb_cuda_stream_is_capturing(&self->device, stream, &capturing, error));
  if (!capturing) return TB_INVALID(error, "cuda_stream is not being captured");
  TB_TRY(tb_cuda_check_reach(&self->device, batch, error));
  TB_TRY(tb_packet_reserve(&self->packet, &self->device, batch->step, overlay_capacity, error));
  memset(self->standing_errand.data, 0, sizeof(tb_cuda_errand));
  const tb_cuda_fetch fetch = {self->standing_errand.data, self->fetched_grid.data};
  const tb_launch launch = {.kernel = self->kernels.fetch,
                            .blocks_x = FETCH_BLOCKS,
                            .blocks_y = 1,
                            .threads = TB_CUDA_THREADS,
                            .parameter = &fetch};
  TB_TRY(tb_device_launch(&self->device, &launch, stream, error));
  TB_TRY(launch_step(self, &(tb_cuda_step){.fetched = fetch.fetched},
                     (uint32_t)self->device.multiprocessors, stream, error));
  self->has_graph = true;
  return TOMBOLA_OK;
}

static void close_backend(tb_backend *backend) {
  cuda_backend *self = (cuda_backend *)backend;
  (void)wait_for_batch(self, NULL);
  tb_packet_free(&self->packet, &self->device);
  tb_buffer_free(&self->device, &self->standing_errand);
  tb_buffer_free(&self->device, &self->fetched_grid);
  tb_cuda_event_destroy(&self->device, self->ended);
  free(self);
}

/* The check has a stream of its own, so that it waits for none of the caller's work. */
static tombola_status set_up(cuda_backend *self, tombola_error *error) {
  const tb_device *device = &self->device;
  TB_TRY(tb_device_load(device, self->kernels.step, self->kernels.step_shared_bytes, error));
  TB_TRY(tb_device_load(device, self->kernels.fetch, 0, error));
  TB_TRY(tb_cuda_event_create(device, &self->ended, error));
  TB_TRY(tb_buffer_reserve(device, &self->fetched_grid, sizeof(tb_cuda_grid), error));
  TB_TRY(tb_buffer_reserve(device, &self->standing_errand, sizeof(tb_cuda_errand), error));
  tb_cuda_stream *stream;
  TB_TRY(tb_cuda_stream_create(device, &stream, error));
  const tombola_status status = tb_cuda_self_check(&self->backend, device, stream, error);
  tb_cuda_stream_destroy(device, stream);
  return status;
}

tombola_status tb_cuda_open(int device, tb_backend **backend, tombola_error *error) {
  tb_device opened;
  TB_TRY(tb_device_open(device, &opened, error));
  cuda_backend *self = malloc(sizeof *self);
  if (!self) return TB_NO_MEMORY(error);
  *self = (cuda_backend){.backend = {.kind = TOMBOLA_BACKEND_CUDA,
                                     .admit = admit,
                                     .start = start,
                                     .finish = finish,
                                     .capture = capture,
                                     .close = close_backend},
                         .device = opened,
                         .kernels = tb_cuda_find_kernels(),
                         .packet = TB_PACKET_INIT,
                         .standing_errand.kind = TB_BUFFER_PINNED};
  const tombola_status status = set_up(self, error);
  if (status)
    close_backend(&self->backend);
  else
    *backend = &self->backend;
  return status;
}
