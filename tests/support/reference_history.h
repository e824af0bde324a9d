/* The definitions of DRY, sequence_bias, forced tokens, thinking, stops and loops. Each reads the
 * whole history afresh, straight from the words of docs/settings.md. */
#ifndef TOMBOLA_TESTS_SUPPORT_REFERENCE_HISTORY_H
#define TOMBOLA_TESTS_SUPPORT_REFERENCE_HISTORY_H

#include "tests/support/test_case.h"

bool tb_reference_is_exempt(const tombola_settings *settings, int32_t token);

/* Each token's logit_bias and sequence_bias together; -inf if one of them forbids it. */
float *tb_reference_biases(const tb_test_case *test_case, tombola_tokens history,
                           tb_test_arena *arena);

/* What DRY subtracts from each token. */
float *tb_reference_dry(const tb_test_case *test_case, tombola_tokens history,
                        tb_test_arena *arena);

typedef struct tb_reference_thinking {
  bool is_open, has_looped;
  size_t since; /* the length of the history when a block last opened or closed, or 0 */
} tb_reference_thinking;

tb_reference_thinking tb_thinking_after(const tombola_settings *settings, tombola_tokens prompt,
                                        tombola_tokens output);

/* The token that has to come next, or -1. */
int32_t tb_reference_forced(const tombola_settings *settings, tombola_tokens prompt,
                            tombola_tokens output);

/* Why a sequence with this output has ended, if it has. */
tombola_finish tb_reference_finish(const tombola_settings *settings, tombola_tokens output);

/* As tb_reference_finish, but with loops, for which it matters whether the prompt is thinking. */
tombola_finish tb_reference_finish_after(const tombola_settings *settings, tombola_tokens prompt,
                                         tombola_tokens output);

#endif
