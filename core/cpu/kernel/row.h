/* The CPU kernel reads a row of logits once, and keeps the maximum of each group of 64 (scan.h).
 * Masks, biases and penalties then correct the few maxima that they change (shape.h). From there
 * on, truncation (chain.h) and the draw (gumbel.h) use the maxima as bounds, and read again only
 * the groups that can matter.
 *
 * This file holds what is known of one row while its operations (operations.h) run. Each view, cut
 * and sum is made when an operation first needs it, so a plain draw pays for no logprobs. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_ROW_H
#define TOMBOLA_CORE_CPU_KERNEL_ROW_H

#include "core/base/error.h"
#include "core/cpu/kernel/chain.h"
#include "core/cpu/kernel/shape.h"
#include "core/draw/as_given.h"

typedef struct measured {
  distribution of; /* its row is NULL until it is made */
  uint64_t mass;   /* 0 until it is summed */
  tb_normalizer normalizer;
} measured;

typedef struct row_state {
  view shaped, raw;
  const tb_row_plan *plan;
  const char *const *blocks; /* as in a view */
  workspace *work;
  /* The chain as far as its last_top_p. Its row is NULL until that has run. */
  tb_chain_state before_top_p;
  measured modes[2]; /* see measured_in */
} row_state;

/* Copies only the blocks that straddle two pieces. NULL if memory runs out. */
static const char *const *find_blocks(const tb_row_plan *plan, tb_arena *scratch) {
  const size_t width = tb_dtype_bytes(plan->input.dtype), bytes = plan->columns * width,
               whole = BLOCK * width, offset = plan->input.scattered.offset;
  const char **blocks = TB_ARENA_NEW(scratch, const char *, plan->columns / BLOCK + 1);
  const tb_piece *piece = tb_piece_at(plan->input.scattered.pieces, offset);
  for (size_t i = 0, at = 0; blocks && at < bytes; i++, at += whole) {
    blocks[i] =
        tb_pieces_read(&piece, offset + at, bytes - at < whole ? bytes - at : whole, scratch);
    if (!blocks[i]) return NULL;
  }
  return blocks;
}

/* The blocks before a slice share one of -inf, and the block that it starts in is a copy. */
static const char *const *find_slice_blocks(const tb_row_plan *plan, tb_arena *scratch) {
  const size_t width = tb_dtype_bytes(plan->input.dtype), whole = BLOCK * width,
               first = plan->input.slice.first_column;
  const char *logits = plan->input.slice.from_first.logits;
  const char **blocks = TB_ARENA_NEW(scratch, const char *, plan->columns / BLOCK + 1);
  char *nothing = tb_arena_take(scratch, 2, whole);
  if (!blocks || !nothing) return NULL;
  fill_with_nothing(nothing, plan->input.dtype, 2 * whole);
  size_t start = 0;
  for (; start + BLOCK <= first; start += BLOCK) blocks[start / BLOCK] = nothing;
  const size_t end = start + BLOCK < plan->columns ? start + BLOCK : plan->columns;
  blocks[start / BLOCK] = nothing + whole;
  memcpy(nothing + whole + (first - start) * width, logits, (end - first) * width);
  for (start += BLOCK; start < plan->columns; start += BLOCK)
    blocks[start / BLOCK] = logits + (start - first) * width;
  return blocks;
}

/* Makes no view yet. From here on, a failure of the job is this row's. */
static tombola_status start_row(row_state *state, const tb_row_plan *plan, tb_job *job,
                                workspace *work) {
  job->failed = state->plan = plan;
  state->work = work;
  state->blocks = NULL;
  const bool is_scattered = plan->input.kind == TB_SCATTERED;
  if (is_scattered || tb_first_column(&plan->input)) {
    state->blocks = (is_scattered ? find_blocks : find_slice_blocks)(plan, work->arena);
    if (!state->blocks) return TOMBOLA_OUT_OF_MEMORY;
  }
  state->before_top_p.kept.row = state->modes[0].of.row = state->modes[1].of.row = NULL;
  state->modes[0].mass = state->modes[1].mass = 0;
  take_for_groups(work, plan->columns / GROUP + 1);
  return TOMBOLA_OK;
}

static tombola_status open_row(row_state *state, const tb_row_plan *plan, tb_job *job,
                               workspace *work) {
  TB_TRY(start_row(state, plan, job, work));
  return open_shaped(plan, state->blocks, &state->shaped, work, &job->culprit);
}

/* Runs the chain as far as its last_top_p, once. */
TB_INLINE tb_chain_state before_top_p(row_state *state) {
  if (state->before_top_p.kept.row) return state->before_top_p;
  const tb_chain *chain = &state->plan->params->chain;
  const tb_chain_state whole = {{&state->shaped, cut_at_least(-FLT_MAX)}, 1};
  tb_chain_state now = run_stages(whole, state->plan, 0, chain->last_top_p);
  if (chain->temperature != 0) now.kept = shortened(now.kept);
  state->before_top_p = now;
  return now;
}

