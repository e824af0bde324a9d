/* Seeded steps of every kind, from device memory, against the CPU back end. */
#include "core/engine/engine.h"
#include "tests/cuda/gpu.h"
#include "tests/support/batch.h"
#include "tests/support/generate.h"

enum { TOP = 6, MOST_DRAFTS = 5 };

static tombola *cpu;

/* Mostly small, but often enough for several slices and for more tokens than a shortlist has. */
static uint32_t random_vocab_size(tb_random *random) {
  return tb_one_in(random, 4) ? 4000 + tb_below(random, 6000) : 2 + tb_up_to(random, 1500);
}

static tombola_results run_both(const tb_fixture *fixture, tombola_step step,
                                uint32_t token_stride) {
  return tb_run_both(fixture, cpu, step, token_stride, TOP);
}

static void apply_to_both(const tb_fixture *fixture, tombola_change change) {
  tb_assert_ok(tombola_apply(cpu, &change, NULL));
  tb_assert_ok(tombola_apply(fixture->handle, &change, NULL));
}

static tb_test_case random_case(const tb_fixture *fixture, uint32_t vocab_size) {
  tb_test_case test_case = tb_random_case(fixture->random, vocab_size, fixture->arena);
  test_case.settings.order = (tombola_order)tb_below(fixture->random, 3);
  return test_case;
}

/* ---- Plain rows ---- */

static void rows_in_any_layout_and_order_of_truncation_agree(const tb_fixture *fixture) {
  for (uint32_t trial = 0; trial < tb_trials(100); trial++, tb_test_arena_free(fixture->arena)) {
    const tb_test_case test_case = random_case(fixture, random_vocab_size(fixture->random));
    tombola_step step = tb_step_of(&test_case, 1, fixture->arena);
    if (test_case.dense.rows && !test_case.sparse) {
      step.logits = test_case.dense;
      step.logits_rows =
          memcpy(TB_NEW(fixture->arena, uint32_t, 1), &(uint32_t){test_case.dense.rows - 1}, 4);
    }
    run_both(fixture, step, 1);
  }
}

static void mixed_batches_agree(const tb_fixture *fixture) {
  for (uint32_t trial = 0; trial < tb_trials(8); trial++, tb_test_arena_free(fixture->arena)) {
    tb_test_case cases[12];
    const uint32_t vocab_size = random_vocab_size(fixture->random),
                   rows = tb_up_to(fixture->random, 12);
    for (uint32_t row = 0; row < rows; row++) cases[row] = random_case(fixture, vocab_size);
    run_both(fixture, tb_step_of(cases, rows, fixture->arena), 2);
  }
}

static float *model_rows(const tb_fixture *fixture, uint32_t vocab_size, size_t rows) {
  float *logits = TB_NEW(fixture->arena, float, rows *vocab_size);
  for (size_t row = 0; row < rows; row++)
    memcpy(logits + row * vocab_size, tb_model_logits(fixture->random, vocab_size, fixture->arena),
           vocab_size * sizeof *logits);
  return logits;
}

/* Tokens enter and leave the window and are taken back, over several versions of the overlay. The
 * logits are scored whole, so that any entry that the device has wrong shows. */
