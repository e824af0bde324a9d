/* The llama.cpp adapter, on recorded logits. */
#include "tests/llama/rows.h"
#include "tests/support/reference.h"
#include "tests/support/testing.h"
#include "tombola_llama.h"
#include "tools/bench/llama_chain.h"

enum { VOCAB = TB_GPT2_VOCAB };

static llama_token applied(struct llama_sampler *sampler, const float *logits,
                           tb_test_arena *arena) {
  llama_token_data_array candidates =
      tb_llama_candidates(logits, VOCAB, TB_NEW(arena, llama_token_data, VOCAB));
  llama_sampler_apply(sampler, &candidates);
  return candidates.selected < 0 ? -1 : candidates.data[candidates.selected].id;
}

static void a_sampler_its_clone_and_its_reset_draw_the_references_tokens(
    const tb_fixture *fixture) {
  tb_test_case test_case = tb_case_of(tb_gpt2_row(fixture, 0), VOCAB);
  test_case.settings.top_k = 8;
  test_case.settings.presence_penalty = 1;
  tombola_settings given = test_case.settings;
  tb_assert_ok(tombola_settings_set(&given, "bad_words", "383;198,198", NULL));
  tb_assert_ok(tombola_settings_copy(&given, &test_case.settings, NULL));
  struct llama_sampler *sampler = tombola_llama_sampler(&given, VOCAB, NULL);
  tombola_settings_free(&given);
  int32_t output[12];
  for (size_t position = 0; position < TB_COUNT(output); position++) {
    test_case.output = (tombola_tokens){output, position};
    output[position] = tb_reference(&test_case, fixture->arena).token;
    assert_int_equal(applied(sampler, test_case.logits, fixture->arena), output[position]);
    llama_sampler_accept(sampler, output[position]);
    if (position % 4) continue;
    struct llama_sampler *twin = llama_sampler_clone(sampler);
    llama_sampler_free(sampler);
    sampler = twin;
  }
  llama_sampler_reset(sampler);
  assert_int_equal(applied(sampler, test_case.logits, fixture->arena), output[0]);
  llama_sampler_free(sampler);
  tombola_settings_free(&test_case.settings);
}

static void a_picked_seed_passes_to_clones_and_is_picked_again_on_reset(const tb_fixture *fixture) {
  static const float flat[VOCAB];
  struct llama_sampler *sampler = tombola_llama_sampler(NULL, VOCAB, NULL);
  const llama_token first = applied(sampler, flat, fixture->arena);
  struct llama_sampler *twin = llama_sampler_clone(sampler);
  assert_int_equal(applied(twin, flat, fixture->arena), first);
  int same = 0;
  for (int turn = 0; turn < 4; turn++) {
    llama_sampler_reset(twin);
    same += applied(twin, flat, fixture->arena) == first;
  }
  assert_true(same < 3);
  llama_sampler_free(twin);
  llama_sampler_free(sampler);
}

static struct llama_sampler *after_top_k(int32_t k, const tombola_settings *settings) {
  struct llama_sampler *chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
  llama_sampler_chain_add(chain, llama_sampler_init_top_k(k));
  llama_sampler_chain_add(chain, tombola_llama_sampler(settings, VOCAB, NULL));
  return chain;
}

static void at_the_end_of_a_chain_it_draws_from_what_is_left(const tb_fixture *fixture) {
  tb_test_case test_case = tb_case_of(tb_gpt2_row(fixture, 1), VOCAB);
  for (test_case.settings.seed = 0; test_case.settings.seed < 20; test_case.settings.seed++) {
    test_case.settings.top_k = 0;
    struct llama_sampler *chain = after_top_k(30, &test_case.settings);
    test_case.settings.top_k = 30;
    assert_int_equal(applied(chain, test_case.logits, fixture->arena),
                     tb_run_case(fixture->handle, &test_case, fixture->arena).token);
    llama_sampler_free(chain);
  }
}

static void a_failure_selects_nothing_and_names_its_cause(const tb_fixture *fixture) {
  tombola_error error;
  tombola_settings settings = tombola_default_settings();
  settings.top_p = 2;
  assert_null(tombola_llama_sampler(&settings, VOCAB, &error));
  tb_assert_contains(error.message, "top_p");
  struct llama_sampler *sampler = tombola_llama_sampler(NULL, VOCAB, NULL),
                       *greedy = llama_sampler_init_greedy();
  float *logits = tb_gpt2_row(fixture, 0);
  logits[9] = NAN;
  assert_int_equal(applied(sampler, logits, fixture->arena), -1);
  tb_assert_refused(tombola_llama_status(sampler, &error), TOMBOLA_BAD_LOGITS, &error, "token 9");
  logits[9] = 0;
  assert_true(applied(sampler, logits, fixture->arena) >= 0);
  tb_assert_ok(tombola_llama_status(sampler, NULL));
  tb_assert_refused(tombola_llama_status(greedy, &error), TOMBOLA_INVALID_ARGUMENT, &error,
                    "not one from");
  llama_sampler_free(greedy);
  llama_sampler_free(sampler);
}

/* What llama_sampler_sample does, which aborts where this fails. */
static llama_token sampled(struct llama_sampler *sampler, const float *logits,
                           tb_test_arena *arena) {
  const llama_token token = applied(sampler, logits, arena);
  assert_true(token >= 0);
  llama_sampler_accept(sampler, token);
  return token;
}

static tombola_finish finish_of(struct llama_sampler *sampler) {
  tombola_finish finish;
  tb_assert_ok(tombola_llama_finish(sampler, &finish, NULL));
  return finish;
}

/* The best tokens are 1, 2 and 3. */
static const float descending[VOCAB] = {0, 9, 8, 7};

