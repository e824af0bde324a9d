/* What each kind of row does to its sequence, and how rows name their inputs. */
#include "tests/support/batch.h"
#include "tests/support/testing.h"

enum { VOCAB = 1000 };

static const float flat[VOCAB] = {0};

typedef struct batch {
  tombola_step step;
  tombola_results results;
} batch;

/* Rows for these sequences, all over the flat logits. */
static batch batch_for(const tb_fixture *fixture, const uint64_t *sequences, uint32_t count) {
  batch made = {.step = tb_step_over(flat, VOCAB, count, fixture->arena)};
  made.step.sequences = sequences;
  made.results = tb_results_for(&made.step, fixture->arena);
  return made;
}

static tombola_status run(const tb_fixture *fixture, const batch *rows) {
  return tombola_run(fixture->handle, &rows->step, &rows->results, NULL);
}

static void add_plain(const tb_fixture *fixture, uint64_t sequence) {
  const tb_test_case test_case = tb_case_of(flat, VOCAB);
  tb_add_sequence(fixture->handle, sequence, &test_case);
}

static uint32_t position_of(const tb_fixture *fixture, uint64_t sequence) {
  batch peek = batch_for(fixture, &sequence, 1);
  peek.step.kinds = (const tombola_row_kind[]){TOMBOLA_PEEK};
  tb_assert_ok(run(fixture, &peek));
  return peek.results.positions[0];
}

static void peeks_and_scores_beside_a_draw_see_the_sequence_before_it(const tb_fixture *fixture) {
  add_plain(fixture, 1);
  batch rows = batch_for(fixture, (const uint64_t[]){1, 1, 1, 1}, 4);
  rows.step.kinds =
      (const tombola_row_kind[]){TOMBOLA_PEEK, TOMBOLA_DRAW, TOMBOLA_PEEK, TOMBOLA_SCORE_ALL};
  rows.results = tb_results_for(&rows.step, fixture->arena);
  tb_assert_ok(run(fixture, &rows));
  const int32_t *tokens = rows.results.tokens;
  assert_true(tokens[1] >= 0 && tokens[0] == tokens[1] && tokens[2] == tokens[1]);
  assert_true(tokens[3] == -1 && isnan(rows.results.logprobs[3]) && !rows.results.ranks[3]);
  tb_assert_near(rows.results.scores[VOCAB - 1], -log(VOCAB), 1e-5);
  for (size_t row = 0; row < 4; row++) assert_int_equal(rows.results.positions[row], 0);
  assert_int_equal(position_of(fixture, 1), 1);
}

static void a_second_draw_for_a_sequence_in_one_step_is_refused(const tb_fixture *fixture) {
  add_plain(fixture, 1);
  const batch rows = batch_for(fixture, (const uint64_t[]){1, 1}, 2);
  for (uint32_t position = 1; position < 3; position++) {
    tb_assert_status(run(fixture, &rows), TOMBOLA_INVALID_ARGUMENT);
    tb_assert_ok(rows.results.statuses[0]);
    tb_assert_contains(rows.results.errors[1].message, "sequence 1");
    assert_int_equal(position_of(fixture, 1), position);
  }
}

static void a_row_that_fails_leaves_its_sequence_where_it_was(const tb_fixture *fixture) {
  for (uint64_t sequence = 0; sequence < 4; sequence++) add_plain(fixture, sequence);
  const tombola_sparse_row nan = {(const int32_t[]){5}, (const float[]){NAN}, 1, false, 0, false};
  batch rows = batch_for(fixture, (const uint64_t[]){0, 1, 2, 3, 99}, 5);
  rows.step.sparse = &nan;
  rows.step.sparse_count = 1;
  rows.step.logits_rows = (const uint32_t[]){0, 0, 1, 2, 0};
  rows.step.positions = (const int64_t[]){0, 1, -1, -1, -1};
  tombola_error error;
  tb_assert_refused(tombola_run(fixture->handle, &rows.step, &rows.results, &error),
                    TOMBOLA_WRONG_POSITION, &error, "row 1: the row expects position 1");
  const tombola_status expected[] = {TOMBOLA_OK, TOMBOLA_WRONG_POSITION, TOMBOLA_BAD_LOGITS,
                                     TOMBOLA_INVALID_ARGUMENT, TOMBOLA_UNKNOWN_SEQUENCE};
  assert_memory_equal(rows.results.statuses, expected, sizeof expected);
  for (uint64_t sequence = 0; sequence < 4; sequence++)
    assert_int_equal(position_of(fixture, sequence), sequence == 0);
  const batch again = batch_for(fixture, (const uint64_t[]){1, 2, 3}, 3);
  tb_assert_ok(run(fixture, &again));
  for (size_t row = 0; row < 3; row++)
    assert_int_equal(again.results.tokens[row], rows.results.tokens[0]);
}

