/* Runs the real programs as a user does. */
#ifndef TOMBOLA_TESTS_CLI_PROGRAMS_H
#define TOMBOLA_TESTS_CLI_PROGRAMS_H

#include <jansson.h>
#include <stdio.h>
#include <sys/types.h>

#include "tests/cli/fixtures.h"

/* A group set-up: tb_enter_scratch, with the commands `tombola` and `tombolad` on PATH, and the
 * test's data under $RUNFILES. */
int tb_set_up_programs(void **state);

/* The texts last until the next run. */
typedef struct tb_run {
  int status;
  const char *out, *err;
} tb_run;

/* Runs a shell command to its end. */
__attribute__((format(printf, 1, 2))) tb_run tb_shell(const char *format, ...);

/* Asserts the exit status and all of standard output. */
tb_run tb_expect(const char *command, int status, const char *out);
/* Asserts the exit status, no output, and a message that holds `cause`. */
void tb_expect_error(const char *command, int status, const char *cause);

/* Each line of `text`, which must be JSON, in an array. */
json_t *tb_parse_lines(const char *text);

typedef struct tb_process {
  pid_t id; /* it leads a process group, as a shell's job does */
  FILE *out;
} tb_process;

/* Starts a command, and returns once it has printed its first line. */
tb_process tb_start(const char *command);
/* Waits for it to end, and returns the status as a shell would: 128 + N after signal N. */
int tb_finish(tb_process *process);
/* The same, after sending its group a signal. */
int tb_stop(tb_process *process, int signal_number);

#endif
