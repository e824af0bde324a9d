#include "core/settings/table.h"
#include "tests/support/testing.h"

static bool same_value(const tombola_settings *a, const tombola_settings *b,
                       const tb_setting *which) {
  size_t size = tb_is_list(which) ? sizeof(tb_list) : sizeof(int32_t);
  if (which->type == TB_SETTING_NUMBER || which->type == TB_SETTING_SEED) size = sizeof(double);
  if (which->type == TB_SETTING_FLAG) size = sizeof(bool);
  return !memcmp(tb_setting_in(a, which), tb_setting_in(b, which), size);
}

static void assert_defaults(const tombola_settings *settings) {
  const tombola_settings defaults = tombola_default_settings();
  for (size_t i = 0; i < tb_setting_count; i++)
    if (!same_value(settings, &defaults, &tb_settings[i]))
      fail_msg("%s is not its default", tb_settings[i].info.name);
}

static tombola_settings settings_from(const char *const pairs[][2], size_t count) {
  tombola_settings settings = tombola_default_settings();
  for (size_t i = 0; i < count; i++)
    tb_assert_ok(tombola_settings_set(&settings, pairs[i][0], pairs[i][1], NULL));
  tb_assert_ok(tombola_settings_check(&settings, NULL));
  return settings;
}

static void each_default_text_sets_the_default(const tb_fixture *fixture) {
  (void)fixture;
  size_t count = 0;
  for (const tombola_setting_info *info; (info = tombola_setting_at(count)); count++) {
    assert_true(*info->name && *info->syntax && *info->help);
    tombola_settings settings = tombola_default_settings();
    if (info->default_text)
      tb_assert_ok(tombola_settings_set(&settings, info->name, info->default_text, NULL));
    assert_defaults(&settings);
  }
  assert_int_equal(count, tb_setting_count);
}

static void each_scalar_is_set_by_its_name(const tb_fixture *fixture) {
  (void)fixture;
  static const char *const pairs[][2] = {{"no_repeat_ngram", "3"},
                                         {"repetition_penalty", "1.25"},
                                         {"frequency_penalty", "-.5"},
                                         {"presence_penalty", "2e-1"},
                                         {"penalize_prompt", "True"},
                                         {"penalty_window", " 64 "},
                                         {"temperature", "0.7"},
                                         {"min_p", "0.05"},
                                         {"top_k", "2147483647"},
                                         {"top_p", "0.9"},
                                         {"seed", "0"},
                                         {"logprobs", "5"},
                                         {"logprobs_mode", "processed"},
                                         {"min_tokens", "2"},
                                         {"max_tokens", "9"}};
  const tombola_settings set = settings_from(pairs, TB_COUNT(pairs));
  assert_true(set.no_repeat_ngram == 3 && set.repetition_penalty == 1.25);
  assert_true(set.frequency_penalty == -0.5 && set.presence_penalty == 0.2);
  assert_true(set.penalize_prompt && set.penalty_window == 64);
  assert_true(set.temperature == 0.7 && set.min_p == 0.05);
  assert_true(set.top_k == INT32_MAX && set.top_p == 0.9 && set.seed == 0);
  assert_true(set.logprobs == 5 && set.logprobs_mode == TOMBOLA_LOGPROBS_PROCESSED);
  assert_true(set.min_tokens == 2 && set.max_tokens == 9);
}

static void assert_tokens(tombola_tokens actual, tombola_tokens expected) {
  assert_int_equal(actual.count, expected.count);
  assert_memory_equal(actual.ids, expected.ids, expected.count * sizeof *expected.ids);
}

