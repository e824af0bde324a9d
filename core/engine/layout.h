/* Finds each row's kind, and the logits and masks that it reads, where a step leaves them unsaid.
 *
 * By default each row starts where the one before ended. Most rows' counts follow from the step,
 * but a beam row's follows from its search, so the walk is made after the step's changes. */
#ifndef TOMBOLA_CORE_ENGINE_LAYOUT_H
#define TOMBOLA_CORE_ENGINE_LAYOUT_H

#include "core/engine/row.h"
#include "core/sequence/sequences.h"

/* How many logits rows each search has, in a step without logits_counts. */
typedef enum tb_beam_layout {
  TB_LAYOUT_UNDECIDED, /* no row so far may be a search's */
  TB_LAYOUT_LIVE_BEAMS,
  TB_LAYOUT_FULL_WIDTH,
  TB_LAYOUT_MISFIT /* neither adds up, so the later rows' logits cannot be found */
} tb_beam_layout;

/* The walk over a step's rows. It starts zeroed. */
typedef struct tb_step_layout {
  uint64_t logits, drafts, masks; /* where the next row's start by default */
  tb_beam_layout beams;
  uint64_t live_rows; /* how many logits rows the step would have under TB_LAYOUT_LIVE_BEAMS */
} tb_step_layout;

/* For tb_place_row: sets the kind and the count of a row whose sequence is a search, or unknown. */
void tb_infer_beam_row(tb_step_layout *layout, const tb_sequences *sequences, tb_row *row);

/* Completes the next row, which has its sequence if that was found. */
static inline void tb_place_row(tb_step_layout *layout, const tb_sequences *sequences,
                                tb_row *row) {
  const tombola_step *step = row->planner->envelope.step;
  const uint32_t index = row->index;
  row->logits_count = tb_row_logits_count(step, index);
  if (step->sequences && (!row->sequence || row->sequence->search))
    tb_infer_beam_row(layout, sequences, row);
  uint64_t *logits = row->kind == TOMBOLA_DRAFT ? &layout->drafts : &layout->logits;
  row->first_logits = step->logits_rows ? step->logits_rows[index] : *logits;
  row->first_mask = step->masks.rows ? (int64_t)layout->masks : -1;
  if (step->mask_rows) row->first_mask = step->mask_rows[index];
  *logits += row->logits_count;
  layout->masks += row->logits_count;
}

/* Why a row fails under TB_LAYOUT_MISFIT. */
tombola_status tb_describe_misfit(const tb_step_layout *layout, const tombola_step *step,
                                  tombola_error *error);

#endif
