/* gRPC's standard reflection service, through which tools such as grpcurl learn the schema. The
 * descriptors are parsed again for each request, since a client makes only a few. */
#include <string.h>

#include "core/base/error.h"
#include "proto/message.h"
#include "server/methods.h"
#include "server/schema/descriptors.h"
#include "server/schema/outline.pb-c.h"
#include "server/schema/reflection.pb-c.h"

#define TYPE(name) Grpc__Reflection__V1__##name
#define NEW(name, arena) tb_new_message(&grpc__reflection__v1__##name##__descriptor, arena)
#define ASKS(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_REQUEST__MESSAGE_REQUEST_##name
#define GIVES(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__MESSAGE_RESPONSE_##name
typedef TYPE(ServerReflectionRequest) query;
typedef TYPE(ServerReflectionResponse) response;

typedef struct schema {
  size_t count;
  ProtobufCBinaryData *descriptors;
  Outline__File **files;
} schema;

static tombola_status read_schema(tb_arena *arena, schema *all, tombola_error *error) {
  ProtobufCMessage *message;
  TB_TRY(tb_unpack_flat(&outline__files__descriptor, tb_descriptors, tb_descriptor_bytes, arena,
                        &message, error));
  const Outline__Files *set = (Outline__Files *)message;
  *all = (schema){set->n_files, set->files, TB_ARENA_NEW(arena, Outline__File *, set->n_files)};
  if (!all->files) return TB_NO_MEMORY(error);
  for (size_t i = 0; i < all->count; i++) {
    TB_TRY(tb_unpack_flat(&outline__file__descriptor, set->files[i].data, set->files[i].len, arena,
                          &message, error));
    all->files[i] = (Outline__File *)message;
  }
  return TOMBOLA_OK;
}

/* What follows `scope` in a dotted name; NULL if the name is neither it nor inside it. */
static const char *after(const char *scope, const char *name) {
  const size_t length = strlen(scope);
  if (strncmp(name, scope, length) != 0) return NULL;
  if (!name[length]) return "";
  return name[length] == '.' ? name + length + 1 : NULL;
}

static bool is_among(const char *name, Outline__Symbol *const *symbols, size_t count) {
  while (count--)
    if (after(symbols[count]->name, name)) return true;
  return false;
}

static bool defines(const Outline__File *file, const char *symbol) {
  const char *name = after(file->package, symbol);
  return name && (is_among(name, file->messages, file->n_messages) ||
                  is_among(name, file->enums, file->n_enums) ||
                  is_among(name, file->services, file->n_services));
}

static bool is_asked_for(const Outline__File *file, const query *asked) {
  switch (asked->message_request_case) {
    case ASKS(FILE_BY_FILENAME):
      return strcmp(file->name, asked->file_by_filename) == 0;
    case ASKS(FILE_CONTAINING_SYMBOL):
      return defines(file, asked->file_containing_symbol);
    case ASKS(ALL_EXTENSION_NUMBERS_OF_TYPE):
      return defines(file, asked->all_extension_numbers_of_type);
    default:
      return false;
  }
}

/* Each of these fills in the response, and returns false if memory runs out. */

static bool give_services(const schema *all, tb_arena *arena, response *out) {
  size_t count = 0;
  for (size_t i = 0; i < all->count; i++) count += all->files[i]->n_services;
  TYPE(ListServiceResponse) *list = NEW(list_service_response, arena);
  if (!list) return false;
  list->service =
      tb_new_messages(&grpc__reflection__v1__service_response__descriptor, count, arena);
  if (!list->service) return false;
  for (size_t i = 0; i < all->count; i++) {
    const Outline__File *file = all->files[i];
    for (size_t j = 0; j < file->n_services; j++) {
      const size_t size = strlen(file->package) + sizeof "." + strlen(file->services[j]->name);
      char *name = TB_ARENA_NEW(arena, char, size);
      if (!name) return false;
      (void)snprintf(name, size, "%s.%s", file->package, file->services[j]->name);
      list->service[list->n_service++]->name = name;
    }
  }
  out->message_response_case = GIVES(LIST_SERVICES_RESPONSE);
  out->list_services_response = list;
  return true;
}

/* With the files that it may import: those before it in its package, as protoc orders them. */
static bool give_file(const schema *all, size_t index, tb_arena *arena, response *out) {
  TYPE(FileDescriptorResponse) *found = NEW(file_descriptor_response, arena);
  ProtobufCBinaryData *files = TB_ARENA_NEW(arena, ProtobufCBinaryData, index + 1);
  if (!found || !files) return false;
  found->file_descriptor_proto = files;
  for (size_t i = index + 1; i--;)
    if (strcmp(all->files[i]->package, all->files[index]->package) == 0)
      files[found->n_file_descriptor_proto++] = all->descriptors[i];
  out->message_response_case = GIVES(FILE_DESCRIPTOR_RESPONSE);
  out->file_descriptor_response = found;
  return true;
}

static bool give_no_extensions(char *type, tb_arena *arena, response *out) {
  TYPE(ExtensionNumberResponse) *none = NEW(extension_number_response, arena);
  if (!none) return false;
  none->base_type_name = type;
  out->message_response_case = GIVES(ALL_EXTENSION_NUMBERS_RESPONSE);
  out->all_extension_numbers_response = none;
  return true;
}

static bool give_not_found(tb_arena *arena, response *out) {
  TYPE(ErrorResponse) *failure = NEW(error_response, arena);
  if (!failure) return false;
  failure->error_code = GRPC_STATUS_NOT_FOUND;
  failure->error_message = "there is no such file or symbol";
  out->message_response_case = GIVES(ERROR_RESPONSE);
  out->error_response = failure;
  return true;
}

static bool give(const schema *all, const query *asked, tb_arena *arena, response *out) {
  if (asked->message_request_case == ASKS(LIST_SERVICES)) return give_services(all, arena, out);
  for (size_t i = 0; i < all->count; i++)
    if (is_asked_for(all->files[i], asked))
      return asked->message_request_case == ASKS(ALL_EXTENSION_NUMBERS_OF_TYPE)
                 ? give_no_extensions(asked->all_extension_numbers_of_type, arena, out)
                 : give_file(all, i, arena, out);
  return give_not_found(arena, out);
}

tombola_status tb_reflect(tb_workspace *workspace, tb_stream_state *stream, tombola_error *error) {
  tb_arena *arena = &workspace->arena;
  ProtobufCMessage *asked;
  TB_TRY(tb_unpack(&grpc__reflection__v1__server_reflection_request__descriptor, stream->request,
                   NULL, arena, &asked, error));
  schema all;
  TB_TRY(read_schema(arena, &all, error));
  response out = GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__INIT;
  out.original_request = (query *)asked;
  out.valid_host = out.original_request->host;
  if (!give(&all, out.original_request, arena, &out)) return TB_NO_MEMORY(error);
  return tb_pack(&out.base, &stream->reply, error);
}
