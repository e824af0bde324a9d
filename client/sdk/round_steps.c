#include "client/sdk/round_steps.h"

#include "core/base/dtype.h"
#include "core/base/error.h"

bool tb_round_steps_reserve(tb_round_steps *self, uint32_t row_count, uint32_t max_drafts,
                            tb_arena *arena) {
  self->max_drafts = max_drafts;
  self->drafts = TB_ARENA_NEW(arena, tombola_drafts, row_count);
  self->tokens = tb_arena_take(arena, row_count, max_drafts * sizeof *self->tokens);
  self->has_ended = TB_ARENA_NEW(arena, bool, row_count);
  self->kinds = TB_ARENA_NEW(arena, tombola_row_kind, row_count);
  self->logits_rows = TB_ARENA_NEW(arena, uint32_t, row_count);
  self->logits_counts = TB_ARENA_NEW(arena, uint32_t, row_count);
  return self->drafts && self->tokens && self->has_ended && self->kinds && self->logits_rows &&
         self->logits_counts;
}

static int32_t *tokens_of(const tb_round_steps *self, size_t row) {
  return self->tokens + row * self->max_drafts;
}

void tb_round_steps_begin(tb_round_steps *self, uint32_t row_count, uint32_t draft_count) {
  self->row_count = self->drafting_count = row_count;
  self->draft_count = draft_count;
  self->offset = 0;
  for (uint32_t row = 0; row < row_count; row++) {
    self->drafts[row] = (tombola_drafts){.tokens.ids = tokens_of(self, row)};
    self->has_ended[row] = false;
  }
}

void tb_round_steps_propose(tb_round_steps *self, tombola_tokens tokens, const int32_t *parents) {
  for (uint32_t row = 0; row < self->row_count; row++)
    self->drafts[row] = (tombola_drafts){.tokens = tokens, .parents = parents};
  self->drafting_count = 0;
}

/* Which of the runs of logits is this row's. */
static uint32_t run_of(const tb_round_steps *self, uint32_t row) {
  return self->share_logits ? 0 : row;
}

/* Rows with logits of their own get only those of this offset, so that a served step sends no
 * others. Shared logits keep their numbers, which the message of a failure gives. */
static void plan_drafting(tb_round_steps *self, tombola_step *step) {
  tombola_logits *logits = &step->draft_logits;
  *logits = self->draft;
  if (self->share_logits) {
    logits->rows = self->offset + 1;
  } else {
    logits->data =
        (const char *)logits->data + self->offset * logits->stride * tb_dtype_bytes(logits->dtype);
    logits->stride *= logits->rows;
    logits->rows = self->row_count;
  }
  for (uint32_t row = 0; row < self->row_count; row++) {
    self->kinds[row] = TOMBOLA_DRAFT;
    self->logits_rows[row] = self->share_logits ? self->offset : row;
  }
}

/* Makes a step's logits long enough to have `count` rows from `first` on. */
static void extend(tombola_logits *logits, uint32_t first, uint32_t count) {
  if (logits->rows < first + count) logits->rows = first + count;
}

static void plan_verifying(tb_round_steps *self, tombola_step *step) {
  step->logits = self->target;
  if (self->has_q) step->draft_logits = self->draft;
  step->logits.rows = step->draft_logits.rows = 0;
  step->logits_counts = self->logits_counts;
  for (uint32_t row = 0; row < self->row_count; row++) {
    tombola_drafts *drafts = &self->drafts[row];
    const uint32_t count = (uint32_t)drafts->tokens.count;
    self->kinds[row] = TOMBOLA_VERIFY;
    self->logits_rows[row] = run_of(self, row) * self->target.rows;
    /* A chain may lack the row that follows its last draft. */
    self->logits_counts[row] = count < self->target.rows ? count + 1 : self->target.rows;
    extend(&step->logits, self->logits_rows[row], self->logits_counts[row]);
    drafts->has_q = self->has_q;
    drafts->first_q_row = run_of(self, row) * self->draft.rows;
    if (self->has_q)
      extend(&step->draft_logits, drafts->first_q_row,
             count < self->draft.rows ? count : self->draft.rows);
  }
}

void tb_round_steps_plan(tb_round_steps *self, tombola_step *step) {
  step->logits = step->draft_logits = (tombola_logits){0};
  step->row_count = self->row_count;
  step->kinds = self->kinds;
  step->drafts = self->drafts;
  step->logits_rows = self->logits_rows;
  step->logits_counts = NULL;
  (tb_round_steps_are_drafting(self) ? plan_drafting : plan_verifying)(self, step);
}

/* A row whose drafts have ended stays in the later draft steps, so that the rows keep their
 * numbers. What it gives there is ignored. */
uint32_t tb_round_steps_take_drafts(tb_round_steps *self, const tombola_results *results) {
  uint32_t failed = self->row_count;
  for (uint32_t row = 0; row < self->row_count; row++) {
    if (self->has_ended[row]) continue;
    const tombola_status status = results->statuses[row];
    if (!status)
      tokens_of(self, row)[self->drafts[row].tokens.count++] =
          results->tokens[(size_t)row * results->token_stride];
    /* All that is allowed may lie past a smaller drafter's vocabulary, which is no failure. */
    if (tb_is_failure(status) && status != TOMBOLA_NOTHING_LEFT && row < failed) failed = row;
    self->has_ended[row] = status || results->finishes[row];
    self->drafting_count -= self->has_ended[row];
  }
  self->offset++;
  return failed;
}
