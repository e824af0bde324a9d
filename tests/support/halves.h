/* f16 and bf16, by their definitions. */
#ifndef TOMBOLA_TESTS_SUPPORT_HALVES_H
#define TOMBOLA_TESTS_SUPPORT_HALVES_H

#include "tombola/types.h"

float tb_half_value(tombola_dtype dtype, uint16_t bits);

/* Rounds towards zero, so what is finite stays so. */
uint16_t tb_half_bits(tombola_dtype dtype, float value);

#endif
