/* The draw's own arithmetic against the C library's, to the bounds that its comments give. */
#include "core/draw/lanes_scalar.h"
/* After the lanes that it is written over. */
#include "core/draw/arithmetic.h"
#include "tests/support/testing.h"

#define assert_relative(actual, expected, bound) \
  tb_assert_near(actual, expected, (bound) * fabs(tb_expected))

static float random_finite(tb_random *random) {
  const float value = lanes_from_bits((uint32_t)tb_random_word(random));
  return isfinite(value) ? value : FLT_MAX;
}

static void the_f32_logarithm_is_within_3e_7(const tb_fixture *fixture) {
  (void)fixture;
  for (uint32_t bits = lanes_to_bits(FLT_MIN); bits <= lanes_to_bits(FLT_MAX);) {
    const float value = lanes_from_bits(bits);
    float exponent;
    const float mantissa = tb_split(value, &exponent);
    assert_true(mantissa >= 0.707F && mantissa <= 1.4143F);
    assert_true(ldexpf(mantissa, (int)exponent) == value);
    assert_relative(tb_log_of_parts(exponent, mantissa - 1), log((double)value), 3e-7);
    bits += value > 0.5F && value < 2 ? 13 : 4099;
  }
}

static void the_f64_logarithm_is_within_a_few_ulp(const tb_fixture *fixture) {
  assert_true(tb_log(1) == 0);
  assert_relative(tb_log(DBL_TRUE_MIN), log(DBL_TRUE_MIN), 3 * DBL_EPSILON);
  assert_relative(tb_log(DBL_MAX), log(DBL_MAX), 3 * DBL_EPSILON);
  for (int i = 0; i < 200000; i++) {
    const int exponent = i % 2 ? i % 4 / 2 : (int)tb_below(fixture->random, 2000) - 1000;
    const double value = ldexp(0.5 + tb_uniform(fixture->random) / 2, exponent);
    assert_relative(tb_log(value), (double)logl(value), 3 * DBL_EPSILON);
  }
}

/* The uniform is an f32, so towards 1 its rounding counts for more than the logarithm's error. */
static void check_exponential(uint32_t word) {
  const double uniform = fmin((float)((word + 0.5) * 0x1p-32), 1 - 0x1p-24);
  assert_relative(tb_exponential(word), -log1p(-uniform), 3e-7);
}

static void an_exponential_keeps_all_32_bits_near_zero(const tb_fixture *fixture) {
  (void)fixture;
  for (uint32_t word = 0; word < 200000; word++) check_exponential(word);
  for (uint64_t word = 0; word <= UINT32_MAX; word += 4999) check_exponential((uint32_t)word);
  for (uint32_t word = 0; word < 2000; word++) check_exponential(~word);
}

static void words_of_all_zeros_and_all_ones_give_finite_noise(const tb_fixture *fixture) {
  (void)fixture;
  assert_true(tb_exponential(0) == 0x1p-33F);
  assert_true(tb_exponential(UINT32_MAX) > 16.6F && tb_exponential(UINT32_MAX) < 16.7F);
  assert_relative(tb_log_noise(0, UINT32_MAX, true), -39 * log(2), 1e-6);
  assert_relative(tb_log_noise(0, 0, false), log(0x1p-39 + 0x1p-33), 1e-6);
  assert_relative(tb_log_noise(UINT32_MAX, 0, true), log(24 * log(2) / 64), 1e-6);
  assert_relative(tb_log_noise(UINT32_MAX, UINT32_MAX, false), log(24 * log(2) * 65 / 64), 1e-6);
}

static void the_power_of_two_is_within_3e_7(const tb_fixture *fixture) {
  (void)fixture;
  const tb_scale base_two = {1, 0, 1};
  for (uint32_t bits = lanes_to_bits(-0x1p-20F); bits < lanes_to_bits(-64); bits += 211) {
    const float power = lanes_from_bits(bits);
    assert_relative(tb_weight(power, &base_two), TB_UNIT_MASS * exp2((double)power), 3e-7);
  }
}

/* Rounding x - max and the rate costs 2^-23 of the exponent; a mass is then rounded anyway. */
static void check_weight(float logit, float max, float temperature) {
  const tb_scale scale = tb_scale_of(max, temperature);
  const double exponent = fmax(((double)logit - max) / temperature, -1000);
  const double exact = TB_UNIT_MASS * exp(exponent);
  tb_assert_near(tb_weight(logit, &scale), exact, exact * (3e-7 - exponent * 0x1p-23) + 1e-6);
}

static void weights_hold_at_any_temperature_and_maximum(const tb_fixture *fixture) {
  tb_random *random = fixture->random;
  for (int i = 0; i < 200000; i++) {
    const float temperature = fmaxf(fabsf(random_finite(random)), FLT_TRUE_MIN);
    const float max = i % 4 ? random_finite(random) : TB_PICK(random, float, 0, FLT_MAX, -FLT_MAX);
    const tb_scale scale = tb_scale_of(max, temperature);
    assert_true(tb_weight(max, &scale) == TB_UNIT_MASS);
    assert_true(tb_weight(-INFINITY, &scale) < 0.5F);
    check_weight((float)fmax(max - 40 * tb_uniform(random) * temperature, -FLT_MAX), max,
                 temperature);
    check_weight(fmaxf(nextafterf(max, -INFINITY), -FLT_MAX), max, temperature);
    check_weight(-FLT_MAX, max, temperature);
  }
}

