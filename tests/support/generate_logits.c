#include "core/draw/lanes_scalar.h"
#include "core/draw/scalar.h"
#include "tests/support/generate.h"
#include "tests/support/halves.h"
#include "tests/support/reference.h"

float *tb_model_logits(tb_random *random, uint32_t vocab_size, tb_test_arena *arena) {
  float *logits = TB_NEW(arena, float, vocab_size);
  for (uint32_t token = 0; token < vocab_size; token++)
    logits[token] = (float)(2 * tb_bell(random));
  for (uint32_t peaks = tb_up_to(random, 64); peaks; peaks--) {
    const uint32_t token = tb_below(random, vocab_size);
    logits[token] = (float)(6 + 10 * tb_uniform(random));
  }
  return logits;
}

typedef enum shape {
  MODEL,
  BELL,
  RISING,
  FALLING,
  EQUAL,
  FEW_VALUES,
  PLATEAU,
  ONE_A_GROUP,
  NEAR_TIE,
  /* From here on, a shape's values do not follow the temperature. */
  SUBNORMAL,
  ZEROS,
  EXTREMES,
  NEIGHBOURS,
  ANY_BITS,
  SHAPES
} shape;

typedef struct sketch {
  shape shape;
  double spread;
  uint32_t levels, base_bits;
} sketch;

static double value_at(tb_random *random, const sketch *row, const tb_test_case *test_case,
                       uint32_t token) {
  const double along = (double)token / test_case->vocab_size;
  switch (row->shape) {
    case BELL:
      return row->spread * tb_bell(random);
    case RISING:
      return row->spread * along;
    case FALLING:
      return -row->spread * along;
    case FEW_VALUES:
      return -row->spread * tb_below(random, row->levels);
    case PLATEAU: /* a cut through the ties leaves whole groups of them on either side */
      return tb_one_in(random, 16 * row->levels) ? 8 * tb_uniform(random) : 0;
    case ONE_A_GROUP: /* a group's maximum says the least about its mass */
      return token % 64 == row->levels ? row->spread * tb_uniform(random) : -20 - tb_bell(random);
    case NEAR_TIE: /* every score is the same, but for rounding */
      return tb_reference_log_noise(test_case, (int32_t)token);
    case SUBNORMAL:
      return ((double)tb_below(random, (uint64_t)row->levels * 2) - row->levels) * FLT_TRUE_MIN;
    case ZEROS:
      return TB_PICK(random, double, 0.0, -0.0, 0.0, -0.0, -FLT_TRUE_MIN, -1);
    case EXTREMES:
      return TB_PICK(random, double, FLT_MAX, -FLT_MAX, -FLT_MAX, 0x1.fffffcp127, 1e38, -1e38, 0);
    case NEIGHBOURS:
      return lanes_from_bits(row->base_bits + tb_below(random, row->levels));
    case ANY_BITS:
      return lanes_from_bits((uint32_t)tb_random_word(random));
    default:
      return 0;
  }
}

static void knock_out(tb_random *random, float *logits, uint32_t vocab_size) {
  const uint32_t odds = 1 + tb_up_to(random, vocab_size),
                 run = TB_PICK(random, uint32_t, 1, 1, 64, 1500);
  const uint32_t spared = tb_below(random, vocab_size);
  bool stays = false;
  for (uint32_t token = 0; token < vocab_size; token++) {
    if (token % run == 0) stays = tb_one_in(random, odds);
    if (!stays && token != spared) logits[token] = -INFINITY;
  }
}

/* Breaks a near tie in favour of the token on which the kernels' bound of the noise is tightest.
 * Its exponential variate is small, and so close to its uniform one, and is next to a power of two,
 * where the bits of an f32 equal its logarithm. */
static void favour_tightest(const tb_test_case *test_case, float *logits, double scale) {
  uint32_t favourite = 0;
  double least_room = INFINITY;
  for (uint32_t token = 0; token < test_case->vocab_size; token++) {
    const double power = tb_reference_log_noise(test_case, (int32_t)token) * TB_LOG2_E;
    const double room = fabs(power - round(power)) / 3 + exp2(power);
    if (room >= least_room) continue;
    least_room = room;
    favourite = token;
  }
  logits[favourite] = (float)fmin(logits[favourite] + 1e-5 * scale, FLT_MAX);
}

/* Lowers the logit of the first group's token with the largest noise, as far as it can still win
 * from. */
static void lower_luckiest(tb_random *random, const tb_test_case *test_case, float *logits,
                           double scale) {
  int32_t fastest = 0;
  for (int32_t token = 1; token < 64 && (uint32_t)token < test_case->vocab_size; token++)
    if (tb_reference_log_noise(test_case, token) < tb_reference_log_noise(test_case, fastest))
      fastest = token;
  logits[fastest] = (float)fmax(logits[fastest] - 20 * tb_uniform(random) * scale, -FLT_MAX);
}

