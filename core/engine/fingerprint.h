/* Hashes of all that the shards of a sharded step must agree on. Each shard applies a ban or a bias
 * only to its own slice, so one that the others lack would otherwise be ignored without a word. */
#ifndef TOMBOLA_CORE_ENGINE_FINGERPRINT_H
#define TOMBOLA_CORE_ENGINE_FINGERPRINT_H

#include "core/engine/row.h"

typedef struct tb_fingerprint {
  uint32_t state; /* the seed, the settings and what the history forbids or penalises */
  uint32_t mask;  /* 0 if it is in device memory, where it cannot be compared */
} tb_fingerprint;

/* `plan` is the row's, before it is cut down to a slice. */
tb_fingerprint tb_fingerprint_of(const tb_row *row, const tb_row_plan *plan);

#endif
