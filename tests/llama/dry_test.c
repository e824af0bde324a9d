/* DRY against llama.cpp's own sampler, on gpt2's rows. */
#include "tests/llama/dry_with_breakers.h"
#include "tests/llama/rows.h"
#include "tests/support/generate.h"
#include "tests/support/testing.h"
#include "tools/bench/llama_chain.h"

enum { VOCAB = TB_GPT2_VOCAB, MOST_HISTORY = 600, TRIALS = 160 };

/* Likely tokens, ending with a copy of an earlier passage. */
static tombola_tokens repetitive_text(tb_random *random, tombola_tokens likely,
                                      tb_test_arena *arena) {
  const uint32_t count = 40 + tb_below(random, MOST_HISTORY - 40);
  const uint32_t copied = tb_up_to(random, 12), distance = tb_up_to(random, count - copied);
  int32_t *ids = TB_NEW(arena, int32_t, count);
  for (uint32_t i = 0; i < count; i++)
    ids[i] = i < count - copied ? likely.ids[tb_up_to(random, (uint32_t)likely.count) - 1]
                                : ids[i - distance];
  return (tombola_tokens){ids, count};
}

/* What llama.cpp's repetition penalty and then its DRY make of the case's logits. */
static float *their_logits(const tb_test_case *test_case, tb_test_arena *arena) {
  const tombola_settings *settings = &test_case->settings;
  struct llama_sampler *chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
  llama_sampler_chain_add(
      chain, llama_sampler_init_penalties(MOST_HISTORY, (float)settings->repetition_penalty, 0, 0));
  llama_sampler_chain_add(chain, tb_llama_dry(settings, MOST_HISTORY));
  for (size_t i = 0; i < test_case->prompt.count; i++)
    llama_sampler_accept(chain, test_case->prompt.ids[i]);
  llama_token_data *data = TB_NEW(arena, llama_token_data, VOCAB);
  llama_token_data_array candidates = tb_llama_candidates(test_case->logits, VOCAB, data);
  llama_sampler_apply(chain, &candidates);
  llama_sampler_free(chain);
  float *logits = TB_NEW(arena, float, VOCAB);
  for (size_t i = 0; i < VOCAB; i++) logits[data[i].id] = data[i].logit;
  return logits;
}

static void dry_gives_llama_cpps_logits(const tb_fixture *fixture) {
  tb_random *random = fixture->random;
  tb_test_arena *arena = fixture->arena;
  int penalised = 0;
  for (uint32_t trial = 0; trial < TRIALS; trial++) {
    tb_test_case ours = tb_case_of(tb_gpt2_row(fixture, trial % TB_GPT2_ROWS), VOCAB);
    ours.kind = TOMBOLA_SCORE_ALL;
    ours.settings.logprobs_mode = TOMBOLA_LOGPROBS_PROCESSED;
    tb_test_case theirs = ours;
    const tombola_tokens likely = tb_favourites_of(ours.logits, VOCAB, arena);
    ours.prompt = repetitive_text(random, likely, arena);
    ours.settings.repetition_penalty = TB_PICK(random, double, 1, 1.25);
    const float *without = tb_run_case(fixture->handle, &ours, arena).scores;
    ours.settings.dry_multiplier = TB_PICK(random, double, 0.8, 0.3, 2);
    ours.settings.dry_base = TB_PICK(random, double, 1.75, 1.1, 1);
    ours.settings.dry_allowed_length = TB_PICK(random, int32_t, 0, 1, 2, 2, 4);
    ours.settings.dry_window = TB_PICK(random, int32_t, -1, -1, 64, 9);
    const tombola_tokens breakers[] = {
        {likely.ids + 9, 1}, {likely.ids + 2, 2}, {likely.ids + 4, 1}};
    ours.settings.dry_breakers = (tombola_phrases){breakers, 1 + tb_below(random, 3)};
    theirs.logits = their_logits(&ours, arena);
    const float *actual = tb_run_case(fixture->handle, &ours, arena).scores;
    const float *expected = tb_run_case(fixture->handle, &theirs, arena).scores;
    assert_memory_equal(actual, expected, VOCAB * sizeof *actual);
    penalised += memcmp((const char *)actual, (const char *)without, VOCAB * sizeof *actual) != 0;
    tb_test_arena_free(arena);
  }
  assert_true(penalised > TRIALS / 2);
}

int main(void) {
  static const tb_test tests[] = {TB_TEST(dry_gives_llama_cpps_logits)};
  return tb_run_tests(tests, TB_COUNT(tests));
}
