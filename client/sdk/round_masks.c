#include "client/sdk/round_masks.h"

#include <string.h>

tombola_status tb_round_masks_reserve(tb_round_masks *self, const tombola_speculation *asked,
                                      tb_arena *arena, tombola_error *error) {
  const tombola_constraint *given = &asked->constraint;
  if (!given->fill_mask && !given->advance && !given->roll_back) return TOMBOLA_OK;
  if (!given->fill_mask || !given->advance || !given->roll_back)
    return TB_INVALID(error, "a constraint needs all of fill_mask, advance and roll_back");
  self->constraint = *given;
  const tombola_settings *settings = asked->state.settings;
  if (!settings->ignore_stop_tokens) self->stop_tokens = settings->stop_tokens;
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

static int32_t *set_all(const tb_round_masks *self, uint32_t position, bool allowed) {
  return memset(mask_at(self, position), allowed ? 0xff : 0, self->words * sizeof *self->data);
}

static bool allows(const tb_round_masks *self, uint32_t position, int32_t token) {
  return (uint32_t)mask_at(self, position)[token / 32] >> token % 32 & 1;
}

static bool fill(const tb_round_masks *self, tb_loop_end *end) {
  return TB_CALL_BACK(end, "constraint.fill_mask", self->constraint.fill_mask,
                      self->constraint.context, set_all(self, self->ahead, false), self->words);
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
  return !allows(self, self->ahead, draft);
}

/* A forbidden draft stays in the round, for the rule to refuse. Leaving it out would bias `block`.
 * The drafts after it could not be accepted, and weigh nothing in that rule's choice. */
bool tb_round_masks_follow(tb_round_masks *self, int32_t draft, tb_loop_end *end) {
  if (!self->data) return true;
  self->is_closed = closes_round(self, draft);
  if (self->is_closed) {
    /* Only a draft that is forced gets past this, and then it is tb_round_masks_emit that fails. */
    set_all(self, self->ahead + 1, true);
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

bool tb_round_masks_emit(tb_round_masks *self, uint32_t position, int32_t token, tb_loop_end *end) {
  if (!self->data) return true;
  if (!allows(self, position, token))
    return tb_goes_on(end, TB_INVALID(end->error,
                                      "forced_tokens or thinking_budget forces token %d, which the "
                                      "constraint forbids",
                                      token));
  if (!self->ahead) return advance(self, token, end);
  self->ahead--;
  return true;
}
