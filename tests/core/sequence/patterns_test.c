/* Phrases and n-grams against the reference, at sizes that the random settings do not reach. */
#include "tests/support/generate.h"
#include "tests/support/testing.h"

enum { VOCAB = 50 };

static int32_t *random_ids(const tb_fixture *fixture, size_t count, uint32_t limit) {
  int32_t *ids = TB_NEW(fixture->arena, int32_t, count);
  for (size_t i = 0; i < count; i++) ids[i] = (int32_t)tb_below(fixture->random, limit);
  return ids;
}

/* A loop with a few flaws, so that long matches overlap, and some fail late. */
static tombola_tokens flawed_loop(const tb_fixture *fixture, size_t count) {
  int32_t *ids = random_ids(fixture, count, 1 + tb_up_to(fixture->random, VOCAB / 2));
  const size_t period = tb_up_to(fixture->random, 700);
  for (size_t i = period; i < count; i++) ids[i] = ids[i - period];
  for (uint32_t flaws = tb_below(fixture->random, 5); flaws; flaws--)
    ids[tb_below(fixture->random, count)] = (int32_t)tb_below(fixture->random, VOCAB);
  return (tombola_tokens){ids, count};
}

static tb_test_case case_after(const tb_fixture *fixture, tombola_tokens history) {
  tb_test_case test_case =
      tb_case_of(tb_model_logits(fixture->random, VOCAB, fixture->arena), VOCAB);
  const size_t split = tb_below(fixture->random, history.count);
  test_case.prompt = (tombola_tokens){history.ids, split};
  test_case.output = (tombola_tokens){history.ids + split, history.count - split};
  test_case.settings.logprobs = VOCAB;
  test_case.settings.logprobs_mode = TOMBOLA_LOGPROBS_PROCESSED;
  return test_case;
}

static void long_ngrams_forbid_what_the_reference_does(const tb_fixture *fixture) {
  int narrowed = 0;
  for (int turn = 0; turn < 300; turn++) {
    tb_test_case test_case = case_after(fixture, flawed_loop(fixture, 3000));
    test_case.settings.no_repeat_ngram =
        TB_PICK(fixture->random, int32_t, 1, 2, 9, 33, 257, 258, 600, 1023, 1024);
    narrowed += tb_checked_answer(fixture, &test_case).top_count < VOCAB;
    tb_test_arena_free(fixture->arena);
  }
  assert_true(narrowed >= 150 && narrowed <= 290);
}

/* Most are random. Some are the history's end and one more token, perhaps with another start. */
static tombola_phrases phrases_near(const tb_fixture *fixture, tombola_tokens history) {
  const size_t count = TB_PICK(fixture->random, size_t, 41, 300, 1500);
  tombola_tokens *phrases = TB_NEW(fixture->arena, tombola_tokens, count);
  for (size_t i = 0; i < count; i++) {
    const size_t lead = 3 + tb_below(fixture->random, 40);
    int32_t *ids = random_ids(fixture, lead + 1, VOCAB);
    const size_t own = tb_below(fixture->random, 2);
    if (tb_below(fixture->random, count) < 30)
      memcpy(ids + own, history.ids + history.count - lead + own, (lead - own) * sizeof *ids);
    phrases[i] = (tombola_tokens){ids, lead + 1};
  }
  return (tombola_phrases){phrases, count};
}

static void many_long_phrases_forbid_and_stop_as_the_reference_does(const tb_fixture *fixture) {
  int narrowed = 0, stopped = 0;
  for (int turn = 0; turn < 100; turn++) {
    const tombola_tokens history = flawed_loop(fixture, 100);
    tb_test_case test_case = case_after(fixture, history);
    test_case.settings.bad_words = phrases_near(fixture, history);
    test_case.settings.stop_sequences = phrases_near(fixture, history);
    const tb_answer answer = tb_checked_answer(fixture, &test_case);
    narrowed += !answer.status && answer.top_count < VOCAB;
    stopped += !answer.status && answer.finish == TOMBOLA_FINISH_STOP_SEQUENCE;
    tb_test_arena_free(fixture->arena);
  }
  assert_true(narrowed > 50 && stopped > 5);
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(long_ngrams_forbid_what_the_reference_does),
      TB_TEST(many_long_phrases_forbid_and_stop_as_the_reference_does),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
