/* Usage: model_test MODEL.gguf GRAMMAR_TEXT
 * What the adapter takes from a model: grammars, DRY's breakers and end tokens.
 * tests/models/test_llama.py supplies SmolLM2 and the grammar of JSON. */
#include "tests/support/testing.h"
#include "tombola_llama.h"
#include "tools/bench/llama_chain.h"

enum { MOST_TOKENS = 256, SEEDS = 4 };

static struct llama_model *model;
static const struct llama_vocab *vocab;
static int32_t vocab_size;
static const char *json;

static tombola_tokens tokens_of(const char *text, tb_test_arena *arena) {
  int32_t *ids = TB_NEW(arena, int32_t, MOST_TOKENS);
  const int32_t count =
      llama_tokenize(vocab, text, (int32_t)strlen(text), ids, MOST_TOKENS, false, true);
  assert_true(count > 0);
  return (tombola_tokens){ids, (size_t)count};
}

static struct llama_sampler *made(tombola_llama_options options) {
  tombola_error error;
  options.size = sizeof options;
  struct llama_sampler *sampler = tombola_llama_init(vocab, &options, &error);
  if (!sampler) fail_msg("%s", error.message);
  return sampler;
}

static llama_token selected(struct llama_sampler *sampler, llama_token_data_array candidates) {
  llama_sampler_apply(sampler, &candidates);
  return candidates.selected < 0 ? -1 : candidates.data[candidates.selected].id;
}

/* ---- Grammars ---- */

static const char *const grammar_cases[] = {
    "temperature=0.8 top_k=40 top_p=0.95 min_p=0.05",
    "temperature=2 top_k=40 top_p=0.95 min_p=0.05 repetition_penalty=1.3 dry_multiplier=0.8",
    "temperature=1.5 top_k=40 typical_p=0.9 xtc_probability=0.5 dynatemp_range=0.5",
    "temperature=0",
    "temperature=0 presence_penalty=-4",
    "temperature=1",
    "temperature=2 min_tokens=20",
    "temperature=3 top_k=5",
    "temperature=2 min_p=0.002",
    "temperature=2 top_p=0.9",
    "temperature=0.7 top_p=0.8 order=vllm frequency_penalty=0.5",
    "temperature=1.3 top_p=0.6 top_k=20 order=sglang",
    "temperature=2 top_n_sigma=1"};
enum { PAIRS = TB_COUNT(grammar_cases) * SEEDS };

/* Every sampler follows the one text, and has a twin that is given llama.cpp's full mask instead of
 * a grammar. The text takes turns that the model does not expect, so that it has to ask far. */
static void a_grammar_gives_the_full_masks_tokens(const tb_fixture *fixture) {
  const tombola_tokens prompt = tokens_of(
      "<|im_start|>user\nDescribe a city.<|im_end|>\n<|im_start|>assistant\n", fixture->arena);
  const tombola_tokens text = tokens_of(
      "{\"name\": \"K\\u00f6ln 市\", \"big\": true,\n \"at\": [50.9, {}, null]}<|im_end|>",
      fixture->arena);
  struct llama_sampler *lazy[PAIRS], *twins[PAIRS];
  for (size_t i = 0; i < PAIRS; i++) {
    tombola_settings settings = tb_llama_settings(grammar_cases[i / SEEDS]);
    settings.seed = i;
    tombola_llama_options options = {
        .settings = &settings, .prompt = prompt.ids, .prompt_count = prompt.count};
    twins[i] = made(options);
    options.grammar = json;
    lazy[i] = made(options);
  }
  struct llama_sampler *grammar = llama_sampler_init_grammar(vocab, json, "root");
  struct llama_context_params parameters = llama_context_default_params();
  parameters.n_ctx = parameters.n_batch = MOST_TOKENS;
  parameters.n_threads = parameters.n_threads_batch = 1;
  struct llama_context *context = llama_init_from_model(model, parameters);
  llama_token_data *masked = TB_NEW(fixture->arena, llama_token_data, (size_t)vocab_size);
  llama_token_data *plain = TB_NEW(fixture->arena, llama_token_data, (size_t)vocab_size);
  size_t surprises = 0;
  tombola_tokens unread = prompt;
  for (size_t position = 0; position < text.count; position++) {
    const llama_batch batch = llama_batch_get_one((int32_t *)unread.ids, (int32_t)unread.count);
    assert_int_equal(llama_decode(context, batch), 0);
    const float *logits = llama_get_logits_ith(context, -1);
    llama_token_data_array full = tb_llama_candidates(logits, vocab_size, masked);
    llama_sampler_apply(grammar, &full);
    const llama_token_data_array unmasked = tb_llama_candidates(logits, vocab_size, plain);
    for (size_t i = 0; i < PAIRS; i++) {
      const llama_token expected = selected(twins[i], full);
      if (expected < 0 || selected(lazy[i], unmasked) != expected)
        fail_msg("position %zu, seed %zu, %s", position, i, grammar_cases[i / SEEDS]);
      surprises += selected(twins[i], unmasked) != expected;
      llama_sampler_accept(lazy[i], text.ids[position]);
      llama_sampler_accept(twins[i], text.ids[position]);
    }
    llama_sampler_accept(grammar, text.ids[position]);
    unread = (tombola_tokens){text.ids + position, 1};
  }
  assert_true(surprises > PAIRS * text.count / 10);
  for (size_t i = 0; i < PAIRS; i++) {
    llama_sampler_free(lazy[i]);
    llama_sampler_free(twins[i]);
  }
  llama_free(context);
  llama_sampler_free(grammar);
}

