/* Steps that are short to send and long to run are known for long before they start. */
#include "server/estimate.h"

#include "tests/support/testing.h"

enum { LONG = 1000000, BRIEF = 25000 };

static int32_t tokens[LONG];
static const tombola_tokens history = {tokens, LONG};

static uint64_t time_of(tombola_step step, const tb_sequences *sequences) {
  return tb_estimate_step(&step, 0, sequences).nanoseconds;
}

static void a_history_counts_only_where_it_is_read(const tb_fixture *fixture) {
  (void)fixture;
  tombola_settings searching = tombola_default_settings();
  searching.no_repeat_ngram = 2;
  const tombola_change adds[] = {{TOMBOLA_ADD, 1, .state.prompt = history},
                                 {TOMBOLA_ADD, 2, .state = {&searching, .prompt = history}}};
  tb_sequences held = {0};
  tb_arena scratch = {0};
  for (size_t i = 0; i < TB_COUNT(adds); i++)
    tb_assert_ok(tb_sequences_apply(&held, &adds[i], &scratch, NULL));

  const tombola_change costly[] = {
      adds[0], {TOMBOLA_FORK, 3, .source = 1}, {TOMBOLA_TRUNCATE, .sequence = 1}};
  for (size_t i = 0; i < TB_COUNT(costly); i++)
    assert_true(time_of((tombola_step){.changes = &costly[i], .change_count = 1}, &held) > LONG);
  tombola_step draw = {.vocab_size = 128256, .logits.rows = 1, .row_count = 1};
  draw.sequences = &adds[0].sequence;
  assert_true(time_of(draw, &held) < BRIEF);
  draw.sequences = &adds[1].sequence;
  assert_true(time_of(draw, &held) > LONG);
  const tombola_step stateless = {.row_count = 9, .states = &adds[1].state, .state_count = 1};
  assert_true(time_of(stateless, &held) > (uint64_t)9 * LONG);
  tb_sequences_free(&held);
  tb_arena_free(&scratch);
}

static void rows_that_share_their_logits_each_count(const tb_fixture *fixture) {
  (void)fixture;
  const tombola_step step = {
      .sparse = &(tombola_sparse_row){.count = LONG}, .sparse_count = 1, .row_count = 64};
  const tb_estimate estimate = tb_estimate_step(&step, 0, &(tb_sequences){0});
  assert_true(estimate.nanoseconds > LONG && !estimate.dense_logits);
}

int main(void) {
  const tb_test tests[] = {
      TB_TEST(a_history_counts_only_where_it_is_read),
      TB_TEST(rows_that_share_their_logits_each_count),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
