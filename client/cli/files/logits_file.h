/* Rows of logits from a .npy or .safetensors file, told apart by content. */
#ifndef TOMBOLA_CLIENT_CLI_FILES_LOGITS_FILE_H
#define TOMBOLA_CLIENT_CLI_FILES_LOGITS_FILE_H

#include "client/cli/files/bytes.h"

typedef struct tb_logits_file {
  tombola_logits logits; /* at least one row, with no gap between rows; maybe unaligned */
  uint32_t vocab_size;
  tb_bytes storage;
} tb_logits_file;

/* Uses the file's own bytes where it can. f64 becomes f32, and finite values stay finite.
 * `tensor_name` chooses among the tensors of a .safetensors file, and may be NULL. The message of a
 * failure leaves the path to the caller. */
tombola_status tb_logits_file_open(const char *path, const char *tensor_name, tb_logits_file *file,
                                   tombola_error *error);

/* Accepts a zeroed file, or one that failed to open. */
void tb_logits_file_close(tb_logits_file *file);

size_t tb_logits_file_row_bytes(const tb_logits_file *file);

/* Rows [first, first + count), as a step takes them. */
tombola_logits tb_logits_file_rows(const tb_logits_file *file, uint32_t first, uint32_t count);

#endif
