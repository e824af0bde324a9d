/* DRY, "don't repeat yourself": penalises the tokens that would extend a repeat, and the more the
 * longer that is. repeats.h finds the repeats; this file has the breakers and the penalty. */
#ifndef TOMBOLA_CORE_SEQUENCE_DRY_H
#define TOMBOLA_CORE_SEQUENCE_DRY_H

#include "core/sequence/repeats.h"
#include "tombola/types.h"

/* DRY's settings, ready for use. */
typedef struct tb_dry {
  float multiplier, base;  /* the multiplier is 0 if DRY is off */
  tb_repeat_limits limits; /* past the longest, the penalty grows no more */
  tombola_phrases breakers;
  tb_pairs breaker_hashes; /* the numbers of the breakers, sorted by a hash of their tokens */
  uint32_t longest_breaker;
} tb_dry;

static inline bool tb_dry_is_on(const tb_dry *dry) { return dry->multiplier != 0; }

/* These two take checked settings. The breakers are not copied. False if memory runs out. */
void tb_dry_set_scalars(tb_dry *dry, const tombola_settings *settings);
bool tb_dry_set_breakers(tb_dry *dry, tombola_phrases breakers, tb_arena *arena);

/* As tb_find_repeats, once the breakers have had their say. */
bool tb_dry_find(const tb_dry *dry, const tb_history *history, const tb_repeat_index *index,
                 uint32_t id_limit, tb_arena *arena, tb_pairs *followers);

/* For extending a repeat of at least the allowed length. It is finite, and the same everywhere. */
float tb_dry_penalty(const tb_dry *dry, uint32_t length);

#endif
