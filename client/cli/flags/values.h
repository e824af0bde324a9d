/* A flag, and the functions that store the usual kinds of value in a field of the arguments. */
#ifndef TOMBOLA_CLIENT_CLI_FLAGS_VALUES_H
#define TOMBOLA_CLIENT_CLI_FLAGS_VALUES_H

#include "client/cli/flags/arguments.h"

typedef struct tb_flag tb_flag;

/* Checks one occurrence of a flag, and stores its value. */
typedef tb_exit tb_taker(tb_arguments *arguments, tb_flag *flag, const char *value);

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
  size_t offset; /* of its field in tb_arguments */
  int64_t lowest, highest;
  uint32_t longest;     /* the most items in a list of numbers; 0 is no limit */
  bool is_sweep;        /* such a list may not be empty, and replaces any earlier one */
  const char *fallback; /* taken before any argument, if it is not NULL */
  unsigned only_for;    /* TB_TAKES_...; 0 is TB_TAKES_SETTINGS */
  const tb_need *need;  /* may be NULL */

  bool is_used;
  const tombola_setting_info *setting; /* if it is one */
  char *given;                         /* a setting's text so far */
};

/* These fill a bool, a string, a uint64_t, an integer of 32 bits, and an enum whose names the
 * flag's syntax lists in order. */
tb_taker tb_take_switch, tb_take_text, tb_take_count, tb_take_integer, tb_take_choice;
/* Fills a string, but refuses to replace one, for a file that users might expect to be joined. */
tb_taker tb_take_only_text;
/* These add to a tb_texts, a tb_numbers, and the text of the flag's own setting. */
tb_taker tb_take_texts, tb_take_numbers, tb_take_setting;
/* Fills a double, which may be 0 only if `lowest` is. */
tb_taker tb_take_seconds;

#define TB_FLAG_INTO(field, kind) .take = tb_take_##kind, .offset = offsetof(tb_arguments, field)
#define TB_FLAG_WITHIN(field, kind, least, most) \
  TB_FLAG_INTO(field, kind), .lowest = (least), .highest = (most)
#define TB_FLAG_COUNT(field, least, most) TB_FLAG_WITHIN(field, count, least, most)

/* Hands each item of a list such as "1,2,3" or "[1, 2, 3]" to `take_item`. */
tb_exit tb_take_items(tb_arguments *arguments, tb_flag *flag, const char *value,
                      tb_taker *take_item);

/* NULL if the command has no such flag. */
tb_flag *tb_flag_named(const tb_arguments *arguments, const char *name);

static inline void *tb_flag_field(tb_arguments *arguments, const tb_flag *flag) {
  return (char *)arguments + flag->offset;
}

#endif
