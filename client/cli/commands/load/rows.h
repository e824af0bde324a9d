/* The logits that the streams send, laid out once so that a step copies nothing. */
#ifndef TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_ROWS_H
#define TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_ROWS_H

#include "client/cli/setup/setup.h"

/* The rows come in groups, each with what one sequence reads in a step or a round. A step sends a
 * window of --batch consecutive groups, from a random start. */
typedef struct tb_load_rows {
  uint8_t *data; /* every group's target rows, and then every group's draft rows */
  size_t size, row_bytes;
  uint32_t targets, drafts; /* rows of one group */
  uint32_t groups, windows;
} tb_load_rows;

/* Rows shaped like a language model's, in place of a file's. */
void tb_invent_logits(const tb_arguments *arguments, tb_logits_file *file);

/* There are fewer windows when there will be many `copies` of the data. */
tb_exit tb_load_rows_make(const tb_setup *setup, uint32_t copies, tb_load_rows *rows);
void tb_load_rows_free(tb_load_rows *rows);

static inline uint8_t *tb_target_rows(const tb_load_rows *rows, size_t group) {
  return rows->data + group * rows->targets * rows->row_bytes;
}

static inline uint8_t *tb_draft_rows(const tb_load_rows *rows, size_t group) {
  return tb_target_rows(rows, rows->groups) + group * rows->drafts * rows->row_bytes;
}

#endif
