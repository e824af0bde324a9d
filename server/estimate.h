/* What a step will cost, so that a long one can be set aside. Many rows may name one row of logits,
 * and a short change may copy a long history, so a request's size says little of that.
 *
 * The estimate counts what the step reads, at the rate of ordinary settings. It need not know each
 * sampler: a step that outruns it only keeps its worker, and another takes over (workers.h). */
#ifndef TOMBOLA_SERVER_ESTIMATE_H
#define TOMBOLA_SERVER_ESTIMATE_H

#include "core/sequence/sequences.h"

typedef struct tb_estimate {
  uint64_t dense_logits; /* the most that it reads */
  uint64_t nanoseconds;  /* on a fast core; only the order of magnitude holds */
} tb_estimate;

/* For a step that has passed tb_step_check, which gave `score_count`. */
tb_estimate tb_estimate_step(const tombola_step *step, size_t score_count,
                             const tb_sequences *sequences);

#endif
