/* Everything that a command needs in order to draw, opened and checked: its logits file, its
 * settings, its tokenizer and trie, and a handle. */
#ifndef TOMBOLA_CLIENT_CLI_SETUP_SETUP_H
#define TOMBOLA_CLIENT_CLI_SETUP_SETUP_H

#include "client/cli/files/logits_file.h"
#include "client/cli/setup/shards.h"
#include "client/cli/text/tokenizer.h"

typedef struct tb_setup {
  const tb_arguments *arguments;
  tb_logits_file file;
  tb_tokenizer tokenizer;
  tb_constraint constraint;
  tombola_settings settings; /* the arguments', always with a seed */
  bool seed_was_picked;
  tombola_options options; /* the arguments', with a private server's address */
  tombola *handle;
  tombola_results *results; /* of the last step */
  tb_shards shards;
  bool any_row_failed;
} tb_setup;

/* Close the setup whether or not this succeeds. */
tb_exit tb_setup_open(const tb_command *command, const tb_arguments *arguments, tb_setup *setup);
void tb_setup_close(tb_setup *setup);

/* A new sequence with the setup's prompt and trie. */
tombola_state tb_setup_state(const tb_setup *setup, const tombola_settings *settings);

/* A step with one row for each of the file's rows [first, first + count), and no other logits. */
tombola_step tb_setup_step(const tb_setup *setup, uint32_t first, uint32_t count);

/* Lowers a number of rows to what one step should draw at once, which is at least 1. */
uint32_t tb_setup_batch(const tb_setup *setup, uint32_t rows);

/* The id of the one sequence of a command that keeps one, and the call that adds it. */
extern const uint64_t tb_setup_sequence;
tb_exit tb_setup_add_sequence(const tb_setup *setup);

/* Whether a failure is about one row's logits, so that other rows may do better. */
static inline bool tb_is_row_failure(tombola_status status) {
  return status == TOMBOLA_BAD_LOGITS || status == TOMBOLA_NOTHING_LEFT;
}

/* Fails if a mapped file has been written to. Call it after reading logits, and before printing. */
tb_exit tb_check_unchanged(const tb_logits_file *file, const char *path);

/* Runs a step, and fills the setup's results. Rows that fail for their logits are left to the
 * caller; any other failure ends the command. */
tb_exit tb_setup_run(const tb_setup *setup, const tombola_step *step);

static inline tb_exit tb_setup_exit(const tb_setup *setup) {
  return setup->any_row_failed ? TB_EXIT_FAILED : TB_EXIT_OK;
}

#endif
