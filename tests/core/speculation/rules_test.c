/* What each rule promises, on rounds small enough to work out by hand. */
#include <inttypes.h>

#include "core/draw/acceptance.h"
#include "tests/core/speculation/models.h"
#include "tests/core/speculation/rounds.h"

enum { SEEDS = 3000 };

/* Four standard deviations of a share of SEEDS, at the most. */
static const double share_tolerance = 0.037;

#define EACH_RULE(rule, first) \
  for (tombola_rule rule = (first); (rule) <= TOMBOLA_RULE_BLOCK; (rule)++)

static tombola_results run_example(const tb_fixture *fixture, const tb_example *example,
                                   uint32_t count) {
  const tombola_step step = tb_example_step(example, count, fixture->arena);
  const tombola_results results = tb_round_results_for(&step, fixture->arena);
  tb_assert_ok(tombola_run(fixture->handle, &step, &results, NULL));
  return results;
}

static void assert_tokens(const tombola_results *results, uint32_t row, tombola_tokens expected) {
  assert_int_equal(results->token_counts[row], expected.count);
  assert_memory_equal(results->tokens + (size_t)row * results->token_stride, expected.ids,
                      expected.count * sizeof *expected.ids);
}

static void assert_always(const tb_fixture *fixture, const tb_example *example,
                          tombola_tokens expected) {
  const tombola_results results = run_example(fixture, example, 50);
  for (uint32_t row = 0; row < 50; row++) assert_tokens(&results, row, expected);
}

static double share_of_first(const tombola_results *results, int32_t token) {
  uint32_t count = 0;
  for (size_t row = 0; row < SEEDS; row++)
    count += results->tokens[row * results->token_stride] == token;
  return (double)count / SEEDS;
}

/* Draws each seed's drafts from the example's own draft rows, and verifies those. */
static tombola_results draft_and_verify(const tb_fixture *fixture, const tb_example *example) {
  const size_t count = example->draft_logits.rows;
  const tombola_step step = tb_example_step(example, SEEDS, fixture->arena);
  tombola_drafts *drafts = (tombola_drafts *)step.drafts;
  int32_t *tokens = TB_NEW(fixture->arena, int32_t, SEEDS *count);
  tombola_row_kind *kinds = TB_NEW(fixture->arena, tombola_row_kind, SEEDS);
  uint32_t *draft_rows = TB_NEW(fixture->arena, uint32_t, SEEDS);
  tombola_step drafting = step;
  drafting.kinds = kinds;
  drafting.logits_rows = draft_rows;
  drafting.logits_counts = NULL;
  for (uint32_t offset = 0; offset < count; offset++) {
    for (size_t row = 0; row < SEEDS; row++) {
      kinds[row] = TOMBOLA_DRAFT;
      draft_rows[row] = offset;
      drafts[row].tokens.ids = tokens + row * count;
      drafts[row].has_q = example->settings.rule != TOMBOLA_RULE_MATCH;
    }
    int32_t drawn[SEEDS];
    const tombola_results results = {.size = sizeof results, .tokens = drawn};
    tb_assert_ok(tombola_run(fixture->handle, &drafting, &results, NULL));
    for (size_t row = 0; row < SEEDS; row++)
      tokens[row * count + drafts[row].tokens.count++] = drawn[row];
  }
  const tombola_results results = tb_round_results_for(&step, fixture->arena);
  tb_assert_ok(tombola_run(fixture->handle, &step, &results, NULL));
  return results;
}

/* Gives the example q only if its rule takes it. */
static tb_example under(tombola_rule rule, tb_example example) {
  example.settings.rule = rule;
  if (rule == TOMBOLA_RULE_MATCH) example.draft_logits.rows = 0;
  return example;
}

/* ---- Faults that other verifiers have shipped ---- */

