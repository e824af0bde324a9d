/* An open row. Its views, cuts and sums are made when an operation first needs them. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_ROW_H
#define TOMBOLA_CORE_CPU_KERNEL_ROW_H

#include "core/base/error.h"
#include "core/cpu/kernel/select.h"
#include "core/cpu/kernel/shape.h"

typedef struct measured {
  distribution of; /* its row is NULL until it is made */
  uint64_t mass;   /* 0 until it is summed */
  tb_normalizer normalizer;
} measured;

typedef struct row_state {
  view shaped, shortlist, raw;
  const tb_row_plan *plan;
  const char *const *blocks; /* as in a view */
  workspace *work;
  distribution truncated; /* what top-p judges by; its row is NULL until it is made */
  measured modes[2];      /* by tombola_logprobs_mode */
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
  state->truncated.row = state->modes[0].of.row = state->modes[1].of.row = NULL;
  state->modes[0].mass = state->modes[1].mass = 0;
  take_for_groups(work, plan->columns / GROUP + 1);
  return TOMBOLA_OK;
}

static tombola_status open_row(row_state *state, const tb_row_plan *plan, tb_job *job,
                               workspace *work) {
  TB_TRY(start_row(state, plan, job, work));
  return open_shaped(plan, state->blocks, &state->shaped, work, &job->culprit);
}

/* Makes the few gathered columns that a cut keeps a row of their own. */
static bool open_shortlist(row_state *state, uint32_t gathered, cut kept) {
  workspace *work = state->work;
  float *logits = take(work, gathered), *group_max = take(work, gathered / GROUP);
  uint32_t *ids = take(work, gathered);
  if (work->exhausted) return false;
  const uint32_t count = copy_kept(work, gathered, kept, logits, ids);
  for (uint32_t i = 0; state->shaped.ids && i < count; i++)
    ids[i] = (uint32_t)state->shaped.ids[ids[i]];
  view_start(&state->shortlist, logits, NULL, TOMBOLA_F32, count, (const int32_t *)ids, group_max);
  scan(&state->shortlist);
  return true;
}

/* Applies top-k to a cut. If few columns stay, *gathered include them; otherwise it is 0. */
static bool gather_if_few(row_state *state, cut *kept, uint32_t *gathered) {
  const tb_sampling_params *params = state->plan->params;
  const view *row = &state->shaped;
  workspace *work = state->work;
  const bool counts = params->top_k && params->top_k < row->columns;
  *gathered = 0;
  if (!counts && kept->logit == -FLT_MAX) return true;
  if (!take_for_selection(work, state->plan->columns)) return false;
  if (counts) {
    *kept = cut_to_count(row, *kept, params->top_k, work, gathered);
    if (params->top_k <= SHORTLIST) return true;
  } else {
    const uint32_t groups = list_groups(row, *kept, work->group_list);
    if (groups <= SHORTLIST / 4) *gathered = gather(row, *kept, groups, UINT32_MAX, work);
  }
  if (*gathered > SHORTLIST) *gathered = 0;
  return true;
}

static float min_p_limit(const row_state *state) {
  const tb_sampling_params *params = state->plan->params;
  return tb_min_p_limit(state->shaped.max, params->cut_temperature, params->log_min_p);
}

static bool truncate_row(row_state *state) {
  if (state->truncated.row) return true;
  const tb_sampling_params *params = state->plan->params;
  const view *row = &state->shaped;
  if (params->temperature == 0) {
    state->truncated = distribution_of(row, (cut){row->max, (int32_t)first_column(row)}, 1);
    return true;
  }
  cut kept = cut_at_least(params->min_p_last ? -FLT_MAX : min_p_limit(state));
  uint32_t gathered;
  if (!gather_if_few(state, &kept, &gathered)) return false;
  if (gathered) {
    if (!open_shortlist(state, gathered, kept)) return false;
    row = &state->shortlist;
    kept = cut_at_least(-FLT_MAX);
  }
  state->truncated = distribution_of(row, kept, params->cut_temperature);
  return true;
}

/* Applies what follows top-p to a cut of the truncated row. */
static distribution drawn_from(const row_state *state, cut kept) {
  const tb_sampling_params *params = state->plan->params;
  distribution of = state->truncated;
  of.kept = params->min_p_last ? cut_raised(kept, min_p_limit(state)) : kept;
  if (params->temperature == params->cut_temperature) return of;
  return distribution_of(of.row, of.kept, params->temperature);
}

static bool make_processed(row_state *state, distribution *of) {
  if (!truncate_row(state)) return false;
  const tb_sampling_params *params = state->plan->params;
  cut kept = state->truncated.kept;
  if (params->top_p != 1 && params->temperature != 0) {
    if (!take_for_selection(state->work, state->plan->columns)) return false;
    kept = cut_to_nucleus(&state->truncated, params->top_p, state->work);
  }
  *of = drawn_from(state, kept);
  return true;
}

static bool make_raw(row_state *state, distribution *of) {
  const bool same = leaves_row_as_given(state->plan);
  if (!same && !open_raw(state->plan, state->blocks, &state->raw, state->work)) return false;
  *of = distribution_of(same ? &state->shaped : &state->raw, cut_at_least(-FLT_MAX),
                        state->plan->params->raw_temperature);
  return true;
}

/* This and the next are NULL if memory runs out. */
static const distribution *distribution_as(row_state *state, tombola_logprobs_mode mode) {
  distribution *of = &state->modes[mode].of;
  if (of->row) return of;
  return (mode == TOMBOLA_LOGPROBS_RAW ? make_raw : make_processed)(state, of) ? of : NULL;
}

static const measured *measured_as(row_state *state, tombola_logprobs_mode mode) {
  measured *made = &state->modes[mode];
  const distribution *of = distribution_as(state, mode);
  if (!of) return NULL;
  if (mode == TOMBOLA_LOGPROBS_RAW && tb_is_sparse(state->plan)) {
    made->normalizer = (tb_normalizer){0, 1, *state->plan->input.sparse.log_normalizer};
  } else if (!made->mass) {
    made->mass = mass_under(of, of->kept, state->work);
    made->normalizer = tb_normalizer_of(of->row->max, of->temperature, made->mass);
  }
  return made;
}

#endif
