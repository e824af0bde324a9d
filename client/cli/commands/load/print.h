/* The figures of a run, for people, as JSON or as a chart. */
#ifndef TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_PRINT_H
#define TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_PRINT_H

#include <stdio.h>

#include "client/cli/commands/load/figures.h"

/* People get a row of a table for each level of a sweep, and otherwise everything. */
void tb_print_figures(const tb_setup *setup, const tb_figures *figures, size_t index, size_t count);

/* A sweep as an SVG of latency against throughput. */
void tb_draw_chart(const tb_figures *levels, size_t count, FILE *out);

#endif
