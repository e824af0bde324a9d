#include <stdio.h>

#include "core/draw/acceptance.h"
#include "core/draw/lanes_scalar.h"
#include "tests/core/speculation/step_inputs.h"
#include "tests/support/reference.h"
/* After the lanes that it is written over. */
#include "core/draw/arithmetic.h"

/* A round as far as it has been emitted. The functions that take one are false once it has failed.
 */
typedef struct progress {
  tb_stand at;
  const tombola_settings *settings;
  tombola_drafts drafts;
  uint32_t logits_count;
  tb_round_answer answer;
} progress;

static bool fail_with(progress *self, tombola_status status, const tombola_error *cause) {
  self->answer.row = (tb_answer){.status = status, .error = *cause};
  self->answer.token_count = self->answer.accepted = 0;
  return false;
}

static bool emit(progress *self, const tb_test_case *test_case, int32_t origin) {
  tb_answer slot = tb_reference(test_case, self->at.arena);
  if (slot.status) return fail_with(self, slot.status, &slot.error);
  slot.finish = TOMBOLA_FINISH_RUNNING;
  tb_round_answer *answer = &self->answer;
  answer->origins[answer->token_count] = origin;
  answer->slots[answer->token_count++] = slot;
  answer->accepted += origin >= 0;
  self->at.path = tb_joined(self->at.path, (tombola_tokens){&slot.token, 1}, self->at.arena);
  answer->row.finish = tb_finish_at(&self->at);
  return true;
}

static void verify_by_match(progress *self) {
  const tombola_drafts *drafts = &self->drafts;
  const int32_t count = (int32_t)drafts->tokens.count;
  for (int32_t last = -1; !self->answer.row.finish && last + 1 < (int32_t)self->logits_count;) {
    const tb_test_case test_case = tb_target_case(&self->at, (uint32_t)(last + 1));
    const int32_t token = tb_reference(&test_case, self->at.arena).token;
    int32_t next = 0;
    while (next < count && ((drafts->parents ? drafts->parents[next] : next - 1) != last ||
                            drafts->tokens.ids[next] != token))
      next++;
    if (!emit(self, &test_case, next < count ? next : -1) || next == count) return;
    last = next;
  }
}

/* ---- The rules that have q ---- */

typedef struct weighed {
  float *weights; /* by token */
  uint64_t mass;
} weighed;

static bool weigh(progress *self, const tb_test_case *test_case, weighed *found) {
  tb_test_arena *arena = self->at.arena;
  const tb_answer drawn = tb_reference(test_case, arena);
  if (drawn.status) return fail_with(self, drawn.status, &drawn.error);
  const tb_ranking kept = tb_reference_truncate(
      tb_reference_ranking(tb_reference_logits(test_case, arena), test_case->vocab_size, arena),
      test_case);
  const float temperature = kept.temperature;
  const tb_scale scale = tb_scale_of(kept.entries[0].logit, temperature);
  *found = (weighed){TB_NEW(arena, float, test_case->vocab_size),
                     tb_reference_mass(kept, kept.count, temperature)};
  for (uint32_t i = 0; i < kept.count; i++)
    found->weights[kept.entries[i].token] = tb_weight(kept.entries[i].logit, &scale);
  return true;
}

typedef struct judged {
  tb_test_case test_case; /* the target's, with the noise of a last draw */
  weighed target, draft;
  double p, q;
} judged;

static tb_stand after_drafts(const progress *self, uint32_t count) {
  tb_stand at = self->at;
  at.path = (tombola_tokens){self->drafts.tokens.ids, count};
  return at;
}

static tb_test_case last_draw_after(const progress *self, uint32_t count) {
  const tb_stand at = after_drafts(self, count);
  tb_test_case test_case = tb_target_case(&at, count);
  test_case.purpose = TB_PURPOSE(TB_LAST_DRAW, count);
  return test_case;
}

static bool judge(progress *self, uint32_t index, judged *draft) {
  const tb_stand at = after_drafts(self, index);
  const int32_t token = self->drafts.tokens.ids[index];
  draft->test_case = last_draw_after(self, index);
  tb_test_case proposal;
  tombola_error cause;
  const bool readable =
      tb_draft_case(&at, index, self->drafts.first_q_row + index, &proposal, &cause);
  /* The first place is always reached, so its list is refused before any row is read. */
  if ((readable || index) && !weigh(self, &draft->test_case, &draft->target)) return false;
  if (!readable) return fail_with(self, TOMBOLA_INVALID_ARGUMENT, &cause);
  if (!weigh(self, &proposal, &draft->draft)) return false;
  draft->p = draft->target.weights[token] / (double)draft->target.mass;
  draft->q = draft->draft.weights[token] / (double)draft->draft.mass;
  (void)snprintf(cause.message, sizeof cause.message, "draft token %d has q = 0", token);
  return draft->q > 0 || fail_with(self, TOMBOLA_INVALID_ARGUMENT, &cause);
}

/* The masses of max(weight * p - q, 0) over the tokens below `limit`. */
static uint64_t residual_below(const judged *draft, double weight, uint32_t limit) {
  const tb_residual_scale scale =
      tb_residual_scale_of(weight, draft->target.mass, draft->draft.mass);
  uint64_t mass = 0;
  for (uint32_t token = 0; token < limit; token++)
    mass += (uint64_t)llrintf(
        tb_residual(draft->target.weights[token], draft->draft.weights[token], &scale));
  return mass;
}

