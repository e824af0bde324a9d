#include "core/base/words.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

const char *tb_read_digits(const char *text, uint64_t *number) {
  char *end;
  errno = 0;
  *number = strtoull(text, &end, 10);
  return *text >= '0' && *text <= '9' && !errno ? end : NULL;
}

bool tb_read_count(const char *text, uint64_t lowest, uint64_t highest, uint64_t *count) {
  const char *rest = tb_read_digits(text, count);
  return rest && !*rest && *count >= lowest && *count <= highest;
}

bool tb_read_seconds(const char *text, double highest, double *seconds) {
  char *end;
  *seconds = strtod(text, &end);
  return end != text && !*end && *seconds >= 0 && *seconds <= highest;
}

bool tb_read_choice(const char *text, const char *names, unsigned *choice) {
  for (*choice = 0; *names; ++*choice) {
    const size_t length = strcspn(names, "|");
    if (length == strlen(text) && !strncmp(names, text, length)) return true;
    names += length + (names[length] == '|');
  }
  return false;
}
