/* Chooses how many tokens a round drafts, from the acceptance of the rounds before it. The choice
 * changes the tokens under `token` and `block`, so it is made in integers, the same everywhere. */
#ifndef TOMBOLA_CLIENT_SDK_DRAFT_LENGTH_H
#define TOMBOLA_CLIENT_SDK_DRAFT_LENGTH_H

#include <stdint.h>

typedef struct tb_draft_length {
  uint32_t most;
  /* In fixed point. The counts fade, and leave out the drafts that follow a refused one. */
  uint64_t cost, accepted, refused;
} tb_draft_length;

/* `cost` is tombola_speculation's draft_cost. */
tb_draft_length tb_draft_length_start(uint32_t most, double cost);
void tb_draft_length_learn(tb_draft_length *length, uint32_t drafted, uint32_t accepted);
uint32_t tb_draft_length_choose(const tb_draft_length *length);

#endif
