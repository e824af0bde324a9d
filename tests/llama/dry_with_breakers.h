/* llama.cpp's DRY sampler, with breakers given as tokens. Its C interface takes only strings. */
#ifndef TOMBOLA_TESTS_LLAMA_DRY_WITH_BREAKERS_H
#define TOMBOLA_TESTS_LLAMA_DRY_WITH_BREAKERS_H

#include <llama.h>

#include "tombola/types.h"

#ifdef __cplusplus
extern "C" {
#endif

struct llama_sampler *tb_llama_dry(const tombola_settings *settings, int32_t context_size);

#ifdef __cplusplus
}
#endif

#endif
