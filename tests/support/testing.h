/* CMocka, and the ways in which this project's suites run their tests. */
#ifndef TOMBOLA_TESTS_SUPPORT_TESTING_H
#define TOMBOLA_TESTS_SUPPORT_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* After the headers that it needs. */
#include <cmocka.h>

#include "tests/support/pile.h"
#include "tests/support/random.h"
#include "tombola/tombola.h"

/* What a test works with. All of it is released when the test ends. */
typedef struct tb_fixture {
  tombola_backend backend;
  tombola *handle; /* on that back end, with one thread */
  tb_pile *pile;
  tb_random *random; /* seeded alike for every test */
} tb_fixture;

typedef struct tb_test {
  const char *name;
  void (*run)(const tb_fixture *fixture);
  bool on_each_backend;
} tb_test;

/* Runs once, on the default back end. */
#define TB_TEST(function) {#function, function, false}
/* Runs on each back end, and is reported as skipped on those that this machine lacks. */
#define TB_BACKEND_TEST(function) {#function, function, true}

/* Returns the exit status for main. Bazel's --test_filter=TEXT runs only the tests whose names,
 * which end with their back end's, contain the text. */
int tb_run_tests(const tb_test *tests, size_t count);

/* Another handle on the fixture's back end, for the test to close. */
tombola *tb_open_handle(const tb_fixture *fixture, uint32_t threads);

/* The number in an environment variable, if it is set. */
uint64_t tb_number_from_environment(const char *name, uint64_t fallback);

/* Fails unless the call returned `expected` and its message contains `text`. */
#define tb_assert_refused(call, expected, error, text)                                        \
  do {                                                                                        \
    (error)->message[0] = 0;                                                                  \
    assert_string_equal(tombola_status_name(call), tombola_status_name(expected));            \
    if (!strstr((error)->message, text)) fail_msg("'%s' lacks '%s'", (error)->message, text); \
  } while (0)

#define TB_TOKENS(...)                              \
  ((tombola_tokens){(const int32_t[]){__VA_ARGS__}, \
                    sizeof((int32_t[]){__VA_ARGS__}) / sizeof(int32_t)})

#endif
