/* Runs steps from C, for interfaces.py. A step comes as the Python binding has laid it out, which
 * is the SDK's own structs, so one description of a case serves C and Python alike. */
#include "client/python/native/step.h"
#include "core/cpu/floor.h"
#include "tools/bench/measure.h"

// NOLINTBEGIN(misc-use-internal-linkage): ctypes finds these by name.
/* An address of NULL is embedded; a server is reached over shared memory. */
TOMBOLA_API tombola *tb_stopwatch_open(const char *address);
TOMBOLA_API void *tb_stopwatch_buffer(tombola *handle, size_t bytes);
TOMBOLA_API void tb_stopwatch_put_trie(tombola *handle, const char *name, const char *path);
/* These two return microseconds. A sharded step is the only rank of its group. */
TOMBOLA_API double tb_stopwatch_run(tombola *handle, tb_python_step *step);
TOMBOLA_API double tb_stopwatch_read(const void *data, size_t bytes);
// NOLINTEND(misc-use-internal-linkage)

tombola *tb_stopwatch_open(const char *address) {
  const tombola_options options = {sizeof options, .address = address,
                                   .transport = TOMBOLA_TRANSPORT_SHM, .threads = 1};
  tombola *handle;
  TB_MUST(tombola_open, &options, &handle);
  return handle;
}

void *tb_stopwatch_buffer(tombola *handle, size_t bytes) {
  void *data;
  TB_MUST(tombola_buffer_create, handle, TOMBOLA_HOST, bytes, &data);
  return data;
}

void tb_stopwatch_put_trie(tombola *handle, const char *name, const char *path) {
  tombola_trie *trie;
  TB_MUST(tombola_trie_open, path, TOMBOLA_TRIE_MAP, &trie);
  TB_MUST(tombola_put_trie, handle, name, trie);
  tombola_trie_free(trie);
}

static void run_sharded(tombola *handle, const tb_python_step *step) {
  static char gathered[1 << 20];
  tombola_digest digest;
  TB_MUST(tombola_digest_slice, handle, &step->step, step->slice, &step->owned.results, &digest);
  for (bool again = true; again;) {
    if (digest.bytes > sizeof gathered) tb_give_up("the digest is too large");
    TB_MUST(tombola_merge, handle, memcpy(gathered, digest.data, digest.bytes), 1, &again, &digest);
  }
}

double tb_stopwatch_run(tombola *handle, tb_python_step *step) {
  const double began = tb_microseconds();
  if (step->is_sharded)
    run_sharded(handle, step);
  else
    TB_MUST(tombola_run, handle, &step->step, &step->owned.results);
  step->ended = true;
  return tb_microseconds() - began;
}

double tb_stopwatch_read(const void *data, size_t bytes) {
  /* A short read is repeated until it outlasts the clock's own cost. */
  const size_t repeats = 1 + (256 << 10) / (bytes + 64);
  const double began = tb_microseconds();
  for (size_t i = 0; i < repeats; i++)
    (void)tb_read_floor(TOMBOLA_BACKEND_AUTO, data, TOMBOLA_F32, (uint32_t)(bytes / sizeof(float)));
  return (tb_microseconds() - began) / (double)repeats;
}
