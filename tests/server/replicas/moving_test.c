/* What a handle takes with it to another server. */
#include "tests/server/replicas/fleet.h"

/* ---- No token is lost, repeated or changed ----------------------------------------------------
 */

static void every_kind_of_change_is_carried_over(void **state) {
  fleet *self = connect_plainly(state);
  tombola_settings listed = seeded(TOMBOLA_RANDOM_SEED), updated = seeded(TOMBOLA_RANDOM_SEED);
  listed.seed_is_literal = true;
  tb_assert_ok(tombola_settings_set(&listed, "banned_ranges", "10:50", NULL));
  tb_assert_ok(tombola_settings_set(&listed, "logit_bias", "9:3,2:-inf", NULL));
  add_both(self, 0, listed);
  tombola_settings_free(&listed);
  for (uint64_t sequence = 1; sequence < 5; sequence++) add_both(self, sequence, seeded(sequence));
  draw_both(self, 5, 6);

  updated.temperature = 3;
  updated.max_tokens = 10;
  const tombola_change changes[] = {
      {TOMBOLA_UPDATE, 1, .state.settings = &updated},
      {TOMBOLA_APPEND, 2, .state.output = TB_TOKENS(5, 6)},
      {TOMBOLA_FORK, 5, .state.sample_index = 9, .source = 2},
      {TOMBOLA_TRUNCATE, 3, .position = 2},
      {TOMBOLA_TRUNCATE, 0, .position = 99}, /* fails */
      {TOMBOLA_ADD, 0, .position = 0},       /* fails */
      {TOMBOLA_DROP, 4, .position = 0},
  };
  tombola_step step = step_of(self, 6);
  step.changes = changes;
  step.change_count = sizeof changes / sizeof *changes;
  step.kinds = (const tombola_row_kind[6]){TOMBOLA_PEEK};
  run_both(self, &step);

  const tombola_step draws = step_of(self, 6);
  for (int move = 0; move < 2; move++) {
    replace_server(self, move ? SIGTERM : SIGKILL, NULL);
    draw_both(self, 6, 5);
  }
  const answer *last = run_both(self, &draws);
  assert_int_equal(last->positions[0], 16);
  tb_assert_status(last->statuses[1], TOMBOLA_FINISHED);
  tb_assert_status(last->statuses[4], TOMBOLA_UNKNOWN_SEQUENCE);
}

static void a_seed_that_was_picked_is_kept(void **state) {
  fleet *self = connect_plainly(state);
  tombola_change add = {.kind = TOMBOLA_ADD};
  tb_assert_ok(tombola_apply(self->served, &add, NULL));
  static answer first;
  const tombola_step step = step_of(self, 1);
  const tombola_results results = into(&first);
  tb_assert_ok(tombola_run(self->served, &step, &results, NULL));
  tombola_settings settings = tombola_default_settings();
  settings.seed = first.seeds[0];
  add.state.settings = &settings;
  tb_assert_ok(tombola_apply(self->twin, &add, NULL));
  assert_twin_agrees(self, &step, &first);
  replace_server(self, SIGKILL, NULL);
  draw_both(self, 1, 4);
}

/* The server dies having answered one step, perhaps the next three, and none of the last four. */
static void steps_in_flight_are_sent_again(void **state, tombola_transport transport) {
  enum { STEPS = 8 };
  fleet *self = connect_with(state, (tombola_options){.transport = transport});
  add_both(self, 0, seeded(1));
  /* Each step in flight has shared memory of its own, which a frozen server could not take. */
  tombola_step peek = step_of(self, 1);
  peek.kinds = (const tombola_row_kind[]){TOMBOLA_PEEK};
  for (int i = 0; i < STEPS; i++) tb_assert_ok(tombola_submit(self->served, &peek, NULL, NULL));
  for (int i = 0; i < STEPS; i++) tb_assert_ok(tombola_wait(self->served, NULL));

  const tombola_settings settings = seeded(2);
  const tombola_change add = {TOMBOLA_ADD, 1, .state.settings = &settings};
  tombola_step steps[STEPS];
  static answer got[STEPS];
  for (int i = 0; i < STEPS; i++) {
    if (i == STEPS / 2) {
      tb_assert_ok(tombola_wait(self->served, NULL));
      freeze(&self->server);
    }
    steps[i] = step_of(self, i < 2 ? 1 : 2);
    steps[i].changes = &add;
    steps[i].change_count = i == 2;
    const tombola_results results = into(&got[i]);
    tb_assert_ok(tombola_submit(self->served, &steps[i], &results, NULL));
  }
  replace_server(self, SIGKILL, NULL);
  for (int i = 1; i < STEPS; i++) tb_assert_ok(tombola_wait(self->served, NULL));
  for (int i = 0; i < STEPS; i++) assert_twin_agrees(self, &steps[i], &got[i]);
  draw_both(self, 2, 2);
}

