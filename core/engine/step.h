/* Reading a step: its shape, and the defaults of its arrays. */
#ifndef TOMBOLA_CORE_ENGINE_STEP_H
#define TOMBOLA_CORE_ENGINE_STEP_H

#include "core/base/cancellation.h"
#include "core/base/dtype.h"
#include "core/base/pieces.h"
#include "core/base/seeds.h"
#include "core/draw/device_results.h"
#include "tombola/types.h"

/* A step, and what the engine must know of where it comes from and where its results go. */
typedef struct tb_envelope {
  const tombola_step *step;
  /* Unless NULL, these hold the dense rows in place of step->logits.data and draft_logits.data. */
  const tb_pieces *logits, *draft_logits;
  uint32_t slot_limit; /* a row that could give more tokens fails; 0 is no limit */
  tb_device_results device;
  bool replayed;      /* as in tb_batch */
  bool omits_endings; /* Nobody will read them, and a trie's leaf may have millions of items. */
  const tb_cancellation *cancellation; /* or NULL */
} tb_envelope;

/* Gives a caller's step its default row_count, in *copy. Returns the step itself, which may be
 * unreadable, if it needs none. */
const tombola_step *tb_with_row_count(const tombola_step *step, tombola_step *copy);

/* Whether two readable states point to the very same prompt and output, which are not empty. */
bool tb_same_history(const tombola_state *state, const tombola_state *other);

/* Whether they have the same trie and filter, and point to the very same excluded items and list
 * settings. */
bool tb_same_lists(const tombola_state *state, const tombola_state *other);

/* Checks what would make the whole step unreadable or too large: sizes, pointers, shapes, strides
 * and limits. What concerns one row or one change is left to the engine. Sets *score_count to the
 * number of scores that the step returns. */
tombola_status tb_step_check(const tombola_step *step, size_t *score_count, tombola_error *error);

static inline size_t tb_logits_stride(const tombola_step *step) {
  return step->logits.stride ? step->logits.stride : step->vocab_size;
}

static inline uint32_t tb_draft_vocab_size(const tombola_step *step) {
  return step->draft_vocab_size ? step->draft_vocab_size : step->vocab_size;
}

static inline size_t tb_draft_stride(const tombola_step *step) {
  return step->draft_logits.stride ? step->draft_logits.stride : tb_draft_vocab_size(step);
}

static inline size_t tb_mask_stride(const tombola_step *step) {
  return step->masks.stride ? step->masks.stride : step->masks.words;
}

/* Without `kinds`, a search's row is a beam row all the same; see layout.h. */
static inline tombola_row_kind tb_row_kind(const tombola_step *step, uint32_t row) {
  return step->kinds ? step->kinds[row] : TOMBOLA_DRAW;
}

/* Stateless rows that are given one seed between them must still be independent. So a draw or a
 * peek adds its number to the sample index. A draft keeps the noise of the round that verifies it.
 */
static inline uint32_t tb_sample_index_offset(const tombola_step *step, uint32_t row) {
  const tombola_row_kind kind = tb_row_kind(step, row);
  return kind == TOMBOLA_DRAW || kind == TOMBOLA_PEEK ? row : 0;
}

static inline bool tb_rows_share_a_seed(const tombola_step *step) {
  return step->state_count == 1 && !step->seeds && tb_has_seed(step->states->settings);
}

/* Whether the step names a kind of row that can give several tokens. */
static inline bool tb_has_wide_rows(const tombola_step *step) {
  for (uint32_t row = 0; step->kinds && row < step->row_count; row++) {
    const tombola_row_kind kind = step->kinds[row];
    if (kind == TOMBOLA_VERIFY || kind == TOMBOLA_BEAM || kind == TOMBOLA_SCORE_CONTINUATION)
      return true;
  }
  return false;
}

/* None for a row of a kind that does not read them. */
static inline tombola_tokens tb_row_score_tokens(const tombola_step *step, uint32_t row) {
  const tombola_row_kind kind = tb_row_kind(step, row);
  const bool reads = kind == TOMBOLA_SCORE || kind == TOMBOLA_SCORE_CONTINUATION;
  return reads && step->score_tokens ? step->score_tokens[row] : (tombola_tokens){0};
}

static inline bool tb_has_device_drafts(const tombola_step *step) {
  return step->device_drafts.tokens || step->device_drafts.tokens64;
}

/* None for a row of a kind that has no drafts. */
static inline tombola_drafts tb_row_drafts(const tombola_step *step, uint32_t row) {
  const tombola_row_kind kind = tb_row_kind(step, row);
  if (kind != TOMBOLA_DRAFT && kind != TOMBOLA_VERIFY) return (tombola_drafts){0};
  return step->drafts ? step->drafts[row]
                      : (tombola_drafts){.tokens.count = step->device_drafts.width};
}

/* Whether a row's drafts, in a step that has passed its check, are in device memory. */
static inline bool tb_are_on_device(tombola_tokens drafts) { return drafts.count && !drafts.ids; }

/* Drafts on the host without their padding, which starts at the first -1. */
static inline tombola_tokens tb_unpadded(tombola_tokens drafts) {
  for (size_t i = 0; drafts.ids && i < drafts.count; i++)
    if (drafts.ids[i] == -1) drafts.count = i;
  return drafts;
}

/* The logits rows that a row reads by default, unless it is a search's. */
static inline uint32_t tb_default_logits_count(const tombola_step *step, uint32_t row) {
  const tombola_row_kind kind = tb_row_kind(step, row);
  if (kind == TOMBOLA_SCORE_CONTINUATION) return (uint32_t)tb_row_score_tokens(step, row).count;
  return 1 + (kind == TOMBOLA_VERIFY ? (uint32_t)tb_row_drafts(step, row).tokens.count : 0);
}

static inline uint32_t tb_row_logits_count(const tombola_step *step, uint32_t row) {
  return step->logits_counts ? step->logits_counts[row] : tb_default_logits_count(step, row);
}

/* The most slots that a round or a continuation of the step may fill; 0 if it has neither. */
static inline uint32_t tb_longest_row(const tombola_step *step) {
  uint32_t most = 0;
  for (uint32_t row = 0; step->kinds && row < step->row_count; row++) {
    const bool verifies = step->kinds[row] == TOMBOLA_VERIFY;
    if (!verifies && step->kinds[row] != TOMBOLA_SCORE_CONTINUATION) continue;
    const uint32_t limit = verifies ? TOMBOLA_MAX_DRAFTS + 1 : TOMBOLA_MAX_READS;
    const uint32_t slots = tb_default_logits_count(step, row);
    if (slots > most && limit > most) most = slots < limit ? slots : limit;
  }
  return most;
}

/* The room that a row takes in the scores, whether or not it succeeds. */
static inline size_t tb_row_score_count(const tombola_step *step, uint32_t row) {
  const tombola_row_kind kind = tb_row_kind(step, row);
  if (kind == TOMBOLA_SCORE_ALL) return step->vocab_size;
  return kind == TOMBOLA_SCORE && step->score_tokens ? step->score_tokens[row].count : 0;
}

#endif
