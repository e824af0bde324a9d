#include "core/trie/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/error.h"

#define SYSTEM_FAILURE(error) TB_FAIL(error, TOMBOLA_BAD_FILE, "%s", strerror(errno))

/* Starts a failure's message with what could not be done to which file. */
static tombola_status blame(tombola_status status, const char *verb, const char *path,
                            tombola_error *error) {
  return tb_locate(status, error, "cannot %s %s%s", verb, TB_SHOWN_PATH(path));
}

/* ---- Reading ------------------------------------------------------------------------------- */

typedef struct source {
  int file;
  tb_blob_header header;
  tb_blob preview;
} source;

static tombola_status read_part(int file, void *into, uint64_t start, uint64_t end,
                                tombola_error *error) {
  while (start < end) {
    const ssize_t got = pread(file, (char *)into + start, end - start, (off_t)start);
    if (got < 0 && errno != EINTR) return SYSTEM_FAILURE(error);
    if (!got) return TB_FAIL(error, TOMBOLA_BAD_FILE, "it was truncated while being read");
    if (got > 0) start += (uint64_t)got;
  }
  return TOMBOLA_OK;
}

/* `size` is that of the whole file, which may be less than a header. */
static tombola_status check_header(const tb_blob_format *expected, source *from, uint64_t size,
                                   tombola_error *error) {
  const tb_blob_format *format = expected ? expected : tb_blob_format_of(&from->header);
  if (size < sizeof from->header &&
      !memcmp(&from->header, format->magic, sizeof from->header.magic))
    return TB_FAIL(error, TOMBOLA_BAD_FILE, "the %s is truncated within its header", format->noun);
  TB_TRY(tb_blob_preview(&from->header, format, &from->preview, error));
  if (size == from->preview.size) return TOMBOLA_OK;
  return TB_FAIL(error, TOMBOLA_BAD_FILE, "the %s is %s: it has %" PRIu64 " bytes, not %" PRIu64,
                 format->noun, size < from->preview.size ? "truncated" : "damaged", size,
                 from->preview.size);
}

