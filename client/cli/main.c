/* The `tombola` program. Each command is a tb_command, in commands/. This file finds the one that
 * the first words name, has flags/ parse the rest, and runs it. A command that draws is first given
 * its logits file, settings and handle, opened and checked by setup/. */
#include <stdio.h>
#include <string.h>

#include "client/cli/flags/flags.h"
#include "client/cli/setup/setup.h"
#include "core/engine/version.h"
#include "proto/tuning.h"

static const tb_command program = {
    .name = "",
    .summary = "Logits in, tokens out",
    .description =
        "\n'tombola COMMAND --help' lists a command's flags, and 'tombola --version' the version.\n"
        "Exit status: 0; 1 when a row or the work failed; 2 for wrong usage or settings.\n",
    .subcommands =
        (const tb_command *const[]){&tb_sample_command, &tb_decode_command, &tb_score_command,
                                    &tb_verify_command, &tb_trie_command, &tb_beam_command,
                                    &tb_serve_command, &tb_load_command, &tb_bench_command, NULL}};

static tb_exit run(const tb_command *command, int argc, char **argv) {
  if (command->run) return command->run(argc, argv);
  tb_arguments arguments;
  tb_exit status = tb_arguments_parse(command, argc, argv, &arguments);
  if (!status && arguments.help) {
    tb_print_help(command, arguments.flags);
  } else if (!status && command->act) {
    status = command->act(&arguments);
  } else if (!status && command->draw) {
    tb_setup setup;
    status = tb_setup_open(command, &arguments, &setup);
    if (!status) status = command->draw(&setup);
    tb_setup_close(&setup);
  }
  tb_arguments_free(&arguments);
  return status;
}

/* Answers a word that names none of the parent's commands, or NULL for the lack of one. */
static tb_exit list_commands(const tb_command *parent, const char *word) {
  const char *space = *parent->name ? " " : "";
  if (word && strcmp(word, "--help") != 0 && strcmp(word, "-h") != 0 && strcmp(word, "help") != 0)
    return TB_MISUSED("unknown command '%s'; see 'tombola%s%s --help'", word, space, parent->name);
  FILE *out = word ? stdout : stderr;
  fprintf(out, "Usage: tombola%s%s COMMAND [ARGUMENTS]\n\n%s.\n\nCommands:\n", space, parent->name,
          parent->summary);
  for (const tb_command *const *each = parent->subcommands; *each; each++)
    fprintf(out, "  %-12s%s\n", (*each)->name, (*each)->summary);
  if (parent->description) fputs(parent->description, out);
  return word ? TB_EXIT_OK : TB_EXIT_USAGE;
}

static tb_exit dispatch(int argc, char **argv) {
  if (argc > 1 && !strcmp(argv[1], "--version")) {
    printf("tombola %s\n", tb_describe_version().text);
    return TB_EXIT_OK;
  }
  const tb_command *command = &program;
  for (; command->subcommands; argc--, argv++) {
    if (argc < 2) return list_commands(command, NULL);
    const size_t last_word = *command->name ? strlen(command->name) + 1 : 0;
    const tb_command *const *each = command->subcommands;
    while (*each && strcmp((*each)->name + last_word, argv[1]) != 0) each++;
    if (!*each) return list_commands(command, argv[1]);
    command = *each;
  }
  return run(command, argc, argv);
}

int main(int argc, char **argv) {
  tb_tune_process();
  setvbuf(stderr, NULL, _IOLBF, 0);
  const tb_exit status = dispatch(argc, argv);
  if (fflush(stdout) || ferror(stdout)) return TB_FAILED("cannot write to standard output");
  return (int)status;
}
