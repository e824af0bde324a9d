/* Verifies a round, as core/draw/acceptance.h defines it, reading only the rows that it reaches. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_ROUND_H
#define TOMBOLA_CORE_CPU_KERNEL_ROUND_H

#include "core/cpu/kernel/operations.h"
#include "core/cpu/kernel/residual.h"

/* An ordinary draw, and its reports. */
static tombola_status draw_at(tb_job *job, uint32_t place, workspace *work) {
  if (place == TB_NO_PLACE) return TOMBOLA_OK;
  const tb_place *at = &job->round->places[place];
  return run_operations(job, at->operations, at->operation_count, work);
}

static tombola_status verify_by_match(tb_job *job, workspace *work) {
  tb_round *round = job->round;
  for (uint32_t place = 0; place != TB_NO_PLACE;) {
    TB_TRY(draw_at(job, place, work));
    const int32_t token = *round->places[place].operations->tokens;
    uint32_t draft = 0;
    while (draft < round->draft_count &&
           (round->drafts[draft].at != place || round->drafts[draft].token != token))
      draft++;
    if (draft == round->draft_count) break;
    round->path[round->accepted++] = draft;
    place = round->drafts[draft].next;
  }
  return TOMBOLA_OK;
}

/* A draft, with the two rows that it is judged by. */
typedef struct judged {
  row_state target, proposal;
  const tb_place *place;
  int32_t token;
  double p, q;
  double weight; /* under `block`, of the drafts before it */
} judged;

static tombola_status probability_of(row_state *state, const tb_row_plan *plan, tb_job *job,
                                     workspace *work, int32_t token, double *probability) {
  TB_TRY(open_row(state, plan, job, work));
  const measured *by = measured_as(state, TOMBOLA_LOGPROBS_PROCESSED);
  if (!by) return TOMBOLA_OUT_OF_MEMORY;
  const float logit = kept_logit(&by->of, column_of(by->of.row, token));
  *probability = tb_probability(tb_weight(lanes_of(logit), &by->of.scale)[0], by->mass);
  return TOMBOLA_OK;
}

static tombola_status measure_draft(judged *draft, tb_job *job, uint32_t index, workspace *work) {
  draft->place = &job->round->places[index];
  draft->token = job->round->drafts[index].token;
  TB_TRY(probability_of(&draft->target, draft->place->target, job, work, draft->token, &draft->p));
  TB_TRY(
      probability_of(&draft->proposal, draft->place->proposal, job, work, draft->token, &draft->q));
  job->culprit = (int32_t)index;
  return draft->q > 0 ? TOMBOLA_OK : TOMBOLA_INVALID_ARGUMENT;
}

static tombola_status emit(judged *draft, int32_t token) {
  if (token < 0) return TOMBOLA_NOTHING_LEFT;
  *draft->place->operations->tokens = token;
  for (uint32_t i = 1; i < draft->place->operation_count; i++)
    TB_TRY(operate(&draft->target, &draft->place->operations[i]));
  return TOMBOLA_OK;
}

static tombola_status accept(judged *draft, tb_round *round) {
  round->path[round->accepted] = round->accepted;
  round->accepted++;
  return emit(draft, draft->token);
}

static bool sum_residual_at(residual *left, const judged *draft, workspace *work) {
  return sum_residual(left, &draft->target.modes[TOMBOLA_LOGPROBS_PROCESSED],
                      &draft->proposal.modes[TOMBOLA_LOGPROBS_PROCESSED], draft->weight, work);
}

static tombola_status emit_from_residual(judged *draft, const residual *left) {
  int32_t token = -1;
  if (left->mass)
    token = draw_residual(left, &draft->target.plan->noise);
  else
    TB_TRY(draw(&draft->target, &token));
  return emit(draft, token);
}

static tombola_status verify_by_token(tb_job *job, workspace *work) {
  tb_round *round = job->round;
  judged draft;
  draft.weight = 1;
  for (uint32_t i = 0; i < round->draft_count; i++) {
    workspace_reset(work);
    TB_TRY(measure_draft(&draft, job, i, work));
    if (!tb_token_accepts(draft.p, draft.q, tb_acceptance_uniform(round->noise, i),
                          round->threshold)) {
      residual left;
      return sum_residual_at(&left, &draft, work) ? emit_from_residual(&draft, &left)
                                                  : TOMBOLA_OUT_OF_MEMORY;
    }
    TB_TRY(accept(&draft, round));
  }
  return draw_at(job, round->drafts[round->draft_count - 1].next, work);
}

static tombola_status accept_first(judged *drafts, uint32_t count, tb_round *round) {
  for (uint32_t i = 0; i < count; i++) TB_TRY(accept(&drafts[i], round));
  return TOMBOLA_OK;
}

static tombola_status verify_by_block(tb_job *job, workspace *work) {
  tb_round *round = job->round;
  workspace_reset(work);
  judged *drafts = take(work, round->draft_count * sizeof *drafts / sizeof(float));
  if (!drafts) return TOMBOLA_OUT_OF_MEMORY;
  uint32_t count = 0;
  double weight = 1;
  for (; count < round->draft_count && weight > 0; count++) {
    drafts[count].weight = weight;
    TB_TRY(measure_draft(&drafts[count], job, count, work));
    weight = tb_block_weight(weight, drafts[count].p, drafts[count].q);
  }
  if (tb_block_accepts(weight, tb_acceptance_uniform(round->noise, count), true, 0)) {
    TB_TRY(accept_first(drafts, count, round));
    return draw_at(job, round->drafts[count - 1].next, work);
  }
  /* A test that passes needs the residual for its draw, if not to decide. The first weight is 1. */
  residual left;
  for (bool passed = false; !passed;) {
    const judged *draft = &drafts[--count];
    const double uniform = tb_acceptance_uniform(round->noise, count);
    if (uniform >= draft->weight) continue;
    if (!sum_residual_at(&left, draft, work)) return TOMBOLA_OUT_OF_MEMORY;
    passed = tb_block_accepts(draft->weight, uniform, false, left.mass);
  }
  TB_TRY(accept_first(drafts, count, round));
  return emit_from_residual(&drafts[count], &left);
}

static tombola_status run_round(tb_job *job, workspace *work) {
  job->round->accepted = 0;
  if (job->round->rule == TOMBOLA_RULE_MATCH) return verify_by_match(job, work);
  return job->round->rule == TOMBOLA_RULE_TOKEN ? verify_by_token(job, work)
                                                : verify_by_block(job, work);
}

#endif
