/* Sets settings by name, from text. */
#include <ctype.h>
#include <errno.h>
#include <fenv.h>
#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>

#include "core/base/error.h"
#include "core/base/float_mode.h"
#include "core/settings/chain.h"
#include "core/settings/check.h"
#include "core/settings/storage.h"

typedef struct reader {
  const char *at;
  locale_t locale;
} reader;

static void skip_spaces(reader *in) {
  while (isspace_l((unsigned char)*in->at, in->locale)) in->at++;
}

static bool at_end(reader *in) {
  skip_spaces(in);
  return !*in->at;
}

static bool accept(reader *in, char separator) {
  skip_spaces(in);
  if (*in->at != separator) return false;
  in->at++;
  return true;
}

static bool advance(reader *in, const char *end) {
  const bool moved = end != in->at;
  in->at = end;
  return moved;
}

static bool read_integer(reader *in, int32_t *value) {
  char *end;
  const long long wide = strtoll(in->at, &end, 10);
  *value = (int32_t)wide;
  return advance(in, end) && wide == *value;
}

/* What is too small for a double stays above 0: a temperature of 0 would mean something else. */
static bool read_number(reader *in, double *value) {
  char *end;
  errno = 0;
  *value = strtod_l(in->at, &end, in->locale);
  if (errno == ERANGE && *value == 0) *value = copysign(DBL_TRUE_MIN, *value);
  return advance(in, end);
}

/* -1 is no seed, as in vLLM and llama.cpp. */
static bool read_seed(reader *in, tombola_settings *settings) {
  char *end;
  settings->seed = TOMBOLA_RANDOM_SEED;
  settings->seed_is_literal = false;
  if (accept(in, '-')) return *in->at == '1' && accept(in, '1');
  errno = 0;
  settings->seed = strtoull(in->at, &end, 10);
  settings->seed_is_literal = settings->seed == TOMBOLA_RANDOM_SEED;
  return advance(in, end) && !errno;
}

/* Reads one of the words of "a|b|c", as its number. */
static bool read_choice(reader *in, const char *words, int32_t *value) {
  skip_spaces(in);
  for (*value = 0; *words; ++*value) {
    const size_t length = strcspn(words, "|");
    if (!strncasecmp_l(in->at, words, length, in->locale)) return advance(in, in->at + length);
    words += length + (words[length] == '|');
  }
  return false;
}

static bool read_scalar(reader *in, const tb_setting *which, tombola_settings *settings) {
  void *field = (char *)settings + which->offset;
  int32_t choice = 0;
  switch (which->type) {
    case TB_SETTING_NUMBER:
      return read_number(in, field);
    case TB_SETTING_INTEGER:
      return read_integer(in, field);
    case TB_SETTING_CHOICE:
      return read_choice(in, which->info.syntax, field);
    case TB_SETTING_FLAG:
      if (!read_choice(in, "false|true|0|1", &choice)) return false;
      *(bool *)field = choice % 2;
      return true;
    default:
      return read_seed(in, settings);
  }
}

/* Reads ":BIAS". */
static bool read_bias(reader *in, float *bias) {
  double value;
  if (!accept(in, ':') || !read_number(in, &value)) return false;
  *bias = (float)value;
  return true;
}

static bool read_phrase(reader *in, tombola_tokens *phrase, int32_t **ids) {
  *phrase = (tombola_tokens){*ids, 0};
  do {
    if (!read_integer(in, (*ids)++)) return false;
    phrase->count++;
  } while (accept(in, ','));
  return true;
}

static bool read_item(reader *in, const tb_setting *which, void *item, int32_t **ids) {
  tombola_range *range = item;
  switch (which->type) {
    case TB_SETTING_TOKENS:
      return read_integer(in, item);
    case TB_SETTING_STAGES:
      return read_choice(in, TB_STAGE_WORDS, item);
    case TB_SETTING_RANGES:
      return read_integer(in, &range->begin) && accept(in, ':') && read_integer(in, &range->end);
    case TB_SETTING_BIASES:
      return read_integer(in, item) && read_bias(in, &((tombola_bias *)item)->bias);
    case TB_SETTING_SEQUENCE_BIASES:
      return read_phrase(in, item, ids) && read_bias(in, &((tombola_sequence_bias *)item)->bias);
    default:
      return read_phrase(in, item, ids);
  }
}

/* `items` has room for `room` items and as many ids after them. */
static bool read_list(reader *in, const tb_setting *which, char *items, size_t room,
                      tombola_settings *settings) {
  const size_t item_size = tb_list_item_size(which);
  int32_t *ids = (int32_t *)(items + room * item_size);
  size_t count = 0;
  if (!at_end(in)) {
    do {
      if (!read_item(in, which, items + count++ * item_size, &ids)) return false;
    } while (accept(in, tb_has_phrases(which) ? ';' : ','));
  }
  tb_set_list(settings, which, (tb_list){items, count});
  return true;
}

/* What the syntax alone does not say. */
static const char *hint_for(const tb_setting *which) {
#define LISTED(constant, name, ...) " " #name
  if (which->type == TB_SETTING_STAGES) return "; the stages are" TB_STAGES(LISTED);
  return which->type == TB_SETTING_SEED ? " from 0 to 2^64 - 1, or -1 for none" : "";
}

__attribute__((noinline)) static tombola_status set(tombola_settings *settings,
                                                    const tb_setting *which, reader in,
                                                    tombola_error *error) {
  const char *text = in.at;
  const size_t room = strlen(text) / 2 + 1; /* an item takes a digit and a separator */
  tb_stored_list *list = NULL;
  if (tb_is_list(which)) {
    list = malloc(sizeof *list + room * (tb_list_item_size(which) + sizeof(int32_t)));
    if (!list) return TB_NO_MEMORY(error);
  }
  tombola_settings changed = *settings;
  const bool read = list ? read_list(&in, which, (char *)list->items, room, &changed)
                         : read_scalar(&in, which, &changed);
  uint32_t id_limit = 0;
  const tombola_status status =
      read && at_end(&in)
          ? tb_setting_check(&changed, which, TOMBOLA_MAX_VOCAB_SIZE, &id_limit, error)
          : TB_INVALID(error, "%s: cannot read '%.80s' as %s%s", which->info.name, text,
                       which->info.syntax, hint_for(which));
  if (status) {
    free(list);
    return status;
  }
  if (list) tb_store_list(&changed, which, list);
  *settings = changed;
  return TOMBOLA_OK;
}

tombola_status tombola_settings_set(tombola_settings *settings, const char *name, const char *value,
                                    tombola_error *error) {
  if (!settings || !name || !value) return TB_INVALID(error, "settings, name or value is NULL");
  TB_TRY(tb_settings_check_readable(settings, error));
  const tb_setting *which = tb_find_setting(name, error);
  if (!which) return TOMBOLA_INVALID_ARGUMENT;

  const reader in = {value, newlocale(LC_ALL_MASK, "C", (locale_t)0)};
  if (!in.locale) return TB_NO_MEMORY(error);
  const tb_float_mode mode = tb_float_mode_enter();
  /* On x86, strtod takes its rounding mode from the x87 unit, which tb_float_mode_enter leaves
   * alone. */
  const int rounding = fegetround();
  fesetround(FE_TONEAREST);
  const tombola_status status = set(settings, which, in, error);
  fesetround(rounding);
  tb_float_mode_leave(&mode);
  freelocale(in.locale);
  return status;
}
