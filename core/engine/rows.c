#include "core/engine/rows.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/base/error.h"
#include "core/engine/device_drafts.h"
#include "core/engine/layout.h"
#include "core/engine/plan.h"
#include "core/sequence/search.h"

static const tb_row_handler *const handlers[] = {
    [TOMBOLA_DRAW] = &tb_draw_row,   [TOMBOLA_PEEK] = &tb_peek_row,
    [TOMBOLA_SCORE] = &tb_score_row, [TOMBOLA_SCORE_ALL] = &tb_score_row,
    [TOMBOLA_DRAFT] = &tb_draft_row, [TOMBOLA_VERIFY] = &tb_verify_row,
    [TOMBOLA_BEAM] = &tb_beam_row,   [TOMBOLA_SCORE_CONTINUATION] = &tb_continuation_row};

tb_row_path tb_whole_rows(const tombola_step *step) {
  return (tb_row_path){handlers, step->vocab_size, {0, step->vocab_size}};
}

tb_row_path tb_sharded_rows(uint32_t vocab_size, tombola_slice slice) {
  /* One handler serves the kinds that a shard can run, and refuses the others. */
  static const tb_row_handler *const sharded[] = {
      [TOMBOLA_DRAW] = &tb_shard_row,  [TOMBOLA_PEEK] = &tb_shard_row,
      [TOMBOLA_SCORE] = &tb_shard_row, [TOMBOLA_SCORE_ALL] = &tb_shard_row,
      [TOMBOLA_DRAFT] = &tb_shard_row, [TOMBOLA_VERIFY] = &tb_shard_row,
      [TOMBOLA_BEAM] = &tb_shard_row,  [TOMBOLA_SCORE_CONTINUATION] = &tb_shard_row};
  _Static_assert(sizeof sharded == sizeof handlers, "every kind of row needs a handler");
  return (tb_row_path){sharded, vocab_size, slice};
}

const char *tb_keep_message(tb_arena *arena, tombola_status status, const tombola_error *error) {
  if (!tb_is_failure(status)) return NULL;
  const char *message = tb_arena_copy(arena, error->message, strlen(error->message) + 1, 1);
  return message ? message : tombola_status_name(status);
}

bool tb_rows_start(tb_rows *rows, const tb_envelope *envelope, const tb_row_path *path,
                   tb_backend *backend, tb_arena *arena) {
  const uint32_t count = envelope->step->row_count;
  /* Field by field, since clearing the whole planner first is a measurable part of a small step. */
  tb_planner *planner = &rows->planner;
  planner->envelope = *envelope;
  planner->vocab_size = path->vocab_size;
  planner->slice = path->slice;
  planner->handlers = path->handlers;
  planner->arena = arena;
  planner->logprobs_left = TOMBOLA_MAX_LOGPROBS;
  planner->reads_left = TOMBOLA_MAX_READS;
  planner->history_entries_left = TB_MOST_HISTORY_ENTRIES;
  planner->backend = backend;
  planner->downloaded = (tombola_device_drafts){0};
  rows->planned = TB_ARENA_NEW(arena, tb_row, count);
  rows->outcomes = TB_ARENA_NEW(arena, tb_row_outcome, count);
  rows->statuses = TB_ARENA_NEW(arena, tombola_status, count);
  rows->batch = (tb_batch){TB_ARENA_NEW(arena, tb_job, count),
                           0,
                           envelope->step,
                           rows->statuses,
                           envelope->device,
                           envelope->replayed,
                           envelope->cancellation};
  return rows->planned && rows->outcomes && rows->statuses && rows->batch.jobs;
}