static void emit_from_residual(progress *self, const judged *draft, double weight) {
  tb_test_case test_case = draft->test_case;
  const tb_noise_key key = tb_reference_noise(&test_case);
  const uint64_t mass = residual_below(draft, weight, test_case.vocab_size);
  const uint64_t mark = tb_residual_mark(&key, mass);
  int32_t token = 0;
  for (int32_t leap = TOMBOLA_MAX_VOCAB_SIZE; leap; leap /= 2)
    if ((uint32_t)(token + leap) < test_case.vocab_size &&
        residual_below(draft, weight, (uint32_t)(token + leap)) <= mark)
      token += leap;
  if (mass) test_case.emitted = &token;
  emit(self, &test_case, -1);
}

static void accept_draft(progress *self, judged *draft, uint32_t index) {
  draft->test_case.emitted = &self->drafts.tokens.ids[index];
  emit(self, &draft->test_case, (int32_t)index);
}

static void emit_extra(progress *self) {
  const uint32_t count = self->answer.accepted;
  if (self->answer.row.finish || count == self->logits_count) return;
  const tb_test_case test_case = last_draw_after(self, count);
  emit(self, &test_case, -1);
}

static double uniform_of(const progress *self, uint32_t offset) {
  const tb_test_case start = last_draw_after(self, 0);
  return tb_acceptance_uniform(tb_reference_noise(&start), offset);
}

static void verify_by_token(progress *self) {
  for (uint32_t i = 0; i < self->drafts.tokens.count && !self->answer.row.finish; i++) {
    judged draft;
    if (!judge(self, i, &draft)) return;
    const bool lenient = draft.q <= self->settings->acceptance_threshold && draft.p > 0;
    if (!(uniform_of(self, i) * draft.q < draft.p) && !lenient) {
      emit_from_residual(self, &draft, 1);
      return;
    }
    accept_draft(self, &draft, i);
  }
  emit_extra(self);
}

static void verify_by_block(progress *self) {
  judged *drafts = TB_NEW(self->at.arena, judged, self->drafts.tokens.count);
  double weights[TOMBOLA_MAX_DRAFTS + 1] = {1};
  uint32_t count = 0, accepted = 0;
  for (bool ends = false; count < self->drafts.tokens.count && weights[count] > 0 && !ends;) {
    if (!judge(self, count, &drafts[count])) return;
    weights[count + 1] = fmin(1, weights[count] * drafts[count].p / drafts[count].q);
    const tb_stand next = after_drafts(self, ++count);
    ends = tb_finish_at(&next);
  }
  for (uint32_t i = 1; i <= count; i++) {
    double chance = weights[i];
    if (i < count) {
      const double sum =
          (double)residual_below(&drafts[i], weights[i], drafts->test_case.vocab_size) /
          TB_UNIT_MASS;
      chance = sum == 0 && weights[i] == 1 ? 1 : sum / (sum + (1 - weights[i]));
    }
    if (uniform_of(self, i) < chance) accepted = i;
  }
  for (uint32_t i = 0; i < accepted; i++) accept_draft(self, &drafts[i], i);
  if (accepted == count)
    emit_extra(self);
  else
    emit_from_residual(self, &drafts[accepted], weights[accepted]);
}

static void draw_draft(progress *self) {
  const uint32_t count = (uint32_t)self->drafts.tokens.count;
  for (uint32_t i = 1; i <= count; i++) {
    const tb_stand at = after_drafts(self, i);
    self->answer.row.finish = tb_finish_at(&at);
    if (!self->answer.row.finish) continue;
    self->answer.row.status = TOMBOLA_FINISHED;
    return;
  }
  self->at = after_drafts(self, count);
  const uint32_t draft_row = self->at.rounds->step.logits_rows[self->at.row];
  tb_test_case test_case;
  tombola_error cause;
  if (!tb_draft_case(&self->at, 0, draft_row, &test_case, &cause)) {
    fail_with(self, TOMBOLA_INVALID_ARGUMENT, &cause);
    return;
  }
  if (self->settings->rule != TOMBOLA_RULE_MATCH)
    test_case.purpose = TB_PURPOSE(TB_DRAFTING, count);
  emit(self, &test_case, -1);
}

tb_round_answer tb_reference_round(const tb_round_cases *rounds, uint32_t row,
                                   tb_test_arena *arena) {
  const tombola_step *step = &rounds->step;
  const size_t count = step->drafts[row].tokens.count;
  progress self = {
      {rounds, row, {0}, arena},
      step->states[row].settings,
      step->drafts[row],
      step->logits_counts[row],
      {.slots = TB_NEW(arena, tb_answer, count + 1), .origins = TB_NEW(arena, int32_t, count + 1)}};
  self.answer.row.finish = tb_finish_at(&self.at);
  if (self.answer.row.finish)
    self.answer.row.status = TOMBOLA_FINISHED;
  else if (step->kinds[row] == TOMBOLA_DRAFT)
    draw_draft(&self);
  else if (!count || self.settings->rule == TOMBOLA_RULE_MATCH)
    verify_by_match(&self);
  else
    (self.settings->rule == TOMBOLA_RULE_TOKEN ? verify_by_token : verify_by_block)(&self);
  return self.answer;
}
