/* What `tombola verify` prints: one round, or the counts of many. */
#ifndef TOMBOLA_CLIENT_CLI_COMMANDS_VERIFY_PRINT_H
#define TOMBOLA_CLIENT_CLI_COMMANDS_VERIFY_PRINT_H

#include "client/cli/commands/verify/rounds.h"

/* Each runs its own rounds. */
tb_exit tb_print_round(tb_verification *self);
tb_exit tb_print_round_counts(tb_verification *self);

#endif
