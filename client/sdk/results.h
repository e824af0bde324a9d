/* Writes what a step came to into the caller's arrays. */
#ifndef TOMBOLA_CLIENT_SDK_RESULTS_H
#define TOMBOLA_CLIENT_SDK_RESULTS_H

#include "core/engine/outcome.h"

tombola_status tb_results_check(const tombola_results *results, size_t score_count,
                                tombola_error *error);

/* Returns the first failure among the changes and rows. */
tombola_status tb_results_fill(const tombola_results *results, const tombola_step *step,
                               const tb_outcome *outcome, tombola_error *error);

/* Gives every change and row the failure of a whole step, which may not have passed its checks. */
void tb_results_fail(const tombola_results *results, const tombola_step *step,
                     tombola_status status, const tombola_error *cause);

#endif