static void a_kept_overlay_follows_its_sequence(const tb_fixture *fixture) {
  enum { VOCAB = 300 };
  tombola_settings settings = tombola_default_settings();
  settings.seed = 1;
  settings.temperature = 3;
  settings.repetition_penalty = 1.3;
  settings.frequency_penalty = 0.2;
  settings.penalty_window = 25;
  settings.logprobs_mode = TOMBOLA_LOGPROBS_PROCESSED;
  settings.banned_tokens = TB_TOKENS(5, 6);
  apply_to_both(fixture,
                (tombola_change){.kind = TOMBOLA_ADD,
                                 .sequence = 1,
                                 .state = {.settings = &settings, .prompt = TB_TOKENS(1, 2, 299)}});
  tombola_step step = tb_step_over(model_rows(fixture, VOCAB, 1), VOCAB, 2, fixture->arena);
  step.sequences = (const uint64_t[]){1, 1};
  step.kinds = (const tombola_row_kind[]){TOMBOLA_SCORE_ALL, TOMBOLA_DRAW};
  for (uint32_t turn = 1; turn <= tb_trials(60); turn++) {
    const tombola_results results = run_both(fixture, step, 1);
    tb_assert_ok(results.statuses[1]);
    if (turn % 17 == 0)
      apply_to_both(fixture, (tombola_change){.kind = TOMBOLA_TRUNCATE,
                                              .sequence = 1,
                                              .position = results.positions[1] - 2});
    if (turn % 25) continue;
    settings.banned_tokens.count = 3 - settings.banned_tokens.count;
    apply_to_both(
        fixture,
        (tombola_change){.kind = TOMBOLA_UPDATE, .sequence = 1, .state = {.settings = &settings}});
  }
  apply_to_both(fixture, (tombola_change){.kind = TOMBOLA_DROP, .sequence = 1});
}

/* The mask leaves a stop token and two others, which are in turn banned or bad words. */
static void a_stop_token_is_drawn_early_only_if_nothing_else_is_left(const tb_fixture *fixture) {
  enum { VOCAB = 20011, WORDS = (VOCAB + 31) / 32, TRIALS = 32 };
  for (uint32_t trial = 0; trial < TRIALS; trial++, tb_test_arena_free(fixture->arena)) {
    const int32_t stop = (int32_t)tb_below(fixture->random, VOCAB - 2) + 1;
    const int32_t banned = stop - 1, bad = VOCAB - 1;
    int32_t mask[WORDS] = {[WORDS - 1] = -(1 << bad % 32)}; /* with the bits past the vocabulary */
    mask[stop / 32] |= (int32_t)(1U << stop % 32);
    mask[banned / 32] |= (int32_t)(1U << banned % 32);
    tb_test_case test_case = tb_case_of(model_rows(fixture, VOCAB, 1), VOCAB);
    test_case.settings.seed = trial;
    test_case.settings.min_tokens = 3;
    test_case.settings.stop_tokens = (tombola_tokens){&stop, 1};
    test_case.settings.banned_tokens = (tombola_tokens){&banned, trial % 2};
    test_case.settings.bad_words = (tombola_phrases){&(tombola_tokens){&bad, 1}, trial / 2 % 2};
    test_case.settings.repetition_penalty = trial / 4 % 2 ? 1.5 : 1;
    test_case.prompt = (tombola_tokens){&stop, 1};
    test_case.masks = (tombola_masks){mask, 1, WORDS, 0, TOMBOLA_HOST};
    const tombola_results results = run_both(fixture, tb_step_of(&test_case, 1, fixture->arena), 1);
    tb_assert_ok(results.statuses[0]);
    assert_int_equal(results.tokens[0] == stop, trial % 4 == 3);
  }
}

static void compacted_rows_agree(const tb_fixture *fixture) {
  for (uint32_t trial = 0; trial < tb_trials(20); trial++, tb_test_arena_free(fixture->arena)) {
    const uint32_t vocab_size = random_vocab_size(fixture->random),
                   count = tb_up_to(fixture->random, 2000);
    tombola_step step =
        tb_step_over(random_case(fixture, vocab_size).logits, vocab_size, 1, fixture->arena);
    tombola_sparse_row rows[2] = {0};
    tombola_status statuses[2];
    tb_gpu_arena arena = {0};
    for (int on_gpu = 0; on_gpu < 2; on_gpu++) {
      if (on_gpu) tb_move_inputs(&step, fixture->random, &arena);
      statuses[on_gpu] = tombola_compact(on_gpu ? fixture->handle : cpu, &step, count,
                                         TB_NEW(fixture->arena, int32_t, count),
                                         TB_NEW(fixture->arena, float, count), &rows[on_gpu], NULL);
    }
    tb_gpu_arena_free(&arena);
    tb_assert_status(statuses[1], statuses[0]);
    if (statuses[0]) continue;
    assert_int_equal(rows[1].count, rows[0].count);
    assert_memory_equal(rows[1].ids, rows[0].ids, rows[0].count * sizeof *rows->ids);
    assert_memory_equal(rows[1].logits, rows[0].logits, rows[0].count * sizeof *rows->logits);
    assert_true(rows[1].log_normalizer == rows[0].log_normalizer);
  }
}

