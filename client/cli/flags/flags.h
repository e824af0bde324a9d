/* One table of flags drives both the parser and the help. A command takes its own flags, those of
 * the table's groups that it names, and, if it draws, a flag for each setting. */
#ifndef TOMBOLA_CLIENT_CLI_FLAGS_FLAGS_H
#define TOMBOLA_CLIENT_CLI_FLAGS_FLAGS_H

#include "client/cli/flags/values.h"

/* All of a command's flags, with the settings last, in memory from malloc. */
tb_flag *tb_flags_new(const tb_command *command);

/* Whether the value is true or false, and true when left out. */
bool tb_flag_is_boolean(const tb_flag *flag);

/* Refuses any setting of a group, TB_TAKES_DRAFTS or TB_TAKES_SEARCH, that was given. The message
 * is its flag and then `reason`. */
tb_exit tb_refuse_settings(const tb_arguments *arguments, unsigned group, const char *reason);

/* argv[0] is the command's name. Free the arguments whether or not this succeeds. */
tb_exit tb_arguments_parse(const tb_command *command, int argc, char **argv,
                           tb_arguments *arguments);
void tb_arguments_free(tb_arguments *arguments);

void tb_print_help(const tb_command *command, const tb_flag *flags);

#endif
