/* Every back end against the reference, bit for bit, on seeded random rows and settings.
 *
 * A case follows from its number alone. TOMBOLA_CASES=N runs N of them, and TOMBOLA_FIRST_CASE=N
 * starts from number N; with Bazel, pass each as --test_env. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/settings/chain.h"
#include "tests/support/generate.h"
#include "tests/support/reference.h"
#include "tests/support/testing.h"

/* Cases are made and answered a round at a time, which all back ends then share. */
enum { ROUND = 12000 };

typedef struct trial {
  tb_test_case test_case;
  tb_answer expected;
} trial;

static trial trials[ROUND];
static uint64_t first_case, case_count;

static uint32_t vocab_size_of(uint64_t number, tb_random *random) {
  if (number % ROUND == 7) return TOMBOLA_MAX_VOCAB_SIZE;
  if (number % 500 == 0) return TB_PICK(random, uint32_t, 50257, 65536, 128256);
  if (number % 50 == 0) return 4096 * tb_up_to(random, 6) - 65 + tb_below(random, 131);
  if (tb_one_in(random, 2)) return tb_up_to(random, 3000);
  const uint32_t unit = TB_PICK(random, uint32_t, 16, 16, 64, 64, 64, 64, 256, 1024);
  return unit * tb_up_to(random, unit < 256 ? 16 : 4) - 1 + tb_below(random, 3);
}

static void make_round(tb_test_arena *arena) {
  for (uint64_t i = 0; i < case_count; i++) {
    tb_random random = {tb_mix(first_case + i)};
    trials[i].test_case = tb_random_case(&random, vocab_size_of(first_case + i, &random), arena);
    trials[i].expected = tb_reference(&trials[i].test_case, arena);
  }
}

static void gives_the_references_answers(const tb_fixture *fixture) {
  int failures = 0;
  for (uint64_t i = 0; i < case_count && failures < 5; i++) {
    const tb_answer actual = tb_run_case(fixture->handle, &trials[i].test_case, fixture->arena);
    if (!tb_answers_agree(&trials[i].expected, &actual)) {
      tb_print_case(&trials[i].test_case);
      printf("  replay with TOMBOLA_FIRST_CASE=%" PRIu64 " TOMBOLA_CASES=1\n", first_case + i);
      failures++;
    }
    tb_test_arena_free(fixture->arena);
  }
  assert_int_equal(failures, 0);
}

/* Agreement would say little if most rows failed, or drew their first token. */
static void cases_reach_every_outcome(const tb_fixture *fixture) {
  (void)fixture;
  if (case_count < ROUND) skip();
  int statuses[TOMBOLA_UNAVAILABLE + 1] = {0}, finishes[TOMBOLA_FINISH_LOOP + 1] = {0}, upsets = 0;
  for (const trial *one = trials; one < trials + ROUND; one++) {
    statuses[one->expected.status]++;
    finishes[one->expected.finish]++;
    upsets += one->expected.rank > 1;
  }
  assert_true(statuses[TOMBOLA_OK] > ROUND * 8 / 10);
  assert_true(statuses[TOMBOLA_BAD_LOGITS] && statuses[TOMBOLA_NOTHING_LEFT]);
  assert_true(finishes[TOMBOLA_FINISH_STOP_TOKEN] && finishes[TOMBOLA_FINISH_STOP_SEQUENCE]);
  assert_true(finishes[TOMBOLA_FINISH_MAX_TOKENS] && statuses[TOMBOLA_FINISHED]);
  assert_true(finishes[TOMBOLA_FINISH_LOOP]);
  assert_true(upsets > ROUND / 6);
}

/* A stage that generate_settings.c never turns on would never meet its definition. */
static void cases_turn_on_every_stage(const tb_fixture *fixture) {
  (void)fixture;
  if (case_count < ROUND) skip();
  for (int stage = 0; stage < TB_STAGE_COUNT; stage++) {
    int count = 0;
    for (const trial *one = trials; one < trials + ROUND; one++) {
      tombola_settings settings = one->test_case.settings;
      count += tb_turn_off_stage(&settings, (tombola_stage)stage);
    }
    if (count < ROUND / 100) fail_msg("few cases have %s", tb_stage_name((tombola_stage)stage));
  }
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(gives_the_references_answers),
      TB_TEST(cases_reach_every_outcome),
      TB_TEST(cases_turn_on_every_stage),
  };
  first_case = tb_number_from_environment("TOMBOLA_FIRST_CASE", 0);
  int status = EXIT_SUCCESS;
  for (uint64_t left = tb_number_from_environment("TOMBOLA_CASES", ROUND); left && !status;) {
    case_count = left < ROUND ? left : ROUND;
    tb_test_arena arena = {0};
    make_round(&arena);
    status = tb_run_tests(tests, TB_COUNT(tests));
    tb_test_arena_free(&arena);
    first_case += case_count;
    left -= case_count;
  }
  return status;
}
