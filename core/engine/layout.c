#include "core/engine/layout.h"

#include <inttypes.h>

#include "core/base/error.h"
#include "core/sequence/search.h"

static uint64_t logits_rows_in(const tombola_step *step) {
  return (uint64_t)step->logits.rows + step->sparse_count;
}

static bool may_be_beam_row(const tombola_step *step, uint32_t row) {
  return !step->kinds || step->kinds[row] == TOMBOLA_BEAM;
}

static uint32_t beams_of(const tb_sequence *search, tb_beam_layout layout) {
  if (layout == TB_LAYOUT_FULL_WIDTH) return (uint32_t)search->config.settings.beam_width;
  return search->finish ? 0 : search->search->now.beam_count;
}

/* No search has more live beams than its width, so at most one layout has the step's total, unless
 * the two are the same. An unknown sequence counts as one row. It may be a search that was lost
 * with its server, and then the total tells that the rows after it would be misread. */
static void decide(tb_step_layout *layout, const tb_sequences *sequences,
                   const tombola_step *step) {
  uint64_t full_rows = 0, others = 0;
  bool has_unknown = false;
  for (uint32_t row = 0; row < step->row_count; row++) {
    tb_sequence *sequence = NULL;
    if (may_be_beam_row(step, row) &&
        tb_sequences_find(sequences, step->sequences[row], &sequence, NULL))
      has_unknown = true;
    if (sequence && sequence->search) {
      layout->live_rows += beams_of(sequence, TB_LAYOUT_LIVE_BEAMS);
      full_rows += beams_of(sequence, TB_LAYOUT_FULL_WIDTH);
    } else if (tb_row_kind(step, row) != TOMBOLA_DRAFT) {
      others += tb_row_logits_count(step, row);
    }
  }
  layout->live_rows += others;
  const uint64_t given = logits_rows_in(step);
  if (step->logits_rows || given == layout->live_rows)
    layout->beams = TB_LAYOUT_LIVE_BEAMS;
  else if (given == full_rows + others && !has_unknown)
    layout->beams = TB_LAYOUT_FULL_WIDTH;
  else
    layout->beams = TB_LAYOUT_MISFIT;
}

void tb_infer_beam_row(tb_step_layout *layout, const tb_sequences *sequences, tb_row *row) {
  const tombola_step *step = row->planner->envelope.step;
  if (!may_be_beam_row(step, row->index)) return;
  if (row->sequence) row->kind = TOMBOLA_BEAM;
  if (step->logits_counts) return;
  if (step->row_count == 1 && !step->logits_rows) {
    const uint64_t given = logits_rows_in(step);
    row->logits_count = given < UINT32_MAX ? (uint32_t)given : UINT32_MAX;
    return;
  }
  if (!layout->beams) decide(layout, sequences, step);
  if (row->sequence) row->logits_count = beams_of(row->sequence, layout->beams);
}

tombola_status tb_describe_misfit(const tb_step_layout *layout, const tombola_step *step,
                                  tombola_error *error) {
  return TB_INVALID(error,
                    "the step has %" PRIu64
                    " logits rows, but its sequences and their live beams "
                    "read %" PRIu64 ", so this row's cannot be found; give logits_counts",
                    logits_rows_in(step), layout->live_rows);
}
