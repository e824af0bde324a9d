/* The digests of a sharded step: a header, and then a part for each planned row. */
#ifndef TOMBOLA_CORE_ENGINE_DIGEST_H
#define TOMBOLA_CORE_ENGINE_DIGEST_H

#include "core/engine/rows.h"

/* Starts zeroed, for each step. */
typedef struct tb_digests {
  struct tb_digest_header *own;
  size_t bytes;
  uint32_t exchanges; /* how many digests this shard has made */
  char *gathered;     /* during a merge, which only reads it */
} tb_digests;

/* Runs the rows that are not settled on their slices, and makes this exchange's digest. A back
 * end's failure goes into it, so that every shard fails those rows. */
tombola_status tb_digests_make(tb_digests *digests, tb_rows *rows, tb_backend *backend,
                               tombola_error *error);

/* Merges every shard's digest on a CPU back end. Sets *again if any row is not yet settled. */
tombola_status tb_digests_merge(tb_digests *digests, tb_rows *rows, const void *gathered,
                                uint32_t count, tb_backend *host, bool *again,
                                tombola_error *error);

#endif
