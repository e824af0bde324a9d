/* What a speculative loop is asked to do: checked, with its defaults filled in and its memory. */
#ifndef TOMBOLA_CLIENT_SDK_SPECULATION_PLAN_H
#define TOMBOLA_CLIENT_SDK_SPECULATION_PLAN_H

#include "client/sdk/round_masks.h"
#include "client/sdk/round_steps.h"

typedef struct tb_speculation_plan {
  tombola_speculation asked; /* its models have their vocabularies, strides and buffers */
  tombola_settings settings; /* with the rule in use */
  tb_round_steps steps;
  tb_round_masks masks;
  tombola_results *results; /* of the last step that was no draft step */
  tb_arena memory;
} tb_speculation_plan;

/* Takes a zeroed plan, which the caller frees whether or not this succeeds. The loop's first steps
 * check the state, and that the buffers are where the models say. */
tombola_status tb_plan_speculation(const tombola_speculation *asked, tb_speculation_plan *plan,
                                   tombola_error *error);

void tb_speculation_plan_free(tb_speculation_plan *plan);

#endif
