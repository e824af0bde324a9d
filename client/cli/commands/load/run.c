#include "client/cli/commands/load/run.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "client/cli/commands/load/client.h"
#include "core/base/clock.h"

enum { SECOND = 1000000000, WATCH_NS = 20000000, RECONNECT_PAUSE_NS = 100000000 };
/* How often a stream looks for an answer while its next step is not yet due. */
enum { POLL_NS = 20000 };
/* A stream's unsent steps are recorded in at most this many groups, each with one latency. */
enum { MOST_GROUPS = 1000 };

typedef struct stream {
  struct load_run *run;
  tb_load_client client;
  pthread_t thread;
  uint32_t number;
  uint64_t answered; /* guarded by the run's lock */
} stream;

typedef struct load_run {
  const tb_setup *setup;
  tb_level level;
  tb_load_rows rows;
  stream *streams;
  uint32_t opened, started;

  /* Guards the rest. Streams start by taking it, and the times are fixed by then. */
  pthread_mutex_t lock;
  int64_t start_ns, measure_ns, end_ns, last_done_ns;
  uint32_t running;
  tb_figures *figures; /* NULL once nothing more is wanted */
} load_run;

/* ---- Interruptions ------------------------------------------------------------------------- */

static const int interruptions[] = {SIGINT, SIGTERM};
enum { INTERRUPTION_COUNT = sizeof interruptions / sizeof *interruptions };
static struct sigaction earlier_actions[INTERRUPTION_COUNT];
static atomic_int interruption;

static void note_interruption(int number) {
  interruption = number;
  for (size_t i = 0; i < INTERRUPTION_COUNT; i++)
    sigaction(interruptions[i], &earlier_actions[i], NULL);
}

void tb_catch_interruptions(void) {
  const struct sigaction action = {.sa_handler = note_interruption, .sa_flags = SA_RESTART};
  for (size_t i = 0; i < INTERRUPTION_COUNT; i++) {
    sigaction(interruptions[i], NULL, &earlier_actions[i]);
    if (earlier_actions[i].sa_handler != SIG_IGN) sigaction(interruptions[i], &action, NULL);
  }
}

void tb_heed_interruption(void) {
  if (interruption) raise(interruption);
}

/* ---- A stream ------------------------------------------------------------------------------ */

static int64_t later(int64_t one, int64_t other) { return one > other ? one : other; }

static void sleep_until(int64_t time_ns) {
  const struct timespec time = {time_ns / SECOND, time_ns % SECOND};
  while (tb_now_ns() < time_ns &&
         clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR)
    continue;
}

/* When a step of an open loop is due. The streams take turns at a fixed rate, whatever the server
 * does. */
static int64_t due_time(const stream *self, uint64_t step) {
  const tb_level level = self->run->level;
  const double turn = (double)step * level.streams + self->number;
  return self->run->start_ns + (int64_t)(turn * SECOND / (double)level.rate);
}

/* Adds a step to the figures, unless `record` is NULL. False once the run is over. */
static bool record_step(stream *self, const tb_step_record *record) {
  load_run *run = self->run;
  pthread_mutex_lock(&run->lock);
  const bool wanted = run->figures;
  if (wanted && record) {
    tb_figures_add(run->figures, record, record->done_ns >= run->measure_ns);
    run->last_done_ns = later(run->last_done_ns, record->done_ns);
    self->answered++;
  }
  pthread_mutex_unlock(&run->lock);
  return wanted;
}

/* Whether the oldest step in flight is answered before this time. */
static bool is_answered_by(const tb_load_client *client, int64_t time_ns) {
  while (client->in_flight && tb_now_ns() < time_ns) {
    if (tb_load_client_is_ready(client)) return true;
    const int64_t next_ns = tb_now_ns() + POLL_NS;
    sleep_until(next_ns < time_ns ? next_ns : time_ns);
  }
  return false;
}

