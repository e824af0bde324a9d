/* Making and inspecting messages of any type. */
#include "proto/message.h"

#include "core/base/error.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "bulk fields travel as they lie");

void *tb_new_message(const ProtobufCMessageDescriptor *type, tb_arena *arena) {
  void *message = tb_arena_take(arena, 1, type->sizeof_message);
  if (message) protobuf_c_message_init(type, message);
  return message;
}

void *tb_new_messages(const ProtobufCMessageDescriptor *type, size_t count, tb_arena *arena) {
  void **pointers = TB_ARENA_NEW(arena, void *, count);
  char *messages = tb_arena_take(arena, count, type->sizeof_message);
  if (!pointers || !messages) return NULL;
  for (size_t i = 0; i < count; i++) {
    pointers[i] = messages + i * type->sizeof_message;
    protobuf_c_message_init(type, pointers[i]);
  }
  return (void *)pointers;
}

/* Points *children at the messages that a field holds, and returns their number. */
static size_t children_of(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                          ProtobufCMessage *const **children) {
  const void *value = (const char *)message + field->offset;
  const void *quantifier = (const char *)message + field->quantifier_offset;
  if (field->label == PROTOBUF_C_LABEL_REPEATED) {
    *children = *(ProtobufCMessage * *const *)value;
    return *(const size_t *)quantifier;
  }
  *children = (ProtobufCMessage *const *)value;
  if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) return *(const uint32_t *)quantifier == field->id;
  return **children != NULL;
}

/* No message contains its own type, so the schema bounds the depth. */
// NOLINTNEXTLINE(misc-no-recursion)
tombola_status tb_refuse_unknown_fields(const ProtobufCMessage *message, tombola_error *error) {
  const ProtobufCMessageDescriptor *type = message->descriptor;
  if (message->n_unknown_fields)
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED, "field %u of %s is unknown to Tombola %s",
                   message->unknown_fields[0].tag, type->name, TOMBOLA_VERSION);
  for (unsigned i = 0; i < type->n_fields; i++) {
    if (type->fields[i].type != PROTOBUF_C_TYPE_MESSAGE) continue;
    ProtobufCMessage *const *children;
    const size_t count = children_of(message, &type->fields[i], &children);
    for (size_t j = 0; j < count; j++) TB_TRY(tb_refuse_unknown_fields(children[j], error));
  }
  return TOMBOLA_OK;
}
