#include "core/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void tb_describe(tombola_error *error, const char *format, ...) {
  if (!error) return;
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(error->message, sizeof error->message, format, arguments);
  va_end(arguments);
}

tombola_status tb_locate(tombola_status status, tombola_error *error, const char *format, ...) {
  if (!status || !error) return status;
  const tombola_error cause = *error;
  char place[sizeof cause.message];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(place, sizeof place, format, arguments);
  va_end(arguments);
  return TB_FAIL(error, status, "%s: %s", place, cause.message);
}

const char *tb_end_of_path(const char *path) {
  enum { LONGEST_SHOWN = 120 };
  const size_t length = strlen(path);
  if (length <= LONGEST_SHOWN) return path;
  const char *end = path + length - LONGEST_SHOWN;
  while ((*end & 0xc0) == 0x80) end++; /* keeps a UTF-8 character whole */
  return end;
}