static void a_draft_of_probability_0_is_refused_even_by_a_uniform_of_0(const tb_fixture *fixture) {
  assert_false(tb_token_accepts(0, 1, 0, 0));
  assert_false(tb_token_accepts(0, 1, 0, 1));
  assert_false(tb_block_accepts(tb_block_weight(1, 0, 1), 0, true, 0));
  const tb_example example = {.vocab_size = 2,
                              .settings = tombola_default_settings(),
                              .logits = TB_ROWS(2, 0, -INFINITY, 0, 0),
                              .draft_logits = TB_ROWS(1, 0, 0),
                              .drafts = TB_TOKENS(1)};
  EACH_RULE(rule, 0) {
    const tb_example own = under(rule, example);
    assert_always(fixture, &own, TB_TOKENS(0));
  }
}

/* One uniform for accepting and for the residual gives 0.4, 0.1 and 0.5. */
static void a_drafter_that_never_varies_leaves_the_target_as_it_is(const tb_fixture *fixture) {
  const tb_example example = {.vocab_size = 3,
                              .settings = tombola_default_settings(),
                              .logits = TB_ROWS(1, logf(4), logf(3), logf(3)),
                              .draft_logits = TB_ROWS(1, 0, -INFINITY, -INFINITY),
                              .drafts = TB_TOKENS(0)};
  EACH_RULE(rule, 0) {
    const tb_example own = under(rule, example);
    const tombola_results results = run_example(fixture, &own, SEEDS);
    for (int32_t token = 0; token < 3; token++)
      tb_assert_near(share_of_first(&results, token), token ? 0.3 : 0.4, share_tolerance);
  }
}

static void penalties_count_the_earlier_drafts(const tb_fixture *fixture) {
  tb_example example = {.vocab_size = 2,
                        .settings = tombola_default_settings(),
                        .logits = TB_ROWS(3, 2, 1.5F, 2, 1.5F, 2, 1.5F),
                        .draft_logits = TB_ROWS(2, 9, 0, 9, 0),
                        .drafts = TB_TOKENS(0, 0)};
  example.settings.temperature = 0;
  example.settings.frequency_penalty = 1;
  EACH_RULE(rule, 0) {
    const tb_example own = under(rule, example);
    assert_always(fixture, &own, TB_TOKENS(0, 1));
  }
}

static void tokens_past_a_smaller_draft_vocabulary_keep_their_share(const tb_fixture *fixture) {
  EACH_RULE(rule, 0) {
    const tb_example example = {.vocab_size = 3,
                                .draft_vocab_size = 2,
                                .settings = tb_settings_with(rule),
                                .logits = TB_ROWS(1, 0, 0, logf(2)),
                                .draft_logits = TB_ROWS(1, 0, 0)};
    const tombola_results results = draft_and_verify(fixture, &example);
    tb_assert_near(share_of_first(&results, 2), 0.5, share_tolerance);
    tb_assert_near(share_of_first(&results, 1), 0.25, share_tolerance);
  }
}

static void the_extra_token_comes_from_the_row_after_the_last_draft(const tb_fixture *fixture) {
  const tb_example example = {.vocab_size = 3,
                              .settings = tombola_default_settings(),
                              .logits = TB_ROWS(3, 99, 0, 0, 0, 99, 0, 0, 0, 99),
                              .draft_logits = TB_ROWS(2, 1, 0, 0, 0, 1, 0),
                              .drafts = TB_TOKENS(0, 1)};
  EACH_RULE(rule, 0) {
    tb_example own = under(rule, example);
    assert_always(fixture, &own, TB_TOKENS(0, 1, 2));
    own.logits.rows = 2;
    assert_always(fixture, &own, TB_TOKENS(0, 1));
  }
}

/* ---- Acceptance ---- */

static double mean_accepted(const tombola_results *results) {
  uint32_t accepted = 0;
  for (uint32_t row = 0; row < SEEDS; row++) accepted += results->accepted[row];
  return (double)accepted / SEEDS;
}

/* With p = (1/3, 2/3) and q = (2/3, 1/3), `token` accepts a draft with chance 2/3, and so 10/9 of
 * two. Under `block` the pairs 00, 01, 10 and 11 keep 1/2, 2, 3/2 and 2, which is 11/9. */
