#include "tests/cli/programs.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int tb_set_up_programs(void **state) {
  char *path = NULL;
  if (tb_enter_scratch(state) || asprintf(&path, "%s:%s", tb_runfile("bin"), getenv("PATH")) < 0) {
    return 1;
  }
  const int failed = setenv("PATH", path, 1) || setenv("RUNFILES", tb_runfile("."), 1);
  free(path);
  return failed;
}

static pid_t spawn(const char *command, int out, int err) {
  const pid_t id = fork();
  assert_true(id >= 0);
  if (id > 0) return id;
  setpgid(0, 0);
  /* Whatever runs the tests may have chosen to ignore some. */
  for (int number = 1; number <= SIGTERM; number++) signal(number, SIG_DFL);
  dup2(out, STDOUT_FILENO);
  dup2(err, STDERR_FILENO);
  execl("/bin/sh", "sh", "-c", command, (char *)NULL);
  _exit(127);
}

static int await(pid_t id) {
  int status = 0;
  assert_int_equal(waitpid(id, &status, 0), id);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void read_back(FILE *file, char **text) {
  const off_t end = lseek(fileno(file), 0, SEEK_END);
  const size_t size = end > 0 ? (size_t)end : 0;
  free(*text);
  *text = calloc(size + 1, 1);
  assert_non_null(*text);
  assert_int_equal(pread(fileno(file), *text, size, 0), size);
  fclose(file);
}

tb_run tb_shell(const char *format, ...) {
  static char *out_text, *err_text;
  char command[2048];
  va_list arguments;
  va_start(arguments, format);
  const int length = vsnprintf(command, sizeof command, format, arguments);
  va_end(arguments);
  assert_true(length < (int)sizeof command);
  FILE *out = tmpfile(), *err = tmpfile();
  assert_non_null(out);
  assert_non_null(err);
  const int status = await(spawn(command, fileno(out), fileno(err)));
  read_back(out, &out_text);
  read_back(err, &err_text);
  return (tb_run){status, out_text, err_text};
}

tb_run tb_expect(const char *command, int status, const char *out) {
  const tb_run run = tb_shell("%s", command);
  if (run.status != status || strcmp(run.out, out) != 0) {
    fail_msg("%s\nshould exit %d and print:\n%s\nbut exited %d and printed:\n%s\n%s", command,
             status, out, run.status, run.out, run.err);
  }
  return run;
}

void tb_expect_error(const char *command, int status, const char *cause) {
  tb_assert_contains(tb_expect(command, status, "").err, cause);
}

json_t *tb_parse_lines(const char *text) {
  json_t *lines = json_array();
  for (const char *end; (end = strchr(text, '\n')); text = end + 1) {
    json_t *line = json_loadb(text, (size_t)(end - text), JSON_ALLOW_NUL, NULL);
    if (json_array_append_new(lines, line)) fail_msg("not JSON: %s", text);
  }
  assert_string_equal(text, "");
  return lines;
}

tb_process tb_start(const char *command) {
  char line[512];
  (void)snprintf(line, sizeof line, "exec %s", command);
  int ends[2];
  assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
  const tb_process process = {spawn(line, ends[1], STDERR_FILENO), fdopen(ends[0], "r")};
  close(ends[1]);
  if (!process.out || !fgets(line, sizeof line, process.out))
    fail_msg("%s printed nothing", command);
  return process;
}

int tb_finish(tb_process *process) {
  const int status = await(process->id);
  if (process->out) fclose(process->out);
  return status;
}

int tb_stop(tb_process *process, int signal_number) {
  assert_int_equal(kill(-process->id, signal_number), 0);
  return tb_finish(process);
}
