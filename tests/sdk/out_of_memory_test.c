/* Each allocation is failed in turn, and the call then made again. */
#include <errno.h>
#include <pthread.h>

#include "tests/core/speculation/models.h"
#include "tests/core/speculation/rounds.h"
#include "tests/sdk/busy.h"
#include "tests/search/driver.h"
#include "tests/support/batch.h"
#include "tests/support/generate.h"
#include "tests/support/heap/heap.h"
#include "tests/support/testing.h"
#include "tests/trie/catalogs.h"

enum { VOCAB = TB_BUSY_VOCAB };

static size_t threads_refused;

/* The linker chooses this name. */
// NOLINTBEGIN(*-reserved-identifier,cert-dcl*,misc-use-internal-linkage)
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument);

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument) {
  (void)thread, (void)attributes, (void)run, (void)argument;
  threads_refused++;
  return EAGAIN;
}
// NOLINTEND(*-reserved-identifier,cert-dcl*,misc-use-internal-linkage)

enum { MOST_STEPS = 16 };

/* Steps of one change or one row, so that one that fails can simply be run again. */
typedef struct script {
  tombola_step steps[MOST_STEPS];
  tombola_results results; /* room for any of them */
  size_t count;
} script;

/* A change, and then a draw for its sequence. */
static void add_change(script *plan, tombola_change change, const tb_test_case *row,
                       tb_test_arena *arena) {
  tombola_change *kept = TB_NEW(arena, tombola_change, 1);
  *kept = change;
  plan->steps[plan->count++] =
      (tombola_step){.size = sizeof(tombola_step), .changes = kept, .change_count = 1};
  plan->steps[plan->count] = tb_step_over(row->logits, VOCAB, 1, arena);
  plan->steps[plan->count++].sequences = &kept->sequence;
}

static script *write_script(const tb_fixture *fixture) {
  tb_test_arena *arena = fixture->arena;
  script *plan = TB_NEW(arena, script, 1);
  tb_test_case *busy = TB_NEW(arena, tb_test_case, 2);
  busy[0] = tb_busy_case(fixture, 64);
  busy[1] = tb_busy_case(fixture, 2000);
  busy[1].settings.penalize_prompt = true;
  busy[1].settings.penalty_window = 700;
  busy[1].settings.logprobs_mode = TOMBOLA_LOGPROBS_PROCESSED;
  const tombola_change changes[] = {
      {.kind = TOMBOLA_ADD, .state = tb_state_of(&busy[0])},
      {.kind = TOMBOLA_APPEND, .state.output = {busy[1].prompt.ids + 100, 70}},
      {.kind = TOMBOLA_UPDATE, .state.settings = &busy[1].settings},
      {.kind = TOMBOLA_APPEND, .state.output = busy[1].prompt},
      {.kind = TOMBOLA_FORK, .sequence = 1, .state.sample_index = 1},
      {.kind = TOMBOLA_TRUNCATE, .sequence = 1, .position = 1000},
      {.kind = TOMBOLA_UPDATE, .sequence = 1, .state.settings = &busy[0].settings},
  };
  for (size_t i = 0; i < TB_COUNT(changes); i++) add_change(plan, changes[i], busy, arena);
  plan->results = tb_results_for(
      &(const tombola_step){.vocab_size = VOCAB, .row_count = 1, .change_count = 1}, arena);
  return plan;
}

/* False if the call has to be made again, which only the failed allocation may cause. */
static bool went_through(tombola_status status, size_t calls_before) {
  if (status != TOMBOLA_OUT_OF_MEMORY) return true;
  assert_true(calls_before < tb_heap.failing_call && tb_heap.failing_call <= tb_heap.calls);
  return false;
}

#define UNTIL_IT_GOES_THROUGH(status, call)                                      \
  for (size_t before = tb_heap.calls; !went_through((status) = (call), before);) \
  before = tb_heap.calls

