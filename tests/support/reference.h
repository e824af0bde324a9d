/* The definition of a row's result, as plainly as it can be computed: everything from the history
 * itself, a full sort, and Gumbel noise for every token. It shares only core/draw's arithmetic with
 * the product, and takes only valid settings. */
#ifndef TOMBOLA_TESTS_SUPPORT_REFERENCE_H
#define TOMBOLA_TESTS_SUPPORT_REFERENCE_H

#include "core/draw/moments.h"
#include "core/draw/noise.h"
#include "tests/support/reference_history.h"

tb_answer tb_reference(const tb_test_case *test_case, tb_test_arena *arena);

/* ---- The stages, for generators that aim at a boundary ---- */

typedef struct tb_ranked_token {
  float logit;
  int32_t token;
} tb_ranked_token;

/* The tokens with a finite logit, in rank order. */
typedef struct tb_ranking {
  tb_ranked_token *entries;
  uint32_t count;
  float temperature; /* so far */
} tb_ranking;

/* Each token's logit once forbidden (-inf), biased and penalised. */
float *tb_reference_logits(const tb_test_case *test_case, tb_test_arena *arena);
tb_ranking tb_reference_ranking(const float *logits, uint32_t vocab_size, tb_test_arena *arena);
float tb_reference_temperature(const tombola_settings *settings);
/* What the chain leaves, and the temperature of the draw. */
tb_ranking tb_reference_truncate(tb_ranking ranking, const tb_test_case *test_case);
extern const uint32_t tb_reference_stage_count;
bool tb_reference_xtc_fires(const tb_test_case *test_case);
tb_entropy_sums tb_reference_entropy_sums(tb_ranking ranking, float temperature);
/* The mass of the first `count` entries. */
uint64_t tb_reference_mass(tb_ranking ranking, uint32_t count, float temperature);
tb_noise_key tb_reference_noise(const tb_test_case *test_case);
float tb_reference_log_noise(const tb_test_case *test_case, int32_t token);
/* The winner's place in the ranking. */
uint32_t tb_reference_gumbel_max(tb_ranking ranking, const tb_test_case *test_case);
bool tb_reference_mask_allows(const tombola_masks *masks, uint32_t token);
/* Completes an answer that has its token, if it is to have one. `kept` is what the chain leaves. */
void tb_reference_report(tb_ranking kept, const tb_test_case *test_case, tb_answer *answer,
                         tb_test_arena *arena);

#endif
