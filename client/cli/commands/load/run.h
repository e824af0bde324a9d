/* Runs one level of load, with a thread for each stream, as each worker would have. */
#ifndef TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_RUN_H
#define TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_RUN_H

#include "client/cli/commands/load/figures.h"

/* From now on, SIGINT and SIGTERM cut a run short. A second one ends the process at once. */
void tb_catch_interruptions(void);
/* If one came, lets it end the process. */
void tb_heed_interruption(void);

/* Fills in new figures. If they say that it was interrupted, streams may still be waiting for the
 * server and using the setup, so the caller may free nothing, and must heed the interruption. */
tb_exit tb_load_run(const tb_setup *setup, tb_figures *figures);

#endif
