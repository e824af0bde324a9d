/* Digests and merges give what the whole row gives, however it is split. */
#include <stdlib.h>

#include "tests/support/batch.h"
#include "tests/support/generate.h"
#include "tests/support/reference.h"
#include "tests/support/testing.h"

enum { MOST_SHARDS = 5, VOCAB = 3000 };

typedef struct world {
  tombola *handles[MOST_SHARDS];
  uint32_t count, bounds[MOST_SHARDS + 1];
  tombola_results results[MOST_SHARDS];
  tombola_digest digests[MOST_SHARDS];
  uint32_t exchanges;
  size_t digest_bytes;
  tombola_error error;
  tb_test_arena *arena;
} world;

static world open_world(const tb_fixture *fixture) {
  world shards = {.arena = fixture->arena, .count = 2, .bounds = {0, 1111, VOCAB}};
  for (int i = 0; i < MOST_SHARDS; i++) shards.handles[i] = tb_open_handle(fixture, 1);
  return shards;
}

static void close_world(world *shards) {
  for (int i = 0; i < MOST_SHARDS; i++) tombola_close(shards->handles[i]);
}

/* Each shard gets a copy of exactly its own columns, so that a read outside them shows. */
static tombola_status start_shard(world *shards, uint32_t shard, tombola_step step) {
  const tombola_slice slice = {shards->bounds[shard], shards->bounds[shard + 1]};
  const size_t width = step.logits.dtype == TOMBOLA_F32 ? 4 : 2,
               bytes = (slice.end - slice.begin) * width;
  const size_t stride = (step.logits.stride ? step.logits.stride : step.vocab_size) * width;
  char *own = TB_NEW(shards->arena, char, bytes *step.logits.rows);
  for (uint32_t row = 0; row < step.logits.rows; row++)
    memcpy(own + row * bytes, (const char *)step.logits.data + row * stride + slice.begin * width,
           bytes);
  step.logits.data = own;
  step.logits.stride = 0;
  shards->results[shard] = tb_results_for(&step, shards->arena);
  return tombola_digest_slice(shards->handles[shard], &step, slice, &shards->results[shard],
                              &shards->digests[shard], &shards->error);
}

/* In reverse, and out of alignment. */
static const char *gather(const world *shards) {
  const size_t bytes = shards->digests->bytes;
  char *all = TB_NEW(shards->arena, char, bytes * shards->count + 1) + 1;
  for (uint32_t shard = 0; shard < shards->count; shard++) {
    assert_int_equal(shards->digests[shard].bytes, shards->digest_bytes);
    memcpy(all + (shards->count - 1 - shard) * bytes, shards->digests[shard].data, bytes);
  }
  return all;
}

static tombola_status merge_to_end(world *shards) {
  shards->digest_bytes = shards->digests->bytes;
  tombola_status status = TOMBOLA_OK;
  bool again = true;
  for (shards->exchanges = 0; again; shards->exchanges++) {
    const char *all = gather(shards);
    for (uint32_t shard = 0; shard < shards->count; shard++) {
      bool own_again;
      const tombola_status own = tombola_merge(shards->handles[shard], all, shards->count,
                                               &own_again, &shards->digests[shard], &shards->error);
      assert_true(!shard || (own == status && own_again == again));
      status = own;
      again = own_again;
    }
  }
  return status;
}

static tombola_status run(world *shards, const tombola_step *step) {
  for (uint32_t shard = 0; shard < shards->count; shard++)
    tb_assert_ok(start_shard(shards, shard, *step));
  return merge_to_end(shards);
}

static void check(world *shards, const tb_test_case *cases, uint32_t count) {
  tb_answer *expected = TB_NEW(shards->arena, tb_answer, count);
  for (uint32_t i = 0; i < count; i++) expected[i] = tb_reference(&cases[i], shards->arena);
  tombola_step step = tb_step_of(cases, count, shards->arena);
  const uint32_t last_row = cases->dense.rows - 1;
  if (count == 1 && cases->dense.rows) {
    step.logits = cases->dense;
    step.logits_rows = &last_row;
  }
  (void)run(shards, &step);
  for (uint32_t shard = 0; shard < shards->count; shard++) {
    if (tb_results_agree(expected, count, &shards->results[shard])) continue;
    tb_print_case(cases);
    fail_msg("shard %u of %u, from token %u", shard, shards->count, shards->bounds[shard]);
  }
}

