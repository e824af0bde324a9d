/* A step of a search: each beam's row offers its best tokens to the contest. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_OFFER_H
#define TOMBOLA_CORE_CPU_KERNEL_OFFER_H

#include "core/cpu/kernel/operations.h"
#include "core/draw/contest.h"

/* No lower logit reaches the contest's bar. The slack covers a logprob's rounding to f32. */
static double lowest_to_enter(const tb_contest *contest, uint32_t beam,
                              const tb_normalizer *normalizer) {
  const double logprob = contest->bar - contest->beam_scores[beam];
  if (!(logprob > -FLT_MAX / 2 && logprob < FLT_MAX / 2)) return -FLT_MAX;
  const double slack = (fabs(logprob) + fabs(contest->bar) + fabs(normalizer->log_total)) * 0x1p-20;
  const double gap = (logprob + normalizer->log_total - slack - FLT_MIN) / normalizer->rate;
  return normalizer->origin + gap - fabs(normalizer->origin) * 0x1p-50;
}

static tombola_status enter_tokens(const view *row, const tb_operation *operation,
                                   const tb_normalizer *normalizer, tb_contest *contest,
                                   workspace *work) {
  const double lowest = lowest_to_enter(contest, operation->beam, normalizer);
  if (lowest > row->max) return TOMBOLA_OK;
  uint32_t count;
  const tb_pair *order =
      rank_first(row, cut_at_least(tb_round_up(lowest)), operation->count, work, &count);
  if (!order) return TOMBOLA_OUT_OF_MEMORY;
  for (uint32_t i = 0; i < count; i++)
    tb_contest_offer(contest, operation->beam,
                     token_at(row, work->gathered_columns[order[i].value]),
                     work->gathered[order[i].value], normalizer);
  return TOMBOLA_OK;
}

static tombola_status offer(tb_job *job, const tb_operation *operation, workspace *work) {
  row_state state, unbiased, *basis = &state;
  workspace_reset(work);
  TB_TRY(open_row(&state, operation->row, job, work));
  if (operation->basis != operation->row) {
    basis = &unbiased;
    TB_TRY(open_row(basis, operation->basis, job, work));
  }
  const measured *by = measured_as(basis, operation->mode);
  if (!by) return TOMBOLA_OUT_OF_MEMORY;
  return enter_tokens(&state.shaped, operation, &by->normalizer, job->contest, work);
}

static tombola_status run_contest(tb_job *job, workspace *work) {
  for (uint32_t i = 0; i < job->operation_count; i++) {
    const tombola_status status = offer(job, &job->operations[i], work);
    if (status && status != TOMBOLA_NOTHING_LEFT) return status;
  }
  tb_contest_settle(job->contest);
  return TOMBOLA_OK;
}

#endif
