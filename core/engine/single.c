/* The kinds of row that read one logits row: draw, peek, score and draft. */
#include "core/base/error.h"
#include "core/engine/device_drafts.h"
#include "core/engine/emission.h"

/* The state of such a row. A pointer to it also serves as a pointer to its first member. */
typedef struct single {
  tb_emission emission;
  tombola_tokens drafts; /* that a row of kind TOMBOLA_DRAFT follows */
} single;

static tombola_status start(tb_row *row, tb_plan **plan, tombola_error *error) {
  if (row->logits_count != 1)
    return TB_INVALID(error, "a row of this kind reads one logits row, not %u", row->logits_count);
  TB_TRY(tb_take_plans(row->planner, 1, plan, error));
  row->own = TB_ARENA_NEW(row->planner->arena, single, 1);
  return row->own ? TOMBOLA_OK : TB_NO_MEMORY(error);
}

static tombola_status make_job(const tb_row *row) {
  tb_emission *emission = row->own;
  row->job->operations = emission->operations;
  row->job->operation_count = emission->operation_count;
  return TOMBOLA_OK;
}

static tombola_status plan_here(tb_row *row, tombola_error *error) {
  tb_plan *plan;
  TB_TRY(start(row, &plan, error));
  if (row->kind == TOMBOLA_DRAW && row->planner->envelope.step->sequences)
    TB_TRY(tb_sequence_reserve(row->sequence, 1, error));
  const tb_branch here = tb_branch_of(row->sequence);
  TB_TRY(tb_plan_target(row, &here, 0, plan, error));
  if (row->kind == TOMBOLA_DRAW || row->kind == TOMBOLA_PEEK)
    TB_TRY(tb_schedule_draw(row, plan, true, row->own, error));
  else
    TB_TRY(tb_schedule_scores(row, plan, row->own, error));
  return make_job(row);
}

static tombola_status plan_draft(tb_row *row, tombola_error *error) {
  tombola_drafts drafts = tb_row_drafts(row->planner->envelope.step, row->index);
  if (drafts.parents)
    return TB_INVALID(error, "a draft row follows a chain; for a tree, give it one path");
  drafts.tokens = tb_unpadded(drafts.tokens);
  TB_TRY(tb_check_drafts(row, drafts.tokens, error));
  const uint32_t most = (uint32_t)drafts.tokens.count;
  if (tb_are_on_device(drafts.tokens)) TB_TRY(tb_plan_device_drafts(row, &drafts, error));
  TB_TRY(tb_sequence_reserve(row->sequence, most, error));
  tb_branch branch = tb_branch_of(row->sequence);
  for (size_t i = 0; i < drafts.tokens.count; i++) {
    if (!tb_branch_extend(&branch, drafts.tokens.ids[i], row->planner->arena))
      return TB_NO_MEMORY(error);
    if (!branch.finish) continue;
    row->outcome->finish = branch.finish;
    return TOMBOLA_FINISHED;
  }
  if (branch.depth < most) return TOMBOLA_FINISHED;
  tb_plan *plan;
  TB_TRY(start(row, &plan, error));
  ((single *)row->own)->drafts = drafts.tokens;
  TB_TRY(tb_plan_proposal(row, &branch, 0, row->first_logits, plan, error));
  if (row->sequence->config.settings.rule != TOMBOLA_RULE_MATCH)
    plan->row.noise = tb_round_noise(row, TB_PURPOSE(TB_DRAFTING, branch.depth));
  TB_TRY(tb_schedule_draw(row, plan, false, row->own, error));
  return make_job(row);
}

static tombola_status conclude_draw(tb_row *row, tombola_error *error) {
  row->outcome->slots = tb_emitted(row->own);
  row->outcome->token_count = 1;
  const single *self = row->own;
  return tb_conclude_tokens(row, row->kind == TOMBOLA_DRAFT ? self->drafts : (tombola_tokens){0},
                            error);
}

static tombola_status conclude_score(tb_row *row, tombola_error *error) {
  (void)error;
  row->outcome->slots = tb_emitted(row->own);
  return TOMBOLA_OK;
}

const tb_row_handler tb_draw_row = {plan_here, conclude_draw, tb_commit_tokens};
const tb_row_handler tb_peek_row = {plan_here, conclude_draw, NULL};
const tb_row_handler tb_score_row = {plan_here, conclude_score, NULL};
const tb_row_handler tb_draft_row = {plan_draft, conclude_draw, NULL};