/* As a server has them. The pieces end inside values, and the second row starts inside a piece. */
static void a_row_in_pieces_agrees(const tb_fixture *fixture) {
  enum { VOCAB = 500, BYTES = sizeof(float) * 2 * VOCAB, PIECE = 301 };
  const float *logits = model_rows(fixture, VOCAB, 2);
  tb_piece items[BYTES / PIECE + 1];
  for (size_t i = 0; i < TB_COUNT(items); i++) {
    const size_t begin = i * PIECE, length = BYTES - begin < PIECE ? BYTES - begin : PIECE;
    char *copy = memcpy(TB_NEW(fixture->arena, char, length), (const char *)logits + begin, length);
    items[i] = (tb_piece){copy, begin, begin + length};
  }
  tombola_step step = tb_step_over(logits, VOCAB, 1, fixture->arena);
  step.logits.rows = 2;
  step.logits_rows = (const uint32_t[]){1};
  step.kinds = (const tombola_row_kind[]){TOMBOLA_SCORE_ALL};
  const tombola_results expected = tb_results_for(&step, fixture->arena);
  tb_assert_ok(tombola_run(cpu, &step, &expected, NULL));

  step.logits.data = NULL;
  const tb_envelope envelope = {.step = &step, .logits = &(tb_pieces){items, TB_COUNT(items)}};
  tb_engine *engine;
  tb_sequences none = {0};
  tb_assert_ok(
      tb_engine_open((tb_engine_options){.backend = TOMBOLA_BACKEND_CUDA}, NULL, &engine, NULL));
  tb_assert_ok(tb_engine_start(engine, &none, &envelope, NULL));
  assert_memory_equal(tb_engine_finish(engine).rows->scores, expected.scores,
                      VOCAB * sizeof(float));
  tb_engine_destroy(engine);
}

/* ---- Rounds ---- */

typedef struct round_maker {
  const tb_fixture *fixture;
  tb_test_case test_case;
  tombola_state state;
  tombola_step step;
  tombola_drafts drafts;
  int32_t tokens[MOST_DRAFTS], parents[MOST_DRAFTS];
  uint32_t logits_count;
} round_maker;

/* Rows near the case's own, so that a drafter often agrees. Now and then one is NaN. */
static tombola_logits rows_near(const round_maker *maker, uint32_t rows, uint32_t columns) {
  tb_random *random = maker->fixture->random;
  float *logits = TB_NEW(maker->fixture->arena, float, (size_t)rows *columns);
  const double spread = TB_PICK(random, double, 0, 0.5, 1, 1, 2) *
                        fmin(maker->test_case.settings.temperature + 0.1, 1e30);
  for (size_t i = 0; i < (size_t)rows * columns; i++)
    logits[i] = maker->test_case.logits[i % columns] + (float)(spread * tb_bell(random));
  if (tb_one_in(random, 12)) logits[tb_below(random, (size_t)rows * columns)] = NAN;
  return (tombola_logits){logits, TOMBOLA_F32, rows, 0, TOMBOLA_HOST};
}

