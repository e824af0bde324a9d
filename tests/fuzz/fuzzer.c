/* libFuzzer's entry points, for the target that FUZZ_TARGET names; with none, it lists them. The
 * target's examples are written to the current folder, which is the corpus. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/targets.h"

// NOLINTBEGIN(misc-use-internal-linkage): libFuzzer calls them.
__attribute__((visibility("default"))) int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
// NOLINTEND(misc-use-internal-linkage)

static const tb_fuzz_target *target;

static void save(const void *data, size_t size) {
  static int count;
  char name[32];
  (void)snprintf(name, sizeof name, "example-%d", count++);
  FILE *file = fopen(name, "wbe");
  TB_REQUIRE(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread exists yet.
int LLVMFuzzerInitialize(int *argc, char ***argv) {
  (void)argc, (void)argv;
  const char *name = getenv("FUZZ_TARGET");
  for (const tb_fuzz_target *const *each = tb_fuzz_targets; *each; each++) {
    if (!name) (void)puts((*each)->name);
    if (name && strcmp(name, (*each)->name) == 0) target = *each;
  }
  if (name && !target) (void)fprintf(stderr, "there is no fuzz target \"%s\"\n", name);
  if (!target) exit(name ? 2 : 0);
  target->give_examples(save);
  return 0;
}
// NOLINTEND(concurrency-mt-unsafe)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  (void)target->run(data, size);
  return 0;
}
