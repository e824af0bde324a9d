#include "tests/search/lockstep.h"

#include "tests/support/halves.h"
#include "tests/support/reference.h"

enum { MOST_WIDTHS = 4 }; /* in beam_widths */

/* A step that is being put together. Dense rows and masks have room for every beam. */
typedef struct batch {
  tb_random *random;
  tb_test_arena *arena;
  tombola_step step;
  char *dense;
  tombola_sparse_row *sparse;
  uint32_t *masks;
  uint32_t *logits_rows, *logits_counts;
  int32_t *mask_rows;
} batch;

static batch new_batch(tb_random *random, uint32_t vocab_size, uint32_t count, uint32_t beams,
                       tb_test_arena *arena) {
  const uint32_t words = (vocab_size + 31) / 32;
  uint64_t *sequences = TB_NEW(arena, uint64_t, count);
  tombola_row_kind *kinds = TB_NEW(arena, tombola_row_kind, count);
  for (uint32_t i = 0; i < count; i++) sequences[i] = i, kinds[i] = TOMBOLA_BEAM;
  batch made = {random,
                arena,
                TOMBOLA_STEP_INIT,
                (char *)TB_NEW(arena, float, (size_t)beams *vocab_size),
                TB_NEW(arena, tombola_sparse_row, beams),
                TB_NEW(arena, uint32_t, (size_t)beams *words),
                TB_NEW(arena, uint32_t, count),
                TB_NEW(arena, uint32_t, count),
                TB_NEW(arena, int32_t, count)};
  made.step.vocab_size = vocab_size;
  made.step.logits = (tombola_logits){.data = made.dense, .dtype = tb_below(random, 3)};
  made.step.sparse = made.sparse;
  made.step.masks = (tombola_masks){.data = (const int32_t *)made.masks, .words = words};
  made.step.row_count = count;
  made.step.sequences = sequences;
  made.step.kinds = kinds;
  made.step.logits_rows = made.logits_rows;
  made.step.logits_counts = made.logits_counts;
  made.step.mask_rows = made.mask_rows;
  return made;
}

static void add_dense(batch *self, float *logits) {
  const uint32_t vocab_size = self->step.vocab_size;
  const tombola_dtype dtype = self->step.logits.dtype;
  const size_t start = (size_t)self->step.logits.rows++ * vocab_size;
  if (dtype == TOMBOLA_F32)
    memcpy(self->dense + start * sizeof *logits, logits, vocab_size * sizeof *logits);
  for (uint32_t token = 0; dtype != TOMBOLA_F32 && token < vocab_size; token++) {
    const uint16_t bits = tb_half_bits(dtype, logits[token]);
    memcpy(self->dense + (start + token) * sizeof bits, &bits, sizeof bits);
    logits[token] = tb_half_value(dtype, bits);
  }
}

static const tombola_sparse_row *add_sparse(batch *self, float *logits) {
  int32_t *ids = TB_NEW(self->arena, int32_t, self->step.vocab_size);
  float *values = TB_NEW(self->arena, float, self->step.vocab_size);
  tombola_sparse_row *row = &self->sparse[self->step.sparse_count++];
  *row = (tombola_sparse_row){ids, values, 0, true, 20 * tb_uniform(self->random), false};
  for (uint32_t token = self->step.vocab_size; token--;) {
    if (tb_one_in(self->random, 4)) logits[token] = -INFINITY;
    if (logits[token] == -INFINITY) continue;
    ids[row->count] = (int32_t)token;
    values[row->count++] = logits[token];
  }
  return row;
}

static tombola_masks add_mask(batch *self) {
  const uint32_t words = self->step.masks.words;
  uint32_t *mask = self->masks + (size_t)self->step.masks.rows++ * words;
  for (uint32_t i = 0; i < words; i++) {
    const uint64_t bits = tb_random_word(self->random);
    mask[i] = (uint32_t)(bits | bits >> 32);
  }
  return (tombola_masks){.data = (const int32_t *)mask, .rows = 1, .words = words};
}

