#include "client/cli/flags/values.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "core/base/words.h"

tb_flag *tb_flag_named(const tb_arguments *arguments, const char *name) {
  for (tb_flag *flag = arguments->flags; flag->help; flag++)
    if (!strcmp(flag->name, name)) return flag;
  return NULL;
}

tb_exit tb_take_switch(tb_arguments *arguments, tb_flag *flag, const char *value) {
  (void)value;
  *(bool *)tb_flag_field(arguments, flag) = true;
  return TB_EXIT_OK;
}

tb_exit tb_take_text(tb_arguments *arguments, tb_flag *flag, const char *value) {
  if (!*value) return TB_MISUSED("--%s is empty; it takes %s", flag->name, flag->syntax);
  *(const char **)tb_flag_field(arguments, flag) = value;
  return TB_EXIT_OK;
}

tb_exit tb_take_only_text(tb_arguments *arguments, tb_flag *flag, const char *value) {
  if (*(const char **)tb_flag_field(arguments, flag))
    return TB_MISUSED("--%s is given twice; join the files into one", flag->name);
  return tb_take_text(arguments, flag, value);
}

tb_exit tb_take_texts(tb_arguments *arguments, tb_flag *flag, const char *value) {
  tb_texts *texts = tb_flag_field(arguments, flag);
  TB_PUSH(texts->items, texts->count, texts->capacity, value);
  return TB_EXIT_OK;
}

static tb_exit parse_integer(const tb_flag *flag, const char *text, int64_t *value) {
  const bool negative = *text == '-' && flag->lowest < 0;
  uint64_t size = 0;
  const bool is_number = tb_read_count(text + negative, 0, INT64_MAX, &size);
  *value = negative ? -(int64_t)size : (int64_t)size;
  if (is_number && *value >= flag->lowest && *value <= flag->highest) return TB_EXIT_OK;
  return TB_MISUSED("--%s: '%s' is not a whole number from %" PRId64 " to %" PRId64, flag->name,
                    text, flag->lowest, flag->highest);
}

tb_exit tb_take_count(tb_arguments *arguments, tb_flag *flag, const char *value) {
  return parse_integer(flag, value, tb_flag_field(arguments, flag));
}

tb_exit tb_take_integer(tb_arguments *arguments, tb_flag *flag, const char *value) {
  int64_t integer;
  TB_OR_EXIT(parse_integer(flag, value, &integer));
  *(int32_t *)tb_flag_field(arguments, flag) = (int32_t)integer;
  return TB_EXIT_OK;
}

tb_exit tb_take_seconds(tb_arguments *arguments, tb_flag *flag, const char *value) {
  double *seconds = tb_flag_field(arguments, flag);
  if (tb_read_seconds(value, (double)flag->highest, seconds) && (*seconds > 0 || !flag->lowest))
    return TB_EXIT_OK;
  return TB_MISUSED("--%s: '%s' is not a number of seconds %s 0 and up to %" PRId64, flag->name,
                    value, flag->lowest ? "above" : "from", flag->highest);
}

tb_exit tb_take_choice(tb_arguments *arguments, tb_flag *flag, const char *value) {
  if (tb_read_choice(value, flag->syntax, tb_flag_field(arguments, flag))) return TB_EXIT_OK;
  return TB_MISUSED("--%s: '%s' is not one of %s", flag->name, value, flag->syntax);
}

tb_exit tb_take_items(tb_arguments *arguments, tb_flag *flag, const char *value,
                      tb_taker *take_item) {
  static const char separators[] = ",[] \t\r\n";
  char *copy = tb_must(strdup(value)), *rest = NULL;
  tb_exit status = TB_EXIT_OK;
  for (const char *item = strtok_r(copy, separators, &rest); item && !status;
       item = strtok_r(NULL, separators, &rest))
    status = take_item(arguments, flag, item);
  free(copy);
  return status;
}

static tb_exit take_number(tb_arguments *arguments, tb_flag *flag, const char *item) {
  tb_numbers *list = tb_flag_field(arguments, flag);
  if (flag->longest && list->count == flag->longest)
    return TB_MISUSED("--%s takes at most %u values", flag->name, flag->longest);
  int64_t number;
  TB_OR_EXIT(parse_integer(flag, item, &number));
  TB_PUSH(list->items, list->count, list->capacity, (int32_t)number);
  return TB_EXIT_OK;
}

tb_exit tb_take_numbers(tb_arguments *arguments, tb_flag *flag, const char *value) {
  tb_numbers *list = tb_flag_field(arguments, flag);
  list->is_given = true;
  if (flag->is_sweep) list->count = 0;
  TB_OR_EXIT(tb_take_items(arguments, flag, value, take_number));
  if (list->count || !flag->is_sweep) return TB_EXIT_OK;
  return TB_MISUSED("--%s is empty; it takes %s", flag->name, flag->syntax);
}

/* A list that is given again grows, since dropping a ban would go unseen. Other values replace. */
tb_exit tb_take_setting(tb_arguments *arguments, tb_flag *flag, const char *value) {
  (void)arguments;
  const bool grows = strstr(flag->syntax, "...") && flag->given && *flag->given;
  const char *separator = strchr(flag->syntax, ';') ? ";" : ",";
  if (!grows || !*value) separator = "";
  char *text = NULL;
  if (asprintf(&text, "%s%s%s", grows ? flag->given : "", separator, value) < 0) text = NULL;
  free(flag->given);
  flag->given = tb_must(text);
  return TB_EXIT_OK;
}
