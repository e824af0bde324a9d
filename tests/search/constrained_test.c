/* Sequences that draw under a trie. */
#include "tests/search/listing.h"
#include "tests/support/reference.h"
#include "tests/trie/catalogs.h"

/* A sequence of the handle's, and what it should be. */
typedef struct walker {
  const tb_fixture *fixture;
  tb_search_catalog listing;
  tb_id_source ids;
  uint64_t sequence;
  tb_test_case state;
  size_t leaves; /* reached by drawing */
} walker;

static void apply(const walker *self, tombola_change change, tombola_status expected) {
  change.sequence = self->sequence;
  tb_assert_status(tombola_apply(self->fixture->handle, &change, NULL), expected);
}

static void choose_settings(walker *self) {
  tb_random *random = self->fixture->random;
  tombola_settings *settings = &self->state.settings;
  *settings = tombola_default_settings();
  settings->seed = tb_below(random, 1000);
  settings->temperature = tb_random_temperature(random);
  if (tb_one_in(random, 3)) tb_random_bans(&self->ids, settings);
  if (tb_one_in(random, 2)) tb_random_adjustments(&self->ids, settings);
  if (tb_one_in(random, 4)) tb_random_stops(&self->ids, settings);
  tb_random_truncation(random, self->state.vocab_size, settings);
  tb_random_report(random, self->state.vocab_size, settings);
  tb_avoid_raw_entropy(settings); /* any step's row may be sparse */
}

static tombola_finish finish_of(const walker *self) {
  return tb_finish_under(&self->listing, &self->state.settings, self->state.output);
}

static tb_answer expected_of(const walker *self, const tb_test_case *test_case) {
  tb_test_arena *arena = self->fixture->arena;
  const tb_test_case limited = tb_case_under(&self->listing, *test_case, arena);
  tb_answer answer =
      finish_of(self) ? tb_blank_answer(test_case, arena) : tb_reference(&limited, arena);
  if (finish_of(self)) answer.status = TOMBOLA_FINISHED;
  const tombola_tokens output =
      answer.token < 0 ? test_case->output : tb_extended(test_case->output, answer.token, arena);
  answer.finish = tb_finish_under(&self->listing, &test_case->settings, output);
  return answer;
}

static void draw(walker *self) {
  const tb_fixture *fixture = self->fixture;
  tb_test_case test_case = self->state;
  test_case.kind = TB_PICK(fixture->random, tombola_row_kind, TOMBOLA_DRAW, TOMBOLA_DRAW,
                           TOMBOLA_PEEK, TOMBOLA_SCORE_ALL);
  if (tb_one_in(fixture->random, 6)) test_case.masks = tb_random_masks(&self->ids);
  float *logits = tb_random_logits(fixture->random, &test_case, fixture->arena);
  if (tb_one_in(fixture->random, 4)) logits[tb_below(fixture->random, test_case.vocab_size)] = NAN;
  tb_random_layout(fixture->random, &test_case, logits, fixture->arena);
  const tb_answer expected = expected_of(self, &test_case);
  const tb_answer actual =
      tb_run_sequence_case(fixture->handle, self->sequence, &test_case, fixture->arena);
  assert_true(tb_answers_agree(&expected, &actual));
  if (test_case.kind != TOMBOLA_DRAW || actual.token < 0) return;
  self->state.output = tb_extended(self->state.output, actual.token, fixture->arena);
  self->leaves += actual.finish == TOMBOLA_FINISH_TRIE_LEAF;
}

/* Appends a token, which is refused unless it leads to an item. */
static void append(walker *self) {
  tb_test_arena *arena = self->fixture->arena;
  tb_test_case unlisted = self->state;
  unlisted.settings.allowed_tokens.ids = NULL;
  const tombola_tokens children =
      tb_case_under(&self->listing, unlisted, arena).settings.allowed_tokens;
  int32_t token = tb_random_tokens(&self->ids, 1).ids[0];
  if (children.count && tb_one_in(self->fixture->random, 2))
    token = children.ids[tb_below(self->fixture->random, children.count)];
  bool leads_on = false;
  for (size_t i = 0; i < children.count; i++) leads_on |= children.ids[i] == token;
  apply(self, (tombola_change){TOMBOLA_APPEND, .state.output = {&token, 1}},
        leads_on ? TOMBOLA_OK : TOMBOLA_INVALID_ARGUMENT);
  if (leads_on) self->state.output = tb_extended(self->state.output, token, arena);
}

