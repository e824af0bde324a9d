/* Where a step's tokens go on the device. */
#ifndef TOMBOLA_CORE_DRAW_DEVICE_RESULTS_H
#define TOMBOLA_CORE_DRAW_DEVICE_RESULTS_H

#include <stdbool.h>
#include <stdint.h>

/* See tombola_results. Any pointer may be NULL. A row's
 * tokens are those that its job's TB_DRAW or round emits. */
typedef struct tb_device_results {
  int32_t *tokens, *statuses, *token_counts;
  uint32_t token_stride; /* at least 1, and enough for every round */
  int32_t pad_token;
} tb_device_results;

static inline bool tb_has_device_results(const tb_device_results *results) {
  return results->tokens || results->statuses || results->token_counts;
}

#endif
