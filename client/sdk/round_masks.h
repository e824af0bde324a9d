/* Takes a tombola_constraint through the rounds of the speculative loop, and keeps its masks.
 *
 * A round needs the mask before each draft and the one after the last, so the constraint advances
 * over drafts that may yet be refused, and then rolls back. The functions that return a bool call
 * back, and return whether the loop goes on. Without a constraint they do nothing. */
#ifndef TOMBOLA_CLIENT_SDK_ROUND_MASKS_H
#define TOMBOLA_CLIENT_SDK_ROUND_MASKS_H

#include "client/sdk/callbacks.h"
#include "core/base/arena.h"
#include "tombola/speculate.h"

typedef struct tb_round_masks {
  tombola_constraint constraint;
  tombola_tokens stop_tokens;
  int32_t *data; /* a mask for each position of a round; NULL if there is no constraint */
  uint32_t words;
  uint32_t ahead; /* how many drafts the constraint has advanced over, past the tokens emitted */
  bool is_closed; /* no token is emitted after the round's last draft */
} tb_round_masks;

/* Takes a speculation whose defaults are filled in. */
tombola_status tb_round_masks_reserve(tb_round_masks *self, const tombola_speculation *asked,
                                      tb_arena *arena, tombola_error *error);

/* Fills the mask of a round's first position. */
bool tb_round_masks_begin(tb_round_masks *self, tb_loop_end *end);

/* Follows the round's next draft, and fills the mask after it. A stop token, or a draft that the
 * constraint forbids, closes the round instead: it must be the last draft. */
bool tb_round_masks_follow(tb_round_masks *self, int32_t draft, tb_loop_end *end);

/* The masks of `count` positions from `first` on; none without a constraint. */
tombola_masks tb_round_masks_at(const tb_round_masks *self, uint32_t first, uint32_t count);

/* Rolls back the drafts past the first `kept`. */
bool tb_round_masks_keep(tb_round_masks *self, uint32_t kept, tb_loop_end *end);

/* Follows the token that is emitted at a position of the round, unless it was followed as a draft.
 * It fails for one that the settings have forced against the mask. */
bool tb_round_masks_emit(tb_round_masks *self, uint32_t position, int32_t token, tb_loop_end *end);

#endif
