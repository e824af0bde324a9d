/* The recorded rows of gpt2, in a form that llama.cpp's samplers take. */
#ifndef TOMBOLA_TESTS_LLAMA_ROWS_H
#define TOMBOLA_TESTS_LLAMA_ROWS_H

#include "tests/support/testing.h"

enum { TB_GPT2_VOCAB = 50257, TB_GPT2_ROWS = 16 };

/* As f32, with logits of both signs, and with ties broken, since llama.cpp orders those as it
 * likes.
 */
float *tb_gpt2_row(const tb_fixture *fixture, uint32_t row);

#endif