/* Adds either the token that the round emits last, where it does, or another token anywhere. */
static void grow_tree(round_maker *maker) {
  tb_random *random = maker->fixture->random;
  const uint32_t count = (uint32_t)maker->drafts.tokens.count;
  maker->logits_count = count + 1;
  const tombola_results so_far =
      tb_room_for(&maker->step, MOST_DRAFTS + 1, TOP, maker->fixture->arena);
  (void)tombola_run(cpu, &maker->step, &so_far, NULL);
  const uint32_t accepted = *so_far.accepted;
  const bool agrees = so_far.tokens[accepted] >= 0 && !tb_one_in(random, 3);
  maker->tokens[count] =
      agrees ? so_far.tokens[accepted] : (int32_t)tb_below(random, maker->step.vocab_size);
  maker->parents[count] = (int32_t)tb_below(random, count + 1) - 1;
  if (agrees) maker->parents[count] = accepted ? so_far.origins[accepted - 1] : -1;
}

/* Adds a token drawn from q, unless it cannot be drawn. */
static void grow_chain(round_maker *maker) {
  const uint32_t count = (uint32_t)maker->drafts.tokens.count;
  const tombola_drafts earlier = {.tokens = maker->drafts.tokens};
  tombola_step step = maker->step;
  step.kinds = (const tombola_row_kind[]){TOMBOLA_DRAFT};
  step.drafts = &earlier;
  step.logits_counts = NULL;
  step.logits_rows = &count;
  const tombola_results results = {.size = sizeof results, .tokens = &maker->tokens[count]};
  if (tombola_run(cpu, &step, &results, NULL) || tb_one_in(maker->fixture->random, 30))
    maker->tokens[count] = 0;
}

/* Each q has its draft and the next token. */
static void list_probabilities(round_maker *maker, uint32_t count) {
  tb_test_arena *arena = maker->fixture->arena;
  tombola_probabilities *lists = TB_NEW(arena, tombola_probabilities, count);
  for (uint32_t i = 0; i < count; i++) {
    int32_t *ids = TB_NEW(arena, int32_t, 2);
    float *shares = TB_NEW(arena, float, 2);
    ids[0] = maker->tokens[i];
    ids[1] = (ids[0] + 1) % (int32_t)maker->step.vocab_size;
    shares[0] = (float)tb_uniform(maker->fixture->random);
    shares[1] = 1 - shares[0];
    lists[i] = (tombola_probabilities){ids, shares, 2};
  }
  maker->step.draft_logits = (tombola_logits){0};
  maker->step.draft_vocab_size = 0;
  maker->step.draft_probabilities = lists;
  maker->step.draft_probability_count = count;
}

static void make_round(round_maker *maker, tombola_rule rule) {
  static const tombola_row_kind verify = TOMBOLA_VERIFY;
  tb_random *random = maker->fixture->random;
  const uint32_t vocab_size = random_vocab_size(random),
                 count = tb_one_in(random, 12) ? 0 : 1 + tb_below(random, MOST_DRAFTS);
  maker->test_case = random_case(maker->fixture, vocab_size);
  tombola_settings *settings = &maker->test_case.settings;
  settings->rule = rule;
  if (rule == TOMBOLA_RULE_TOKEN && tb_one_in(random, 6)) settings->acceptance_threshold = 0.1;
  if (tb_one_in(random, 3)) settings->draft_temperature = 1;
  settings->draft_unconstrained = tb_one_in(random, 4);
  maker->state = tb_state_of(&maker->test_case);
  const bool by_match = rule == TOMBOLA_RULE_MATCH, is_tree = by_match && tb_one_in(random, 2);
  maker->drafts =
      (tombola_drafts){{maker->tokens, 0}, is_tree ? maker->parents : NULL, !by_match, 0};
  maker->step = (tombola_step){.size = sizeof maker->step,
                               .vocab_size = vocab_size,
                               .logits = rows_near(maker, count + 1, vocab_size),
                               .row_count = 1,
                               .kinds = &verify,
                               .logits_counts = &maker->logits_count,
                               .drafts = &maker->drafts,
                               .states = &maker->state,
                               .state_count = 1};
  if (!by_match) {
    maker->step.draft_vocab_size =
        tb_one_in(random, 4) ? vocab_size - tb_below(random, vocab_size / 2) : vocab_size;
    maker->step.draft_logits = rows_near(maker, count + 1, maker->step.draft_vocab_size);
  }
  for (; maker->drafts.tokens.count < count; maker->drafts.tokens.count++)
    (by_match ? grow_tree : grow_chain)(maker);
  maker->logits_count = count + (is_tree || !count || !tb_one_in(random, 5));
  if (!by_match && tb_one_in(random, 4)) list_probabilities(maker, count);
}

