/* The drafts that a step reads on the GPU, and the results that it writes there. Each is used in
 * place, so one of the wrong type or layout is refused and never converted. */
#include "client/python/native/step_parts.h"

typedef enum element { TOKEN, INT32, FLOAT32 } element;

static const char *const element_names[] = {"int32 or int64", "int32", "float32"};

static bool holds(const tb_tensor *tensor, element type) {
  return tensor->device != TB_HOST && tensor->code == (type == FLOAT32 ? kDLFloat : kDLInt) &&
         (tensor->item_size == 4 || (type == TOKEN && tensor->item_size == 8));
}

static bool is_packed_with(const tb_tensor *tensor, size_t count) {
  return tb_tensor_is_packed(tensor) && tb_tensor_rows(tensor) * tb_tensor_width(tensor) >= count;
}

/* ---- Drafts ---- */

bool tb_read_device_drafts(tb_python_step *self, const tb_parts *parts) {
  if (!parts->device_drafts)
    return (!parts->device_draft_counts && !parts->draft_limits) ||
           TB_REFUSE("device_draft_counts and draft_limits need device_drafts");
  const uint32_t rows = self->step.row_count;
  const tb_tensor *tokens = tb_step_borrow(self, parts->device_drafts, "device_drafts");
  TB_NEED(tokens);
  const size_t width = tb_tensor_width(tokens);
  size_t stride = 0;
  if (!holds(tokens, TOKEN) || tokens->axes != 2 || tb_tensor_rows(tokens) < rows ||
      (width && !tb_tensor_has_rows(tokens, &stride)))
    return TB_REFUSE(
        "device_drafts must be a CUDA matrix of int32 or int64, with %u contiguous rows", rows);
  /* The first draft step of a round reads a matrix of no columns, which may have no memory. */
  if (!width || !rows) return true;
  tombola_device_drafts *drafts = &self->step.device_drafts;
  *drafts = (tombola_device_drafts){.width = width < UINT32_MAX ? (uint32_t)width : UINT32_MAX,
                                    .stride = stride};
  if (tokens->item_size == sizeof(int64_t))
    drafts->tokens64 = (const int64_t *)tokens->data;
  else
    drafts->tokens = (const int32_t *)tokens->data;
  if (!parts->device_draft_counts) return true;
  const tb_tensor *counts = tb_step_borrow(self, parts->device_draft_counts, "device_draft_counts");
  TB_NEED(counts);
  drafts->counts = (const int32_t *)counts->data;
  return (holds(counts, INT32) && is_packed_with(counts, rows)) ||
         TB_REFUSE("device_draft_counts must be a contiguous CUDA tensor of %u int32", rows);
}

/* ---- Results ---- */

typedef enum extent { ROWS, SLOTS, TOPS } extent;

/* A field of tombola_results, and the one that takes its place for int64. */
#define RESULT(name, wide_name, type, length) \
  {#name,                                     \
   offsetof(tb_parts, name),                  \
   offsetof(tombola_results, name),           \
   offsetof(tombola_results, wide_name),      \
   type,                                      \
   length}
static const struct result {
  const char *name;
  size_t part, field, wide_field;
  element type;
  extent length;
} table[] = {
    RESULT(device_tokens, device_tokens64, TOKEN, SLOTS),
    RESULT(device_statuses, device_statuses, INT32, ROWS),
    RESULT(device_token_counts, device_token_counts, INT32, ROWS),
    RESULT(device_logprobs, device_logprobs, FLOAT32, SLOTS),
    RESULT(device_ranks, device_ranks, INT32, SLOTS),
    RESULT(device_top_tokens, device_top_tokens64, TOKEN, TOPS),
    RESULT(device_top_logprobs, device_top_logprobs, FLOAT32, TOPS),
};

/* Whether the tensor is `width` columns of a wider matrix. One column may have lost its axis. */
static bool is_columns(const tb_tensor *tensor, size_t rows, size_t width, size_t *stride) {
  tb_tensor matrix = *tensor;
  if (tensor->axes == 1) {
    const int64_t count = tensor->shape[2], apart = tensor->strides[2];
    matrix = (tb_tensor){.item_size = tensor->item_size,
                         .shape = {1, count, 1},
                         .strides = {count * apart, apart, (int64_t)tensor->item_size}};
  }
  return tb_tensor_rows(&matrix) >= rows && tb_tensor_width(&matrix) == width &&
         tb_tensor_has_rows(&matrix, stride);
}

static bool lend(tb_python_step *self, const struct result *which, const tb_tensor *tensor) {
  tombola_results *results = &self->owned.results;
  const size_t rows = self->step.row_count,
               width = results->token_stride ? results->token_stride : 1;
  const size_t counts[] = {
      [ROWS] = rows, [SLOTS] = rows * width, [TOPS] = rows * width * results->top_stride};
  const bool may_be_columns = which->field == offsetof(tombola_results, device_tokens);
  const bool fits =
      is_packed_with(tensor, counts[which->length]) ||
      (may_be_columns && is_columns(tensor, rows, width, &results->device_token_row_stride));
  if (!holds(tensor, which->type) || tensor->read_only || !fits)
    return TB_REFUSE("%s must be a writable, contiguous CUDA tensor of %zu %s%s", which->name,
                     counts[which->length], element_names[which->type],
                     may_be_columns ? ", or token_stride columns of a matrix" : "");
  const size_t field = tensor->item_size == sizeof(int64_t) ? which->wide_field : which->field;
  memcpy((char *)results + field, (const void *)&tensor->data, sizeof tensor->data);
  return true;
}

bool tb_read_device_results(tb_python_step *self, const tb_parts *parts) {
  bool has_top_stride = parts->top_stride;
  for (const struct result *which = table; which < table + sizeof table / sizeof *table; which++) {
    PyObject *value = *(PyObject *const *)((const char *)parts + which->part);
    if (!value) continue;
    const tb_tensor *tensor = tb_step_borrow(self, value, which->name);
    TB_NEED(tensor);
    if (which->length == TOPS && !has_top_stride)
      self->owned.results.top_stride = (uint32_t)tb_tensor_width(tensor);
    has_top_stride |= which->length == TOPS;
    TB_NEED(lend(self, which, tensor));
  }
  return true;
}
