/* A sequence as it would be with more tokens: drafts, or a beam's. The sequence does not move. The
 * tokens lie just past its history, so only the branch that was extended last can be read. */
#ifndef TOMBOLA_CORE_SEQUENCE_BRANCH_H
#define TOMBOLA_CORE_SEQUENCE_BRANCH_H

#include "core/sequence/sequence.h"

typedef struct tb_branch {
  const tb_sequence *sequence;
  uint32_t depth;                      /* tokens past the sequence's own */
  tb_node node;                        /* TOMBOLA_NO_NODE once it has left the trie */
  tombola_finish finish;               /* of its last token */
  const tb_overlay *delta;             /* as in tb_row_plan */
  const struct tb_ngram_table *ngrams; /* of a beam's own tokens, under no_repeat_ngram; or NULL */
  tb_thinking thinking;
} tb_branch;

static inline tb_branch tb_branch_of(const tb_sequence *sequence) {
  return (tb_branch){sequence, 0, sequence->node, sequence->finish, NULL, NULL, sequence->thinking};
}

static inline tb_history tb_branch_history(const tb_branch *branch) {
  tb_history history = branch->sequence->history;
  history.length += branch->depth;
  return history;
}

static inline tombola_tokens tb_branch_output(const tb_branch *branch) {
  const tb_history history = tb_branch_history(branch);
  return tb_output_of(&history);
}

/* The token that has to come next, by forced_tokens or because the thinking is cut short; or NULL.
 */
static inline const int32_t *tb_branch_forced_token(const tb_branch *branch) {
  const tombola_settings *settings = &branch->sequence->config.settings;
  const tb_history history = tb_branch_history(branch);
  const size_t position = history.length - history.prompt_length;
  if (position < settings->forced_tokens.count) return settings->forced_tokens.ids + position;
  return branch->thinking.is_open ? tb_closing_token(&branch->thinking, settings, &history) : NULL;
}

/* Adds a token, but leaves the delta behind. The sequence has room for all the tokens before it. */
void tb_branch_advance(tb_branch *branch, int32_t token);

/* Likewise, and brings the delta along, but for the count of an unseen token itself. False if
 * memory runs out. */
bool tb_branch_extend(tb_branch *branch, int32_t token, tb_arena *arena);

/* Describes the branch as an ending, with no score, in `arena`. False if memory runs out. */
bool tb_branch_ending(const tb_branch *branch, tb_arena *arena, tombola_ending *ending);

#endif