static void split_at_random(world *shards, tb_random *random, uint32_t vocab_size) {
  shards->count = 1 + tb_below(random, MOST_SHARDS);
  for (uint32_t shard = 1; shard < shards->count; shard++) {
    const uint32_t from = shards->bounds[shard - 1],
                   unit = TB_PICK(random, uint32_t, 1, 1, 64, 1024);
    const uint32_t bound = (from + tb_below(random, vocab_size - from + 1)) / unit * unit;
    shards->bounds[shard] = bound > from ? bound : from;
  }
  shards->bounds[shards->count] = vocab_size;
}

static tb_test_case random_draw(tb_random *random, uint32_t vocab_size, tb_test_arena *arena) {
  tb_test_case test_case = tb_random_case(random, vocab_size, arena);
  tombola_settings *settings = &test_case.settings;
  if (test_case.sparse) test_case.dense.rows = 0;
  test_case.sparse = NULL;
  test_case.kind = TOMBOLA_DRAW;
  const bool has_top_k = settings->top_k > 0 && (uint32_t)settings->top_k < vocab_size;
  if (settings->logprobs_mode != TOMBOLA_LOGPROBS_PROCESSED) settings->entropy = false;
  if (settings->logprobs_mode == TOMBOLA_LOGPROBS_TEMPERED) settings->dynatemp_range = 0;
  if (has_top_k && settings->chain.items && tb_one_in(random, 2)) {
    /* Every stage is honoured after a top-k. */
    tombola_stage *stages = TB_NEW(arena, tombola_stage, settings->chain.count), *next = stages;
    *next++ = TOMBOLA_STAGE_TOP_K;
    for (size_t i = 0; i < settings->chain.count; i++)
      if (settings->chain.items[i] != TOMBOLA_STAGE_TOP_K) *next++ = settings->chain.items[i];
    settings->chain.items = stages;
    return test_case;
  }
  tb_turn_off_random_stages(settings);
  const bool has_open_nucleus = settings->top_p < 1 && (!has_top_k || settings->chain.items ||
                                                        settings->order == TOMBOLA_ORDER_SGLANG);
  if (has_open_nucleus && settings->logprobs_mode == TOMBOLA_LOGPROBS_PROCESSED)
    settings->logprobs_mode = TOMBOLA_LOGPROBS_RAW;
  if (has_top_k && !has_open_nucleus) return test_case;
  settings->entropy = false;
  settings->kept_tokens = 0;
  return test_case;
}

static void any_split_gives_the_references_answers(const tb_fixture *fixture) {
  world shards = open_world(fixture);
  for (uint64_t left = tb_number_from_environment("TOMBOLA_CASES", 1500); left; left--) {
    const uint32_t vocab_size = left % 300 ? tb_up_to(fixture->random, 5000) : 50257;
    tb_test_case cases[3];
    const uint32_t count = left % 8 ? 1 : 3;
    for (uint32_t i = 0; i < count; i++)
      cases[i] = random_draw(fixture->random, vocab_size, fixture->arena);
    split_at_random(&shards, fixture->random, vocab_size);
    check(&shards, cases, count);
    tb_test_arena_free(fixture->arena);
  }
  close_world(&shards);
}

static float *bell_row(const tb_fixture *fixture, uint32_t vocab_size) {
  float *logits = TB_NEW(fixture->arena, float, vocab_size);
  for (uint32_t i = 0; i < vocab_size; i++) logits[i] = (float)tb_bell(fixture->random);
  return logits;
}

