/* A bad round fails its own sequence, by name, and leaves it where it was. */
#include "tests/core/speculation/rounds.h"

/* Two drafts that are certain to be accepted, so that the round reaches every row. */
static tb_example sound_example(tombola_rule rule) {
  static const float logits[] = {99, 0, 0, 0, 99, 0, 0, 0, 99};
  static const int32_t drafts[] = {0, 1};
  return (tb_example){.vocab_size = 3,
                      .settings = tb_settings_with(rule),
                      .logits = {.data = logits, .rows = 3},
                      .draft_logits = {.data = logits, .rows = rule == TOMBOLA_RULE_MATCH ? 0 : 2},
                      .drafts = {drafts, 2}};
}

/* Its middle row is the example's, between two plain draws from the first logits row. */
static tombola_step step_around(const tb_fixture *fixture, const tb_example *example) {
  tombola_step step = tb_example_step(example, 3, fixture->arena);
  for (size_t row = 0; row < 3; row += 2) {
    ((tombola_row_kind *)step.kinds)[row] = TOMBOLA_DRAW;
    ((uint32_t *)step.logits_counts)[row] = 1;
  }
  return step;
}

static void check_step_refused(const tb_fixture *fixture, tombola_step step, tombola_status status,
                               const char *cause) {
  static const uint64_t ids[] = {0, 1, 2};
  tombola_change changes[3];
  for (size_t row = 0; row < 3; row++)
    changes[row] = (tombola_change){.kind = TOMBOLA_ADD, .sequence = row, .state = *step.states};
  step.changes = changes;
  step.change_count = 3;
  step.sequences = ids;
  step.states = NULL;
  step.state_count = 0;
  step.seeds = NULL;
  const tombola_results results = tb_round_results_for(&step, fixture->arena);
  for (uint32_t turn = 0; turn < 2; turn++, step.change_count = 0) {
    tombola_error error;
    tb_assert_refused(tombola_run(fixture->handle, &step, &results, &error), status, &error,
                      "row 1");
    tb_assert_contains(results.errors[1].message, cause);
    for (size_t row = 0; row < 3; row++) {
      assert_int_equal(results.positions[row], row == 1 ? 0 : turn);
      assert_int_equal(results.tokens[row * results.token_stride], row == 1 ? -1 : 0);
      assert_int_equal(results.token_counts[row], row != 1);
    }
  }
  for (size_t row = 0; row < 3; row++) {
    changes[row].kind = TOMBOLA_DROP;
    tb_assert_ok(tombola_apply(fixture->handle, &changes[row], NULL));
  }
}

static void check_invalid(const tb_fixture *fixture, const tb_example *example, const char *cause) {
  check_step_refused(fixture, step_around(fixture, example), TOMBOLA_INVALID_ARGUMENT, cause);
}

static void a_draft_outside_the_vocabulary(const tb_fixture *fixture) {
  for (tombola_rule rule = 0; rule <= TOMBOLA_RULE_BLOCK; rule++) {
    tb_example example = sound_example(rule);
    example.drafts = TB_TOKENS(0, 3);
    check_invalid(fixture, &example, "drafts: token 3");
    example.drafts = TB_TOKENS(-2, 1);
    check_invalid(fixture, &example, "drafts: token -2");
  }
}

static void a_draft_with_q_of_0(const tb_fixture *fixture) {
  for (tombola_rule rule = TOMBOLA_RULE_TOKEN; rule <= TOMBOLA_RULE_BLOCK; rule++) {
    tb_example example = sound_example(rule);
    example.draft_logits = TB_ROWS(2, 0, 0, 0, 0, -INFINITY, 0);
    check_invalid(fixture, &example, "draft row 1: draft token 1 has q = 0");
    example.draft_vocab_size = 1;
    check_invalid(fixture, &example, "draft row 1: draft token 1 has q = 0");
  }
}

static void a_row_that_is_reached_and_is_no_distribution(const tb_fixture *fixture) {
  tb_example example = sound_example(TOMBOLA_RULE_BLOCK);
  example.draft_logits = TB_ROWS(2, 0, 0, 0, 0, 0, NAN);
  check_step_refused(fixture, step_around(fixture, &example), TOMBOLA_BAD_LOGITS,
                     "draft row 1: the logit of token 2");
  for (tombola_rule rule = 0; rule <= TOMBOLA_RULE_BLOCK; rule++) {
    example = sound_example(rule);
    example.masks = (tombola_masks){.data = TB_TOKENS(7, 7, 0).ids, .rows = 3, .words = 1};
    check_step_refused(fixture, step_around(fixture, &example), TOMBOLA_NOTHING_LEFT,
                       "logits row 2: nothing left");
  }
}

