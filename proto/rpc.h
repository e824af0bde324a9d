/* What both ends tell gRPC, and each other, before any message. */
#ifndef TOMBOLA_PROTO_RPC_H
#define TOMBOLA_PROTO_RPC_H

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
/* Newer releases of gRPC declare credentials here instead. */
#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif
/* Debian 12's gRPC has no limit on connections, and ignores an argument that it does not know. */
#ifndef GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS
#define GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS "grpc.max_allowed_incoming_connections"
#endif

#include "tombola/types.h"

#define TB_SERVICE "tombola.v1.TombolaService"
#define TB_SAMPLE_METHOD "/" TB_SERVICE "/Sample"
#define TB_DECODE_METHOD "/" TB_SERVICE "/Decode"
#define TB_PUT_TRIE_METHOD "/" TB_SERVICE "/PutTrie"
#define TB_LIST_TRIES_METHOD "/" TB_SERVICE "/ListTries"
#define TB_DROP_TRIE_METHOD "/" TB_SERVICE "/DropTrie"
#define TB_TRANSITION_METHOD "/" TB_SERVICE "/Transition"
#define TB_DRAW_VERSION_HEADER "tombola-draw-version"
/* A server states its --max-message, in bytes, at the start of each Decode stream. */
#define TB_MAX_MESSAGE_HEADER "tombola-max-message"
enum { TB_LEAST_MAX_MESSAGE = 1 << 10 };

extern const grpc_channel_args tb_client_arguments, tb_server_arguments;

#define TB_INTEGER_ARGUMENT(name, number) \
  {.type = GRPC_ARG_INTEGER, .key = (name), .value.integer = (number)}

/* `own`, and those of `usual` that it does not replace. The result points into `buffer`. */
typedef grpc_arg tb_argument_buffer[24];
grpc_channel_args tb_arguments_with(const grpc_channel_args *usual, const grpc_arg *own,
                                    size_t own_count, tb_argument_buffer buffer);

grpc_metadata tb_draw_version_header(void);

/* Fails with TOMBOLA_UNSUPPORTED if the headers of `peer` ("client" or "server") name another draw
 * version. *stated tells whether they name one at all. */
tombola_status tb_check_draw_version(const grpc_metadata_array *headers, const char *peer,
                                     bool *stated, tombola_error *error);

/* A slice as the arguments of "%.*s". */
#define TB_SLICE_TEXT(slice) \
  (int)GRPC_SLICE_LENGTH(slice), (const char *)GRPC_SLICE_START_PTR(slice)

gpr_timespec tb_deadline_in(uint32_t milliseconds);
/* 0 once it has passed. */
uint32_t tb_ms_until(gpr_timespec deadline);

#endif
