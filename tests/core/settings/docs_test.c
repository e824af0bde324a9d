#include <stdio.h>

#include "tests/support/testing.h"

/* Reads a line "| `name` | default | ...". */
static bool read_row(const char *line, char name[64], char value[64]) {
  return sscanf(line, "| `%63[a-z_]` | %63[^ |]", name, value) == 2;
}

static void the_manual_lists_exactly_the_settings_with_their_defaults(const tb_fixture *fixture) {
  FILE *page = fopen("docs/settings.md", "r");
  if (!page) fail_msg("%s", "cannot open docs/settings.md");
  size_t count = 0, rows = 0;
  while (tombola_setting_at(count)) count++;
  bool *listed = TB_NEW(fixture->arena, bool, count);
  for (char line[2048], name[64], value[64]; fgets(line, sizeof line, page);) {
    if (!read_row(line, name, value)) continue;
    size_t index = 0;
    while (index < count && strcmp(tombola_setting_at(index)->name, name) != 0) index++;
    if (index == count || listed[index]) fail_msg("%s is no setting, or is listed twice", name);
    listed[index] = true;
    rows++;
    const char *expected = tombola_setting_at(index)->default_text;
    assert_string_equal(value, expected ? expected : "none");
  }
  assert_int_equal(fclose(page), 0);
  assert_int_equal(rows, count);
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(the_manual_lists_exactly_the_settings_with_their_defaults),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
