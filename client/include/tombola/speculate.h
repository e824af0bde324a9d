/* The whole loop of speculative decoding, for one sequence. Include <tombola/tombola.h>.
 * docs/speculation.md compares the rules; to batch rounds, use draft and verify rows in a step. */
#ifndef TOMBOLA_SPECULATE_H
#define TOMBOLA_SPECULATE_H

#include "tombola/types.h"

#ifdef __cplusplus
extern "C" {
#endif

struct tombola;

/* A callback returns TOMBOLA_OK to go on, or TOMBOLA_FINISHED to stop the loop, which then
 * succeeds. Any other status fails the loop, with the message that the callback leaves in *error.
 * Callbacks run on the caller's thread and leave the handle alone. What they are given lasts until
 * they return. */

/* ---- Models -------------------------------------------------------------------------------- */

/* What a model is asked for. One with a cache drops its last `rolled_back` tokens, which leaves
 * `cached`, and runs the tokens from there on. One without runs them all. */
typedef struct tombola_forward {
  tombola_tokens tokens; /* the prompt, the output and the round's drafts so far */
  size_t cached, rolled_back;
  /* The logits that follow each of the last `rows` tokens go here, laid out as the model's buffer
   * is. None of those tokens is cached. With no prompt or output, the first row follows nothing. */
  uint32_t rows;
  void *logits;
} tombola_forward;

typedef struct tombola_model {
  tombola_status (*forward)(void *context, const tombola_forward *call, tombola_error *error);
  void *context;
  uint32_t vocab_size; /* a drafter's 0 is the target's, and any columns past that are dropped */

  /* Its logits: max_drafts rows for the drafter, and one more for the target. Device memory is
   * read on the loop's cuda_stream. In host memory, a NULL buffer is allocated by the loop. */
  void *buffer;
  tombola_dtype dtype;
  size_t stride; /* values from one row's start to the next; 0 means vocab_size */
  tombola_memory memory;
} tombola_model;

/* ---- Constraints --------------------------------------------------------------------------- */

/* A grammar or any other rule on the output, such as a matcher of llguidance or XGrammar. It starts
 * after the state's output. The loop advances it over drafts to get their masks, and rolls back
 * those that are refused. Unless the loop fails or one of these callbacks stops it, the constraint
 * ends after exactly the tokens that on_token was given.
 *
 * It is advanced only over tokens that its mask allowed, and never asked for a mask after one of
 * the settings' stop_tokens has ended the text; those should include the grammar's end token. If
 * the settings force a token that it forbids, the loop fails with INVALID_ARGUMENT. */
typedef struct tombola_constraint {
  /* Sets the bits of the tokens that may come next, in `words` zeroed words of host memory. Token t
   * is bit t % 32 of word t / 32. */
  tombola_status (*fill_mask)(void *context, int32_t *mask, uint32_t words, tombola_error *error);
  tombola_status (*advance)(void *context, int32_t token, tombola_error *error);
  /* Takes back the last `count` tokens: at least one, and no more than max_drafts. */
  tombola_status (*roll_back)(void *context, uint32_t count, tombola_error *error);
  void *context;
} tombola_constraint;

/* ---- Tokens -------------------------------------------------------------------------------- */

typedef struct tombola_emitted {
  int32_t token;
  uint32_t position;
  bool was_draft;
  tombola_finish finish; /* TOMBOLA_FINISH_RUNNING but for the sequence's last token */
  tombola_items items;   /* at a trie's leaf */

  /* If the `logprobs` setting is on; otherwise NaN, 0 and no entries. */
  float logprob;
  uint32_t rank, top_count;
  const int32_t *top_tokens;
  const float *top_logprobs;

  /* As in tombola_results, if the settings `entropy` and `kept_tokens` are on. */
  float entropy, kept_logprob;
  uint32_t kept_count;
  tombola_tokens kept_tokens;
} tombola_emitted;

/* ---- The loop ------------------------------------------------------------------------------ */

typedef struct tombola_speculation {
  size_t size;

  /* The loop adds this sequence and drops it again, so the id must be free. */
  uint64_t sequence;
  tombola_state state;
  /* Unless this is set, `match`, the default rule, becomes `block` if the drafter has logits. */
  bool rule_is_literal;

  tombola_model target, drafter;
  /* In place of drafter.forward, for a drafter with no logits, under the `match` rule: writes up to
   * *count tokens that may follow `tokens`, and lowers *count if they are fewer. */
  tombola_status (*propose)(void *context, tombola_tokens tokens, int32_t *drafts, uint32_t *count,
                            tombola_error *error); /* gets drafter.context */
  void *cuda_stream;

  tombola_status (*on_token)(void *context, const tombola_emitted *emitted, tombola_error *error);
  void *on_token_context;

  uint32_t max_drafts; /* in a round, up to TOMBOLA_MAX_DRAFTS; 0 means 4 */
  /* 0 drafts max_drafts in each round. Otherwise the cost of a draft as a fraction, up to 1, of a
   * target call: each round drafts the number, from 1 to max_drafts, that is expected to give the
   * most tokens for its cost at the acceptance of late. No clock is read, so a seed replays. */
  double draft_cost;

  tombola_constraint constraint; /* give all of its callbacks, or none */
} tombola_speculation;

#define TOMBOLA_SPECULATION_INIT TOMBOLA_SIZED(tombola_speculation)

typedef struct tombola_speculation_report {
  size_t size;

  tombola_finish finish; /* TOMBOLA_FINISH_RUNNING if the loop was stopped first, or failed */
  tombola_rule rule;
  uint64_t seed;

  /* Of the rounds that were verified, each of which is one call of the target. */
  uint64_t rounds, drafted, accepted, tokens;
  double acceptance_rate; /* accepted / drafted; like every rate here, 0 for 0 / 0 */
  double tokens_per_target_call;

  /* By offset in the round. A draft that follows a refused one counts as refused. */
  uint64_t drafted_at[TOMBOLA_MAX_DRAFTS], accepted_at[TOMBOLA_MAX_DRAFTS];
  double acceptance_rate_at[TOMBOLA_MAX_DRAFTS];

  uint32_t unknown_excluded; /* how many of the state's excluded ids the trie lacks */
} tombola_speculation_report;

#define TOMBOLA_SPECULATION_REPORT_INIT TOMBOLA_SIZED(tombola_speculation_report)

/* Decodes until the sequence ends or a callback stops it. `report`, which may be NULL, is filled
 * after a failure too. Errors: a callback's, and those of tombola_run. */
TOMBOLA_API tombola_status tombola_speculate(struct tombola *handle,
                                             const tombola_speculation *speculation,
                                             tombola_speculation_report *report,
                                             tombola_error *error);

#ifdef __cplusplus
}
#endif

#endif
