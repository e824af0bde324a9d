/* Verifies a round, as core/draw/acceptance.h defines it, reading only the rows that it reaches.
 *
 * Exact sums over whole rows would take most of the time, and few answers need them. Each test and
 * each residual is monotone in each mass, rounding included. So where the two ends of the masses'
 * bounds give one answer, that is the exact answer. Where they differ, the bounds are narrowed. */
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

/* How a row's tail is known. Each costs several times the one before. */
typedef enum precision { BY_MAXIMA, ROUGH, EXACT } precision;

/* One of the rows that a draft is judged by, and the draft's probability in it. */
typedef struct judge_row {
  row_state state;
  float weight;
  estimate known;
  precision reached;
  mass_bounds mass;
  interval chance;
} judge_row;

typedef struct judged {
  judge_row target, proposal;
  const tb_draft_position *position;
  int32_t token;
} judged;

static void set_bounds(judge_row *row, precision reached, mass_bounds mass) {
  row->reached = reached;
  row->mass = mass;
  row->chance =
      (interval){tb_probability(row->weight, mass.most), tb_probability(row->weight, mass.least)};
}

/* The row's processed distribution has been made, so this cannot fail. */
static void refine_row(judge_row *row, precision wanted) {
  if (row->reached >= wanted) return;
  if (wanted == ROUGH) {
    sum_tail_roughly(&row->known, row->state.work);
    set_bounds(row, ROUGH, bounds_of_total(&row->known));
  } else {
    const uint64_t mass = measured_as(&row->state, TOMBOLA_LOGPROBS_PROCESSED)->mass;
    set_bounds(row, EXACT, (mass_bounds){mass, mass});
  }
}

