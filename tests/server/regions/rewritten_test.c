/* A client may rewrite its region while a step reads it. That may spoil the step's tokens, but they
 * stay in the vocabulary, and nothing crashes or hangs. TOMBOLA_REWRITTEN_STEPS makes this longer.
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#include "core/base/seeds.h"
#include "tests/server/fixture.h"
#include "tests/server/regions/rounds.h"

enum { WORDS = sizeof(tb_matrices) / sizeof(uint32_t), STRIDE = TB_DRAFTS + 1 };

static tb_matrices pristine;
static volatile uint32_t *_Atomic victim;
static _Atomic uint64_t scribbles;

/* Writes a run, short or of several rows, of one extreme value or of ordinary ones. */
static void scribble(void) {
  static const uint32_t extremes[] = {0xff800000, 0xff80ff80, 0xff7fffff, 0x7f7fffff, 0x42c842c8, 0,
                                      0xc2c8c2c8, 0x7f800000, 0x7fc07fc0, 0xffffffff, 0x7c007c00};
  const uint64_t random = tb_mix(++scribbles);
  const size_t length = 1 + (random >> 40) % (random >> 38 & 1 ? 64 : 4096);
  const size_t which = (random >> 30 & 0xff) % (2 * TB_COUNT(extremes));
  volatile uint32_t *run = victim + (random & 0xffffff) % (WORDS - length);
  for (uint32_t i = 0; i < length; i++)
    run[i] = which < TB_COUNT(extremes) ? extremes[which]
                                        : 0x3f003f00 + ((uint32_t)random * i & 0x01ff01ff);
}

static tombola_settings settings_for(uint64_t random) {
  tombola_settings settings = tombola_default_settings();
  settings.temperature = (double[]){0, 1e-30, 0.7, 50}[random % 4];
  settings.top_k = (int32_t[]){0, 0, 5, 900}[random >> 2 & 3];
  settings.top_p = (double[]){1, 0.9, 0.01, 0.999}[random >> 4 & 3];
  settings.min_p = random >> 6 & 1 ? 0.05 : 0;
  settings.logprobs = (int32_t[]){-1, 0, 3, 200}[random >> 7 & 3];
  settings.logprobs_mode = random >> 9 & 1;
  settings.repetition_penalty = random >> 10 & 1 ? 1.3 : 1;
  settings.rule = random >> 11 & 1 ? TOMBOLA_RULE_BLOCK : TOMBOLA_RULE_TOKEN;
  return settings;
}

static void make_plain(tombola_step *step) {
  static const tombola_row_kind kinds[TB_SLOTS] = {TOMBOLA_SCORE_ALL, TOMBOLA_PEEK};
  step->row_count = TB_SLOTS;
  step->kinds = kinds;
  step->drafts = NULL;
  step->seeds = NULL;
}

/* Now and then a new search starts, in place of the last. */
static void make_search(tombola_step *step, bool starts) {
  static const uint64_t sequence = 1;
  static const uint32_t logits_count = STRIDE;
  static const tombola_row_kind kind = TOMBOLA_BEAM;
  static tombola_settings settings;
  static const tombola_change changes[] = {{TOMBOLA_DROP, .sequence = 1},
                                           {TOMBOLA_ADD, 1, .state.settings = &settings}};
  settings = tombola_default_settings();
  settings.beam_width = STRIDE;
  *step = (tombola_step){sizeof *step,   changes,
                         starts ? 2 : 0, TB_VOCAB,
                         step->logits,   .masks = step->masks,
                         .row_count = 1, .sequences = &sequence,
                         .kinds = &kind, .logits_counts = &logits_count};
}

/* Returns false if a token is out of range or the server is lost, and asserts nothing, so that the
 * scribbling is always stopped. */