/* Beams compete only when their rows are alike, so most rows are plain: smooth, or full of ties. */
static float *random_logits(const batch *self, const tb_trial *trial, uint32_t style) {
  const uint32_t vocab_size = self->step.vocab_size;
  if (style == 0) return tb_random_logits(self->random, &trial->naive.start, self->arena);
  if (style == 1) return tb_model_logits(self->random, vocab_size, self->arena);
  float *logits = TB_NEW(self->arena, float, vocab_size);
  for (uint32_t token = 0; token < vocab_size; token++)
    logits[token] = style == 2 ? (float)tb_below(self->random, 2)
                               : (float)(tb_bell(self->random) * (style == 3 ? 1 : 4));
  return logits;
}

static tb_test_case add_row(batch *self, const tb_trial *trial, uint32_t style) {
  float *logits = random_logits(self, trial, style);
  if (trial->poisoned && tb_one_in(self->random, 3))
    logits[tb_below(self->random, self->step.vocab_size)] =
        TB_PICK(self->random, float, NAN, INFINITY);
  tb_test_case row = tb_case_of(logits, self->step.vocab_size);
  if (trial->sparse)
    row.sparse = add_sparse(self, logits);
  else
    add_dense(self, logits);
  if (trial->masked) row.masks = add_mask(self);
  return row;
}

/* Adds a search's rows to the step, and takes the step by the definition. */
static tombola_status add_search(batch *self, uint32_t index, tb_trial *trial,
                                 tb_test_arena *lasting) {
  const uint32_t beams = trial->naive.beam_count, style = tb_below(self->random, 5);
  self->logits_rows[index] = trial->sparse ? self->step.sparse_count : self->step.logits.rows;
  self->logits_counts[index] = trial->shares_a_row ? 1 : beams;
  self->mask_rows[index] = trial->masked ? (int32_t)self->step.masks.rows : -1;
  if (!beams) return TOMBOLA_FINISHED;
  tb_test_case *rows = TB_NEW(self->arena, tb_test_case, beams);
  for (uint32_t beam = 0; beam < beams; beam++)
    rows[beam] = beam && trial->shares_a_row ? rows[0] : add_row(self, trial, style);
  return tb_naive_step(&trial->naive, rows, lasting);
}

static tombola_results new_results(uint32_t count, uint32_t stride, tb_test_arena *arena) {
  const size_t slots = (size_t)count * stride;
  return (tombola_results){.size = sizeof(tombola_results),
                           .statuses = TB_NEW(arena, tombola_status, count),
                           .finishes = TB_NEW(arena, tombola_finish, count),
                           .token_counts = TB_NEW(arena, uint32_t, count),
                           .endings = TB_NEW(arena, tombola_endings, count),
                           .token_stride = stride,
                           .tokens = TB_NEW(arena, int32_t, slots),
                           .origins = TB_NEW(arena, int32_t, slots),
                           .logprobs = TB_NEW(arena, float, slots)};
}

static void compare(const tb_naive_search *naive, const tombola_results *results, uint32_t index,
                    tb_census *census) {
  assert_int_equal(results->token_counts[index], naive->beam_count);
  assert_int_equal(results->finishes[index], naive->beam_count ? 0 : TOMBOLA_FINISH_SEARCH_DONE);
  for (uint32_t i = 0; i < naive->beam_count; i++) {
    const tb_naive_beam *beam = &naive->beams[i];
    const size_t slot = (size_t)index * results->token_stride + i;
    assert_int_equal(results->origins[slot], beam->parent);
    assert_int_equal(results->tokens[slot], beam->output.ids[beam->output.count - 1]);
    assert_true(results->logprobs[slot] == (float)beam->score);
  }
  const tombola_endings endings = results->endings[index];
  assert_int_equal(endings.count, naive->beam_count ? 0 : naive->ending_count);
  for (size_t i = 0; i < endings.count; i++) {
    const tb_naive_beam *ending = &naive->endings[i];
    tb_assert_ending(naive->listing, &endings.items[i], ending->output);
    assert_int_equal(endings.items[i].finish, ending->finish);
    tb_assert_near(endings.items[i].score, ending->key, 0);
    tb_assert_near(endings.items[i].ranked_score, ending->ranked_score,
                   1e-13 * fabs(ending->ranked_score));
  }
  census->beams += naive->beam_count;
  census->endings += endings.count;
}

