#include "tests/sdk/busy.h"

#include "tests/search/driver.h"
#include "tests/support/generate.h"

tb_test_case tb_busy_case(const tb_fixture *fixture, uint32_t prompt_length) {
  static const int32_t ids[] = {5, 6};
  static const tombola_tokens phrase = {ids, 2};
  static const tombola_bias bias = {7, 1};
  static const tombola_range range = {100, 200};
  int32_t *prompt = TB_NEW(fixture->arena, int32_t, prompt_length);
  for (uint32_t i = 0; i < prompt_length; i++) prompt[i] = (int32_t)(i * 7 % TB_BUSY_VOCAB);
  tb_test_case test_case =
      tb_case_of(tb_model_logits(fixture->random, TB_BUSY_VOCAB, fixture->arena), TB_BUSY_VOCAB);
  test_case.prompt = (tombola_tokens){prompt, prompt_length};
  tombola_settings *settings = &test_case.settings;
  settings->banned_tokens = settings->stop_tokens = phrase;
  settings->bad_words = settings->stop_sequences = (tombola_phrases){&phrase, 1};
  settings->banned_ranges = (tombola_ranges){&range, 1};
  settings->logit_bias = (tombola_biases){&bias, 1};
  settings->no_repeat_ngram = 2;
  settings->min_tokens = 10000;
  settings->repetition_penalty = 1.2;
  settings->frequency_penalty = 0.1;
  settings->top_k = 50;
  settings->top_p = 0.9;
  settings->logprobs = 5;
  return test_case;
}

tombola_state tb_busy_search(const tb_fixture *fixture) {
  tombola_settings *settings = TB_NEW(fixture->arena, tombola_settings, 1);
  *settings = tb_search_settings(30);
  settings->bad_words = tb_busy_case(fixture, 0).settings.bad_words;
  static const char *const excluded[] = {"7", "8"};
  return (tombola_state){settings, .trie = "catalog", .excluded = {excluded, 2}};
}