static void usual_settings_take_few_exchanges(const tb_fixture *fixture) {
  static const struct {
    double temperature, min_p, top_p;
    int32_t top_k, logprobs;
    uint32_t exchanges;
  } cases[] = {{0, 0, 1, 0, -1, 1},      {0.8, 0, 1, 0, -1, 1}, {1, 0.05, 1, 0, -1, 1},
               {0.8, 0, 0.9, 50, -1, 1}, {1, 0, 0.9, 0, -1, 2}, {1, 0, 1, 0, 5, 2},
               {1, 0, 0.9, 0, 5, 3}};
  world shards = open_world(fixture);
  tb_test_case test_case = tb_case_of(bell_row(fixture, VOCAB), VOCAB);
  for (size_t i = 0; i < TB_COUNT(cases); i++) {
    test_case.settings.temperature = cases[i].temperature;
    test_case.settings.min_p = cases[i].min_p;
    test_case.settings.top_p = cases[i].top_p;
    test_case.settings.top_k = cases[i].top_k;
    test_case.settings.logprobs = cases[i].logprobs;
    check(&shards, &test_case, 1);
    assert_int_equal(shards.exchanges, cases[i].exchanges);
    assert_true(shards.digest_bytes < 128256 / 100); /* 1% of half a bf16 row */
  }
  close_world(&shards);
}

/* The lower a token's noise, the higher its logit, but never by enough: all are on the frontier.
 */
static void a_frontier_that_overflows_takes_more_exchanges_and_gives_the_same_token(
    const tb_fixture *fixture) {
  enum { SIZE = 400 };
  world shards = open_world(fixture);
  shards.bounds[1] = 130;
  shards.bounds[2] = SIZE;
  float logits[SIZE];
  tb_test_case test_case = tb_case_of(logits, SIZE);
  for (int32_t token = 0; token < SIZE; token++)
    logits[token] = 0.5F * tb_reference_log_noise(&test_case, token);
  for (int tenth = 1; tenth <= 10; tenth++) {
    test_case.settings.top_p = tenth / 10.0;
    check(&shards, &test_case, 1);
    assert_true(shards.exchanges > 5);
  }
  close_world(&shards);
}

static void sequences_move_alike_on_every_shard(const tb_fixture *fixture) {
  static const uint64_t sequence = 4;
  world shards = open_world(fixture);
  tb_test_case test_case = tb_case_of(bell_row(fixture, VOCAB), VOCAB);
  test_case.settings.top_k = 6;
  test_case.settings.frequency_penalty = 0.3;
  for (uint32_t shard = 0; shard < shards.count; shard++)
    tb_add_sequence(shards.handles[shard], sequence, &test_case);
  tombola_step step = tb_step_over(test_case.logits, VOCAB, 1, fixture->arena);
  step.sequences = &sequence;
  int32_t output[60];
  for (size_t position = 0; position < TB_COUNT(output); position++) {
    test_case.output = (tombola_tokens){output, position};
    output[position] = tb_reference(&test_case, fixture->arena).token;
    tb_assert_ok(run(&shards, &step));
    assert_int_equal(*shards.results[0].tokens, output[position]);
    assert_int_equal(*shards.results[1].tokens, output[position]);
  }
  close_world(&shards);
}

static void shards_with_different_lists_all_fail(const tb_fixture *fixture) {
  world shards = open_world(fixture);
  const tb_test_case plain = tb_case_of(bell_row(fixture, VOCAB), VOCAB);
  const int32_t repeating[] = {4, 5, 4};
  const tombola_sequence_bias phrases[] = {{{repeating, 1}, 1}, {{repeating, 1}, 2}};
  tb_test_case rows[2][10];
  for (int32_t shard = 0; shard < 2; shard++) {
    int32_t *token = TB_NEW(fixture->arena, int32_t, 1);
    tombola_bias *bias = TB_NEW(fixture->arena, tombola_bias, 1);
    *token = 1 + shard;
    *bias = (tombola_bias){7, (float)*token};
    for (size_t i = 0; i < TB_COUNT(*rows); i++) rows[shard][i] = plain;
    rows[shard][0].settings.banned_tokens = (tombola_tokens){token, 1};
    rows[shard][1].settings.allowed_tokens = (tombola_tokens){token, 1};
    rows[shard][2].settings.stop_tokens = (tombola_tokens){token, 1};
    rows[shard][3].settings.logit_bias = (tombola_biases){bias, 1};
    rows[shard][4].masks = (tombola_masks){token, 1, 1, 0, TOMBOLA_HOST};
    rows[shard][5].settings.forced_tokens = (tombola_tokens){token, 1};
    rows[shard][6].settings.loop_period = *token;
    rows[shard][7].prompt = (tombola_tokens){repeating, 3};
    rows[shard][7].settings.dry_multiplier = *token;
    rows[shard][7].settings.dry_allowed_length = 1;
    rows[shard][8].settings.sequence_bias = (tombola_sequence_biases){&phrases[shard], 1};
  }
  for (uint32_t shard = 0; shard < 2; shard++)
    tb_assert_ok(
        start_shard(&shards, shard, tb_step_of(rows[shard], TB_COUNT(*rows), fixture->arena)));
  tb_assert_refused(merge_to_end(&shards), TOMBOLA_INVALID_ARGUMENT, &shards.error,
                    "shards differ");
  for (uint32_t shard = 0; shard < 2; shard++)
    for (size_t i = 0; i < TB_COUNT(*rows); i++)
      tb_assert_status(shards.results[shard].statuses[i],
                       i < 9 ? TOMBOLA_INVALID_ARGUMENT : TOMBOLA_OK);
  close_world(&shards);
}

