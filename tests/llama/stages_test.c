/* Under the llama_cpp order, kept sets and probabilities against llama.cpp's own samplers. */
#include "tests/llama/rows.h"
#include "tools/bench/llama_chain.h"

enum { VOCAB = TB_GPT2_VOCAB };

#define DEFAULTS "temperature=0.8 top_k=40 top_p=0.95 min_p=0.05 "
#define PENALTIES "repetition_penalty=1.25 frequency_penalty=0.25 presence_penalty=0.25 "

/* llama.cpp's coin is not ours, so XTC's probability is 1. Its typical sampling takes the entropy
 * to be NaN if a candidate is -inf, so the last case's top-n-sigma leaves enough to fill top-k. */
static const char *const cases[] = {
    DEFAULTS,
    "temperature=1.5 top_p=0.5",
    "temperature=0.5 min_p=0.02",
    "temperature=2 top_p=0.7 min_p=0.1",
    (PENALTIES "temperature=0.7 top_k=200 top_p=0.9 min_p=0.01"),
    (PENALTIES "temperature=1.25 top_k=7"),
    "top_n_sigma=1",
    "top_n_sigma=2.5 temperature=3",
    "typical_p=0.2",
    "typical_p=0.7 top_k=100 temperature=1.5",
    "xtc_probability=1",
    "xtc_probability=1 xtc_threshold=0.02 min_p=0.01 temperature=0.7",
    "dynatemp_range=0.5 top_k=300",
    "dynatemp_range=1.5 dynatemp_exponent=0.5 min_p=0.01",
    "dynatemp_range=0.3 dynatemp_exponent=2 temperature=0.8",
    "min_keep=12 top_p=0.3",
    "min_keep=12 min_p=0.5",
    "min_keep=12 typical_p=0.1",
    "min_keep=5 top_k=6 xtc_probability=1 xtc_threshold=0.05",
    (DEFAULTS PENALTIES
     "top_n_sigma=3 typical_p=0.9 xtc_probability=1 dynatemp_range=0.4 min_keep=3"),
};

/* Whether the kept sets are the same, and the probabilities as near as f32 sums leave them. */
static bool agrees(const tb_fixture *fixture, const tb_test_case *test_case) {
  struct llama_sampler *chain = tb_llama_chain(&test_case->settings, NULL, test_case->output);
  llama_token_data_array theirs = tb_llama_candidates(
      test_case->logits, VOCAB, TB_NEW(fixture->arena, llama_token_data, VOCAB));
  llama_sampler_apply(chain, &theirs);
  llama_sampler_free(chain);
  const float *ours = tb_run_case(fixture->handle, test_case, fixture->arena).scores;
  size_t only_ours = 0;
  for (uint32_t token = 0; token < VOCAB; token++) only_ours += ours[token] > -INFINITY;
  /* Dynamic temperature follows an entropy that llama.cpp sums in f32, and the error in a
   * temperature grows with a token's depth. */
  const bool sums_whole_row = test_case->settings.dynatemp_range > 0 && theirs.size == VOCAB;
  const double tolerance = sums_whole_row ? 1e-2 : 2e-5;
  for (size_t i = 0; i < theirs.size; i++) {
    const llama_token_data kept = theirs.data[i];
    if (kept.logit == -INFINITY) continue; /* which is how its top-n-sigma drops a token */
    if (ours[kept.id] == -INFINITY) return false;
    if (!(fabs(exp((double)ours[kept.id]) - kept.p) <= tolerance * kept.p + 1e-30)) return false;
    only_ours--;
  }
  return !only_ours;
}

static void each_stage_keeps_what_llama_cpps_does(const tb_fixture *fixture) {
  size_t failures = 0, differ_in_vllm_order = 0;
  for (uint32_t row = 0; row < TB_GPT2_ROWS; row++) {
    tb_test_case test_case = tb_case_of(tb_gpt2_row(fixture, row), VOCAB);
    test_case.kind = TOMBOLA_SCORE_ALL;
    test_case.output = TB_TOKENS(13, 262, 11, 262, 257, 13, 383, 262, 198);
    for (size_t i = 0; i < TB_COUNT(cases); i++) {
      test_case.settings = tb_llama_settings(cases[i]);
      test_case.settings.logprobs_mode = TOMBOLA_LOGPROBS_PROCESSED;
      test_case.settings.penalty_window = 7;
      if (!agrees(fixture, &test_case)) {
        print_error("row %u differs under %s\n", row, cases[i]);
        failures++;
      }
      /* The comparison has to be fine enough to tell two orders apart. */
      test_case.settings.order = TOMBOLA_ORDER_VLLM;
      if (i == 0) differ_in_vllm_order += !agrees(fixture, &test_case);
    }
    tb_test_arena_free(fixture->arena);
  }
  assert_int_equal(failures, 0);
  assert_true(differ_in_vllm_order > TB_GPT2_ROWS / 2);
}

int main(void) {
  static const tb_test tests[] = {TB_TEST(each_stage_keeps_what_llama_cpps_does)};
  return tb_run_tests(tests, TB_COUNT(tests));
}
