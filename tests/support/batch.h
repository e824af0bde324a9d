/* Steps of many rows, and room for all their results. */
#ifndef TOMBOLA_TESTS_SUPPORT_BATCH_H
#define TOMBOLA_TESTS_SUPPORT_BATCH_H

#include "tests/support/test_case.h"

/* A stateless row for each case. They share one vocabulary, and dense ones go as f32. */
tombola_step tb_step_of(const tb_test_case *cases, uint32_t count, tb_test_arena *arena);

/* `count` rows that all read this one row of f32 logits. */
tombola_step tb_step_over(const float *logits, uint32_t vocab_size, uint32_t count,
                          tb_test_arena *arena);

/* Has every array, with a top_stride of the whole vocabulary. */
tombola_results tb_results_for(const tombola_step *step, tb_test_arena *arena);

/* Whether each row of the results agrees with its answer; prints the first that does not. */
bool tb_results_agree(const tb_answer *expected, uint32_t count, const tombola_results *results);

/* The case's token under each of the seeds 0 to count - 1. Its logits are dense, with no mask.
 * A draw that fails gives -1. */
int32_t *tb_draw_across_seeds(tombola *handle, const tb_test_case *test_case, uint32_t count,
                              tb_test_arena *arena);

#endif