/* Draws from equal logits, and accepts the token. */
static llama_token any_token(struct llama_sampler *sampler, tb_test_arena *arena) {
  const size_t count = (size_t)vocab_size;
  const float *flat = memset(TB_NEW(arena, float, count), 0, count * sizeof *flat);
  const llama_token token = selected(
      sampler, tb_llama_candidates(flat, vocab_size, TB_NEW(arena, llama_token_data, count)));
  if (token >= 0) llama_sampler_accept(sampler, token);
  return token;
}

/* A digit is a token of its own, and is in no other. */
static llama_token digit(const char *text, tb_test_arena *arena) {
  return *tokens_of(text, arena).ids;
}

static void a_grammar_follows_clones_and_prompts_and_then_the_model_ends(
    const tb_fixture *fixture) {
  tb_test_arena *arena = fixture->arena;
  struct llama_sampler *sampler = made((tombola_llama_options){.grammar = "root ::= \"12\" [0-9]"});
  for (int turn = 0; turn < 4; turn++) {
    assert_int_equal(any_token(sampler, arena), digit("1", arena));
    assert_int_equal(any_token(sampler, arena), digit("2", arena));
    struct llama_sampler *twin = llama_sampler_clone(sampler);
    assert_int_equal(any_token(twin, arena), any_token(sampler, arena));
    llama_sampler_free(sampler);
    sampler = twin;
    assert_true(llama_vocab_is_eog(vocab, any_token(sampler, arena)));
    tombola_finish finish;
    tb_assert_ok(tombola_llama_finish(sampler, &finish, NULL));
    assert_int_equal(finish, TOMBOLA_FINISH_STOP_TOKEN);
    tb_assert_ok(tombola_llama_set_prompt(sampler, &(llama_token){digit("7", arena)}, 1, NULL));
  }
  llama_token_data few[] = {{digit("3", arena), 9, 0}, {digit("1", arena), 0, 0}};
  assert_int_equal(selected(sampler, (llama_token_data_array){few, 2, -1, false}), few[1].id);
  llama_sampler_free(sampler);
}

static void a_grammar_sampler_may_wait_for_a_trigger(const tb_fixture *fixture) {
  tb_test_arena *arena = fixture->arena;
  const llama_token trigger = digit("1", arena);
  struct llama_sampler *grammar = llama_sampler_init_grammar_lazy_patterns(
      vocab, "root ::= \"12\"", "root", NULL, 0, &trigger, 1);
  llama_sampler_accept(grammar, trigger); /* The adapter's clone starts afresh. */
  struct llama_sampler *sampler = made((tombola_llama_options){.grammar_sampler = grammar});
  llama_sampler_free(grammar);
  llama_sampler_accept(sampler, digit("7", arena));
  llama_sampler_accept(sampler, trigger);
  assert_int_equal(any_token(sampler, arena), digit("2", arena));
  llama_sampler_free(sampler);
}

