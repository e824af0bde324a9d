/* A lazy mask gives the whole mask's token, and is asked about few tokens. */
#include "tests/support/generate.h"
#include "tests/support/testing.h"

enum { SEQUENCE = 1, LARGE = 32000 };

typedef struct oracle {
  const bool *allowed;
  bool *asked;
  uint32_t count;
  tombola_status status;
} oracle;

static tombola_status allows(void *context, const int32_t *tokens, uint32_t count, bool *allowed,
                             tombola_error *error) {
  oracle *self = context;
  assert_true(count >= 1 && count <= TOMBOLA_MAX_LAZY_BATCH);
  for (uint32_t i = 0; i < count; i++) {
    assert_false(self->asked[tokens[i]]);
    self->asked[tokens[i]] = true;
    allowed[i] = self->allowed[tokens[i]];
  }
  self->count += count;
  if (self->status) *error = (tombola_error){"the grammar broke"};
  return self->status;
}

/* Gives the case a mask that allows this share of the tokens, and returns the same mask, lazy. */
static oracle mask_at_random(const tb_fixture *fixture, tb_test_case *test_case, double share) {
  const uint32_t vocab_size = test_case->vocab_size, words = (vocab_size + 31) / 32;
  bool *allowed = TB_NEW(fixture->arena, bool, vocab_size);
  bool *asked = TB_NEW(fixture->arena, bool, vocab_size);
  uint32_t *bits = memset(TB_NEW(fixture->arena, uint32_t, words), 0, words * sizeof *bits);
  for (uint32_t token = 0; token < vocab_size; token++) {
    allowed[token] = tb_uniform(fixture->random) < share;
    asked[token] = false;
    bits[token / 32] |= (uint32_t)allowed[token] << token % 32;
  }
  test_case->masks = (tombola_masks){.data = (const int32_t *)bits, .rows = 1, .words = words};
  return (oracle){.allowed = allowed, .asked = asked};
}

/* Returns how many tokens were asked about. */
static uint32_t check_case(const tb_fixture *fixture, tb_test_case test_case, double share) {
  oracle lazy = mask_at_random(fixture, &test_case, share);
  const tb_answer whole = tb_run_case(fixture->handle, &test_case, fixture->arena);
  tb_add_sequence(fixture->handle, SEQUENCE, &test_case);
  int32_t token;
  const tombola_status status =
      tombola_peek_lazily(fixture->handle, SEQUENCE, test_case.logits, test_case.vocab_size,
                          &(tombola_lazy_mask){allows, &lazy}, &token, NULL);
  if (status != whole.status || token != whole.token) tb_print_case(&test_case);
  tb_assert_status(status, whole.status);
  assert_int_equal(token, whole.token);
  tb_assert_ok(
      tombola_apply(fixture->handle, &(tombola_change){TOMBOLA_DROP, .sequence = SEQUENCE}, NULL));
  return lazy.count;
}

/* Probabilities that fall as a power of the rank, as a model's do, in a random order. */
static float *power_law(const tb_fixture *fixture, uint32_t vocab_size, float exponent) {
  float *logits = TB_NEW(fixture->arena, float, vocab_size);
  for (uint32_t rank = 0; rank < vocab_size; rank++) {
    const uint32_t place = tb_below(fixture->random, rank + 1);
    if (place < rank) logits[rank] = logits[place];
    logits[place] = 9 - exponent * logf((float)rank + 1);
  }
  return logits;
}

static void random_draws_are_those_of_the_whole_mask(const tb_fixture *fixture) {
  tb_random *random = fixture->random;
  const uint64_t turns = tb_number_from_environment("TOMBOLA_CASES", 4000);
  uint64_t cut_short = 0;
  for (uint64_t turn = 0; turn < turns; turn++) {
    const uint32_t vocab_size = TB_PICK(random, uint32_t, 37, 300, 1100, 1100, 4500);
    tb_test_case test_case = tb_random_case(random, vocab_size, fixture->arena);
    test_case.kind = TOMBOLA_PEEK;
    test_case.sparse = NULL;
    test_case.dense = (tombola_logits){0};
    tombola_settings *settings = &test_case.settings;
    /* Half of the cases have rows and settings on which top-p's bound often decides. */
    if (turn % 2) {
      test_case.logits = power_law(fixture, vocab_size, TB_PICK(random, float, 1, 1.5F, 2, 3));
      tb_turn_off_random_stages(settings);
      settings->logprobs = -1;
      settings->entropy = false;
      settings->kept_tokens = 0;
      settings->temperature = TB_PICK(random, double, 0.7, 1, 1, 1.3);
      settings->top_k = TB_PICK(random, int32_t, 0, 0, 40, 100);
      settings->top_p = TB_PICK(random, double, 1, 0.5, 0.8, 0.95);
      settings->min_p = TB_PICK(random, double, 0, 0, 0.01);
    }
    const double share = TB_PICK(random, double, 0.001, 0.02, 0.3, 0.5, 0.95);
    cut_short += check_case(fixture, test_case, share) < vocab_size;
    tb_test_arena_free(fixture->arena);
  }
  assert_true(cut_short > turns / 3 && cut_short < turns - turns / 10);
}

