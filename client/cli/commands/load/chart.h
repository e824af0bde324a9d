/* A sweep as an SVG: latency against throughput. */
#ifndef TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_CHART_H
#define TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_CHART_H

#include <stdio.h>

#include "client/cli/commands/load/figures.h"

void tb_draw_chart(const tb_figures *levels, size_t count, FILE *out);

#endif
