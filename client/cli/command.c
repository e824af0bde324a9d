#include "client/cli/command.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/text/utf8.h"

void tb_note(const char *format, ...) {
  char line[2048];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  fflush(stdout); /* keeps the order where both streams go to one place */
  fputs("tombola: ", stderr);
  tb_text_write((tb_span){line, strlen(line)}, TB_TEXT_PROSE, stderr);
  fputc('\n', stderr);
}

void *tb_must(void *allocated) {
  if (!allocated) exit(TB_FAILED("out of memory"));
  return allocated;
}