/* What is left once the chain has gone on from stage `next`. */
TB_INLINE distribution rest_of_chain(row_state *state, uint32_t next) {
  const uint32_t count = state->plan->params->chain.count;
  tb_chain_state now = before_top_p(state);
  if (next < count) now = run_stages(now, state->plan, next, count);
  return distribution_at(now.kept, now.temperature);
}

static bool make_processed(row_state *state, distribution *of) {
  *of = rest_of_chain(state, state->plan->params->chain.last_top_p);
  return !state->work->exhausted;
}

static bool make_raw(row_state *state, distribution *of) {
  const bool same = leaves_row_as_given(state->plan);
  if (!same && !open_raw(state->plan, state->blocks, &state->raw, state->work)) return false;
  *of = distribution_of(same ? &state->shaped : &state->raw, cut_at_least(-FLT_MAX),
                        state->plan->params->raw_temperature);
  return true;
}

/* As in the raw view, a NaN or +inf that something else forbids counts as -inf. */
static bool open_masked(const row_state *state, view *row) {
  const tb_row_plan plan = tb_plan_as_given(state->plan, TOMBOLA_LOGPROBS_MASKED);
  if (!start_as_given(&plan, state->blocks, row, state->work)) return false;
  uint64_t *allowed = take(state->work, (size_t)2 * row->groups);
  if (!allowed) return false;
  if (row->ids) {
    memset(allowed, 0, row->groups * sizeof *allowed);
    for (uint32_t column = 0; column < row->columns; column++)
      if (mask_allows(&plan, (uint32_t)row->ids[column])) allowed[column / GROUP] |= bit_of(column);
  } else {
    mark_allowed(&plan, row->groups, allowed);
  }
  row->allowed = allowed;
  if (scan(row)) return true;
  for (uint32_t group = 0; group < row->groups; group++)
    allowed[group] &= usable_columns(row, group);
  scan(row);
  return true;
}

static bool make_masked(row_state *state, distribution *of) {
  tb_row_plan unmasked = *state->plan;
  unmasked.mask = NULL;
  const bool same = leaves_row_as_given(&unmasked);
  if (!same && !open_masked(state, &state->raw)) return false;
  *of = distribution_of(same ? &state->shaped : &state->raw, cut_at_least(-FLT_MAX), 1);
  return true;
}

static bool make_tempered(row_state *state, distribution *of) {
  const tb_chain_state whole = {{&state->shaped, cut_at_least(-FLT_MAX)}, 1};
  *of = distribution_at(whole.kept, apply_temperature(whole, &state->plan->params->tempering));
  return true;
}

/* A row's operations use the processed distribution, and at most one other. */
static measured *measured_in(row_state *state, tombola_logprobs_mode mode) {
  return &state->modes[mode == TOMBOLA_LOGPROBS_PROCESSED];
}

/* This and the next two are NULL if memory runs out. */
static const distribution *distribution_as(row_state *state, tombola_logprobs_mode mode) {
  distribution *of = &measured_in(state, mode)->of;
  if (of->row) return of;
  if (mode == TOMBOLA_LOGPROBS_PROCESSED) return make_processed(state, of) ? of : NULL;
  if (mode == TOMBOLA_LOGPROBS_RAW) return make_raw(state, of) ? of : NULL;
  if (mode == TOMBOLA_LOGPROBS_MASKED) return make_masked(state, of) ? of : NULL;
  return make_tempered(state, of) ? of : NULL;
}

/* Several operations report on the kept set, and a shortlist spares each a pass over the groups. */
static bool shorten_processed(row_state *state) {
  if (!distribution_as(state, TOMBOLA_LOGPROBS_PROCESSED)) return false;
  distribution *of = &measured_in(state, TOMBOLA_LOGPROBS_PROCESSED)->of;
  *of = distribution_at(shortened((kept_set){of->row, of->kept}), of->temperature);
  return !state->work->exhausted;
}

static void set_mass(measured *made, uint64_t mass) {
  made->mass = mass;
  made->normalizer = tb_normalizer_of(made->of.row->max, made->of.temperature, mass);
}

static const measured *measured_as(row_state *state, tombola_logprobs_mode mode) {
  measured *made = measured_in(state, mode);
  const distribution *of = distribution_as(state, mode);
  if (!of) return NULL;
  if (mode == TOMBOLA_LOGPROBS_RAW && tb_is_sparse(state->plan))
    made->normalizer = (tb_normalizer){0, 1, *state->plan->input.sparse.log_normalizer};
  else if (!made->mass)
    set_mass(made, mass_under(of, of->kept, state->work));
  return made;
}

/* One pass gives both the mass and the entropy. */
static const measured *measured_with_entropy(row_state *state, tombola_logprobs_mode mode,
                                             float *entropy) {
  const distribution *of = distribution_as(state, mode);
  if (!of) return NULL;
  const tb_entropy_sums sums = entropy_sums_of(of, state->work);
  *entropy = (float)tb_entropy(sums);
  set_mass(measured_in(state, mode), sums.mass);
  return measured_in(state, mode);
}

#endif
