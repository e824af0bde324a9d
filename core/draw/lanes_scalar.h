/* The lane operations that arithmetic.h needs, one value at a time. This file is their definition;
 * the layers in core/cpu do the same to several values at once. */
#ifndef TOMBOLA_CORE_DRAW_LANES_SCALAR_H
#define TOMBOLA_CORE_DRAW_LANES_SCALAR_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "core/draw/inline.h"

typedef float lanes_f32;
typedef uint32_t lanes_u32;
typedef int32_t lanes_i32;
typedef bool lanes_mask;

TB_INLINE lanes_f32 lanes_of(float value) { return value; }

TB_INLINE lanes_u32 lanes_to_bits(lanes_f32 value) {
  lanes_u32 bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

TB_INLINE lanes_f32 lanes_from_bits(lanes_u32 bits) {
  lanes_f32 value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

TB_INLINE lanes_f32 lanes_from_integer(lanes_i32 value) { return (float)value; }
TB_INLINE lanes_f32 lanes_fma(lanes_f32 a, lanes_f32 b, lanes_f32 c) { return fmaf(a, b, c); }

/* With a NaN on either side, a maximum or a minimum may be either operand. */
TB_INLINE lanes_f32 lanes_max(lanes_f32 a, lanes_f32 b) { return a > b ? a : b; }
TB_INLINE lanes_f32 lanes_min(lanes_f32 a, lanes_f32 b) { return a < b ? a : b; }

TB_INLINE lanes_mask lanes_above(lanes_f32 a, lanes_f32 b) { return a > b; }
TB_INLINE lanes_mask lanes_equal(lanes_f32 a, lanes_f32 b) { return a == b; }
TB_INLINE lanes_f32 lanes_select(lanes_mask mask, lanes_f32 yes, lanes_f32 no) {
  return mask ? yes : no;
}

#endif
