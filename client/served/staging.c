#include "client/served/staging.h"

#include <string.h>

#include "core/base/error.h"

enum { ALIGNMENT = 256 };

/* Where each matrix that must be copied goes, among `size` bytes. */
typedef struct layout {
  bool is_copied[TB_MATRICES];
  size_t offsets[TB_MATRICES], size;
  bool reads_device, shares_device;
} layout;

static tombola_status share_event(tb_buffers *buffers, tb_staging_slot *slot,
                                  tombola_error *error) {
  if (!slot->event)
    TB_TRY(tb_ipc_export_event(&buffers->device, &slot->event, &slot->event_handle, error));
  if (slot->event_region) return TOMBOLA_OK;
  return tb_side_share_event(buffers, &slot->event_handle, &slot->event_region, error);
}

tombola_status tb_staging_reattach(tb_staging *staging, tb_grpc_stream *stream, uint32_t step_ms,
                                   tombola_error *error) {
  tb_buffers *buffers = staging->buffers;
  if (buffers->transport == TOMBOLA_TRANSPORT_INLINE) return TOMBOLA_OK;
  for (size_t i = 0; i < TOMBOLA_MAX_IN_FLIGHT; i++) staging->slots[i].event_region = 0;
  TB_TRY(tb_side_open(&staging->side, stream, step_ms, buffers, error));
  if (buffers->transport != TOMBOLA_TRANSPORT_CUDA) return TOMBOLA_OK;
  TB_TRY(tb_buffers_use_device(buffers, error));
  return share_event(buffers, staging->slots, error);
}

/* Sets `place` if the server can read the matrix where it is. */
static tombola_status find_place(tb_buffers *buffers, const tb_matrix *matrix,
                                 tb_region_place *place, tombola_error *error) {
  const size_t span = tb_matrix_span(matrix);
  const tb_handle_buffer *buffer = tb_buffers_find(buffers, matrix->data);
  if (!buffer) {
    if (matrix->memory == TOMBOLA_HOST) return TOMBOLA_OK;
    TB_TRY(tb_buffers_use_device(buffers, error));
    return tb_device_locate(&buffers->device, matrix->data, span, matrix->name, error);
  }
  const size_t offset = (size_t)(matrix->data - (const char *)buffer->block.data);
  if (buffer->memory != matrix->memory)
    return TB_INVALID(error, "%s lie in a buffer of another kind of memory than they say",
                      matrix->name);
  if (span > buffer->block.size - offset)
    return TB_INVALID(error, "%s run past the end of their buffer", matrix->name);
  if (offset % matrix->value_bytes == 0) *place = (tb_region_place){buffer->region, offset};
  return TOMBOLA_OK;
}

static tombola_status lay_out(tb_buffers *buffers, const tombola_step *step,
                              tb_placement *placement, layout *out, tombola_error *error) {
  for (tb_matrix_kind kind = 0; kind < TB_MATRICES; kind++) {
    const tb_matrix matrix = tb_matrix_of(step, kind);
    if (!tb_matrix_span(&matrix)) continue;
    TB_TRY(find_place(buffers, &matrix, &placement->places[kind], error));
    const bool on_device = matrix.memory == TOMBOLA_DEVICE, placed = placement->places[kind].region;
    out->reads_device |= on_device;
    out->shares_device |= buffers->transport == TOMBOLA_TRANSPORT_CUDA && (on_device || !placed);
    if (placed || (!on_device && buffers->transport == TOMBOLA_TRANSPORT_INLINE)) continue;
    out->is_copied[kind] = true;
    out->offsets[kind] = out->size;
    out->size += matrix.rows * matrix.width * matrix.value_bytes;
    out->size += -out->size % ALIGNMENT;
  }
  return TOMBOLA_OK;
}

/* An inline step needs its copies only until it has been sent, so all share one buffer. */
static tombola_status reserve_copies(tb_staging *staging, tb_staging_slot *slot, size_t size,
                                     tb_handle_buffer *target, tombola_error *error) {
  tb_buffers *buffers = staging->buffers;
  if (buffers->transport == TOMBOLA_TRANSPORT_INLINE) {
    staging->pinned.kind = TB_BUFFER_PINNED;
    TB_TRY(tb_buffer_reserve(&buffers->device, &staging->pinned, size, error));
    *target = (tb_handle_buffer){.memory = TOMBOLA_HOST, .block = staging->pinned};
    return TOMBOLA_OK;
  }
  const size_t had = slot->copies ? slot->copies->block.size : 0, grown = had + had / 2;
  if (size > had) {
    const tombola_memory memory =
        buffers->transport == TOMBOLA_TRANSPORT_CUDA ? TOMBOLA_DEVICE : TOMBOLA_HOST;
    tb_buffers_remove(buffers, slot->copies);
    slot->copies = NULL;
    /* Tries for spare room, but takes the exact size if the server's limit allows no more. */
    if (grown <= size || tb_buffers_add(buffers, memory, grown, &slot->copies, NULL))
      TB_TRY(tb_buffers_add(buffers, memory, size, &slot->copies, error));
  }
  *target = *slot->copies;
  return TOMBOLA_OK;
}