/* A digest of all that the steps return. */
static uint64_t play(const tb_fixture *fixture, const script *plan) {
  const tombola_options options = {
      .size = sizeof options, .backend = fixture->backend, .threads = 1};
  const tombola_results *results = &plan->results;
  tombola *handle;
  tombola_status status;
  UNTIL_IT_GOES_THROUGH(status, tombola_open(&options, &handle, NULL));
  uint64_t digest = status;
  for (const tombola_step *step = plan->steps; step < plan->steps + plan->count; step++) {
    UNTIL_IT_GOES_THROUGH(status, tombola_run(handle, step, results, NULL));
    digest = tb_mix(digest + status);
    if (!step->row_count) continue;
    uint32_t logprob;
    memcpy(&logprob, results->logprobs, sizeof logprob);
    digest = tb_mix(digest + ((uint64_t)logprob << 32 | (uint32_t)results->tokens[0]));
    digest = tb_mix(digest + ((uint64_t)results->top_counts[0] << 32 | results->positions[0]));
  }
  tombola_close(handle);
  return digest;
}

/* Returns how many allocations the script makes. */
static size_t fail_each_in_turn(const tb_fixture *fixture, const script *plan) {
  const ptrdiff_t live = tb_heap.live;
  tb_heap.calls = 0;
  const uint64_t expected = play(fixture, plan);
  const size_t calls = tb_heap.calls;
  for (size_t call = 1; call <= calls; call++) {
    tb_heap.calls = 0;
    tb_heap.failing_call = call;
    const uint64_t digest = play(fixture, plan);
    tb_heap.failing_call = 0;
    if (digest != expected || tb_heap.live != live)
      fail_msg("failing allocation %zu of %zu changes a result, or leaks", call, calls);
  }
  return calls;
}

static void a_failed_allocation_moves_no_sequence_and_leaks_nothing(const tb_fixture *fixture) {
  const script *plan = write_script(fixture);
  for (size_t i = 0; i < plan->count; i++)
    tb_assert_ok(tombola_run(fixture->handle, &plan->steps[i], NULL, NULL));
  assert_true(fail_each_in_turn(fixture, plan) > 20);
}

static void a_failed_allocation_in_any_kind_of_row_is_reported(const tb_fixture *fixture) {
  script *plan = TB_NEW(fixture->arena, script, 1);
  plan->count = 1;
  for (int i = 0; i < 100; i++) {
    const uint32_t vocab_size = tb_up_to(fixture->random, 2 * VOCAB);
    const tb_test_case test_case = tb_random_case(fixture->random, vocab_size, fixture->arena);
    plan->steps[0] = tb_step_of(&test_case, 1, fixture->arena);
    plan->results = tb_results_for(plan->steps, fixture->arena);
    assert_true(fail_each_in_turn(fixture, plan) > 5);
  }
}

static void a_failed_allocation_in_a_round_moves_no_sequence(const tb_fixture *fixture) {
  script *plan = TB_NEW(fixture->arena, script, 1);
  plan->count = 3;
  for (int i = 0; i < 60; i++) {
    tombola_step step =
        tb_random_rounds(fixture->random, tb_up_to(fixture->random, VOCAB), 1, fixture->arena).step;
    tombola_change add = {.kind = TOMBOLA_ADD, .state = *step.states};
    add.state.trie = NULL;
    plan->steps[0] = (tombola_step){.size = sizeof step, .changes = &add, .change_count = 1};
    step.sequences = &add.sequence;
    step.states = NULL;
    step.state_count = 0;
    plan->steps[1] = plan->steps[2] = step;
    plan->results = tb_round_results_for(&step, fixture->arena);
    plan->results.change_statuses = NULL;
    plan->results.change_errors = NULL;
    assert_true(fail_each_in_turn(fixture, plan) > 5);
  }
}

/* The loop is run again on the same handle, which shows that it dropped its sequence. */
static void a_failed_allocation_ends_the_loop_cleanly(const tb_fixture *fixture) {
  tb_toy_model target = {TB_THE_TARGET, VOCAB}, drafter = {TB_GOOD_DRAFTER, VOCAB};
  tb_test_case test_case = tb_busy_case(fixture, 0);
  test_case.settings.rule = TOMBOLA_RULE_BLOCK;
  test_case.settings.min_tokens = test_case.settings.max_tokens = 20;
  tb_text expected, text;
  tombola_speculation speculation =
      tb_toy_speculation(&test_case.settings, &target, &drafter, &expected);
  tb_assert_ok(tombola_speculate(fixture->handle, &speculation, NULL, NULL));
  speculation.on_token_context = &text;
  const ptrdiff_t live = tb_heap.live;
  size_t call = 0;
  do {
    tombola *handle = tb_open_handle(fixture, 1);
    tb_heap.calls = 0;
    tb_heap.failing_call = ++call;
    tombola_status status;
    UNTIL_IT_GOES_THROUGH(status,
                          (text.count = 0, tombola_speculate(handle, &speculation, NULL, NULL)));
    tb_heap.failing_call = 0;
    tombola_close(handle);
    tb_assert_ok(status);
    tb_assert_same_text(&text, &expected);
    assert_int_equal(tb_heap.live, live);
  } while (tb_heap.calls >= call);
  assert_true(call > 10);
}

