/* This folder is the wire protocol, which the server and the served SDK share. The schema is in
 * tombola/v1. request.h and response.h turn a step and its outcome into those messages and back,
 * and this file turns any message into a gRPC byte buffer and back.
 *
 * Nearly all of a request's bytes are logits and masks, called its bulk. They go around protobuf-c,
 * which would copy them once more at each end. */
#ifndef TOMBOLA_PROTO_MESSAGE_H
#define TOMBOLA_PROTO_MESSAGE_H

#include <grpc/byte_buffer.h>
#include <protobuf-c/protobuf-c.h>
#include <stdatomic.h>

#include "core/base/arena.h"
#include "core/base/pieces.h"
#include "tombola/types.h"

#define TB_MAX_MESSAGE_BYTES (1 << 30)
enum { TB_MAX_FIELDS = 256, TB_MAX_BULK_FIELDS = 4 }; /* in one type of message */

/* The value of a `bytes` field that is left empty in the message: rows without their padding. */
typedef struct tb_bulk {
  uint32_t field;
  const void *data;
  size_t rows, row_bytes, stride_bytes;
} tb_bulk;

/* Long rows are lent to gRPC, not copied. This counts the rows that gRPC may still read. */
typedef atomic_size_t tb_loans;

tombola_status tb_pack(const ProtobufCMessage *message, grpc_byte_buffer **buffer,
                       tombola_error *error);

/* The rows of `bulks` must stay unchanged until *loans is back at 0. */
tombola_status tb_pack_with_bulk(const ProtobufCMessage *message, const tb_bulk *bulks,
                                 size_t bulk_count, tb_loans *loans, grpc_byte_buffer **buffer,
                                 tombola_error *error);

/* A `bytes` field that is left where gRPC received it, and is empty in the message. */
typedef struct tb_uncopied {
  uint32_t field;
  tb_pieces pieces; /* they last as long as the buffer and the arena */
} tb_uncopied;

/* The message lives in `arena`, with `bytes` fields aligned for any type. `uncopied` is NULL, or a
 * list that ends with a field of 0. */
tombola_status tb_unpack(const ProtobufCMessageDescriptor *type, const grpc_byte_buffer *buffer,
                         tb_uncopied *uncopied, tb_arena *arena, ProtobufCMessage **message,
                         tombola_error *error);

/* Likewise from bytes that lie together, all of which it copies. */
tombola_status tb_unpack_flat(const ProtobufCMessageDescriptor *type, const uint8_t *data,
                              size_t bytes, tb_arena *arena, ProtobufCMessage **message,
                              tombola_error *error);

/* Fails with TOMBOLA_UNSUPPORTED if the message, or one inside it, has a field unknown here. */
tombola_status tb_refuse_unknown_fields(const ProtobufCMessage *message, tombola_error *error);

/* A message with no field set, or `count` of them as a repeated field holds them. NULL only when
 * memory runs out. */
void *tb_new_message(const ProtobufCMessageDescriptor *type, tb_arena *arena);
void *tb_new_messages(const ProtobufCMessageDescriptor *type, size_t count, tb_arena *arena);

#endif
