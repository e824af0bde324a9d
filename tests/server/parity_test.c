/* A served handle gives what an embedded one gives, bit for bit. With an argument, the client is
 * tuned as the project's programs are, which makes gRPC move bytes in another way; if that argument
 * is "shm", it also uses shared memory. */
#include <pthread.h>
#include <stdlib.h>

#include "core/base/seeds.h"
#include "core/engine/step.h"
#include "proto/tuning.h"
#include "tests/proto/scenario.h"
#include "tests/server/fixture.h"

/* The scenario's longest rounds need more slots than a row has here. */
enum {
  ROWS = 8,
  STRIDE = 4,
  SLOTS = ROWS * STRIDE,
  MOST_NAMED = 3,
  TOP = 4,
  EMBEDDED = 0,
  SERVED = 1
};

/* All that a step of the scenario writes, as bytes to compare. */
typedef struct answer {
  uint64_t seeds[ROWS];
  tombola_status status, statuses[ROWS], change_statuses[ROWS];
  tombola_error error, errors[ROWS], change_errors[ROWS];
  int32_t tokens[SLOTS], origins[SLOTS], top_tokens[SLOTS * TOP];
  tombola_finish finishes[ROWS];
  uint32_t positions[ROWS], token_counts[ROWS], accepted[ROWS], ranks[SLOTS], top_counts[SLOTS];
  uint32_t kept_counts[SLOTS];
  int32_t kept_tokens[SLOTS * TOP];
  float entropies[SLOTS], kept_logprobs[SLOTS];
  float logprobs[SLOTS], top_logprobs[SLOTS * TOP], scores[];
} answer;

static tombola_results results_in(answer *a, size_t scores) {
  return (tombola_results){.size = sizeof(tombola_results),
                           .token_stride = STRIDE,
                           .tokens = a->tokens,
                           .origins = a->origins,
                           .token_counts = a->token_counts,
                           .accepted = a->accepted,
                           .statuses = a->statuses,
                           .errors = a->errors,
                           .finishes = a->finishes,
                           .seeds = a->seeds,
                           .positions = a->positions,
                           .logprobs = a->logprobs,
                           .ranks = a->ranks,
                           .top_counts = a->top_counts,
                           .top_stride = TOP,
                           .top_tokens = a->top_tokens,
                           .top_logprobs = a->top_logprobs,
                           .scores = a->scores,
                           .scores_capacity = scores,
                           .change_statuses = a->change_statuses,
                           .change_errors = a->change_errors,
                           .entropies = a->entropies,
                           .kept_counts = a->kept_counts,
                           .kept_logprobs = a->kept_logprobs,
                           .kept_stride = TOP,
                           .kept_tokens = a->kept_tokens};
}

/* What a run of the scenario met, one bit for each value. */
typedef struct coverage {
  uint32_t statuses, finishes, row_kinds, change_kinds, dtypes, accepted;
} coverage;

typedef struct run {
  tombola *handles[2];
  uint64_t first_seed;
  uint32_t vocab_size, steps, in_flight;
  uint32_t differences;
  coverage met;
} run;

static void note(coverage *met, const tombola_step *step, const answer *got) {
  for (uint32_t i = 0; i < step->change_count; i++)
    if (!got->change_statuses[i]) met->change_kinds |= 1U << step->changes[i].kind;
  for (uint32_t i = 0; i < step->row_count; i++) {
    met->statuses |= 1U << got->statuses[i];
    met->finishes |= 1U << got->finishes[i];
    if (got->statuses[i]) continue;
    met->row_kinds |= 1U << tb_row_kind(step, i);
    met->accepted |= 1U << got->accepted[i];
    if (!step->sparse_count) met->dtypes |= 1U << step->logits.dtype;
  }
}

