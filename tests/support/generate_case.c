#include <math.h>

#include "tests/support/generate.h"
#include "tests/support/reference.h"

tombola_tokens tb_favourites_of(const float *logits, uint32_t vocab_size, tb_test_arena *arena) {
  const uint32_t count = vocab_size < 12 ? vocab_size : 12;
  int32_t *ids = TB_NEW(arena, int32_t, count);
  for (uint32_t i = 0; i < count; i++) ids[i] = (int32_t)i;
  for (uint32_t token = 0; token < vocab_size; token++)
    if (logits[token] > logits[ids[token % count]]) ids[token % count] = (int32_t)token;
  return (tombola_tokens){ids, count};
}

static void add_history(const tb_id_source *source, tb_test_case *test_case, size_t position) {
  tb_random *random = source->random;
  test_case->output = tb_random_tokens(source, position);
  test_case->prompt = tb_random_tokens(source, tb_up_to(random, 2 + source->vocab_size / 2) - 1);
  /* Some tokens of a prompt, such as an image's, have no logit. */
  for (size_t i = 0; source->vocab_size % 3 == 0 && i < test_case->prompt.count; i += 5)
    ((int32_t *)test_case->prompt.ids)[i] = i % 2 ? INT32_MAX : (int32_t)source->vocab_size;
  if (tb_one_in(random, 3)) tb_random_bans(source, &test_case->settings);
  if (tb_one_in(random, 3)) tb_random_adjustments(source, &test_case->settings);
  if (tb_one_in(random, 8)) tb_random_stops(source, &test_case->settings);
  if (tb_one_in(random, 3)) tb_random_history_rules(source, &test_case->settings);
  if (tb_one_in(random, 10)) tb_random_reasoning(source, &test_case->settings);
  if (tb_one_in(random, 5)) test_case->masks = tb_random_masks(source);
}

/* Puts NaN and +inf on forbidden tokens, where they are no error, and at times on any. */
static void poison(const tb_id_source *source, tb_test_case *test_case, float *logits) {
  tb_random *random = source->random;
  tb_test_arena scratch = {0};
  test_case->logits = logits;
  const float *shaped = tb_reference_logits(test_case, &scratch);
  const uint32_t odds = tb_up_to(random, 16);
  for (uint32_t token = 0; token < test_case->vocab_size; token++)
    if (isfinite(logits[token]) && !isfinite(shaped[token]) && tb_one_in(random, odds))
      logits[token] = TB_PICK(random, float, NAN, -NAN, INFINITY);
  if (tb_one_in(random, 4)) {
    const tombola_tokens any = tb_random_tokens(source, tb_up_to(random, 2));
    for (size_t i = 0; i < any.count; i++)
      logits[any.ids[i]] = TB_PICK(random, float, NAN, -NAN, INFINITY);
  }
  tb_test_arena_free(&scratch);
}

static double nudged(tb_random *random, double fraction) {
  const double step =
      TB_PICK(random, double, 0, 0, 0x1p-52, 1e-12, 1e-7, 1e-4, 2e-3, 0.01, 0.05, 0.3);
  const double distance = step * (tb_one_in(random, 2) ? fraction : 1 - fraction);
  return fmax(0, fmin(1, fraction + (tb_one_in(random, 2) ? distance : -distance)));
}

/* Moves one truncation to just before or just after the token that would win without it. */
static void aim_at_winner(tb_random *random, tb_test_case *test_case, tb_test_arena *scratch) {
  tombola_settings *settings = &test_case->settings;
  tb_ranking ranking =
      tb_reference_ranking(tb_reference_logits(test_case, scratch), test_case->vocab_size, scratch);
  if (!ranking.count) return;
  settings->top_p = 1;
  ranking = tb_reference_truncate(ranking, test_case);
  const uint32_t place = tb_reference_gumbel_max(ranking, test_case);
  const float temperature = settings->order == TOMBOLA_ORDER_LLAMA_CPP ? 1 : ranking.temperature;
  const double gap = (double)ranking.entries[place].logit - ranking.entries[0].logit;
  const uint32_t which = tb_below(random, 5);
  if (which == 0)
    settings->top_k = (int32_t)(place + tb_below(random, 2));
  else if (which == 1)
    settings->min_p = nudged(random, exp(gap / temperature));
  else
    settings->top_p =
        nudged(random, (double)tb_reference_mass(ranking, place, temperature) /
                           (double)tb_reference_mass(ranking, ranking.count, temperature));
}

tb_test_case tb_random_case(tb_random *random, uint32_t vocab_size, tb_test_arena *arena) {
  tb_test_case test_case = tb_case_of(NULL, vocab_size);
  tombola_settings *settings = &test_case.settings;
  settings->seed =
      tb_one_in(random, 8) ? TB_PICK(random, uint64_t, 0, UINT64_MAX) : tb_random_word(random);
  settings->seed_is_literal = true;
  settings->temperature = tb_random_temperature(random);
  test_case.sample_index = TB_PICK(random, uint32_t, 0, 0, 1, 77, UINT32_MAX);
  test_case.output.count =
      tb_up_to(random, vocab_size < 64 ? 8 : 300) - 1; /* the position, which keys the noise */
  if (tb_one_in(random, 8)) {
    settings->seed = TB_LONG_SHOT_SEED;
    test_case.output.count = test_case.sample_index = 0;
  }

  float *logits = tb_random_logits(random, &test_case, arena);
  const tb_id_source source = {random, arena, vocab_size,
                               tb_favourites_of(logits, vocab_size, arena)};
  add_history(&source, &test_case, test_case.output.count);
  if (tb_one_in(random, 6)) poison(&source, &test_case, logits);
  tb_random_layout(random, &test_case, logits, arena);

  tb_random_truncation(random, vocab_size, settings);
  tb_test_arena scratch = {0};
  if (tb_one_in(random, settings->seed == TB_LONG_SHOT_SEED ? 1 : 3))
    aim_at_winner(random, &test_case, &scratch);
  tb_test_arena_free(&scratch);
  tb_random_report(random, vocab_size, settings);
  if (test_case.sparse) tb_avoid_raw_entropy(settings);
  if (tb_one_in(random, 4))
    test_case.kind =
        TB_PICK(random, tombola_row_kind, TOMBOLA_PEEK, TOMBOLA_SCORE, TOMBOLA_SCORE_ALL);
  if (test_case.kind == TOMBOLA_SCORE)
    test_case.score_tokens = tb_random_tokens(&source, tb_up_to(random, 64) - 1);
  return test_case;
}

tb_case_batch tb_random_cases(tb_random *random, uint32_t vocab_size, uint32_t count,
                              tb_test_arena *arena) {
  const tb_case_batch batch = {TB_NEW(arena, tb_test_case, count), TB_NEW(arena, tb_answer, count),
                               count};
  for (uint32_t i = 0; i < count; i++) {
    batch.cases[i] = tb_random_case(random, vocab_size, arena);
    batch.answers[i] = tb_reference(&batch.cases[i], arena);
  }
  return batch;
}