static void each_list_is_set_by_its_name_and_replaces_the_one_before(const tb_fixture *fixture) {
  (void)fixture;
  static const char *const pairs[][2] = {
      {"banned_tokens", "8,9"},       {"banned_ranges", "-5:2, 7:7"}, {"allowed_tokens", ""},
      {"bad_words", "1;2;3;4;5,6"},   {"logit_bias", "5:-inf,9:1.5"}, {"stop_tokens", "4194303"},
      {"stop_sequences", "1, 2 ; 3"}, {"banned_tokens", "3,1,2"}};
  tombola_settings set = settings_from(pairs, TB_COUNT(pairs));
  assert_tokens(set.banned_tokens, TB_TOKENS(3, 1, 2));
  assert_int_equal(set.banned_ranges.count, 2);
  assert_memory_equal(set.banned_ranges.items, TB_TOKENS(-5, 2, 7, 7).ids,
                      2 * sizeof(tombola_range));
  assert_true(set.allowed_tokens.ids && !set.allowed_tokens.count);
  assert_int_equal(set.bad_words.count, 5);
  assert_tokens(set.bad_words.items[4], TB_TOKENS(5, 6));
  const tombola_bias *biases = set.logit_bias.items;
  assert_true(set.logit_bias.count == 2 && biases[0].token == 5 && biases[0].bias == -INFINITY);
  assert_true(biases[1].token == 9 && biases[1].bias == 1.5F);
  assert_tokens(set.stop_tokens, TB_TOKENS(4194303));
  assert_tokens(set.stop_sequences.items[0], TB_TOKENS(1, 2));
  assert_tokens(set.stop_sequences.items[1], TB_TOKENS(3));
  tombola_settings_free(&set);
  assert_defaults(&set);
  tombola_settings_free(NULL);
}

static void text_at_the_edge_of_a_type_keeps_its_meaning(const tb_fixture *fixture) {
  (void)fixture;
  static const char *const pairs[][2] = {{"seed", "18446744073709551615"},
                                         {"temperature", "1e-999"}};
  const tombola_settings set = settings_from(pairs, TB_COUNT(pairs));
  assert_true(set.seed == UINT64_MAX && set.seed_is_literal);
  assert_true(set.temperature > 0);
}

