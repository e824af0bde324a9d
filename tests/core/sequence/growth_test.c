/* Work that must not grow with a history or a list, shown by spoiling what a step has no reason to
 * read. */
#include "core/base/memory.h"
#include "core/sequence/patterns.h"
#include "core/sequence/sequence.h"
#include "core/sequence/sequences.h"
#include "tests/support/batch.h"
#include "tests/support/testing.h"

enum { LONG = 200000, VOCAB = 1000 };

static tombola_tokens random_tokens(const tb_fixture *fixture, size_t count, uint32_t vocab_size) {
  int32_t *ids = TB_NEW(fixture->arena, int32_t, count);
  for (size_t i = 0; i < count; i++) ids[i] = (int32_t)tb_below(fixture->random, vocab_size);
  return (tombola_tokens){ids, count};
}

static bool has_counted_the_last_id(tb_sequences *set, tombola_change change) {
  tb_arena scratch = {0};
  tb_assert_ok(tb_sequences_apply(set, &change, &scratch, NULL));
  tb_arena_free(&scratch);
  tb_sequence *sequence;
  tb_assert_ok(tb_sequences_find(set, change.sequence, &sequence, NULL));
  const tb_overlay *overlay = &sequence->token_counts.overlay;
  return overlay->tokens[overlay->count - 1] == VOCAB;
}

static void only_another_penalty_window_counts_a_history_again(const tb_fixture *fixture) {
  tombola_settings settings = tombola_default_settings();
  settings.frequency_penalty = 0.5;
  settings.penalty_window = LONG - 100;
  tombola_settings biased = settings, narrower = settings;
  biased.logit_bias = (tombola_biases){&(tombola_bias){7, 2}, 1};
  narrower.penalty_window--;
  const tombola_state state = {&settings, .output = random_tokens(fixture, LONG, VOCAB)};
  const tombola_change changes[] = {
      {TOMBOLA_FORK, 1, .state.sample_index = 1},
      {TOMBOLA_APPEND, .state.output = random_tokens(fixture, 2000, VOCAB)},
      {TOMBOLA_TRUNCATE, .position = LONG - 2000},
      {TOMBOLA_UPDATE, .state.settings = &biased},
  };
  tb_sequences set = {0};
  assert_false(has_counted_the_last_id(&set, (tombola_change){TOMBOLA_ADD, .state = state}));
  set.items[0]->history.tokens[LONG / 2] = VOCAB;
  set.items[0]->history.id_limit = VOCAB + 1;
  for (size_t i = 0; i < TB_COUNT(changes); i++)
    assert_false(has_counted_the_last_id(&set, changes[i]));
  assert_true(
      has_counted_the_last_id(&set, (tombola_change){TOMBOLA_UPDATE, .state.settings = &narrower}));
  tb_sequences_free(&set);
}

static void only_phrases_with_the_right_token_are_read(const tb_fixture *fixture) {
  tombola_tokens *phrases = TB_NEW(fixture->arena, tombola_tokens, VOCAB);
  int32_t *ids = TB_NEW(fixture->arena, int32_t, VOCAB + 1);
  for (int32_t i = 0; i <= VOCAB; i++) ids[i] = VOCAB - i;
  for (size_t i = 0; i < VOCAB; i++) phrases[i] = (tombola_tokens){ids + i, 2};
  tombola_settings settings = tombola_default_settings();
  settings.bad_words = settings.stop_sequences = (tombola_phrases){phrases, VOCAB};
  tb_config config = {0};
  tb_assert_ok(tb_config_set(&config, &settings, NULL));
  for (size_t i = 0; i < VOCAB; i++) {
    if (ids[i] == 500) continue;
    ((tombola_tokens *)config.settings.bad_words.items)[i].ids = NULL;
    ((tombola_tokens *)config.settings.stop_sequences.items)[i].ids = NULL;
  }
  tb_arena arena = {0};
  tb_token_list forbidden = {.arena = &arena, .id_limit = VOCAB + 1};
  const tb_history history = {(int32_t[]){500}, .length = 1};
  assert_true(tb_list_forbidden(&config, &history, (tb_ngram_sources){0}, &forbidden));
  assert_int_equal(forbidden.count, 1);
  assert_int_equal(forbidden.ids[0], 499);
  const tb_history ended = {(int32_t[]){500, 499}, .length = 2};
  assert_int_equal(tb_finish_of(&config, &ended, &(tb_thinking){0}), TOMBOLA_FINISH_STOP_SEQUENCE);
  tb_arena_free(&arena);
  tb_config_free(&config);
}

