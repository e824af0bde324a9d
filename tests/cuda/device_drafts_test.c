/* Random steps whose drafts and results are in device memory give what the CPU gives for the same
 * drafts from the host, bit for bit. */
#include "tests/cuda/gpu.h"
#ifdef TB_STAND_IN
#include "tests/cuda/runtime/stand_in.h"
#endif

enum { ROWS = 6, MOST = 5, SLOTS = MOST + 1, STRIDE = MOST + 2, TOP = 3, VOCAB = 200, PAD = -1 };
/* The tokens that the models like, so that penalties, stops and acceptance all have work to do. */
enum { LIKELY = 8 };

static const uint64_t sequences[ROWS] = {0, 1, 2, 3, 4, 5};

/* What the seeded cases must have reached between them, or they would show too little. */
typedef struct coverage {
  uint32_t accepted, refused, stopped, at_max_tokens, empty, invalid, short_chains, top_entries;
} coverage;

typedef struct game {
  tb_random *random;
  tb_test_arena *arena;
  tombola *gpu, *cpu;
  coverage seen;
  tombola_settings settings[ROWS];
  uint32_t draft_vocab_size;

  /* Of one round. */
  float logits[ROWS * SLOTS][VOCAB], draft_logits[ROWS * MOST][VOCAB];
  bool are_int64, has_counts;
  int64_t matrix[ROWS][STRIDE]; /* as on the device */
  int32_t counts[ROWS];
  int32_t chains[ROWS][MOST]; /* what that comes to */
  uint32_t lengths[ROWS];
} game;

/* ---- Sequences and drafts ---- */

static int32_t *likely_tokens(game *self, size_t count) {
  int32_t *tokens = TB_NEW(self->arena, int32_t, count);
  for (size_t i = 0; i < count; i++)
    tokens[i] = (int32_t)tb_below(self->random, LIKELY) * (VOCAB / LIKELY);
  return tokens;
}

static tombola_phrases a_phrase(game *self) {
  tombola_tokens *phrase = TB_NEW(self->arena, tombola_tokens, 1);
  *phrase = (tombola_tokens){likely_tokens(self, 2), 2};
  return (tombola_phrases){phrase, 1};
}

static tombola_settings random_settings(game *self, bool may_need_host) {
  tb_random *random = self->random;
  tombola_settings settings = tombola_default_settings();
  settings.seed = tb_random_word(random) / 2;
  settings.rule = tb_below(random, 3);
  settings.temperature = TB_PICK(random, double, 0, 0.7, 1, 1);
  settings.top_k = TB_PICK(random, int32_t, 0, 0, 4, 50);
  settings.top_p = TB_PICK(random, double, 1, 1, 0.9);
  settings.repetition_penalty = TB_PICK(random, double, 1, 1.1, 1.3);
  settings.frequency_penalty = TB_PICK(random, double, 0, 0.6, -0.4);
  settings.presence_penalty = TB_PICK(random, double, 0, 0, 0.8);
  settings.penalize_prompt = tb_one_in(random, 2);
  settings.penalty_window = TB_PICK(random, int32_t, -1, -1, 1, 2, 3, 7);
  settings.draft_unconstrained = tb_one_in(random, 8);
  settings.logprobs = TB_PICK(random, int32_t, -1, 0, 2, TOP, TOP + 2);
  settings.logprobs_mode = tb_below(random, 2);
  if (tb_one_in(random, 3)) settings.stop_tokens = (tombola_tokens){likely_tokens(self, 1), 1};
  if (tb_one_in(random, 3)) settings.min_tokens = (int32_t)tb_below(random, 6);
  settings.ignore_stop_tokens = settings.seed % 3 == 0;
  if (tb_one_in(random, 3))
    settings.max_tokens = settings.min_tokens + 1 + (int32_t)tb_below(random, 8);
  if (tb_one_in(random, 4)) {
    tombola_bias *bias = TB_NEW(self->arena, tombola_bias, 1);
    *bias = (tombola_bias){*likely_tokens(self, 1), 1.5F};
    settings.logit_bias = (tombola_biases){bias, 1};
  }
  settings.repetition_in_prompt = tb_one_in(random, 2);
  if (tb_one_in(random, 6)) settings.forced_tokens = (tombola_tokens){likely_tokens(self, 3), 3};
  tombola_sequence_bias *phrase = TB_NEW(self->arena, tombola_sequence_bias, 1);
  *phrase = (tombola_sequence_bias){{likely_tokens(self, 2), may_need_host ? 2 : 1}, 2};
  settings.sequence_bias = (tombola_sequence_biases){phrase, tb_one_in(random, 4)};
  if (!may_need_host) return settings;
  if (tb_one_in(random, 4)) settings.dry_multiplier = settings.dry_allowed_length = 1;
  if (tb_one_in(random, 4)) settings.penalty_exempt = (tombola_tokens){likely_tokens(self, 2), 2};
  if (tb_one_in(random, 6)) settings.loop_period = settings.loop_count = 2;
  if (tb_one_in(random, 4)) {
    settings.thinking_start = (tombola_tokens){likely_tokens(self, 1), 1};
    settings.thinking_end = (tombola_tokens){likely_tokens(self, 2), 2};
    settings.thinking_budget = 1;
  }
  if (tb_one_in(random, 4)) settings.stop_sequences = a_phrase(self);
  if (tb_one_in(random, 4)) settings.bad_words = a_phrase(self);
  if (tb_one_in(random, 4)) settings.no_repeat_ngram = 2;
  return settings;
}

