/* A catalog in a .npy file: integers, shaped [items, length]. */
#include <inttypes.h>

#include "client/cli/catalog/reader.h"
#include "client/cli/files/tensor.h"
#include "core/base/error.h"

static int64_t value_at(const tb_file_tensor *array, uint64_t row, uint64_t column) {
  const uint64_t index =
      array->column_major ? column * array->shape[0] + row : row * array->shape[1] + column;
  const uint32_t spare_bits = 64 - 8 * array->integer_size;
  const uint64_t bytes =
      tb_little_endian(array->data + index * array->integer_size, array->integer_size);
  const uint64_t high = array->big_endian ? __builtin_bswap64(bytes) : bytes << spare_bits;
  if (array->is_signed) return (int64_t)high >> spare_bits;
  return high >> spare_bits > INT64_MAX ? INT64_MAX : (int64_t)(high >> spare_bits);
}

static tombola_status check_array(const tb_file_tensor *array, tombola_error *error) {
  if (!array->integer_size)
    return TB_INVALID(error, "it holds %s; save integers, with astype('int32')",
                      array->element_name);
  if (array->axis_count != 2)
    return TB_INVALID(error, "its shape must be [items, length], not of %" PRIu32 " axes",
                      array->axis_count);
  if (array->shape[0] > TOMBOLA_MAX_ITEMS || !array->shape[1] ||
      array->shape[1] > TOMBOLA_MAX_ITEM_LENGTH)
    return TB_INVALID(error, "it must have at most %d rows, of 1 to %d tokens", TOMBOLA_MAX_ITEMS,
                      TOMBOLA_MAX_ITEM_LENGTH);
  const uint64_t size = array->shape[0] * array->shape[1] * array->integer_size;
  if (size == array->size) return TOMBOLA_OK;
  return TB_INVALID(error, "the file is %s: its shape needs %" PRIu64 " bytes of values, not %zu",
                    size > array->size ? "truncated" : "too long", size, array->size);
}

static bool is_usable_in_place(const tb_file_tensor *array) {
  if (array->integer_size != sizeof(int32_t) || array->big_endian || array->column_major ||
      (uintptr_t)array->data % sizeof(int32_t))
    return false;
  const uint32_t *tokens = (const uint32_t *)array->data;
  uint32_t bits = 0;
  for (size_t i = 0; i < array->size / sizeof *tokens; i++) bits |= tokens[i];
  return bits < TOMBOLA_MAX_VOCAB_SIZE;
}

tombola_status tb_read_array(tb_reader *reader, tombola_error *error) {
  const tb_catalog_options *options = reader->options;
  if (options->tokens || options->id || options->skip || options->header || options->delimiter)
    return TB_INVALID(error,
                      "a .npy file has only tokens, so no flag for lines or columns applies");
  tb_file_tensor array;
  TB_TRY(tb_npy_read(&reader->catalog->bytes, &array, error));
  TB_TRY(check_array(&array, error));
  if (!options->has_pad_token && is_usable_in_place(&array)) {
    tombola_trie_source *source = &reader->catalog->source;
    source->count = array.shape[0];
    source->length = (uint32_t)array.shape[1];
    source->tokens = (const int32_t *)array.data;
    return TOMBOLA_OK;
  }
  for (uint64_t row = 0; row < array.shape[0]; row++) {
    tb_note_progress(reader, row, array.shape[0]);
    tombola_status status = TOMBOLA_OK;
    for (uint64_t column = 0; column < array.shape[1] && !status; column++)
      status = tb_add_token(reader, value_at(&array, row, column), error);
    if (!status) status = tb_end_item(reader, (tb_span){0}, error);
    if (status) return tb_locate(status, error, "row %" PRIu64, row);
  }
  return TOMBOLA_OK;
}
