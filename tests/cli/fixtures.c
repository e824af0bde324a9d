#include "tests/cli/fixtures.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char runfiles[PATH_MAX] = ".";

int tb_enter_scratch(void **state) {
  (void)state;
  const char *scratch = getenv("TEST_TMPDIR");
  return !scratch || !getcwd(runfiles, sizeof runfiles) || chdir(scratch);
}

const char *tb_runfile(const char *path) {
  static char full[2 * PATH_MAX];
  (void)snprintf(full, sizeof full, "%s/%s", runfiles, path);
  return full;
}

static void write_parts(const char *name, const void *start, size_t start_size, const char *header,
                        const void *data, size_t size) {
  FILE *file = fopen(name, "wb");
  assert_non_null(file);
  fwrite(start, 1, start_size, file);
  fputs(header, file);
  fwrite(data, 1, size, file);
  assert_int_equal(fclose(file), 0);
}

void tb_write_file(const char *name, const void *data, size_t size) {
  write_parts(name, "", 0, "", data, size);
}

void tb_write_text(const char *name, const char *text) { tb_write_file(name, text, strlen(text)); }

void tb_write_npy(const char *name, int version, const char *header, const void *data,
                  size_t size) {
  const size_t length = strlen(header);
  const uint8_t start[12] = {
      0x93, 'N', 'U', 'M', 'P', 'Y', (uint8_t)version, 0, (uint8_t)length, (uint8_t)(length >> 8)};
  write_parts(name, start, version == 1 ? 10 : 12, header, data, size);
}

void tb_write_safetensors(const char *name, const char *header, const void *data, size_t size) {
  const uint64_t length = strlen(header);
  write_parts(name, &length, sizeof length, header, data, size);
}

void tb_write_logits(const char *name, size_t rows, size_t vocab_size, const float *logits) {
  char header[128];
  (void)snprintf(header, sizeof header,
                 "{'descr': '<f4', 'fortran_order': False, 'shape': (%zu, %zu), }\n", rows,
                 vocab_size);
  tb_write_npy(name, 1, header, logits, rows * vocab_size * sizeof *logits);
}

void tb_write_certain(const char *name, size_t rows, size_t vocab_size, const int32_t *tokens) {
  float *logits = test_calloc(rows * vocab_size, sizeof *logits);
  for (size_t i = 0; i < rows * vocab_size; i++) {
    logits[i] = (int32_t)(i % vocab_size) == tokens[i / vocab_size] ? 0 : -INFINITY;
  }
  tb_write_logits(name, rows, vocab_size, logits);
  test_free(logits);
}

void tb_assert_contains(const char *text, const char *part) {
  if (!strstr(text, part)) fail_msg("'%s' is not in:\n%s", part, text);
}
