#include "client/sdk/round_masks.h"

#include <string.h>

tombola_status tb_round_masks_reserve(tb_round_masks *self, const tombola_speculation *asked,
                                      tb_arena *arena, tombola_error *error) {
  const tombola_constraint *given = &asked->constraint;
  if (!given->fill_mask && !given->advance && !given->roll_back) return TOMBOLA_OK;
  if (!given->fill_mask || !given->advance || !given->roll_back)
    return TB_INVALID(error, "a constraint needs all of fill_mask, advance and roll_back");
  self->constraint = *given;
  self->stop_tokens = asked->state.settings->stop_tokens;
  self->words = (asked->target.vocab_size + 31) / 32;
  self->data = tb_arena_take(arena, asked->max_drafts + 1, self->words * sizeof *self->data);
  return self->data ? TOMBOLA_OK : TB_NO_MEMORY(error);
}

static int32_t *mask_at(const tb_round_masks *self, size_t position) {
  return self->data + position * self->words;
}

tombola_masks tb_round_masks_at(const tb_round_masks *self, uint32_t first, uint32_t count) {
  if (!self->data) return (tombola_masks){0};
  return (tombola_masks){.data = mask_at(self, first), .rows = count, .words = self->words};
}

static int32_t *clear(const tb_round_masks *self, uint32_t position) {
  return memset(mask_at(self, position), 0, self->words * sizeof *self->data);
}

static bool fill(const tb_round_masks *self, tb_loop_end *end) {
  return TB_CALL_BACK(end, "constraint.fill_mask", self->constraint.fill_mask,
                      self->constraint.context, clear(self, self->ahead), self->words);
}

static bool advance(const tb_round_masks *self, int32_t token, tb_loop_end *end) {
  return TB_CALL_BACK(end, "constraint.advance", self->constraint.advance, self->constraint.context,
                      token);
}

bool tb_round_masks_begin(tb_round_masks *self, tb_loop_end *end) {
  self->is_closed = false;
  return !self->data || fill(self, end);
}

/* Grammar libraries refuse to advance over a forbidden token, and to fill a mask after their end.
 */
static bool closes_round(const tb_round_masks *self, int32_t draft) {
  for (size_t i = 0; i < self->stop_tokens.count; i++)
    if (self->stop_tokens.ids[i] == draft) return true;
  return !((uint32_t)mask_at(self, self->ahead)[draft / 32] >> draft % 32 & 1);
}

/* A forbidden draft stays in the round, for the rule to refuse. Leaving it out would bias `block`.
 * The drafts after it could not be accepted, and weigh nothing in that rule's choice. */
bool tb_round_masks_follow(tb_round_masks *self, int32_t draft, tb_loop_end *end) {
  if (!self->data) return true;
  self->is_closed = closes_round(self, draft);
  if (self->is_closed) {
    clear(self, self->ahead + 1);
    return true;
  }
  self->ahead++;
  return advance(self, draft, end) && fill(self, end);
}

bool tb_round_masks_keep(tb_round_masks *self, uint32_t kept, tb_loop_end *end) {
  if (self->ahead <= kept) return true;
  const uint32_t count = self->ahead - kept;
  self->ahead = kept;
  return TB_CALL_BACK(end, "constraint.roll_back", self->constraint.roll_back,
                      self->constraint.context, count);
}

bool tb_round_masks_emit(tb_round_masks *self, int32_t token, tb_loop_end *end) {
  if (!self->ahead) return !self->data || advance(self, token, end);
  self->ahead--;
  return true;
}