static void block_accepts_more_than_token(const tb_fixture *fixture) {
  const float two = logf(2);
  EACH_RULE(rule, TOMBOLA_RULE_TOKEN) {
    const tb_example example = {.vocab_size = 2,
                                .settings = tb_settings_with(rule),
                                .logits = TB_ROWS(3, 0, two, 0, two, 0, two),
                                .draft_logits = TB_ROWS(2, two, 0, two, 0)};
    const tombola_results results = draft_and_verify(fixture, &example);
    tb_assert_near(mean_accepted(&results), (rule == TOMBOLA_RULE_TOKEN ? 10 : 11) / 9.0, 0.05);
  }
}

static void block_needs_no_more_rounds_than_token_for_any_drafter(const tb_fixture *fixture) {
  tb_toy_model target = {TB_THE_TARGET, 6};
  for (tb_likeness likeness = TB_THE_TARGET; likeness <= TB_DISJOINT_DRAFTER; likeness++) {
    uint64_t rounds[3] = {0};
    for (uint32_t run = 0; run < 16; run++) {
      tombola_settings settings = tb_settings_with(TOMBOLA_RULE_TOKEN + run % 2);
      settings.seed = run / 2;
      settings.max_tokens = 300;
      tb_toy_model drafter = {likeness, 6};
      tb_text text;
      const tombola_speculation speculation =
          tb_toy_speculation(&settings, &target, &drafter, &text);
      tombola_speculation_report report = TOMBOLA_SPECULATION_REPORT_INIT;
      tb_assert_ok(tombola_speculate(fixture->handle, &speculation, &report, NULL));
      rounds[settings.rule] += report.rounds;
    }
    assert_true(rounds[TOMBOLA_RULE_BLOCK] <= rounds[TOMBOLA_RULE_TOKEN]);
  }
}

static void the_target_as_its_own_drafter_is_always_accepted(const tb_fixture *fixture) {
  EACH_RULE(rule, 0) {
    tb_example example = {.vocab_size = 3, .settings = tb_settings_with(rule)};
    example.logits = example.draft_logits = TB_ROWS(3, 1, 2, 3, 2, 2, 1, 0, 1, 0.5F);
    example.settings.top_p = 0.8;
    example.settings.presence_penalty = 0.7;
    const tombola_results results = draft_and_verify(fixture, &example);
    tb_assert_near(mean_accepted(&results), 3, 0);
  }
}

static void a_threshold_accepts_what_the_drafter_thought_unlikely(const tb_fixture *fixture) {
  const tombola_probabilities q = {TB_TOKENS(1, 0).ids, (const float[]){0.2F, 0.8F}, 2};
  tb_example example = {.vocab_size = 2,
                        .settings = tb_settings_with(TOMBOLA_RULE_TOKEN),
                        .logits = TB_ROWS(1, 30, 0),
                        .probabilities = &q,
                        .drafts = TB_TOKENS(1)};
  example.settings.acceptance_threshold = 0.19;
  assert_always(fixture, &example, TB_TOKENS(0));
  example.settings.acceptance_threshold = 0.21;
  assert_always(fixture, &example, TB_TOKENS(1));
  example.settings.top_k = 1;
  assert_always(fixture, &example, TB_TOKENS(0));
}

/* The second row makes the sequence's token counts move, after the first has been planned from it.
 */
static void draft_rows_of_one_sequence_share_a_step(const tb_fixture *fixture) {
  tombola_settings settings = tb_settings_with(TOMBOLA_RULE_BLOCK);
  settings.temperature = 0;
  settings.presence_penalty = 2;
  const tombola_change add = {.kind = TOMBOLA_ADD,
                              .state = {.settings = &settings, .output = TB_TOKENS(0, 3)}};
  const tombola_drafts drafts[] = {{.has_q = false}, {.tokens = {(const int32_t[40]){1}, 40}}};
  const tombola_step step = {.size = sizeof step,
                             .changes = &add,
                             .change_count = 1,
                             .vocab_size = 4,
                             .draft_vocab_size = 3,
                             .draft_logits = TB_ROWS(2, 1, 0.5F, 0, 1, 0.5F, 0),
                             .row_count = 2,
                             .sequences = (const uint64_t[]){0, 0},
                             .kinds = (const tombola_row_kind[]){TOMBOLA_DRAFT, TOMBOLA_DRAFT},
                             .drafts = drafts};
  int32_t tokens[2];
  const tombola_results results = {.size = sizeof results, .tokens = tokens};
  tb_assert_ok(tombola_run(fixture->handle, &step, &results, NULL));
  assert_true(tokens[0] == 1 && tokens[1] == 2);
}