/* Asserts nothing itself, since CMocka's assertions belong to the main thread. */
static void *compare(void *context) {
  run *r = context;
  const size_t scores = (size_t)ROWS * (r->vocab_size + MOST_NAMED),
               bytes = sizeof(answer) + scores * sizeof(float);
  tb_arena arena = {0};
  tombola_step steps[TOMBOLA_MAX_IN_FLIGHT];
  answer *answers[TOMBOLA_MAX_IN_FLIGHT][2];
  for (uint32_t done = 0; done < r->steps; done += r->in_flight) {
    for (uint32_t i = 0; i < r->in_flight; i++) {
      steps[i] = tb_scenario_step(r->first_seed + done + i, r->vocab_size, &arena);
      for (int side = EMBEDDED; side <= SERVED; side++) {
        answers[i][side] = memset(tb_arena_take(&arena, bytes, 1), 0x5a, bytes);
        const tombola_results results = results_in(answers[i][side], scores);
        tombola_error *error = &answers[i][side]->error;
        if (!tombola_submit(r->handles[side], &steps[i], &results, error)) continue;
        print_error("%s\n", error->message);
        r->differences++;
      }
    }
    for (uint32_t i = 0; i < r->in_flight; i++) {
      for (int side = EMBEDDED; side <= SERVED; side++)
        answers[i][side]->status = tombola_wait(r->handles[side], &answers[i][side]->error);
      r->differences +=
          memcmp((char *)answers[i][EMBEDDED], (char *)answers[i][SERVED], bytes) != 0;
      if (!r->differences) note(&r->met, &steps[i], answers[i][SERVED]);
    }
    tb_arena_reset(&arena);
  }
  tb_arena_free(&arena);
  return NULL;
}

static tombola_transport carrier;

static run open_run(const char *address, uint32_t vocab_size, uint32_t steps, uint32_t in_flight) {
  return (run){.handles = {tb_open_at(NULL, 0), tb_open_over(address, carrier)},
               .vocab_size = vocab_size,
               .steps = steps,
               .in_flight = in_flight};
}

static void close_run(const run *r) {
  tombola_close(r->handles[EMBEDDED]);
  tombola_close(r->handles[SERVED]);
  assert_int_equal(r->differences, 0);
}

static void every_kind_of_row_change_and_failure_matches(void **state) {
  const tb_daemon *server = *state;
  for (int transport = 0; transport < TB_TRANSPORTS; transport++) {
    run r = open_run(server->addresses[transport], 33, 3000, 1);
    compare(&r);
    close_run(&r);
    assert_int_equal(r.met.statuses, (2 << TOMBOLA_WRONG_POSITION) - 1);
    assert_int_equal(r.met.finishes, (2 << TOMBOLA_FINISH_MAX_TOKENS) - 1);
    assert_int_equal(r.met.row_kinds, (2 << TOMBOLA_SCORE_CONTINUATION) - 1 - (1 << TOMBOLA_BEAM));
    assert_int_equal(r.met.accepted % 8, 7);
    assert_int_equal(r.met.change_kinds, (2 << TOMBOLA_DROP) - 2);
    assert_int_equal(r.met.dtypes, (2 << TOMBOLA_BF16) - 1);
  }
}

static void pipelined_steps_match_at_any_vocabulary(void **state) {
  const tb_daemon *server = *state;
  static const struct {
    uint32_t vocab_size, steps, in_flight;
  } cases[] = {{1, 128, TOMBOLA_MAX_IN_FLIGHT}, {3001, 128, TOMBOLA_MAX_IN_FLIGHT}, {50257, 24, 4}};
  for (int transport = 0; transport < TB_TRANSPORTS; transport++)
    for (size_t i = 0; i < TB_COUNT(cases); i++) {
      run r = open_run(server->addresses[transport], cases[i].vocab_size, cases[i].steps,
                       cases[i].in_flight);
      compare(&r);
      close_run(&r);
    }
}

static void streams_that_run_at_once_keep_their_own_sequences(void **state) {
  const tb_daemon *server = *state;
  run runs[24];
  pthread_t threads[TB_COUNT(runs)];
  for (uint32_t i = 0; i < TB_COUNT(runs); i++) {
    runs[i] = open_run(server->addresses[i % TB_TRANSPORTS], 1500, 48, 1 + i % 4);
    runs[i].first_seed = 1000 * (uint64_t)i;
  }
  for (size_t i = 0; i < TB_COUNT(runs); i++)
    assert_int_equal(pthread_create(&threads[i], NULL, compare, &runs[i]), 0);
  for (size_t i = 0; i < TB_COUNT(runs); i++) pthread_join(threads[i], NULL);
  for (size_t i = 0; i < TB_COUNT(runs); i++) close_run(&runs[i]);
}

