/* Steps of draft and verify rows: seeded random ones, and the definition of their results. */
#ifndef TOMBOLA_TESTS_CORE_SPECULATION_ROUNDS_H
#define TOMBOLA_TESTS_CORE_SPECULATION_ROUNDS_H

#include "tests/support/testing.h"

/* A trie's items, all of one length. None if `count` is 0. */
typedef struct tb_item_list {
  const int32_t *tokens;
  uint32_t count, length;
} tb_item_list;

/* A valid step of stateless draw, draft and verify rows, in host memory, that gives every row's
 * state (with a seed), kind, drafts, logits rows and masks. */
typedef struct tb_round_cases {
  tombola_step step;
  const tb_item_list *tries; /* of each row; NULL is none */
} tb_round_cases;

typedef struct tb_round_answer {
  tb_answer row; /* its status, error and finish */
  uint32_t token_count, accepted;
  tb_answer *slots; /* each token's, with no finish */
  int32_t *origins;
} tb_round_answer;

/* As plainly as it can be computed, from tb_reference's stages and the papers' formulas. */
tb_round_answer tb_reference_round(const tb_round_cases *rounds, uint32_t row,
                                   tb_test_arena *arena);

/* Rows may fail, or their sequences may have ended. */
tb_round_cases tb_random_rounds(tb_random *random, uint32_t vocab_size, uint32_t row_count,
                                tb_test_arena *arena);

/* Gives the handle the rows' tries, under the names in their states. */
void tb_put_tries(tombola *handle, const tb_round_cases *rounds);

/* Has every array of a row or a slot, with room for any of the step's rounds. */
tombola_results tb_round_results_for(const tombola_step *step, tb_test_arena *arena);

/* Compares bit for bit, and prints the first difference. */
bool tb_round_agrees(const tb_round_answer *expected, const tombola_results *results, uint32_t row);

/* ---- Rounds written by hand ---- */

/* All that one verify row reads. Its logits are f32, and it has q if it has draft rows. */
typedef struct tb_example {
  uint32_t vocab_size, draft_vocab_size;
  tombola_settings settings;
  tombola_logits logits, draft_logits;
  const tombola_probabilities *probabilities; /* one for each draft, in place of draft_logits */
  tombola_tokens drafts;
  const int32_t *parents;
  tombola_masks masks;
} tb_example;

#define TB_ROWS(count, ...) \
  ((tombola_logits){.data = (const float[]){__VA_ARGS__}, .rows = (count)})

/* The default settings, with this rule and seed 0. */
tombola_settings tb_settings_with(tombola_rule rule);

/* `count` stateless rows that verify the example, under the seeds from 0. It must outlast them. */
tombola_step tb_example_step(const tb_example *example, uint32_t count, tb_test_arena *arena);

#endif