static void change(walker *self) {
  tb_test_case *state = &self->state;
  const uint32_t which = tb_below(self->fixture->random, 4);
  if (which == 0) {
    append(self);
  } else if (which == 1) {
    state->output.count = tb_below(self->fixture->random, state->output.count + 1);
    apply(self, (tombola_change){TOMBOLA_TRUNCATE, .position = (uint32_t)state->output.count},
          TOMBOLA_OK);
  } else if (which == 2) {
    choose_settings(self);
    apply(self, (tombola_change){TOMBOLA_UPDATE, .state.settings = &state->settings}, TOMBOLA_OK);
  } else {
    const tombola_change drop = {.kind = TOMBOLA_DROP, .sequence = self->sequence++};
    apply(self,
          (tombola_change){TOMBOLA_FORK, .source = drop.sequence,
                           .state.sample_index = ++state->sample_index},
          TOMBOLA_OK);
    tb_assert_ok(tombola_apply(self->fixture->handle, &drop, NULL));
  }
}

/* The trie and the filter lose their names at once, so the sequence and its forks must keep them.
 */
static walker start_walking(const tb_fixture *fixture, uint32_t vocab_size) {
  const tombola_trie_source source = tb_catalog_within(fixture, vocab_size, 300);
  const tb_search_catalog whole = tb_search_catalog_of(&source, fixture->arena);
  const tb_search_catalog filtered =
      tb_one_in(fixture->random, 2) ? tb_random_filter(fixture, &whole, "some", false) : whole;
  walker self = {fixture, tb_random_exclusions(fixture, &filtered),
                 tb_ids_of_listing(fixture, &whole, vocab_size),
                 .state = tb_case_of(NULL, vocab_size)};
  choose_settings(&self);
  self.state.prompt = tb_random_tokens(&self.ids, tb_below(fixture->random, 20));
  tombola_state state = tb_state_of(&self.state);
  tb_follow_listing(&state, &self.listing);
  tb_put_catalog(fixture->handle, "catalog", &source);
  apply(&self, (tombola_change){TOMBOLA_ADD, .state = state}, TOMBOLA_OK);
  tb_assert_ok(tombola_drop_trie(fixture->handle, "catalog", NULL));
  if (state.filter) tb_assert_ok(tombola_drop_filter(fixture->handle, state.filter, NULL));
  return self;
}

static void any_run_of_draws_and_changes_is_the_references(const tb_fixture *fixture) {
  const uint64_t walks = tb_number_from_environment("TOMBOLA_WALKS", 150);
  size_t leaves = 0;
  for (uint64_t i = 0; i < walks; i++) {
    tb_test_arena arena = {0};
    tb_fixture own = *fixture;
    own.arena = &arena;
    walker self = start_walking(&own, 1 + tb_up_to(own.random, 1500));
    for (int turn = 0; turn < 24; turn++) (tb_one_in(own.random, 2) ? draw : change)(&self);
    apply(&self, (tombola_change){.kind = TOMBOLA_DROP}, TOMBOLA_OK);
    leaves += self.leaves;
    tb_test_arena_free(&arena);
  }
  assert_true(leaves > walks / 4);
}

enum { VOCAB = 4, LONGEST = 6 };

/* Runs a row of `kind` over flat logits, until it ends. Returns the one ending. */
static tombola_ending run_to_the_end(tombola *handle, const tombola_state *state,
                                     tombola_row_kind kind, tombola_tokens drafts) {
  static const float flat[LONGEST + 1][VOCAB];
  const tombola_change add = {.kind = TOMBOLA_ADD, .state = *state};
  (void)tombola_apply(handle, &(const tombola_change){.kind = TOMBOLA_DROP}, NULL);
  tb_assert_ok(tombola_apply(handle, &add, NULL));
  tombola_endings endings = {0};
  const tombola_results results = {sizeof results, .endings = &endings};
  for (tombola_drafts round = {.tokens = drafts}; !endings.count; round.tokens.count = 0) {
    const tombola_step step = {
        sizeof step,     .vocab_size = VOCAB,        .logits = {.data = flat, .rows = LONGEST + 1},
        .row_count = 1,  .sequences = &add.sequence, .kinds = &kind,
        .drafts = &round};
    tb_assert_ok(tombola_run(handle, &step, &results, NULL));
  }
  assert_int_equal(endings.count, 1);
  return *endings.items;
}

