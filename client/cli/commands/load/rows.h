/* The logits that the streams send, laid out once so that a step copies nothing. */
#ifndef TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_ROWS_H
#define TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_ROWS_H

#include "client/cli/setup/setup.h"

/* A run of places, each with the rows that one sequence reads in a step or a round. A step sends a
 * window of --batch places. */
typedef struct tb_load_rows {
  uint8_t *data; /* every place's target rows, and then every place's draft rows */
  size_t size, row_bytes;
  uint32_t targets, drafts; /* rows of one place */
  uint32_t places, windows;
} tb_load_rows;

/* Rows shaped like a language model's, in place of a file's. */
void tb_invent_logits(const tb_arguments *arguments, tb_logits_file *file);

/* There are fewer windows when there will be many `copies` of the data. */
tb_exit tb_load_rows_make(const tb_setup *setup, uint32_t copies, tb_load_rows *rows);
void tb_load_rows_free(tb_load_rows *rows);

static inline uint8_t *tb_target_rows(const tb_load_rows *rows, size_t place) {
  return rows->data + place * rows->targets * rows->row_bytes;
}

static inline uint8_t *tb_draft_rows(const tb_load_rows *rows, size_t place) {
  return tb_target_rows(rows, rows->places) + place * rows->drafts * rows->row_bytes;
}

#endif