static void a_list_of_probabilities_that_is_none(const tb_fixture *fixture) {
  const struct {
    tombola_probabilities list;
    const char *cause;
  } cases[] = {
      {{TB_TOKENS(0, 1).ids, (const float[]){0.5F, 0.47F}, 2}, "sum to 0.97"},
      {{TB_TOKENS(0, 1).ids, (const float[]){0.5F, 0.53F}, 2}, "sum to 1.03"},
      {{NULL, NULL, 0}, "sum to 0"},
      {{TB_TOKENS(0, 1).ids, (const float[]){-0.01F, 1}, 2}, "token 0 has a probability of -0.01"},
      {{TB_TOKENS(0, 1).ids, (const float[]){1, NAN}, 2}, "token 1 has a probability of nan"},
      {{TB_TOKENS(1, 1).ids, (const float[]){0.5F, 0.5F}, 2}, "token 1 twice"},
      {{TB_TOKENS(1, 3).ids, (const float[]){0.5F, 0.5F}, 2}, "token 3"},
      {{TB_TOKENS(2).ids, (const float[]){1}, 1}, "has q = 0"},
  };
  const tombola_probabilities sound = {TB_TOKENS(1, 0).ids, (const float[]){0.5F, 0.49F}, 2};
  for (size_t i = 0; i < 2 * TB_COUNT(cases); i++) {
    tombola_probabilities lists[] = {sound, sound};
    lists[i % 2] = cases[i / 2].list;
    tb_example example = sound_example(TOMBOLA_RULE_TOKEN);
    example.draft_logits.rows = 0;
    example.probabilities = lists;
    check_invalid(fixture, &example, cases[i / 2].cause);
  }
}

static void parents_that_make_no_tree(const tb_fixture *fixture) {
  tb_example example = sound_example(TOMBOLA_RULE_MATCH);
  example.parents = TB_TOKENS(1, 0).ids;
  check_invalid(fixture, &example, "draft 0 descends from a cycle");
  example.parents = TB_TOKENS(-1, 1).ids;
  check_invalid(fixture, &example, "draft 1 descends from a cycle");
  example.parents = TB_TOKENS(-1, 2).ids;
  check_invalid(fixture, &example, "draft 1 has parent 2");
  example.parents = TB_TOKENS(-2, 0).ids;
  check_invalid(fixture, &example, "draft 0 has parent -2");
}

static void inputs_that_do_not_suit_the_rule(const tb_fixture *fixture) {
  tb_example example = sound_example(TOMBOLA_RULE_BLOCK);
  example.parents = TB_TOKENS(-1, 0).ids;
  check_invalid(fixture, &example, "a tree of drafts needs the match rule");
  example.settings.rule = TOMBOLA_RULE_MATCH;
  check_invalid(fixture, &example, "the match rule takes no q");
  example = sound_example(TOMBOLA_RULE_MATCH);
  example.settings.rule = TOMBOLA_RULE_TOKEN;
  check_invalid(fixture, &example, "need q");
}

static void row_counts_that_do_not_fit(const tb_fixture *fixture) {
  tb_example example = sound_example(TOMBOLA_RULE_MATCH);
  example.logits.rows = 1;
  check_invalid(fixture, &example, "2 drafts need 3 logits rows, or one fewer, not 1");
  example.logits.rows = 2;
  example.parents = TB_TOKENS(-1, 0).ids;
  check_invalid(fixture, &example, "2 drafts need 3 logits rows, not 2");
  example = sound_example(TOMBOLA_RULE_TOKEN);
  example.draft_logits.rows = 1;
  check_invalid(fixture, &example, "2 draft rows from row 0, but the step has 1");
  example = sound_example(TOMBOLA_RULE_TOKEN);
  example.masks = (tombola_masks){.data = TB_TOKENS(7, 7).ids, .rows = 2, .words = 1};
  check_invalid(fixture, &example, "3 mask rows from row 0, but the step has 2");
  example = sound_example(TOMBOLA_RULE_MATCH);
  tombola_step step = step_around(fixture, &example);
  step.logits_rows = (const uint32_t[]){0, UINT32_MAX, 0};
  check_step_refused(fixture, step, TOMBOLA_INVALID_ARGUMENT, "3 logits rows from row 4294967295");
}

static void more_drafts_or_tokens_than_there_is_room_for(const tb_fixture *fixture) {
  tb_example example = sound_example(TOMBOLA_RULE_MATCH);
  const tombola_step step = tb_example_step(&example, 1, fixture->arena);
  const tombola_results results = {
      .size = sizeof results, .token_stride = 2, .tokens = (int32_t[2]){0}};
  tombola_error error;
  tb_assert_refused(tombola_run(fixture->handle, &step, &results, &error), TOMBOLA_INVALID_ARGUMENT,
                    &error, "may give 3 tokens, but token_stride is 2");
  example.drafts = (tombola_tokens){TB_NEW(fixture->arena, int32_t, 256), 256};
  check_step_refused(fixture, step_around(fixture, &example), TOMBOLA_LIMIT_EXCEEDED, "256 drafts");
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(a_draft_outside_the_vocabulary),
      TB_BACKEND_TEST(a_draft_with_q_of_0),
      TB_BACKEND_TEST(a_row_that_is_reached_and_is_no_distribution),
      TB_BACKEND_TEST(a_list_of_probabilities_that_is_none),
      TB_TEST(parents_that_make_no_tree),
      TB_TEST(inputs_that_do_not_suit_the_rule),
      TB_TEST(row_counts_that_do_not_fit),
      TB_TEST(more_drafts_or_tokens_than_there_is_room_for),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
