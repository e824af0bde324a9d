#include "core/trie/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/trie/image.h"

#define SYSTEM_FAILURE(error) TB_FAIL(error, TOMBOLA_BAD_FILE, "%s", strerror(errno))

/* Starts a failure's message with what could not be done to which file. */
static tombola_status blame(tombola_status status, const char *verb, const char *path,
                            tombola_error *error) {
  return tb_locate(status, error, "cannot %s %s%s", verb, TB_SHOWN_PATH(path));
}

/* ---- Reading ------------------------------------------------------------------------------- */

typedef struct source {
  int file;
  tb_trie_header header;
  tombola_trie_info info;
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

/* The caller closes from->file, whatever happens. Opening does not block, even on a FIFO. */
static tombola_status open_source(const char *path, source *from, tombola_error *error) {
  *from = (source){.file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat about;
  if (from->file < 0 || fstat(from->file, &about)) return SYSTEM_FAILURE(error);
  if (!S_ISREG(about.st_mode)) return TB_FAIL(error, TOMBOLA_BAD_FILE, "not a regular file");
  const uint64_t size = (uint64_t)about.st_size, whole = sizeof from->header;
  TB_TRY(read_part(from->file, &from->header, 0, size < whole ? size : whole, error));
  if (size < whole && !memcmp(from->header.magic, TB_TRIE_MAGIC, sizeof from->header.magic))
    return TB_FAIL(error, TOMBOLA_BAD_FILE, "the trie is truncated within its header");
  TB_TRY(tb_trie_preview(&from->header, &from->info, error));
  if (size == from->info.bytes) return TOMBOLA_OK;
  return TB_FAIL(error, TOMBOLA_BAD_FILE, "the trie is %s: it has %" PRIu64 " bytes, not %" PRIu64,
                 size < from->info.bytes ? "truncated" : "damaged", size, from->info.bytes);
}

static tombola_status read_trie(const source *from, tombola_trie_access access, tombola_trie **trie,
                                tombola_error *error) {
  if (access == TOMBOLA_TRIE_MAP) {
    TB_TRY(tb_trie_map(&from->header, from->file, trie, error));
  } else {
    TB_TRY(tb_trie_allocate(&from->header, trie, error));
    TB_TRY(read_part(from->file, (*trie)->image, sizeof from->header, from->info.bytes, error));
  }
  return tb_trie_check(*trie, error);
}

tombola_status tombola_trie_open(const char *path, tombola_trie_access access, tombola_trie **trie,
                                 tombola_error *error) {
  if (trie) *trie = NULL;
  if (!path || !trie) return TB_INVALID(error, "path or trie is NULL");
  if (access != TOMBOLA_TRIE_MAP && access != TOMBOLA_TRIE_COPY)
    return TB_INVALID(error, "access is neither TOMBOLA_TRIE_MAP nor TOMBOLA_TRIE_COPY");
  source from;
  tombola_status status = open_source(path, &from, error);
  if (!status) status = read_trie(&from, access, trie, error);
  if (from.file >= 0) close(from.file);
  if (status) {
    tombola_trie_free(*trie);
    *trie = NULL;
  }
  return blame(status, "open", path, error);
}

static tombola_status shelve(tb_registry *registry, const char *name, const source *from,
                             tombola_trie_access access, tombola_trie_info *info,
                             tombola_error *error) {
  tb_loan known = {0};
  tombola_trie *trie = NULL;
  uint64_t reserved = 0;
  tombola_status status = TOMBOLA_OK;
  if (!tb_registry_borrow(registry, from->info.hash, &known, NULL)) {
    trie = tb_trie_hold(known.trie);
  } else {
    reserved = from->info.bytes;
    TB_TRY(tb_registry_reserve(registry, reserved, error));
    status = read_trie(from, access, &trie, error);
  }
  if (!status) status = tb_registry_put(registry, name, trie, reserved, error);
  if (status)
    tb_registry_unreserve(registry, reserved);
  else
    *info = trie->info;
  tombola_trie_free(trie);
  tb_registry_return(&known);
  return status;
}

tombola_status tb_registry_load(tb_registry *registry, const char *name, const char *path,
                                tombola_trie_access access, tombola_trie_info *info,
                                tombola_error *error) {
  source from = {.file = -1};
  tombola_status status = tb_check_trie_name(name, error);
  if (!status) status = open_source(path, &from, error);
  if (!status) status = shelve(registry, name, &from, access, info, error);
  if (from.file >= 0) close(from.file);
  return blame(status, "load", path, error);
}

/* ---- Writing ------------------------------------------------------------------------------- */

static tombola_status write_image(const tombola_trie *trie, int file, tombola_error *error) {
  for (uint64_t done = 0; done < trie->info.bytes;) {
    const ssize_t wrote = write(file, trie->image + done, trie->info.bytes - done);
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

static tombola_status save(const tombola_trie *trie, const char *path, tombola_error *error) {
  struct stat old;
  const bool replacing = !stat(path, &old);
  if (replacing && !S_ISREG(old.st_mode))
    return TB_FAIL(error, TOMBOLA_BAD_FILE, "not a regular file");
  char temporary[PATH_MAX];
  const int file = create_beside(path, temporary);
  if (file < 0) return SYSTEM_FAILURE(error);
  tombola_status status = TOMBOLA_OK;
  if (replacing && fchmod(file, old.st_mode & 0777)) status = SYSTEM_FAILURE(error);
  if (!status) status = write_image(trie, file, error);
  if (close(file) && !status) status = SYSTEM_FAILURE(error);
  if (!status && rename(temporary, path)) status = SYSTEM_FAILURE(error);
  if (status) unlink(temporary);
  return status;
}

tombola_status tombola_trie_save(const tombola_trie *trie, const char *path, tombola_error *error) {
  if (!trie || !path) return TB_INVALID(error, "trie or path is NULL");
  return blame(save(trie, path, error), "write", path, error);
}