/* Builds, saves, opens and puts a trie, and follows it to its one item that is not excluded. */
static void use_a_trie(const tombola_trie_source *source, const char *path) {
  static const float logits[VOCAB];
  const tombola_items both = {(const char *[]){"most", "one"}, 2};
  const tombola_change add = {.kind = TOMBOLA_ADD,
                              .state = {.trie = "a", .excluded = {both.ids, 1}, .filter = "f"}};
  const tombola_filter_source allowed = {sizeof allowed, both.count, .ids = both.ids};
  const uint64_t root = 0;
  uint32_t children = 0;
  const tombola_transition transition = {
      .size = sizeof transition, .nodes = &root, .count = 1, .child_counts = &children};
  tombola *handle;
  tombola_trie *built, *updated, *opened;
  tombola_filter *filter;
  tombola_trie_totals totals = {0};
  int32_t token = -1;
  tombola_status status;
  UNTIL_IT_GOES_THROUGH(status, tombola_trie_build(source, &built, NULL));
  UNTIL_IT_GOES_THROUGH(
      status, tombola_trie_update(built, source, (tombola_items){both.ids, 1}, &updated, NULL));
  UNTIL_IT_GOES_THROUGH(status, tombola_filter_build(built, &allowed, &filter, NULL));
  tb_assert_ok(tombola_trie_save(updated, path, NULL));
  UNTIL_IT_GOES_THROUGH(status, tombola_trie_open(path, TOMBOLA_TRIE_COPY, &opened, NULL));
  UNTIL_IT_GOES_THROUGH(status, tombola_open(NULL, &handle, NULL));
  UNTIL_IT_GOES_THROUGH(status, tombola_put_trie(handle, "a", opened, NULL));
  UNTIL_IT_GOES_THROUGH(status, tombola_put_filter(handle, "f", filter, NULL));
  UNTIL_IT_GOES_THROUGH(status, tombola_list_tries(handle, NULL, 0, &totals, NULL));
  UNTIL_IT_GOES_THROUGH(status, tombola_run_transition(handle, "a", &transition, NULL));
  UNTIL_IT_GOES_THROUGH(status, tombola_apply(handle, &add, NULL));
  UNTIL_IT_GOES_THROUGH(status, tombola_next(handle, 0, logits, VOCAB, &token, NULL, NULL));
  assert_true(totals.count == 1 && children == source->count && token == 17);
  tombola_close(handle);
  tombola_filter_free(filter);
  tombola_trie_free(built);
  tombola_trie_free(updated);
  tombola_trie_free(opened);
}

static void a_failed_allocation_for_a_trie_changes_nothing(const tb_fixture *fixture) {
  enum { ITEMS = 50 };
  int32_t tokens[ITEMS];
  const char *ids[ITEMS];
  for (int32_t i = 0; i < ITEMS; i++) {
    tokens[i] = i;
    ids[i] = i == 17 ? "one" : "most";
  }
  const tombola_trie_source source = {
      .size = sizeof source, .count = ITEMS, .tokens = tokens, .length = 1, .ids = ids};
  const char *path = tb_scratch_path(fixture, "a.trie");
  const ptrdiff_t live = tb_heap.live;
  size_t call = 0;
  do {
    tb_heap.calls = 0;
    tb_heap.failing_call = ++call;
    use_a_trie(&source, path);
    tb_heap.failing_call = 0;
    assert_int_equal(tb_heap.live, live);
  } while (tb_heap.calls >= call);
  assert_true(call > 20);
}

