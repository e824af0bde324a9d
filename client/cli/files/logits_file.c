#include "client/cli/files/logits_file.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/files/tensor.h"
#include "core/base/dtype.h"
#include "core/base/error.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "little-endian files are used in place");

static const struct {
  size_t size;
  tombola_dtype dtype;
} elements[] = {[TB_ELEMENT_F16] = {2, TOMBOLA_F16},
                [TB_ELEMENT_BF16] = {2, TOMBOLA_BF16},
                [TB_ELEMENT_F32] = {4, TOMBOLA_F32},
                [TB_ELEMENT_F64] = {8, TOMBOLA_F32}};

static bool is_tensor_file(const tb_bytes *bytes) {
  return tb_is_npy(bytes) || tb_is_safetensors(bytes);
}

static const char *advice_for(const tb_bytes *bytes) {
  if (tb_unwrapping_advice(bytes)) return tb_unwrapping_advice(bytes);
  if (tb_bytes_start_with(bytes, "PK\x03\x04"))
    return "it is a zip archive (.npz, or torch.save); save one array with numpy.save";
  if (tb_bytes_start_with(bytes, "\x80"))
    return "it looks like a Python pickle; save the array with numpy.save";
  return bytes->size <= 8 ? "it is too short, perhaps truncated" : "it starts as neither does";
}

static tombola_status find_tensor(const tb_bytes *bytes, const char *name, tb_file_tensor *tensor,
                                  tombola_error *error) {
  if (tb_is_safetensors(bytes)) return tb_safetensors_read(bytes, name, tensor, error);
  if (!tb_is_npy(bytes))
    return TB_INVALID(error, "not a .npy or .safetensors file: %s", advice_for(bytes));
  if (name) return TB_INVALID(error, "a .npy file has no named tensors; leave out --tensor");
  return tb_npy_read(bytes, tensor, error);
}

static tombola_status refuse_shape(const tb_file_tensor *tensor, const char *why,
                                   tombola_error *error) {
  char shape[TB_MAX_AXES * sizeof ", 18446744073709551615"] = "";
  for (size_t axis = 0, used = 0; axis < tensor->axis_count; axis++)
    used += (size_t)snprintf(shape + used, sizeof shape - used, "%s%" PRIu64, axis ? ", " : "",
                             tensor->shape[axis]);
  return TB_INVALID(error, "the shape [%s] %s", shape, why);
}

/* The last axis is the vocabulary. Of the others, all but one must have size 1. */
static tombola_status take_shape(const tb_file_tensor *tensor, tb_logits_file *file,
                                 tombola_error *error) {
  static const char wrong[] = "is neither [vocab] nor [rows, vocab]";
  if (tensor->axis_count == 0) return refuse_shape(tensor, wrong, error);
  const uint64_t vocab_size = tensor->shape[tensor->axis_count - 1];
  uint64_t rows = 1;
  for (uint32_t axis = 0; axis + 1 < tensor->axis_count; axis++) {
    if (tensor->shape[axis] == 1) continue;
    if (rows != 1) return refuse_shape(tensor, wrong, error);
    rows = tensor->shape[axis];
  }
  if (rows == 0 || vocab_size == 0) return refuse_shape(tensor, "is empty", error);
  /* As rows of one token each, a column vector would give token 0 for every logit. */
  if (rows > 1 && vocab_size == 1)
    return refuse_shape(tensor, "has one logit a row; put the vocabulary on the last axis", error);
  if (rows > UINT32_MAX) return refuse_shape(tensor, "has more than 2^32 - 1 rows", error);
  if (vocab_size > TOMBOLA_MAX_VOCAB_SIZE)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED,
                   "a vocabulary of %" PRIu64 " is past the limit of %d", vocab_size,
                   TOMBOLA_MAX_VOCAB_SIZE);
  file->logits.rows = (uint32_t)rows;
  file->vocab_size = (uint32_t)vocab_size;
  return TOMBOLA_OK;
}

