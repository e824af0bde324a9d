/* --trie, its filter and its exclusions: the catalog that a command's sequences follow. */
#ifndef TOMBOLA_CLIENT_CLI_SETUP_CONSTRAINT_H
#define TOMBOLA_CLIENT_CLI_SETUP_CONSTRAINT_H

#include "client/cli/setup/id_list.h"

/* Starts zeroed, which is no constraint. */
typedef struct tb_constraint {
  tombola_trie *trie;
  tombola_filter *filter; /* or NULL */
  tb_id_list excluded;
} tb_constraint;

/* Close it whether or not this succeeds. */
tb_exit tb_constraint_open(const tb_arguments *arguments, uint32_t vocab_size,
                           tb_constraint *constraint);
void tb_constraint_close(tb_constraint *constraint);

/* Has the handle, or its server, hold the trie and filter until the handle closes or this process
 * dies. That takes one sequence. A server that already has them is sent nothing. */
enum { TB_ANCHOR_SEQUENCE = 0 };
tb_exit tb_constraint_lend(const tb_constraint *constraint, tombola *handle);

/* Makes it known to a further handle, if that is embedded. */
tombola_status tb_constraint_share(const tb_constraint *constraint, tombola *handle,
                                   tombola_error *error);

void tb_constraint_apply(const tb_constraint *constraint, tombola_state *state);

#endif
