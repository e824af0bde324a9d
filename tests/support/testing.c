#include "tests/support/testing.h"

#include <stdio.h>
#include <stdlib.h>

#include "tests/support/reference.h"

static const tombola_backend backends[] = {TOMBOLA_BACKEND_PORTABLE, TOMBOLA_BACKEND_AVX2,
                                           TOMBOLA_BACKEND_AVX512, TOMBOLA_BACKEND_CUDA};

__attribute__((weak)) bool tb_tests_cuda(void) { return false; }

typedef struct run {
  const tb_test *test;
  char name[160];
  tb_fixture fixture;
  tb_test_arena arena;
  tb_random random;
} run;

static tombola_status open_on(tombola_backend backend, uint32_t threads, tombola **handle,
                              tombola_error *error) {
  const tombola_options options = {.size = sizeof options, .backend = backend, .threads = threads};
  return tombola_open(&options, handle, error);
}

tombola *tb_open_handle(const tb_fixture *fixture, uint32_t threads) {
  tombola *handle;
  assert_int_equal(open_on(fixture->backend, threads, &handle, NULL), TOMBOLA_OK);
  return handle;
}

tb_answer tb_checked_answer(const tb_fixture *fixture, const tb_test_case *test_case) {
  const tb_answer expected = tb_reference(test_case, fixture->arena);
  const tb_answer actual = tb_run_case(fixture->handle, test_case, fixture->arena);
  if (tb_answers_agree(&expected, &actual)) return actual;
  tb_print_case(test_case);
  fail_msg("%s", "the answer is not the reference's");
  return actual;
}

void tb_add_sequence(tombola *handle, uint64_t sequence, const tb_test_case *test_case) {
  const tombola_change add = {
      .kind = TOMBOLA_ADD, .sequence = sequence, .state = tb_state_of(test_case)};
  tb_assert_ok(tombola_apply(handle, &add, NULL));
}

static void run_one(void **state) {
  run *now = *state;
  const tombola_backend backend = now->fixture.backend;
  tombola_error error;
  const tombola_status status = open_on(backend, 1, &now->fixture.handle, &error);
  if (status == TOMBOLA_UNSUPPORTED && backend > TOMBOLA_BACKEND_PORTABLE && !tb_tests_cuda())
    skip();
  if (status) fail_msg("%s", error.message);
  if (backend) assert_int_equal(tombola_backend_in_use(now->fixture.handle), backend);
  now->test->run(&now->fixture);
}

static int release(void **state) {
  run *now = *state;
  tombola_close(now->fixture.handle);
  tb_test_arena_free(&now->arena);
  return 0;
}

static struct CMUnitTest prepare(const tb_test *test, tombola_backend backend,
                                 tb_test_arena *arena) {
  run *now = TB_NEW(arena, run, 1);
  now->test = test;
  now->fixture = (tb_fixture){backend, NULL, &now->arena, &now->random};
  (void)snprintf(now->name, sizeof now->name, "%s%s%s", test->name, backend ? " on " : "",
                 backend ? tombola_backend_name(backend) : "");
  return (struct CMUnitTest){
      .name = now->name, .test_func = run_one, .teardown_func = release, .initial_state = now};
}

int tb_run_tests(const tb_test *tests, size_t count) {
  (void)setvbuf(stdout, NULL, _IOLBF, 0);
  const char *filter = getenv("TESTBRIDGE_TEST_ONLY");
  tb_test_arena arena = {0};
  struct CMUnitTest *runs = TB_NEW(&arena, struct CMUnitTest, count * TB_COUNT(backends));
  size_t chosen = 0;
  for (const tb_test *test = tests; test < tests + count; test++) {
    for (size_t i = 0; i < (test->on_each_backend ? TB_COUNT(backends) : 1); i++) {
      runs[chosen] =
          prepare(test, test->on_each_backend ? backends[i] : TOMBOLA_BACKEND_AUTO, &arena);
      if ((test->on_each_backend && backends[i] == TOMBOLA_BACKEND_CUDA) != tb_tests_cuda())
        continue;
      if (!filter || strstr(runs[chosen].name, filter)) chosen++;
    }
  }
  const int failures = _cmocka_run_group_tests("tests", runs, chosen, NULL, NULL);
  tb_test_arena_free(&arena);
  return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

uint64_t tb_number_from_environment(const char *name, uint64_t fallback) {
  const char *text = getenv(name);
  return text ? strtoull(text, NULL, 10) : fallback;
}
