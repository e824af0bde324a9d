/* The operations that make a shard's digest. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_SLICE_H
#define TOMBOLA_CORE_CPU_KERNEL_SLICE_H

#include "core/cpu/kernel/gumbel.h"
#include "core/cpu/kernel/row.h"

static cut cut_at_mark(const view *row, tb_mark mark) {
  uint32_t column = (uint32_t)mark.token < row->columns ? (uint32_t)mark.token : row->columns;
  if (row->ids) column = (uint32_t)tb_lower_bound(row->ids, row->columns, mark.token);
  return cut_ahead_of(mark.logit, column);
}

static void list_frontier(const distribution *of, const tb_noise_key *key, tb_operation *operation,
                          workspace *work) {
  const view *row = of->row;
  const uint32_t first = row->max > -INFINITY ? first_column(row) : TB_ABSENT;
  cut remaining = cut_at_mark(row, *operation->shard->marks);
  uint32_t count = 0;
  for (; count < operation->count && first != TB_ABSENT && cut_keeps(remaining, row->max, first);
       count++) {
    const tb_candidate winner = gumbel_max(of, remaining, key, work);
    if (winner.index >= row->columns) break;
    operation->tokens[count] = token_at(row, winner.index);
    operation->logits[count] = winner.logit;
    remaining = cut_ahead_of(winner.logit, winner.index);
  }
  operation->count = count;
}

static void sum_ahead(const view *row, const tb_operation *operation, workspace *work) {
  const tb_shard_operands *shard = operation->shard;
  const distribution of = {row, cut_at_least(-FLT_MAX), shard->max, shard->temperature,
                           tb_scale_of(shard->max, shard->temperature)};
  for (uint32_t i = 0; i < operation->count; i++) {
    const cut ahead = cut_at_mark(row, shard->marks[i]);
    shard->masses[i] = mass_under(&of, ahead, work);
    if (operation->ranks) operation->ranks[i] = count_under(row, ahead, work);
  }
}

/* False if memory runs out. */
static bool write_given(const row_state *state, const tb_operation *operation) {
  view given;
  float *logits = take(state->work, operation->count);
  if (!start_as_given(state->plan, state->blocks, &given, state->work)) return false;
  read_tokens(&given, operation->tokens, operation->count, logits);
  memcpy(operation->shard->given, logits, operation->count * sizeof *logits);
  return true;
}

#endif
