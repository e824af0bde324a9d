/* sample --draws: many draws from each row, counted. */
#ifndef TOMBOLA_CLIENT_CLI_COMMANDS_SAMPLE_DRAWS_H
#define TOMBOLA_CLIENT_CLI_COMMANDS_SAMPLE_DRAWS_H

#include "client/cli/job/job.h"

tb_exit tb_count_draws(tb_job *job);

/* For people: the tokens drawn most often, beside their probabilities. `counts` is by token. */
tb_exit tb_print_histogram(const tb_job *job, uint32_t row, const uint64_t *counts);

#endif
