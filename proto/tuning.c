#include "proto/tuning.h"

#include <malloc.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <sys/resource.h>

/* The usual soft limit of 1,024 is a few hundred streams. */
static void allow_all_descriptors(void) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit)) return;
  limit.rlim_cur = limit.rlim_max;
  (void)setrlimit(RLIMIT_NOFILE, &limit);
}

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread exists yet.
void tb_tune_process(void) {
  /* The thread that waits for a message then reads the socket itself, which saves two wake-ups. */
  (void)setenv("GRPC_EXPERIMENTS", "-event_engine_client,-event_engine_listener", 0);
  /* gRPC's own log has another format, and any peer can make it write. */
  (void)setenv("GRPC_VERBOSITY", "NONE", 0);
  /* Otherwise each large message's buffers go back to the kernel, and fault in again. */
  (void)mallopt(M_TRIM_THRESHOLD, 256 << 20);
  (void)mallopt(M_MMAP_THRESHOLD, 32 << 20);
  (void)mallopt(M_TOP_PAD, 16 << 20);
  /* OpenSSL's clean-up at exit races with gRPC's threads, which may still be closing TLS. */
  (void)OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
  allow_all_descriptors();
}
// NOLINTEND(concurrency-mt-unsafe)
