/* A partial row lists the first tokens of a whole row, and has to give that row's result or fail.
 *
 * Most chains start by keeping a prefix of the rank order, and a token's noise depends only on its
 * id. So if the list proves which prefix the whole row keeps, and holds all of it, a back end can
 * run the chain on the list as on any sparse row. The proof is made here, on the host, as the row
 * is planned.
 */
#ifndef TOMBOLA_CORE_ENGINE_PARTIAL_H
#define TOMBOLA_CORE_ENGINE_PARTIAL_H

#include "core/engine/row.h"

/* Whether a logits row that the step has is partial. */
static inline bool tb_is_partial(const tombola_step *step, uint64_t index) {
  return index >= step->logits.rows && step->sparse[index - step->logits.rows].partial;
}

/* Takes a plan of a partial row, with all that forbids, biases or penalises. Either makes it keep
 * just the tokens that the whole row does, or fails with TOMBOLA_NEEDS_WHOLE_ROW. A beam's plan
 * only gets its best_left_out, since what a search keeps depends on the other beams. */
tombola_status tb_plan_partial(const tb_row *row, tb_plan *plan, tombola_error *error);

/* Fails with TOMBOLA_NEEDS_WHOLE_ROW. `reason` says what the plan's row cannot show. */
tombola_status tb_ask_for_whole_row(const tb_plan *plan, const char *reason, tombola_error *error);

#endif
