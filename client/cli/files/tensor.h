/* An array as it lies in a .npy or .safetensors file. */
#ifndef TOMBOLA_CLIENT_CLI_FILES_TENSOR_H
#define TOMBOLA_CLIENT_CLI_FILES_TENSOR_H

#include "client/cli/files/bytes.h"

enum { TB_MAX_AXES = 8 };

typedef enum tb_file_element {
  TB_ELEMENT_OTHER,
  TB_ELEMENT_F16,
  TB_ELEMENT_BF16,
  TB_ELEMENT_F32,
  TB_ELEMENT_F64
} tb_file_element;

typedef struct tb_file_tensor {
  tb_file_element element;
  char element_name[48]; /* for messages: "int64", "I32", ... */
  uint32_t integer_size; /* in bytes; 0 unless it is a .npy file of integers */
  bool is_signed;
  bool big_endian;
  bool column_major;
  uint32_t axis_count;
  uint64_t shape[TB_MAX_AXES];
  /* Lies within the file, but need not be the size that the shape calls for. */
  const uint8_t *data;
  size_t size;
} tb_file_tensor;

bool tb_is_npy(const tb_bytes *file);
tombola_status tb_npy_read(const tb_bytes *file, tb_file_tensor *tensor, tombola_error *error);

bool tb_is_safetensors(const tb_bytes *file);
/* `name` may be NULL if the file has one tensor. */
tombola_status tb_safetensors_read(const tb_bytes *file, const char *name, tb_file_tensor *tensor,
                                   tombola_error *error);

static inline uint64_t tb_little_endian(const uint8_t *bytes, size_t count) {
  uint64_t value = 0;
  while (count--) value = value << 8 | bytes[count];
  return value;
}

#endif
