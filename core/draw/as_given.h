/* The row that raw and masked logprobs are of, which leaves out what the settings do. */
#ifndef TOMBOLA_CORE_DRAW_AS_GIVEN_H
#define TOMBOLA_CORE_DRAW_AS_GIVEN_H

#include "core/draw/job.h"

/* The same input, with the mask if the mode is `masked`, and nothing else. */
static inline tb_row_plan tb_plan_as_given(const tb_row_plan *plan, tombola_logprobs_mode mode) {
  static const tb_sampling_params params = {.penalties = {1, 0, 0}};
  static const tb_overlay overlay;
  return (tb_row_plan){.vocab_size = plan->vocab_size,
                       .columns = plan->columns,
                       .input = plan->input,
                       .mask = mode == TOMBOLA_LOGPROBS_MASKED ? plan->mask : NULL,
                       .mask_words = plan->mask_words,
                       .mask_memory = plan->mask_memory,
                       .params = &params,
                       .overlay = &overlay};
}

#endif
