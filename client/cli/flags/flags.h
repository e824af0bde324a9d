/* The table of flags, which drives parsing and help. */
#ifndef TOMBOLA_CLIENT_CLI_FLAGS_FLAGS_H
#define TOMBOLA_CLIENT_CLI_FLAGS_FLAGS_H

#include "client/cli/flags/arguments.h"

typedef struct tb_flag tb_flag;

/* Parsing as it goes. */
typedef struct tb_flag_target {
  const tb_command *command;
  tb_arguments *arguments;
  tb_flag *flags; /* ends with one that has no `help` */
} tb_flag_target;

typedef tb_exit tb_taker(tb_flag_target *target, tb_flag *flag, const char *value);

/* What a flag has no effect without. */
typedef struct tb_need {
  const char *text; /* ends "--FLAG needs " */
  bool (*is_met)(const tb_arguments *arguments);
} tb_need;

struct tb_flag {
  char name[32];      /* without the dashes */
  const char *syntax; /* NULL if it takes no value */
  const char *help;
  tb_taker *take;
  size_t offset; /* in tb_arguments, for the takers of values.h */
  uint64_t lowest, highest;
  const char *fallback; /* taken before any argument, if it is not NULL */
  unsigned only_for;    /* TB_TAKES_...; 0 is TB_TAKES_SETTINGS */
  const tb_need *need;  /* may be NULL */

  bool is_used;
  const tombola_setting_info *setting; /* if it is one */
  char *given;                         /* a setting's text so far */
};

/* The command's own flags, then the settings. */
tb_flag *tb_flags_new(const tb_command *command);
void tb_flags_free(tb_flag *flags);

/* The flag of this name, which the command has. */
tb_flag *tb_flag_named(const tb_flag_target *target, const char *name);

/* Whether the value is true or false, and true when left out. */
bool tb_flag_is_boolean(const tb_flag *flag);

/* Sets the settings from their flags, once all are taken. */
tb_exit tb_flags_apply(const tb_flag *flags, tombola_settings *settings);

#endif
