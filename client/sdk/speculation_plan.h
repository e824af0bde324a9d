/* What a speculative loop is asked to do: checked, with its defaults filled in and its memory. */
#ifndef TOMBOLA_CLIENT_SDK_SPECULATION_PLAN_H
#define TOMBOLA_CLIENT_SDK_SPECULATION_PLAN_H

#include "core/base/arena.h"
#include "tombola/speculate.h"

typedef struct tb_speculation_plan {
  tombola_speculation asked; /* its models have their vocabularies, strides and buffers */
  tombola_settings settings; /* with the rule in use */
  tombola_results results;   /* has the slots of one round */
  tb_arena memory;
} tb_speculation_plan;

/* Takes a zeroed plan, whose memory the caller frees whether or not this succeeds. The state is
 * left for its first step to check, as are the buffers' places. */
tombola_status tb_plan_speculation(const tombola_speculation *asked, tb_speculation_plan *plan,
                                   tombola_error *error);

#endif