static void what_a_grammar_cannot_take_is_refused_before_it_aborts(const tb_fixture *fixture) {
  tombola_error error;
  tombola_llama_options options = {.size = sizeof options, .grammar = "root ::= ("};
  assert_null(tombola_llama_init(vocab, &options, &error));
  tb_assert_contains(error.message, "GBNF");
  struct llama_sampler *sampler = made((tombola_llama_options){.grammar = json});
  llama_sampler_accept(sampler, llama_vocab_bos(vocab));
  assert_int_equal(any_token(sampler, fixture->arena), -1);
  tb_assert_refused(tombola_llama_status(sampler, &error), TOMBOLA_INVALID_ARGUMENT, &error,
                    "the grammar forbids");
  llama_sampler_free(sampler);
}

/* ---- Breakers ---- */

/* DRY's penalty is 2 to the length of the repeat, which a rival at each depth reveals. */
static int repeat_length(struct llama_sampler *greedy, llama_token token) {
  int length = 0;
  for (;; length++) {
    llama_token_data pair[] = {{token, 0, 0}, {vocab_size - 1, -ldexpf(1.5F, length), 0}};
    if (selected(greedy, (llama_token_data_array){pair, 2, -1, false}) == token) return length;
  }
}

/* Returns the sum of the repeats' lengths, as a text is said again. */
static int compare_repeats(const char **breakers, size_t count, bool are_given,
                           tb_test_arena *arena) {
  const tombola_tokens text = tokens_of(
      "Then Mr. Smith said: \"the **old** mill is far away.\"\n\n# Notes\nWe saw Mr. Smithson, and "
      "walked on along the riverbank until it was quite dark",
      arena);
  const tombola_settings settings =
      tb_llama_settings("temperature=0 dry_multiplier=2 dry_base=2 dry_allowed_length=1");
  struct llama_sampler *ours =
      made((tombola_llama_options){.settings = &settings,
                                   .prompt = text.ids,
                                   .prompt_count = text.count,
                                   .dry_breakers = are_given ? breakers : NULL,
                                   .dry_breaker_count = are_given ? count : 0});
  struct llama_sampler *theirs = tb_llama_chain(
      &settings, llama_sampler_init_dry(vocab, MOST_TOKENS, 2, 2, 1, -1, breakers, count), text);
  int sum = 0;
  for (size_t i = 0; i < text.count; i++) {
    const int length = repeat_length(ours, text.ids[i]);
    assert_int_equal(length, repeat_length(theirs, text.ids[i]));
    sum += length;
    llama_sampler_accept(ours, text.ids[i]);
    llama_sampler_accept(theirs, text.ids[i]);
  }
  llama_sampler_free(ours);
  llama_sampler_free(theirs);
  return sum;
}

static void strings_break_repeats_where_llama_cpps_do(const tb_fixture *fixture) {
  const char *usual[] = {"\n", ":", "\"", "*"},
             *longer[] = {"r. Smith", "\n# Notes", "ked on", "ite"};
  const int unbroken = compare_repeats(usual, 0, true, fixture->arena);
  assert_true(compare_repeats(usual, TB_COUNT(usual), false, fixture->arena) < unbroken);
  for (size_t i = 0; i < TB_COUNT(longer); i++)
    assert_true(compare_repeats(longer + i, 1, true, fixture->arena) < unbroken);

  tombola_error error;
  const tombola_llama_options empty = {
      .size = sizeof empty, .dry_breakers = (const char *[]){""}, .dry_breaker_count = 1};
  assert_null(tombola_llama_init(vocab, &empty, &error));
  tb_assert_contains(error.message, "dry_breakers");
}

int main(int argc, char **argv) {
  llama_backend_init();
  model = argc == 3 ? llama_model_load_from_file(argv[1], llama_model_default_params()) : NULL;
  if (!model) return 2;
  vocab = llama_model_get_vocab(model);
  vocab_size = llama_vocab_n_tokens(vocab);
  json = argv[2];
  static const tb_test tests[] = {
      TB_TEST(a_grammar_gives_the_full_masks_tokens),
      TB_TEST(a_grammar_follows_clones_and_prompts_and_then_the_model_ends),
      TB_TEST(a_grammar_sampler_may_wait_for_a_trigger),
      TB_TEST(what_a_grammar_cannot_take_is_refused_before_it_aborts),
      TB_TEST(strings_break_repeats_where_llama_cpps_do),
  };
  const int failures = tb_run_tests(tests, TB_COUNT(tests));
  llama_model_free(model);
  llama_backend_free();
  return failures;
}