static void inline_steps_in_flight_are_sent_again(void **state) {
  steps_in_flight_are_sent_again(state, TOMBOLA_TRANSPORT_INLINE);
}

static void shared_steps_in_flight_are_sent_again(void **state) {
  steps_in_flight_are_sent_again(state, TOMBOLA_TRANSPORT_SHM);
}

static void thinking_and_repeats_go_on_where_they_were(void **state) {
  fleet *self = connect_plainly(state);
  tombola_settings settings = seeded(4);
  const tombola_sequence_bias phrase = {TB_TOKENS(72, 9), 30};
  settings.forced_tokens = TB_TOKENS(1, 2, 3, 70, 1, 2);
  settings.dry_multiplier = 20;
  settings.thinking_start = TB_TOKENS(70);
  settings.thinking_end = TB_TOKENS(71, 72);
  settings.thinking_budget = 5;
  settings.sequence_bias = (tombola_sequence_biases){&phrase, 1};
  add_both(self, 0, settings);
  draw_both(self, 1, 6);
  replace_server(self, SIGKILL, NULL);
  draw_both(self, 1, 4);
  replace_server(self, SIGKILL, NULL);
  const tombola_step step = step_of(self, 1);
  assert_int_equal(run_both(self, &step)->tokens[0], 72);
  assert_int_equal(run_both(self, &step)->tokens[0], 9);
}

static void a_round_in_a_shared_buffer_goes_on_where_it_was(void **state) {
  enum { DRAFTS = STRIDE - 1 };
  fleet *self = connect_with(state, (tombola_options){.transport = TOMBOLA_TRANSPORT_SHM});
  void *buffer;
  tb_assert_ok(
      tombola_buffer_create(self->served, TOMBOLA_HOST, sizeof self->logits, &buffer, NULL));
  memcpy(buffer, self->logits, sizeof self->logits);
  tombola_settings settings = seeded(5);
  settings.rule = TOMBOLA_RULE_BLOCK;
  settings.draft_temperature = 1.3;
  add_both(self, 0, settings);
  for (uint32_t round = 0; round < 4; round++) {
    int32_t tokens[STRIDE];
    tombola_drafts drafts = {.tokens.ids = tokens};
    for (uint32_t i = 0; i <= DRAFTS; i++) {
      if (round && i == round) replace_server(self, SIGKILL, NULL);
      const tombola_row_kind kind = i < DRAFTS ? TOMBOLA_DRAFT : TOMBOLA_VERIFY;
      tombola_step step = step_of(self, 1);
      step.logits.data = buffer;
      step.draft_logits = step.logits;
      step.kinds = &kind;
      step.drafts = &drafts;
      step.logits_rows = i < DRAFTS ? &i : NULL;
      drafts.tokens.count = i;
      drafts.has_q = i == DRAFTS;
      const answer *got = run_both(self, &step);
      tb_assert_ok(got->statuses[0]);
      tokens[i] = got->tokens[0];
    }
  }
  draw_both(self, 1, 1);
}

static void a_stalled_server_is_left_after_the_timeout(void **state) {
  fleet *self =
      connect_with(state, (tombola_options){.timeout_ms = 2000, .failover_ms = PATIENCE_MS});
  add_both(self, 0, seeded(1));
  draw_both(self, 1, 2);
  tb_daemon stalled = self->server;
  self->server = serve(self->addresses[1], NULL);
  freeze(&stalled);
  draw_both(self, 1, 2);
  tb_daemon_stop(&stalled, SIGKILL);
}

/* ---- What cannot move -------------------------------------------------------------------------
 */

static void a_sequence_finds_its_trie_by_hash_or_says_that_it_cannot(void **state) {
  fleet *self = connect_plainly(state);
  put_trie(NULL, self->served, "items", 20);
  put_trie(NULL, self->twin, "items", 20);
  const char *seen[] = {"1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12", "13", "14"};
  const tombola_settings settings = seeded(3);
  add_both(self, 0, settings);
  apply_both(self, (tombola_change){TOMBOLA_ADD, 1,
                                    .state = {&settings, .trie = "items", .excluded = {seen, 14}}});
  for (uint32_t fork = 2; fork < 8; fork++)
    apply_both(self, (tombola_change){TOMBOLA_FORK, fork, .state.sample_index = fork, .source = 1});
  draw_both(self, 8, 1);

  replace_server(self, SIGKILL, NULL);
  put_trie(self->addresses[self->place], NULL, "items", 40);
  put_trie(self->addresses[self->place], NULL, "older", 20);
  draw_both(self, 8, 2);

  replace_server(self, SIGKILL, NULL);
  put_trie(self->addresses[self->place], NULL, "items", 40);
  draw_both(self, 1, 1);
  tombola_error error;
  tb_assert_refused(draw_served(self, 1, &error), TOMBOLA_UNKNOWN_TRIE, &error,
                    "sequence 1 could not move to another server");
  const tombola_change fork = {TOMBOLA_FORK, 9, .state.sample_index = 9, .source = 2};
  tb_assert_status(tombola_apply(self->served, &fork, NULL), TOMBOLA_UNKNOWN_TRIE);
  apply_both(self, (tombola_change){TOMBOLA_DROP, .sequence = 1});
  tb_assert_status(draw_served(self, 1, NULL), TOMBOLA_UNKNOWN_SEQUENCE);
}