/* A bit for each token that is listed; all are below 64. */
static uint64_t repeats_in(tombola_tokens history, uint32_t size, const tb_ngram_index *index,
                           size_t *count) {
  tb_arena arena = {0};
  tb_token_list list = {.arena = &arena, .id_limit = 64};
  if (history.count >= size) {
    const tombola_tokens lead = {history.ids + history.count - (size - 1), size - 1};
    assert_true(tb_list_repeats(history, lead, index, &list));
  }
  uint64_t bits = 0;
  for (size_t i = 0; i < list.count; i++) bits |= (uint64_t)1 << list.ids[i];
  if (count) *count = list.count;
  tb_arena_free(&arena);
  return bits;
}

static void a_history_that_loops_lists_its_repeat_once(const tb_fixture *fixture) {
  size_t count;
  const tombola_tokens zeros = random_tokens(fixture, LONG, 1);
  assert_int_equal(repeats_in(zeros, 1024, &(tb_ngram_index){0}, &count), 1);
  assert_int_equal(count, 1);
}

static void repeats_are_the_same_with_an_index_of_any_part(const tb_fixture *fixture) {
  for (int turn = 0; turn < 3000; turn++) {
    const uint32_t size = 1 + tb_below(fixture->random, 7);
    const uint32_t vocab_size = TB_PICK(fixture->random, uint32_t, 1, 2, 3, 8, 30);
    const tombola_tokens history =
        random_tokens(fixture, tb_below(fixture->random, 300), vocab_size);
    uint64_t expected = 0;
    for (size_t start = 0; start + size <= history.count; start++) {
      const int32_t *gram = history.ids + start, *lead = history.ids + history.count - (size - 1);
      if (!memcmp(gram, lead, (size - 1) * sizeof *gram)) expected |= (uint64_t)1 << gram[size - 1];
    }
    tb_ngram_index index = {0};
    assert_int_equal(repeats_in(history, size, &index, NULL), expected);
    const tombola_tokens part = {history.ids, tb_below(fixture->random, history.count + 1)};
    assert_true(tb_ngram_index_build(&index, part, size));
    assert_int_equal(repeats_in(history, size, &index, NULL), expected);
    tb_ngram_index_free(&index);
  }
}

static void an_index_spares_reading_the_history(const tb_fixture *fixture) {
  const tombola_tokens history = random_tokens(fixture, 1000, 50);
  int32_t *ids = (int32_t *)history.ids;
  tb_ngram_index index = {0};
  assert_true(tb_ngram_index_build(&index, (tombola_tokens){ids, 990}, 2));
  ids[100] = ids[999] = 60;
  ids[101] = 61;
  assert_int_equal(repeats_in(history, 2, &(tb_ngram_index){0}, NULL), (uint64_t)1 << 61);
  assert_int_equal(repeats_in(history, 2, &index, NULL), 0);
  tb_ngram_index_free(&index);
}

/* All the beams read one row. */
static tombola_step beam_step(const uint64_t *sequence, const float *logits, uint32_t vocab_size) {
  static const tombola_row_kind kind = TOMBOLA_BEAM;
  static const uint32_t one = 1;
  return (tombola_step){sizeof(tombola_step),          .vocab_size = vocab_size,
                        .logits = {logits, .rows = 1}, .row_count = 1,
                        .sequences = sequence,         .kinds = &kind,
                        .logits_counts = &one};
}

/* Beams that may repeat no pair of the prompt's, which has every pair of an even token and another.
 */
static void a_wide_search_indexes_its_prompt_once(const tb_fixture *fixture) {
  enum { TOKENS = 40, WIDTH = 200, PROMPT = TOKENS * TOKENS };
  static int32_t prompt[PROMPT], tokens[WIDTH], origins[WIDTH], before[WIDTH];
  for (int32_t pair = 0; pair < PROMPT / 2; pair++) {
    prompt[(size_t)2 * pair] = pair / TOKENS * 2;
    prompt[(size_t)2 * pair + 1] = pair % TOKENS;
  }
  tombola_settings settings = tombola_default_settings();
  settings.beam_width = WIDTH;
  settings.no_repeat_ngram = 2;
  const tombola_change add = {TOMBOLA_ADD, .state = {&settings, .prompt = {prompt, PROMPT}}};
  tb_assert_ok(tombola_apply(fixture->handle, &add, NULL));
  static const float logits[TOKENS];
  uint32_t beams;
  const tombola_step step = beam_step(&add.sequence, logits, TOKENS);
  const tombola_results results = {sizeof results, .token_counts = &beams, .token_stride = WIDTH,
                                   .tokens = tokens, .origins = origins};
  for (int depth = 0; depth < 6; depth++) {
    const size_t taken = tb_memory_taken_here();
    tb_assert_ok(tombola_run(fixture->handle, &step, &results, NULL));
    if (depth == 5) assert_int_equal(tb_memory_taken_here(), taken);
    assert_true(beams > 0);
    for (uint32_t beam = 0; depth && beam < beams; beam++)
      assert_true(before[origins[beam]] % 2 && tokens[beam] % 2);
    memcpy(before, tokens, sizeof tokens);
  }
}

