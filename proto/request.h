/* Steps to and from requests. */
#ifndef TOMBOLA_PROTO_REQUEST_H
#define TOMBOLA_PROTO_REQUEST_H

#include "core/base/seeds.h"
#include "core/engine/step.h"
#include "proto/message.h"
#include "proto/placement.h"

/* The numbers of the `bytes` fields in service.proto. */
enum {
  TB_SAMPLE_LOGITS_FIELD = 2,
  TB_DECODE_LOGITS_FIELD = 3,
  TB_DECODE_MASKS_FIELD = 6,
  TB_DECODE_DRAFT_LOGITS_FIELD = 20
};

/* A server reserves memory before it reads a request that is larger than this. */
enum { TB_LARGE_REQUEST_BYTES = 1 << 20 };

/* The DecodeRequest that announces such a request. */
grpc_byte_buffer *tb_pack_announcement(size_t next_request_bytes);

/* Packs a step that has passed tb_step_check as a DecodeRequest, with seeds for the new sequences
 * and stateless rows that have none. The buffer does not depend on `arena`, but it may borrow the
 * logits and masks; see tb_pack_with_bulk. */
tombola_status tb_pack_placed_step(const tb_envelope *envelope, const tb_placement *placement,
                                   tb_seed_source *seeds, tb_arena *arena, tb_loans *loans,
                                   grpc_byte_buffer **buffer, tombola_error *error);

/* Likewise, with everything inline. */
static inline tombola_status tb_pack_step(const tb_envelope *envelope, tb_seed_source *seeds,
                                          tb_arena *arena, tb_loans *loans,
                                          grpc_byte_buffer **buffer, tombola_error *error) {
  return tb_pack_placed_step(envelope, &(tb_placement){0}, seeds, arena, loans, buffer, error);
}

/* A step whose arrays have the lengths that it claims; tb_step_check has yet to see it. It points
 * into itself, so it cannot be moved. */
typedef struct tb_request {
  tb_envelope envelope;
  tombola_step step;
  tb_pieces logits, draft_logits;
  tb_placement placement; /* the step has no data for what this places */
  bool opens_regions;
  uint64_t next_request_bytes;
} tb_request;

/* These read a DecodeRequest or a SampleRequest. The result points into `buffer` and `arena`. */
tombola_status tb_unpack_decode_request(const grpc_byte_buffer *buffer, tb_arena *arena,
                                        tb_request *out, tombola_error *error);
tombola_status tb_unpack_sample_request(const grpc_byte_buffer *buffer, tb_arena *arena,
                                        tb_request *out, tombola_error *error);

#endif
