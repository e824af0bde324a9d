/* A row that scores a given continuation. Every position is planned at once, for one job.
 *
 * A branch carries the effect of all its tokens as a delta, which each new token copies, so one
 * branch over the whole continuation would take quadratic time and memory. Instead a private copy
 * of the sequence walks along the tokens. From time to time it leaves a *snapshot* of itself in the
 * step's arena, and the next few positions are planned from a short branch of that. */
#include "core/base/error.h"
#include "core/base/id_map.h"
#include "core/engine/emission.h"
#include "core/sequence/overlay.h"
#include "core/settings/check.h"

typedef struct continuation {
  tombola_tokens tokens;
  tb_plan *plans;
  tb_emission *emissions;
} continuation;

/* The entries of overlays and forbidden lists that the plans of one step's continuations hold. */
static tombola_status count_entries(tb_planner *planner, size_t count, tombola_error *error) {
  if (count > planner->history_entries_left)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED,
                   "the step's continuations would need more than %d entries of penalties and "
                   "bans; score fewer tokens in a step",
                   TB_MOST_HISTORY_ENTRIES);
  planner->history_entries_left -= count;
  return TOMBOLA_OK;
}

/* Plans point to a snapshot's parameters and overlay. The rest of it is read only while the walker
 * stands still. */
static tombola_status take_snapshot(tb_planner *planner, const tb_sequence *walker,
                                    tb_sequence **snapshot, tombola_error *error) {
  const tb_overlay *overlay = &walker->token_counts.overlay;
  TB_TRY(count_entries(planner, overlay->count, error));
  *snapshot = tb_arena_copy(planner->arena, walker, 1, sizeof *walker);
  /* Clipping it here spares each plan a copy of its own. */
  if (!*snapshot || !tb_overlay_clip(&overlay, planner->vocab_size, planner->arena))
    return TB_NO_MEMORY(error);
  tb_overlay *copy = tb_overlay_new(overlay->count, planner->arena);
  if (!copy) return TB_NO_MEMORY(error);
  tb_overlay_copy(copy, overlay);
  (*snapshot)->token_counts.overlay = *copy;
  return TOMBOLA_OK;
}

/* The cost is least when a branch's deltas, together, are about as long as the snapshot's overlay.
 */
static bool is_long_enough(const tb_branch *branch) {
  const uint32_t depth = branch->depth;
  return depth >= 16 && depth * depth >= 2 * branch->sequence->token_counts.overlay.count;
}

/* Plans the positions from *next on, and moves that past them. */
static tombola_status plan_stretch(const tb_row *row, continuation *self, tb_sequence *snapshot,
                                   uint32_t *next, tombola_error *error) {
  tb_row from_snapshot = *row;
  from_snapshot.sequence = snapshot;
  tb_branch branch = tb_branch_of(snapshot);
  while (*next < self->tokens.count && !is_long_enough(&branch)) {
    const int32_t token = self->tokens.ids[*next];
    tb_plan *plan = &self->plans[*next];
    TB_TRY(tb_plan_target(&from_snapshot, &branch, *next, plan, error));
    plan->row.log = NULL; /* No back end should keep a snapshot's overlay. */
    const size_t entries =
        plan->row.forbidden.count + (plan->row.delta ? plan->row.delta->count : 0);
    TB_TRY(count_entries(row->planner, entries, error));
    TB_TRY(tb_schedule_given(row, plan, token, &self->emissions[(*next)++], error));
    /* Nothing is left here, as when the tokens have left the trie, so the job goes no further. */
    if (plan->row.params == &tb_neutral_params) self->tokens.count = *next;
    if (!tb_branch_extend(&branch, token, row->planner->arena)) return TB_NO_MEMORY(error);
  }
  return TOMBOLA_OK;
}

static tombola_status plan_positions(const tb_row *row, continuation *self, tb_sequence *walker,
                                     tombola_error *error) {
  TB_TRY(tb_sequence_copy(walker, row->sequence, row->sample_index, error));
  TB_TRY(tb_sequence_reserve(walker, (uint32_t)self->tokens.count, error));
  for (uint32_t walked = 0, next = 0; next < self->tokens.count;) {
    TB_TRY(tb_check_cancelled(row->planner->envelope.cancellation, error));
    while (walked < next) tb_sequence_push(walker, self->tokens.ids[walked++]);
    if (!tb_sequence_index_repeats(walker)) return TB_NO_MEMORY(error);
    tb_sequence *snapshot;
    TB_TRY(take_snapshot(row->planner, walker, &snapshot, error));
    TB_TRY(plan_stretch(row, self, snapshot, &next, error));
  }
  return TOMBOLA_OK;
}

/* Every position has the same operations, since the settings decide those. */
static tombola_status make_job(const tb_row *row, const continuation *self, tombola_error *error) {
  tb_job *job = row->job;
  const uint32_t each = job->operations_per_row = self->emissions->operation_count;
  job->operation_count = each * (uint32_t)self->tokens.count;
  job->operations = TB_ARENA_NEW(row->planner->arena, tb_operation, job->operation_count);
  if (!job->operations) return TB_NO_MEMORY(error);
  for (size_t i = 0; i < self->tokens.count; i++)
    memcpy(job->operations + i * each, self->emissions[i].operations, each * sizeof(tb_operation));
  return TOMBOLA_OK;
}

static tombola_status check_row(const tb_row *row, tombola_tokens tokens, tombola_error *error) {
  if (!tokens.count) return TB_INVALID(error, "a continuation needs at least one of score_tokens");
  if (row->logits_count != tokens.count)
    return TB_INVALID(error, "a continuation of %zu tokens reads as many logits rows, not %u",
                      tokens.count, row->logits_count);
  TB_TRY(tb_tokens_check("score_tokens", tokens, row->planner->vocab_size, &(uint32_t){0}, error));
  TB_TRY(tb_check_slots(row, row->logits_count, error));
  return tb_check_target_rows(row, error);
}

static tombola_status plan_continuation(tb_row *row, tombola_error *error) {
  tb_planner *planner = row->planner;
  const tombola_tokens tokens = tb_row_score_tokens(planner->envelope.step, row->index);
  TB_TRY(check_row(row, tokens, error));
  continuation *self = row->own = TB_ARENA_NEW(planner->arena, continuation, 1);
  if (!self) return TB_NO_MEMORY(error);
  *self = (continuation){.tokens = tokens};
  TB_TRY(tb_take_plans(planner, row->logits_count, &self->plans, error));
  self->emissions = TB_ARENA_NEW(planner->arena, tb_emission, tokens.count);
  if (!self->emissions) return TB_NO_MEMORY(error);
  tb_sequence walker = {0};
  const tombola_status status = plan_positions(row, self, &walker, error);
  tb_sequence_free(&walker);
  return status ? status : make_job(row, self, error);
}

static tombola_status conclude_continuation(tb_row *row, tombola_error *error) {
  const continuation *self = row->own;
  const uint32_t each = row->job->operations_per_row;
  tb_slot *slots = TB_ARENA_NEW(row->planner->arena, tb_slot, self->tokens.count);
  if (!slots) return TB_NO_MEMORY(error);
  for (size_t i = 0; i < self->tokens.count; i++) {
    slots[i] = self->emissions[i].slot;
    tb_complete_slot(row->job->operations + i * each, each, &slots[i]);
  }
  row->outcome->slots = slots;
  row->outcome->token_count = (uint32_t)self->tokens.count;
  return TOMBOLA_OK;
}

const tb_row_handler tb_continuation_row = {plan_continuation, conclude_continuation, NULL};
