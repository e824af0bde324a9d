/* Byte buffers for tests that use no socket. */
#ifndef TOMBOLA_TESTS_PROTO_WIRE_H
#define TOMBOLA_TESTS_PROTO_WIRE_H

#include "proto/message.h"
#include "tests/support/testing.h"

typedef struct tb_wire_bytes {
  uint8_t *data;
  size_t count;
} tb_wire_bytes;

/* Destroys `buffer`. The caller frees the bytes. */
tb_wire_bytes tb_flatten(grpc_byte_buffer *buffer);

/* Each slice has an allocation of its own, so that AddressSanitizer sees a read past it. */
grpc_byte_buffer *tb_slice_up(tb_wire_bytes bytes, size_t slice_bytes);

grpc_byte_buffer *tb_packed(const void *message);

#endif
