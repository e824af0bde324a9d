/* A level's figures, for people or as a line of JSON. */
#ifndef TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_PRINT_H
#define TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_PRINT_H

#include "client/cli/commands/load/figures.h"

/* People get a row of a table for each level of a sweep, and otherwise everything. */
void tb_print_figures(const tb_job *job, const tb_figures *figures, size_t index, size_t count);

#endif
