/* A command's --help. */
#include <stdio.h>
#include <string.h>

#include "client/cli/flags/flags.h"

enum { HELP_INDENT = 30, HELP_WIDTH = 100 };

/* Goes on from `column`, wraps within the column of descriptions, and returns where it ends. */
static int print_words(const char *text, int column) {
  while (*text) {
    const int length = (int)strcspn(text, " ");
    if (column + 1 + length > HELP_WIDTH) column = printf("\n%*s", HELP_INDENT, "") - 1;
    column += printf(" %.*s", length, text);
    text += length;
    text += strspn(text, " ");
  }
  return column;
}

static void print_flag(const tb_flag *flag) {
  int column = printf(tb_flag_is_boolean(flag) ? "  --%s [%s]" : "  --%s %s", flag->name,
                      flag->syntax ? flag->syntax : "");
  if (column >= HELP_INDENT) column = printf("\n") - 1;
  printf("%*s", HELP_INDENT - column, "");
  column = print_words(flag->help, HELP_INDENT);
  const char *fallback = flag->setting ? flag->setting->default_text : flag->fallback;
  if (fallback) {
    char text[64];
    (void)snprintf(text, sizeof text, "(default %s)", fallback);
    print_words(text, column);
  }
  putchar('\n');
}

void tb_print_help(const tb_command *command, const tb_flag *flags) {
  printf("Usage: tombola %s ", command->name);
  const char *operand = command->draw ? "FILE" : command->operand;
  if (operand) printf(command->invent_logits ? "[%s] " : "%s ", operand);
  printf("[FLAGS]\n\n%s\n", command->description);
  if (command->draw)
    puts(
        "FILE is a .npy or .safetensors file of logits, [vocab] or [rows, vocab]; - is standard "
        "input.");
  puts("\nFlags:");
  for (const tb_flag *flag = flags; flag->help; flag++) {
    if (flag->setting == tombola_setting_at(0)) puts("\nSettings, in the order that they apply:");
    print_flag(flag);
  }
}