static tombola_status check_size(const tb_file_tensor *tensor, const tb_logits_file *file,
                                 tombola_error *error) {
  const size_t needed = elements[tensor->element].size * file->logits.rows * file->vocab_size;
  if (tensor->size == needed) return TOMBOLA_OK;
  /* Extra bytes are rows that would be lost: a stale header, or numpy.save called twice. */
  return TB_INVALID(error, "%s: its shape and type call for %zu bytes of values, and it has %zu",
                    tensor->size < needed ? "the array is truncated" : "the array is too long",
                    needed, tensor->size);
}

static uint64_t big_endian(const uint8_t *bytes, size_t count) {
  uint64_t value = 0;
  for (size_t i = 0; i < count; i++) value = value << 8 | bytes[i];
  return value;
}

static uint64_t narrow(uint64_t bits) {
  double wide;
  memcpy(&wide, &bits, sizeof wide);
  if (isfinite(wide) && fabs(wide) > FLT_MAX) wide = copysign(FLT_MAX, wide);
  const float value = (float)wide;
  uint32_t narrow_bits;
  memcpy(&narrow_bits, &value, sizeof value);
  return narrow_bits;
}

/* Replaces the storage by a row-major, little-endian copy with no f64. */
static tombola_status convert(const tb_file_tensor *tensor, tb_logits_file *file,
                              tombola_error *error) {
  const size_t rows = file->logits.rows, columns = file->vocab_size;
  const size_t from_size = elements[tensor->element].size,
               to_size = tb_dtype_bytes(file->logits.dtype);
  tb_bytes copy = {.size = rows * columns * to_size};
  copy.data = malloc(copy.size);
  if (!copy.data) return TB_NO_MEMORY(error);
  for (size_t row = 0; row < rows; row++) {
    for (size_t column = 0; column < columns; column++) {
      const size_t to = row * columns + column;
      const size_t from = tensor->column_major ? column * rows + row : to;
      const uint8_t *value = tensor->data + from * from_size;
      uint64_t bits = (tensor->big_endian ? big_endian : tb_little_endian)(value, from_size);
      if (tensor->element == TB_ELEMENT_F64) bits = narrow(bits);
      memcpy(copy.data + to * to_size, &bits, to_size);
    }
  }
  const bool changed = tb_bytes_changed(&file->storage);
  tb_bytes_close(&file->storage);
  file->storage = copy;
  file->logits.data = copy.data;
  return changed ? TB_INVALID(error, "it changed while it was being read") : TOMBOLA_OK;
}

static tombola_status load(const char *tensor_name, tb_logits_file *file, tombola_error *error) {
  tb_file_tensor tensor;
  TB_TRY(find_tensor(&file->storage, tensor_name, &tensor, error));
  if (tensor.element == TB_ELEMENT_OTHER)
    return TB_INVALID(error, "the array holds %s; logits are f32, f16, bf16 or f64",
                      tensor.element_name);
  TB_TRY(take_shape(&tensor, file, error));
  TB_TRY(check_size(&tensor, file, error));
  file->logits.dtype = elements[tensor.element].dtype;
  file->logits.data = tensor.data;
  const bool transposed = tensor.column_major && file->logits.rows > 1;
  if (!transposed && !tensor.big_endian && tensor.element != TB_ELEMENT_F64) return TOMBOLA_OK;
  return convert(&tensor, file, error);
}

tombola_status tb_logits_file_open(const char *path, const char *tensor_name, tb_logits_file *file,
                                   tombola_error *error) {
  *file = (tb_logits_file){0};
  TB_TRY(tb_bytes_map(path, is_tensor_file, &file->storage, error));
  const tombola_status status = load(tensor_name, file, error);
  if (status) tb_logits_file_close(file);
  return status;
}

void tb_logits_file_close(tb_logits_file *file) {
  tb_bytes_close(&file->storage);
  *file = (tb_logits_file){0};
}

size_t tb_logits_file_row_bytes(const tb_logits_file *file) {
  return file->vocab_size * tb_dtype_bytes(file->logits.dtype);
}

tombola_logits tb_logits_file_rows(const tb_logits_file *file, uint32_t first, uint32_t count) {
  const uint8_t *data = file->logits.data;
  return (tombola_logits){.data = data + first * tb_logits_file_row_bytes(file),
                          .dtype = file->logits.dtype,
                          .rows = count};
}