static void usual_settings_ask_about_few_tokens(const tb_fixture *fixture) {
  static const struct {
    double temperature, top_p, min_p, share;
    int32_t top_k;
    uint32_t most_on_average;
  } cases[] = {{1, 1, 0, 1, 0, 1},           {0, 1, 0, 1, 0, 1},       {1, 1, 0, 0.5, 0, 40},
               {1, 1, 0, 0.9, 40, 64},       {1, 1, 0.05, 0.5, 0, 64}, {1, 0.9, 0, 0.5, 0, 400},
               {1, 0.95, 0.05, 0.3, 40, 100}};
  enum { TURNS = 40 };
  tb_test_case test_case = tb_case_of(power_law(fixture, LARGE, 2), LARGE);
  tombola_settings *settings = &test_case.settings;
  settings->order = TOMBOLA_ORDER_LLAMA_CPP;
  for (size_t i = 0; i < TB_COUNT(cases); i++) {
    settings->temperature = cases[i].temperature;
    settings->top_k = cases[i].top_k;
    settings->top_p = cases[i].top_p;
    settings->min_p = cases[i].min_p;
    uint32_t asked = 0;
    for (settings->seed = 0; settings->seed < TURNS; settings->seed++)
      asked += check_case(fixture, test_case, cases[i].share);
    if (asked > TURNS * cases[i].most_on_average)
      fail_msg("case %zu asks about %u tokens on average", i, asked / TURNS);
  }
}

static void a_nan_fails_the_draw_only_if_it_is_allowed(const tb_fixture *fixture) {
  float *logits = power_law(fixture, LARGE, 2);
  logits[77] = NAN;
  tb_test_case test_case = tb_case_of(logits, LARGE);
  for (int turn = 0; turn < 16; turn++) {
    test_case.settings.top_k = turn % 2 * 5;
    check_case(fixture, test_case, 0.5);
  }
}

static void failures_name_their_cause(const tb_fixture *fixture) {
  tb_test_case test_case = tb_case_of(power_law(fixture, LARGE, 2), LARGE);
  oracle broken = mask_at_random(fixture, &test_case, 1);
  broken.status = TOMBOLA_BAD_FILE;
  const tombola_lazy_mask mask = {allows, &broken};
  const float *logits = test_case.logits;
  tombola *handle = fixture->handle;
  tombola_error error;
  int32_t token;
  tb_assert_status(tombola_peek_lazily(handle, SEQUENCE, logits, LARGE, &mask, &token, NULL),
                   TOMBOLA_UNKNOWN_SEQUENCE);
  tb_add_sequence(handle, SEQUENCE, &test_case);
  tb_assert_refused(tombola_peek_lazily(handle, SEQUENCE, logits, LARGE, &mask, &token, &error),
                    TOMBOLA_BAD_FILE, &error, "the lazy mask failed: the grammar broke");
  assert_int_equal(token, -1);
  tb_assert_refused(tombola_peek_lazily(handle, SEQUENCE, logits, LARGE, NULL, &token, &error),
                    TOMBOLA_INVALID_ARGUMENT, &error, "no callback");
  tb_assert_refused(tombola_peek_lazily(handle, SEQUENCE, logits, 0, &mask, &token, &error),
                    TOMBOLA_INVALID_ARGUMENT, &error, "vocab_size");
  tb_assert_refused(tombola_peek_lazily(NULL, SEQUENCE, logits, LARGE, &mask, &token, &error),
                    TOMBOLA_INVALID_ARGUMENT, &error, "handle");
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(random_draws_are_those_of_the_whole_mask),
      TB_TEST(usual_settings_ask_about_few_tokens),
      TB_TEST(a_nan_fails_the_draw_only_if_it_is_allowed),
      TB_TEST(failures_name_their_cause),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