static void changes_apply_in_order_before_the_rows_and_fail_alone(const tb_fixture *fixture) {
  const tombola_change changes[] = {
      {.kind = TOMBOLA_ADD, .sequence = UINT64_MAX, .state.output = TB_TOKENS(1, 2)},
      {.kind = TOMBOLA_DROP, .sequence = 7},
      {.kind = TOMBOLA_FORK, .sequence = 7, .source = UINT64_MAX, .state.sample_index = 1},
      {.kind = TOMBOLA_APPEND, .sequence = 7, .state.output = TB_TOKENS(3)},
      {.kind = TOMBOLA_TRUNCATE, .sequence = UINT64_MAX, .position = 1}};
  batch rows = batch_for(fixture, (const uint64_t[]){7, UINT64_MAX}, 2);
  rows.step.changes = changes;
  rows.step.change_count = TB_COUNT(changes);
  rows.step.positions = (const int64_t[]){3, 1};
  rows.results = tb_results_for(&rows.step, fixture->arena);
  tombola_error error;
  tb_assert_refused(tombola_run(fixture->handle, &rows.step, &rows.results, &error),
                    TOMBOLA_UNKNOWN_SEQUENCE, &error, "change 1");
  for (size_t i = 0; i < TB_COUNT(changes); i++)
    tb_assert_status(rows.results.change_statuses[i],
                     i == 1 ? TOMBOLA_UNKNOWN_SEQUENCE : TOMBOLA_OK);
  tb_assert_contains(rows.results.change_errors[1].message, "sequence 7");
  assert_true(!rows.results.statuses[0] && !rows.results.statuses[1]);
  assert_int_equal(rows.results.seeds[0], rows.results.seeds[1]);
}

static void rows_without_a_seed_get_their_own_and_can_be_replayed_from_it(
    const tb_fixture *fixture) {
  enum { ROWS = 16 };
  const batch first = batch_for(fixture, NULL, ROWS);
  batch again = batch_for(fixture, NULL, ROWS);
  tb_assert_ok(run(fixture, &first));
  tombola *other = tb_open_handle(fixture, 1);
  tb_assert_ok(tombola_run(other, &again.step, &again.results, NULL));
  tombola_close(other);
  for (size_t row = 1; row < ROWS; row++) {
    assert_true(first.results.seeds[row] != first.results.seeds[row - 1]);
    assert_true(first.results.seeds[row] != again.results.seeds[row]);
    assert_true(first.results.seeds[row] < 1ULL << 53);
  }
  again.step.seeds = first.results.seeds;
  tb_assert_ok(run(fixture, &again));
  assert_memory_equal(again.results.tokens, first.results.tokens, ROWS * sizeof(int32_t));
}

static void by_default_row_i_reads_logits_i_and_mask_i(const tb_fixture *fixture) {
  const float logits[] = {9, 8, 0, NAN, 0, 9, 8, NAN, 8, 0, 9};
  const int32_t masks[] = {6, 7, 7, 7, 3};
  tombola_settings greedy = tombola_default_settings();
  greedy.temperature = 0;
  const tombola_step step = {.size = sizeof step,
                             .vocab_size = 3,
                             .logits = {logits, TOMBOLA_F32, 3, 4, TOMBOLA_HOST},
                             .masks = {masks, 3, 1, 2, TOMBOLA_HOST},
                             .row_count = 3,
                             .states = &(const tombola_state){.settings = &greedy},
                             .state_count = 1};
  const tombola_results results = tb_results_for(&step, fixture->arena);
  tb_assert_ok(tombola_run(fixture->handle, &step, &results, NULL));
  assert_memory_equal(results.tokens, TB_TOKENS(1, 1, 0).ids, 3 * sizeof(int32_t));
}

