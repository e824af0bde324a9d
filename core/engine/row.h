/* A row of a step, from plan to commit, and what each kind of row does on the way. */
#ifndef TOMBOLA_CORE_ENGINE_ROW_H
#define TOMBOLA_CORE_ENGINE_ROW_H

#include "core/draw/backend.h"
#include "core/engine/outcome.h"
#include "core/engine/step.h"
#include "core/sequence/branch.h"

enum { TB_MOST_HISTORY_ENTRIES = 1 << 26 };

/* What the rows of one step share. */
typedef struct tb_planner {
  tb_envelope envelope;
  /* The whole vocabulary, and the part of it that the step's dense rows hold. That is all of it
   * except on a shard, where the step's own vocab_size is only the width of the slice. */
  uint32_t vocab_size;
  tombola_slice slice;
  const struct tb_row_handler *const *handlers; /* by kind of row */
  tb_arena *arena;
  size_t logprobs_left;        /* of TOMBOLA_MAX_LOGPROBS */
  size_t reads_left;           /* of TOMBOLA_MAX_READS */
  size_t history_entries_left; /* of TB_MOST_HISTORY_ENTRIES, for continuations */
  tb_backend *backend;
  tb_backend *host;                 /* on the CPU; there is one if the step has sparse rows */
  tombola_device_drafts downloaded; /* the host's copy, once a row has needed it */
} tb_planner;

typedef struct tb_row {
  tb_planner *planner;
  uint32_t index; /* in the step */
  tombola_row_kind kind;
  uint64_t first_logits; /* among the draft rows, for a row of kind TOMBOLA_DRAFT */
  uint32_t logits_count;
  int64_t first_mask; /* -1 is none */
  tb_sequence *sequence;
  uint32_t sample_index;   /* its sequence's, unless it shares that and a seed with other rows */
  tb_row_outcome *outcome; /* has its seed and position before the row is planned */
  tb_job *job;
  void *own; /* the handler's own state for this row */
} tb_row;

/* Every row plan that the engine makes is the first member of one of these. */
typedef struct tb_plan {
  tb_row_plan row;
  uint64_t input; /* the logits row or draft row that it reads */
  bool is_draft;
  /* Of a partial row that left out a token which is allowed: no such token ranks ahead of this,
   * once it is biased and penalised. */
  bool is_partial;
  tb_mark best_left_out;
  const char *cause; /* of its refusal, if it has one */
} tb_plan;

/* What one kind of row does. `plan` and `conclude` allocate from the planner's arena, and do not
 * move the sequence. */
typedef struct tb_row_handler {
  tombola_status (*plan)(tb_row *row, tombola_error *error);
  /* Follows a job that succeeded, and completes the outcome. */
  tombola_status (*conclude)(tb_row *row, tombola_error *error);
  /* Follows every row's conclusion, and cannot fail. NULL if the kind never moves a sequence. */
  void (*commit)(const tb_row *row);
} tb_row_handler;

/* With no mask, masked logprobs are the raw ones. */
static inline tombola_logprobs_mode tb_reported_mode(const tb_row *row, const tb_row_plan *plan) {
  const tombola_logprobs_mode mode = row->sequence->config.settings.logprobs_mode;
  return mode == TOMBOLA_LOGPROBS_MASKED && !plan->mask ? TOMBOLA_LOGPROBS_RAW : mode;
}

/* Whether a draw gives more than its token. */
static inline bool tb_reports_anything(const tombola_settings *settings) {
  return settings->logprobs >= 0 || settings->entropy || settings->kept_tokens;
}

extern const tb_row_handler tb_draw_row, tb_peek_row, tb_score_row, tb_draft_row, tb_verify_row,
    tb_beam_row, tb_continuation_row, tb_shard_row;

#endif
