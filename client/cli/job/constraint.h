/* --trie and its exclusions: the catalog that a command's sequences follow. */
#ifndef TOMBOLA_CLIENT_CLI_JOB_CONSTRAINT_H
#define TOMBOLA_CLIENT_CLI_JOB_CONSTRAINT_H

#include "client/cli/flags/arguments.h"

/* Starts zeroed, which is no constraint. */
typedef struct tb_constraint {
  tombola_trie *trie;
  char **excluded;
  size_t excluded_count, excluded_capacity;
  char lent_as[32]; /* the name to drop at the end, if a handle was lent the trie */
} tb_constraint;

/* Close it whether or not this succeeds, with the handle that it was lent to, or NULL. */
tb_exit tb_constraint_open(const tb_arguments *arguments, uint32_t vocab_size,
                           tb_constraint *constraint);
void tb_constraint_close(tb_constraint *constraint, tombola *handle);

/* Makes the trie known to a handle until the end, unless its server already has it. */
tb_exit tb_constraint_lend(tb_constraint *constraint, tombola *handle);
/* Drops it there, if it was lent. Closing does so too. */
void tb_constraint_take_back(tb_constraint *constraint, tombola *handle);

/* Makes it known to a further handle, if that is embedded. */
tombola_status tb_constraint_share(const tb_constraint *constraint, tombola *handle,
                                   tombola_error *error);

void tb_constraint_apply(const tb_constraint *constraint, tombola_state *state);

#endif
