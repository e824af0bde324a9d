#include "client/cli/commands/load/latencies.h"

#include "tests/support/testing.h"

static void percentiles_are_right_to_one_part_in_1024_at_any_scale(const tb_fixture *fixture) {
  static const int ranks[] = {1, 500, 900, 990, 999};
  for (int64_t unit_ns = 1; unit_ns < INT64_C(1) << 42; unit_ns *= 7) {
    tb_latencies *times = TB_NEW(fixture->arena, tb_latencies, 1);
    for (int64_t i = 1000; i > 0; i--) tb_latencies_add(times, i * unit_ns, 1);
    const double unit_us = (double)unit_ns / 1000;
    for (size_t i = 0; i < TB_COUNT(ranks); i++) {
      const double excess = tb_percentile_us(times, ranks[i] / 10.0) / (ranks[i] * unit_us) - 1;
      tb_assert_near(excess, 0.5 / 1024, 0.501 / 1024);
    }
    tb_assert_near(tb_percentile_us(times, 100), (double)unit_ns, 0);
    tb_assert_near(tb_mean_us(times) / unit_us, 500.5, 1e-9);
  }
}

static void no_waits_give_zero_and_extreme_ones_are_clamped(const tb_fixture *fixture) {
  tb_latencies *times = TB_NEW(fixture->arena, tb_latencies, 1);
  tb_latencies_add(times, 5000, 0);
  tb_assert_near(tb_percentile_us(times, 99) + tb_mean_us(times), 0, 0);
  tb_latencies_add(times, -5, 99);
  tb_latencies_add(times, INT64_MAX, 1);
  tb_assert_near(tb_percentile_us(times, 99), 0.001, 1e-6);
  tb_assert_near(tb_percentile_us(times, 100) * 1000, 0x1p52, 0x1p42);
}

int main(void) {
  const tb_test tests[] = {TB_TEST(percentiles_are_right_to_one_part_in_1024_at_any_scale),
                           TB_TEST(no_waits_give_zero_and_extreme_ones_are_clamped)};
  return tb_run_tests(tests, TB_COUNT(tests));
}
