#include "client/served/served.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/served/connection.h"
#include "client/served/staging.h"
#include "client/served/stream.h"
#include "client/served/tries.h"
#include "core/base/error.h"
#include "proto/request.h"
#include "proto/response.h"
#include "proto/rpc.h"

typedef struct sent_step {
  tb_staging_slot *slot;
  uint64_t bytes, max_bytes; /* of its request, and the server's --max-message */
} sent_step;

/* The server would end the stream on such a request. So it is never sent, and fails when its
 * outcome is due. */
static bool is_too_large(const sent_step *step) { return step->bytes > step->max_bytes; }

struct tb_served {
  tb_grpc_stream *stream;
  uint32_t timeout_ms;
  tb_remote_registry registry;
  tb_seed_source seeds;
  tb_arena arena; /* holds one request while it is packed, or one outcome */
  tb_staging staging;
  sent_step steps[TOMBOLA_MAX_IN_FLIGHT];
  uint64_t sent, received;
};

static sent_step *step_at(tb_served *self, uint64_t number) {
  return &self->steps[number % TOMBOLA_MAX_IN_FLIGHT];
}

static tombola_status stage_and_send(tb_served *self, tb_envelope envelope, sent_step *step,
                                     tombola_error *error) {
  tombola_step staged = *envelope.step;
  envelope.step = &staged;
  tb_placement placement;
  TB_TRY(tb_stage(&self->staging, &staged, &placement, &step->slot, error));
  tb_arena_reset(&self->arena);
  tb_loans loans = 0;
  grpc_byte_buffer *request;
  TB_TRY(tb_pack_placed_step(&envelope, &placement, &self->seeds, &self->arena, &loans, &request,
                             error));
  step->bytes = grpc_byte_buffer_length(request);
  step->max_bytes = tb_grpc_stream_max_message(self->stream);
  if (is_too_large(step)) {
    grpc_byte_buffer_destroy(request);
    return TOMBOLA_OK;
  }
  tb_grpc_stream_announce(self->stream, request, self->timeout_ms);
  return tb_grpc_stream_send(self->stream, request, &loans, self->timeout_ms, error);
}

tombola_status tb_served_send(tb_served *self, const tb_envelope *envelope, tombola_error *error) {
  if (tb_has_device_results(&envelope->device))
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED,
                   "a served step's results cannot go to device memory");
  if (tb_has_device_drafts(envelope->step))
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED, "a served step cannot read device_drafts");
  sent_step *step = step_at(self, self->sent);
  const tombola_status status = stage_and_send(self, *envelope, step, error);
  if (status)
    tb_staging_release(&self->staging, step->slot);
  else
    self->sent++;
  return status;
}

bool tb_served_is_ready(tb_served *self) {
  return is_too_large(step_at(self, self->received)) ||
         tb_grpc_stream_poll(self->stream, self->timeout_ms);
}

typedef tombola_status receiver(tb_grpc_stream *stream, uint32_t timeout_ms,
                                grpc_byte_buffer **reply, tombola_error *error);

static tombola_status end_step(tb_served *self, const sent_step *step, receiver *receive,
                               const tb_envelope *envelope, tb_outcome *outcome,
                               tombola_error *error) {
  tb_arena_reset(&self->arena);
  grpc_byte_buffer *reply = NULL;
  const tombola_status unanswered =
      is_too_large(step)
          ? TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED,
                    "the request has %" PRIu64 " bytes, over the server's --max-message of %" PRIu64
                    "; send less in one step, or raise that",
                    step->bytes, step->max_bytes)
          : receive(self->stream, self->timeout_ms, &reply, error);
  tb_staging_release(&self->staging, step->slot);
  if (unanswered) return unanswered;
  tombola_status refusal;
  tombola_error cause;
  const tombola_status unread =
      tb_unpack_decode_response(reply, envelope, &self->arena, outcome, &refusal, &cause);
  grpc_byte_buffer_destroy(reply);
  /* The step may have moved sequences, and there is no telling where to. */
  if (unread) return tb_grpc_stream_abandon(self->stream, cause.message, error);
  return refusal ? TB_FAIL(error, refusal, "%s", cause.message) : TOMBOLA_OK;
}

tombola_status tb_served_receive(tb_served *self, const tb_envelope *envelope, tb_outcome *outcome,
                                 tombola_error *error) {
  const sent_step *oldest = step_at(self, self->received++);
  return end_step(self, oldest, tb_grpc_stream_receive, envelope, outcome, error);
}

tombola_status tb_served_run(tb_served *self, const tb_envelope *envelope, tb_outcome *outcome,
                             tombola_error *error) {
  TB_TRY(tb_served_send(self, envelope, error));
  const sent_step *newest = step_at(self, --self->sent);
  return end_step(self, newest, tb_grpc_stream_receive_newest, envelope, outcome, error);
}

void tb_served_hang_up(tb_served *self, const char *cause) {
  if (self->stream) (void)tb_grpc_stream_abandon(self->stream, cause, NULL);
  while (self->received < self->sent)
    tb_staging_release(&self->staging, step_at(self, self->received++)->slot);
}

tombola_status tb_served_connect(tb_served *self, const tombola_options *options, const char *name,
                                 uint32_t connect_ms, tombola_error *error) {
  tb_served_hang_up(self, "it was left for another");
  tb_grpc_stream *opened;
  TB_TRY(tb_grpc_stream_open(options, name, TB_DECODE_METHOD, connect_ms, &opened, error));
  if (self->stream) tb_grpc_stream_close(self->stream);
  self->stream = opened;
  return tb_staging_reattach(&self->staging, self->stream, self->timeout_ms, error);
}

tb_served *tb_served_create(const tombola_options *options, tb_transport *transport) {
  tb_served *self = calloc(1, sizeof *self);
  if (!self) return NULL;
  self->timeout_ms = options->timeout_ms ? options->timeout_ms : TB_DEFAULT_STEP_MS;
  self->registry = (tb_remote_registry){&self->stream, self->timeout_ms};
  transport->tries = &tb_remote_registry_calls;
  transport->trie_context = &self->registry;
  transport->buffers = (tb_buffers){.ordinal = options->device, .transport = options->transport};
  self->staging.buffers = &transport->buffers;
  return self;
}

void tb_served_destroy(tb_served *self) {
  if (!self) return;
  tb_staging_free(&self->staging);
  if (self->stream) tb_grpc_stream_close(self->stream);
  tb_arena_free(&self->arena);
  free(self);
}
