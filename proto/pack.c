/* Packs a message and its bulk into a byte buffer. */
#include <grpc/slice.h>
#include <string.h>

#include "core/base/error.h"
#include "proto/message.h"

/* Shorter rows are cheaper to copy than to track and to hand to the kernel one by one. */
enum { SHORTEST_LENT_ROW = 4096 };
enum { LONGEST_FIELD_HEADER = 10 };

static size_t put_varint(uint8_t *out, size_t value) {
  size_t length = 0;
  for (; value >= 0x80; value >>= 7) out[length++] = (uint8_t)(value | 0x80);
  out[length++] = (uint8_t)value;
  return length;
}

static size_t put_field_header(uint8_t *out, const tb_bulk *bulk) {
  const size_t key = put_varint(out, bulk->field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
  return key + put_varint(out + key, bulk->rows * bulk->row_bytes);
}

/* Rows with no padding between them are one long row. */
static tb_bulk joined(tb_bulk bulk) {
  if (bulk.stride_bytes != bulk.row_bytes) return bulk;
  return (tb_bulk){bulk.field, bulk.data, 1, bulk.rows * bulk.row_bytes, 0};
}

static void end_loan(void *context) {
  tb_loans *loans = context;
  /* ThreadSanitizer cannot see how gRPC passed the slice to this thread. A load shows it. */
  (void)atomic_load(loans);
  atomic_fetch_sub(loans, 1);
}

static void add_bulk(grpc_slice_buffer *slices, tb_bulk bulk, tb_loans *loans) {
  uint8_t header[LONGEST_FIELD_HEADER];
  const size_t header_bytes = put_field_header(header, &bulk);
  const bool lend = bulk.row_bytes >= SHORTEST_LENT_ROW;
  grpc_slice own = grpc_slice_malloc(header_bytes + (lend ? 0 : bulk.rows * bulk.row_bytes));
  uint8_t *out = mempcpy(GRPC_SLICE_START_PTR(own), header, header_bytes);
  char *rows = (char *)bulk.data; /* gRPC only reads a slice that it sends */
  for (size_t i = 0; !lend && i < bulk.rows; i++)
    out = mempcpy(out, rows + i * bulk.stride_bytes, bulk.row_bytes);
  grpc_slice_buffer_add(slices, own);
  if (!lend) return;
  atomic_fetch_add(loans, bulk.rows);
  for (size_t i = 0; i < bulk.rows; i++)
    grpc_slice_buffer_add(slices, grpc_slice_new_with_user_data(rows + i * bulk.stride_bytes,
                                                                bulk.row_bytes, end_loan, loans));
}

tombola_status tb_pack_with_bulk(const ProtobufCMessage *message, const tb_bulk *bulks,
                                 size_t bulk_count, tb_loans *loans, grpc_byte_buffer **buffer,
                                 tombola_error *error) {
  const size_t head_bytes = protobuf_c_message_get_packed_size(message);
  size_t bytes = head_bytes;
  for (size_t i = 0; i < bulk_count; i++)
    bytes += LONGEST_FIELD_HEADER + bulks[i].rows * bulks[i].row_bytes;
  if (bytes > TB_MAX_MESSAGE_BYTES)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "a %s of %zu bytes is over the limit of %d",
                   message->descriptor->short_name, bytes, TB_MAX_MESSAGE_BYTES);

  grpc_slice head = grpc_slice_malloc(head_bytes);
  protobuf_c_message_pack(message, GRPC_SLICE_START_PTR(head));
  *buffer = grpc_raw_byte_buffer_create(NULL, 0);
  grpc_slice_buffer *slices = &(*buffer)->data.raw.slice_buffer;
  grpc_slice_buffer_add(slices, head);
  for (size_t i = 0; i < bulk_count; i++)
    if (bulks[i].rows && bulks[i].row_bytes) add_bulk(slices, joined(bulks[i]), loans);
  return TOMBOLA_OK;
}

tombola_status tb_pack(const ProtobufCMessage *message, grpc_byte_buffer **buffer,
                       tombola_error *error) {
  return tb_pack_with_bulk(message, NULL, 0, NULL, buffer, error);
}
