/* Usage: tls_client ADDRESS CA_FILE
 * Runs a small step, waits for a line of input, and runs a large one. Prints each status. */
#include <openssl/crypto.h>
#include <stdio.h>

#include "tombola/tombola.h"

enum { TIMEOUT_MS = 4000 };

int main(int argc, char **argv) {
  static float logits[TOMBOLA_MAX_VOCAB_SIZE]; /* more than a socket holds */
  if (argc != 3) return 2;
  /* As tb_tune_process does; without the rest of it, gRPC moves bytes on its own threads. */
  (void)OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
  const tombola_options options = {sizeof options, .address = argv[1], .timeout_ms = TIMEOUT_MS,
                                   .tls_ca_file = argv[2]};
  tombola *handle;
  if (tombola_open(&options, &handle, NULL)) return 1;
  for (int turn = 0; turn < 2; turn++) {
    int32_t token;
    if (turn) (void)getchar();
    (void)puts(tombola_status_name(
        tombola_sample(handle, NULL, logits, turn ? TOMBOLA_MAX_VOCAB_SIZE : 1, &token, NULL)));
    (void)fflush(stdout);
  }
  tombola_close(handle);
  return 0;
}