/* ---- Rows that cannot fail a round ---- */

static void rows_after_a_forbidden_or_a_final_draft_are_never_read(const tb_fixture *fixture) {
  const tombola_probabilities lists[] = {{TB_TOKENS(1).ids, (const float[]){1}, 1},
                                         {TB_TOKENS(1).ids, (const float[]){NAN}, 1}};
  EACH_RULE(rule, 0) {
    for (int listed = 0; listed <= (rule != TOMBOLA_RULE_MATCH); listed++) {
      tb_example example =
          under(rule, (tb_example){.vocab_size = 2,
                                   .settings = tombola_default_settings(),
                                   .logits = TB_ROWS(3, 0, 99, NAN, NAN, NAN, NAN),
                                   .draft_logits = TB_ROWS(2 - 2 * listed, 0, 0, NAN, NAN),
                                   .probabilities = listed ? lists : NULL,
                                   .drafts = TB_TOKENS(1, 1)});
      example.settings.draft_unconstrained = true;
      example.settings.stop_tokens = TB_TOKENS(1);
      assert_always(fixture, &example, TB_TOKENS(1));
      example.settings.banned_tokens = example.settings.stop_tokens;
      example.settings.stop_tokens = (tombola_tokens){0};
      assert_always(fixture, &example, TB_TOKENS(0));
    }
  }
}

/* ---- The text of plain decoding ---- */

enum { TREE_VOCAB = 8, NODES = 12 };

/* Verifies a random tree after `text`, which grows by the result. Returns the drafts accepted. */
static uint32_t verify_a_tree(const tb_fixture *fixture, const tombola_settings *settings,
                              const tb_toy_model *target, tb_text *text) {
  int32_t tokens[NODES], parents[NODES];
  tb_text paths[NODES + 1] = {*text};
  float logits[NODES + 1][TREE_VOCAB];
  for (uint32_t i = 0; i < NODES; i++) {
    parents[i] = (int32_t)tb_below(fixture->random, i / 2 + 1) - 1;
    paths[i + 1] = paths[parents[i] + 1];
    tokens[i] = (int32_t)tb_below(fixture->random, TREE_VOCAB);
    paths[i + 1].ids[paths[i + 1].count++] = tokens[i];
  }
  for (uint32_t i = 0; i <= NODES; i++) tb_toy_logits(target, tb_tokens_of(&paths[i]), logits[i]);
  const tb_example example = {.vocab_size = TREE_VOCAB,
                              .logits = {.data = logits, .rows = NODES + 1},
                              .drafts = {tokens, NODES},
                              .parents = parents};
  tombola_step step = tb_example_step(&example, 1, fixture->arena);
  step.states = &(const tombola_state){.settings = settings, .output = tb_tokens_of(text)};
  step.seeds = NULL;
  const tombola_results results = tb_round_results_for(&step, fixture->arena);
  tb_assert_ok(tombola_run(fixture->handle, &step, &results, NULL));
  for (uint32_t i = 0; i < results.token_counts[0]; i++)
    text->ids[text->count++] = results.tokens[i];
  for (uint32_t i = 0; i < results.accepted[0]; i++) {
    assert_int_equal(tokens[results.origins[i]], results.tokens[i]);
    assert_int_equal(parents[results.origins[i]], i ? results.origins[i - 1] : -1);
  }
  return results.accepted[0];
}

static tombola_settings busy_settings(tombola_rule rule, uint64_t seed) {
  tombola_settings settings = tb_settings_with(rule);
  settings.seed = seed;
  settings.top_p = 0.9;
  settings.frequency_penalty = 0.2;
  settings.penalty_window = 5;
  settings.no_repeat_ngram = 4;
  settings.max_tokens = 64;
  return settings;
}

