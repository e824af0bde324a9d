/* What a step came to, whether the engine ran it here or a server did. */
#ifndef TOMBOLA_CORE_ENGINE_OUTCOME_H
#define TOMBOLA_CORE_ENGINE_OUTCOME_H

#include "tombola/types.h"

typedef struct tb_change_outcome {
  tombola_status status;
  const char *message; /* of a failure; otherwise NULL */
} tb_change_outcome;

typedef struct tb_row_outcome {
  tombola_status status;
  const char *message; /* of a failure; otherwise NULL */
  int32_t token;       /* -1 if none was drawn */
  tombola_finish finish;
  uint64_t seed;
  uint32_t position;
  uint32_t rank; /* 0 if there is no logprob */
  float logprob;
  uint32_t top_count;
  int32_t *top_tokens;
  float *top_logprobs;
  float *scores; /* tb_row_score_count of them if the status is TOMBOLA_OK */
} tb_row_outcome;

/* One entry for each change and each row of the step. */
typedef struct tb_outcome {
  tb_change_outcome *changes;
  tb_row_outcome *rows;
} tb_outcome;

#endif