/* Token 0 is every other token and the last, so half of the prompt's pairs have the first lead. */
static void a_beams_memory_does_not_follow_its_history(const tb_fixture *fixture) {
  enum { TOKENS = 100, WIDTH = 40 };
  int32_t *prompt = (int32_t *)random_tokens(fixture, LONG, TOKENS / 2).ids;
  for (size_t i = 1; i < LONG; i += 2) prompt[i] = 0;
  static const float logits[TOKENS];
  for (uint64_t size = 1; size <= 2; size++) {
    tombola_settings settings = tombola_default_settings();
    settings.beam_width = WIDTH;
    settings.no_repeat_ngram = (int32_t)size;
    const tombola_change add = {TOMBOLA_ADD, size, .state = {&settings, .prompt = {prompt, LONG}}};
    tb_assert_ok(tombola_apply(fixture->handle, &add, NULL));
    const tombola_step step = beam_step(&add.sequence, logits, TOKENS);
    const size_t taken = tb_memory_taken_here();
    for (int depth = 0; depth < 3; depth++)
      tb_assert_ok(tombola_run(fixture->handle, &step, NULL, NULL));
    assert_true(tb_memory_taken_here() - taken <= LONG * sizeof *prompt / 2);
  }
}

/* The counts are f32, which holds every whole number up to the limit and no odd one past it. */
static void the_longest_history_is_counted_exactly(const tb_fixture *fixture) {
  tombola_settings settings = tombola_default_settings();
  settings.frequency_penalty = 1;
  const int32_t *zeros = TB_NEW(fixture->arena, int32_t, TOMBOLA_MAX_HISTORY);
  const tombola_state state = {&settings, .output = {zeros, TOMBOLA_MAX_HISTORY - 1}};
  tb_sequence sequence = {0};
  tb_arena scratch = {0};
  tb_assert_ok(tb_sequence_start(&sequence, &state, &scratch, NULL));
  tb_assert_ok(tb_sequence_append(&sequence, TB_TOKENS(0), &scratch, NULL));
  tb_assert_near(*sequence.token_counts.overlay.counted, TOMBOLA_MAX_HISTORY, 0);
  tb_assert_status(tb_sequence_append(&sequence, TB_TOKENS(0), &scratch, NULL),
                   TOMBOLA_LIMIT_EXCEEDED);
  tb_assert_ok(tb_sequence_truncate(&sequence, TOMBOLA_MAX_HISTORY - 101, &scratch, NULL));
  tb_assert_near(*sequence.token_counts.overlay.counted, TOMBOLA_MAX_HISTORY - 101, 0);
  tb_arena_free(&scratch);
  tb_sequence_free(&sequence);
}

static void counting_the_largest_id_takes_no_room_for_the_others(const tb_fixture *fixture) {
  tombola_settings settings = tombola_default_settings();
  settings.repetition_penalty = 2;
  const tombola_change add = {
      TOMBOLA_ADD, .state = {&settings, .prompt = TB_TOKENS(7, TOMBOLA_MAX_VOCAB_SIZE - 1, 7)}};
  const size_t taken = tb_memory_taken_here();
  tb_assert_ok(tombola_apply(fixture->handle, &add, NULL));
  assert_true(tb_memory_taken_here() - taken <= TOMBOLA_MAX_VOCAB_SIZE / 128);
}

/* The rows differ in temperature and in which penalties are on, and each agrees with its reference.
 */