static void a_chain_tells_that_it_has_ended_and_stays_so(const tb_fixture *fixture) {
  static const struct {
    const char *name, *value;
    tombola_finish finish;
  } cases[] = {{"stop_tokens", "2", TOMBOLA_FINISH_STOP_TOKEN},
               {"stop_sequences", "1,2", TOMBOLA_FINISH_STOP_SEQUENCE},
               {"max_tokens", "2", TOMBOLA_FINISH_MAX_TOKENS}};
  for (size_t i = 0; i < TB_COUNT(cases); i++) {
    tombola_settings settings = tombola_default_settings();
    settings.temperature = 0;
    settings.presence_penalty = 5;
    tb_assert_ok(tombola_settings_set(&settings, cases[i].name, cases[i].value, NULL));
    struct llama_sampler *chain = after_top_k(3, &settings);
    for (llama_token token = 1; token <= 2; token++) {
      assert_int_equal(finish_of(chain), TOMBOLA_FINISH_RUNNING);
      assert_int_equal(sampled(chain, descending, fixture->arena), token);
    }
    for (int late = 0; late < 3; late++) {
      assert_int_equal(finish_of(chain), cases[i].finish);
      assert_int_equal(sampled(chain, descending, fixture->arena), settings.stop_tokens.count + 1);
      assert_int_equal(tombola_llama_status(chain, NULL), TOMBOLA_FINISHED);
    }
    llama_sampler_reset(chain);
    assert_int_equal(finish_of(chain), TOMBOLA_FINISH_RUNNING);
    llama_sampler_free(chain);
    tombola_settings_free(&settings);
  }
}

static void past_the_end_it_selects_no_token_that_the_chain_forbade(const tb_fixture *fixture) {
  static const float without_the_stop[VOCAB] = {-INFINITY, 9};
  tombola_settings settings = tombola_default_settings();
  settings.stop_tokens = TB_TOKENS(0);
  settings.max_tokens = 0;
  struct llama_sampler *sampler = tombola_llama_sampler(&settings, VOCAB, NULL);
  assert_int_equal(sampled(sampler, descending, fixture->arena), 0);
  assert_int_equal(sampled(sampler, without_the_stop, fixture->arena), 1);
  llama_sampler_free(sampler);
}

static void a_prompt_is_history_and_not_output(const tb_fixture *fixture) {
  tb_test_case test_case = tb_case_of(tb_gpt2_row(fixture, 0), VOCAB);
  test_case.settings.top_k = 30;
  test_case.settings.repetition_penalty = 3;
  test_case.settings.max_tokens = 16;
  int32_t prompt[28], output[16];
  /* The prompt has the likely tokens, so that its penalty changes the draws. */
  struct llama_sampler *chain = after_top_k(0, &test_case.settings);
  for (size_t i = 0; i < TB_COUNT(prompt); i++) {
    test_case.prompt = (tombola_tokens){prompt, i};
    prompt[i] = tb_run_case(fixture->handle, &test_case, fixture->arena).token;
    llama_sampler_accept(chain, prompt[i]);
  }
  test_case.prompt.count = TB_COUNT(prompt);
  tb_assert_ok(tombola_llama_set_prompt(chain, prompt, TB_COUNT(prompt), NULL));
  for (size_t position = 0; position < TB_COUNT(output); position++) {
    assert_int_equal(finish_of(chain), TOMBOLA_FINISH_RUNNING);
    test_case.output = (tombola_tokens){output, position};
    output[position] = tb_run_case(fixture->handle, &test_case, fixture->arena).token;
    assert_int_equal(sampled(chain, test_case.logits, fixture->arena), output[position]);
    if (position % 8 != 4) continue;
    struct llama_sampler *twin = llama_sampler_clone(chain);
    llama_sampler_free(chain);
    chain = twin;
  }
  assert_int_equal(finish_of(chain), TOMBOLA_FINISH_MAX_TOKENS);
  llama_sampler_free(chain);
}

static void what_could_never_draw_is_refused_before_llama_cpp_can_abort(const tb_fixture *fixture) {
  (void)fixture;
  tombola_error error;
  tombola_settings settings = tombola_default_settings();
  settings.banned_tokens = TB_TOKENS(VOCAB);
  assert_null(tombola_llama_sampler(&settings, VOCAB, &error));
  tb_assert_contains(error.message, "50257");
  settings = tombola_default_settings();
  settings.beam_width = 2;
  assert_null(tombola_llama_sampler(&settings, VOCAB, &error));
  tb_assert_contains(error.message, "beam");

  struct llama_sampler *chain = after_top_k(3, NULL);
  tb_assert_refused(tombola_llama_set_prompt(chain, &(llama_token){LLAMA_TOKEN_NULL}, 1, &error),
                    TOMBOLA_INVALID_ARGUMENT, &error, "prompt");
  llama_sampler_chain_add(chain, llama_sampler_init_dist(1));
  tb_assert_refused(tombola_llama_set_prompt(chain, NULL, 0, &error), TOMBOLA_INVALID_ARGUMENT,
                    &error, "a chain that ends with one");
  llama_sampler_free(chain);
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(a_sampler_its_clone_and_its_reset_draw_the_references_tokens),
      TB_TEST(a_picked_seed_passes_to_clones_and_is_picked_again_on_reset),
      TB_TEST(at_the_end_of_a_chain_it_draws_from_what_is_left),
      TB_TEST(a_failure_selects_nothing_and_names_its_cause),
      TB_TEST(a_chain_tells_that_it_has_ended_and_stays_so),
      TB_TEST(past_the_end_it_selects_no_token_that_the_chain_forbade),
      TB_TEST(a_prompt_is_history_and_not_output),
      TB_TEST(what_could_never_draw_is_refused_before_llama_cpp_can_abort),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