static void apply_to_both(const game *self, const tombola_change *change) {
  tb_assert_ok(tombola_apply(self->gpu, change, NULL));
  tb_assert_ok(tombola_apply(self->cpu, change, NULL));
}

static void make_logits(game *self) {
  for (uint32_t row = 0; row < ROWS * SLOTS; row++) {
    for (uint32_t token = 0; token < VOCAB; token++) {
      const double logit = tb_bell(self->random) + (token % (VOCAB / LIKELY) ? -2 : 5);
      self->logits[row][token] = (float)logit;
      if (row % SLOTS < MOST)
        self->draft_logits[row / SLOTS * MOST + row % SLOTS][token] =
            (float)(logit + 0.3 * tb_bell(self->random));
    }
  }
  if (tb_one_in(self->random, 4))
    self->logits[tb_below(self->random, (uint64_t)ROWS * SLOTS)][0] = NAN;
}

/* Ends a row's chain after `length` drafts, in one of the ways that an engine may. What follows
 * must not be read, so it is no token. */
static void end_chain(game *self, uint32_t row, uint32_t length) {
  tb_random *random = self->random;
  const bool by_count = self->has_counts && tb_one_in(random, 2);
  self->lengths[row] = length;
  self->counts[row] = by_count ? (int32_t)length - (!length && tb_one_in(random, 2)) : MOST + 9;
  for (uint32_t i = 0; i < STRIDE; i++)
    self->matrix[row][i] = i < length ? self->chains[row][i] : VOCAB + 1;
  if (!by_count && length < MOST)
    self->matrix[row][length] = self->are_int64 && tb_one_in(random, 2) ? -((int64_t)1 << 32) : -1;
}

/* Makes one draft a token that the drafter did not draw. */
static void disturb_chain(game *self, uint32_t row) {
  const uint32_t at = tb_below(self->random, self->lengths[row]);
  const int64_t too_large = self->are_int64 ? ((int64_t)1 << 32) + 1 : INT32_MAX;
  const int64_t token = TB_PICK(self->random, int64_t, *likely_tokens(self, 1),
                                *likely_tokens(self, 1), VOCAB - 1, VOCAB, too_large);
  self->matrix[row][at] = token;
  self->chains[row][at] = token < INT32_MAX ? (int32_t)token : INT32_MAX;
}