static void rounds_agree(const tb_fixture *fixture, tombola_rule rule) {
  uint32_t whole = 0, partial = 0, failed = 0;
  for (uint32_t trial = 0; trial < tb_trials(100); trial++, tb_test_arena_free(fixture->arena)) {
    round_maker maker = {.fixture = fixture};
    make_round(&maker, rule);
    const tombola_results results = run_both(fixture, maker.step, MOST_DRAFTS + 1);
    whole += *results.accepted && *results.accepted == maker.drafts.tokens.count;
    partial += *results.accepted && *results.accepted < maker.drafts.tokens.count;
    failed += *results.statuses == TOMBOLA_BAD_LOGITS;
  }
  if (whole < 3 || partial < 3 || !failed)
    fail_msg("too few kinds of round: %u whole, %u partial, %u failed", whole, partial, failed);
}

static void a_refused_list_at_a_later_place_has_one_status_on_both_sides(
    const tb_fixture *fixture) {
  const float logits[] = {0, -INFINITY, 0, 0, 0, 0};
  const int32_t zeros[] = {0, 0};
  const tombola_probabilities lists[] = {{zeros, (const float[]){1}, 1},
                                         {zeros, (const float[]){0.5F}, 1}};
  tombola_settings settings = tombola_default_settings();
  settings.rule = TOMBOLA_RULE_TOKEN;
  const tombola_step step = {.size = sizeof step,
                             .vocab_size = 2,
                             .logits = {logits, TOMBOLA_F32, 3, 0, TOMBOLA_HOST},
                             .draft_probabilities = lists,
                             .draft_probability_count = 2,
                             .row_count = 1,
                             .kinds = (const tombola_row_kind[]){TOMBOLA_VERIFY},
                             .logits_counts = (const uint32_t[]){3},
                             .drafts = &(tombola_drafts){{zeros, 2}, NULL, true, 0},
                             .states = &(tombola_state){.settings = &settings},
                             .state_count = 1};
  const tombola_results results = run_both(fixture, step, 3);
  tb_assert_status(*results.statuses, TOMBOLA_INVALID_ARGUMENT);
  tb_assert_contains(results.errors->message, "sum to 0.5");
}

static void rounds_by_match_agree(const tb_fixture *fixture) {
  rounds_agree(fixture, TOMBOLA_RULE_MATCH);
}
static void rounds_by_token_agree(const tb_fixture *fixture) {
  rounds_agree(fixture, TOMBOLA_RULE_TOKEN);
}
static void rounds_by_block_agree(const tb_fixture *fixture) {
  rounds_agree(fixture, TOMBOLA_RULE_BLOCK);
}

/* ---- Searches ---- */

enum { ITEM_LENGTH = 3, MOST_BEAMS = 6 };

static void put_random_trie(const tb_fixture *fixture, uint32_t vocab_size) {
  const size_t count = tb_up_to(fixture->random, 400);
  int32_t *tokens = TB_NEW(fixture->arena, int32_t, count *ITEM_LENGTH);
  for (size_t i = 0; i < count * ITEM_LENGTH; i++)
    tokens[i] = (int32_t)tb_below(fixture->random, i % ITEM_LENGTH ? vocab_size : 3);
  const tombola_trie_source source = {
      .size = sizeof source, .count = count, .tokens = tokens, .length = ITEM_LENGTH};
  tombola_trie *trie;
  tb_assert_ok(tombola_trie_build(&source, &trie, NULL));
  tb_assert_ok(tombola_put_trie(cpu, "items", trie, NULL));
  tb_assert_ok(tombola_put_trie(fixture->handle, "items", trie, NULL));
  tombola_trie_free(trie);
}