/* Whether any search moved. */
static bool take_step(const tb_fixture *fixture, tb_trial *trials, uint32_t count,
                      tb_census *census) {
  uint32_t beams = 0, widest = 0;
  for (uint32_t i = 0; i < count; i++) {
    beams += trials[i].naive.beam_count;
    for (uint32_t step = 0; step < MOST_WIDTHS; step++) {
      const uint32_t width = tb_naive_width(&trials[i].naive.start.settings, step);
      if (width > widest) widest = width;
    }
  }
  tb_test_arena arena = {0};
  batch made = new_batch(fixture->random, trials->naive.start.vocab_size, count, beams, &arena);
  tombola_status *expected = TB_NEW(&arena, tombola_status, count);
  for (uint32_t i = 0; i < count; i++)
    expected[i] = add_search(&made, i, &trials[i], fixture->arena);
  for (uint32_t i = 0; i < count; i++)
    if (trials[i].sparse) made.logits_rows[i] += made.step.logits.rows;
  const tombola_results results = new_results(count, widest, &arena);
  (void)tombola_run(fixture->handle, &made.step, &results, NULL);
  bool moved = false;
  for (uint32_t i = 0; i < count; i++) {
    tb_assert_status(results.statuses[i], expected[i]);
    if (!expected[i]) compare(&trials[i].naive, &results, i, census);
    census->failures += expected[i] > TOMBOLA_FINISHED;
    moved |= !expected[i];
  }
  tb_test_arena_free(&arena);
  return moved;
}

void tb_run_in_lockstep(const tb_fixture *fixture, tb_trial *trials, uint32_t count,
                        tb_census *census) {
  for (uint32_t i = 0; i < count; i++) {
    tb_naive_search *naive = &trials[i].naive;
    tombola_change add = {.kind = TOMBOLA_ADD, .sequence = i, .state = tb_state_of(&naive->start)};
    tb_follow_listing(&add.state, naive->listing);
    tb_assert_ok(tombola_apply(fixture->handle, &add, NULL));
    tb_naive_start(naive, fixture->arena);
  }
  for (int idle = 0; idle < 2;) idle += !take_step(fixture, trials, count, census);
  for (uint32_t i = 0; i < count; i++) {
    const tombola_change drop = {.kind = TOMBOLA_DROP, .sequence = i};
    tb_assert_ok(tombola_apply(fixture->handle, &drop, NULL));
  }
}

static void vary_the_selection(const tb_id_source *source, tombola_settings *settings) {
  tb_random *random = source->random;
  if (tb_one_in(random, 4)) {
    int32_t *widths = TB_NEW(source->arena, int32_t, MOST_WIDTHS);
    for (size_t step = 0; step < MOST_WIDTHS; step++) widths[step] = (int32_t)tb_up_to(random, 48);
    settings->beam_widths = (tombola_tokens){widths, 1 + tb_below(random, MOST_WIDTHS)};
    settings->beam_width = 0;
  }
  if (tb_one_in(random, 5)) settings->beam_margin = TB_PICK(random, double, 0, 0.5, 2, 6);
  if (tb_one_in(random, 4)) {
    settings->beam_prefix_cap = (int32_t)tb_up_to(random, 8);
    settings->beam_prefix_length = TB_PICK(random, int32_t, 1, 1, 2, 3);
  }
  if (tb_one_in(random, 4)) {
    settings->repetition_penalty = TB_PICK(random, double, 1.1, 2, 30, 0.9, 0.1);
    settings->penalty_window = TB_PICK(random, int32_t, -1, -1, 0, 1, 3);
  }
}

