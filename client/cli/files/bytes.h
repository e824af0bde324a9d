/* A file's whole content. It is copied into memory, unless the caller asks to map it. */
#ifndef TOMBOLA_CLIENT_CLI_FILES_BYTES_H
#define TOMBOLA_CLIENT_CLI_FILES_BYTES_H

#include <time.h>

#include "tombola/types.h"

typedef struct tb_bytes {
  uint8_t *data; /* read-only */
  size_t size;
  bool mapped;
  int descriptor;           /* of a mapped file, */
  struct timespec modified; /* and when it was last written */
} tb_bytes;

/* The path "-" is standard input, which can be read once. Reading ends early if `is_wanted` refuses
 * the first 64 KiB, so that an endless stream of something else cannot fill memory. */
tombola_status tb_bytes_open(const char *path, bool (*is_wanted)(const tb_bytes *start),
                             tb_bytes *bytes, tombola_error *error);
/* Accepts an empty file too. */
tombola_status tb_bytes_open_any(const char *path, bool (*is_wanted)(const tb_bytes *start),
                                 tb_bytes *bytes, tombola_error *error);
/* Maps a named regular file, which may be larger than memory, and reads any other. What comes of
 * mapped bytes can be trusted only if they have not changed by then. */
tombola_status tb_bytes_map(const char *path, bool (*is_wanted)(const tb_bytes *start),
                            tb_bytes *bytes, tombola_error *error);
bool tb_bytes_changed(const tb_bytes *bytes);
void tb_bytes_close(tb_bytes *bytes);

bool tb_bytes_start_with(const tb_bytes *bytes, const char *prefix);

/* Advice for a compressed file or a Git LFS pointer, which must be unpacked first; NULL for any
 * other. */
const char *tb_unwrapping_advice(const tb_bytes *bytes);

#endif
