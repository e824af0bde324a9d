/* Outcomes to and from responses. A packed buffer depends on nothing that made it. */
#ifndef TOMBOLA_PROTO_RESPONSE_H
#define TOMBOLA_PROTO_RESPONSE_H

#include "core/engine/outcome.h"
#include "core/engine/step.h"
#include "proto/message.h"

tombola_status tb_pack_decode_response(const tombola_step *step, const tb_outcome *outcome,
                                       tb_arena *arena, grpc_byte_buffer **buffer,
                                       tombola_error *error);

/* The DecodeResponse to a step that was refused whole. */
grpc_byte_buffer *tb_pack_refusal(tombola_status status, const tombola_error *cause);

tombola_status tb_pack_sample_response(const tombola_step *step, const tb_outcome *outcome,
                                       tb_arena *arena, grpc_byte_buffer **buffer,
                                       tombola_error *error);

/* A status that a later release has added is a failure, and reads as TOMBOLA_UNSUPPORTED. */
tombola_status tb_status_from_wire(int status);

/* Reads the DecodeResponse to a step into `arena`. If the server refused the step whole, *refusal
 * is its status and `error` its cause. The call itself fails if the response cannot be read or
 * does not fit the step. */
tombola_status tb_unpack_decode_response(const grpc_byte_buffer *buffer,
                                         const tb_envelope *envelope, tb_arena *arena,
                                         tb_outcome *outcome, tombola_status *refusal,
                                         tombola_error *error);

#endif
