/* Small models whose next row depends on the whole history, for the SDK's loop to decode with. */
#ifndef TOMBOLA_TESTS_CORE_SPECULATION_MODELS_H
#define TOMBOLA_TESTS_CORE_SPECULATION_MODELS_H

#include "tests/support/testing.h"

enum { TB_MOST_TEXT = 512 };

/* Every row of the target has one token of probability 0. */
typedef enum tb_likeness {
  TB_THE_TARGET,
  TB_GOOD_DRAFTER,
  TB_BAD_DRAFTER,     /* prefers what the target does not */
  TB_DISJOINT_DRAFTER /* has only that one token */
} tb_likeness;

typedef struct tb_toy_model {
  tb_likeness likeness;
  uint32_t vocab_size;
} tb_toy_model;

/* Multiples of 2^-8 below 4, the same whatever the compiler or the C library. */
void tb_toy_logits(const tb_toy_model *model, tombola_tokens history, float *logits);

/* A tombola_model's callback, over a tb_toy_model and f32 rows of its vocabulary. */
tombola_status tb_toy_forward(void *model, const tombola_forward *call, tombola_error *error);

typedef struct tb_text {
  int32_t ids[TB_MOST_TEXT];
  size_t count;
} tb_text;

static inline tombola_tokens tb_tokens_of(const tb_text *text) {
  return (tombola_tokens){text->ids, text->count};
}

/* A loop over the two models that appends to `text`. All must outlast it. */
tombola_speculation tb_toy_speculation(const tombola_settings *settings, tb_toy_model *target,
                                       tb_toy_model *drafter, tb_text *text);

/* Decodes to the end without drafts, from no prompt. The text is empty if a row has nothing left.
 */
tb_text tb_plain_text(tombola *handle, const tombola_settings *settings, const tb_toy_model *target,
                      tb_test_arena *arena);

#define tb_assert_same_text(actual, expected)                                                 \
  do {                                                                                        \
    assert_int_equal((actual)->count, (expected)->count);                                     \
    assert_memory_equal((actual)->ids, (expected)->ids, (expected)->count * sizeof(int32_t)); \
  } while (0)

#endif
