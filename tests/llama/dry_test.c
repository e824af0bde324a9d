/* DRY against llama.cpp's own sampler, on gpt2's rows. */
#include "client/cli/files/logits_file.h"
#include "tests/llama/dry_with_breakers.h"
#include "tests/support/generate.h"
#include "tests/support/testing.h"

enum { VOCAB = 50257, ROWS = 16, MOST_HISTORY = 600, TRIALS = 160 };

/* As f32, shifted to be logprobs. */
static const float *real_row(const tb_fixture *fixture, const tb_logits_file *file, uint32_t row) {
  float *logits = TB_NEW(fixture->arena, float, VOCAB);
  const tombola_step step = {.size = sizeof step,
                             .vocab_size = VOCAB,
                             .logits = tb_logits_file_rows(file, row, 1),
                             .row_count = 1,
                             .kinds = &(tombola_row_kind){TOMBOLA_SCORE_ALL}};
  const tombola_results results = {
      .size = sizeof results, .scores = logits, .scores_capacity = VOCAB};
  tb_assert_ok(tombola_run(fixture->handle, &step, &results, NULL));
  return logits;
}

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
  for (llama_token token = 0; token < VOCAB; token++)
    data[token] = (llama_token_data){token, test_case->logits[token], 0};
  llama_sampler_apply(chain, &(llama_token_data_array){data, VOCAB, -1, false});
  llama_sampler_free(chain);
  float *logits = TB_NEW(arena, float, VOCAB);
  for (size_t i = 0; i < VOCAB; i++) logits[data[i].id] = data[i].logit;
  return logits;
}

static void dry_gives_llama_cpps_logits(const tb_fixture *fixture) {
  tb_random *random = fixture->random;
  tb_test_arena *arena = fixture->arena;
  tb_logits_file file;
  tb_assert_ok(tb_logits_file_open("tests/data/gpt2.npy", NULL, &file, NULL));
  int penalised = 0;
  for (uint32_t trial = 0; trial < TRIALS; trial++) {
    tb_test_case ours = tb_case_of(real_row(fixture, &file, trial % ROWS), VOCAB);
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
  tb_logits_file_close(&file);
  assert_true(penalised > TRIALS / 2);
}

int main(void) {
  static const tb_test tests[] = {TB_TEST(dry_gives_llama_cpps_logits)};
  return tb_run_tests(tests, TB_COUNT(tests));
}
