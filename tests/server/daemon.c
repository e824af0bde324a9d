#include "tests/server/daemon.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Appends to the daemon's text through the byte `last` or to the end; drops what does not fit. */
static void read_until(tb_daemon *daemon, char last) {
  size_t length = strlen(daemon->text);
  for (char byte = 1; byte != last && read(daemon->output, &byte, 1) == 1;)
    if (length + 1 < sizeof daemon->text) daemon->text[length++] = byte;
  daemon->text[length] = '\0';
}

bool tb_daemon_start(tb_daemon *daemon, const char *const *arguments, int addresses) {
  *daemon = (tb_daemon){0};
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) abort();
  daemon->pid = fork();
  if (daemon->pid < 0) abort();
  if (daemon->pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(ends[1], STDOUT_FILENO);
    dup2(ends[1], STDERR_FILENO);
    execv(arguments[0], (char *const *)arguments);
    _exit(127);
  }
  close(ends[1]);
  daemon->output = ends[0];
  for (int i = 0; i < addresses; i++) {
    read_until(daemon, '\n');
    if (sscanf(daemon->text, "%*s listening on %127s", daemon->addresses[i]) != 1) return false;
    daemon->text[0] = '\0';
  }
  return true;
}

bool tb_daemon_serve(tb_daemon *daemon, const char *program, const char *option) {
  /* Bazel's folder for a test is too deep for a socket's name. */
  char folder[sizeof daemon->folder] = "/tmp/tombola-XXXXXX", path[64];
  if (!mkdtemp(folder)) abort();
  (void)snprintf(path, sizeof path, "--listen=unix:%s/socket", folder);
  const char *const arguments[] = {program, "--listen=127.0.0.1:0", path, option, NULL};
  const bool ready = tb_daemon_start(daemon, arguments, TB_TRANSPORTS);
  memcpy(daemon->folder, folder, sizeof folder);
  return ready;
}

int tb_daemon_stop(tb_daemon *daemon, int signal) {
  if (signal) kill(daemon->pid, signal);
  read_until(daemon, '\0');
  close(daemon->output);
  int status;
  if (waitpid(daemon->pid, &status, 0) < 0) abort();
  if (*daemon->folder) {
    char path[64];
    (void)snprintf(path, sizeof path, "%s/socket", daemon->folder);
    unlink(path);
    rmdir(daemon->folder);
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
