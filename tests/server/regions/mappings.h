/* The regions that a server really holds, by the kernel's account. */
#ifndef TOMBOLA_TESTS_SERVER_REGIONS_MAPPINGS_H
#define TOMBOLA_TESTS_SERVER_REGIONS_MAPPINGS_H

#include <stdio.h>
#include <unistd.h>

#include "tests/support/testing.h"

static inline int tb_count_mappings(pid_t process) {
  char line[512];
  (void)snprintf(line, sizeof line, "/proc/%d/maps", process);
  FILE *maps = fopen(line, "re");
  assert_non_null(maps);
  int count = 0;
  while (fgets(line, sizeof line, maps)) count += strstr(line, "/memfd:tombola") != NULL;
  (void)fclose(maps);
  return count;
}

/* The test's time limit fails it if some stay. */
static inline void tb_await_no_mappings(pid_t process) {
  while (tb_count_mappings(process)) usleep(1000);
}

#endif