static tombola_status find_sequence(tb_sequences *sequences,
                                    const tb_temporary_sequences *temporaries, tb_row *row,
                                    tombola_error *error) {
  const tombola_step *step = row->planner->envelope.step;
  uint64_t *seed = &row->outcome->seed;
  if (step->sequences) {
    TB_TRY(tb_sequences_find(sequences, step->sequences[row->index], &row->sequence, error));
    *seed = row->sequence->seed;
    row->sample_index = row->sequence->sample_index;
    return TOMBOLA_OK;
  }
  TB_TRY(tb_temporary_sequence_of(temporaries, row->index, &row->sequence, error));
  row->sample_index = row->sequence->sample_index;
  if (tb_rows_share_a_seed(step)) row->sample_index += tb_sample_index_offset(step, row->index);
  if (row->sequence->catalog)
    row->outcome->unknown_excluded = tb_catalog_unknown_excluded(row->sequence->catalog);
  const tombola_settings *settings = &row->sequence->config.settings;
  if (step->seeds)
    *seed = step->seeds[row->index];
  else
    *seed = tb_has_seed(settings) ? settings->seed : tb_random_seed(&sequences->seeds);
  return TOMBOLA_OK;
}

static bool moves_sequence(const tb_row *row) {
  return row->planner->envelope.step->sequences && handlers[row->kind]->commit;
}

static tombola_status check_kind(const tb_row *row, tombola_error *error) {
  const tb_sequence *sequence = row->sequence;
  if ((unsigned)row->kind > TOMBOLA_SCORE_CONTINUATION)
    return TB_INVALID(error, "%d is no kind of row", (int)row->kind);
  if (row->kind == TOMBOLA_BEAM && !sequence->search)
    return TB_INVALID(error, "a beam row needs a sequence that was added with a beam_width");
  if (row->kind != TOMBOLA_BEAM && sequence->search)
    return TB_INVALID(error, "sequence %" PRIu64 " is a beam search, and takes only beam rows",
                      sequence->id);
  if (moves_sequence(row) && sequence->moving)
    return TB_INVALID(error, "an earlier row of this step draws for sequence %" PRIu64,
                      sequence->id);
  return TOMBOLA_OK;
}

static tombola_status plan_row(tb_account *account, const tb_step_layout *layout, tb_row *row,
                               tombola_error *error) {
  const tombola_step *step = row->planner->envelope.step;
  tb_sequence *sequence = row->sequence;
  tb_row_outcome *outcome = row->outcome;
  outcome->position =
      tb_sequence_position(sequence) + (sequence->search ? sequence->search->depth : 0);
  outcome->finish = sequence->finish;
  /* Stops end nothing in a continuation, so a text can be scored in parts wherever it is cut. */
  if (sequence->finish && row->kind != TOMBOLA_SCORE_CONTINUATION) return TOMBOLA_FINISHED;
  TB_TRY(tb_check_cancelled(row->planner->envelope.cancellation, error));

  const int64_t expected = step->positions ? step->positions[row->index] : -1;
  if (expected != -1 && expected != outcome->position)
    return TB_FAIL(error, TOMBOLA_WRONG_POSITION,
                   "the row expects position %" PRId64 ", but its sequence is at %u", expected,
                   outcome->position);
  TB_TRY(check_kind(row, error));
  if (layout->beams == TB_LAYOUT_MISFIT) return tb_describe_misfit(layout, step, error);
  TB_TRY(tb_sequence_check_ids(sequence, row->planner->vocab_size, error));
  if (moves_sequence(row)) TB_TRY(tb_account_allows_growth(account, sequence, 1, error));
  TB_TRY(row->planner->handlers[row->kind]->plan(row, error));
  if (step->sequences) tb_account_recount(account, sequence);
  sequence->moving |= moves_sequence(row);
  return TOMBOLA_OK;
}

static void fail_row(const tb_row *row, tombola_status status, const tombola_error *error) {
  tb_row_outcome *outcome = row->outcome;
  *outcome = (tb_row_outcome){.status = status,
                              .message = tb_keep_message(row->planner->arena, status, error),
                              .finish = outcome->finish,
                              .seed = outcome->seed,
                              .position = outcome->position,
                              .unknown_excluded = outcome->unknown_excluded};
}

