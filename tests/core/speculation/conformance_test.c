/* Every back end against the reference, bit for bit, on seeded random steps of rounds.
 *
 * A case follows from its number alone. TOMBOLA_CASES=N runs N of them, and TOMBOLA_FIRST_CASE=N
 * starts from number N; with Bazel, pass each as --test_env. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/core/speculation/rounds.h"
#include "tests/support/reference.h"

/* Cases are made and answered a lot at a time, which all back ends then share. */
enum { LOT = 1000, MOST_ROWS = 6 };

typedef struct trial {
  tb_round_cases rounds;
  tb_round_answer *expected;
} trial;

static trial trials[LOT];
static uint64_t first_case, case_count;

static trial trial_of(tb_round_cases rounds, tb_test_arena *arena) {
  const trial made = {rounds, TB_NEW(arena, tb_round_answer, rounds.step.row_count)};
  for (uint32_t row = 0; row < rounds.step.row_count; row++)
    made.expected[row] = tb_reference_round(&rounds, row, arena);
  return made;
}

static trial make_case(uint64_t number, tb_test_arena *arena) {
  tb_random random = {tb_mix(number)};
  if (number % 500 == 7) return trial_of(tb_random_rounds(&random, 50257, 1, arena), arena);
  const uint32_t vocab_size = number % 25 ? tb_up_to(&random, 500) : 1000 + tb_below(&random, 2500);
  return trial_of(tb_random_rounds(&random, vocab_size, 1 + tb_below(&random, MOST_ROWS), arena),
                  arena);
}

static bool step_agrees(tombola *handle, const tombola_step *step, const tb_round_answer *expected,
                        tb_test_arena *arena) {
  const tombola_results results = tb_round_results_for(step, arena);
  (void)tombola_run(handle, step, &results, NULL);
  for (uint32_t row = 0; row < step->row_count; row++)
    if (!tb_round_agrees(&expected[row], &results, row)) return false;
  return true;
}

static bool agrees_stateless(tombola *handle, const trial *one, tb_test_arena *arena) {
  return step_agrees(handle, &one->rounds.step, one->expected, arena);
}

/* The same rows again, for the states that the trial leaves. */
static trial sequel_of(const trial *one, tb_test_arena *arena) {
  tb_round_cases rounds = one->rounds;
  tombola_state *states = TB_NEW(arena, tombola_state, rounds.step.row_count);
  for (uint32_t row = 0; row < rounds.step.row_count; row++) {
    states[row] = rounds.step.states[row];
    const tb_round_answer *answer = &one->expected[row];
    for (uint32_t i = 0; rounds.step.kinds[row] != TOMBOLA_DRAFT && i < answer->token_count; i++)
      states[row].output =
          tb_joined(states[row].output, (tombola_tokens){&answer->slots[i].token, 1}, arena);
  }
  rounds.step.states = states;
  return trial_of(rounds, arena);
}

static bool agrees_twice_for_sequences(tombola *handle, const trial *one, tb_test_arena *arena) {
  static const uint64_t ids[MOST_ROWS] = {0, 1, 2, 3, 4, 5};
  tombola_step step = one->rounds.step;
  for (uint32_t row = 0; row < step.row_count; row++) {
    const tombola_change add = {.kind = TOMBOLA_ADD, .sequence = row, .state = step.states[row]};
    tb_assert_ok(tombola_apply(handle, &add, NULL));
  }
  step.sequences = ids;
  step.states = NULL;
  step.state_count = 0;
  const bool agrees = step_agrees(handle, &step, one->expected, arena) &&
                      step_agrees(handle, &step, sequel_of(one, arena).expected, arena);
  for (uint32_t row = 0; row < step.row_count; row++)
    tb_assert_ok(
        tombola_apply(handle, &(tombola_change){.kind = TOMBOLA_DROP, .sequence = row}, NULL));
  return agrees;
}