/* The caller closes from->file, whatever happens. Opening does not block, even on a FIFO. */
static tombola_status open_source(const tb_blob_format *format, const char *path, source *from,
                                  tombola_error *error) {
  *from = (source){.file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat about;
  if (from->file < 0 || fstat(from->file, &about)) return SYSTEM_FAILURE(error);
  if (!S_ISREG(about.st_mode)) return TB_FAIL(error, TOMBOLA_BAD_FILE, "not a regular file");
  const uint64_t size = (uint64_t)about.st_size, whole = sizeof from->header;
  TB_TRY(read_part(from->file, &from->header, 0, size < whole ? size : whole, error));
  return check_header(format, from, size, error);
}

/* Ends the making of a blob, which is left only if that has gone well and it passes its check. */
static tombola_status keep_if_sound(tombola_status status, tb_blob **blob, tombola_error *error) {
  if (!status) status = tb_blob_check(*blob, error);
  if (!status) return TOMBOLA_OK;
  tb_blob_release(*blob);
  *blob = NULL;
  return status;
}

/* *blob starts as NULL. */
static tombola_status read_blob(const source *from, tombola_trie_access access, tb_blob **blob,
                                tombola_error *error) {
  if (access == TOMBOLA_TRIE_MAP)
    return keep_if_sound(tb_blob_map(&from->header, from->file, blob, error), blob, error);
  TB_TRY(tb_blob_allocate(&from->header, blob, error));
  return keep_if_sound(
      read_part(from->file, (*blob)->bytes, sizeof from->header, (*blob)->size, error), blob,
      error);
}

tombola_status tb_blob_open(const tb_blob_format *format, const char *path,
                            tombola_trie_access access, tb_blob **blob, tombola_error *error) {
  *blob = NULL;
  if (!path) return TB_INVALID(error, "path is NULL");
  if (access != TOMBOLA_TRIE_MAP && access != TOMBOLA_TRIE_COPY)
    return TB_INVALID(error, "access is neither TOMBOLA_TRIE_MAP nor TOMBOLA_TRIE_COPY");
  source from;
  tombola_status status = open_source(format, path, &from, error);
  if (!status) status = read_blob(&from, access, blob, error);
  if (from.file >= 0) close(from.file);
  return blame(status, "open", path, error);
}

tombola_status tombola_trie_open(const char *path, tombola_trie_access access, tombola_trie **trie,
                                 tombola_error *error) {
  if (!trie) return TB_INVALID(error, "trie is NULL");
  tb_blob *blob;
  const tombola_status status = tb_blob_open(&tb_trie_format, path, access, &blob, error);
  *trie = (tombola_trie *)blob;
  return status;
}

tombola_status tombola_filter_open(const char *path, tombola_trie_access access,
                                   tombola_filter **filter, tombola_error *error) {
  if (!filter) return TB_INVALID(error, "filter is NULL");
  tb_blob *blob;
  const tombola_status status = tb_blob_open(&tb_filter_format, path, access, &blob, error);
  *filter = (tombola_filter *)blob;
  return status;
}

tombola_status tb_blob_from_bytes(const tb_blob_format *format, const void *bytes, size_t size,
                                  tb_blob **blob, tombola_error *error) {
  source from = {0};
  *blob = NULL;
  memcpy(&from.header, bytes, size < sizeof from.header ? size : sizeof from.header);
  TB_TRY(check_header(format, &from, size, error));
  TB_TRY(tb_blob_allocate(&from.header, blob, error));
  memcpy((*blob)->bytes, bytes, size);
  return keep_if_sound(TOMBOLA_OK, blob, error);
}

static tombola_status put_source(tb_registry *registry, const char *name, const source *from,
                                 tombola_trie_access access, tb_registry_entry *entry,
                                 tombola_error *error) {
  tb_loan known = {0};
  tb_blob *blob = NULL;
  uint64_t reserved = 0;
  tombola_status status = TOMBOLA_OK;
  if (!tb_registry_borrow(registry, from->preview.format, from->preview.hash, &known, NULL)) {
    blob = tb_blob_hold(known.blob);
  } else {
    TB_TRY(tb_registry_reserve(registry, &from->preview, error));
    reserved = from->preview.size;
    status = read_blob(from, access, &blob, error);
  }
  if (!status) status = tb_registry_put(registry, name, blob, reserved, error);
  if (status)
    tb_registry_unreserve(registry, reserved);
  else
    *entry = tb_registry_entry_of(name, blob);
  tb_blob_release(blob);
  tb_registry_return(&known);
  return status;
}

tombola_status tb_registry_load(tb_registry *registry, const tb_blob_format *format,
                                const char *name, const char *path, tombola_trie_access access,
                                tb_registry_entry *entry, tombola_error *error) {
  source from = {.file = -1};
  tombola_status status = tb_check_trie_name(name, error);
  if (!status) status = open_source(format, path, &from, error);
  if (!status) status = put_source(registry, name, &from, access, entry, error);
  if (from.file >= 0) close(from.file);
  return blame(status, "load", path, error);
}

/* ---- Writing ------------------------------------------------------------------------------- */

static tombola_status write_blob(const tb_blob *blob, int file, tombola_error *error) {
  for (uint64_t done = 0; done < blob->size;) {
    const ssize_t wrote = write(file, blob->bytes + done, blob->size - done);
    if (wrote < 0 && errno != EINTR) return SYSTEM_FAILURE(error);
    if (wrote > 0) done += (uint64_t)wrote;
  }
  return fsync(file) ? SYSTEM_FAILURE(error) : TOMBOLA_OK;
}

/* Unlike mkstemp, this leaves the permissions to the umask. */
static int create_beside(const char *path, char temporary[PATH_MAX]) {
  for (unsigned attempt = 0;; attempt++) {
    if (snprintf(temporary, PATH_MAX, "%s.%d-%u.tmp", path, (int)getpid(), attempt) >= PATH_MAX) {
      errno = ENAMETOOLONG;
      return -1;
    }
    const int file = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file >= 0 || errno != EEXIST) return file;
  }
}

static tombola_status save(const tb_blob *blob, const char *path, tombola_error *error) {
  struct stat old;
  const bool replacing = !stat(path, &old);
  if (replacing && !S_ISREG(old.st_mode))
    return TB_FAIL(error, TOMBOLA_BAD_FILE, "not a regular file");
  char temporary[PATH_MAX];
  const int file = create_beside(path, temporary);
  if (file < 0) return SYSTEM_FAILURE(error);
  tombola_status status = TOMBOLA_OK;
  if (replacing && fchmod(file, old.st_mode & 0777)) status = SYSTEM_FAILURE(error);
  if (!status) status = write_blob(blob, file, error);
  if (close(file) && !status) status = SYSTEM_FAILURE(error);
  if (!status && rename(temporary, path)) status = SYSTEM_FAILURE(error);
  if (status) unlink(temporary);
  return status;
}

tombola_status tombola_trie_save(const tombola_trie *trie, const char *path, tombola_error *error) {
  if (!trie || !path) return TB_INVALID(error, "trie or path is NULL");
  return blame(save((const tb_blob *)trie, path, error), "write", path, error);
}

tombola_status tombola_filter_save(const tombola_filter *filter, const char *path,
                                   tombola_error *error) {
  if (!filter || !path) return TB_INVALID(error, "filter or path is NULL");
  return blame(save((const tb_blob *)filter, path, error), "write", path, error);
}