/* Sends each step when it is due and there is room for it, and receives in between. */
static void take_steps(stream *self) {
  const load_run *run = self->run;
  tb_load_client *client = &self->client;
  int64_t free_ns = tb_now_ns(); /* since when nothing has kept the stream from sending */
  for (uint64_t step = 0;;) {
    const int64_t due_ns = run->level.rate ? due_time(self, step) : free_ns;
    /* A thread that wakes late still sends the step that it slept for, or its first. */
    const bool is_over =
        (run->level.rate && due_ns >= run->end_ns) || (step && free_ns >= run->end_ns);
    if (is_over && !client->in_flight) return;
    if (is_over || !tb_load_client_can_send(client) || is_answered_by(client, due_ns)) {
      const tb_step_record *record = tb_load_client_receive(client);
      if (!record_step(self, record)) return;
      free_ns = record->done_ns + (client->handle ? 0 : RECONNECT_PAUSE_NS);
      sleep_until(free_ns);
      continue;
    }
    sleep_until(due_ns);
    const int64_t now_ns = tb_now_ns();
    tb_load_client_send(client, &(tb_step_record){.due_ns = run->level.rate ? due_ns : now_ns,
                                                  .idle_ns = now_ns - later(due_ns, free_ns)});
    free_ns = tb_now_ns();
    step++;
  }
}

static void *drive(void *context) {
  stream *self = context;
  prctl(PR_SET_TIMERSLACK, 1UL); /* or each sleep would end 50 us late */
  if (record_step(self, NULL)) take_steps(self);
  pthread_mutex_lock(&self->run->lock);
  self->run->running--;
  pthread_mutex_unlock(&self->run->lock);
  return NULL;
}

/* Counts the steps that were due but never answered. Leaving them out would hide a stall that lasts
 * to the end of the run. */
static void count_unsent(const stream *self, int64_t end_ns, tb_figures *figures) {
  const tb_level level = self->run->level;
  const double turns = (double)(end_ns - self->run->start_ns) / SECOND * (double)level.rate;
  const uint64_t due = (uint64_t)fmax(ceil((turns - self->number) / level.streams), 0);
  if (due <= self->answered) return;
  const uint64_t group = (due - self->answered - 1) / MOST_GROUPS + 1;
  for (uint64_t step = self->answered; step < due; step += group) {
    const uint64_t count = group < due - step ? group : due - step;
    const int64_t waited_ns = end_ns - due_time(self, step + count - 1);
    if (waited_ns > 0) tb_figures_add_unsent(figures, waited_ns, count);
  }
}

/* ---- The run ------------------------------------------------------------------------------- */

static tb_exit open_streams(load_run *run) {
  while (run->opened < run->level.streams && !interruption) {
    const uint32_t number = run->opened++;
    stream *next = &run->streams[number];
    *next = (stream){run, tb_load_client_new(run->setup, &run->rows, number), .number = number};
    tombola_error error;
    if (tb_load_client_connect(&next->client, &error))
      return TB_FAILED("stream %u of %u: %s", number + 1, run->level.streams, error.message);
  }
  return TB_EXIT_OK;
}

static tb_exit start_streams(load_run *run, tb_figures *figures) {
  const tb_load_options *options = &run->setup->arguments->load;
  pthread_mutex_lock(&run->lock);
  while (run->started < run->opened && !pthread_create(&run->streams[run->started].thread, NULL,
                                                       drive, &run->streams[run->started]))
    run->started++;
  run->running = run->started;
  run->start_ns = tb_now_ns();
  run->measure_ns = run->start_ns + (int64_t)(options->warm_up_s * SECOND);
  run->end_ns = run->measure_ns + (int64_t)(options->duration_s * SECOND);
  if (run->started == run->opened) run->figures = figures;
  pthread_mutex_unlock(&run->lock);
  if (run->started == run->opened) return TB_EXIT_OK;
  return TB_FAILED("cannot start thread %u of %u", run->started + 1, run->opened);
}

static double cpu_seconds(void) {
  struct timespec used;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  return (double)used.tv_sec + (double)used.tv_nsec / SECOND;
}

