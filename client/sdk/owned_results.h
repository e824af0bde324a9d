/* Results whose arrays the library sizes and owns: what tombola_results_new makes.
 *
 * Room is made in two stages. All that the step itself tells is reserved before it is sent, so that
 * a lack of memory moves no sequence. Only the engine knows the width of a search and a sequence's
 * `logprobs` and `kept_tokens`, so the slots are widened for those once the outcome is in. Arrays
 * only grow, and old ones last until the results are freed: steady steps allocate nothing, and a
 * step may take its inputs from the results that it is about to fill. */
#ifndef TOMBOLA_CLIENT_SDK_OWNED_RESULTS_H
#define TOMBOLA_CLIENT_SDK_OWNED_RESULTS_H

#include "client/sdk/result_arrays.h"
#include "core/base/arena.h"
#include "core/engine/outcome.h"

/* It starts zeroed, goes through tb_owned_results_init, and then stays in place. */
typedef struct tb_owned_results {
  tombola_results results; /* whose `storage` points back here */
  /* Python's `token_stride`, `top_stride` and `endings=False`. Device arrays fix strides too. */
  bool fixes_token_stride, fixes_top_stride, omits_endings;
  bool has_search; /* whether the last step had a beam row */
  size_t lengths[TB_EXTENTS], capacities[TB_EXTENTS];
  tb_arena arrays, endings;
} tb_owned_results;

void tb_owned_results_init(tb_owned_results *self);
void tb_owned_results_release(tb_owned_results *self);

/* The most tokens that a row of the step may give; 0 is no limit. */
uint32_t tb_owned_slot_limit(const tb_owned_results *self, const tombola_step *step);

/* The first stage, for a step whose row and change counts are within the limits. If the step has
 * not passed its checks, give no `score_count`. A failure leaves the results with no rows. */
tombola_status tb_owned_results_reserve(tb_owned_results *self, const tombola_step *step,
                                        const size_t *score_count, tombola_error *error);

/* The second stage. After a failure the results are good, but too narrow for the outcome. */
tombola_status tb_owned_results_widen(tb_owned_results *self, const tombola_step *step,
                                      const tb_outcome *outcome, tombola_error *error);

/* Leaves the results with no rows and no changes. */
void tb_owned_results_empty(tb_owned_results *self);

/* Refuses strides that would give an array more than TOMBOLA_MAX_LOGPROBS entries. */
tombola_status tb_check_strides(uint32_t rows, uint32_t token_stride, uint32_t top_stride,
                                tombola_error *error);

/* The number of the array that has this name in tombola_results; TB_RESULT_ARRAYS if none has. */
size_t tb_result_array_named(const char *name);

typedef struct tb_array_bytes {
  void *data;
  size_t size;
} tb_array_bytes;

/* What the last step filled of the array with this number. */
tb_array_bytes tb_owned_array_at(const tb_owned_results *self, size_t index);

#endif
