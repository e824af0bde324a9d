#include "tests/fuzz/targets.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <unistd.h>

const tb_fuzz_target *const tb_fuzz_targets[] = {&tb_fuzz_requests,    &tb_fuzz_replies,
                                                 &tb_fuzz_settings,    &tb_fuzz_addresses,
                                                 &tb_fuzz_options,     &tb_fuzz_npy,
                                                 &tb_fuzz_safetensors, &tb_fuzz_catalogs,
                                                 &tb_fuzz_tries,       NULL};

void tb_fuzz_fail(const char *file, int line, const char *condition) {
  (void)fprintf(stderr, "%s:%d: %s is false\n", file, line, condition);
  abort();
}

/* A pipe, since AddressSanitizer would not see a read past the end of a mapped file. */
const char *tb_fuzz_file(const void *data, size_t size) {
  static int ends[2] = {-1, -1};
  static char path[32];
  if (ends[0] >= 0) close(ends[0]);
  TB_REQUIRE(size <= TB_LARGEST_INPUT && pipe(ends) == 0);
  TB_REQUIRE(fcntl(ends[1], F_SETPIPE_SZ, TB_LARGEST_INPUT) > 0);
  TB_REQUIRE(write(ends[1], data, size) == (ssize_t)size);
  close(ends[1]);
  (void)snprintf(path, sizeof path, "/proc/self/fd/%d", ends[0]);
  return path;
}

char *tb_fuzz_text(const uint8_t *data, size_t size) {
  char *text = calloc(size + 1, 1);
  TB_REQUIRE(text);
  return size ? memcpy(text, data, size) : text;
}

void tb_give_texts(tb_take_example *take, const char *const *texts) {
  for (; *texts; texts++) take(*texts, strlen(*texts));
}