static float *some_logits(size_t count) {
  float *logits = malloc(count * sizeof *logits);
  for (size_t i = 0; i < count; i++) logits[i] = (float)(tb_mix(i) % 4096) / 256;
  return logits;
}

/* The served draws are unseeded, and the embedded ones replay the seeds that they report. */
static void assert_replays(const char *address, uint32_t rows, uint32_t vocab_size) {
  float *logits = some_logits((size_t)rows * vocab_size);
  static int32_t served[TOMBOLA_MAX_ROWS], embedded[TOMBOLA_MAX_ROWS];
  static uint64_t seeds[TOMBOLA_MAX_ROWS];
  tombola_step step = {sizeof step, .vocab_size = vocab_size,
                       .logits = {.data = logits, .rows = rows}, .row_count = rows};
  const run r = open_run(address, vocab_size, 0, 0);
  tombola_results results = {sizeof results, .tokens = served, .seeds = seeds};
  assert_int_equal(tombola_run(r.handles[SERVED], &step, &results, NULL), TOMBOLA_OK);
  assert_int_not_equal(seeds[0], seeds[rows - 1]);
  step.seeds = seeds;
  results = (tombola_results){sizeof results, .tokens = embedded};
  assert_int_equal(tombola_run(r.handles[EMBEDDED], &step, &results, NULL), TOMBOLA_OK);
  assert_memory_equal(served, embedded, rows * sizeof *served);
  close_run(&r);
  free(logits);
}

static void seven_f32_rows_of_151936_fit_in_one_message(void **state) {
  assert_replays(((tb_daemon *)*state)->addresses[TB_TCP], 7, 151936);
}

static void the_most_rows_fit_in_one_step(void **state) {
  assert_replays(((tb_daemon *)*state)->addresses[TB_UNIX], TOMBOLA_MAX_ROWS, 5);
}

static void a_full_pipeline_of_large_steps_with_large_replies_does_not_deadlock(void **state) {
  enum { VOCAB = 262144, STEPS = TOMBOLA_MAX_IN_FLIGHT };
  float *logits = some_logits(VOCAB), *scores = calloc((size_t)2 * VOCAB, sizeof *scores);
  const tombola_step step = tb_dense_step(logits, 1, VOCAB, TOMBOLA_SCORE_ALL);
  for (int transport = 0; transport < TB_TRANSPORTS; transport++) {
    const run r = open_run(((tb_daemon *)*state)->addresses[transport], VOCAB, 0, 0);
    tombola_results results = {sizeof results, .scores = scores, .scores_capacity = VOCAB};
    assert_int_equal(tombola_run(r.handles[EMBEDDED], &step, &results, NULL), TOMBOLA_OK);
    results.scores += VOCAB;
    for (int i = 0; i < STEPS; i++)
      assert_int_equal(tombola_submit(r.handles[SERVED], &step, &results, NULL), TOMBOLA_OK);
    for (int i = 0; i < STEPS; i++) {
      results.scores[VOCAB - 1] = 1;
      assert_int_equal(tombola_wait(r.handles[SERVED], NULL), TOMBOLA_OK);
      assert_int_equal(memcmp((char *)results.scores, (char *)scores, VOCAB * sizeof *scores), 0);
    }
    close_run(&r);
  }
  free(logits);
  free(scores);
}

int main(int argc, char **argv) {
  if (argc > 1) tb_tune_process();
  if (argc > 1 && strcmp(argv[1], "shm") == 0) carrier = TOMBOLA_TRANSPORT_SHM;
  const struct CMUnitTest tests[] = {
      TB_SERVED_TEST(every_kind_of_row_change_and_failure_matches),
      TB_SERVED_TEST(pipelined_steps_match_at_any_vocabulary),
      TB_SERVED_TEST(streams_that_run_at_once_keep_their_own_sequences),
      TB_SERVED_TEST(seven_f32_rows_of_151936_fit_in_one_message),
      TB_SERVED_TEST(the_most_rows_fit_in_one_step),
      TB_SERVED_TEST(a_full_pipeline_of_large_steps_with_large_replies_does_not_deadlock),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