static void shards_that_disagree_fail_by_name(const tb_fixture *fixture) {
  const tombola_status invalid = TOMBOLA_INVALID_ARGUMENT;
  world shards = open_world(fixture);
  tb_test_case test_case = tb_case_of(bell_row(fixture, VOCAB), VOCAB);
  const tombola_step unseeded = tb_step_over(test_case.logits, VOCAB, 1, fixture->arena);
  tb_assert_refused(run(&shards, &unseeded), invalid, &shards.error, "with a seed");

  const tombola_step step = tb_step_of(&test_case, 1, fixture->arena);
  for (uint32_t begin = 1110; begin <= 1112; begin += 2) {
    shards.bounds[1] = 1111;
    tb_assert_ok(start_shard(&shards, 0, step));
    shards.bounds[1] = begin;
    tb_assert_ok(start_shard(&shards, 1, step));
    tb_assert_refused(merge_to_end(&shards), invalid, &shards.error,
                      begin < 1111 ? "two slices hold token 1110" : "no slice holds token 1111");
    tb_assert_status(*shards.results[0].statuses, invalid);
  }
  test_case.settings.top_p = 0.5;
  test_case.settings.logprobs = 1;
  test_case.settings.logprobs_mode = TOMBOLA_LOGPROBS_PROCESSED;
  const tombola_step processed = tb_step_of(&test_case, 1, fixture->arena);
  tb_assert_refused(run(&shards, &processed), TOMBOLA_UNSUPPORTED, &shards.error,
                    "processed logprobs");
  static const char *const refused[][2] = {{"top_n_sigma", "1"},      {"typical_p", "0.5"},
                                           {"epsilon_cutoff", "0.1"}, {"eta_cutoff", "0.1"},
                                           {"xtc_probability", "1"},  {"dynatemp_range", "1"},
                                           {"min_keep", "2"}};
  test_case.settings.logprobs = -1;
  for (size_t i = 0; i < TB_COUNT(refused); i++) {
    tb_test_case own = test_case;
    tb_assert_ok(tombola_settings_set(&own.settings, refused[i][0], refused[i][1], NULL));
    const tombola_step needs_top_k = tb_step_of(&own, 1, fixture->arena);
    tb_assert_refused(run(&shards, &needs_top_k), TOMBOLA_UNSUPPORTED, &shards.error,
                      refused[i][0]);
  }
  close_world(&shards);
}

static void logits_that_one_shard_lacks_fail_that_row_on_all(const tb_fixture *fixture) {
  world shards = open_world(fixture);
  shards.count = 3;
  shards.bounds[3] = VOCAB; /* an empty slice, which needs no logits */
  tombola_step step = tb_step_over(bell_row(fixture, 2 * VOCAB), VOCAB, 2, fixture->arena);
  step.logits.rows = 2;
  step.logits_rows = (const uint32_t[]){1, 0};
  step.seeds = (const uint64_t[]){1, 2};
  for (uint32_t shard = 0; shard < shards.count; shard++, step.logits.rows--)
    tb_assert_ok(start_shard(&shards, shard, step));
  tb_assert_refused(merge_to_end(&shards), TOMBOLA_INVALID_ARGUMENT, &shards.error,
                    "row 0: a shard has no logits row");
  for (uint32_t shard = 0; shard < shards.count; shard++) {
    tb_assert_status(shards.results[shard].statuses[0], TOMBOLA_INVALID_ARGUMENT);
    tb_assert_ok(shards.results[shard].statuses[1]);
  }
  close_world(&shards);
}

