/* A private server belongs to a supervisor: a child in a session of its own, out of reach of
 * signals to this process's group. It waits for the end of a pipe, the lifeline, which only this
 * process holds open. So it cleans up even after SIGKILL, which no handler here could do. */
#include "client/cli/setup/tombolad.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A socket's whole path must fit in 108 bytes. */
enum { MAX_PARENT_LENGTH = 80, ADDRESS_SIZE = 128, START_TIMEOUT_S = 30 };

static const int ending_signals[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM};
enum { ENDING_SIGNAL_COUNT = sizeof ending_signals / sizeof *ending_signals };

static volatile sig_atomic_t supervisor, lifeline = -1;
static int server_output = -1;

/* Becomes tombolad, and overwrites argv[0]. Returns only if that fails. */
static tb_exit exec_tombolad(char **argv) {
  static const char name[] = "tombolad";
  static char path[PATH_MAX + sizeof name];
  if (!realpath("/proc/self/exe", path))
    return TB_FAILED("cannot find this program's folder, where tombolad is: %s", strerror(errno));
  memcpy(strrchr(path, '/') + 1, name, sizeof name);
  argv[0] = path;
  execv(path, argv);
  return TB_FAILED("cannot run %s: %s", path, strerror(errno));
}

static tb_exit serve(int argc, char **argv) {
  (void)argc;
  return exec_tombolad(argv);
}

const tb_command tb_serve_command = {
    .name = "serve", .summary = "Become tombolad, the gRPC server", .run = serve};

/* TMPDIR, unless it would not fit in a socket's address, or gRPC would read it as URI syntax. */
static const char *socket_parent(void) {
  const char *folder = getenv("TMPDIR");
  const bool is_usable = folder && folder[0] == '/' && folder[1] != '/' &&
                         strlen(folder) <= MAX_PARENT_LENGTH && !strpbrk(folder, "%?#, ");
  return is_usable ? folder : "/tmp";
}

static tb_exit become_server(const tombola_options *options, char *address, pid_t parent) {
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent) return TB_EXIT_FAILED;
  const bool needs_gpu = options->transport == TOMBOLA_TRANSPORT_CUDA && !options->backend;
  const tombola_backend chosen = needs_gpu ? TOMBOLA_BACKEND_CUDA : options->backend;
  char backend[32], device[32], threads[32];
  (void)snprintf(backend, sizeof backend, "--backend=%s", tombola_backend_name(chosen));
  (void)snprintf(device, sizeof device, "--device=%d",
                 chosen == TOMBOLA_BACKEND_CUDA ? options->device : 0);
  (void)snprintf(threads, sizeof threads, "--threads=%u", options->threads);
  char *argv[] = {NULL, "--listen", address, backend, device, threads, NULL};
  return exec_tombolad(argv);
}

static tb_exit supervise(const tombola_options *options, int lifeline_end) {
  setsid();
  sigset_t all, before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  char folder[MAX_PARENT_LENGTH + sizeof "/tombola-XXXXXX"], address[ADDRESS_SIZE];
  (void)snprintf(folder, sizeof folder, "%s/tombola-XXXXXX", socket_parent());
  if (!mkdtemp(folder))
    return TB_FAILED("cannot make a folder in %s: %s", socket_parent(), strerror(errno));
  (void)snprintf(address, sizeof address, "unix:%s/socket", folder);
  const pid_t self = getpid(), server = fork();
  if (server == 0) {
    sigprocmask(SIG_SETMASK, &before, NULL);
    return become_server(options, address, self);
  }
  if (server < 0) {
    tb_note("cannot start a process: %s", strerror(errno));
  } else {
    close(STDOUT_FILENO);
    for (char byte; read(lifeline_end, &byte, 1) < 0 && errno == EINTR;) continue;
    kill(server, SIGKILL); /* its only client has gone, and it stores nothing */
    waitpid(server, NULL, 0);
  }
  unlink(address + strlen("unix:"));
  rmdir(folder);
  return TB_EXIT_OK;
}

/* Safe in a signal handler. */
void tb_tombolad_stop(void) {
  if (supervisor <= 0) return;
  const int held = lifeline;
  lifeline = -1;
  close(held);
  while (waitpid(supervisor, NULL, 0) < 0 && errno == EINTR) continue;
  supervisor = 0;
  close(server_output);
}

/* The supervisor would clean up anyway. Waiting for it here means that the server and its socket
 * are gone by the time that our parent sees us end. */
static void stop_and_end(int number) {
  tb_tombolad_stop();
  signal(number, SIG_DFL);
  raise(number);
}

static void stop_on_signals(void) {
  for (size_t i = 0; i < ENDING_SIGNAL_COUNT; i++) {
    struct sigaction action;
    sigaction(ending_signals[i], NULL, &action);
    if (action.sa_handler == SIG_IGN) continue;
    action = (struct sigaction){.sa_handler = stop_and_end};
    sigfillset(&action.sa_mask);
    sigaction(ending_signals[i], &action, NULL);
  }
}

static tb_exit await_address(const char **address) {
  static const char greeting[] = "tombolad: listening on ";
  static char line[sizeof greeting + ADDRESS_SIZE];
  for (size_t size = 0; size + 1 < sizeof line; size++) {
    struct pollfd readable = {.fd = server_output, .events = POLLIN};
    if (poll(&readable, 1, START_TIMEOUT_S * 1000) == 0) {
      return TB_FAILED("tombolad did not start within %d s", START_TIMEOUT_S);
    }
    if (read(server_output, line + size, 1) != 1) return TB_FAILED("tombolad did not start");
    if (line[size] != '\n') continue;
    line[size] = '\0';
    break;
  }
  if (strncmp(line, greeting, strlen(greeting)) != 0)
    return TB_FAILED("tombolad said '%s' in place of its address", line);
  *address = line + strlen(greeting);
  return TB_EXIT_OK;
}

tb_exit tb_tombolad_start(tombola_options *options) {
  int life[2], output[2];
  if (pipe2(life, O_CLOEXEC) || pipe2(output, O_CLOEXEC))
    return TB_FAILED("cannot make a pipe: %s", strerror(errno));
  supervisor = fork();
  if (supervisor < 0) return TB_FAILED("cannot start a process: %s", strerror(errno));
  if (supervisor == 0) {
    close(life[1]);
    dup2(output[1], STDOUT_FILENO);
    close(output[0]);
    close(output[1]);
    _exit((int)supervise(options, life[0]));
  }
  close(life[0]);
  close(output[1]);
  lifeline = life[1];
  server_output = output[0];
  stop_on_signals();
  *options =
      (tombola_options){sizeof *options, .timeout_ms = options->timeout_ms, .no_failover = true,
                        .transport = options->transport, .device = options->device};
  return await_address(&options->address);
}