/* ---- Steps ---- */

/* A step, and the arrays that differ between its two forms. */
typedef struct row_arrays {
  tombola_row_kind kinds[ROWS];
  uint32_t logits_rows[ROWS], logits_counts[ROWS];
  tombola_drafts drafts[ROWS];
} row_arrays;

static tombola_step step_of(const game *self, const row_arrays *rows) {
  return (tombola_step){
      .size = sizeof(tombola_step),
      .vocab_size = VOCAB,
      .logits = {self->logits, TOMBOLA_F32, ROWS * SLOTS, VOCAB, TOMBOLA_HOST},
      .draft_vocab_size = self->draft_vocab_size,
      .draft_logits = {self->draft_logits, TOMBOLA_F32, ROWS * MOST, VOCAB, TOMBOLA_HOST},
      .row_count = ROWS,
      .sequences = sequences,
      .kinds = rows->kinds,
      .logits_rows = rows->logits_rows,
      .logits_counts = rows->logits_counts,
      .drafts = rows->drafts};
}

/* The rows have the most drafts that each may read, and no tokens. */
static tombola_results run_on_cpu(const game *self, row_arrays rows) {
  for (uint32_t row = 0; row < ROWS; row++) {
    tombola_tokens *drafts = &rows.drafts[row].tokens;
    drafts->ids = self->chains[row];
    if (drafts->count > self->lengths[row]) drafts->count = self->lengths[row];
    if (rows.logits_counts[row] > drafts->count)
      rows.logits_counts[row] = (uint32_t)drafts->count + 1;
  }
  const tombola_step step = step_of(self, &rows);
  const tombola_results results = tb_room_for(&step, SLOTS, TOP, self->arena);
  (void)tombola_run(self->cpu, &step, &results, NULL);
  return results;
}

static tombola_device_drafts upload_drafts(const game *self, tb_gpu_arena *on_gpu) {
  int32_t narrow[ROWS][STRIDE];
  for (uint32_t row = 0; row < ROWS; row++)
    for (uint32_t i = 0; i < STRIDE; i++) narrow[row][i] = (int32_t)self->matrix[row][i];
  return (tombola_device_drafts){
      .tokens = self->are_int64 ? NULL : tb_to_gpu(on_gpu, narrow, sizeof narrow, 0),
      .tokens64 = self->are_int64 ? tb_to_gpu(on_gpu, self->matrix, sizeof self->matrix, 0) : NULL,
      .width = MOST,
      .stride = STRIDE,
      .counts = self->has_counts ? tb_to_gpu(on_gpu, self->counts, sizeof self->counts, 0) : NULL};
}

static void add_device_results(tombola_results *results, bool are_int64, tb_gpu_arena *on_gpu) {
  const size_t slots = (size_t)ROWS * SLOTS, token = are_int64 ? 8 : 4;
  void *tokens = tb_to_gpu(on_gpu, NULL, slots * token, 0),
       *top = tb_to_gpu(on_gpu, NULL, slots * TOP * token, 0);
  if (are_int64)
    results->device_tokens64 = tokens, results->device_top_tokens64 = top;
  else
    results->device_tokens = tokens, results->device_top_tokens = top;
  results->device_statuses = tb_to_gpu(on_gpu, NULL, ROWS * sizeof(int32_t), 0);
  results->device_token_counts = tb_to_gpu(on_gpu, NULL, ROWS * sizeof(int32_t), 0);
  results->device_logprobs = tb_to_gpu(on_gpu, NULL, slots * sizeof(float), 0);
  results->device_ranks = tb_to_gpu(on_gpu, NULL, slots * sizeof(int32_t), 0);
  results->device_top_logprobs = tb_to_gpu(on_gpu, NULL, slots * TOP * sizeof(float), 0);
  results->pad_token = PAD;
}