static void match_gives_the_plain_text_for_any_drafter_chain_or_tree(const tb_fixture *fixture) {
  tb_toy_model target = {TB_THE_TARGET, TREE_VOCAB};
  for (uint64_t seed = 0; seed < 4; seed++) {
    const tombola_settings settings = busy_settings(TOMBOLA_RULE_MATCH, seed);
    const tb_text plain = tb_plain_text(fixture->handle, &settings, &target, fixture->arena);
    tb_text text = {0};
    uint32_t accepted = 0;
    while (text.count < plain.count) accepted += verify_a_tree(fixture, &settings, &target, &text);
    tb_assert_same_text(&text, &plain);
    assert_true(accepted > 10);
    tb_toy_model drafter = {(tb_likeness)seed, TREE_VOCAB};
    const tombola_speculation speculation = tb_toy_speculation(&settings, &target, &drafter, &text);
    tb_assert_ok(tombola_speculate(fixture->handle, &speculation, NULL, NULL));
    tb_assert_same_text(&text, &plain);
  }
}

/* If these move, so must TOMBOLA_DRAW_VERSION. */
static void pinned_seeds_give_pinned_tokens(const tb_fixture *fixture) {
  static const struct {
    int32_t first[4];
    uint64_t rounds, digest;
  } pins[] = {{{390, 442, 413, 729}, 21, 0x76fe4f3af630a10f},
              {{954, 667, 174, 137}, 14, 0x82e7055900f8c09f},
              {{954, 667, 943, 513}, 15, 0x999e992ed8ba466d}};
  tb_toy_model target = {TB_THE_TARGET, 1000}, drafter = {TB_GOOD_DRAFTER, 1000};
  int moved = 0;
  EACH_RULE(rule, 0) {
    const tombola_settings settings = busy_settings(rule, 42);
    tb_text text;
    tombola_speculation speculation = tb_toy_speculation(&settings, &target, &drafter, &text);
    speculation.max_drafts = 8;
    speculation.draft_cost = 0.1;
    tombola_speculation_report report = TOMBOLA_SPECULATION_REPORT_INIT;
    tb_assert_ok(tombola_speculate(fixture->handle, &speculation, &report, NULL));
    uint64_t digest = 0;
    for (size_t i = 0; i < text.count; i++) digest = tb_mix(digest + (uint64_t)text.ids[i]);
    if (!memcmp(text.ids, pins[rule].first, sizeof pins->first) &&
        report.rounds == pins[rule].rounds && digest == pins[rule].digest)
      continue;
    print_message("pin %d is now {{%d, %d, %d, %d}, %" PRIu64 ", 0x%016" PRIx64 "}\n", (int)rule,
                  text.ids[0], text.ids[1], text.ids[2], text.ids[3], report.rounds, digest);
    moved++;
  }
  assert_int_equal(moved, 0);
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(a_draft_of_probability_0_is_refused_even_by_a_uniform_of_0),
      TB_BACKEND_TEST(a_drafter_that_never_varies_leaves_the_target_as_it_is),
      TB_BACKEND_TEST(penalties_count_the_earlier_drafts),
      TB_BACKEND_TEST(tokens_past_a_smaller_draft_vocabulary_keep_their_share),
      TB_BACKEND_TEST(the_extra_token_comes_from_the_row_after_the_last_draft),
      TB_TEST(block_accepts_more_than_token),
      TB_TEST(block_needs_no_more_rounds_than_token_for_any_drafter),
      TB_TEST(the_target_as_its_own_drafter_is_always_accepted),
      TB_BACKEND_TEST(a_threshold_accepts_what_the_drafter_thought_unlikely),
      TB_BACKEND_TEST(draft_rows_of_one_sequence_share_a_step),
      TB_BACKEND_TEST(rows_after_a_forbidden_or_a_final_draft_are_never_read),
      TB_BACKEND_TEST(match_gives_the_plain_text_for_any_drafter_chain_or_tree),
      TB_BACKEND_TEST(pinned_seeds_give_pinned_tokens),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