static void check_cases(const tb_fixture *fixture, uint64_t leap,
                        bool (*agrees)(tombola *, const trial *, tb_test_arena *)) {
  int failures = 0;
  for (uint64_t i = 0; i < case_count && failures < 5; i += leap) {
    tb_put_tries(fixture->handle, &trials[i].rounds);
    if (!agrees(fixture->handle, &trials[i], fixture->arena)) {
      printf("  replay with TOMBOLA_FIRST_CASE=%" PRIu64 " TOMBOLA_CASES=1\n", first_case + i);
      failures++;
    }
    tb_test_arena_free(fixture->arena);
  }
  assert_int_equal(failures, 0);
}

static void stateless_rows_give_the_references_answers(const tb_fixture *fixture) {
  check_cases(fixture, 1, agrees_stateless);
}

static void a_sequence_keeps_what_was_emitted_and_nothing_else(const tb_fixture *fixture) {
  check_cases(fixture, 4, agrees_twice_for_sequences);
}

static void threads_change_nothing(const tb_fixture *fixture) {
  const trial one =
      trial_of(tb_random_rounds(fixture->random, 70, 120, fixture->arena), fixture->arena);
  tombola *handle = tb_open_handle(fixture, 4);
  tb_put_tries(handle, &one.rounds);
  const bool agrees = agrees_stateless(handle, &one, fixture->arena);
  tombola_close(handle);
  assert_true(agrees);
}

static bool example_agrees(const tb_fixture *fixture, const tb_example *example) {
  tb_test_arena arena = {0};
  tb_round_cases rounds = {tb_example_step(example, 1, &arena), NULL};
  rounds.step.seeds = NULL;
  rounds.step.mask_rows = &(const int32_t){-1};
  const trial one = trial_of(rounds, &arena);
  const bool agrees = agrees_stateless(fixture->handle, &one, &arena);
  tb_test_arena_free(&arena);
  return agrees;
}

enum { CLOSE_VOCAB = 330, CLOSE_DRAFTS = 3 };

/* The drafts, all token 1, have about this chance. A rough weight is exact at a power of two and
 * furthest off 0.56 of an octave below one, so an estimate of the mass is at one of its bounds. */
static const float *rows_at_a_bound(bool is_exact, float chance, tb_test_arena *arena) {
  float (*rows)[CLOSE_VOCAB] = tb_test_arena_take(arena, CLOSE_DRAFTS + 1, sizeof *rows);
  const float weight = is_exact ? 0x1.002p-1F : exp2f(-0.56F);
  for (uint32_t row = 0; row <= CLOSE_DRAFTS; row++) {
    for (uint32_t token = 2; token < CLOSE_VOCAB; token++) rows[row][token] = logf(weight);
    rows[row][1] = logf(chance * CLOSE_VOCAB * weight);
  }
  return *rows;
}

static void close_calls_are_settled_exactly(const tb_fixture *fixture) {
  for (uint64_t seed = 0; seed < case_count / 2; seed++) {
    const bool is_exact = seed / 2 % 2;
    tb_example example = {
        .vocab_size = CLOSE_VOCAB,
        .settings = tb_settings_with(seed % 2 ? TOMBOLA_RULE_TOKEN : TOMBOLA_RULE_BLOCK),
        .logits = {.data = rows_at_a_bound(is_exact, 0.0009F, fixture->arena),
                   .rows = CLOSE_DRAFTS + 1},
        .draft_logits = {.data = rows_at_a_bound(!is_exact, 0.001F, fixture->arena),
                         .rows = CLOSE_DRAFTS},
        .drafts = TB_TOKENS(1, 1, 1)};
    example.settings.seed = first_case + seed;
    assert_true(example_agrees(fixture, &example));
    tb_test_arena_free(fixture->arena);
  }
}

enum { PEAKED_VOCAB = 400, PEAKED_DRAFTS = 2 };

/* A few likely tokens over a level tail. The tail's share is from too small to matter to too large
 * for bounds, and its maxima bound it as tightly as they can. */
