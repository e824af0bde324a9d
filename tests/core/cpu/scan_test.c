/* The pass over a row, for each type of logit: every 16-bit pattern, and every place in a tile. */
#include <float.h>

#include "core/draw/lanes_scalar.h"
#include "tests/support/halves.h"
#include "tests/support/testing.h"

/* The widest tile, a whole group and a partial one. */
enum { COLUMNS = 1024 + 64 + 21 };

static const tombola_dtype dtypes[] = {TOMBOLA_F32, TOMBOLA_F16, TOMBOLA_BF16};

typedef struct row {
  tombola_dtype dtype;
  float logits[COLUMNS];
  uint16_t halves[COLUMNS];
  tb_test_case test_case;
} row;

static void put(row *into, uint32_t column, float value) {
  into->logits[column] = value;
  into->halves[column] = tb_half_bits(into->dtype, value);
}

static row *greedy_row(const tb_fixture *fixture, tombola_dtype dtype, float filler) {
  row *made = TB_NEW(fixture->arena, row, 1);
  made->dtype = dtype;
  for (uint32_t column = 0; column < COLUMNS; column++) put(made, column, filler);
  made->test_case = tb_case_of(made->logits, COLUMNS);
  if (dtype != TOMBOLA_F32)
    made->test_case.dense = (tombola_logits){made->halves, dtype, 1, 0, TOMBOLA_HOST};
  made->test_case.settings.temperature = 0;
  return made;
}

static tb_answer answer_to(const tb_fixture *fixture, const row *given) {
  tb_test_arena arena = {0};
  const tb_answer answer = tb_run_case(fixture->handle, &given->test_case, &arena);
  tb_test_arena_free(&arena);
  return answer;
}

/* Beside one logit of 0, at a temperature that makes their gap about 1, a score shows every bit. */
static void check_values(const tb_fixture *fixture, tombola_dtype dtype, uint32_t first,
                         uint32_t count) {
  uint16_t *halves = TB_NEW(fixture->arena, uint16_t, count + 1);
  float *logits = TB_NEW(fixture->arena, float, count + 1);
  for (uint32_t i = 0; i < count; i++) {
    halves[i] = (uint16_t)(first + i);
    logits[i] = tb_half_value(dtype, halves[i]);
  }
  tb_test_case test_case = tb_case_of(logits, count + 1);
  test_case.dense = (tombola_logits){halves, dtype, 1, 0, TOMBOLA_HOST};
  test_case.kind = TOMBOLA_SCORE_ALL;
  test_case.settings.logprobs_mode = TOMBOLA_LOGPROBS_PROCESSED;
  test_case.settings.temperature = fabsf(logits[count - 1]);
  tb_assert_ok(tb_checked_answer(fixture, &test_case).status);
}

static void every_finite_half_is_read_as_its_value(const tb_fixture *fixture) {
  for (uint32_t sign = 0; sign <= 0x8000; sign += 0x8000) {
    for (uint32_t first = 0; first < 0x7c00; first += 1024)
      check_values(fixture, TOMBOLA_F16, sign + first, 1024);
    for (uint32_t first = 0; first < 0x7f80; first += 128)
      check_values(fixture, TOMBOLA_BF16, sign + first, 128);
  }
}

/* Its rival, in an earlier group, is the pattern next to it. */
static void check_pattern(const tb_fixture *fixture, row *given, uint16_t bits) {
  const uint32_t column = 64 + bits % (COLUMNS - 64), rival_column = bits % 61U;
  const uint16_t rival_bits = bits ^ 1U;
  const float value = tb_half_value(given->dtype, bits);
  float rival = tb_half_value(given->dtype, rival_bits);
  if (!isfinite(rival)) rival = -1;
  put(given, rival_column, rival);
  given->halves[column] = bits;
  const tb_answer answer = answer_to(fixture, given);
  assert_int_equal(answer.status, value < INFINITY ? TOMBOLA_OK : TOMBOLA_BAD_LOGITS);
  if (!answer.status) assert_int_equal(answer.token, value > rival ? column : rival_column);
  put(given, column, -INFINITY);
  put(given, rival_column, -INFINITY);
}

static void every_half_is_ranked_or_refused(const tb_fixture *fixture) {
  for (size_t type = 1; type < TB_COUNT(dtypes); type++) {
    row *given = greedy_row(fixture, dtypes[type], -INFINITY);
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++)
      check_pattern(fixture, given, (uint16_t)bits);
  }
}

static void check_each_column(const tb_fixture *fixture, row *given, float filler) {
  const float unusable[] = {NAN, -NAN, INFINITY, lanes_from_bits(0x7f800001)};
  for (uint32_t column = 0; column < COLUMNS - 1; column++) {
    put(given, column, filler < 0 ? -1 : 8);
    assert_int_equal(answer_to(fixture, given).token, column);
    for (size_t i = 0; i < TB_COUNT(unusable); i++) {
      put(given, column, unusable[i]);
      assert_int_equal(answer_to(fixture, given).status, TOMBOLA_BAD_LOGITS);
    }
    put(given, column, filler);
  }
}

static void a_maximum_or_a_nan_is_found_in_any_column(const tb_fixture *fixture) {
  const float fillers[] = {0, 2, -2, -FLT_MAX, -INFINITY};
  for (size_t type = 0; type < TB_COUNT(dtypes); type++)
    for (size_t i = 0; i < TB_COUNT(fillers); i++)
      check_each_column(fixture, greedy_row(fixture, dtypes[type], fillers[i]), fillers[i]);
}

static void a_nan_in_any_column_is_harmless_only_where_it_is_forbidden(const tb_fixture *fixture) {
  for (size_t type = 0; type < TB_COUNT(dtypes); type++) {
    row *given = greedy_row(fixture, dtypes[type], -2);
    int32_t banned;
    given->test_case.settings.banned_tokens = (tombola_tokens){&banned, 1};
    for (uint32_t column = 0; column < COLUMNS - 1; column++) {
      put(given, column, column % 3 ? NAN : -NAN);
      banned = (int32_t)column;
      assert_int_equal(answer_to(fixture, given).token, column ? 0 : 1);
      banned++;
      assert_int_equal(answer_to(fixture, given).status, TOMBOLA_BAD_LOGITS);
      put(given, column, -2);
    }
  }
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(every_finite_half_is_read_as_its_value),
      TB_BACKEND_TEST(every_half_is_ranked_or_refused),
      TB_BACKEND_TEST(a_maximum_or_a_nan_is_found_in_any_column),
      TB_BACKEND_TEST(a_nan_in_any_column_is_harmless_only_where_it_is_forbidden),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
