#include "tools/bench/workload.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/dtype.h"
#include "core/cpu/floor.h"

enum { HUGE_PAGE = 2 << 20, COLD_BYTES = 512 << 20 };

static const void *map_file(const char *path, size_t *bytes) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  struct stat about;
  if (file < 0 || fstat(file, &about)) tb_give_up("cannot open an input file");
  *bytes = (size_t)about.st_size;
  const void *data = mmap(NULL, *bytes, PROT_READ, MAP_PRIVATE, file, 0);
  if (data == MAP_FAILED) tb_give_up("cannot map an input file");
  close(file);
  return data;
}

/* Repeats the file's rows to fill a batch, or far more than the caches hold. Huge pages, where the
 * system gives them, keep a row's lines from crowding into some of the cache's sets. */
static void load_rows(tb_bench_workload *workload, const char *path) {
  size_t bytes;
  const char *file = map_file(path, &bytes);
  const size_t width = workload->vocab_size * tb_dtype_bytes(workload->dtype);
  if (!width || bytes < width) tb_give_up("the logits do not fill a row");
  const size_t distinct = bytes / width;
  workload->row_bytes = (width + 63) / 64 * 64;
  size_t rows = workload->cold ? COLD_BYTES / workload->row_bytes : distinct;
  if (workload->rows) rows = workload->rows;
  workload->rows = (uint32_t)((rows + workload->batch - 1) / workload->batch * workload->batch);
  bytes = (workload->rows * workload->row_bytes / HUGE_PAGE + 1) * HUGE_PAGE;
  workload->logits = aligned_alloc(HUGE_PAGE, bytes);
  if (!workload->logits) tb_give_up("out of memory");
  (void)madvise(workload->logits, bytes, MADV_HUGEPAGE);
  for (size_t row = 0; row < workload->rows; row++)
    memcpy(workload->logits + row * workload->row_bytes, file + row % distinct * width, width);
}

static void set_field(tb_bench_workload *workload, const char *name, const char *value) {
  const uint32_t number = (uint32_t)strtoul(value, NULL, 10);
  size_t bytes;
  tombola_error error;
  if (!strcmp(name, "prompt")) {
    workload->prompt.ids = map_file(value, &bytes);
    workload->prompt.count = bytes / sizeof(int32_t);
  } else if (!strcmp(name, "mask")) {
    workload->mask.data = map_file(value, &bytes);
    workload->mask.rows = 1;
    workload->mask.words = (uint32_t)(bytes / sizeof(int32_t));
  } else if (!strcmp(name, "trie")) {
    workload->trie = value;
  } else if (!strcmp(name, "filter")) {
    workload->filter = value;
  } else if (!strcmp(name, "rows")) {
    workload->rows = number;
  } else if (!strcmp(name, "dtype")) {
    workload->dtype = (tombola_dtype)number;
  } else if (!strcmp(name, "backend")) {
    workload->backend = (tombola_backend)number;
  } else if (!strcmp(name, "vocab_size")) {
    workload->vocab_size = number;
  } else if (!strcmp(name, "threads")) {
    workload->threads = number;
  } else if (!strcmp(name, "batch")) {
    workload->batch = number;
  } else if (!strcmp(name, "drafts")) {
    workload->drafts = number;
  } else if (!strcmp(name, "cold")) {
    workload->cold = number;
  } else if (!strcmp(name, "stateless")) {
    workload->stateless = number;
  } else if (tombola_settings_set(&workload->settings, name, value, &error)) {
    tb_give_up(error.message);
  }
}

tb_bench_workload tb_workload_read(int argc, char **argv) {
  tb_bench_workload workload = {.settings = tombola_default_settings(), .threads = 1, .batch = 1};
  const char *path = NULL;
  for (int i = 1; i < argc; i++) {
    char *value = strchr(argv[i], '=');
    if (!value) tb_give_up("arguments are NAME=VALUE");
    *value++ = '\0';
    if (!strcmp(argv[i], "logits"))
      path = value;
    else
      set_field(&workload, argv[i], value);
  }
  if (!path || !workload.batch) tb_give_up("give logits=FILE, and a batch of at least 1");
  load_rows(&workload, path);
  return workload;
}

void tb_workload_free(tb_bench_workload *workload) {
  free(workload->logits);
  tombola_settings_free(&workload->settings);
}

tombola_change tb_workload_change(const tb_bench_workload *workload, tombola_change_kind kind,
                                  uint64_t sequence) {
  tombola_change change = {.kind = kind, .sequence = sequence};
  if (kind != TOMBOLA_TRUNCATE) change.state.settings = &workload->settings;
  if (kind == TOMBOLA_ADD) change.state.prompt = workload->prompt;
  return change;
}

tombola_logits tb_workload_logits(const tb_bench_workload *workload, const char *data,
                                  uint32_t count) {
  const size_t stride = workload->row_bytes / tb_dtype_bytes(workload->dtype);
  return (tombola_logits){data, workload->dtype, count, stride, TOMBOLA_HOST};
}

double tb_workload_read_rows(const tb_bench_workload *workload, const char *data, uint32_t count) {
  const double began = tb_microseconds();
  for (size_t row = 0; row < count; row++)
    (void)tb_read_floor(TOMBOLA_BACKEND_AUTO, data + row * workload->row_bytes, workload->dtype,
                        workload->vocab_size);
  return tb_microseconds() - began;
}
