/* Wrong calls, impossible shapes and input past the limits get an error that names the cause. */
#include "tests/support/batch.h"
#include "tests/support/testing.h"

static const float logits[] = {0, 50, 0, 0};

static void a_failed_open_leaves_no_handle(const tb_fixture *fixture) {
  const size_t size = sizeof(tombola_options);
  const struct {
    tombola_options options;
    tombola_status status;
    const char *cause;
  } cases[] = {
      {{0}, TOMBOLA_INVALID_ARGUMENT, "TOMBOLA_OPTIONS_INIT"},
      {{.size = size, .threads = UINT32_MAX}, TOMBOLA_INVALID_ARGUMENT, "threads"},
      // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): the mistake under test
      {{.size = size, .backend = (tombola_backend)7}, TOMBOLA_INVALID_ARGUMENT, "back end"},
      {{.size = size, .device = 999, .backend = TOMBOLA_BACKEND_CUDA}, TOMBOLA_UNSUPPORTED, "GPU"},
      {{.size = size, .address = "unix:absent.sock"}, TOMBOLA_UNSUPPORTED, "libtombola_grpc"},
  };
  for (size_t i = 0; i < TB_COUNT(cases); i++) {
    tombola *handle = fixture->handle;
    tombola_error error;
    tb_assert_refused(tombola_open(&cases[i].options, &handle, &error), cases[i].status, &error,
                      cases[i].cause);
    assert_null(handle);
  }
}

static void null_is_a_default_or_an_error_and_never_a_crash(const tb_fixture *fixture) {
  (void)fixture;
  tombola *handle;
  int32_t token;
  tb_assert_ok(tombola_open(NULL, &handle, NULL));
  assert_true(tombola_backend_in_use(handle) != TOMBOLA_BACKEND_AUTO);
  tb_assert_ok(tombola_sample(handle, NULL, logits, 4, &token, NULL));
  assert_int_equal(token, 1);
  tb_assert_ok(tombola_run(handle, &(const tombola_step)TOMBOLA_STEP_INIT, NULL, NULL));
  const tombola_status statuses[] = {
      tombola_open(NULL, NULL, NULL),
      tombola_sample(NULL, NULL, logits, 4, &token, NULL),
      tombola_sample(handle, NULL, NULL, 4, &token, NULL),
      tombola_sample(handle, NULL, logits, 4, NULL, NULL),
      tombola_next(handle, 0, logits, 4, NULL, NULL, NULL),
      tombola_apply(handle, NULL, NULL),
      tombola_run(handle, NULL, NULL, NULL),
      tombola_submit(handle, NULL, NULL, NULL),
      tombola_wait(NULL, NULL),
  };
  for (size_t i = 0; i < TB_COUNT(statuses); i++)
    tb_assert_status(statuses[i], TOMBOLA_INVALID_ARGUMENT);
  assert_int_equal(token, -1);
  tombola_close(handle);
  tombola_close(NULL);
}

static void a_call_that_succeeds_leaves_the_error_alone(const tb_fixture *fixture) {
  tombola_error error = {"as it was"};
  int32_t token;
  tb_assert_ok(tombola_sample(fixture->handle, NULL, logits, 4, &token, &error));
  assert_string_equal(error.message, "as it was");
}

static void each_enum_value_has_a_name_of_its_own(const tb_fixture *fixture) {
  (void)fixture;
  for (int a = TOMBOLA_OK; a <= TOMBOLA_UNAVAILABLE; a++)
    for (int b = a + 1; b <= TOMBOLA_UNAVAILABLE + 1; b++)
      assert_string_not_equal(tombola_status_name((tombola_status)a),
                              tombola_status_name((tombola_status)b));
  assert_string_equal(tombola_status_name(TOMBOLA_INVALID_ARGUMENT), "invalid_argument");
  assert_string_equal(tombola_finish_name(TOMBOLA_FINISH_STOP_SEQUENCE), "stop_sequence");
  assert_string_equal(tombola_backend_name(TOMBOLA_BACKEND_AVX512), "avx512");
}

/* Two rows, and a change that must not happen. */
static tombola_step sound_step(const tb_fixture *fixture) {
  static const tombola_change add = {.kind = TOMBOLA_ADD, .sequence = 1};
  tombola_step step = tb_step_over(logits, 4, 2, fixture->arena);
  step.changes = &add;
  step.change_count = 1;
  static const uint64_t seeds[2] = {0};
  step.seeds = seeds;
  return step;
}

static void check_refused_whole(const tb_fixture *fixture, const tombola_step *step,
                                tombola_status status, const char *cause) {
  const tombola_step sound = sound_step(fixture);
  const tombola_results results = tb_results_for(&sound, fixture->arena);
  tombola_error error;
  tb_assert_refused(tombola_run(fixture->handle, step, &results, &error), status, &error, cause);
  tb_assert_status(results.change_statuses[0], status);
  for (size_t row = 0; row < 2; row++) {
    assert_true(results.statuses[row] == status && results.tokens[row] == -1);
    tb_assert_contains(results.errors[row].message, cause);
  }
  tb_assert_status(tombola_submit(fixture->handle, step, &results, NULL), status);
  int32_t token;
  tb_assert_status(tombola_next(fixture->handle, 1, logits, 4, &token, NULL, NULL),
                   TOMBOLA_UNKNOWN_SEQUENCE);
}

