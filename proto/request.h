/* Steps to and from requests. */
#ifndef TOMBOLA_PROTO_REQUEST_H
#define TOMBOLA_PROTO_REQUEST_H

#include "core/base/seeds.h"
#include "proto/message.h"

/* Packs a step that has passed tb_step_check as a DecodeRequest, with seeds for the new sequences
 * and stateless rows that have none. The buffer does not depend on `arena`, but it may borrow the
 * logits and masks; see tb_pack_with_bulk. */
tombola_status tb_pack_step(const tombola_step *step, tb_seed_source *seeds, tb_arena *arena,
                            tb_loans *loans, grpc_byte_buffer **buffer, tombola_error *error);

/* These read a DecodeRequest or a SampleRequest as a step in `arena`. Its arrays have the lengths
 * that it claims, and tb_step_check has yet to see it. */
tombola_status tb_unpack_decode_request(const grpc_byte_buffer *buffer, tb_arena *arena,
                                        tombola_step *step, tombola_error *error);
tombola_status tb_unpack_sample_request(const grpc_byte_buffer *buffer, tb_arena *arena,
                                        tombola_step *step, tombola_error *error);

#endif
