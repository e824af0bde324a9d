/* Points a row plan at the step's logits, draft rows and masks. */
#ifndef TOMBOLA_CORE_ENGINE_INPUTS_H
#define TOMBOLA_CORE_ENGINE_INPUTS_H

#include "core/base/arena.h"
#include "core/draw/job.h"
#include "core/engine/step.h"

/* Each sets its own part of the plan. An empty sparse row has no columns, and an empty mask no
 * words. */
tombola_status tb_read_logits(const tb_envelope *envelope, uint64_t index, tb_arena *arena,
                              tb_row_plan *plan, tombola_error *error);
tombola_status tb_read_sparse(const char *name, const tombola_sparse_row *sparse,
                              uint32_t vocab_size, tb_arena *arena, tb_row_plan *plan,
                              tombola_error *error);
/* A list of probabilities becomes the sparse row of their logarithms. */
tombola_status tb_read_draft_row(const tb_envelope *envelope, uint64_t index, tb_arena *arena,
                                 tb_row_plan *plan, tombola_error *error);
tombola_status tb_read_mask(const tombola_step *step, int64_t index, tb_row_plan *plan,
                            tombola_error *error);

#endif