/* The sum of the scores of a whole search, on a new handle. */
static double search_through_failures(const tb_fixture *fixture, tombola_trie *trie,
                                      const tombola_state *state, const tombola_step *step) {
  const tombola_options options = {sizeof options, .backend = fixture->backend, .threads = 1};
  const tombola_change add = {TOMBOLA_ADD, .state = *state};
  tombola_endings endings = {0};
  const tombola_results results = {sizeof results, .endings = &endings};
  tombola *handle;
  tombola_status status;
  UNTIL_IT_GOES_THROUGH(status, tombola_open(&options, &handle, NULL));
  UNTIL_IT_GOES_THROUGH(status, tombola_put_trie(handle, "catalog", trie, NULL));
  UNTIL_IT_GOES_THROUGH(status, tombola_apply(handle, &add, NULL));
  for (uint32_t i = 0; i < tombola_trie_describe(trie)->max_length; i++)
    UNTIL_IT_GOES_THROUGH(status, tombola_run(handle, step, &results, NULL));
  assert_true(!status && endings.count > 20);
  double sum = 0;
  for (size_t i = 0; i < endings.count; i++) sum += endings.items[i].score;
  tombola_close(handle);
  return sum;
}

static void a_failed_allocation_moves_no_search_and_leaks_nothing(const tb_fixture *fixture) {
  const tombola_trie_source source = tb_even_catalog(fixture, 500, 10, 40);
  tombola_trie *trie = tb_built(&source);
  const tombola_state state = tb_busy_search(fixture);
  const tombola_step step =
      tb_beam_step(tb_model_logits(fixture->random, VOCAB, fixture->arena), VOCAB);
  const double expected = search_through_failures(fixture, trie, &state, &step);
  const ptrdiff_t live = tb_heap.live;
  size_t call = 0;
  do {
    tb_heap.calls = 0;
    tb_heap.failing_call = ++call;
    tb_assert_near(search_through_failures(fixture, trie, &state, &step), expected, 0);
    tb_heap.failing_call = 0;
    assert_int_equal(tb_heap.live, live);
  } while (tb_heap.calls >= call);
  tombola_trie_free(trie);
  assert_true(call > 20);
}

static void a_failed_allocation_leaves_the_settings_as_they_were(const tb_fixture *fixture) {
  (void)fixture;
  tombola_settings settings = tombola_default_settings();
  const ptrdiff_t live = tb_heap.live;
  tb_assert_ok(tombola_settings_set(&settings, "stop_tokens", "1,2", NULL));
  tb_heap.failing_call = tb_heap.calls + 1;
  tb_assert_status(tombola_settings_set(&settings, "stop_tokens", "3", NULL),
                   TOMBOLA_OUT_OF_MEMORY);
  tb_heap.failing_call = tb_heap.calls + 1;
  tb_assert_status(tombola_settings_check(&settings, NULL), TOMBOLA_OUT_OF_MEMORY);
  tb_heap.failing_call = 0;
  assert_true(settings.stop_tokens.count == 2 && settings.stop_tokens.ids[1] == 2);
  tombola_settings copy = tombola_default_settings();
  tb_assert_ok(tombola_settings_set(&settings, "bad_words", "3", NULL));
  tb_heap.failing_call = tb_heap.calls + 2;
  tb_assert_status(tombola_settings_copy(&settings, &copy, NULL), TOMBOLA_OUT_OF_MEMORY);
  assert_true(!copy.bad_words.count && !copy.storage);
  tombola_settings_free(&settings);
  assert_int_equal(tb_heap.live, live);
}

static void a_batch_runs_when_the_system_grants_no_thread(const tb_fixture *fixture) {
  const tb_case_batch batch = tb_random_cases(fixture->random, 100, 200, fixture->arena);
  const tombola_step step = tb_step_of(batch.cases, batch.count, fixture->arena);
  const tombola_results results = tb_results_for(&step, fixture->arena);
  tombola *handle = tb_open_handle(fixture, 4);
  (void)tombola_run(handle, &step, &results, NULL);
  tombola_close(handle);
  assert_true(threads_refused > 0);
  assert_true(tb_results_agree(batch.answers, batch.count, &results));
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(a_failed_allocation_moves_no_sequence_and_leaks_nothing),
      TB_BACKEND_TEST(a_failed_allocation_in_any_kind_of_row_is_reported),
      TB_TEST(a_failed_allocation_in_a_round_moves_no_sequence),
      TB_TEST(a_failed_allocation_ends_the_loop_cleanly),
      TB_TEST(a_failed_allocation_for_a_trie_changes_nothing),
      TB_BACKEND_TEST(a_failed_allocation_moves_no_search_and_leaks_nothing),
      TB_TEST(a_failed_allocation_leaves_the_settings_as_they_were),
      TB_TEST(a_batch_runs_when_the_system_grants_no_thread),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