static void rows_that_share_a_state_hold_it_once(const tb_fixture *fixture) {
  enum { ROWS = 64 };
  static const float logits[VOCAB];
  tb_test_case test_case = tb_case_of(logits, VOCAB);
  test_case.prompt = random_tokens(fixture, LONG, VOCAB - 9);
  test_case.output = random_tokens(fixture, 500, VOCAB);
  test_case.settings.banned_tokens = random_tokens(fixture, LONG / 10, VOCAB / 2);
  tb_test_case rows[ROWS];
  tombola_state states[ROWS];
  for (uint32_t row = 0; row < ROWS; row++) {
    rows[row] = test_case;
    rows[row].settings.temperature = 0.1 + row * 0.01;
    rows[row].settings.repetition_penalty = row % 3 ? 1.5 : 1;
    rows[row].settings.frequency_penalty = row % 2;
    rows[row].settings.top_p = row == ROWS - 2 ? 2 : 1; /* fails, and so lends nothing */
    states[row] = tb_state_of(&rows[row]);
  }
  tombola_step step = tb_step_over(logits, VOCAB, ROWS, fixture->arena);
  step.states = states;
  step.state_count = ROWS;
  const tombola_results results = tb_results_for(&step, fixture->arena);
  const size_t taken = tb_memory_taken_here();
  for (int turn = 0; turn < 2; turn++)
    tb_assert_status(tombola_run(fixture->handle, &step, &results, NULL), TOMBOLA_INVALID_ARGUMENT);
  assert_true(tb_memory_taken_here() - taken < ROWS / 4 * (LONG * sizeof(int32_t)));
  for (uint32_t row = 0; row < ROWS; row++)
    assert_int_equal(results.tokens[row],
                     row == ROWS - 2 ? -1 : tb_checked_answer(fixture, &rows[row]).token);
}

static void forks_share_their_sources_lists_and_outlive_it(const tb_fixture *fixture) {
  static const float logits[VOCAB];
  tb_test_case test_case = tb_case_of(logits, VOCAB);
  test_case.settings.banned_tokens = random_tokens(fixture, LONG, VOCAB - 1);
  tb_add_sequence(fixture->handle, 0, &test_case);
  const size_t taken = tb_memory_taken_here();
  for (uint32_t id = 1; id <= 20; id++) {
    const tombola_change fork = {TOMBOLA_FORK, id, .state.sample_index = id, .source = id - 1};
    tb_assert_ok(tombola_apply(fixture->handle, &fork, NULL));
    tb_assert_ok(
        tombola_apply(fixture->handle, &(tombola_change){TOMBOLA_DROP, .sequence = id - 1}, NULL));
  }
  assert_true(tb_memory_taken_here() - taken < LONG);
  assert_int_equal(tb_run_sequence_case(fixture->handle, 20, &test_case, fixture->arena).token,
                   VOCAB - 1);
}

static void a_leafs_items_are_listed_only_for_a_caller_who_reads_them(const tb_fixture *fixture) {
  tombola_trie_source source = TOMBOLA_TRIE_SOURCE_INIT;
  source.tokens = TB_NEW(fixture->arena, int32_t, LONG);
  source.count = LONG;
  source.length = 1;
  tombola_trie *trie;
  tb_assert_ok(tombola_trie_build(&source, &trie, NULL));
  tb_assert_ok(tombola_put_trie(fixture->handle, "leaf", trie, NULL));
  tombola_step step = tb_step_over((const float[]){0, 0}, 2, 1, fixture->arena);
  step.states = &(const tombola_state){.trie = "leaf"};
  step.state_count = 1;
  const size_t taken = tb_memory_taken_here();
  tb_assert_ok(tombola_run(fixture->handle, &step, NULL, NULL));
  assert_true(tb_memory_taken_here() - taken < LONG);
  tombola_endings endings;
  tb_assert_ok(tombola_run(fixture->handle, &step,
                           &(tombola_results){sizeof(tombola_results), .endings = &endings}, NULL));
  assert_int_equal(endings.items->items.count, LONG);
  tombola_trie_free(trie);
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(only_another_penalty_window_counts_a_history_again),
      TB_TEST(only_phrases_with_the_right_token_are_read),
      TB_TEST(a_history_that_loops_lists_its_repeat_once),
      TB_TEST(repeats_are_the_same_with_an_index_of_any_part),
      TB_TEST(an_index_spares_reading_the_history),
      TB_TEST(a_wide_search_indexes_its_prompt_once),
      TB_TEST(a_beams_memory_does_not_follow_its_history),
      TB_TEST(the_longest_history_is_counted_exactly),
      TB_TEST(counting_the_largest_id_takes_no_room_for_the_others),
      TB_TEST(rows_that_share_a_state_hold_it_once),
      TB_TEST(forks_share_their_sources_lists_and_outlive_it),
      TB_TEST(a_leafs_items_are_listed_only_for_a_caller_who_reads_them),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