static void search_to_the_end(const tb_fixture *fixture, uint32_t vocab_size) {
  tombola_step step = {.size = sizeof step,
                       .vocab_size = vocab_size,
                       .row_count = 1,
                       .sequences = (const uint64_t[]){1},
                       .kinds = (const tombola_row_kind[]){TOMBOLA_BEAM},
                       .logits_counts = (const uint32_t[]){MOST_BEAMS}};
  tombola_results results;
  do {
    float *logits = model_rows(fixture, vocab_size, MOST_BEAMS);
    const bool has_ties = tb_one_in(fixture->random, 2),
               has_dead_beam = tb_one_in(fixture->random, 3);
    for (uint32_t i = 0; has_ties && i < MOST_BEAMS * vocab_size; i++)
      logits[i] = floorf(logits[i]);
    for (uint32_t i = 0; has_dead_beam && i < vocab_size; i++) logits[vocab_size + i] = -INFINITY;
    step.logits = (tombola_logits){logits, TOMBOLA_F32, MOST_BEAMS, 0, TOMBOLA_HOST};
    results = run_both(fixture, step, MOST_BEAMS);
    tb_assert_ok(*results.statuses);
  } while (!*results.finishes);
  assert_true(results.endings->count);
}

static void searches_agree(const tb_fixture *fixture) {
  tb_random *random = fixture->random;
  const tombola_bias biases[] = {{1, 2.5F}, {2, -1}};
  for (uint32_t trial = 0; trial < tb_trials(12); trial++, tb_test_arena_free(fixture->arena)) {
    const uint32_t vocab_size = random_vocab_size(random);
    tombola_settings settings = tombola_default_settings();
    settings.seed = 0;
    settings.beam_width = (int32_t)tb_up_to(random, MOST_BEAMS);
    settings.max_tokens = ITEM_LENGTH;
    settings.temperature = TB_PICK(random, double, 1, 0.7);
    settings.beam_softmax = (tombola_beam_softmax)(trial % 2);
    settings.logit_bias = (tombola_biases){biases, trial % 3};
    put_random_trie(fixture, vocab_size);
    apply_to_both(fixture, (tombola_change){.kind = TOMBOLA_ADD,
                                            .sequence = 1,
                                            .state = {.settings = &settings,
                                                      .trie = trial % 4 < 2 ? "items" : NULL}});
    search_to_the_end(fixture, vocab_size);
    apply_to_both(fixture, (tombola_change){.kind = TOMBOLA_DROP, .sequence = 1});
  }
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(rows_in_any_layout_and_order_of_truncation_agree),
      TB_BACKEND_TEST(mixed_batches_agree),
      TB_BACKEND_TEST(a_kept_overlay_follows_its_sequence),
      TB_BACKEND_TEST(a_stop_token_is_drawn_early_only_if_nothing_else_is_left),
      TB_BACKEND_TEST(compacted_rows_agree),
      TB_BACKEND_TEST(a_row_in_pieces_agrees),
      TB_BACKEND_TEST(a_refused_list_at_a_later_place_has_one_status_on_both_sides),
      TB_BACKEND_TEST(rounds_by_match_agree),
      TB_BACKEND_TEST(rounds_by_token_agree),
      TB_BACKEND_TEST(rounds_by_block_agree),
      TB_BACKEND_TEST(searches_agree),
  };
  cpu = tb_open_on(TOMBOLA_BACKEND_AUTO, 0);
  const int status = tb_run_tests(tests, TB_COUNT(tests));
  tombola_close(cpu);
  return status;
}
