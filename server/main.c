/* tombolad: reads its options, serves until a signal comes, drains and stops. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/engine/version.h"
#include "proto/tuning.h"
#include "server/server.h"

enum { EXIT_USAGE = 2 };
/* How long stopping may take once every call has ended, and when some have not. */
enum { STOP_MS = 5000, FORCED_STOP_MS = 500 };

static void print_help(void) {
  (void)puts("Usage: tombolad [OPTION]...\nServes Tombola over gRPC until SIGINT or SIGTERM.");
  tb_server_options_describe(stdout);
  (void)puts(
      "\nWhen ready, it prints \"tombolad: listening on ADDRESS\" for each address.\n"
      "Exit status: 0 after a signal, 1 on failure, 2 for wrong usage.");
}

static sigset_t signals_of(bool with_reload) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  if (with_reload) sigaddset(&signals, SIGHUP);
  return signals;
}

/* False if another signal to stop cuts it short. */
static bool pause_for(uint64_t milliseconds) {
  const sigset_t signals = signals_of(false);
  const struct timespec span = {(time_t)(milliseconds / 1000),
                                (long)(milliseconds % 1000) * 1000000};
  return sigtimedwait(&signals, NULL, &span) < 0;
}

/* Returns whether every call ended. */
static bool drain(tb_server *server, const tb_server_options *options) {
  tb_log_event(TB_LOG_INFO, "draining");
  tb_server_leave(server);
  if (!pause_for(options->drain_delay_ms)) return false;
  for (uint64_t left = options->drain_timeout_ms; !tb_server_drain(server);) {
    const uint64_t tick = left < TB_DRAIN_TICK_MS ? left : TB_DRAIN_TICK_MS;
    if (!tick || !pause_for(tick)) return false;
    left -= tick;
  }
  return true;
}

/* Logs first: clients start on seeing the address, and their calls must come later in the log. */
static void announce(const tb_server_options *options, const tb_server_addresses *bound) {
  for (size_t i = 0; i < options->address_count; i++)
    tb_log_event(TB_LOG_INFO, "serving", "address", bound->listening[i].text, "version",
                 TOMBOLA_VERSION);
  for (size_t i = 0; i < options->address_count; i++)
    (void)printf("tombolad: listening on %s\n", bound->listening[i].text);
  if (options->metrics_address)
    (void)printf("tombolad: metrics on http://%s/metrics\n", bound->metrics.text);
  (void)fflush(stdout);
}

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread exists yet.
static void prepare_process(const tb_server_options *options) {
  /* Blocked before any thread starts, so that only this one takes them. */
  const sigset_t signals = signals_of(true);
  pthread_sigmask(SIG_BLOCK, &signals, NULL);
  (void)signal(SIGPIPE, SIG_IGN);
  tb_log_configure(options->log_level, options->log_format);
}
// NOLINTEND(concurrency-mt-unsafe)

static tombola_status serve(const tb_server_options *options, tombola_error *error) {
  prepare_process(options);
  tb_server_addresses bound;
  tb_server *server;
  TB_TRY(tb_server_start(options, &bound, &server, error));
  announce(options, &bound);

  const sigset_t signals = signals_of(true);
  for (int received; !sigwait(&signals, &received) && received == SIGHUP;) tb_server_reload(server);

  const bool drained = drain(server, options);
  if (!drained) tb_log_event(TB_LOG_WARNING, "stopping before every call has ended");
  const bool stopped = tb_server_stop(server, drained ? STOP_MS : FORCED_STOP_MS);
  tb_log_event(TB_LOG_INFO, "stopped");
  if (!stopped) _exit(EXIT_SUCCESS);
  return TOMBOLA_OK;
}

int main(int argc, char **argv) {
  tb_tune_process();
  tb_server_options options;
  tombola_error error;
  tombola_status status =
      tb_server_options_parse((const char *const *)argv + (argc > 0), &options, &error);
  if (!status && options.wants_help)
    print_help();
  else if (!status && options.wants_version)
    (void)printf("tombolad %s\n", tb_describe_version().text);
  else if (!status)
    status = serve(&options, &error);
  if (!status) return EXIT_SUCCESS;
  const bool misused = status == TOMBOLA_INVALID_ARGUMENT;
  if (options.log_format == TB_LOG_JSON) {
    tb_log_configure(TB_LOG_ERROR, TB_LOG_JSON);
    tb_log_event(TB_LOG_ERROR, "cannot start", "cause", error.message);
  } else {
    (void)fprintf(stderr, "tombolad: %s\n%s", error.message,
                  misused ? "Try tombolad --help.\n" : "");
  }
  return misused ? EXIT_USAGE : EXIT_FAILURE;
}
