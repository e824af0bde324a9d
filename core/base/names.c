/* The names of the public enums. */
#include "tombola/types.h"

#define NAME_OR(names, value, fallback) \
  ((size_t)(value) < sizeof(names) / sizeof *(names) ? (names)[value] : (fallback))

const char *tombola_status_name(tombola_status status) {
  static const char *const names[] = {
      [TOMBOLA_OK] = "ok",
      [TOMBOLA_FINISHED] = "finished",
      [TOMBOLA_INVALID_ARGUMENT] = "invalid_argument",
      [TOMBOLA_BAD_LOGITS] = "bad_logits",
      [TOMBOLA_NOTHING_LEFT] = "nothing_left",
      [TOMBOLA_UNKNOWN_SEQUENCE] = "unknown_sequence",
      [TOMBOLA_WRONG_POSITION] = "wrong_position",
      [TOMBOLA_LIMIT_EXCEEDED] = "limit_exceeded",
      [TOMBOLA_OUT_OF_MEMORY] = "out_of_memory",
      [TOMBOLA_UNSUPPORTED] = "unsupported",
      [TOMBOLA_UNAVAILABLE] = "unavailable",
      [TOMBOLA_DEVICE_FAILED] = "device_failed",
      [TOMBOLA_UNKNOWN_TRIE] = "unknown_trie",
      [TOMBOLA_BAD_FILE] = "bad_file",
      [TOMBOLA_START_AGAIN] = "start_again",
      [TOMBOLA_NEEDS_WHOLE_ROW] = "needs_whole_row",
  };
  return NAME_OR(names, status, "unknown");
}

const char *tombola_finish_name(tombola_finish finish) {
  static const char *const names[] = {"running",   "stop_token",  "stop_sequence", "max_tokens",
                                      "trie_leaf", "search_done", "loop"};
  return NAME_OR(names, finish, "unknown");
}

const char *tombola_backend_name(tombola_backend backend) {
  static const char *const names[] = {"auto", "portable", "avx2", "avx512", "cuda"};
  return NAME_OR(names, backend, NULL);
}
