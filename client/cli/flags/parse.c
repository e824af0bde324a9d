/* Reads a command line. getopt_long would not do: it takes the start of a name for the name, so
 * that load's --length, given to another command, would set --length-penalty. */
#include <stdio.h>
#include <string.h>

#include "client/cli/flags/flags.h"
#include "core/settings/check.h"

static const char *operand_of(const tb_command *command) {
  return command->draw ? "logits file" : command->operand;
}

static tb_exit take_path(const tb_command *command, tb_arguments *arguments, const char *path) {
  const char *operand = operand_of(command);
  if (!operand) return TB_MISUSED("unexpected argument '%s'", path);
  if (arguments->path)
    return TB_MISUSED("one %s is expected, not both '%s' and '%s'", operand, arguments->path, path);
  arguments->path = path;
  return TB_EXIT_OK;
}

static tb_exit refuse_flag(const tb_command *command, const tb_flag *flags, const char *word) {
  const int length = (int)strcspn(word, "=");
  char name[64];
  (void)snprintf(name, sizeof name, "%.*s", length, word);
  const char *setting = tb_setting_meant_by(name + strspn(name, "-"));
  const tb_flag *meant = NULL;
  size_t matches = 0;
  for (const tb_flag *flag = flags; word[1] == '-' && flag->help; flag++)
    if (!strncmp(flag->name, word + 2, (size_t)length - 2) && !matches++) meant = flag;
  for (const tb_flag *flag = flags; setting && flag->help; flag++) {
    const char *own = tb_setting_meant_by(flag->name);
    if (own && !strcmp(own, setting))
      return TB_MISUSED("unknown flag '%s'; did you mean --%s?", name, flag->name);
  }
  if (matches != 1)
    return TB_MISUSED("unknown flag '%.*s'; see 'tombola %s --help'", length, word, command->name);
  return TB_MISUSED("unknown flag '%.*s'; if you mean --%s, write it in full", length, word,
                    meant->name);
}

/* Finds the flag that a word such as "--top-p=0.9" or "-o" names, and any value within the word. */
static tb_flag *find_flag(const tb_arguments *arguments, const char *word, const char **value) {
  if (word[1] != '-') {
    *value = word[2] ? word + 2 : NULL;
    if (word[1] == 'h') return tb_flag_named(arguments, "help");
    return word[1] == 'o' ? tb_flag_named(arguments, "output") : NULL;
  }
  const int length = (int)strcspn(word + 2, "=");
  *value = word[2 + length] ? word + 3 + length : NULL;
  char name[sizeof arguments->flags->name + 1]; /* so a name that is cut short matches none */
  (void)snprintf(name, sizeof name, "%.*s", length, word + 2);
  return tb_flag_named(arguments, name);
}

/* Takes the flag at argv[*at], and moves on to its value if that is the next argument. */
static tb_exit take_flag(const tb_command *command, tb_arguments *arguments, char **argv, int *at) {
  const char *value, *next = argv[*at + 1];
  tb_flag *flag = find_flag(arguments, argv[*at], &value);
  if (!flag) return refuse_flag(command, arguments->flags, argv[*at]);
  if (value && !flag->syntax) return TB_MISUSED("--%s takes no value", flag->name);
  const bool is_truth = next && (!strcmp(next, "true") || !strcmp(next, "false"));
  if (!value && tb_flag_is_boolean(flag) && !is_truth) value = "true";
  if (!value && flag->syntax) {
    if (!next) return TB_MISUSED("%s needs a value: %s", argv[*at], flag->syntax);
    value = argv[++*at];
  }
  flag->is_used = true;
  return flag->take(arguments, flag, value);
}

static tb_exit apply_settings(const tb_command *command, tb_arguments *arguments) {
  const unsigned unread = ~command->takes;
  TB_OR_EXIT(tb_refuse_settings(arguments, unread & TB_TAKES_DRAFTS, "is for 'tombola verify'"));
  TB_OR_EXIT(tb_refuse_settings(arguments, unread & TB_TAKES_SEARCH, "is for 'tombola beam'"));
  tombola_settings *settings = &arguments->settings;
  tombola_error error;
  for (const tb_flag *flag = arguments->flags; flag->help; flag++)
    if (flag->given && tombola_settings_set(settings, flag->setting->name, flag->given, &error))
      return TB_MISUSED("--%s: %s", flag->name, error.message);
  return tombola_settings_check(settings, &error) ? TB_MISUSED("%s", error.message) : TB_EXIT_OK;
}

static tb_exit check_combination(const tb_arguments *arguments) {
  const tombola_options *chosen = &arguments->options;
  if (arguments->spawn_server && chosen->address)
    return TB_MISUSED("give --server or --spawn-server, not both");
  if (chosen->transport && !chosen->address && !arguments->spawn_server)
    return TB_MISUSED("this --transport needs --server or --spawn-server");
  if (chosen->device && chosen->backend != TOMBOLA_BACKEND_CUDA &&
      chosen->transport != TOMBOLA_TRANSPORT_CUDA)
    return TB_MISUSED("--device needs --backend cuda or --transport cuda");
  for (const tb_flag *flag = arguments->flags; flag->help; flag++)
    if (flag->is_used && flag->need && !flag->need->is_met(arguments))
      return TB_MISUSED("--%s needs %s", flag->name, flag->need->text);
  return TB_EXIT_OK;
}

tb_exit tb_arguments_parse(const tb_command *command, int argc, char **argv,
                           tb_arguments *arguments) {
  *arguments = (tb_arguments){.flags = tb_flags_new(command),
                              .settings = tombola_default_settings(),
                              .options = TOMBOLA_OPTIONS_INIT};
  for (tb_flag *flag = arguments->flags; flag->help; flag++)
    if (flag->fallback) TB_OR_EXIT(flag->take(arguments, flag, flag->fallback));
  int at = 1;
  for (; at < argc && strcmp(argv[at], "--") != 0; at++) {
    const bool is_flag = argv[at][0] == '-' && argv[at][1];
    TB_OR_EXIT(is_flag ? take_flag(command, arguments, argv, &at)
                       : take_path(command, arguments, argv[at]));
    if (arguments->help) return TB_EXIT_OK;
  }
  while (++at < argc) TB_OR_EXIT(take_path(command, arguments, argv[at]));
  if (!arguments->path && operand_of(command) && !command->invent_logits)
    return TB_MISUSED("no %s given; see 'tombola %s --help'", operand_of(command), command->name);
  TB_OR_EXIT(apply_settings(command, arguments));
  return check_combination(arguments);
}

void tb_arguments_free(tb_arguments *arguments) {
  tombola_settings_free(&arguments->settings);
  for (const tb_flag *flag = arguments->flags; flag->help; flag++) {
    void *field = tb_flag_field(arguments, flag);
    if (flag->take == tb_take_texts) tb_free((void *)((tb_texts *)field)->items);
    if (flag->take == tb_take_numbers) tb_free(((tb_numbers *)field)->items);
    free(flag->given);
  }
  free(arguments->flags);
}
