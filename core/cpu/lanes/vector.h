/* The lane operations that the compiler's vector types give on any target. LANES is set first. */
#ifndef TOMBOLA_CORE_CPU_LANES_VECTOR_H
#define TOMBOLA_CORE_CPU_LANES_VECTOR_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "core/draw/inline.h"

typedef float lanes_f32 __attribute__((vector_size(4 * LANES)));
typedef uint32_t lanes_u32 __attribute__((vector_size(4 * LANES)));
typedef int32_t lanes_i32 __attribute__((vector_size(4 * LANES)));
/* The same bytes as half as many wide lanes, or twice as many narrow ones. */
typedef uint64_t lanes_u64 __attribute__((vector_size(4 * LANES)));
typedef int16_t lanes_i16 __attribute__((vector_size(4 * LANES)));
typedef uint16_t lanes_u16 __attribute__((vector_size(4 * LANES)));

#define UNROLLED _Pragma("GCC unroll 16")

/* Subtracting +0 keeps every value, -0 included. */
TB_INLINE lanes_f32 lanes_of(float value) { return value - (lanes_f32){0}; }
TB_INLINE lanes_u32 lanes_of_word(uint32_t value) { return value + (lanes_u32){0}; }

TB_INLINE lanes_u32 lanes_to_bits(lanes_f32 value) { return (lanes_u32)value; }
TB_INLINE lanes_f32 lanes_from_bits(lanes_u32 bits) { return (lanes_f32)bits; }
TB_INLINE lanes_f32 lanes_from_integer(lanes_i32 value) {
  return __builtin_convertvector(value, lanes_f32);
}

/* Loads and stores need no alignment, and move any 32-bit values. */
TB_INLINE lanes_f32 lanes_load(const void *from) {
  lanes_f32 value;
  memcpy(&value, from, sizeof value);
  return value;
}
TB_INLINE lanes_u32 lanes_load_words(const void *from) { return (lanes_u32)lanes_load(from); }
TB_INLINE void lanes_store(void *to, lanes_f32 value) { memcpy(to, &value, sizeof value); }

/* first, first + 1, ... */
TB_INLINE lanes_u32 lanes_count_from(uint32_t first) {
  static const uint32_t steps[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return lanes_load_words(steps) + first;
}

#endif
