/* --shards: plays the ranks of a tensor-parallel worker, each with a slice of the rows. */
#ifndef TOMBOLA_CLIENT_CLI_JOB_RANKS_H
#define TOMBOLA_CLIENT_CLI_JOB_RANKS_H

#include "client/cli/job/constraint.h"

enum { TB_MAX_SHARDS = 256 };

/* Starts zeroed, which is no shards. */
typedef struct tb_ranks {
  uint32_t count;
  tombola *handles[TB_MAX_SHARDS]; /* the first is borrowed */
} tb_ranks;

/* Close them whether or not this succeeds. */
tb_exit tb_ranks_open(const tb_arguments *arguments, const tb_constraint *constraint,
                      tombola *first, tb_ranks *ranks);
void tb_ranks_close(tb_ranks *ranks);

/* As tombola_run, with the first rank's results. */
tombola_status tb_ranks_run(const tb_ranks *ranks, const tombola_step *step,
                            const tombola_results *results, tombola_error *error);

#endif
