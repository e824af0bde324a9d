#include "server/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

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
