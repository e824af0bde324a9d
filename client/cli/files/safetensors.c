/* The safetensors format: a header's length, a JSON header that places each tensor, the values. */
#include <ctype.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "client/cli/files/tensor.h"
#include "core/base/error.h"

enum { HEADER_AT = 8, MAX_HEADER_SIZE = 100000000 /* the format's own limit */ };

bool tb_is_safetensors(const tb_bytes *file) {
  return file->size > HEADER_AT && tb_little_endian(file->data, HEADER_AT) <= MAX_HEADER_SIZE &&
         (file->data[HEADER_AT] == '{' || isspace(file->data[HEADER_AT]));
}

static void list_names(json_t *header, char *list, size_t size) {
  size_t used = 0;
  for (void *at = json_object_iter(header); at && used < size;
       at = json_object_iter_next(header, at))
    used += (size_t)snprintf(list + used, size - used, "%s%s", used ? ", " : "",
                             json_object_iter_key(at));
  if (used >= size) memcpy(list + size - sizeof "...", "...", sizeof "...");
}

static tombola_status choose(json_t *header, const char *name, json_t **entry,
                             tombola_error *error) {
  json_object_del(header, "__metadata__");
  const size_t count = json_object_size(header);
  if (count == 0) return TB_INVALID(error, "the file holds no tensor");
  *entry = name ? json_object_get(header, name) : json_object_iter_value(json_object_iter(header));
  if (name ? *entry != NULL : count == 1) return TOMBOLA_OK;
  char names[160];
  list_names(header, names, sizeof names);
  if (name) return TB_INVALID(error, "no tensor is named '%s'; the file has: %s", name, names);
  return TB_INVALID(error, "the file has %zu tensors; choose one with --tensor: %s", count, names);
}

static void set_element(const char *dtype, tb_file_tensor *tensor) {
  static const char *const dtypes[] = {[TB_ELEMENT_F16] = "F16",
                                       [TB_ELEMENT_BF16] = "BF16",
                                       [TB_ELEMENT_F32] = "F32",
                                       [TB_ELEMENT_F64] = "F64"};
  for (tb_file_element element = TB_ELEMENT_F16; element <= TB_ELEMENT_F64; element++) {
    if (!strcmp(dtype, dtypes[element])) tensor->element = element;
  }
  (void)snprintf(tensor->element_name, sizeof tensor->element_name,
                 *dtype == 'I' || *dtype == 'U' ? "integers (%s)" : "values of type '%s'", dtype);
}

static bool set_shape(const json_t *shape, tb_file_tensor *tensor) {
  if (!json_is_array(shape) || json_array_size(shape) > TB_MAX_AXES) return false;
  tensor->axis_count = (uint32_t)json_array_size(shape);
  for (uint32_t axis = 0; axis < tensor->axis_count; axis++) {
    const json_t *size = json_array_get(shape, axis);
    if (!json_is_integer(size) || json_integer_value(size) < 0) return false;
    tensor->shape[axis] = (uint64_t)json_integer_value(size);
  }
  return true;
}

/* Narrows the tensor's data, which starts as all that follows the header, to the entry's. */
static tombola_status describe(json_t *entry, tb_file_tensor *tensor, tombola_error *error) {
  const char *dtype = NULL;
  json_t *shape = NULL;
  json_int_t begin = 0, end = 0;
  json_error_t why;
  if (json_unpack_ex(entry, &why, 0, "{s:s, s:o, s:[II!]}", "dtype", &dtype, "shape", &shape,
                     "data_offsets", &begin, &end)) {
    return TB_INVALID(error, "the tensor's header entry is malformed: %s", why.text);
  }
  if (!set_shape(shape, tensor))
    return TB_INVALID(error, "the tensor's shape is not a list of up to %d sizes", TB_MAX_AXES);
  if (begin < 0 || end < begin) return TB_INVALID(error, "the tensor's data_offsets are no range");
  if ((uint64_t)end > tensor->size)
    return TB_INVALID(error, "the file is truncated: the tensor ends %zu bytes past its end",
                      (size_t)end - tensor->size);
  set_element(dtype, tensor);
  tensor->data += begin;
  tensor->size = (size_t)(end - begin);
  return TOMBOLA_OK;
}

tombola_status tb_safetensors_read(const tb_bytes *file, const char *name, tb_file_tensor *tensor,
                                   tombola_error *error) {
  const size_t length = tb_little_endian(file->data, HEADER_AT);
  if (length > file->size - HEADER_AT)
    return TB_INVALID(error, "the file is truncated: it ends inside its .safetensors header");
  json_error_t why;
  json_t *header = json_loadb((const char *)file->data + HEADER_AT, length,
                              JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &why);
  if (!header) return TB_INVALID(error, "the .safetensors header is not JSON: %s", why.text);
  *tensor = (tb_file_tensor){.data = file->data + HEADER_AT + length,
                             .size = file->size - HEADER_AT - length};
  json_t *entry = NULL;
  tombola_status status = choose(header, name, &entry, error);
  if (!status) status = describe(entry, tensor, error);
  json_decref(header);
  return status;
}