static bool run_steps(tombola *handle, tb_matrices *matrices, uint64_t count, uint64_t *drawn) {
  for (uint64_t turn = 0; turn < count; turn++) {
    const uint64_t random = tb_mix(~turn);
    const tombola_settings settings = settings_for(random);
    const tombola_state state = {.settings = &settings, .prompt = TB_TOKENS(1, 70, 900)};
    tombola_step step = tb_rounds_step(matrices, TOMBOLA_HOST);
    step.states = &state;
    step.logits.dtype = turn % 5 % 3;
    if (turn % 7 < 4) step.masks = (tombola_masks){0};
    if (turn % 4 == 0) make_search(&step, turn % 32 == 0);
    if (turn % 4 == 1) make_plain(&step);
    int32_t tokens[TB_SLOTS * STRIDE];
    const tombola_results results = {sizeof results, .token_stride = STRIDE, .tokens = tokens};
    memcpy(matrices, &pristine, sizeof pristine);
    if (tombola_run(handle, &step, &results, NULL) == TOMBOLA_UNAVAILABLE) return false;
    for (uint32_t i = 0; i < step.row_count * STRIDE; i++) {
      if (tokens[i] < -1 || tokens[i] >= TB_VOCAB) return false;
      *drawn += tokens[i] >= 0;
    }
  }
  return true;
}

static tb_matrices *prepare(tombola *handle) {
  void *matrices;
  tb_assert_ok(tombola_buffer_create(handle, TOMBOLA_HOST, sizeof pristine, &matrices, NULL));
  tb_matrices_fill(&pristine, 1);
  victim = matrices;
  scribbles = 0;
  return matrices;
}

static uint64_t step_count(void) {
  return tb_number_from_environment("TOMBOLA_REWRITTEN_STEPS", 1000);
}

static void *scribble_on(void *done) {
  while (!*(atomic_bool *)done) {
    scribble();
    nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
  }
  return NULL;
}

static void a_server_survives_a_thread_that_rewrites_its_region(void **state) {
  tombola *handle = tb_open_over(((tb_daemon *)*state)->addresses[TB_UNIX], TOMBOLA_TRANSPORT_SHM);
  tb_matrices *matrices = prepare(handle);
  atomic_bool done = false;
  pthread_t thread;
  uint64_t drawn = 0;
  assert_int_equal(pthread_create(&thread, NULL, scribble_on, &done), 0);
  const bool survived = run_steps(handle, matrices, step_count(), &drawn);
  done = true;
  pthread_join(thread, NULL);
  assert_true(survived && drawn && scribbles && tb_draws(handle));
  tombola_close(handle);
}

static timer_t alarm_clock;

/* Set anew each time, so that the step always gets on. */
static void set_alarm(void) {
  const struct itimerspec soon = {.it_value.tv_nsec = 5000 + (long)(tb_mix(scribbles) % 60000)};
  timer_settime(alarm_clock, 0, &soon, NULL);
}

static void scribble_on_alarm(int number) {
  (void)number;
  scribble();
  set_alarm();
}

/* A signal lands inside a kernel even on a busy machine, where two processes seldom run at once. */
static void each_kernel_survives_a_signal_that_rewrites_its_rows(const tb_fixture *fixture) {
  tb_matrices *matrices = prepare(fixture->handle);
  uint64_t drawn = 0;
  assert_int_equal(sigaction(SIGALRM, &(struct sigaction){.sa_handler = scribble_on_alarm}, NULL),
                   0);
  assert_int_equal(timer_create(CLOCK_MONOTONIC, NULL, &alarm_clock), 0);
  set_alarm();
  const bool survived = run_steps(fixture->handle, matrices, step_count(), &drawn);
  (void)signal(SIGALRM, SIG_IGN);
  timer_delete(alarm_clock);
  assert_true(survived && drawn && scribbles);
}

int main(void) {
  /* First, while no other thread could take the signal. */
  const tb_test embedded[] = {
      TB_BACKEND_TEST(each_kernel_survives_a_signal_that_rewrites_its_rows)};
  const struct CMUnitTest served[] = {
      TB_SERVED_TEST(a_server_survives_a_thread_that_rewrites_its_region)};
  const int failed = tb_run_tests(embedded, TB_COUNT(embedded));
  return cmocka_run_group_tests(served, NULL, NULL) || failed;
}