static void a_refusal_names_the_setting_and_changes_nothing(const tb_fixture *fixture) {
  (void)fixture;
  static const char *const cases[][7] = {
      {"banned_tokens", "-1", "4194304", "1,", "1 2", "1.5", "4294967297"},
      {"banned_ranges", "5:4", "5", "5:", ":5", "1:2:3"},
      {"allowed_tokens", "-1", ",", "a"},
      {"bad_words", "1;;2", "1,;2", "1;-2"},
      {"no_repeat_ngram", "-1", "1025", ""},
      {"logit_bias", "1:nan", "1:inf", "1:1e39", "-1:0", "1", "1:"},
      {"repetition_penalty", "0", "-1", "nan", "inf", "1e39", "1e-60"},
      {"frequency_penalty", "nan", "-inf", "1e39"},
      {"presence_penalty", "nan", "inf", "-1e39"},
      {"penalize_prompt", "yes", "2", "truely", ""},
      {"penalty_window", "-2", "1e3"},
      {"temperature", "-0.1", "nan", "inf", "0,7", "", "-1e-999"},
      {"min_p", "-0.1", "1.1", "nan"},
      {"top_k", "-2", "2147483648", "99999999999999999999", "5.0", "0x10"},
      {"top_p", "-0.1", "1.0001", "nan", "90%"},
      {"order", "llama", "hf", "0", ""},
      {"seed", "-2", " -10", "18446744073709551616", "1.5", ""},
      {"logprobs", "-2"},
      {"logprobs_mode", "cooked", "rawer", "1", ""},
      {"entropy", "yes"},
      {"kept_tokens", "-1", "1.5"},
      {"stop_tokens", "-1", "1;2"},
      {"stop_sequences", ";", "4194304"},
      {"min_tokens", "-1"},
      {"max_tokens", "-2"},
      {"ignore_stop_tokens", "yes"},
      {"rule", "tree", "1"},
      {"acceptance_threshold", "-0.1", "1.5", "nan"},
      {"draft_temperature", "-0.5", "-2", "inf", "nan"},
      {"draft_min_p", "-0.5", "1.1", "nan"},
      {"draft_top_k", "-2", "1.5"},
      {"draft_top_p", "-0.5", "1.1", "nan"},
      {"draft_unconstrained", "yes"},
      {"beam_width", "-1", "4097"},
      {"length_penalty", "nan", "17", "-17"},
      {"early_stopping", "always", "1"},
      {"beam_softmax", "all"},
      {"beam_widths", "0", "4,4097", "-1", "2;3"},
      {"beam_margin", "-0.5", "inf", "nan"},
      {"beam_prefix_cap", "-1", "4097"},
      {"beam_prefix_length", "0"},
      {"beam_sampling", "yes"},
      {"chain", "top_p,", "top-p", "topk", "top_pp", "1", "top_k;top_p"},
      {"top_n_sigma", "-1", "nan", "inf"},
      {"typical_p", "-0.1", "1.1", "nan"},
      {"epsilon_cutoff", "-0.1", "1.1", "nan"},
      {"eta_cutoff", "-0.1", "1.1", "nan"},
      {"xtc_probability", "-0.1", "1.1", "nan"},
      {"xtc_threshold", "-0.1", "1.1", "nan"},
      {"dynatemp_range", "-0.1", "inf", "nan"},
      {"dynatemp_exponent", "-1", "inf", "nan"},
      {"min_keep", "-1", "1.5"},
      {"sequence_bias", "1,2", ":1", "1:inf"},
      {"forced_tokens", "-1"},
      {"penalty_exempt", "-1"},
      {"no_repeat_ngram_window", "-2"},
      {"bad_words_in_prompt", "maybe"},
      {"repetition_in_prompt", "2"},
      {"dry_multiplier", "-1", "1e39", "nan"},
      {"dry_base", "0.99", "inf"},
      {"dry_allowed_length", "-1"},
      {"dry_window", "-2"},
      {"dry_breakers", "1;;2"},
      {"thinking_start", "1;2"},
      {"thinking_end", "-1"},
      {"thinking_budget", "-2"},
      {"thinking_message", "4194304"},
      {"loop_period", "-1", "1025"},
      {"loop_count", "1", "1025"}};
  assert_int_equal(TB_COUNT(cases), tb_setting_count);
  tombola_settings settings = tombola_default_settings();
  tombola_error error;
  for (size_t i = 0; i < TB_COUNT(cases); i++) {
    assert_string_equal(cases[i][0], tombola_setting_at(i)->name);
    for (size_t value = 1; value < TB_COUNT(*cases) && cases[i][value]; value++) {
      if (tombola_settings_set(&settings, cases[i][0], cases[i][value], &error) !=
          TOMBOLA_INVALID_ARGUMENT)
        fail_msg("%s takes '%s'", cases[i][0], cases[i][value]);
      tb_assert_contains(error.message, cases[i][0]);
      assert_defaults(&settings);
    }
  }
  tb_assert_refused(tombola_settings_set(&settings, "top-p", "1", &error), TOMBOLA_INVALID_ARGUMENT,
                    &error, "top-p");
  tb_assert_status(tombola_settings_set(&settings, "top_p", NULL, NULL), TOMBOLA_INVALID_ARGUMENT);
}

static void the_check_sees_what_no_single_value_shows(const tb_fixture *fixture) {
  (void)fixture;
  const char *const causes[] = {"min_tokens", "logit_bias", "bad_words", "stop_tokens", "size"};
  tombola_settings cases[TB_COUNT(causes)];
  for (size_t i = 0; i < TB_COUNT(cases); i++) cases[i] = tombola_default_settings();
  cases[0].min_tokens = 3;
  cases[0].max_tokens = 2;
  cases[1].logit_bias = (tombola_biases){(const tombola_bias[]){{4, 1}, {2, 1}, {4, 1}}, 3};
  cases[2].bad_words = (tombola_phrases){&(const tombola_tokens){NULL, 0}, 1};
  cases[3].stop_tokens.count = 1;
  cases[4] = (tombola_settings){.temperature = 1};
  for (size_t i = 0; i < TB_COUNT(cases); i++) {
    tombola_error error;
    tb_assert_refused(tombola_settings_check(&cases[i], &error), TOMBOLA_INVALID_ARGUMENT, &error,
                      causes[i]);
  }
}