static void draws_reach_every_item_and_drafts_change_none(const tb_fixture *fixture) {
  for (int catalog = 0; catalog < 6; catalog++) {
    const tombola_trie_source source = tb_catalog_within(fixture, VOCAB, 12);
    const tb_search_catalog whole = tb_search_catalog_of(&source, fixture->arena);
    const tb_search_catalog listing = tb_random_exclusions(fixture, &whole);
    tb_put_catalog(fixture->handle, "catalog", &source);
    tombola_settings settings = tombola_default_settings();
    const tombola_state state = {&settings, .trie = "catalog", .excluded = listing.excluded};
    settings.seed = 0;
    for (size_t reached = 0; reached < listing.count; settings.seed++) {
      assert_true(settings.seed < 5000);
      const tombola_tokens wanted = listing.items[reached].tokens;
      const tombola_ending plain = run_to_the_end(fixture->handle, &state, TOMBOLA_DRAW, wanted);
      tombola_tokens drawn = tb_extended(plain.tokens, 0, fixture->arena);
      drawn.count--;
      assert_true(plain.items.count && plain.finish == TOMBOLA_FINISH_TRIE_LEAF);
      tb_assert_ending(&listing, &plain, drawn);
      const tombola_tokens drafts = whole.items[settings.seed % whole.count].tokens;
      const tombola_ending drafted =
          run_to_the_end(fixture->handle, &state, TOMBOLA_VERIFY, drafts);
      tb_assert_ending(&listing, &drafted, drawn);
      reached += drawn.count == wanted.count &&
                 !memcmp(drawn.ids, wanted.ids, drawn.count * sizeof *drawn.ids);
    }
  }
}

static void a_stateless_row_follows_its_trie_and_names_the_items(const tb_fixture *fixture) {
  const tombola_trie_source source = {sizeof source, 3, (const int32_t[]){1, 2, 1, 2, 1, 3},
                                      .length = 2};
  tb_put_catalog(fixture->handle, "catalog", &source);
  const tombola_state states[] = {
      {.output = TB_TOKENS(1), .trie = "catalog", .excluded = {(const char *[]){"2", "0"}, 2}},
      {.output = TB_TOKENS(2), .trie = "catalog"},
      {.trie = "catalog", .excluded = {(const char *[]){"0", "1", "2"}, 3}},
      {.trie = "another"},
      {.excluded = {(const char *[]){"0"}, 1}}};
  enum { ROWS = TB_COUNT(states) };
  static const float flat[ROWS][VOCAB];
  const tombola_step step = {
      sizeof step,       .vocab_size = VOCAB, .logits = {.data = flat, .rows = ROWS},
      .row_count = ROWS, .states = states,    .state_count = ROWS};
  tombola_status statuses[ROWS];
  tombola_error errors[ROWS];
  tombola_endings endings[ROWS];
  const tombola_results results = {sizeof results, statuses, errors, .endings = endings};
  (void)tombola_run(fixture->handle, &step, &results, NULL);
  tb_assert_ok(statuses[0]);
  assert_true(endings->count == 1 && endings->items->items.count == 1);
  assert_string_equal(endings->items->items.ids[0], "1");
  tb_assert_contains(errors[1].message, "token 2, at position 0, leads to no item");
  tb_assert_status(statuses[2], TOMBOLA_NOTHING_LEFT);
  tb_assert_status(statuses[3], TOMBOLA_UNKNOWN_TRIE);
  tb_assert_contains(errors[4].message, "there is no trie");
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(any_run_of_draws_and_changes_is_the_references),
      TB_BACKEND_TEST(draws_reach_every_item_and_drafts_change_none),
      TB_BACKEND_TEST(a_stateless_row_follows_its_trie_and_names_the_items),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
