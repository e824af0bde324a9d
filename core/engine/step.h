/* Reading a step: its shape, and the defaults of its arrays. */
#ifndef TOMBOLA_CORE_ENGINE_STEP_H
#define TOMBOLA_CORE_ENGINE_STEP_H

#include "tombola/types.h"

/* Checks what would make the whole step unreadable or too large: sizes, pointers, shapes, strides
 * and limits. What concerns one row or one change is left to the engine. Sets *score_count to the
 * number of scores that the step returns. */
tombola_status tb_step_check(const tombola_step *step, size_t *score_count, tombola_error *error);

static inline size_t tb_dtype_bytes(tombola_dtype dtype) { return dtype == TOMBOLA_F32 ? 4 : 2; }

static inline size_t tb_logits_stride(const tombola_step *step) {
  return step->logits.stride ? step->logits.stride : step->vocab_size;
}

static inline size_t tb_mask_stride(const tombola_step *step) {
  return step->masks.stride ? step->masks.stride : step->masks.words;
}

static inline tombola_row_kind tb_row_kind(const tombola_step *step, uint32_t row) {
  return step->kinds ? step->kinds[row] : TOMBOLA_DRAW;
}

/* The room that a row takes in the scores, whether or not it succeeds. */
static inline size_t tb_row_score_count(const tombola_step *step, uint32_t row) {
  const tombola_row_kind kind = tb_row_kind(step, row);
  if (kind == TOMBOLA_SCORE_ALL) return step->vocab_size;
  return kind == TOMBOLA_SCORE && step->score_tokens ? step->score_tokens[row].count : 0;
}

#endif
