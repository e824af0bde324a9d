#include "core/cuda/reach.h"

#include "core/base/dtype.h"
#include "core/base/error.h"
#include "core/cuda/views.h"

/* Rows of values. A stride of 0 is the length. */
typedef struct extent {
  const char *name;
  const void *data;
  size_t rows, length, stride, width;
} extent;

static tombola_status check_extent(const tb_device *device, extent of, tombola_error *error) {
  const size_t size = tb_rows_span(of.rows, of.length, of.stride ? of.stride : of.length, of.width);
  if (size == SIZE_MAX)
    return TB_INVALID(error, "the rows of %s span more bytes than there are addresses", of.name);
  return tb_device_locate(device, of.data, size, of.name, error);
}

static tombola_status check_logits(const tb_device *device, const char *name,
                                   const tombola_logits *logits, uint32_t columns,
                                   tombola_error *error) {
  if (logits->memory != TOMBOLA_DEVICE) return TOMBOLA_OK;
  return check_extent(device,
                      (extent){name, logits->data, logits->rows, columns, logits->stride,
                               tb_dtype_bytes(logits->dtype)},
                      error);
}

static tombola_status check_words(const tb_device *device, const char *name, const int32_t *data,
                                  size_t rows, size_t length, size_t stride, tombola_error *error) {
  if ((uintptr_t)data % sizeof *data)
    return TB_INVALID(error, "%s is device memory, so it must be aligned to 4 bytes", name);
  return check_extent(device, (extent){name, data, rows, length, stride, sizeof *data}, error);
}

tombola_status tb_cuda_check_reach(const tb_device *device, const tb_batch *batch,
                                   tombola_error *error) {
  const tombola_step *step = batch->step;
  const tombola_masks *masks = &step->masks;
  const tb_device_results *to = &batch->device;
  const uint32_t draft_columns = step->draft_vocab_size ? step->draft_vocab_size : step->vocab_size;
  TB_TRY(check_logits(device, "logits.data", &step->logits, step->vocab_size, error));
  TB_TRY(check_logits(device, "draft_logits.data", &step->draft_logits, draft_columns, error));
  if (masks->memory == TOMBOLA_DEVICE)
    TB_TRY(check_words(device, "masks.data", masks->data, masks->rows, masks->words, masks->stride,
                       error));
  if (to->tokens)
    TB_TRY(check_words(device, "device_tokens", to->tokens, step->row_count, to->token_stride, 0,
                       error));
  if (to->statuses)
    TB_TRY(check_words(device, "device_statuses", to->statuses, step->row_count, 1, 0, error));
  if (!to->token_counts) return TOMBOLA_OK;
  return check_words(device, "device_token_counts", to->token_counts, step->row_count, 1, 0, error);
}
