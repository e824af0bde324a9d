/* What sample shows beside its tokens: many draws counted, and what each stage leaves. */
#ifndef TOMBOLA_CLIENT_CLI_COMMANDS_SAMPLE_DRAWS_H
#define TOMBOLA_CLIENT_CLI_COMMANDS_SAMPLE_DRAWS_H

#include "client/cli/setup/setup.h"

tb_exit tb_count_draws(tb_setup *setup);

/* For people: the tokens drawn most often, beside their probabilities. `counts` is by token. */
tb_exit tb_print_histogram(const tb_setup *setup, uint32_t row, const uint64_t *counts);

/* Leaves the processed logprobs of all a row's tokens in the setup's results. */
tb_exit tb_score_all_tokens(const tb_setup *setup, uint32_t row, uint32_t sample_index,
                            tombola_settings settings);

tb_exit tb_explain_row(const tb_setup *setup, uint32_t row);

#endif