/* Makes the assignments to a sound step's fields, and runs it. */
#define CHECK_STEP(status, cause, ...)                  \
  do {                                                  \
    tombola_step step = sound_step(fixture);            \
    __VA_ARGS__;                                        \
    check_refused_whole(fixture, &step, status, cause); \
  } while (0)

static void a_step_of_impossible_shape_is_refused_whole(const tb_fixture *fixture) {
  (void)fixture;
  const tombola_status invalid = TOMBOLA_INVALID_ARGUMENT;
  const int32_t words[2] = {0};
  const tombola_state states[3] = {0}, no_prompt = {.prompt.count = 1}, unnamed_trie = {.trie = ""};
  const tombola_sparse_row no_logits = {.ids = words, .count = 1};
  const uint64_t ids[2] = {1, 1};
  CHECK_STEP(invalid, "vocab_size", step.vocab_size = 0);
  CHECK_STEP(invalid, "logits", step.logits.data = NULL);
  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): the mistake under test
  CHECK_STEP(invalid, "dtype", step.logits.dtype = (tombola_dtype)3);
  CHECK_STEP(invalid, "stride", step.logits.stride = 3);
  CHECK_STEP(invalid, "stride", step.logits.rows = 2, step.logits.stride = SIZE_MAX / 4);
  CHECK_STEP(invalid, "stride", step.logits.rows = UINT32_MAX, step.logits.stride = 1U << 30);
  CHECK_STEP(invalid, "masks", step.masks = (tombola_masks){NULL, 2, 1, 0, TOMBOLA_HOST});
  CHECK_STEP(invalid, "masks", step.masks = (tombola_masks){words, 1, 2, 1, TOMBOLA_HOST});
  CHECK_STEP(invalid, "masks.rows is 0", step.masks.data = words);
  CHECK_STEP(invalid, "kind of memory", memset(&step.logits.memory, 7, sizeof(tombola_memory)));
  CHECK_STEP(invalid, "trie's name is empty", step.states = &unnamed_trie, step.state_count = 1);
  CHECK_STEP(invalid, "sparse", step.sparse_count = 1);
  CHECK_STEP(invalid, "sparse", step.sparse = &no_logits, step.sparse_count = 1);
  CHECK_STEP(invalid, "changes", step.changes = NULL);
  CHECK_STEP(invalid, "3 states", step.states = states, step.state_count = 3);
  CHECK_STEP(invalid, "state_count", step.states = states);
  CHECK_STEP(invalid, "prompt", step.states = &no_prompt, step.state_count = 1);
  CHECK_STEP(invalid, "stateless", step.sequences = ids, step.seeds = ids);
  const tombola_drafts drafts[2] = {[1].tokens = {words, 1}};
  const tombola_tokens scored[2] = {{words, 1}};
  CHECK_STEP(invalid, "need kinds", step.drafts = drafts);
  CHECK_STEP(invalid, "need kinds", step.score_tokens = scored);
  CHECK_STEP(invalid, "need kinds", step.draft_logits = step.logits);
}

static void structs_that_skip_their_initialiser_are_refused(const tb_fixture *fixture) {
  tombola_step step = sound_step(fixture);
  tombola_error error;
  tb_assert_refused(tombola_run(fixture->handle, &step, &(const tombola_results){0}, &error),
                    TOMBOLA_INVALID_ARGUMENT, &error, "TOMBOLA_RESULTS_INIT");
  step.size = 0;
  tb_assert_refused(tombola_run(fixture->handle, &step, NULL, &error), TOMBOLA_INVALID_ARGUMENT,
                    &error, "TOMBOLA_STEP_INIT");
  int32_t token;
  tb_assert_refused(
      tombola_sample(fixture->handle, &(const tombola_settings){0}, logits, 4, &token, &error),
      TOMBOLA_INVALID_ARGUMENT, &error, "tombola_default_settings");
}

static void results_without_room_are_refused_and_not_overrun(const tb_fixture *fixture) {
  tombola_step step = tb_step_over(logits, 4, 2, fixture->arena);
  step.kinds = (const tombola_row_kind[]){TOMBOLA_SCORE_ALL, TOMBOLA_SCORE_ALL};
  tombola_results results = tb_results_for(&step, fixture->arena);
  results.scores_capacity = 7;
  tombola_error error;
  tb_assert_refused(tombola_run(fixture->handle, &step, &results, &error), TOMBOLA_INVALID_ARGUMENT,
                    &error, "scores_capacity");
  assert_true(isnan(results.scores[6]) && results.scores[7] == 0);
  results.scores_capacity = 8;
  results.top_stride = 0;
  tb_assert_refused(tombola_run(fixture->handle, &step, &results, &error), TOMBOLA_INVALID_ARGUMENT,
                    &error, "top_stride");
}