static void rounding_up_gives_the_least_f32_that_is_not_below(const tb_fixture *fixture) {
  assert_true(tb_next_up(-0.0F) == FLT_TRUE_MIN && tb_next_up(-FLT_TRUE_MIN) == 0);
  assert_true(tb_round_up(-INFINITY) == -FLT_MAX && tb_round_up(DBL_TRUE_MIN) == FLT_TRUE_MIN);
  for (int i = 0; i < 100000; i++) {
    const float value = random_finite(fixture->random), next = nextafterf(value, INFINITY);
    assert_true(tb_next_up(value) == next && tb_round_up(value) == value);
    if (value == FLT_MAX) continue;
    assert_true(tb_round_up(nextafter((double)value, INFINITY)) == next);
    assert_true(tb_round_up(nextafter((double)next, -INFINITY)) == next);
  }
}

static void the_nucleus_holds_some_mass_and_never_more_than_all(const tb_fixture *fixture) {
  (void)fixture;
  assert_int_equal(tb_nucleus_mass(1ULL << 42, 0.5), 1ULL << 41);
  assert_int_equal(tb_nucleus_mass(7, 0.5), 4);
  assert_int_equal(tb_nucleus_mass(1ULL << 40, DBL_TRUE_MIN), 1);
  assert_int_equal(tb_nucleus_mass((1ULL << 62) - 1, 1), (1ULL << 62) - 1);
}

static bool wins(float logit, float log_noise, uint32_t index, const tb_candidate *other,
                 float temperature) {
  const tb_candidate candidate = {tb_score_of(logit, temperature, log_noise), logit, index};
  assert_true(tb_beats(&candidate, other) != tb_beats(other, &candidate));
  return tb_beats(&candidate, other);
}

static void scores_are_compared_with_nothing_rounded_away(const tb_fixture *fixture) {
  (void)fixture;
  const tb_candidate huge_logit = {tb_score_of(FLT_MAX, FLT_TRUE_MIN, 1), FLT_MAX, 1};
  assert_true(wins(FLT_MAX, nextafterf(1, 0), 2, &huge_logit, FLT_TRUE_MIN));
  assert_false(wins(FLT_MAX, nextafterf(1, 2), 0, &huge_logit, FLT_TRUE_MIN));
  const tb_score hot = tb_score_of(FLT_TRUE_MIN, FLT_MAX, -3);
  assert_true(hot.high == 3.0 * FLT_MAX && hot.low == FLT_TRUE_MIN);
}

static void a_tied_score_goes_to_the_higher_logit_and_then_the_lower_id(const tb_fixture *fixture) {
  (void)fixture;
  const tb_candidate other = {tb_score_of(0, 1, -1), 0, 5};
  assert_true(wins(1, 0, 9, &other, 1));
  assert_false(wins(-1, -2, 0, &other, 1));
  assert_true(wins(-0.0F, -1, 4, &other, 1));
  assert_false(wins(0, -1, 6, &other, 1));
}

static void a_logprob_is_minus_infinity_only_for_probability_0_and_never_minus_0(
    const tb_fixture *fixture) {
  (void)fixture;
  const tb_normalizer cold = tb_normalizer_of(FLT_MAX, FLT_TRUE_MIN, (uint64_t)TB_UNIT_MASS);
  assert_int_equal(lanes_to_bits(tb_logprob(FLT_MAX, &cold)), 0);
  assert_true(tb_logprob(0, &cold) == -FLT_MAX);
  assert_true(tb_logprob(-INFINITY, &cold) == -INFINITY);
  const tb_normalizer hot = tb_normalizer_of(0, FLT_MAX, (uint64_t)TB_UNIT_MASS);
  assert_int_equal(lanes_to_bits(tb_logprob(-FLT_TRUE_MIN, &hot)), 0);
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(the_f32_logarithm_is_within_3e_7),
      TB_TEST(the_f64_logarithm_is_within_a_few_ulp),
      TB_TEST(an_exponential_keeps_all_32_bits_near_zero),
      TB_TEST(words_of_all_zeros_and_all_ones_give_finite_noise),
      TB_TEST(the_power_of_two_is_within_3e_7),
      TB_TEST(weights_hold_at_any_temperature_and_maximum),
      TB_TEST(rounding_up_gives_the_least_f32_that_is_not_below),
      TB_TEST(the_nucleus_holds_some_mass_and_never_more_than_all),
      TB_TEST(scores_are_compared_with_nothing_rounded_away),
      TB_TEST(a_tied_score_goes_to_the_higher_logit_and_then_the_lower_id),
      TB_TEST(a_logprob_is_minus_infinity_only_for_probability_0_and_never_minus_0),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
