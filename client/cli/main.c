#include <stdio.h>
#include <string.h>

#include "client/cli/job/job.h"
#include "core/engine/version.h"
#include "proto/tuning.h"

static const tb_command *const commands[] = {
    &tb_sample_command, &tb_decode_command, &tb_verify_command, &tb_trie_command,
    &tb_beam_command,   &tb_serve_command,  &tb_load_command,   &tb_bench_command};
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
  } else if (!status && command->act) {
    status = command->act(&arguments);
  } else if (!status) {
    tb_job job;
    status = tb_job_open(command, &arguments, &job);
    if (!status) status = command->draw(&job);
    tb_job_close(&job);
  }
  tb_arguments_free(&arguments);
  return status;
}

static bool asks_for_help(const char *word) {
  return !strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help");
}

static tb_exit run_subcommand(const tb_command *parent, int argc, char **argv) {
  for (const tb_command *command = parent->subcommands; argc && command->name; command++) {
    if (!strcmp(argv[0], command->name + strlen(parent->name) + 1)) return run(command, argc, argv);
  }
  if (argc && !asks_for_help(argv[0])) {
    return TB_MISUSED("unknown command '%s'; see 'tombola %s --help'", argv[0], parent->name);
  }
  FILE *out = argc ? stdout : stderr;
  fprintf(out, "Usage: tombola %s COMMAND [ARGUMENTS]\n\nCommands:\n", parent->name);
  for (const tb_command *command = parent->subcommands; command->name; command++) {
    fprintf(out, "  %-12s%s\n", command->name, command->summary);
  }
  return argc ? TB_EXIT_OK : TB_EXIT_USAGE;
}

static tb_exit dispatch(int argc, char **argv) {
  if (argc < 1) {
    print_help(stderr);
    return TB_EXIT_USAGE;
  }
  for (size_t i = 0; i < COMMAND_COUNT; i++) {
    if (strcmp(argv[0], commands[i]->name) != 0) continue;
    if (commands[i]->subcommands) return run_subcommand(commands[i], argc - 1, argv + 1);
    return run(commands[i], argc, argv);
  }
  if (asks_for_help(argv[0])) {
    print_help(stdout);
  } else if (!strcmp(argv[0], "--version")) {
    printf("tombola %s\n", tb_describe_version().text);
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