/* No array here is as long as its count says, so none may be read. */
static void input_past_a_limit_is_refused_unread(const tb_fixture *fixture) {
  const tombola_status exceeded = TOMBOLA_LIMIT_EXCEEDED;
  CHECK_STEP(exceeded, "vocab_size", step.vocab_size = TOMBOLA_MAX_VOCAB_SIZE + 1);
  const tombola_tokens scores[2] = {{TB_TOKENS(0).ids, TOMBOLA_MAX_LOGPROBS},
                                    {TB_TOKENS(0).ids, 1}};
  const tombola_row_kind kinds[2] = {TOMBOLA_SCORE, TOMBOLA_SCORE};
  CHECK_STEP(exceeded, "scores", step.kinds = kinds, step.score_tokens = scores);

  tombola_error error;
  tombola_step step = sound_step(fixture);
  step.row_count = TOMBOLA_MAX_ROWS + 1;
  tb_assert_refused(tombola_run(fixture->handle, &step, NULL, &error), exceeded, &error, "rows");
  step = sound_step(fixture);
  step.change_count = TOMBOLA_MAX_ROWS + 1;
  tb_assert_refused(tombola_run(fixture->handle, &step, NULL, &error), exceeded, &error, "changes");
  const tombola_change add = {.kind = TOMBOLA_ADD,
                              .state.prompt = {TB_TOKENS(0).ids, TOMBOLA_MAX_HISTORY},
                              .state.output = TB_TOKENS(0)};
  tb_assert_refused(tombola_apply(fixture->handle, &add, &error), exceeded, &error, "prompt");
}

static void the_most_rows_that_a_step_may_have_all_draw(const tb_fixture *fixture) {
  const tombola_step step = tb_step_over(logits, 4, TOMBOLA_MAX_ROWS, fixture->arena);
  const tombola_results results = tb_results_for(&step, fixture->arena);
  tb_assert_ok(tombola_run(fixture->handle, &step, &results, NULL));
  for (size_t row = 0; row < TOMBOLA_MAX_ROWS; row++) assert_int_equal(results.tokens[row], 1);
}

static void a_history_can_reach_its_limit_but_not_pass_it(const tb_fixture *fixture) {
  tb_test_case test_case = tb_case_of(logits, 4);
  test_case.prompt = (tombola_tokens){TB_NEW(fixture->arena, int32_t, TOMBOLA_MAX_HISTORY - 1),
                                      TOMBOLA_MAX_HISTORY - 1};
  tb_add_sequence(fixture->handle, 1, &test_case);
  int32_t token;
  tb_assert_ok(tombola_next(fixture->handle, 1, logits, 4, &token, NULL, NULL));
  tb_assert_status(tombola_next(fixture->handle, 1, logits, 4, &token, NULL, NULL),
                   TOMBOLA_LIMIT_EXCEEDED);
  const tombola_change append = {
      .kind = TOMBOLA_APPEND, .sequence = 1, .state.output = TB_TOKENS(0)};
  tb_assert_status(tombola_apply(fixture->handle, &append, NULL), TOMBOLA_LIMIT_EXCEEDED);
}

static void shards_and_compaction_refuse_what_they_cannot_take(const tb_fixture *fixture) {
  tombola *handle = fixture->handle;
  tombola_step step = tb_step_over(logits, 4, 1, fixture->arena);
  const tombola_slice all = {0, 4};
  const tombola_results on_device = {.size = sizeof on_device, .device_tokens = &(int32_t){0}};
  tombola_digest digest;
  tombola_error error;
  tb_assert_refused(tombola_digest_slice(handle, &step, all, &on_device, &digest, &error),
                    TOMBOLA_UNSUPPORTED, &error, "no device results");
  tb_assert_refused(tombola_compact(handle, &step, 0, NULL, NULL, NULL, &error),
                    TOMBOLA_INVALID_ARGUMENT, &error, "a count above 0");
  step.sparse = &(const tombola_sparse_row){.ids = TB_TOKENS(1).ids, .logits = logits, .count = 1};
  step.sparse_count = 1;
  tb_assert_refused(tombola_digest_slice(handle, &step, all, NULL, &digest, &error),
                    TOMBOLA_UNSUPPORTED, &error, "not sparse ones");
  tb_assert_ok(tombola_run(handle, &step, NULL, NULL));
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(a_failed_open_leaves_no_handle),
      TB_TEST(null_is_a_default_or_an_error_and_never_a_crash),
      TB_TEST(a_call_that_succeeds_leaves_the_error_alone),
      TB_TEST(each_enum_value_has_a_name_of_its_own),
      TB_TEST(a_step_of_impossible_shape_is_refused_whole),
      TB_TEST(structs_that_skip_their_initialiser_are_refused),
      TB_TEST(results_without_room_are_refused_and_not_overrun),
      TB_TEST(input_past_a_limit_is_refused_unread),
      TB_TEST(the_most_rows_that_a_step_may_have_all_draw),
      TB_TEST(a_history_can_reach_its_limit_but_not_pass_it),
      TB_TEST(shards_and_compaction_refuse_what_they_cannot_take),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