static void assert_words_on_gpu(const void *on_gpu, const void *expected, size_t count,
                                tb_test_arena *arena) {
  assert_memory_equal(tb_from_gpu(on_gpu, count, arena), expected, count * sizeof(int32_t));
}

static void assert_tokens_on_gpu(const int32_t *narrow, const int64_t *wide,
                                 const int32_t *expected, size_t count, tb_test_arena *arena) {
  int64_t *widened = TB_NEW(arena, int64_t, count);
  for (size_t i = 0; i < count; i++) widened[i] = expected[i];
  if (narrow) assert_words_on_gpu(narrow, expected, count, arena);
  if (wide) assert_words_on_gpu(wide, widened, 2 * count, arena);
}

static void assert_device_has_the_hosts_results(const tombola_results *results,
                                                tb_test_arena *arena) {
  enum { ALL = ROWS * SLOTS };
  int32_t top_tokens[ALL * TOP];
  float top_logprobs[ALL * TOP];
  for (uint32_t i = 0; i < ALL * TOP; i++) {
    const bool is_used = i % TOP < results->top_counts[i / TOP];
    top_tokens[i] = is_used ? results->top_tokens[i] : PAD;
    top_logprobs[i] = is_used ? results->top_logprobs[i] : -INFINITY;
  }
  assert_words_on_gpu(results->device_statuses, results->statuses, ROWS, arena);
  assert_words_on_gpu(results->device_token_counts, results->token_counts, ROWS, arena);
  assert_tokens_on_gpu(results->device_tokens, results->device_tokens64, results->tokens, ALL,
                       arena);
  assert_words_on_gpu(results->device_ranks, results->ranks, ALL, arena);
  assert_tokens_on_gpu(results->device_top_tokens, results->device_top_tokens64, top_tokens,
                       TB_COUNT(top_tokens), arena);
  assert_words_on_gpu(results->device_top_logprobs, top_logprobs, TB_COUNT(top_logprobs), arena);
  /* One NaN is as good as another. */
  float logprobs[ALL];
  memcpy(logprobs, tb_from_gpu((const int32_t *)results->device_logprobs, ALL, arena),
         sizeof logprobs);
  for (uint32_t i = 0; i < ALL; i++)
    if (isnan(logprobs[i])) logprobs[i] = NAN;
  assert_memory_equal(logprobs, results->logprobs, sizeof logprobs);
}

static uint64_t allocations(void) {
#ifdef TB_STAND_IN
  return tb_stand_in_count().allocations;
#else
  return 0;
#endif
}

static tombola_results run_on_gpu(const game *self, const row_arrays *rows) {
  tb_gpu_arena on_gpu = {0};
  tombola_step step = step_of(self, rows);
  step.logits.data = tb_to_gpu(&on_gpu, self->logits, sizeof self->logits, 0);
  step.draft_logits.data = tb_to_gpu(&on_gpu, self->draft_logits, sizeof self->draft_logits, 0);
  step.logits.memory = step.draft_logits.memory = TOMBOLA_DEVICE;
  step.device_drafts = upload_drafts(self, &on_gpu);
  tombola_results results = tb_room_for(&step, SLOTS, TOP, self->arena);
  add_device_results(&results, tb_one_in(self->random, 2), &on_gpu);
  const uint64_t before = allocations();
  (void)tombola_run(self->gpu, &step, &results, NULL);
  assert_int_equal(allocations(), before); /* the handle has reserved this shape */
  assert_device_has_the_hosts_results(&results, self->arena);
  tb_gpu_arena_free(&on_gpu);
  return results;
}

static row_arrays draft_rows(uint32_t depth) {
  row_arrays rows;
  for (uint32_t row = 0; row < ROWS; row++) {
    rows.kinds[row] = TOMBOLA_DRAFT;
    rows.logits_rows[row] = row * MOST + depth;
    rows.logits_counts[row] = 1;
    rows.drafts[row] = (tombola_drafts){.tokens.count = depth};
  }
  return rows;
}