static void a_step_holds_its_handle_until_it_is_merged_or_abandoned(const tb_fixture *fixture) {
  const tombola_status invalid = TOMBOLA_INVALID_ARGUMENT;
  static const uint64_t sequence = 4;
  world shards = open_world(fixture);
  tombola *handle = shards.handles[0];
  const tb_test_case test_case = tb_case_of(bell_row(fixture, VOCAB), VOCAB);
  tb_add_sequence(handle, sequence, &test_case);
  tombola_step step = tb_step_over(test_case.logits, VOCAB, 1, fixture->arena);
  step.sequences = &sequence;
  step.positions = &(int64_t){0};
  bool again;
  tombola_digest digest;
  tombola_error error;
  tb_assert_refused(tombola_merge(handle, "", 1, &again, &digest, &error), invalid, &error,
                    "no sharded step");
  tb_assert_refused(
      tombola_digest_slice(handle, &step, (tombola_slice){5, VOCAB + 1}, NULL, &digest, &error),
      invalid, &error, "no slice of");
  tb_assert_ok(start_shard(&shards, 0, step));
  tb_assert_refused(tombola_run(handle, &step, NULL, &error), invalid, &error, "under way");
  tb_assert_refused(tombola_merge(handle, NULL, 0, &again, &digest, &error), invalid, &error,
                    "digests");
  assert_false(again);
  tb_assert_ok(tombola_run(handle, &step, NULL, NULL));
  step.positions = NULL;
  tb_assert_ok(start_shard(&shards, 0, step)); /* and closing abandons this one */
  close_world(&shards);
}

static void a_damaged_digest_gives_a_failure_or_a_token_of_the_vocabulary(
    const tb_fixture *fixture) {
  world shards = open_world(fixture);
  shards.count = 1;
  shards.bounds[1] = 200;
  int failures = 0;
  for (int turn = 0; turn < 1500; turn++) {
    const tb_test_case test_case = random_draw(fixture->random, 200, fixture->arena);
    tb_assert_ok(start_shard(&shards, 0, tb_step_of(&test_case, 1, fixture->arena)));
    shards.digest_bytes = shards.digests->bytes;
    tombola_status status = TOMBOLA_OK;
    for (bool again = true; again;) {
      char *all = (char *)gather(&shards);
      const uint32_t reach = shards.digest_bytes < 300 ? (uint32_t)shards.digest_bytes : 300;
      all[tb_below(fixture->random, reach)] =
          (char)TB_PICK(fixture->random, int, 0, 1, 40, 0x7f, 0x80, 0xff);
      status = tombola_merge(*shards.handles, all, 1, &again, shards.digests, NULL);
    }
    failures += status != TOMBOLA_OK;
    assert_true(*shards.results->tokens >= -1 && *shards.results->tokens < 200);
    tb_test_arena_free(fixture->arena);
  }
  assert_true(failures > 100 && failures < 1400);
  close_world(&shards);
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(any_split_gives_the_references_answers),
      TB_BACKEND_TEST(usual_settings_take_few_exchanges),
      TB_BACKEND_TEST(a_frontier_that_overflows_takes_more_exchanges_and_gives_the_same_token),
      TB_BACKEND_TEST(sequences_move_alike_on_every_shard),
      TB_TEST(shards_with_different_lists_all_fail),
      TB_TEST(shards_that_disagree_fail_by_name),
      TB_TEST(logits_that_one_shard_lacks_fail_that_row_on_all),
      TB_TEST(a_step_holds_its_handle_until_it_is_merged_or_abandoned),
      TB_TEST(a_damaged_digest_gives_a_failure_or_a_token_of_the_vocabulary),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
