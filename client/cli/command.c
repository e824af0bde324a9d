#include "client/cli/command.h"

#include <stdarg.h>

#include "client/cli/text/utf8.h"

void tb_note(const char *format, ...) {
  char line[2048];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  fflush(stdout); /* keeps the order where both streams go to one place */
  fputs("tombola: ", stderr);
  tb_text_write(tb_span_of(line), TB_TEXT_PROSE, stderr);
  fputc('\n', stderr);
}

tb_exit tb_exit_for(tombola_status status, const tombola_error *error) {
  if (status == TOMBOLA_INVALID_ARGUMENT) return TB_MISUSED("%s", error->message);
  return status ? TB_FAILED("%s", error->message) : TB_EXIT_OK;
}

void *tb_must(void *allocated) {
  if (!allocated) exit(TB_FAILED("out of memory"));
  return allocated;
}
