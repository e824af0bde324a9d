#include "client/cli/files/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/error.h"

enum { FIRST_CAPACITY = 1 << 16 };

static bool map(int descriptor, tb_bytes *bytes) {
  struct stat about;
  if (fstat(descriptor, &about) || !S_ISREG(about.st_mode) || about.st_size == 0) return false;
  void *data = mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (data == MAP_FAILED) return false;
  *bytes = (tb_bytes){.data = data, .size = (size_t)about.st_size, .mapped = true};
  return true;
}

static tombola_status read_all(int descriptor, bool (*is_wanted)(const tb_bytes *), tb_bytes *bytes,
                               tombola_error *error) {
  for (size_t capacity = 0;;) {
    if (bytes->size == capacity) {
      if (capacity == FIRST_CAPACITY && !is_wanted(bytes)) return TOMBOLA_OK;
      capacity = capacity ? 2 * capacity : FIRST_CAPACITY;
      uint8_t *grown = realloc(bytes->data, capacity);
      if (!grown) return TB_NO_MEMORY(error);
      bytes->data = grown;
    }
    const ssize_t count = read(descriptor, bytes->data + bytes->size, capacity - bytes->size);
    if (count == 0) return TOMBOLA_OK;
    if (count > 0) bytes->size += (size_t)count;
    if (count < 0 && errno != EINTR) return TB_INVALID(error, "%s", strerror(errno));
  }
}

tombola_status tb_bytes_open_any(const char *path, bool (*is_wanted)(const tb_bytes *start),
                                 tb_bytes *bytes, tombola_error *error) {
  *bytes = (tb_bytes){0};
  /* Opening /dev/stdin by name fails when it is a socket, as Node.js and ssh make it. */
  const bool is_stdin = !strcmp(path, "-") || !strcmp(path, "/dev/stdin");
  const int descriptor = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return TB_INVALID(error, "%s", strerror(errno));
  tombola_status status = TOMBOLA_OK;
  if (!map(descriptor, bytes)) status = read_all(descriptor, is_wanted, bytes, error);
  if (!is_stdin) close(descriptor);
  if (status) tb_bytes_close(bytes);
  return status;
}

tombola_status tb_bytes_open(const char *path, bool (*is_wanted)(const tb_bytes *start),
                             tb_bytes *bytes, tombola_error *error) {
  TB_TRY(tb_bytes_open_any(path, is_wanted, bytes, error));
  if (bytes->size) return TOMBOLA_OK;
  tb_bytes_close(bytes);
  return TB_INVALID(error, "the file is empty");
}

void tb_bytes_close(tb_bytes *bytes) {
  if (bytes->mapped) {
    munmap(bytes->data, bytes->size);
  } else {
    free(bytes->data);
  }
  *bytes = (tb_bytes){0};
}

bool tb_bytes_start_with(const tb_bytes *bytes, const char *prefix) {
  const size_t length = strlen(prefix);
  return bytes->size >= length && !memcmp(bytes->data, prefix, length);
}

const char *tb_unwrapping_advice(const tb_bytes *bytes) {
  if (tb_bytes_start_with(bytes, "\x1f\x8b")) return "it is compressed; pipe it through gunzip";
  if (tb_bytes_start_with(bytes, "version https://git-lfs"))
    return "it is a Git LFS pointer; run git lfs pull";
  return NULL;
}