/* With the lock held. */
static void describe_progress(const load_run *run, int64_t now_ns, char *line, size_t size) {
  const tb_figures *figures = run->figures;
  const double seconds = (double)(now_ns - run->measure_ns) / SECOND;
  if (seconds <= 0) {
    (void)snprintf(line, size, "warming up, %" PRIu64 " errors", figures->errors);
    return;
  }
  (void)snprintf(line, size,
                 "%.0f of %g s: %" PRIu64 " steps, %.0f tokens/s, p99 %.0f us, %" PRIu64 " errors",
                 seconds, run->setup->arguments->load.duration_s, figures->steps,
                 (double)figures->counts.tokens / seconds, tb_percentile_us(&figures->latency, 99),
                 figures->errors);
}

/* Returns once the streams have ended, or on an interruption. */
static void watch(load_run *run, tb_figures *figures) {
  const bool on_terminal = isatty(STDERR_FILENO);
  const bool reports = on_terminal || run->setup->arguments->load.progress;
  double cpu_before = cpu_seconds();
  int64_t report_ns = run->start_ns;
  for (bool running = true; running && !interruption;) {
    const int64_t wake_ns = tb_now_ns() + WATCH_NS;
    const bool warming = wake_ns - WATCH_NS < run->measure_ns;
    sleep_until(warming && wake_ns > run->measure_ns ? run->measure_ns : wake_ns);
    if (warming) cpu_before = cpu_seconds();
    char line[128] = "";
    const int64_t now_ns = tb_now_ns();
    pthread_mutex_lock(&run->lock);
    running = run->running;
    if (reports && now_ns >= report_ns) describe_progress(run, now_ns, line, sizeof line);
    pthread_mutex_unlock(&run->lock);
    if (!*line) continue;
    fprintf(stderr, on_terminal ? "\r\033[K%s" : "%s\n", line);
    fflush(stderr);
    report_ns = now_ns + SECOND / 2;
  }
  if (on_terminal) fputs("\r\033[K", stderr);
  fflush(stderr);
  figures->cpu_seconds = cpu_seconds() - cpu_before;
}

static void close_figures(load_run *run, tb_figures *figures) {
  pthread_mutex_lock(&run->lock);
  run->figures = NULL;
  figures->interrupted = interruption;
  const int64_t now_ns = tb_now_ns();
  const int64_t end_ns = figures->interrupted && now_ns < run->end_ns ? now_ns : run->end_ns;
  figures->seconds = fmax((double)(later(end_ns, run->last_done_ns) - run->measure_ns) / SECOND, 0);
  for (uint32_t i = 0; run->level.rate && i < run->started; i++)
    count_unsent(&run->streams[i], end_ns, figures);
  pthread_mutex_unlock(&run->lock);
}

static void free_run(load_run *run) {
  for (uint32_t i = 0; i < run->started; i++) pthread_join(run->streams[i].thread, NULL);
  for (uint32_t i = 0; i < run->opened; i++) tb_load_client_free(&run->streams[i].client);
  tb_load_rows_free(&run->rows);
  pthread_mutex_destroy(&run->lock);
  free(run->streams);
  free(run);
}

tb_exit tb_load_run(const tb_setup *setup, tb_figures *figures) {
  load_run *run = TB_ZEROED(load_run, 1);
  *run = (load_run){.setup = setup,
                    .level = figures->level,
                    .streams = TB_ZEROED(stream, figures->level.streams)};
  pthread_mutex_init(&run->lock, NULL);
  tb_exit status =
      tb_load_rows_make(setup, tb_needs_buffers(setup) ? run->level.streams : 1, &run->rows);
  if (!status) status = open_streams(run);
  if (!status) status = start_streams(run, figures);
  if (!status) {
    watch(run, figures);
    close_figures(run, figures);
  }
  if (!figures->interrupted) free_run(run);
  return status;  // NOLINT(clang-analyzer-unix.Malloc): an interrupted run lasts to the exit
}
