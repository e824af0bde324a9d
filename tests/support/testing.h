/* What every C suite uses, on top of CMocka. A suite lists its tests for tb_run_tests, which gives
 * each a fixture with a handle, an arena and a seeded source of choices. Most tests build a row
 * (test_case.h, generate.h) and compare the product's answer with the naive one (reference.h). */
#ifndef TOMBOLA_TESTS_SUPPORT_TESTING_H
#define TOMBOLA_TESTS_SUPPORT_TESTING_H

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* After the headers that it needs. */
#include <cmocka.h>

#include "tests/support/arena.h"
#include "tests/support/random.h"
#include "tests/support/test_case.h"
#include "tombola/tombola.h"

/* What a test works with. All of it is released when the test ends. */
typedef struct tb_fixture {
  tombola_backend backend;
  tombola *handle; /* on that back end, with one thread */
  tb_test_arena *arena;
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

/* True in a program that links //tests/cuda:only_cuda. That runs only the tests of each back end,
 * on CUDA alone, and fails them if it cannot. Any other program leaves CUDA out. */
bool tb_tests_cuda(void);

/* Returns the exit status for main. Bazel's --test_filter=TEXT runs only the tests whose names,
 * which end with their back end's, contain the text. */
int tb_run_tests(const tb_test *tests, size_t count);

/* Another handle on the fixture's back end, for the test to close. */
tombola *tb_open_handle(const tb_fixture *fixture, uint32_t threads);

/* The answer of the fixture's handle, having checked that it is the reference's. */
tb_answer tb_checked_answer(const tb_fixture *fixture, const tb_test_case *test_case);

/* Adds a sequence in the case's state. */
void tb_add_sequence(tombola *handle, uint64_t sequence, const tb_test_case *test_case);

/* The number in an environment variable, if it is set. */
uint64_t tb_number_from_environment(const char *name, uint64_t fallback);

#define tb_assert_status(actual, expected) \
  assert_string_equal(tombola_status_name(actual), tombola_status_name(expected))
#define tb_assert_ok(actual) tb_assert_status(actual, TOMBOLA_OK)

#define tb_assert_contains(text, part)                                \
  do {                                                                \
    if (!strstr(text, part)) fail_msg("'%s' lacks '%s'", text, part); \
  } while (0)

/* Fails unless the call returns `expected`, and writes a message with `part` in it to *error. */
#define tb_assert_refused(call, expected, error, part) \
  do {                                                 \
    (error)->message[0] = 0;                           \
    tb_assert_status(call, expected);                  \
    tb_assert_contains((error)->message, part);        \
  } while (0)

/* Fails on NaN too. */
#define tb_assert_near(actual, expected, tolerance)                        \
  do {                                                                     \
    const double tb_actual = (actual), tb_expected = (expected);           \
    if (!(fabs(tb_actual - tb_expected) <= (tolerance)))                   \
      fail_msg("%s is %.17g, not %.17g", #actual, tb_actual, tb_expected); \
  } while (0)

#define TB_TOKENS(...)                              \
  ((tombola_tokens){(const int32_t[]){__VA_ARGS__}, \
                    sizeof((int32_t[]){__VA_ARGS__}) / sizeof(int32_t)})

#endif
