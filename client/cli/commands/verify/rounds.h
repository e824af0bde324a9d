/* One round over a setup's file, run under many seeds at once. */
#ifndef TOMBOLA_CLIENT_CLI_COMMANDS_VERIFY_ROUNDS_H
#define TOMBOLA_CLIENT_CLI_COMMANDS_VERIFY_ROUNDS_H

#include "client/cli/setup/setup.h"
#include "client/sdk/round_steps.h"

typedef struct tb_verification {
  tb_setup *setup; /* its results have a row for each seed of the last run */
  tb_logits_file draft_file;
  uint32_t draft_vocab_size;
  uint32_t draft_count; /* drawn drafts are fewer if one of them ends the sequence */

  uint32_t capacity; /* the most seeds in a run */
  tb_round_steps rounds;
  uint64_t *seeds;
  tb_arena memory;
} tb_verification;

/* Makes room for up to `wanted` seeds at once. The first four fields must be set. */
void tb_verification_start(tb_verification *self, uint64_t wanted);

/* Drafts, unless the drafts are given, and verifies, under the setup's seed plus `first` and the
 * seeds after it. Reports the first round that fails. */
tb_exit tb_verification_run(tb_verification *self, uint64_t first, uint32_t count);

#endif
