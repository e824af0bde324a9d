#include "tests/proto/wire.h"

#include <grpc/slice.h>
#include <stdlib.h>

tb_wire_bytes tb_flatten(grpc_byte_buffer *buffer) {
  const grpc_slice_buffer *slices = &buffer->data.raw.slice_buffer;
  const tb_wire_bytes bytes = {malloc(slices->length + 1), slices->length};
  uint8_t *next = bytes.data;
  for (const grpc_slice *at = slices->slices; at < slices->slices + slices->count; at++)
    next = mempcpy(next, GRPC_SLICE_START_PTR(*at), GRPC_SLICE_LENGTH(*at));
  grpc_byte_buffer_destroy(buffer);
  return bytes;
}

grpc_byte_buffer *tb_slice_up(tb_wire_bytes bytes, size_t slice_bytes) {
  grpc_byte_buffer *buffer = grpc_raw_byte_buffer_create(NULL, 0);
  for (size_t at = 0; at < bytes.count; at += slice_bytes) {
    const size_t length = bytes.count - at < slice_bytes ? bytes.count - at : slice_bytes;
    void *copy = memcpy(malloc(length), bytes.data + at, length);
    grpc_slice_buffer_add(&buffer->data.raw.slice_buffer, grpc_slice_new(copy, length, free));
  }
  return buffer;
}

grpc_byte_buffer *tb_packed(const void *message) {
  grpc_byte_buffer *buffer;
  assert_int_equal(tb_pack(message, &buffer, NULL), TOMBOLA_OK);
  return buffer;
}
