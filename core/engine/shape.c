#include "core/engine/shape.h"

#include "core/base/error.h"
#include "core/sequence/overlay.h"

static tombola_status check_limit(const char *name, uint64_t count, uint32_t limit,
                                  tombola_error *error) {
  if (count <= limit) return TOMBOLA_OK;
  return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "the shape has %zu %s; the limit is %u",
                 (size_t)count, name, limit);
}

tombola_status tb_shape_check(tombola_step_shape *shape, tombola_error *error) {
  const uint32_t vocab_size = shape->vocab_size;
  if (shape->row_count && !vocab_size) return TB_INVALID(error, "vocab_size is 0");
  TB_TRY(check_limit("rows", shape->row_count, TOMBOLA_MAX_ROWS, error));
  TB_TRY(check_limit("tokens in its vocabulary", vocab_size, TOMBOLA_MAX_VOCAB_SIZE, error));
  TB_TRY(check_limit("drafts", shape->drafts, TOMBOLA_MAX_DRAFTS, error));
  if (shape->top_logprobs > vocab_size) shape->top_logprobs = vocab_size;
  if (shape->overlay_capacity > vocab_size) shape->overlay_capacity = vocab_size;
  return TOMBOLA_OK;
}

tombola_step_shape tb_shape_of(const tb_envelope *envelope, uint32_t overlay_capacity) {
  const tombola_step *step = envelope->step;
  tombola_step_shape shape = {
      .size = sizeof shape,
      .row_count = step->row_count,
      .vocab_size = step->vocab_size,
      .drafts = step->device_drafts.width,
      .top_logprobs = envelope->device.top_stride,
      .overlay_capacity = overlay_capacity,
      .host_logits = (step->logits.rows && step->logits.memory == TOMBOLA_HOST) ||
                     (step->draft_logits.rows && step->draft_logits.memory == TOMBOLA_HOST),
      .host_masks = step->masks.rows && step->masks.memory == TOMBOLA_HOST};
  for (uint32_t row = 0; row < step->row_count; row++) {
    const size_t drafts = tb_row_drafts(step, row).tokens.count;
    if (drafts > shape.drafts) shape.drafts = (uint32_t)drafts;
  }
  return shape;
}

size_t tb_shape_plan_bytes(const tombola_step_shape *shape) {
  /* An upper bound for one draft position: its two plans, its operations, and its share of what the
   * row needs once. */
  enum { POSITION_BYTES = 4096 };
  /* Each earlier draft changes two entries of a position's overlay, for the target and for the
   * drafter. A drafter with a smaller vocabulary also needs a copy of the whole overlay. */
  const size_t entries = shape->drafts ? 4 * shape->drafts + shape->overlay_capacity : 0;
  const size_t top_bytes = shape->top_logprobs * (sizeof(int32_t) + sizeof(float));
  return (size_t)shape->row_count * (shape->drafts + 1) *
         (POSITION_BYTES + entries * sizeof(tb_entry) + top_bytes);
}