/* The CPU drafts, so that the drafts are often accepted. */
static void make_drafts(game *self) {
  self->are_int64 = tb_one_in(self->random, 2);
  self->has_counts = tb_one_in(self->random, 2);
  for (uint32_t depth = 0; depth < MOST; depth++) {
    for (uint32_t row = 0; row < ROWS; row++) self->lengths[row] = depth;
    const int32_t *tokens = run_on_cpu(self, draft_rows(depth)).tokens;
    for (size_t row = 0; row < ROWS; row++)
      self->chains[row][depth] =
          tokens[row * SLOTS] < 0 ? *likely_tokens(self, 1) : tokens[row * SLOTS];
  }
  for (uint32_t row = 0; row < ROWS; row++) {
    end_chain(self, row, tb_one_in(self->random, 2) ? MOST : tb_below(self->random, MOST));
    if (self->lengths[row] && tb_one_in(self->random, 5)) disturb_chain(self, row);
  }
}

static void expect_finished(const tombola_results *expected, size_t row, tombola_finish finish) {
  expected->statuses[row] = TOMBOLA_FINISHED;
  expected->errors[row].message[0] = 0;
  expected->finishes[row] = finish;
  expected->token_counts[row] = 0;
  expected->tokens[row * SLOTS] = -1;
}

static void compare_draft_steps(game *self, uint32_t depth) {
  const row_arrays rows = draft_rows(depth);
  const tombola_results expected = run_on_cpu(self, rows), actual = run_on_gpu(self, &rows);
  /* These are the two cases that a chain from the host does not have. */
  for (uint32_t row = 0; row < ROWS; row++) {
    const int32_t limit = self->settings[row].max_tokens;
    const bool is_unread = limit >= 0 && expected.positions[row] + depth >= (uint32_t)limit &&
                           actual.finishes[row] == TOMBOLA_FINISH_MAX_TOKENS;
    if (is_unread) {
      expect_finished(&expected, row, TOMBOLA_FINISH_MAX_TOKENS);
    } else if (self->lengths[row] < depth &&
               (!expected.statuses[row] || expected.statuses[row] == TOMBOLA_NOTHING_LEFT)) {
      expect_finished(&expected, row, TOMBOLA_FINISH_RUNNING);
      self->seen.short_chains++;
    }
  }
  tb_assert_same_results(&(tombola_step){.row_count = ROWS}, &expected, &actual);
}

static void note_round(coverage *seen, const tombola_results *results, size_t row,
                       uint32_t drafts) {
  const tombola_status status = results->statuses[row];
  const bool ends_in_a_draft = !status && results->accepted[row] == results->token_counts[row];
  seen->accepted += results->accepted[row] > 2;
  seen->refused += !status && !ends_in_a_draft && results->accepted[row] < drafts;
  seen->stopped += ends_in_a_draft && results->finishes[row] == TOMBOLA_FINISH_STOP_TOKEN;
  seen->at_max_tokens += ends_in_a_draft && results->finishes[row] == TOMBOLA_FINISH_MAX_TOKENS;
  seen->empty += !status && !drafts;
  seen->invalid += status == TOMBOLA_INVALID_ARGUMENT;
  seen->top_entries += results->top_counts[row * SLOTS + 1];
}

