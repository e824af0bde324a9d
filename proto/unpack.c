/* Unpacks a byte buffer into a message. gRPC delivers it in slices that may end anywhere. */
#include <string.h>

#include "core/base/error.h"
#include "proto/message.h"

typedef struct cursor {
  const grpc_slice *slice;
  size_t within; /* the slice */
  size_t left;   /* in the buffer */
} cursor;

/* Moves on by `bytes`, at most those left, and copies them to `out` unless it is NULL. */
static void advance(cursor *at, size_t bytes, uint8_t *out) {
  at->left -= bytes;
  while (bytes) {
    const size_t here = GRPC_SLICE_LENGTH(*at->slice) - at->within;
    const size_t part = bytes < here ? bytes : here;
    if (out) out = mempcpy(out, GRPC_SLICE_START_PTR(*at->slice) + at->within, part);
    bytes -= part;
    at->within += part;
    if (bytes) *at = (cursor){at->slice + 1, 0, at->left};
  }
}

static bool read_varint(cursor *at, uint64_t *value) {
  *value = 0;
  for (unsigned shift = 0; shift < 64 && at->left; shift += 7) {
    while (at->within == GRPC_SLICE_LENGTH(*at->slice)) *at = (cursor){at->slice + 1, 0, at->left};
    const uint8_t byte = GRPC_SLICE_START_PTR(*at->slice)[at->within++];
    at->left--;
    *value |= (uint64_t)(byte & 0x7f) << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

/* Reads a field up to its last *bytes bytes, which are known to be there. */
static bool read_field_header(cursor *at, uint64_t *key, uint64_t *bytes) {
  if (!read_varint(at, key) || *key > UINT32_MAX) return false;
  switch (*key & 7) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
      if (!read_varint(at, bytes)) return false;
      *bytes = 0;
      break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
      if (!read_varint(at, bytes)) return false;
      break;
    case PROTOBUF_C_WIRE_TYPE_32BIT:
      *bytes = 4;
      break;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
      *bytes = 8;
      break;
    default:
      return false;
  }
  return *bytes <= at->left;
}

/* Where the bulk fields lie, in the buffer's order. */
typedef struct layout {
  struct bulk_field {
    const ProtobufCFieldDescriptor *field;
    size_t left_at_key;
    cursor value;
    size_t bytes;
  } bulks[TB_MAX_BULK_FIELDS];
  size_t bulk_count;
  size_t other_bytes;
} layout;

static tombola_status find_bulk(const ProtobufCMessageDescriptor *type, cursor at, layout *found,
                                tombola_error *error) {
  const size_t total = at.left;
  *found = (layout){.other_bytes = total};
  while (at.left) {
    const size_t left_at_key = at.left;
    uint64_t key, bytes;
    if (!read_field_header(&at, &key, &bytes))
      return TB_INVALID(error, "malformed %s: the field at byte %zu of %zu is broken or cut short",
                        type->short_name, total - left_at_key, total);
    const ProtobufCFieldDescriptor *field =
        (key & 7) == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED
            ? protobuf_c_message_descriptor_get_field(type, (unsigned)(key >> 3))
            : NULL;
    if (field && field->type == PROTOBUF_C_TYPE_BYTES) {
      if (found->bulk_count == TB_MAX_BULK_FIELDS)
        return TB_INVALID(error, "malformed %s: a bytes field is repeated", type->short_name);
      found->bulks[found->bulk_count++] = (struct bulk_field){field, left_at_key, at, bytes};
      found->other_bytes -= left_at_key - at.left + bytes;
    }
    advance(&at, bytes, NULL);
  }
  return TOMBOLA_OK;
}

static void copy_other_fields(const layout *found, cursor at, uint8_t *out) {
  for (size_t i = 0; i < found->bulk_count; i++) {
    const size_t before = at.left - found->bulks[i].left_at_key;
    advance(&at, before, out);
    out += before;
    at = found->bulks[i].value;
    advance(&at, found->bulks[i].bytes, NULL);
  }
  advance(&at, at.left, out);
}

static bool copy_bulk(struct bulk_field bulk, tb_arena *arena, ProtobufCMessage *message) {
  uint8_t *data = tb_arena_take(arena, bulk.bytes, 1);
  if (!data) return false;
  advance(&bulk.value, bulk.bytes, data);
  const ProtobufCBinaryData value = {.len = bulk.bytes, .data = data};
  memcpy((char *)message + bulk.field->offset, &value, sizeof value);
  return true;
}

static bool list_pieces(struct bulk_field bulk, size_t most, tb_arena *arena, tb_pieces *pieces) {
  tb_piece *items = TB_ARENA_NEW(arena, tb_piece, most);
  if (!items) return false;
  *pieces = (tb_pieces){.items = items};
  const grpc_slice *slice = bulk.value.slice;
  for (size_t begin = 0, within = bulk.value.within; begin < bulk.bytes; slice++, within = 0) {
    const size_t reach = begin + GRPC_SLICE_LENGTH(*slice) - within;
    const size_t end = reach < bulk.bytes ? reach : bulk.bytes;
    if (end > begin)
      items[pieces->count++] = (tb_piece){GRPC_SLICE_START_PTR(*slice) + within, begin, end};
    begin = end;
  }
  return true;
}

/* Refuses what protobuf-c would misread: it loses fields when it merges a message that is sent in
 * parts, and it ends a string at its first zero byte. Broken bytes are left for it to find. No
 * message contains its own type, so the schema bounds the depth. */
// NOLINTNEXTLINE(misc-no-recursion)
static tombola_status check_fields(const ProtobufCMessageDescriptor *type, cursor at,
                                   tombola_error *error) {
  uint64_t seen[TB_MAX_FIELDS / 64] = {0}; /* a bit for each field */
  for (uint64_t key, bytes; at.left && read_field_header(&at, &key, &bytes);
       advance(&at, bytes, NULL)) {
    if ((key & 7) != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) continue;
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(type, (unsigned)(key >> 3));
    if (!field) continue;
    if (field->type == PROTOBUF_C_TYPE_STRING &&
        memchr(GRPC_SLICE_START_PTR(*at.slice) + at.within, 0, bytes))
      return TB_INVALID(error, "`%s` of a %s holds a zero byte", field->name, type->short_name);
    if (field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
    const size_t index = (size_t)(field - type->fields);
    const uint64_t bit = (uint64_t)1 << index % 64;
    if ((seen[index / 64] & bit) && field->label != PROTOBUF_C_LABEL_REPEATED)
      return TB_INVALID(error, "`%s` of a %s is sent in several parts; merge them before sending",
                        field->name, type->short_name);
    seen[index / 64] |= bit;
    TB_TRY(check_fields(field->descriptor, (cursor){at.slice, at.within, bytes}, error));
  }
  return TOMBOLA_OK;
}

/* Two bytes on the wire can unpack to hundreds in memory, so unpacking has a budget. */
typedef struct budget {
  tb_arena *arena;
  size_t left;
  tombola_status status;
} budget;

static size_t budget_for(size_t bytes) {
  const size_t scaled = ((size_t)128 << 20) + 16 * bytes, most = (size_t)2 * TB_MAX_MESSAGE_BYTES;
  return scaled < most ? scaled : most;
}

static void *allocate_within_budget(void *context, size_t bytes) {
  budget *allowed = context;
  if (bytes > allowed->left) {
    allowed->status = TOMBOLA_LIMIT_EXCEEDED;
    return NULL;
  }
  allowed->left -= bytes;
  void *memory = tb_arena_take(allowed->arena, bytes, 1);
  if (!memory) allowed->status = TOMBOLA_OUT_OF_MEMORY;
  return memory;
}

static void leave_to_arena(void *context, void *memory) { (void)context, (void)memory; }

tombola_status tb_unpack_flat(const ProtobufCMessageDescriptor *type, const uint8_t *data,
                              size_t bytes, tb_arena *arena, ProtobufCMessage **message,
                              tombola_error *error) {
  const grpc_slice whole = grpc_slice_from_static_buffer(data, bytes);
  TB_TRY(check_fields(type, (cursor){&whole, 0, bytes}, error));
  budget allowed = {.arena = arena, .left = budget_for(bytes)};
  ProtobufCAllocator allocator = {
      .alloc = allocate_within_budget, .free = leave_to_arena, .allocator_data = &allowed};
  *message = protobuf_c_message_unpack(type, &allocator, bytes, data);
  if (*message) return TOMBOLA_OK;
  if (allowed.status == TOMBOLA_OUT_OF_MEMORY) return TB_NO_MEMORY(error);
  if (allowed.status)
    return TB_FAIL(error, allowed.status, "a %s of %zu bytes unpacks to over the limit of %zu",
                   type->short_name, bytes, budget_for(bytes));
  return TB_INVALID(error, "malformed %s: a field does not match its type", type->short_name);
}

tombola_status tb_unpack(const ProtobufCMessageDescriptor *type, const grpc_byte_buffer *buffer,
                         tb_uncopied *uncopied, tb_arena *arena, ProtobufCMessage **message,
                         tombola_error *error) {
  const grpc_slice_buffer *slices = &buffer->data.raw.slice_buffer;
  const cursor start = {.slice = slices->slices, .left = slices->length};
  layout found;
  TB_TRY(find_bulk(type, start, &found, error));
  uint8_t *others = tb_arena_take(arena, found.other_bytes, 1);
  if (!others) return TB_NO_MEMORY(error);
  copy_other_fields(&found, start, others);
  TB_TRY(tb_unpack_flat(type, others, found.other_bytes, arena, message, error));
  for (size_t i = 0; i < found.bulk_count; i++) {
    const struct bulk_field bulk = found.bulks[i];
    tb_uncopied *own = uncopied;
    while (own && own->field && own->field != bulk.field->id) own++;
    const bool taken = own && own->field ? list_pieces(bulk, slices->count, arena, &own->pieces)
                                         : copy_bulk(bulk, arena, *message);
    if (!taken) return TB_NO_MEMORY(error);
  }
  return TOMBOLA_OK;
}
