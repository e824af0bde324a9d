/* A server in a process of its own, which dies with its parent. */
#ifndef TOMBOLA_TESTS_SERVER_DAEMON_H
#define TOMBOLA_TESTS_SERVER_DAEMON_H

#include <stdbool.h>
#include <sys/types.h>

enum { TB_TCP, TB_UNIX, TB_TRANSPORTS };

typedef struct tb_daemon {
  pid_t pid;
  int output;                         /* its standard output and standard error */
  char addresses[TB_TRANSPORTS][128]; /* the first two that it announced */
  char text[4096];                    /* what else it printed, once it has ended */
  char folder[32];                    /* of its unix socket, if tb_daemon_serve made one */
} tb_daemon;

/* Runs a command line, and reads up to `addresses` lines "NAME: listening on ADDRESS". Returns
 * whether they all came. Either way, end it with tb_daemon_stop. */
bool tb_daemon_start(tb_daemon *daemon, const char *const *arguments, int addresses);

/* Starts `program` on a free loopback port and a new unix socket; `option` may be NULL. */
bool tb_daemon_serve(tb_daemon *daemon, const char *program, const char *option);

/* Sends `signal`, unless it is 0, and returns the exit status: 128 + N after signal N. */
int tb_daemon_stop(tb_daemon *daemon, int signal);

#endif
