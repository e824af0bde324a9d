/* The parsers that are fuzzed: by libFuzzer through tools/fuzz, and briefly by fuzz_test. */
#ifndef TOMBOLA_TESTS_FUZZ_TARGETS_H
#define TOMBOLA_TESTS_FUZZ_TARGETS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TB_LARGEST_INPUT = 1 << 16 };

typedef void tb_take_example(const void *data, size_t size);

typedef struct tb_fuzz_target {
  const char *name;
  /* Returns whether the input was accepted, and aborts if a promise is broken. */
  bool (*run)(const uint8_t *data, size_t size);
  /* Gives inputs that are accepted. */
  void (*give_examples)(tb_take_example *take);
} tb_fuzz_target;

extern const tb_fuzz_target tb_fuzz_requests, tb_fuzz_replies, tb_fuzz_settings, tb_fuzz_addresses,
    tb_fuzz_options, tb_fuzz_npy, tb_fuzz_safetensors, tb_fuzz_catalogs, tb_fuzz_tries;

/* Ends with NULL. */
extern const tb_fuzz_target *const tb_fuzz_targets[];

#define TB_REQUIRE(condition) ((condition) ? (void)0 : tb_fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void tb_fuzz_fail(const char *file, int line, const char *condition);

/* The path of a file that holds the bytes, until the next call. */
const char *tb_fuzz_file(const void *data, size_t size);

/* A copy with a NUL after it, for the caller to free. */
char *tb_fuzz_text(const uint8_t *data, size_t size);

/* Gives each text of a list that ends with NULL. */
void tb_give_texts(tb_take_example *take, const char *const *texts);

/* Gives the file of a small trie. */
void tb_give_trie(tb_take_example *take);

#endif
