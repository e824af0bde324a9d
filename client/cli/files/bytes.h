/* A file's whole content: mapped if it is a regular file, else read to its end. */
#ifndef TOMBOLA_CLIENT_CLI_FILES_BYTES_H
#define TOMBOLA_CLIENT_CLI_FILES_BYTES_H

#include "tombola/types.h"

typedef struct tb_bytes {
  uint8_t *data; /* read-only */
  size_t size;
  bool mapped;
} tb_bytes;

/* The path "-" is standard input. Reading from a pipe ends early if `is_wanted` refuses its first
 * 64 KiB, so that an endless stream of something else cannot fill memory. */
tombola_status tb_bytes_open(const char *path, bool (*is_wanted)(const tb_bytes *start),
                             tb_bytes *bytes, tombola_error *error);
/* Accepts an empty file too. */
tombola_status tb_bytes_open_any(const char *path, bool (*is_wanted)(const tb_bytes *start),
                                 tb_bytes *bytes, tombola_error *error);
void tb_bytes_close(tb_bytes *bytes);

bool tb_bytes_start_with(const tb_bytes *bytes, const char *prefix);

/* What to do with a file that only stands for its content, or NULL for any other. */
const char *tb_unwrapping_advice(const tb_bytes *bytes);

#endif
