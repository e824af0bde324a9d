/* Every setting is described once, by an entry in table.c with its name, type, default, range and
 * help. The defaults, parsing from text (parse.c), validation (check.c), the command line's flags
 * and the conversion to and from protobuf all loop over that table, so none of them lists the
 * settings. */
#ifndef TOMBOLA_CORE_SETTINGS_TABLE_H
#define TOMBOLA_CORE_SETTINGS_TABLE_H

#include <string.h>

#include "tombola/types.h"

enum {
  TB_MAX_NGRAM = 1024,
  TB_MAX_MARKER = 64,   /* tokens in thinking_start, thinking_end or one of dry_breakers */
  TB_MAX_MESSAGE = 1024 /* tokens in thinking_message */
};

typedef enum tb_setting_type {
  TB_SETTING_NUMBER,         /* double */
  TB_SETTING_INTEGER,        /* int32_t */
  TB_SETTING_FLAG,           /* bool */
  TB_SETTING_CHOICE,         /* an enum, numbered as the words of the syntax "a|b" */
  TB_SETTING_SEED,           /* uint64_t, with seed_is_literal */
  TB_SETTING_TOKENS,         /* tombola_tokens */
  TB_SETTING_STAGES,         /* tombola_stages */
  TB_SETTING_RANGES,         /* tombola_ranges */
  TB_SETTING_BIASES,         /* tombola_biases */
  TB_SETTING_PHRASES,        /* tombola_phrases */
  TB_SETTING_SEQUENCE_BIASES /* tombola_sequence_biases */
} tb_setting_type;

typedef struct tb_setting {
  tombola_setting_info info;
  tb_setting_type type;
  size_t offset;          /* in tombola_settings */
  double lowest, highest; /* of a number, an integer or a choice */
  const char *range;      /* the same, in words */
} tb_setting;

extern const tb_setting tb_settings[];
extern const size_t tb_setting_count;
extern const tombola_settings tb_default_settings;

static inline const void *tb_setting_in(const tombola_settings *settings, const tb_setting *which) {
  return (const char *)settings + which->offset;
}

/* The layout that all types of list share. */
typedef struct tb_list {
  const void *items;
  size_t count;
} tb_list;

static inline bool tb_is_list(const tb_setting *which) { return which->type >= TB_SETTING_TOKENS; }

static inline tb_list tb_list_at(const void *field) {
  tb_list list;
  memcpy(&list, field, sizeof list);
  return list;
}

static inline tb_list tb_list_in(const tombola_settings *settings, const tb_setting *which) {
  return tb_list_at(tb_setting_in(settings, which));
}

/* A lowest value of -1 only marks "off" or "as the target's". The real range then starts at 0. */
static inline bool tb_is_in_range(double value, double lowest, double highest) {
  return (value >= (lowest == -1 ? 0 : lowest) && value <= highest) || value == lowest;
}

/* A stateless row checks and copies its settings at every draw. These two are the table unrolled,
 * so that usual settings need no loop over it. */
bool tb_has_lists(const tombola_settings *settings);
bool tb_scalars_are_in_range(const tombola_settings *settings);

static inline void tb_set_list(tombola_settings *settings, const tb_setting *which, tb_list list) {
  memcpy((char *)settings + which->offset, &list, sizeof list);
}

/* Gives `settings` the lists of `source`, without copying their entries. */
static inline void tb_take_lists(tombola_settings *settings, const tombola_settings *source) {
  for (const tb_setting *which = tb_settings; which < tb_settings + tb_setting_count; which++)
    if (tb_is_list(which)) tb_set_list(settings, which, tb_list_in(source, which));
}

static inline size_t tb_list_item_size(const tb_setting *which) {
  if (which->type == TB_SETTING_TOKENS || which->type == TB_SETTING_STAGES) return sizeof(int32_t);
  if (which->type == TB_SETTING_RANGES) return sizeof(tombola_range);
  if (which->type == TB_SETTING_SEQUENCE_BIASES) return sizeof(tombola_sequence_bias);
  return which->type == TB_SETTING_BIASES ? sizeof(tombola_bias) : sizeof(tombola_tokens);
}

/* Whether each item of the list starts with a token sequence of its own, a phrase. */
static inline bool tb_has_phrases(const tb_setting *which) {
  return which->type == TB_SETTING_PHRASES || which->type == TB_SETTING_SEQUENCE_BIASES;
}

/* As with strchr, the result may be written only if the items may be. */
static inline tombola_tokens *tb_phrase_at(const tb_setting *which, const void *items,
                                           size_t index) {
  return (tombola_tokens *)((const char *)items + index * tb_list_item_size(which));
}

#endif
