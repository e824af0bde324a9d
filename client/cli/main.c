#include <stdio.h>
#include <string.h>

#include "client/cli/job.h"
#include "proto/tuning.h"

static const tb_command *const commands[] = {&tb_sample_command, &tb_decode_command,
                                             &tb_serve_command, &tb_bench_command};
enum { COMMAND_COUNT = sizeof commands / sizeof commands[0] };

static void print_help(FILE *out) {
  fputs("Usage: tombola COMMAND [ARGUMENTS]\n\nLogits in, tokens out.\n\nCommands:\n", out);
  for (size_t i = 0; i < COMMAND_COUNT; i++) {
    fprintf(out, "  %-8s%s\n", commands[i]->name, commands[i]->summary);
  }
  fputs(
      "\n'tombola COMMAND --help' lists a command's flags, and 'tombola --version' the version.\n"
      "Exit status: 0; 1 when a row or the work failed; 2 for wrong usage or settings.\n",
      out);
}

static tb_exit run(const tb_command *command, int argc, char **argv) {
  if (command->run) return command->run(argc, argv);
  tb_arguments arguments;
  tb_exit status = tb_arguments_parse(command, argc, argv, &arguments);
  if (!status && arguments.help) {
    tb_arguments_help(command);
  } else if (!status) {
    tb_job job;
    status = tb_job_open(&arguments, &job);
    if (!status) status = command->draw(&job);
    tb_job_close(&job);
  }
  tb_arguments_free(&arguments);
  return status;
}

static tb_exit dispatch(int argc, char **argv) {
  if (argc < 1) {
    print_help(stderr);
    return TB_EXIT_USAGE;
  }
  for (size_t i = 0; i < COMMAND_COUNT; i++) {
    if (!strcmp(argv[0], commands[i]->name)) return run(commands[i], argc, argv);
  }
  if (!strcmp(argv[0], "--help") || !strcmp(argv[0], "-h") || !strcmp(argv[0], "help")) {
    print_help(stdout);
  } else if (!strcmp(argv[0], "--version")) {
    printf("tombola %s (draw version %d)\n", TOMBOLA_VERSION, TOMBOLA_DRAW_VERSION);
  } else {
    return TB_MISUSED("unknown command '%s'; see 'tombola --help'", argv[0]);
  }
  return TB_EXIT_OK;
}

int main(int argc, char **argv) {
  tb_tune_process();
  setvbuf(stderr, NULL, _IOLBF, 0);
  const tb_exit status = dispatch(argc - 1, argv + 1);
  if (fflush(stdout) || ferror(stdout)) return TB_FAILED("cannot write to standard output");
  return (int)status;
}
