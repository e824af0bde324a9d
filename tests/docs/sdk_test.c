/* The manual's blocks of C, each in the surroundings that it takes for granted. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/server/fixture.h"
#include "tests/support/testing.h"

enum { VOCAB_SIZE = 4 };
static const float second_wins[VOCAB_SIZE] = {0, 30, 0, 0};

static void the_readme_draws_a_token(void **state) {
  (void)state;
  tombola *handle;
  tombola_error error;
  const float *logits = second_wins;
  const uint32_t vocab_size = VOCAB_SIZE;
  int32_t token = -1;
#include "tests/docs/README_1.inc"
  assert_int_equal(token, 1);
  tombola_close(handle);
}

static void tuning_sets_what_the_programs_set(void **state) {
  (void)state;
  // NOLINTBEGIN(concurrency-mt-unsafe): this test runs before any that starts a thread.
  assert_null(getenv("GRPC_EXPERIMENTS"));
#include "tests/docs/protocol_1.inc"
  assert_non_null(getenv("GRPC_EXPERIMENTS"));
  // NOLINTEND(concurrency-mt-unsafe)
}

static void a_shared_buffer_takes_logits(void **state) {
  const char *address = ((const tb_daemon *)*state)->addresses[TB_UNIX];
  tombola *handle;
  tombola_error error;
  const size_t rows = 1, vocab_size = VOCAB_SIZE;
  int32_t token = -1;
#include "tests/docs/regions_1.inc"
  memcpy(logits, second_wins, sizeof second_wins);
  tb_assert_ok(tombola_sample(handle, NULL, logits, VOCAB_SIZE, &token, &error));
  assert_int_equal(token, 1);
  tombola_close(handle);
}

static void a_list_of_replicas_finds_a_server(void **state) {
#include "tests/docs/replicas_1.inc"
  /* The page's hosts are never called: its list keeps only its form. */
  const tb_daemon *server = *state;
  char list[sizeof server->addresses];
  tb_assert_contains(options.address, ",");
  (void)snprintf(list, sizeof list, "%s,%s", server->addresses[TB_TCP], server->addresses[TB_UNIX]);
  options.address = list;
  tombola *handle;
  tb_assert_ok(tombola_open(&options, &handle, NULL));
  assert_true(tb_draws(handle));
  tombola_close(handle);
}

/* Of a single rank. */
static void all_gather(const void *digest, size_t bytes, void *gathered) {
  memcpy(gathered, digest, bytes);
}

static void shards_merge_to_a_token(void **state) {
  (void)state;
  tombola *handle = tb_open_at(NULL, 0);
  tombola_error error;
  tombola_settings settings = tombola_default_settings();
  settings.seed = 7;
  tombola_step step = tb_dense_step(second_wins, 1, VOCAB_SIZE, TOMBOLA_DRAW);
  step.states = &(tombola_state){.settings = &settings};
  step.state_count = 1;
  int32_t token = -1;
  const tombola_results results = {.size = sizeof results, .tokens = &token};
  const tombola_slice slice = {0, VOCAB_SIZE};
  const uint32_t shards = 1;
  uint64_t gathered[128];
#include "tests/docs/shards_1.inc"
  tb_assert_ok(status);
  assert_int_equal(token, 1);
  tombola_close(handle);
}

static tombola_status run_target(void *context, const tombola_forward *call, tombola_error *error) {
  (void)context, (void)error;
  float (*logits)[VOCAB_SIZE] = call->logits;
  for (uint32_t row = 0; row < call->rows; row++)
    memcpy(logits[row], second_wins, sizeof second_wins);
  return TOMBOLA_OK;
}

#define run_drafter run_target

static tombola_status print_token(void *context, const tombola_emitted *emitted,
                                  tombola_error *error) {
  (void)context, (void)error;
  assert_int_equal(emitted->token, 1);
  return TOMBOLA_OK;
}

static void the_loop_speculates_to_the_end(void **state) {
  (void)state;
  tombola *handle = tb_open_at(NULL, 0);
  tombola_error error;
  tombola_settings settings = tombola_default_settings();
  settings.seed = 7;
  settings.max_tokens = 10;
  const tombola_tokens prompt = TB_TOKENS(0);
  const uint32_t vocab_size = VOCAB_SIZE;
#include "tests/docs/speculation_1.inc"
  tb_assert_ok(status);
  assert_true(report.tokens == 10 && report.rounds == 2);
  tombola_close(handle);
}

static void a_sequence_follows_the_trie_that_was_put(void **state) {
  (void)state;
  tombola *handle = tb_open_at(NULL, 0);
  tombola_error error;
#include "tests/docs/tries_1.inc"
  static const float logits[2048] = {[5] = 60, [900] = 30};
  int32_t token = -1;
  tb_assert_ok(tombola_next(handle, 1, logits, TB_COUNT(logits), &token, NULL, &error));
  assert_int_equal(token, 900);
  tombola_close(handle);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(tuning_sets_what_the_programs_set),
      cmocka_unit_test(the_readme_draws_a_token),
      TB_SERVED_TEST(a_shared_buffer_takes_logits),
      TB_SERVED_TEST(a_list_of_replicas_finds_a_server),
      cmocka_unit_test(shards_merge_to_a_token),
      cmocka_unit_test(the_loop_speculates_to_the_end),
      cmocka_unit_test(a_sequence_follows_the_trie_that_was_put),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