static float *peaked_rows(tb_random *random, tb_test_arena *arena) {
  float *logits = TB_NEW(arena, float, (size_t)(PEAKED_DRAFTS + 1) * PEAKED_VOCAB);
  for (float *row = logits; row <= logits + (size_t)PEAKED_DRAFTS * PEAKED_VOCAB;
       row += PEAKED_VOCAB) {
    const double tail = -6 - 4 * tb_uniform(random);
    for (uint32_t token = 0; token < PEAKED_VOCAB; token++)
      row[token] = (float)(token % 200 < 2 ? tb_bell(random) / 2 : tail + tb_uniform(random) / 50);
  }
  return logits;
}

/* Every draft is token 1. That is not how they were drawn, so the output is biased, but it is still
 * defined. */
static void bounds_on_a_tail_decide_as_its_exact_sum_does(const tb_fixture *fixture) {
  for (uint64_t turn = 0; turn < case_count / 2; turn++) {
    tb_random random = {tb_mix(first_case + turn)};
    tb_example example = {
        .vocab_size = PEAKED_VOCAB,
        .settings = tb_settings_with(turn % 3 ? TOMBOLA_RULE_BLOCK : TOMBOLA_RULE_TOKEN),
        .logits = {.data = peaked_rows(&random, fixture->arena), .rows = PEAKED_DRAFTS + 1},
        .draft_logits = {.data = peaked_rows(&random, fixture->arena), .rows = PEAKED_DRAFTS},
        .drafts = TB_TOKENS(1, 1)};
    example.settings.seed = first_case + turn;
    assert_true(example_agrees(fixture, &example));
    tb_test_arena_free(fixture->arena);
  }
}

/* Agreement would say little if most rounds failed, or ended at their first draft. */
static void cases_reach_every_outcome(const tb_fixture *fixture) {
  (void)fixture;
  if (first_case || case_count < LOT) skip(); /* The counts below are for the first lot. */
  int statuses[TOMBOLA_NOTHING_LEFT + 1] = {0}, endings[TOMBOLA_FINISH_LOOP + 1] = {0};
  int whole[3] = {0}, partial[3] = {0}, side_branches = 0;
  for (const trial *one = trials; one < trials + LOT; one++) {
    const tombola_step *step = &one->rounds.step;
    for (uint32_t row = 0; row < step->row_count; row++) {
      const tb_round_answer *answer = &one->expected[row];
      statuses[answer->row.status]++;
      if (!answer->accepted) continue;
      const bool all = answer->accepted == step->drafts[row].tokens.count;
      (all ? whole : partial)[step->states[row].settings->rule]++;
      endings[answer->row.finish]++;
      side_branches += answer->origins[answer->accepted - 1] >= (int32_t)answer->accepted;
    }
  }
  for (size_t i = 0; i < TB_COUNT(statuses); i++) assert_true(statuses[i] >= 10);
  for (size_t i = 0; i < TB_COUNT(endings); i++)
    assert_true(endings[i] > 0 || i == TOMBOLA_FINISH_SEARCH_DONE);
  for (size_t i = 0; i < TB_COUNT(whole); i++) assert_true(whole[i] > 100 && partial[i] > 50);
  assert_true(side_branches > 50);
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(stateless_rows_give_the_references_answers),
      TB_BACKEND_TEST(a_sequence_keeps_what_was_emitted_and_nothing_else),
      TB_BACKEND_TEST(threads_change_nothing),
      TB_BACKEND_TEST(close_calls_are_settled_exactly),
      TB_BACKEND_TEST(bounds_on_a_tail_decide_as_its_exact_sum_does),
      TB_TEST(cases_reach_every_outcome),
  };
  first_case = tb_number_from_environment("TOMBOLA_FIRST_CASE", 0);
  const uint64_t end = first_case + tb_number_from_environment("TOMBOLA_CASES", LOT);
  int status = EXIT_SUCCESS;
  for (; first_case < end && !status; first_case += case_count) {
    case_count = end - first_case < LOT ? end - first_case : LOT;
    tb_test_arena arena = {0};
    for (uint64_t i = 0; i < case_count; i++) trials[i] = make_case(first_case + i, &arena);
    status = tb_run_tests(tests, TB_COUNT(tests));
    tb_test_arena_free(&arena);
  }
  return status;
}
