#include "tests/support/halves.h"

#include "core/draw/lanes_scalar.h"

float tb_half_value(tombola_dtype dtype, uint16_t bits) {
  if (dtype == TOMBOLA_BF16) return lanes_from_bits((uint32_t)bits << 16);
  const uint32_t exponent = bits >> 10 & 31U, fraction = bits & 1023U;
  float size = (float)fraction * 0x1p-24F;
  if (exponent) size = (float)(1024 + fraction) * 0x1p-25F * (float)(1U << exponent);
  if (exponent == 31) size = fraction ? NAN : INFINITY;
  return bits >> 15 ? -size : size;
}

static uint32_t f16_magnitude(float size) {
  if (isnan(size)) return 0x7e00;
  if (size >= 65504) return isinf(size) ? 0x7c00 : 0x7bff;
  if (size < 0x1p-14F) return (uint32_t)(size * 0x1p24F);
  return (lanes_to_bits(size) >> 13) - ((127 - 15) << 10);
}

uint16_t tb_half_bits(tombola_dtype dtype, float value) {
  const uint32_t high = lanes_to_bits(value) >> 16;
  if (dtype == TOMBOLA_BF16) return (uint16_t)(isnan(value) ? high | 1 : high);
  return (uint16_t)((high & 0x8000) | f16_magnitude(fabsf(value)));
}
