/* A step that reads all three matrices, with padding between their rows: masked rounds of
 * speculative verification, with the drafter's logits. */
#ifndef TOMBOLA_TESTS_SERVER_REGIONS_ROUNDS_H
#define TOMBOLA_TESTS_SERVER_REGIONS_ROUNDS_H

#include "tests/support/testing.h"

enum { TB_ROUNDS = 3, TB_DRAFTS = 2, TB_SLOTS = TB_ROUNDS * (TB_DRAFTS + 1), TB_VOCAB = 1500 };

typedef struct tb_matrices {
  float logits[TB_SLOTS][TB_VOCAB + 3];
  int32_t masks[TB_SLOTS][TB_VOCAB / 32 + 2];
  uint16_t draft_logits[TB_ROUNDS * TB_DRAFTS][TB_VOCAB + 1];
} tb_matrices;

typedef struct tb_verdicts {
  int32_t tokens[TB_SLOTS];
  float logprobs[TB_SLOTS];
} tb_verdicts;

void tb_matrices_fill(tb_matrices *matrices, uint64_t seed);
/* `matrices` lie in `memory`, and are not read. */
tombola_step tb_rounds_step(const tb_matrices *matrices, tombola_memory memory);
tombola_results tb_rounds_results(tb_verdicts *verdicts);

/* Checks against an embedded handle's verdicts on the matrices of that seed. */
void tb_assert_verdicts(const tb_verdicts *verdicts, uint64_t seed);

#endif
