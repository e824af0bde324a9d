/* A test case is one row with everything that decides its result. An answer is that result, from
 * the product or from the reference, in a form in which the two can be compared. */
#ifndef TOMBOLA_TESTS_SUPPORT_TEST_CASE_H
#define TOMBOLA_TESTS_SUPPORT_TEST_CASE_H

#include "tests/support/arena.h"
#include "tombola/tombola.h"

typedef struct tb_test_case {
  uint32_t vocab_size;
  const float *logits; /* what the row means: a value for every token */

  /* How the row is passed: `sparse` if it is set, else the last row of `dense` if there is one,
   * else `logits` itself. */
  const tombola_sparse_row *sparse;
  tombola_logits dense;
  tombola_masks masks; /* the last row applies */

  tombola_settings settings; /* with a seed */
  tombola_tokens prompt, output;
  uint32_t sample_index;

  tombola_row_kind kind;
  tombola_tokens score_tokens;

  /* Only the reference reads these, for a position in a speculative round: the purpose of its
   * noise, as in tb_noise_key, and a token that the round's rule emits there in place of a draw. */
  uint32_t purpose;
  const int32_t *emitted;
  bool follows_trie; /* also for the reference: allowed_tokens stands for a trie's children */
  bool never_ends;   /* and for a place in a continuation, which goes on past any stop */
} tb_test_case;

/* The fields are those of tombola_results. */
typedef struct tb_answer {
  tombola_status status;
  tombola_error error;
  int32_t token;
  tombola_finish finish;
  float logprob;
  uint32_t rank, top_count;
  int32_t *top_tokens;
  float *top_logprobs;
  size_t score_count;
  float *scores;
  float entropy, kept_logprob;
  uint32_t kept_count, kept_room;
  int32_t *kept_tokens; /* kept_room of them, padded with -1 */
} tb_answer;

#define TB_NO_ANSWER {.token = -1, .logprob = NAN, .entropy = NAN, .kept_logprob = NAN}

/* What is in one slot of results that have every array of slots. */
tb_answer tb_answer_in(const tombola_results *results, size_t slot);

/* A draw from f32 logits, with the default settings and seed 0. */
tb_test_case tb_case_of(const float *logits, uint32_t vocab_size);

tombola_state tb_state_of(const tb_test_case *test_case);

/* The words of the last row. */
static inline const int32_t *tb_mask_of(const tombola_masks *masks) {
  return masks->data + (masks->rows - 1) * (masks->stride ? masks->stride : masks->words);
}

/* The answer of a row that draws nothing, with room for all that the case could return. */
tb_answer tb_blank_answer(const tb_test_case *test_case, tb_test_arena *arena);

/* Runs the case as a stateless row. */
tb_answer tb_run_case(tombola *handle, const tb_test_case *test_case, tb_test_arena *arena);

/* Runs its row for a sequence of the handle's, which should be in the case's state. */
tb_answer tb_run_sequence_case(tombola *handle, uint64_t sequence, const tb_test_case *test_case,
                               tb_test_arena *arena);

/* Compares bit for bit, and prints the first difference. The expected message need only be part of
 * the actual one. */
bool tb_answers_agree(const tb_answer *expected, const tb_answer *actual);

void tb_print_case(const tb_test_case *test_case);

tombola_tokens tb_joined(tombola_tokens first, tombola_tokens second, tb_test_arena *arena);

#endif