static void a_sequence_finds_its_filter_by_hash_or_waits_for_it(void **state) {
  fleet *self = connect_plainly(state);
  for (int side = 0; side < 2; side++) {
    put_trie(NULL, side ? self->twin : self->served, "items", 20);
    put_filter(NULL, side ? self->twin : self->served, "stock", 5);
  }
  const tombola_settings settings = seeded(3);
  apply_both(self, (tombola_change){TOMBOLA_ADD,
                                    .state = {&settings, .trie = "items", .filter = "stock"}});
  for (uint32_t fork = 1; fork < 8; fork++)
    apply_both(self, (tombola_change){TOMBOLA_FORK, fork, .state.sample_index = fork});
  draw_both(self, 8, 1);

  replace_server(self, SIGKILL, NULL);
  put_trie(self->addresses[self->place], NULL, "items", 20);
  put_filter(self->addresses[self->place], NULL, "stock", 11);
  tombola_error error;
  tb_assert_refused(draw_served(self, 1, &error), TOMBOLA_UNKNOWN_TRIE, &error, "no filter");
  put_filter(self->addresses[self->place], NULL, "older", 5);
  draw_both(self, 8, 3);
}

static void add_on_trie(const fleet *self, uint64_t sequence) {
  const tombola_settings settings = seeded(sequence);
  apply_both(self, (tombola_change){TOMBOLA_ADD, sequence, .state = {&settings, .trie = "items"}});
}

/* Sequence 1 comes back behind a step in flight, 2 is added anew, and 3 is dropped. */
static void sequences_go_on_once_their_trie_is_put_again(void **state) {
  fleet *self = connect_plainly(state);
  put_trie(NULL, self->served, "items", 20);
  put_trie(NULL, self->twin, "items", 20);
  for (uint64_t sequence = 0; sequence < 4; sequence++) add_on_trie(self, sequence);
  draw_both(self, 4, 1);
  replace_server(self, SIGKILL, NULL);
  tb_assert_status(draw_served(self, 0, NULL), TOMBOLA_UNKNOWN_TRIE);
  put_trie(self->addresses[self->place], NULL, "items", 20);

  tombola_step steps[] = {step_of(self, 1), step_of(self, 2), step_of(self, 4)};
  const tombola_settings settings = seeded(9);
  const tombola_change changes[] = {{TOMBOLA_DROP, .sequence = 3},
                                    {TOMBOLA_ADD, 2, .state.settings = &settings}};
  steps[0].changes = changes;
  steps[0].change_count = 2;
  tb_assert_ok(tombola_apply(self->twin, &(tombola_change){TOMBOLA_DROP, .sequence = 2}, NULL));
  static answer got[TB_COUNT(steps)];
  for (size_t i = 0; i < TB_COUNT(steps); i++) {
    const tombola_results results = into(&got[i]);
    tb_assert_ok(tombola_submit(self->served, &steps[i], &results, NULL));
  }
  for (size_t i = 0; i < TB_COUNT(steps); i++) {
    tb_assert_status(tombola_wait(self->served, NULL),
                     i < 2 ? TOMBOLA_OK : TOMBOLA_UNKNOWN_SEQUENCE);
    assert_twin_agrees(self, &steps[i], &got[i]);
  }
}

static void a_step_over_max_message_fails_alone_and_loses_no_search(void **state) {
  replace_server(*state, SIGKILL, "--max-message=2KiB");
  fleet *self = connect_plainly(state);
  tombola_settings settings = tombola_default_settings();
  settings.seed = 0;
  settings.beam_width = 2;
  settings.max_tokens = 5;
  add_both(self, 0, settings);
  tombola_step search = step_of(self, 1);
  search.logits.rows = 1;
  search.kinds = (const tombola_row_kind[]){TOMBOLA_BEAM};
  search.logits_counts = (const uint32_t[]){1};
  tombola_step large = search;
  large.logits.rows = LOGITS_ROWS;

  static answer got;
  const tombola_results results = into(&got);
  tb_assert_ok(tombola_submit(self->served, &large, NULL, NULL));
  tb_assert_ok(tombola_submit(self->served, &search, &results, NULL));
  tombola_error error;
  tb_assert_refused(tombola_wait(self->served, &error), TOMBOLA_LIMIT_EXCEEDED, &error,
                    "--max-message of 2048");
  tb_assert_ok(tombola_wait(self->served, NULL));
  assert_twin_agrees(self, &search, &got);
}