static void widen(uint32_t *width, int32_t wanted, uint32_t vocab_size) {
  if (wanted > (int32_t)*width)
    *width = (uint32_t)wanted < vocab_size ? (uint32_t)wanted : vocab_size;
}

/* A row that fails or has ended counts too, so that the results keep their shape. */
static void note_widths(tb_rows *rows, const tb_row *row) {
  const tombola_settings *settings = &row->sequence->config.settings;
  if (row->kind == TOMBOLA_BEAM && settings->beam_width > (int32_t)rows->beam_width)
    rows->beam_width = (uint32_t)settings->beam_width;
  widen(&rows->top_logprobs, settings->logprobs, rows->planner.vocab_size);
  widen(&rows->kept_tokens, settings->kept_tokens, rows->planner.vocab_size);
}

void tb_rows_plan(tb_rows *rows, tb_sequences *sequences,
                  const tb_temporary_sequences *temporaries) {
  const tombola_step *step = rows->batch.step;
  tb_step_layout layout = {0};
  rows->beam_width = rows->top_logprobs = rows->kept_tokens = 0;
  for (uint32_t index = 0; index < step->row_count; index++) {
    tb_row *row = &rows->planned[rows->batch.job_count];
    *row = (tb_row){.planner = &rows->planner,
                    .index = index,
                    .kind = tb_row_kind(step, index),
                    .outcome = &rows->outcomes[index],
                    .job = &rows->batch.jobs[rows->batch.job_count]};
    *row->outcome = (tb_row_outcome){0};
    *row->job = (tb_job){.row = index};
    tombola_error error;
    tombola_status status = find_sequence(sequences, temporaries, row, &error);
    tb_place_row(&layout, sequences, row);
    if (!status) {
      note_widths(rows, row);
      status = plan_row(&sequences->account, &layout, row, &error);
    }
    rows->statuses[index] = status;
    if (status)
      fail_row(row, status, &error);
    else
      rows->batch.job_count++;
  }
}

tombola_status tb_describe_job(const tb_job *job, tombola_error *error) {
  if (job->status == TOMBOLA_OUT_OF_MEMORY) return TB_NO_MEMORY(error);
  const tb_plan *plan = (const tb_plan *)job->failed;
  if (plan->row.refusal) return TB_FAIL(error, plan->row.refusal, "%s", plan->cause);
  char where[48] = "";
  if (job->round || job->beam_top_k || job->operations_per_row || plan->is_draft)
    (void)snprintf(where, sizeof where, "%s row %" PRIu64 ": ", plan->is_draft ? "draft" : "logits",
                   plan->input);
  if (job->status == TOMBOLA_BAD_LOGITS)
    return TB_FAIL(error, job->status, "%sthe logit of token %d is NaN or +inf", where,
                   job->culprit);
  if (job->round && job->status == TOMBOLA_INVALID_ARGUMENT)
    return TB_INVALID(error, "%sdraft token %d has q = 0, so it was not drawn from this row", where,
                      job->round->drafts[job->culprit].token);
  return TB_FAIL(error, job->status, "%snothing left to sample: every token is forbidden or -inf",
                 where);
}

void tb_rows_commit(tb_rows *rows, tombola_status status, const tombola_error *cause) {
  tb_row *const end = rows->planned + rows->batch.job_count;
  /* Rows of one sequence read it as it was planned, so all conclude before any commits. */
  for (tb_row *row = rows->planned; row < end; row++) {
    tombola_error error;
    tombola_status own = status ? status : tb_check_cancelled(rows->batch.cancellation, &error);
    if (!own && row->job->device_drafts) own = tb_conclude_device_drafts(row, &error);
    if (!own)
      own = row->job->status ? tb_describe_job(row->job, &error)
                             : row->planner->handlers[row->kind]->conclude(row, &error);
    if (own) fail_row(row, own, status ? cause : &error);
  }
  for (const tb_row *row = rows->planned; row < end; row++) {
    if (!moves_sequence(row)) continue;
    row->sequence->moving = false;
    if (!row->outcome->status) handlers[row->kind]->commit(row);
  }
}