static tombola_status open_judge(judge_row *row, const tb_row_plan *plan, int32_t token,
                                 tb_job *job, workspace *work) {
  TB_TRY(open_row(&row->state, plan, job, work));
  const distribution *of = distribution_as(&row->state, TOMBOLA_LOGPROBS_PROCESSED);
  if (!of || !start_estimate(&row->known, of, work)) return TOMBOLA_OUT_OF_MEMORY;
  row->weight = tb_weight(lanes_of(kept_logit(of, column_of(of->row, token))), &of->scale)[0];
  set_bounds(row, row->known.tail_groups ? BY_MAXIMA : EXACT, bounds_of_total(&row->known));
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

static void refine_draft(judged *draft, precision wanted) {
  refine_row(&draft->target, wanted);
  refine_row(&draft->proposal, wanted);
}

static tombola_status emit(judged *draft, int32_t token) {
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

/* ---- The weights of `block` ---- */

static interval weight_after(const judged *draft, interval weight) {
  const interval p = draft->target.chance, q = draft->proposal.chance;
  return (interval){tb_block_weight(weight.least, p.least, q.most),
                    tb_block_weight(weight.most, p.most, q.least)};
}

/* Works forward from the last weight that is known: the first, or one that is surely capped at 1.
 */
static interval refine_weight(judged *drafts, interval *weights, uint32_t index, precision wanted) {
  uint32_t known = index;
  while (known && weights[known].least != weights[known].most) known--;
  for (; known < index; known++) {
    refine_draft(&drafts[known], wanted);
    weights[known + 1] = weight_after(&drafts[known], weights[known]);
  }
  return weights[index];
}

static bool is_below_weight(double value, judged *drafts, interval *weights, uint32_t index) {
  for (precision wanted = ROUGH; wanted <= EXACT; wanted++)
    if (value >= weights[index].least && value < weights[index].most)
      (void)refine_weight(drafts, weights, index, wanted);
  return value < weights[index].least;
}

/* ---- Stopping at a draft: the test of its residual, and the draw from that ---- */

/* What stopping gives in place of a token. */
enum { UNDECIDED = -1, FAILS_TEST = -2 };

/* But for its rounding, tb_block_accepts is monotone in the residual's mass. Moving the weight by
 * this much outweighs that rounding. */
#define WEIGHT_SLACK 0x1p-48

/* Bounds seldom decide where the tail may have more than this share of the probability. */
#define HEAVIEST_TAIL 0x1p-4

static bool sum_residual_at(residual *left, const judged *draft, tb_residual_scale scale,
                            cut listed, workspace *work) {
  return sum_residual(left, draft->target.known.of, draft->proposal.known.of, scale, listed, work);
}

/* Sums the residual over the target's head alone, at its least and at its most. The tail may add up
 * to its w * p, at any place in the running sum. False if memory runs out. */
static bool stop_by_bounds(const judged *draft, interval weight, double uniform, int32_t *token,
                           workspace *work) {
  const mass_bounds p = draft->target.mass, q = draft->proposal.mass;
  const estimate *known = &draft->target.known;
  const tb_residual_scale highest = tb_residual_scale_of(weight.most, p.least, q.most);
  const tb_residual_scale lowest = tb_residual_scale_of(weight.least, p.most, q.least);
  /* Each column's residual may be rounded up. */
  const uint64_t tail =
      as_mass((double)known->tail.most * highest.target + (double)known->tail_groups * GROUP);
  if ((double)tail > HEAVIEST_TAIL * TB_UNIT_MASS) return true;
  residual least, most;
  if (!sum_residual_at(&most, draft, highest, known->head, work)) return false;
  if (!tb_block_accepts(weight.most + WEIGHT_SLACK, uniform, false, most.mass + tail)) {
    *token = FAILS_TEST;
    return true;
  }
  if (!sum_residual_at(&least, draft, lowest, known->head, work)) return false;
  if (!tb_block_accepts(weight.least - WEIGHT_SLACK, uniform, false, least.mass)) return true;
  const tb_noise_key *noise = &draft->position->target->noise;
  const uint64_t earliest = tb_residual_mark(noise, least.mass);
  const int32_t first = earliest >= tail ? token_at_mark(&most, earliest - tail) : -1;
  if (first >= 0 && first == token_at_mark(&least, tb_residual_mark(noise, most.mass + tail)))
    *token = first;
  return true;
}

static tombola_status stop_exactly(judged *draft, double weight, double uniform, int32_t *token,
                                   workspace *work) {
  const distribution *target = draft->target.known.of;
  const tb_residual_scale scale =
      tb_residual_scale_of(weight, draft->target.mass.least, draft->proposal.mass.least);
  residual left;
  if (!sum_residual_at(&left, draft, scale, cut_of_mass(target, target->kept), work))
    return TOMBOLA_OUT_OF_MEMORY;
  *token = FAILS_TEST;
  if (!tb_block_accepts(weight, uniform, false, left.mass)) return TOMBOLA_OK;
  if (!left.mass) return draw(&draft->target.state, token);
  *token = token_at_mark(&left, tb_residual_mark(&draft->position->target->noise, left.mass));
  /* No token is found only if the logits were rewritten during the step. */
  return *token < 0 ? TOMBOLA_NOTHING_LEFT : TOMBOLA_OK;
}

/* Gives the token that takes the place of draft `index`, or FAILS_TEST. A weight of 1 passes every
 * test. */
static tombola_status stop_at(judged *drafts, interval *weights, uint32_t index, double uniform,
                              int32_t *token, workspace *work) {
  judged *draft = &drafts[index];
  *token = UNDECIDED;
  for (precision wanted = BY_MAXIMA; *token == UNDECIDED; wanted++) {
    const interval weight = refine_weight(drafts, weights, index, wanted);
    refine_draft(draft, wanted);
    const bool has_masses = draft->target.reached == EXACT && draft->proposal.reached == EXACT;
    if (has_masses && weight.least == weight.most)
      return stop_exactly(draft, weight.least, uniform, token, work);
    if (!stop_by_bounds(draft, weight, uniform, token, work)) return TOMBOLA_OUT_OF_MEMORY;
  }
  return TOMBOLA_OK;
}

/* ---- The two rules ---- */

static bool token_rule_accepts(judged *draft, double uniform, double threshold) {
  const interval *p = &draft->target.chance, *q = &draft->proposal.chance;
  for (precision wanted = ROUGH; wanted <= EXACT; wanted++)
    if (tb_token_accepts(p->least, q->most, uniform, threshold) !=
        tb_token_accepts(p->most, q->least, uniform, threshold))
      refine_draft(draft, wanted);
  return tb_token_accepts(p->least, q->most, uniform, threshold);
}

static tombola_status verify_by_token(tb_job *job, workspace *work) {
  tb_round *round = job->round;
  judged draft;
  for (uint32_t i = 0; i < round->draft_count; i++) {
    workspace_reset(work);
    TB_TRY(open_draft(&draft, job, i, work));
    if (!token_rule_accepts(&draft, tb_acceptance_uniform(round->noise, i), round->threshold)) {
      int32_t token;
      TB_TRY(stop_at(&draft, &(interval){1, 1}, 0, 0, &token, work));
      return emit(&draft, token);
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
  int32_t token = FAILS_TEST;
  while (token == FAILS_TEST && count) {
    const double uniform = tb_acceptance_uniform(round->noise, --count);
    if (is_below_weight(uniform, drafts, weights, count))
      TB_TRY(stop_at(drafts, weights, count, uniform, &token, work));
  }
  /* The first weight is 1, which passes every test. */
  if (token == FAILS_TEST) __builtin_unreachable();
  TB_TRY(accept_first(drafts, count, round));
  return emit(&drafts[count], token);
}

static tombola_status run_round(tb_job *job, workspace *work) {
  job->round->accepted = 0;
  if (job->round->rule == TOMBOLA_RULE_MATCH) return verify_by_match(job, work);
  return job->round->rule == TOMBOLA_RULE_TOKEN ? verify_by_token(job, work)
                                                : verify_by_block(job, work);
}

#endif
