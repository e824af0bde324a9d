/* The biases and penalties that hold at one position only: sequence_bias and DRY. They reach a back
 * end in a plan's delta, so the overlay that it keeps for the sequence does not change. */
#ifndef TOMBOLA_CORE_SEQUENCE_ADJUSTMENTS_H
#define TOMBOLA_CORE_SEQUENCE_ADJUSTMENTS_H

#include "core/sequence/branch.h"

static inline bool tb_has_adjustments(const tb_config *config) {
  return config->settings.sequence_bias.count || tb_dry_is_on(&config->dry);
}

/* Gives the branch's delta with those laid over it, or NULL if that is empty, in the arena of
 * `forbidden`. A token whose bias is -inf goes into that list instead. False if memory runs out. */
bool tb_adjust_branch(const tb_branch *branch, tb_token_list *forbidden, const tb_overlay **delta);

#endif
