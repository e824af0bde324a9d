/* Turns dense rows into sparse rows of their best tokens, on a back end. */
#ifndef TOMBOLA_CORE_ENGINE_COMPACT_H
#define TOMBOLA_CORE_ENGINE_COMPACT_H

#include "core/base/arena.h"
#include "core/draw/backend.h"

/* The arguments of tombola_compact. */
typedef struct tb_compaction {
  uint32_t count;
  int32_t *ids;
  float *logits;
  tombola_sparse_row *rows;
} tb_compaction;

/* The step has a row for each dense logits row, and nothing else. */
tombola_status tb_compact(tb_backend *backend, const tombola_step *step,
                          const tb_compaction *wanted, tb_arena *arena, tombola_error *error);

#endif
