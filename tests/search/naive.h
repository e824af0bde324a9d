/* The definition of a beam search: every continuation of every beam is scored, and all are sorted.
 */
#ifndef TOMBOLA_TESTS_SEARCH_NAIVE_H
#define TOMBOLA_TESTS_SEARCH_NAIVE_H

#include "tests/search/listing.h"

typedef struct tb_naive_beam {
  tombola_tokens output;
  double score, key, ranked_score; /* the key is the score with any boost */
  uint32_t parent;
  tombola_finish finish;
} tb_naive_beam;

typedef struct tb_naive_search {
  tb_test_case start;               /* its settings, prompt and output */
  const tb_search_catalog *listing; /* NULL is none */
  tb_naive_beam *beams, *endings;
  uint32_t beam_count, ending_count; /* with no beams it is done */
  uint32_t steps;
} tb_naive_search;

/* How many beams stay live at a step, from 0. */
uint32_t tb_naive_width(const tombola_settings *settings, uint32_t step);

/* Takes a search that has only its first two fields. */
void tb_naive_start(tb_naive_search *search, tb_test_arena *arena);

/* Takes the logits and masks of a case for each beam. A failure moves nothing. */
tombola_status tb_naive_step(tb_naive_search *search, const tb_test_case *rows,
                             tb_test_arena *arena);

#endif
