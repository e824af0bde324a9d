/* Verifies a round, as core/draw/acceptance.h defines it, reading only the rows that it reaches.
 * Each test of acceptance is monotone in each mass, so bounds on the masses settle most. Exact ones
 * are summed for the rest, and for a residual. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_ROUND_H
#define TOMBOLA_CORE_CPU_KERNEL_ROUND_H

#include "core/cpu/kernel/estimate.h"
#include "core/cpu/kernel/operations.h"
#include "core/cpu/kernel/residual.h"

/* An ordinary draw, and its reports. */
static tombola_status draw_at(tb_job *job, uint32_t position, workspace *work) {
  if (position == TB_NO_POSITION) return TOMBOLA_OK;
  const tb_draft_position *at = &job->round->positions[position];
  return run_operations(job, at->operations, at->operation_count, work);
}

static tombola_status verify_by_match(tb_job *job, workspace *work) {
  tb_round *round = job->round;
  for (uint32_t position = 0; position != TB_NO_POSITION;) {
    TB_TRY(draw_at(job, position, work));
    const int32_t token = *round->positions[position].operations->tokens;
    uint32_t draft = 0;
    while (draft < round->draft_count &&
           (round->drafts[draft].at != position || round->drafts[draft].token != token))
      draft++;
    if (draft == round->draft_count) break;
    round->path[round->accepted++] = draft;
    position = round->drafts[draft].next;
  }
  return TOMBOLA_OK;
}

/* Bounds on a probability or on a weight of `block`; equal once it is known exactly. */
typedef struct interval {
  double least, most;
} interval;

/* One of the rows that a draft is judged by, and the draft's probability in it. */
typedef struct judge_row {
  row_state state;
  float weight;
  interval chance;
} judge_row;

typedef struct judged {
  judge_row target, proposal;
  const tb_draft_position *position;
  int32_t token;
} judged;

/* The row's processed distribution has been made, so this cannot fail. */
static const measured *settle(judge_row *row) {
  const measured *by = measured_as(&row->state, TOMBOLA_LOGPROBS_PROCESSED);
  row->chance.least = row->chance.most = tb_probability(row->weight, by->mass);
  return by;
}

static tombola_status open_judge(judge_row *row, const tb_row_plan *plan, int32_t token,
                                 tb_job *job, workspace *work) {
  TB_TRY(open_row(&row->state, plan, job, work));
  const distribution *of = distribution_as(&row->state, TOMBOLA_LOGPROBS_PROCESSED);
  if (!of) return TOMBOLA_OUT_OF_MEMORY;
  row->weight = tb_weight(lanes_of(kept_logit(of, column_of(of->row, token))), &of->scale)[0];
  mass_bounds mass;
  if (row->weight > 0 && estimate_mass(of, work, &mass))
    row->chance =
        (interval){tb_probability(row->weight, mass.most), tb_probability(row->weight, mass.least)};
  else
    (void)settle(row);
  return TOMBOLA_OK;
}

static tombola_status open_draft(judged *draft, tb_job *job, uint32_t index, workspace *work) {
  draft->position = &job->round->positions[index];
  draft->token = job->round->drafts[index].token;
  TB_TRY(open_judge(&draft->target, draft->position->target, draft->token, job, work));
  TB_TRY(open_judge(&draft->proposal, draft->position->proposal, draft->token, job, work));
  job->culprit = (int32_t)index;
  return draft->proposal.weight > 0 ? TOMBOLA_OK : TOMBOLA_INVALID_ARGUMENT;
}

static void settle_draft(judged *draft) {
  (void)settle(&draft->target);
  (void)settle(&draft->proposal);
}

static tombola_status emit(judged *draft, int32_t token) {
  if (token < 0) return TOMBOLA_NOTHING_LEFT;
  *draft->position->operations->tokens = token;
  for (uint32_t i = 1; i < draft->position->operation_count; i++)
    TB_TRY(operate(&draft->target.state, &draft->position->operations[i]));
  return TOMBOLA_OK;
}

static tombola_status accept(judged *draft, tb_round *round) {
  round->path[round->accepted] = round->accepted;
  round->accepted++;
  return emit(draft, draft->token);
}

