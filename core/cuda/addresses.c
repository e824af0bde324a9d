#include "core/cuda/addresses.h"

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
  if (of.stride && of.stride < of.length)
    return TB_INVALID(error, "%s: a stride of %zu is less than a row of %zu", of.name, of.stride,
                      of.length);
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

/* Only logits may lie at any address. */
static tombola_status check_aligned(const tb_device *device, extent of, tombola_error *error) {
  if (!of.data) return TOMBOLA_OK;
  if ((uintptr_t)of.data % of.width)
    return TB_INVALID(error, "%s is device memory, so it must be aligned to %zu bytes", of.name,
                      of.width);
  return check_extent(device, of, error);
}

enum { TOKENS, STATUSES, TOKEN_COUNTS, LOGPROBS, RANKS, TOP_TOKENS, TOP_LOGPROBS, RESULTS };

static void list_results(const tb_batch *batch, extent list[RESULTS]) {
  const tb_device_results *to = &batch->device;
  const size_t rows = batch->step->row_count, slots = rows * to->token_stride;
  const size_t token = to->are_int64 ? sizeof(int64_t) : sizeof(int32_t);
  list[TOKENS] = (extent){to->are_int64 ? "device_tokens64" : "device_tokens",
                          to->tokens,
                          rows,
                          to->token_stride,
                          to->token_row_stride,
                          token};
  list[STATUSES] = (extent){"device_statuses", to->statuses, rows, 1, 0, sizeof(int32_t)};
  list[TOKEN_COUNTS] =
      (extent){"device_token_counts", to->token_counts, rows, 1, 0, sizeof(int32_t)};
  list[LOGPROBS] = (extent){"device_logprobs", to->logprobs, slots, 1, 0, sizeof(float)};
  list[RANKS] = (extent){"device_ranks", to->ranks, slots, 1, 0, sizeof(int32_t)};
  list[TOP_TOKENS] = (extent){to->are_int64 ? "device_top_tokens64" : "device_top_tokens",
                              to->top_tokens,
                              slots,
                              to->top_stride,
                              0,
                              token};
  list[TOP_LOGPROBS] =
      (extent){"device_top_logprobs", to->top_logprobs, slots, to->top_stride, 0, sizeof(float)};
}

static tombola_status check_drafts(const tb_device *device, const tombola_device_drafts *drafts,
                                   size_t rows, tombola_error *error) {
  const extent list[] = {{"device_drafts.tokens", drafts->tokens, rows, drafts->width,
                          drafts->stride, sizeof(int32_t)},
                         {"device_drafts.tokens64", drafts->tokens64, rows, drafts->width,
                          drafts->stride, sizeof(int64_t)},
                         {"device_drafts.counts", drafts->counts, rows, 1, 0, sizeof(int32_t)}};
  for (size_t i = 0; i < sizeof list / sizeof *list; i++)
    TB_TRY(check_aligned(device, list[i], error));
  return TOMBOLA_OK;
}

static tombola_status check_inputs(const tb_device *device, const tombola_step *step,
                                   tombola_error *error) {
  const tombola_masks *masks = &step->masks;
  const uint32_t draft_columns = step->draft_vocab_size ? step->draft_vocab_size : step->vocab_size;
  TB_TRY(check_logits(device, "logits.data", &step->logits, step->vocab_size, error));
  TB_TRY(check_logits(device, "draft_logits.data", &step->draft_logits, draft_columns, error));
  TB_TRY(check_drafts(device, &step->device_drafts, step->row_count, error));
  if (masks->memory != TOMBOLA_DEVICE) return TOMBOLA_OK;
  return check_aligned(device,
                       (extent){"masks.data", masks->data, masks->rows, masks->words, masks->stride,
                                sizeof *masks->data},
                       error);
}

tombola_status tb_cuda_check_addresses(const tb_device *device, const tb_batch *batch,
                                       tombola_error *error) {
  TB_TRY(check_inputs(device, batch->step, error));
  extent list[RESULTS];
  list_results(batch, list);
  for (size_t i = 0; i < RESULTS; i++) TB_TRY(check_aligned(device, list[i], error));
  return TOMBOLA_OK;
}

tb_device_results tb_cuda_usable_results(const tb_device *device, const tb_batch *batch) {
  extent list[RESULTS];
  list_results(batch, list);
  tb_device_results good = batch->device;
  if (check_aligned(device, list[TOKENS], NULL)) good.tokens = NULL;
  if (check_aligned(device, list[STATUSES], NULL)) good.statuses = NULL;
  if (check_aligned(device, list[TOKEN_COUNTS], NULL)) good.token_counts = NULL;
  if (check_aligned(device, list[LOGPROBS], NULL)) good.logprobs = NULL;
  if (check_aligned(device, list[RANKS], NULL)) good.ranks = NULL;
  if (check_aligned(device, list[TOP_TOKENS], NULL)) good.top_tokens = NULL;
  if (check_aligned(device, list[TOP_LOGPROBS], NULL)) good.top_logprobs = NULL;
  return good;
}
