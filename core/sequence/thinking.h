/* Follows a reasoning model's blocks of thinking, and finds loops.
 *
 * A block opens where the history has thinking_start, and closes at the first thinking_end that
 * lies wholly after that. All of it follows from the settings and the tokens. The state here only
 * spares a step from reading them again. */
#ifndef TOMBOLA_CORE_SEQUENCE_THINKING_H
#define TOMBOLA_CORE_SEQUENCE_THINKING_H

#include "core/sequence/history.h"

/* That of an empty history is zeros. Its numbers are lengths of the history. */
typedef struct tb_thinking {
  bool is_open;
  uint32_t since;    /* at which the last block opened, or closed if it has; 0 if there is none */
  uint32_t loop_end; /* at which the open block first ended with a loop; 0 if it has not */
} tb_thinking;

/* Takes the state of the history's first `from` tokens to that of them all. */
void tb_thinking_follow(tb_thinking *thinking, const tombola_settings *settings,
                        const tb_history *history, uint32_t from);

/* Takes the state of a longer history to that of this prefix of it. It reads the tokens again only
 * if a block opened or closed in the part that was cut off. */
void tb_thinking_truncate(tb_thinking *thinking, const tombola_settings *settings,
                          const tb_history *history);

/* Whether any history has the same state under both. */
bool tb_same_thinking(const tombola_settings *settings, const tombola_settings *other);

/* The next token of the message and the end, if the open block's budget is spent; or NULL. */
const int32_t *tb_closing_token(const tb_thinking *thinking, const tombola_settings *settings,
                                const tb_history *history);

/* The next token of thinking_start, if the output so far is only a part of that, and outside any
 * block; or NULL. A trie allows it. */
const int32_t *tb_opening_token(const tb_thinking *thinking, const tombola_settings *settings,
                                const tb_history *history);

/* Whether a loop ends the sequence here. */
bool tb_ends_in_loop(const tb_thinking *thinking, const tombola_settings *settings,
                     const tb_history *history);

#endif
