/* --shards: runs all the shards of a tensor-parallel worker in this process, each with a handle and
 * a slice of every row. */
#ifndef TOMBOLA_CLIENT_CLI_SETUP_SHARDS_H
#define TOMBOLA_CLIENT_CLI_SETUP_SHARDS_H

#include "client/cli/setup/constraint.h"

enum { TB_MAX_SHARDS = 256 };

/* Starts zeroed, which is no shards. */
typedef struct tb_shards {
  uint32_t count;
  tombola *handles[TB_MAX_SHARDS]; /* the first is borrowed */
} tb_shards;

/* Close them whether or not this succeeds. */
tb_exit tb_shards_open(const tb_arguments *arguments, const tb_constraint *constraint,
                       tombola *first, tb_shards *shards);
void tb_shards_close(tb_shards *shards);

/* As tombola_run, with the first shard's results. */
tombola_status tb_shards_run(const tb_shards *shards, const tombola_step *step,
                             const tombola_results *results, tombola_error *error);

#endif
