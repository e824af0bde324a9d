/* Servers drain and die, timers fire and the process forks, all at random moments, while 1 to 64
 * steps are in flight. No call may stall, and no token may change.
 * Usage: mishaps_test [tuned]. TOMBOLA_MISHAPS sets the number of rounds, and each is its own seed.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/base/thread.h"
#include "proto/tuning.h"
#include "tests/server/replicas/fleet.h"
#include "tests/support/random.h"

enum { ROWS = 3, USUAL_ROUNDS = 12, STEPS_AFTER = 2 * TOMBOLA_MAX_IN_FLIGHT };
/* A stall lasts the handle's whole timeout, and a round that has none takes well under a second. */
static const int64_t stall_ns = PATIENCE_MS * INT64_C(1000000) / 2;

typedef struct stoppage {
  tb_daemon server;
  int signal;
  uint32_t delay_us;
  atomic_bool is_over;
} stoppage;

static void *stop_server(void *context) {
  stoppage *self = context;
  usleep(self->delay_us);
  tb_daemon_stop(&self->server, self->signal);
  self->is_over = true;
  return NULL;
}

static void ignore(int number) { (void)number; }

static void set_timer(uint32_t period_us) {
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, period_us}, {0, period_us}}, NULL);
}

/* The child tries all that could disturb its parent. Exiting would have the sanitizers judge what
 * is the parent's, so it answers with a signal. */
static void fork_a_meddler(const fleet *self) {
  const pid_t child = fork();
  if (!child) {
    const tombola_options options = {sizeof options, .address = self->addresses[self->place]};
    tombola *own;
    const bool refused = tombola_open(&options, &own, NULL) == TOMBOLA_INVALID_ARGUMENT &&
                         tombola_wait(self->served, NULL) == TOMBOLA_INVALID_ARGUMENT;
    tombola_close(self->served);
    (void)raise(refused ? SIGKILL : SIGABRT);
  }
  int status;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(WTERMSIG(status), SIGKILL);
}

static void wait_for_oldest(const fleet *self, bool polls) {
  for (bool ready = !polls; !ready;) tb_assert_ok(tombola_poll(self->served, &ready, NULL));
  tombola_error error;
  if (tombola_wait(self->served, &error)) fail_msg("%s", error.message);
}

/* Steps go on until well after the server has gone. The pauses let replies arena up unread. */
static void run_steps(const fleet *self, const stoppage *plan, uint32_t depth, tb_random *random) {
  static answer got[TOMBOLA_MAX_IN_FLIGHT];
  const tombola_step step = step_of(self, ROWS);
  const uint32_t fork_at = tb_below(random, STEPS_AFTER);
  const bool polls = tb_one_in(random, 4), in_bursts = tb_below(random, 2);
  uint32_t sent = 0, received = 0;
  for (uint32_t left = STEPS_AFTER; left || received < sent;) {
    if (left && sent - received < depth) {
      const tombola_results results = into(&got[sent % TOMBOLA_MAX_IN_FLIGHT]);
      tombola_error error;
      if (tombola_submit(self->served, &step, &results, &error)) fail_msg("%s", error.message);
      if (sent++ == fork_at) fork_a_meddler(self);
      left -= plan->is_over;
      if (tb_one_in(random, 8)) usleep(tb_below(random, 1000));
      continue;
    }
    do {
      wait_for_oldest(self, polls);
      assert_twin_agrees(self, &step, &got[received++ % TOMBOLA_MAX_IN_FLIGHT]);
    } while (in_bursts && received < sent);
  }
}

static void play_round(fleet *self, uint32_t round) {
  tb_random random = {round};
  const uint32_t extremes[] = {1, 8, TOMBOLA_MAX_IN_FLIGHT};
  const uint32_t depth =
      round < TB_COUNT(extremes) ? extremes[round] : 1 + tb_below(&random, TOMBOLA_MAX_IN_FLIGHT);
  static stoppage plan;
  plan = (stoppage){self->server, tb_below(&random, 4) ? SIGTERM : SIGKILL,
                    tb_below(&random, 20000), false};
  self->place ^= 1;
  self->server = serve(self->addresses[self->place], NULL);

  const int64_t start = tb_now_ns();
  pthread_t stopper;
  assert_true(tb_start_thread(&stopper, stop_server, &plan));
  set_timer(tb_below(&random, 2) ? 500 + tb_below(&random, 5000) : 0);
  run_steps(self, &plan, depth, &random);
  set_timer(0);
  pthread_join(stopper, NULL);
  if (tb_now_ns() - start > stall_ns) fail_msg("round %u stalled, %u steps deep", round, depth);
}

static void play(void **state, tombola_transport transport) {
  fleet *self = connect_with(state, (tombola_options){.transport = transport});
  for (uint64_t sequence = 0; sequence < ROWS; sequence++)
    add_both(self, sequence, seeded(sequence));
  const uint64_t rounds = tb_number_from_environment("TOMBOLA_MISHAPS", USUAL_ROUNDS);
  for (uint32_t round = 0; round < rounds; round++) play_round(self, round);
}

static void inline_steps_outlast_every_mishap(void **state) {
  play(state, TOMBOLA_TRANSPORT_INLINE);
}

static void shared_steps_outlast_every_mishap(void **state) { play(state, TOMBOLA_TRANSPORT_SHM); }

int main(int argc, char **argv) {
  (void)argv;
  if (argc > 1) tb_tune_process();
  const struct CMUnitTest tests[] = {
      FLEET_TEST(inline_steps_outlast_every_mishap),
      FLEET_TEST(shared_steps_outlast_every_mishap),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
