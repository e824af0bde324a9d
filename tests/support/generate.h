/* Seeded rows and settings, chosen to sit on the edges of the kernels' shortcuts. */
#ifndef TOMBOLA_TESTS_SUPPORT_GENERATE_H
#define TOMBOLA_TESTS_SUPPORT_GENERATE_H

#include "tests/support/random.h"
#include "tests/support/test_case.h"

/* With this seed, at position 0 and sample index 0, the first group of tokens draws the random word
 * 0. One of its tokens then has the largest Gumbel noise possible, and wins from the far tail. */
#define TB_LONG_SHOT_SEED 1836991927

/* A valid case, though its row may fail or its sequence may have ended. */
tb_test_case tb_random_case(tb_random *random, uint32_t vocab_size, tb_test_arena *arena);

/* Several cases over one vocabulary, with the reference's answers. */
typedef struct tb_case_batch {
  tb_test_case *cases;
  tb_answer *answers;
  uint32_t count;
} tb_case_batch;

tb_case_batch tb_random_cases(tb_random *random, uint32_t vocab_size, uint32_t count,
                              tb_test_arena *arena);

/* ---- Its parts ---- */

/* Logits of a random shape, fitted to the case's vocabulary, temperature and noise. None is NaN or
 * +inf. */
float *tb_random_logits(tb_random *random, const tb_test_case *test_case, tb_test_arena *arena);

/* A few tokens with high logits among others, and the tails of a model's row. */
float *tb_model_logits(tb_random *random, uint32_t vocab_size, tb_test_arena *arena);

/* Gives the case these logits, in some type and layout, and rounds them to match. */
void tb_random_layout(tb_random *random, tb_test_case *test_case, float *logits,
                      tb_test_arena *arena);

/* Picks the ids for bans, biases and histories mostly from a few favourites, so that the lists
 * overlap with each other and with the token that would be drawn. */
typedef struct tb_id_source {
  tb_random *random;
  tb_test_arena *arena;
  uint32_t vocab_size;
  tombola_tokens favourites; /* not empty */
} tb_id_source;

/* The best token of each of a few stretches of the row. */
tombola_tokens tb_favourites_of(const float *logits, uint32_t vocab_size, tb_test_arena *arena);

tombola_tokens tb_random_tokens(const tb_id_source *source, size_t count);
double tb_random_temperature(tb_random *random);
tombola_masks tb_random_masks(const tb_id_source *source);

/* These set their part of the settings, each setting some of the time. */
void tb_random_bans(const tb_id_source *source, tombola_settings *settings);
void tb_random_adjustments(const tb_id_source *source, tombola_settings *settings);
void tb_random_truncation(tb_random *random, uint32_t vocab_size, tombola_settings *settings);
/* The stages besides temperature, min-p, top-k and top-p, and an order for them all. */
void tb_random_stages(tb_random *random, tombola_settings *settings);
void tb_turn_off_random_stages(tombola_settings *settings);
void tb_random_report(tb_random *random, uint32_t vocab_size, tombola_settings *settings);
/* For a sparse row, which does not give that. */
void tb_avoid_raw_entropy(tombola_settings *settings);
void tb_random_stops(const tb_id_source *source, tombola_settings *settings);
/* DRY, sequence_bias, and what the other rules see of the history. */
void tb_random_history_rules(const tb_id_source *source, tombola_settings *settings);
/* Forced tokens, thinking and loops. */
void tb_random_reasoning(const tb_id_source *source, tombola_settings *settings);

/* Two parts of tb_random_history_rules. */
void tb_random_dry(const tb_id_source *source, tombola_settings *settings);
tombola_sequence_biases tb_random_sequence_biases(const tb_id_source *source);

#endif