static tombola_settings random_settings(const tb_id_source *source, bool has_trie) {
  tb_random *random = source->random;
  tombola_settings settings = tombola_default_settings(), adjusted = settings;
  settings.seed = 0;
  settings.beam_width = (int32_t)tb_up_to(random, 48);
  settings.length_penalty = TB_PICK(random, double, 1, 1, 0, 0.63, 2.1, -0.77);
  settings.early_stopping = tb_below(random, 3);
  settings.beam_softmax = tb_one_in(random, 3);
  if (tb_one_in(random, 3)) settings.temperature = fmax(tb_random_temperature(random), 1e-300);
  if (tb_one_in(random, 3)) tb_random_bans(source, &settings);
  tb_random_adjustments(source, &adjusted);
  settings.logit_bias = adjusted.logit_bias;
  if (tb_one_in(random, has_trie ? 4 : 1)) tb_random_stops(source, &settings);
  vary_the_selection(source, &settings);
  if (tb_one_in(random, 4)) settings.sequence_bias = tb_random_sequence_biases(source);
  if (tb_one_in(random, 8) && !has_trie) settings.forced_tokens = tb_random_tokens(source, 1);
  if (settings.repetition_penalty == 1) settings.penalty_exempt = tb_random_tokens(source, 2);
  settings.bad_words_in_prompt = tb_one_in(random, 2);
  settings.min_tokens %= 3;
  settings.max_tokens = has_trie && !tb_one_in(random, 6) ? -1 : 2 + (int32_t)tb_below(random, 4);
  return settings;
}

static tb_trial random_trial(const tb_fixture *fixture, const tb_search_catalog *whole,
                             uint32_t vocab_size) {
  tb_random *random = fixture->random;
  const tb_id_source source = tb_ids_of_listing(fixture, whole, vocab_size);
  tb_search_catalog *listing =
      tb_one_in(random, 4) ? NULL : TB_NEW(fixture->arena, tb_search_catalog, 1);
  if (listing) *listing = tb_random_exclusions(fixture, whole);
  tb_trial trial = {.naive = {.start = tb_case_of(NULL, vocab_size), .listing = listing}};
  tb_test_case *start = &trial.naive.start;
  start->settings = random_settings(&source, listing);
  start->prompt = tb_random_tokens(&source, tb_below(random, 6));
  if (tb_one_in(random, 6) && (listing ? listing : whole)->count)
    start->output = (tombola_tokens){(listing ? listing : whole)->items->tokens.ids, 1};
  trial.sparse = tb_one_in(random, 6);
  trial.masked = tb_one_in(random, 5);
  trial.shares_a_row = tb_one_in(random, 5);
  trial.poisoned = tb_one_in(random, 6);
  if (trial.sparse && start->settings.beam_softmax == TOMBOLA_SOFTMAX_VOCABULARY)
    start->settings.temperature = 1;
  return trial;
}

void tb_run_random_searches(const tb_fixture *fixture, uint32_t vocab_size, uint32_t count,
                            tb_census *census) {
  const tombola_trie_source source = tb_catalog_within(fixture, vocab_size, 3000);
  tb_put_catalog(fixture->handle, "catalog", &source);
  const tb_search_catalog whole = tb_search_catalog_of(&source, fixture->arena);
  tb_trial *trials = TB_NEW(fixture->arena, tb_trial, count);
  const tb_search_catalog filtered[] = {tb_random_filter(fixture, &whole, "one", true),
                                        tb_random_filter(fixture, &whole, "another", true)};
  for (uint32_t i = 0; i < count; i++) {
    const uint32_t choice = tb_below(fixture->random, 4);
    trials[i] = random_trial(fixture, choice < 2 ? &filtered[choice] : &whole, vocab_size);
  }
  tb_run_in_lockstep(fixture, trials, count, census);
}