/* Plain draws come along, as they do in an engine's batch. */
static void compare_verify_steps(game *self) {
  row_arrays rows;
  for (uint32_t row = 0; row < ROWS; row++) {
    const bool draws = tb_one_in(self->random, 6);
    const uint32_t most = draws ? 0 : TB_PICK(self->random, uint32_t, MOST, MOST, MOST, 2, 1, 0);
    rows.kinds[row] = draws ? TOMBOLA_DRAW : TOMBOLA_VERIFY;
    rows.logits_rows[row] = row * SLOTS;
    rows.logits_counts[row] = most + (!most || !tb_one_in(self->random, 4));
    rows.drafts[row] = (tombola_drafts){.tokens.count = most,
                                        .has_q = self->settings[row].rule != TOMBOLA_RULE_MATCH,
                                        .first_q_row = row * MOST};
  }
  const tombola_results expected = run_on_cpu(self, rows), actual = run_on_gpu(self, &rows);
  tb_assert_same_results(&(tombola_step){.row_count = ROWS}, &expected, &actual);
  for (uint32_t row = 0; row < ROWS; row++)
    if (rows.drafts[row].tokens.count == MOST)
      note_round(&self->seen, &expected, row, self->lengths[row]);
}

static void play(game *self, bool may_need_host) {
  enum { ROUNDS = 3 };
  self->draft_vocab_size = tb_one_in(self->random, 3) ? VOCAB - 30 : VOCAB;
  for (uint32_t row = 0; row < ROWS; row++) {
    const size_t length = tb_below(self->random, 10);
    self->settings[row] = random_settings(self, may_need_host);
    const tombola_state state = {&self->settings[row],
                                 .prompt = {likely_tokens(self, length), length}};
    apply_to_both(self, &(tombola_change){.kind = TOMBOLA_ADD, .sequence = row, .state = state});
  }
  for (int round = 0; round < ROUNDS; round++) {
    make_logits(self);
    make_drafts(self);
    compare_draft_steps(self, tb_below(self->random, MOST));
    compare_verify_steps(self);
  }
  for (uint32_t row = 0; row < ROWS; row++)
    apply_to_both(self, &(tombola_change){.kind = TOMBOLA_DROP, .sequence = row});
}

static void play_games(const tb_fixture *fixture, bool may_need_host) {
  game *self = TB_NEW(fixture->arena, game, 1);
  self->random = fixture->random;
  self->arena = fixture->arena;
  self->gpu = fixture->handle;
  self->cpu = tb_open_on(TOMBOLA_BACKEND_AUTO, 0);
  const tombola_step_shape shape = {
      sizeof shape,   .row_count = ROWS,       .vocab_size = VOCAB,
      .drafts = MOST, .top_logprobs = TOP + 2, .overlay_capacity = 32};
  tb_assert_ok(tombola_reserve(self->gpu, &shape, NULL));
  for (uint64_t left = tb_number_from_environment("TOMBOLA_GAMES", 300); left; left--)
    play(self, may_need_host);
  tombola_close(self->cpu);
  const coverage seen = self->seen;
  assert_true(seen.accepted && seen.refused && seen.stopped && seen.at_max_tokens);
  assert_true(seen.empty && seen.invalid && seen.short_chains && seen.top_entries);
}

static void drafts_that_the_kernel_reads_give_the_hosts_results(const tb_fixture *fixture) {
  play_games(fixture, false);
}

static void so_do_drafts_that_some_rows_must_download(const tb_fixture *fixture) {
  play_games(fixture, true);
}

/* ---- Single cases ---- */

/* One greedy row that verifies the drafts 1 and 0, of which only the first is right. */
static tombola_step small_round(tb_gpu_arena *on_gpu) {
  static const float logits[] = {0, 99, 0, 99, 99, 0};
  static const int32_t drafts[] = {1, 0};
  static const tombola_row_kind kind = TOMBOLA_VERIFY;
  return (tombola_step){
      .size = sizeof(tombola_step),
      .vocab_size = 2,
      .logits = {.data = logits, .rows = 3},
      .row_count = 1,
      .kinds = &kind,
      .device_drafts = {.tokens = tb_to_gpu(on_gpu, drafts, sizeof drafts, 0), .width = 2}};
}

