/* A command of the program, and how commands end. */
#ifndef TOMBOLA_CLIENT_CLI_COMMAND_H
#define TOMBOLA_CLIENT_CLI_COMMAND_H

#include <stdlib.h>

#include "core/base/memory.h"
#include "tombola/types.h"

typedef enum tb_exit {
  TB_EXIT_OK = 0,
  TB_EXIT_FAILED = 1, /* a row, a file or the work */
  TB_EXIT_USAGE = 2   /* the arguments or the settings */
} tb_exit;

/* Returns from the calling function unless `call` gives TB_EXIT_OK. */
#define TB_OR_EXIT(call)               \
  do {                                 \
    const tb_exit tb_or_exit = (call); \
    if (tb_or_exit) return tb_or_exit; \
  } while (0)

/* Groups of flags. Every command takes the first, and one that draws the first three. */
enum {
  TB_TAKES_OUTPUT = 1 << 0,
  TB_TAKES_SERVER = 1 << 1,
  TB_TAKES_SETTINGS = 1 << 2, /* and all else that a draw needs */
  TB_TAKES_DRAWS = 1 << 3,
  TB_TAKES_DURATION = 1 << 4,
  TB_TAKES_CATALOG = 1 << 5,
  TB_TAKES_NAME = 1 << 6,
  TB_TAKES_SEARCH = 1 << 7, /* the settings of a beam search */
  TB_TAKES_SHARDS = 1 << 8,
  TB_TAKES_TRIE_FILE = 1 << 9, /* as its operand */
  TB_TAKES_DRAFTS = 1 << 10,   /* the settings of speculation */
  TB_TAKES_TOKENIZER = 1 << 11
};

struct tb_arguments;
struct tb_flag;
struct tb_setup;
struct tb_logits_file;

typedef struct tb_command {
  const char *name;
  const char *summary;
  /* A command that draws from a logits file is given that file, its settings and a handle. */
  tb_exit (*draw)(struct tb_setup *setup);
  const char *description;
  unsigned takes;
  const struct tb_flag *flags; /* that no other command has; the last has no `help` */
  /* If this is set the file is optional, and this makes up logits when none is given. */
  void (*invent_logits)(const struct tb_arguments *arguments, struct tb_logits_file *file);
  /* A command that does not draw is given its parsed arguments, with any operand as `path`. */
  tb_exit (*act)(const struct tb_arguments *arguments);
  const char *operand;
  /* A command with its own parser is given its words, from its own name on. */
  tb_exit (*run)(int argc, char **argv);
  /* A group of commands has these, which its next word picks among. Their names have both words,
   * and the last entry is NULL. */
  const struct tb_command *const *subcommands;
} tb_command;

extern const tb_command tb_sample_command, tb_decode_command, tb_serve_command, tb_bench_command,
    tb_trie_command, tb_beam_command, tb_load_command, tb_verify_command, tb_score_command;

/* Prints a line on standard error. It may quote any bytes: control characters are escaped. */
__attribute__((format(printf, 1, 2))) void tb_note(const char *format, ...);

#define TB_FAILED(...) (tb_note(__VA_ARGS__), TB_EXIT_FAILED)
#define TB_MISUSED(...) (tb_note(__VA_ARGS__), TB_EXIT_USAGE)

/* Reports a failure of the SDK, in which an invalid argument is wrong usage. */
tb_exit tb_exit_for(tombola_status status, const tombola_error *error);

/* Gives back what an allocation returned, or ends the program if that is NULL. */
__attribute__((returns_nonnull)) void *tb_must(void *allocated);
#define TB_ZEROED(type, count) ((type *)tb_must(calloc(count, sizeof(type))))
/* Adds to an array for tb_free. */
#define TB_PUSH(array, count, capacity, item)                     \
  do {                                                            \
    if (!TB_RESERVE(array, capacity, (count) + 1)) tb_must(NULL); \
    (array)[(count)++] = (item);                                  \
  } while (0)

#endif