static bool sum_residual_at(residual *left, judged *draft, double weight, workspace *work) {
  const measured *target = settle(&draft->target), *proposal = settle(&draft->proposal);
  return sum_residual(left, target, proposal, weight, work);
}

static tombola_status emit_from_residual(judged *draft, const residual *left) {
  int32_t token = -1;
  if (left->mass)
    token = draw_residual(left, &draft->position->target->noise);
  else
    TB_TRY(draw(&draft->target.state, &token));
  return emit(draft, token);
}

static bool surely_accepts(const judged *draft, double uniform, double threshold) {
  return tb_token_accepts(draft->target.chance.least, draft->proposal.chance.most, uniform,
                          threshold);
}

static tombola_status verify_by_token(tb_job *job, workspace *work) {
  tb_round *round = job->round;
  judged draft;
  for (uint32_t i = 0; i < round->draft_count; i++) {
    workspace_reset(work);
    TB_TRY(open_draft(&draft, job, i, work));
    const double uniform = tb_acceptance_uniform(round->noise, i);
    if (!surely_accepts(&draft, uniform, round->threshold)) settle_draft(&draft);
    if (!surely_accepts(&draft, uniform, round->threshold)) {
      residual left;
      return sum_residual_at(&left, &draft, 1, work) ? emit_from_residual(&draft, &left)
                                                     : TOMBOLA_OUT_OF_MEMORY;
    }
    TB_TRY(accept(&draft, round));
  }
  return draw_at(job, round->drafts[round->draft_count - 1].next, work);
}

static interval weight_after(const judged *draft, interval weight) {
  const interval p = draft->target.chance, q = draft->proposal.chance;
  return (interval){tb_block_weight(weight.least, p.least, q.most),
                    tb_block_weight(weight.most, p.most, q.least)};
}

/* Works forward from the last weight that is known: the first, or one that is surely capped at 1.
 */
static double exact_weight(judged *drafts, interval *weights, uint32_t index) {
  uint32_t known = index;
  while (weights[known].least != weights[known].most) known--;
  for (; known < index; known++) {
    settle_draft(&drafts[known]);
    weights[known + 1] = weight_after(&drafts[known], weights[known]);
  }
  return weights[index].least;
}

static bool is_below_weight(double value, judged *drafts, interval *weights, uint32_t index) {
  if (value < weights[index].least) return true;
  return value < weights[index].most && value < exact_weight(drafts, weights, index);
}

static tombola_status accept_first(judged *drafts, uint32_t count, tb_round *round) {
  for (uint32_t i = 0; i < count; i++) TB_TRY(accept(&drafts[i], round));
  return TOMBOLA_OK;
}

static tombola_status verify_by_block(tb_job *job, workspace *work) {
  tb_round *round = job->round;
  workspace_reset(work);
  judged *drafts = take(work, round->draft_count * sizeof *drafts / sizeof(float));
  interval *weights = take(work, (round->draft_count + 1) * sizeof *weights / sizeof(float));
  if (!drafts || !weights) return TOMBOLA_OUT_OF_MEMORY;
  weights[0] = (interval){1, 1};
  uint32_t count = 0;
  for (; count < round->draft_count && is_below_weight(0, drafts, weights, count); count++) {
    TB_TRY(open_draft(&drafts[count], job, count, work));
    weights[count + 1] = weight_after(&drafts[count], weights[count]);
  }
  if (is_below_weight(tb_acceptance_uniform(round->noise, count), drafts, weights, count)) {
    TB_TRY(accept_first(drafts, count, round));
    return draw_at(job, round->drafts[count - 1].next, work);
  }
  /* A test that passes needs the residual for its draw, if not to decide. */
  residual left;
  bool passed = false;
  while (!passed && count) {
    const double uniform = tb_acceptance_uniform(round->noise, --count);
    if (!is_below_weight(uniform, drafts, weights, count)) continue;
    const double weight = exact_weight(drafts, weights, count);
    if (!sum_residual_at(&left, &drafts[count], weight, work)) return TOMBOLA_OUT_OF_MEMORY;
    passed = tb_block_accepts(weight, uniform, false, left.mass);
  }
  /* The first weight is 1, which passes every test. */
  if (!passed) __builtin_unreachable();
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