static void assert_verifies_to(tombola *handle, const tombola_step *step,
                               const int32_t expected[3]) {
  int32_t tokens[3];
  tb_assert_ok(tombola_run(
      handle, step,
      &(tombola_results){sizeof(tombola_results), .token_stride = 3, .tokens = tokens}, NULL));
  assert_memory_equal(tokens, expected, sizeof tokens);
}

static void a_row_reads_the_whole_width_unless_it_says_otherwise(const tb_fixture *fixture) {
  tb_gpu_arena on_gpu = {0};
  tombola_step step = small_round(&on_gpu);
  assert_verifies_to(fixture->handle, &step, (const int32_t[]){1, 1, -1});
  step.drafts = &(const tombola_drafts){.tokens = TB_TOKENS(1, 1)};
  assert_verifies_to(fixture->handle, &step, (const int32_t[]){1, 1, 0});
  tb_gpu_arena_free(&on_gpu);
}

/* The round reaches its second row, which is partial. Without its first, it fails as it is planned.
 */
static void a_partial_row_that_is_not_enough_fails_on_the_device_too(const tb_fixture *fixture) {
  tb_gpu_arena on_gpu = {0};
  tombola_step step = small_round(&on_gpu);
  const tombola_sparse_row best = {TB_TOKENS(0).ids, (const float[]){1}, 1, .partial = true};
  step.sparse = (const tombola_sparse_row[]){best, best, best};
  step.sparse_count = 3;
  for (uint32_t dense = 0; dense < 2; dense++) {
    step.logits.rows = dense;
    int32_t *words = tb_to_gpu(&on_gpu, NULL, 4 * sizeof *words, 0);
    const tombola_results results = {sizeof results, .token_stride = 3, .device_tokens = words,
                                     .device_statuses = words + 3, .pad_token = 7};
    tb_assert_status(tombola_run(fixture->handle, &step, &results, NULL), TOMBOLA_NEEDS_WHOLE_ROW);
    const int32_t expected[] = {7, 7, 7, TOMBOLA_NEEDS_WHOLE_ROW};
    assert_memory_equal(tb_from_gpu(words, 4, fixture->arena), expected, sizeof expected);
  }
  tb_gpu_arena_free(&on_gpu);
}

static void a_stop_token_ends_a_chain_even_within_min_tokens(const tb_fixture *fixture) {
  tb_gpu_arena on_gpu = {0};
  tombola_step step = small_round(&on_gpu);
  tombola_settings settings = tombola_default_settings();
  settings.stop_tokens = TB_TOKENS(0);
  step.states = &(const tombola_state){.settings = &settings};
  step.state_count = 1;
  step.kinds = &(const tombola_row_kind){TOMBOLA_DRAFT};
  step.draft_logits = step.logits;
  for (settings.min_tokens = 1; settings.min_tokens <= 2; settings.min_tokens++) {
    tombola_status status;
    const tombola_results results = {sizeof results, .statuses = &status};
    tb_assert_ok(tombola_run(fixture->handle, &step, &results, NULL));
    tb_assert_status(status, TOMBOLA_FINISHED);
  }
  tb_gpu_arena_free(&on_gpu);
}

static void trees_and_tries_follow_their_device_drafts(const tb_fixture *fixture) {
  tb_gpu_arena on_gpu = {0};
  tombola_step step = small_round(&on_gpu);
  step.drafts = &(const tombola_drafts){.tokens.count = 2, .parents = (const int32_t[]){-1, -1}};
  assert_verifies_to(fixture->handle, &step, (const int32_t[]){1, 1, -1});
  /* The one item is 1 0, so the second draft is the only token that is allowed, and a leaf. */
  tombola_trie *trie;
  const tombola_trie_source source = {sizeof source, .count = 1, .tokens = (const int32_t[]){1, 0},
                                      .length = 2};
  tb_assert_ok(tombola_trie_build(&source, &trie, NULL));
  tb_assert_ok(tombola_put_trie(fixture->handle, "one", trie, NULL));
  tombola_trie_free(trie);
  step.drafts = NULL;
  step.states = &(const tombola_state){.trie = "one"};
  step.state_count = 1;
  assert_verifies_to(fixture->handle, &step, (const int32_t[]){1, 0, -1});
  tb_gpu_arena_free(&on_gpu);
}

