/* A sequence's tokens. */
#ifndef TOMBOLA_CORE_SEQUENCE_HISTORY_H
#define TOMBOLA_CORE_SEQUENCE_HISTORY_H

#include "tombola/types.h"

/* Stands for a draft that the host has not seen. It matches no token, so it ends nothing. */
enum { TB_UNSEEN_TOKEN = -1 };

/* The prompt, and then the output. One more token than the capacity always fits. */
typedef struct tb_history {
  int32_t *tokens;
  uint32_t length, prompt_length, capacity;
  uint32_t id_limit; /* above every id in it, though perhaps not tightly */
} tb_history;

static inline tombola_tokens tb_output_of(const tb_history *history) {
  return (tombola_tokens){history->tokens + history->prompt_length,
                          history->length - history->prompt_length};
}

/* The last `window` tokens, or all if there are fewer. */
static inline tombola_tokens tb_last_tokens(const tb_history *history, uint32_t window) {
  const uint32_t count = history->length < window ? history->length : window;
  return (tombola_tokens){history->tokens + history->length - count, count};
}

#endif
