#include "server/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base/error.h"
#include "proto/runtime.h"
#include "server/log.h"

/* Number `index` on a file's first line; 0 if there is none. */
static uint64_t number_in(const char *path, int index) {
  char line[128] = "", *at = line;
  FILE *file = fopen(path, "re");
  if (!file) return 0;
  if (!fgets(line, sizeof line, file)) *line = '\0';
  (void)fclose(file);
  uint64_t number = 0;
  for (int i = 0; i <= index; i++) number = strtoull(at, &at, 10);
  return number;
}

uint64_t tb_host_memory(void) {
  static const char *const caps[] = {"/sys/fs/cgroup/memory.max",
                                     "/sys/fs/cgroup/memory/memory.limit_in_bytes"};
  uint64_t bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
  for (size_t i = 0; i < sizeof caps / sizeof *caps; i++) {
    const uint64_t cap = number_in(caps[i], 0);
    if (cap && cap < bytes) bytes = cap;
  }
  return bytes;
}

uint64_t tb_resident_memory(void) {
  return number_in("/proc/self/statm", 1) * (uint64_t)sysconf(_SC_PAGESIZE);
}

tombola_status tb_lack_descriptors(tombola_error *error) {
  tb_log_event(TB_LOG_ERROR, "the server" TB_LACKS_DESCRIPTORS);
  return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "the server" TB_LACKS_DESCRIPTORS);
}

/* A stream's side socket takes three, and the next client needs one to hear its refusal. */
tombola_status tb_check_descriptors(tombola_error *error) {
  return tb_has_spare_descriptors(4) ? TOMBOLA_OK : tb_lack_descriptors(error);
}

void tb_exit_if_device_failed(tombola_status status, const char *cause) {
  if (status != TOMBOLA_DEVICE_FAILED) return;
  tb_log_event(TB_LOG_ERROR, "CUDA has failed for good; exiting so as to be restarted", "cause",
               cause);
  _exit(EXIT_FAILURE);
}