static void device_drafts_that_cannot_be_read_are_refused_by_name(const tb_fixture *fixture) {
  static const int32_t on_host[] = {1, 0};
  const char *const causes[] = {"device_drafts.tokens is not",
                                "device_drafts.counts is not",
                                "aligned to 8",
                                "both tokens",
                                "no tokens",
                                "stride of 1",
                                "needs kinds",
                                "width is 2",
                                "run past"};
  tb_gpu_arena on_gpu = {0};
  const tombola_step right = small_round(&on_gpu);
  const tombola_row_kind two_rows[] = {TOMBOLA_VERIFY, TOMBOLA_VERIFY};
  const tombola_drafts three = {.tokens.count = 3};
  tombola_error error;
  for (size_t i = 0; i < TB_COUNT(causes); i++) {
    tombola_step step = right;
    tombola_device_drafts *drafts = &step.device_drafts;
    if (i == 0) drafts->tokens = on_host;
    if (i == 1) drafts->counts = on_host;
    if (i == 2 || i == 3) drafts->tokens64 = (const int64_t *)(drafts->tokens + 1);
    if (i == 2 || i == 4) drafts->tokens = NULL;
    if (i == 5) drafts->stride = 1;
    if (i == 6) step.kinds = NULL;
    if (i == 7) step.drafts = &three;
    if (i == 8) step.row_count = 2, step.kinds = two_rows, drafts->stride = (size_t)1 << 30;
    tb_assert_refused(tombola_run(fixture->handle, &step, NULL, &error), TOMBOLA_INVALID_ARGUMENT,
                      &error, causes[i]);
  }
  tombola *cpu = tb_open_on(TOMBOLA_BACKEND_AUTO, 0);
  tb_assert_refused(tombola_run(cpu, &right, NULL, &error), TOMBOLA_UNSUPPORTED, &error,
                    "device_drafts");
  tombola_close(cpu);
  tb_assert_refused(tombola_digest_slice(fixture->handle, &right, (tombola_slice){0, 2}, NULL,
                                         &(tombola_digest){0}, &error),
                    TOMBOLA_UNSUPPORTED, &error, "device_drafts");
  tb_gpu_arena_free(&on_gpu);
}

static void a_step_that_fails_whole_pads_every_device_result(const tb_fixture *fixture) {
  tb_gpu_arena on_gpu = {0};
  const tombola_step step = {sizeof step, .row_count = ROWS};
  tombola_results results = tb_room_for(&step, SLOTS, TOP, fixture->arena);
  add_device_results(&results, true, &on_gpu);
  tb_assert_status(tombola_run(fixture->handle, &step, &results, NULL), TOMBOLA_INVALID_ARGUMENT);
  assert_device_has_the_hosts_results(&results, fixture->arena);
  tb_gpu_arena_free(&on_gpu);
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(drafts_that_the_kernel_reads_give_the_hosts_results),
      TB_BACKEND_TEST(so_do_drafts_that_some_rows_must_download),
      TB_BACKEND_TEST(a_row_reads_the_whole_width_unless_it_says_otherwise),
      TB_BACKEND_TEST(a_partial_row_that_is_not_enough_fails_on_the_device_too),
      TB_BACKEND_TEST(a_stop_token_ends_a_chain_even_within_min_tokens),
      TB_BACKEND_TEST(trees_and_tries_follow_their_device_drafts),
      TB_BACKEND_TEST(device_drafts_that_cannot_be_read_are_refused_by_name),
      TB_BACKEND_TEST(a_step_that_fails_whole_pads_every_device_result),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
