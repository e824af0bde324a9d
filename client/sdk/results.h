/* Copies a step's outcome into a tombola_results, whether the caller or the library owns its
 * arrays. */
#ifndef TOMBOLA_CLIENT_SDK_RESULTS_H
#define TOMBOLA_CLIENT_SDK_RESULTS_H

#include "core/base/arena.h"
#include "core/engine/outcome.h"
#include "core/engine/step.h"

/* Stands in for NULL results. */
extern const tombola_results tb_no_results;

/* Checks the results of a step that has passed tb_step_check, and sizes them if the library owns
 * them. Call it before the step is sent. */
tombola_status tb_results_reserve(const tombola_results *results, const tombola_step *step,
                                  size_t score_count, tombola_error *error);

/* Whether a step, which may not have passed its checks, tells how long the results' arrays are. */
bool tb_results_have_known_lengths(const tombola_results *results, const tombola_step *step);

/* Takes results of this release's size. */
tb_envelope tb_envelope_for(const tombola_step *step, const tombola_results *results);

/* Returns the first failure among the changes and rows. Endings point into the outcome, or if
 * `keep` is not NULL, to a copy in it; the library's own results always keep a copy. */
tombola_status tb_results_fill(const tombola_results *results, const tombola_step *step,
                               const tb_outcome *outcome, tb_arena *keep, tombola_error *error);

/* Gives every change and row the failure of a whole step, which may not have passed its checks. */
void tb_results_fail(const tombola_results *results, const tombola_step *step,
                     tombola_status status, const tombola_error *cause);

#endif
