/* Runs searches on a handle and by their definition, on the same random rows, and fails at the
 * first bit that differs. */
#ifndef TOMBOLA_TESTS_SEARCH_LOCKSTEP_H
#define TOMBOLA_TESTS_SEARCH_LOCKSTEP_H

#include "tests/search/naive.h"

typedef struct tb_trial {
  tb_naive_search naive;
  bool sparse, masked, shares_a_row;
  bool poisoned; /* has NaN and +inf here and there */
} tb_trial;

/* What the searches came to, so that a test can show that it was not trivial. */
typedef struct tb_census {
  size_t beams, endings, failures;
} tb_census;

/* Adds the searches, under the trie "catalog" if they have a listing; runs them as one batch until
 * none moves any more; and drops them. They share a vocabulary. */
void tb_run_in_lockstep(const tb_fixture *fixture, tb_trial *trials, uint32_t count,
                        tb_census *census);

/* Does that for `count` searches of random settings, most under one random catalog and its filters.
 */
void tb_run_random_searches(const tb_fixture *fixture, uint32_t vocab_size, uint32_t count,
                            tb_census *census);

#endif
