/* The portable build's lane operations, against what each means for one value. */
#include "core/cpu/lanes/lanes.h"

#include "tests/support/halves.h"
#include "tests/support/testing.h"

enum { TRIALS = 20000 };

static lanes_u32 random_words(tb_random *random) {
  return (lanes_u32)(lanes_u64){tb_random_word(random), tb_random_word(random)};
}

static void assert_same(float actual, float expected) {
  if (isnan(actual) && isnan(expected)) return;
  if (actual != expected || !signbit(actual) != !signbit(expected))
    fail_msg("%a is not %a", actual, expected);
}

static void assert_fused(lanes_f32 a, lanes_f32 b, lanes_f32 c) {
  const lanes_f32 sum = lanes_fma(a, b, c);
  for (int i = 0; i < LANES; i++) assert_same(sum[i], fmaf(a[i], b[i], c[i]));
}

static void a_multiply_add_rounds_once_for_any_values(const tb_fixture *fixture) {
  static const float edges[] = {0, FLT_TRUE_MIN, FLT_MIN, 0.5F, 1, FLT_MAX, INFINITY, NAN};
  const size_t count = TB_COUNT(edges);
  for (size_t i = 0; i < count * count * count; i++) {
    assert_fused((lanes_f32){1, 1, -1, -1} * edges[i % count], lanes_of(edges[i / count % count]),
                 (lanes_f32){1, -1, 1, -1} * edges[i / count / count]);
  }
  for (int trial = 0; trial < TRIALS; trial++) {
    const lanes_f32 a = lanes_from_bits(random_words(fixture->random));
    const lanes_f32 b = lanes_from_bits(random_words(fixture->random));
    assert_fused(a, b, lanes_from_bits(random_words(fixture->random)));
    assert_fused(a, b, -(a * b));
  }
}

/* Each product is 1 - 2^-46, 1 + 2^-32 or 1 times half of the addend's last place, so a double
 * would round the sum to a tie. One lane holds it, among lanes that have no such trouble. */
static void a_multiply_add_rounds_once_beside_a_tie(const tb_fixture *fixture) {
  static const float factors[][2] = {
      {1 + 0x1p-23F, 1 - 0x1p-23F}, {641 * 0x1p-9F, 6700417 * 0x1p-23F}, {1, 1}};
  for (int trial = 0; trial < TRIALS; trial++) {
    const int last_place = tb_one_in(fixture->random, 4) ? -149 : trial % 253 - 149;
    const uint32_t least = last_place == -149 ? 0 : 1U << 23;
    const float addend =
        ldexpf((float)(least + tb_below(fixture->random, (1U << 24) - least)), last_place);
    const float *pair = factors[tb_below(fixture->random, TB_COUNT(factors))];
    const uint32_t lane = tb_below(fixture->random, LANES);
    lanes_f32 a = lanes_of(1), b = a, c = a;
    a[lane] = ldexpf(pair[0], last_place / 2) * TB_PICK(fixture->random, float, 1, -1);
    b[lane] = ldexpf(pair[1], last_place - last_place / 2 - 1);
    c[lane] = addend * TB_PICK(fixture->random, float, 1, -1);
    assert_fused(a, b, c);
  }
}

static void every_16_bit_float_loads_as_its_value(const tb_fixture *fixture) {
  (void)fixture;
  for (uint32_t first = 0; first <= UINT16_MAX; first += LANES) {
    uint16_t halves[LANES];
    for (uint32_t i = 0; i < LANES; i++) halves[i] = (uint16_t)(first + i);
    const lanes_f32 f16 = lanes_load_f16(halves), bf16 = lanes_load_bf16(halves);
    const lanes_f32 widened = lanes_widen_f16(lanes_count_from(first));
    for (int i = 0; i < LANES; i++) {
      assert_same(f16[i], tb_half_value(TOMBOLA_F16, halves[i]));
      assert_same(widened[i], f16[i]);
      assert_same(bf16[i], tb_half_value(TOMBOLA_BF16, halves[i]));
    }
  }
}

static void every_set_of_lanes_is_masked_packed_and_spread(const tb_fixture *fixture) {
  (void)fixture;
  const lanes_f32 values = {1, 2, 3, 4};
  for (uint32_t bits = 0; bits < 1 << LANES; bits++) {
    for (uint32_t part = 0; part < 64 / LANES; part++)
      assert_int_equal(lanes_mask_bits(lanes_mask_of((uint64_t)bits << part * LANES, part)), bits);
    const lanes_f32 nans = lanes_select(lanes_mask_of(bits, 0), lanes_of(NAN), values);
    assert_int_equal(lanes_mask_bits(lanes_either_nan(nans, lanes_of(INFINITY))), bits);
    assert_int_equal(lanes_mask_bits(lanes_either_nan(lanes_of(-INFINITY), nans)), bits);
    float packed[LANES] = {0};
    lanes_store_chosen(packed, lanes_to_bits(values), bits);
    const lanes_f32 spread = lanes_load_chosen(packed, bits, -values);
    for (int i = 0, place = 0; i < LANES; i++) {
      if (bits >> i & 1) assert_same(packed[place++], values[i]);
      assert_same(spread[i], bits >> i & 1 ? values[i] : -values[i]);
    }
  }
}

static void extremes_and_products_are_those_of_each_lane(const tb_fixture *fixture) {
  for (int trial = 0; trial < TRIALS / 10; trial++) {
    const lanes_u32 a = random_words(fixture->random), b = random_words(fixture->random);
    const lanes_f32 x = lanes_from_integer((lanes_i32)a), y = lanes_from_integer((lanes_i32)b);
    for (int i = 0; i < LANES; i++) {
      assert_same(lanes_max(x, y)[i], fmaxf(x[i], y[i]));
      assert_same(lanes_min(x, y)[i], fminf(x[i], y[i]));
    }
    assert_same(lanes_largest(x), fmaxf(fmaxf(x[0], x[1]), fmaxf(x[2], x[3])));
    assert_int_equal(lanes_multiply_low((lanes_u64)a, b[0])[1], (uint64_t)a[2] * b[0]);
    const lanes_i16 s = (lanes_i16)a, t = (lanes_i16)b;
    const lanes_u16 u = (lanes_u16)a, v = (lanes_u16)b;
    for (int i = 0; i < 2 * LANES; i++) {
      assert_true(lanes_max_i16(s, t)[i] == (s[i] > t[i] ? s : t)[i]);
      assert_true(lanes_min_i16(s, t)[i] == (s[i] < t[i] ? s : t)[i]);
      assert_true(lanes_max_u16(u, v)[i] == (u[i] > v[i] ? u : v)[i]);
      assert_true(lanes_min_u16(u, v)[i] == (u[i] < v[i] ? u : v)[i]);
    }
  }
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(a_multiply_add_rounds_once_for_any_values),
      TB_TEST(a_multiply_add_rounds_once_beside_a_tie),
      TB_TEST(every_16_bit_float_loads_as_its_value),
      TB_TEST(every_set_of_lanes_is_masked_packed_and_spread),
      TB_TEST(extremes_and_products_are_those_of_each_lane),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
