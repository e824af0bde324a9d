/* tombolad: reads its options, serves until a signal comes, and stops. */
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/error.h"
#include "proto/tuning.h"
#include "server/server.h"

#define DEFAULT_ADDRESS "127.0.0.1:7466"
enum { MAX_ADDRESSES = 64, MAX_THREADS = 1024, EXIT_USAGE = 2 };

static const char help[] =
    "Usage: tombolad [OPTION]...\n"
    "Serves Tombola over gRPC until SIGINT or SIGTERM.\n"
    "\n"
    "  --listen ADDRESS   HOST:PORT or unix:PATH; may be repeated; port 0 picks a free one\n"
    "                     (default " DEFAULT_ADDRESS
    ")\n"
    "  --trusted-network  allow addresses other than loopback; there is no TLS or authentication\n"
    "  --threads N        the most steps that run at once, and the most threads on one batch\n"
    "                     (default 0: one for each CPU, up to 16)\n"
    "  --backend NAME     auto, portable, avx2, avx512 or cuda (default auto)\n"
    "  --help             print this and exit\n"
    "  --version          print the version and exit\n"
    "\n"
    "When ready, it prints \"tombolad: listening on ADDRESS\" for each address.\n"
    "Exit status: 0 after a signal, 1 on failure, 2 for wrong usage.\n";

typedef struct command {
  tb_server_options server;
  const char *addresses[MAX_ADDRESSES];
  bool wants_help, wants_version;
} command;

static tombola_status parse_threads(const char *text, uint32_t *threads, tombola_error *error) {
  char *end;
  const unsigned long count = strtoul(text, &end, 10);
  if (*text < '0' || *text > '9' || *end || count > MAX_THREADS)
    return TB_INVALID(error, "--threads takes 0 to %d, not \"%s\"", MAX_THREADS, text);
  *threads = (uint32_t)count;
  return TOMBOLA_OK;
}

static tombola_status parse_backend(const char *text, tombola_backend *backend,
                                    tombola_error *error) {
  for (*backend = 0; tombola_backend_name(*backend); ++*backend)
    if (strcmp(text, tombola_backend_name(*backend)) == 0) return TOMBOLA_OK;
  return TB_INVALID(error, "--backend takes auto, portable, avx2, avx512 or cuda, not \"%s\"",
                    text);
}

static tombola_status apply(int option, const char *word, command *parsed, tombola_error *error) {
  switch (option) {
    case 'l':
      if (parsed->server.address_count == MAX_ADDRESSES)
        return TB_INVALID(error, "--listen is given more than %d times", MAX_ADDRESSES);
      parsed->addresses[parsed->server.address_count++] = optarg;
      return TOMBOLA_OK;
    case 'n':
      parsed->server.trusted_network = true;
      return TOMBOLA_OK;
    case 't':
      return parse_threads(optarg, &parsed->server.threads, error);
    case 'b':
      return parse_backend(optarg, &parsed->server.backend, error);
    case 'h':
      parsed->wants_help = true;
      return TOMBOLA_OK;
    case 'v':
      parsed->wants_version = true;
      return TOMBOLA_OK;
    case ':':
      return TB_INVALID(error, "%s needs a value", word);
    default:
      return TB_INVALID(error, "unknown option %s", word);
  }
}

static tombola_status parse(int argc, char **argv, command *parsed, tombola_error *error) {
  static const struct option options[] = {
      {"listen", required_argument, NULL, 'l'},
      {"trusted-network", no_argument, NULL, 'n'},
      {"threads", required_argument, NULL, 't'},
      {"backend", required_argument, NULL, 'b'},
      {"help", no_argument, NULL, 'h'},
      {"version", no_argument, NULL, 'v'},
      {0},
  };
  *parsed = (command){.server.addresses = parsed->addresses, .addresses = {DEFAULT_ADDRESS}};
  for (;;) {
    const char *word = argv[optind];
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread exists yet.
    const int option = getopt_long(argc, argv, "+:h", options, NULL);
    if (option == -1) break;
    TB_TRY(apply(option, word, parsed, error));
  }
  if (optind < argc) return TB_INVALID(error, "unexpected argument \"%s\"", argv[optind]);
  if (!parsed->server.address_count) parsed->server.address_count = 1;
  return TOMBOLA_OK;
}

static tombola_status serve(const tb_server_options *options, tombola_error *error) {
  /* Blocked before any thread starts, so that only sigwait takes them. */
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, NULL);
  (void)signal(SIGPIPE, SIG_IGN);

  tb_bound_address bound[MAX_ADDRESSES];
  tb_server *server;
  TB_TRY(tb_server_start(options, bound, &server, error));
  for (size_t i = 0; i < options->address_count; i++)
    (void)printf("tombolad: listening on %s\n", bound[i].text);
  (void)fflush(stdout);

  int received;
  sigwait(&stop_signals, &received);
  if (tb_server_stop(server)) return TOMBOLA_OK;
  (void)fputs("tombolad: exiting with a call unfinished\n", stderr);
  _exit(EXIT_SUCCESS);
}

int main(int argc, char **argv) {
  tb_tune_process();
  command parsed;
  tombola_error error;
  tombola_status status = parse(argc, argv, &parsed, &error);
  if (!status && parsed.wants_help)
    (void)fputs(help, stdout);
  else if (!status && parsed.wants_version)
    (void)printf("tombolad %s (draw version %d)\n", TOMBOLA_VERSION, TOMBOLA_DRAW_VERSION);
  else if (!status)
    status = serve(&parsed.server, &error);
  if (!status) return EXIT_SUCCESS;
  (void)fprintf(stderr, "tombolad: %s\n", error.message);
  if (status != TOMBOLA_INVALID_ARGUMENT) return EXIT_FAILURE;
  (void)fputs("Try tombolad --help.\n", stderr);
  return EXIT_USAGE;
}