static tombola_status copy_rows(const tb_buffers *buffers, const tb_matrix *from, char *to,
                                tombola_memory memory, void *stream, tombola_error *error) {
  const size_t row_bytes = from->width * from->value_bytes;
  const size_t stride_bytes = from->stride * from->value_bytes;
  if (from->memory == TOMBOLA_DEVICE || memory == TOMBOLA_DEVICE)
    return tb_device_copy_rows(&buffers->device, to, from->data, row_bytes, stride_bytes,
                               from->rows, stream, error);
  for (size_t row = 0; row < from->rows; row++)
    memcpy(to + row * row_bytes, from->data + row * stride_bytes, row_bytes);
  return TOMBOLA_OK;
}

static tombola_status copy_all(tb_staging *staging, tb_staging_slot *slot, const layout *plan,
                               tombola_step *step, tb_placement *placement, tombola_error *error) {
  if (!plan->size) return TOMBOLA_OK;
  tb_handle_buffer target;
  TB_TRY(reserve_copies(staging, slot, plan->size, &target, error));
  for (tb_matrix_kind kind = 0; kind < TB_MATRICES; kind++) {
    if (!plan->is_copied[kind]) continue;
    const tb_matrix matrix = tb_matrix_of(step, kind);
    char *to = (char *)target.block.data + plan->offsets[kind];
    TB_TRY(copy_rows(staging->buffers, &matrix, to, target.memory, step->cuda_stream, error));
    tb_matrix_move(step, kind, to, target.memory, 0);
    placement->places[kind] = (tb_region_place){target.region, plan->offsets[kind]};
  }
  return TOMBOLA_OK;
}

/* Each step has its own event, since a server that followed a later record would wait for a later
 * forward pass. */
static tombola_status mark_ready(tb_buffers *buffers, tb_staging_slot *slot, void *stream,
                                 tb_placement *placement, tombola_error *error) {
  TB_TRY(share_event(buffers, slot, error));
  TB_TRY(tb_cuda_event_record(&buffers->device, slot->event, stream, error));
  slot->is_recorded = true;
  placement->ready_event = slot->event_region;
  return TOMBOLA_OK;
}

tombola_status tb_stage(tb_staging *staging, tombola_step *step, tb_placement *placement,
                        tb_staging_slot **slot, tombola_error *error) {
  for (*slot = staging->slots; (*slot)->is_taken;) ++*slot;
  (*slot)->is_taken = true;
  *placement = (tb_placement){0};
  tb_buffers *buffers = staging->buffers;
  layout plan = {0};
  if (step->row_count) TB_TRY(lay_out(buffers, step, placement, &plan, error));
  if (!plan.reads_device && !plan.shares_device)
    return copy_all(staging, *slot, &plan, step, placement, error);

  bool capturing;
  TB_TRY(tb_cuda_stream_is_capturing(&buffers->device, step->cuda_stream, &capturing, error));
  if (capturing) return TB_INVALID(error, "a served step cannot be captured in a CUDA graph");
  tombola_status status = copy_all(staging, *slot, &plan, step, placement, error);
  if (!status && plan.shares_device)
    status = mark_ready(buffers, *slot, step->cuda_stream, placement, error);
  if ((*slot)->is_recorded) return TOMBOLA_OK;
  /* The host needs the copies now, or else a failure has left some under way. */
  const tombola_status waited =
      tb_cuda_stream_wait(&buffers->device, step->cuda_stream, status ? NULL : error);
  return status ? status : waited;
}

/* The event has passed already, unless the step was refused or the server lost. */
void tb_staging_release(const tb_staging *staging, tb_staging_slot *slot) {
  if (slot->is_recorded) (void)tb_cuda_event_wait(&staging->buffers->device, slot->event, NULL);
  slot->is_taken = slot->is_recorded = false;
}

void tb_staging_free(tb_staging *staging) {
  tb_buffers *buffers = staging->buffers;
  for (tb_staging_slot *slot = staging->slots; slot < staging->slots + TOMBOLA_MAX_IN_FLIGHT;
       slot++) {
    tb_staging_release(staging, slot);
    if (!slot->event_region || buffers->unshare(buffers, slot->event_region))
      tb_cuda_event_destroy(&buffers->device, slot->event);
  }
  tb_buffer_free(&buffers->device, &staging->pinned);
  tb_buffers_clear(buffers);
  tb_side_close(&staging->side);
}