/* The sequences do not fit in one request of the new server's, and the last fits in none. */
static void what_is_over_the_new_servers_max_message_fails_alone(void **state) {
  enum { SHORT = 100, LONG_PROMPT = 4000 };
  fleet *self = connect_plainly(state);
  for (uint64_t sequence = 0; sequence < SHORT; sequence++)
    add_both(self, sequence, seeded(sequence));
  static const int32_t prompt[LONG_PROMPT];
  apply_both(self, (tombola_change){TOMBOLA_ADD, SHORT, .state.prompt = {prompt, LONG_PROMPT}});
  tombola_step step = step_of(self, SHORT);
  freeze(&self->server);
  tb_assert_ok(tombola_submit(self->served, &step, NULL, NULL));
  replace_server(self, SIGKILL, "--max-message=2KiB");
  tombola_error error;
  tb_assert_refused(tombola_wait(self->served, &error), TOMBOLA_LIMIT_EXCEEDED, &error,
                    "--max-message");
  step.logits.rows = 4;
  tb_assert_ok(run_both(self, &step)->statuses[SHORT - 1]);
  tb_assert_refused(draw_served(self, SHORT, &error), TOMBOLA_LIMIT_EXCEEDED, &error,
                    "sequence 100 could not move");
}

static void a_search_is_told_to_start_again_unless_it_had_ended(void **state) {
  fleet *self = connect_plainly(state);
  tombola_settings settings = tombola_default_settings();
  settings.seed = 0;
  settings.beam_width = 2;
  settings.max_tokens = 1;
  add_both(self, 0, settings);
  settings.max_tokens = 5;
  add_both(self, 1, settings);
  tombola_step step = step_of(self, 2);
  step.kinds = (const tombola_row_kind[]){TOMBOLA_BEAM, TOMBOLA_BEAM};
  step.logits_counts = (const uint32_t[]){1, 1};
  run_both(self, &step);

  replace_server(self, SIGKILL, NULL);
  static answer got;
  const tombola_results results = into(&got);
  tombola_error error;
  tb_assert_refused(tombola_run(self->served, &step, &results, &error), TOMBOLA_START_AGAIN, &error,
                    "search 1 was lost with its server; start it again");
  tb_assert_status(got.statuses[0], TOMBOLA_FINISHED);
  const tombola_change again = {TOMBOLA_ADD, 1, .state.settings = &settings};
  step.changes = &again;
  step.change_count = 1;
  tb_assert_ok(tombola_run(self->served, &step, &results, NULL));
  assert_int_equal(got.token_counts[1], 2);
}

static void sequences_past_the_new_servers_limit_fail_alone(void **state) {
  fleet *self = connect_plainly(state);
  for (uint64_t sequence = 0; sequence < MOST; sequence++)
    add_both(self, sequence, seeded(sequence));
  draw_both(self, MOST, 2);
  replace_server(self, SIGKILL, "--max-sequences=699");
  draw_both(self, MOST - 1, 2);
  tombola_error error;
  tb_assert_refused(draw_served(self, MOST - 1, &error), TOMBOLA_LIMIT_EXCEEDED, &error,
                    "--max-sequences");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      FLEET_TEST(every_kind_of_change_is_carried_over),
      FLEET_TEST(a_seed_that_was_picked_is_kept),
      FLEET_TEST(inline_steps_in_flight_are_sent_again),
      FLEET_TEST(shared_steps_in_flight_are_sent_again),
      FLEET_TEST(thinking_and_repeats_go_on_where_they_were),
      FLEET_TEST(a_round_in_a_shared_buffer_goes_on_where_it_was),
      FLEET_TEST(a_stalled_server_is_left_after_the_timeout),
      FLEET_TEST(a_sequence_finds_its_filter_by_hash_or_waits_for_it),
      FLEET_TEST(a_sequence_finds_its_trie_by_hash_or_says_that_it_cannot),
      FLEET_TEST(sequences_go_on_once_their_trie_is_put_again),
      FLEET_TEST(a_step_over_max_message_fails_alone_and_loses_no_search),
      FLEET_TEST(what_is_over_the_new_servers_max_message_fails_alone),
      FLEET_TEST(a_search_is_told_to_start_again_unless_it_had_ended),
      FLEET_TEST(sequences_past_the_new_servers_limit_fail_alone),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