float *tb_random_logits(tb_random *random, const tb_test_case *test_case, tb_test_arena *arena) {
  sketch row = {.shape = (shape)tb_below(random, SHAPES)};
  if (tb_one_in(random, 3)) row.shape = TB_PICK(random, shape, MODEL, BELL, PLATEAU, NEAR_TIE);
  row.spread = TB_PICK(random, double, 1e-4, 0.1, 0.5, 1, 2, 4, 15, 100);
  row.levels = 1 + tb_up_to(random, 40);
  row.base_bits = (uint32_t)tb_random_word(random);
  const bool follows = row.shape < SUBNORMAL && (row.shape == NEAR_TIE || !tb_one_in(random, 4));
  const double scale = follows ? tb_reference_temperature(&test_case->settings) : 1;
  const double offset =
      follows && tb_one_in(random, 3) ? TB_PICK(random, double, -100, 30, 1e4, -3e6) : -0.0;
  float *logits = tb_model_logits(random, test_case->vocab_size, arena);
  for (uint32_t token = 0; token < test_case->vocab_size; token++) {
    const double value =
        row.shape == MODEL ? logits[token] : value_at(random, &row, test_case, token);
    const double scaled = (value + offset) * scale;
    logits[token] = fabs(scaled) <= FLT_MAX ? (float)scaled : (float)copysign(FLT_MAX, scaled);
  }
  if (row.shape == NEAR_TIE && tb_one_in(random, 2)) favour_tightest(test_case, logits, scale);
  if (test_case->settings.seed == TB_LONG_SHOT_SEED && tb_one_in(random, 2))
    lower_luckiest(random, test_case, logits, scale);
  if (tb_one_in(random, 6)) knock_out(random, logits, test_case->vocab_size);
  return logits;
}

static void lay_out_sparse(tb_random *random, tb_test_case *test_case, float *logits,
                           tb_test_arena *arena) {
  const uint32_t vocab_size = test_case->vocab_size, count = tb_up_to(random, vocab_size);
  int32_t *ids = TB_NEW(arena, int32_t, count);
  float *listed = TB_NEW(arena, float, count);
  const bool shuffles = tb_one_in(random, 2);
  for (uint32_t token = 0, taken = 0; token < vocab_size; token++) {
    if (tb_below(random, vocab_size - token) >= count - taken) {
      logits[token] = -INFINITY;
      continue;
    }
    const uint32_t place = shuffles ? tb_below(random, taken + 1) : taken;
    ids[taken++] = ids[place];
    ids[place] = (int32_t)token;
  }
  float max = -FLT_MAX;
  for (uint32_t i = 0; i < count; i++) {
    listed[i] = logits[ids[i]];
    if (isfinite(listed[i]) && listed[i] > max) max = listed[i];
  }
  tombola_sparse_row *sparse = TB_NEW(arena, tombola_sparse_row, 1);
  *sparse = (tombola_sparse_row){ids, listed, count, true, max + 10 * tb_uniform(random), false};
  test_case->sparse = sparse;
}

/* The row ends its allocation, and all before it is NaN. */
static void lay_out_dense(tb_random *random, tb_test_case *test_case, float *logits,
                          tb_test_arena *arena) {
  const tombola_dtype dtype =
      TB_PICK(random, tombola_dtype, TOMBOLA_F32, TOMBOLA_F32, TOMBOLA_F16, TOMBOLA_BF16);
  const size_t width = dtype == TOMBOLA_F32 ? 4 : 2, columns = test_case->vocab_size;
  const uint32_t rows = columns < 10000 ? 1 + tb_below(random, 3) : 1;
  const size_t stride = tb_one_in(random, 2) ? 0 : columns + tb_below(random, 70);
  const size_t skew = tb_one_in(random, 2) ? 0 : tb_below(random, 64);
  const size_t start = skew + (rows - 1) * (stride ? stride : columns) * width;
  char *bytes = TB_NEW(arena, char, start + columns * width);
  memset(bytes, 0xff, start);
  if (dtype == TOMBOLA_F32) memcpy(bytes + start, logits, columns * width);
  for (size_t token = 0; dtype != TOMBOLA_F32 && token < columns; token++) {
    const uint16_t bits = tb_half_bits(dtype, logits[token]);
    memcpy(bytes + start + token * width, &bits, width);
    logits[token] = tb_half_value(dtype, bits);
  }
  test_case->dense = (tombola_logits){bytes + skew, dtype, rows, stride, TOMBOLA_HOST};
}

void tb_random_layout(tb_random *random, tb_test_case *test_case, float *logits,
                      tb_test_arena *arena) {
  test_case->logits = logits;
  test_case->sparse = NULL;
  test_case->dense = (tombola_logits){0};
  (tb_one_in(random, 7) ? lay_out_sparse : lay_out_dense)(random, test_case, logits, arena);
}