/* Above all for the sanitizers: a list's room is worked out from its text's length. */
static void any_text_is_taken_or_refused_by_name(const tb_fixture *fixture) {
  tombola_settings settings = tombola_default_settings();
  int taken = 0;
  for (int i = 0; i < 100000; i++) {
    const char *name = tombola_setting_at(tb_below(fixture->random, tb_setting_count))->name;
    const uint32_t length = tb_up_to(fixture->random, 16) - 1;
    char *text = TB_NEW(fixture->arena, char, length + 1);
    for (uint32_t at = 0; at < length; at++)
      text[at] = TB_PICK(fixture->random, char, '0', '1', '1', '7', '9', ',', ',', ';', ':', '-',
                         '.', ' ', 'e');
    tombola_error error;
    if (tombola_settings_set(&settings, name, text, &error))
      tb_assert_contains(error.message, name);
    else
      taken++;
  }
  tombola_settings_free(&settings);
  assert_true(taken > 5000);
}

static void a_copy_has_lists_of_its_own(const tb_fixture *fixture) {
  (void)fixture;
  const char *const pairs[][2] = {
      {"bad_words", "1,2;3"}, {"logit_bias", "4:0.5"}, {"allowed_tokens", ""}, {"top_k", "7"}};
  tombola_settings original = settings_from(pairs, TB_COUNT(pairs)), copy;
  tb_assert_ok(tombola_settings_copy(&original, &copy, NULL));
  assert_ptr_not_equal(copy.bad_words.items[1].ids, original.bad_words.items[1].ids);
  tombola_settings_free(&original);
  assert_true(copy.bad_words.count == 2 && copy.bad_words.items[0].ids[1] == 2 &&
              copy.bad_words.items[1].ids[0] == 3);
  assert_true(copy.logit_bias.items->bias == 0.5 && copy.top_k == 7);
  assert_true(copy.allowed_tokens.ids && !copy.allowed_tokens.count && !copy.banned_tokens.ids);
  tb_assert_ok(tombola_settings_set(&copy, "bad_words", "9", NULL));
  tb_assert_status(tombola_settings_copy(&(tombola_settings){0}, &copy, NULL),
                   TOMBOLA_INVALID_ARGUMENT);
  assert_int_equal(copy.bad_words.items->ids[0], 9);
  tombola_settings_free(&copy);
}

static void what_a_search_or_a_rule_cannot_honour_is_refused(const tb_fixture *fixture) {
  (void)fixture;
  const char *const cases[][2] = {{"temperature", "0"},
                                  {"min_p", "0.1"},
                                  {"top_k", "5"},
                                  {"top_p", "0.9"},
                                  {"logprobs", "0"},
                                  {"frequency_penalty", "1"},
                                  {"presence_penalty", "1"},
                                  {"acceptance_threshold", "0.1"}};
  for (size_t i = 0; i < TB_COUNT(cases); i++) {
    tombola_settings settings = tombola_default_settings();
    tb_assert_ok(tombola_settings_set(&settings, cases[i][0], cases[i][1], NULL));
    settings.beam_width = 2;
    tombola_error error;
    tb_assert_refused(tombola_settings_check(&settings, &error), TOMBOLA_INVALID_ARGUMENT, &error,
                      cases[i][0]);
  }
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(each_default_text_sets_the_default),
      TB_TEST(each_scalar_is_set_by_its_name),
      TB_TEST(each_list_is_set_by_its_name_and_replaces_the_one_before),
      TB_TEST(text_at_the_edge_of_a_type_keeps_its_meaning),
      TB_TEST(a_refusal_names_the_setting_and_changes_nothing),
      TB_TEST(the_check_sees_what_no_single_value_shows),
      TB_TEST(any_text_is_taken_or_refused_by_name),
      TB_TEST(a_copy_has_lists_of_its_own),
      TB_TEST(what_a_search_or_a_rule_cannot_honour_is_refused),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