static void a_short_top_stride_takes_the_best_entries(const tb_fixture *fixture) {
  tb_test_case rows[2];
  rows[0] = rows[1] = tb_case_of((const float[]){1, 4, 2, 3}, 4);
  rows[0].settings.logprobs = 4;
  rows[1].settings.logprobs = 1;
  const tombola_step step = tb_step_of(rows, 2, fixture->arena);
  tombola_results results = tb_results_for(&step, fixture->arena);
  results.top_stride = 2;
  tb_assert_ok(tombola_run(fixture->handle, &step, &results, NULL));
  assert_true(results.top_counts[0] == 2 && results.top_counts[1] == 1);
  assert_memory_equal(results.top_tokens, TB_TOKENS(1, 3, 1, 0).ids, 4 * sizeof(int32_t));
}

static void a_malformed_sparse_row_fails_with_its_cause(const tb_fixture *fixture) {
  const float logits[] = {1, 2};
  const struct {
    tombola_sparse_row row;
    tombola_status status;
    const char *cause;
  } cases[] = {
      {{TB_TOKENS(3, 3).ids, logits, 2, true, 3, false}, TOMBOLA_INVALID_ARGUMENT, "token 3 twice"},
      {{TB_TOKENS(3, VOCAB).ids, logits, 2, true, 3, false},
       TOMBOLA_INVALID_ARGUMENT,
       "token 1000"},
      {{TB_TOKENS(-1, 3).ids, logits, 2, true, 3, false}, TOMBOLA_INVALID_ARGUMENT, "token -1"},
      {{TB_TOKENS(2, 3).ids, logits, 2, false, 0, false},
       TOMBOLA_INVALID_ARGUMENT,
       "log_normalizer"},
      {{TB_TOKENS(2, 3).ids, logits, 2, true, NAN, false},
       TOMBOLA_INVALID_ARGUMENT,
       "log_normalizer"},
      {{NULL, NULL, 0, true, 3, false}, TOMBOLA_NOTHING_LEFT, "nothing left"},
  };
  tb_test_case test_case = tb_case_of(flat, VOCAB);
  test_case.settings.logprobs = 0;
  for (size_t i = 0; i < TB_COUNT(cases); i++) {
    test_case.sparse = &cases[i].row;
    const tb_answer answer = tb_run_case(fixture->handle, &test_case, fixture->arena);
    tb_assert_status(answer.status, cases[i].status);
    tb_assert_contains(answer.error.message, cases[i].cause);
  }
}

static void a_row_that_names_a_missing_mask_fails_alone(const tb_fixture *fixture) {
  batch rows = batch_for(fixture, NULL, 4);
  rows.step.masks = (tombola_masks){(const int32_t[]){4}, 1, 1, 0, TOMBOLA_HOST};
  rows.step.mask_rows = (const int32_t[]){1, 0, -2, -1};
  tb_assert_status(run(fixture, &rows), TOMBOLA_INVALID_ARGUMENT);
  tb_assert_contains(rows.results.errors[0].message, "mask row 1");
  tb_assert_contains(rows.results.errors[2].message, "mask row -2");
  assert_true(rows.results.tokens[1] == 2 && rows.results.tokens[3] >= 0);
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(peeks_and_scores_beside_a_draw_see_the_sequence_before_it),
      TB_TEST(a_second_draw_for_a_sequence_in_one_step_is_refused),
      TB_TEST(a_row_that_fails_leaves_its_sequence_where_it_was),
      TB_TEST(changes_apply_in_order_before_the_rows_and_fail_alone),
      TB_TEST(rows_without_a_seed_get_their_own_and_can_be_replayed_from_it),
      TB_TEST(by_default_row_i_reads_logits_i_and_mask_i),
      TB_TEST(a_short_top_stride_takes_the_best_entries),
      TB_TEST(a_malformed_sparse_row_fails_with_its_cause),
      TB_TEST(a_row_that_names_a_missing_mask_fails_alone),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
