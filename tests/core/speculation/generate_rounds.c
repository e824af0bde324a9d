/* A round's rows are alike, and so are its drafter's, so that drafts are accepted and repeat. */
#include <float.h>
#include <stdio.h>

#include "core/engine/step.h"
#include "tests/core/speculation/rounds.h"
#include "tests/support/generate.h"
#include "tests/support/halves.h"
#include "tests/support/reference.h"

typedef struct maker {
  tb_random *random;
  tb_test_arena *arena;
  tb_round_cases rounds;
  /* The step's arrays. Row i reads logits, masks and draft rows from logits_rows[i] on. */
  tombola_state *states;
  tb_item_list *tries;
  tombola_row_kind *kinds;
  tombola_drafts *drafts;
  uint32_t *logits_rows, *logits_counts;
  int32_t *mask_rows;
} maker;

/* ---- States ---- */

static void choose_rule(tb_random *random, uint32_t vocab_size, tombola_settings *settings) {
  settings->rule = (tombola_rule)tb_below(random, 3);
  if (settings->rule == TOMBOLA_RULE_TOKEN && tb_one_in(random, 5))
    settings->acceptance_threshold = TB_PICK(random, double, 0.01, 0.3, 1);
  settings->draft_unconstrained = tb_one_in(random, 4);
  if (tb_one_in(random, 6)) settings->draft_temperature = tb_random_temperature(random);
  if (!tb_one_in(random, 4)) return;
  tombola_settings own = tombola_default_settings();
  tb_random_truncation(random, vocab_size, &own);
  settings->draft_min_p = own.min_p;
  settings->draft_top_k = own.top_k;
  settings->draft_top_p = own.top_p;
}

static void add_trie(maker *m, uint32_t row, const tb_id_source *source) {
  const tombola_tokens output = m->states[row].output;
  const uint32_t count = tb_up_to(m->random, 200);
  const uint32_t length = (uint32_t)output.count + 1 + tb_below(m->random, 5);
  int32_t *tokens = (int32_t *)tb_random_tokens(source, (size_t)count * length).ids;
  for (size_t item = 0; item < count; item++)
    memcpy(tokens + item * length, output.ids, output.count * sizeof *tokens);
  m->tries[row] = (tb_item_list){tokens, count, length};
  char *name = TB_NEW(m->arena, char, 16);
  (void)snprintf(name, 16, "row%u", row);
  m->states[row].trie = name;
}

static void add_state(maker *m, uint32_t row, const tb_id_source *source,
                      tombola_settings *settings) {
  tb_random *random = m->random;
  m->states[row] = (tombola_state){.settings = settings,
                                   .prompt = tb_random_tokens(source, tb_up_to(random, 40) - 1),
                                   .output = tb_random_tokens(source, tb_up_to(random, 12) - 1),
                                   .sample_index = TB_PICK(random, uint32_t, 0, 0, 1, UINT32_MAX)};
  if (tb_one_in(random, 4)) tb_random_bans(source, settings);
  if (tb_one_in(random, 2)) tb_random_adjustments(source, settings);
  if (tb_one_in(random, 4)) tb_random_stops(source, settings);
  if (tb_one_in(random, 8)) add_trie(m, row, source);
  if (tb_one_in(random, 3)) tb_random_history_rules(source, settings);
  if (tb_one_in(random, 5) && !m->states[row].trie) tb_random_reasoning(source, settings);
  tb_random_truncation(random, source->vocab_size, settings);
  tb_random_report(random, source->vocab_size, settings);
  if (m->rounds.step.sparse_count) tb_avoid_raw_entropy(settings);
  choose_rule(random, source->vocab_size, settings);
}

/* ---- Inputs ---- */

static float *varied(maker *m, const float *logits, double spread) {
  const uint32_t count = m->rounds.step.vocab_size;
  float *values = TB_NEW(m->arena, float, count);
  for (uint32_t token = 0; token < count; token++) {
    const double value = logits[token] + spread * tb_bell(m->random);
    values[token] = isfinite(value) ? (float)fmax(fmin(value, FLT_MAX), -FLT_MAX) : -INFINITY;
  }
  if (tb_one_in(m->random, 60))
    values[tb_below(m->random, count)] = TB_PICK(m->random, float, NAN, INFINITY);
  return values;
}

/* Misaligned, with NaN between the rows, and ending where the last one does. */
static tombola_logits blank_rows(maker *m, uint32_t rows, uint32_t columns) {
  tb_random *random = m->random;
  const tombola_dtype dtype = (tombola_dtype)(tb_below(random, 4) % 3);
  const size_t gap = tb_one_in(random, 2) ? 0 : tb_below(random, 70), skew = tb_below(random, 9);
  const size_t bytes = skew + (rows ? rows * (columns + gap) - gap : 0) * tb_dtype_bytes(dtype);
  char *data = memset(TB_NEW(m->arena, char, bytes), 0xff, bytes);
  return (tombola_logits){data + skew, dtype, rows, gap ? columns + gap : 0, TOMBOLA_HOST};
}

static void put_dense(const tombola_logits *rows, size_t start, uint32_t columns,
                      const float *logits) {
  const size_t width = tb_dtype_bytes(rows->dtype);
  char *to = (char *)rows->data + start * width;
  if (rows->dtype == TOMBOLA_F32) memcpy(to, logits, columns * width);
  for (size_t token = 0; rows->dtype != TOMBOLA_F32 && token < columns; token++) {
    const uint16_t bits = tb_half_bits(rows->dtype, logits[token]);
    memcpy(to + token * width, &bits, width);
  }
}

/* The best tokens and some others, in either order. */
static tombola_sparse_row thinned(maker *m, const float *logits, uint32_t columns) {
  const uint32_t odds = tb_up_to(m->random, columns);
  const bool falls = tb_one_in(m->random, 2);
  int32_t *ids = TB_NEW(m->arena, int32_t, columns);
  float *listed = TB_NEW(m->arena, float, columns), max = -FLT_MAX;
  for (uint32_t token = 0; token < columns; token++)
    if (isfinite(logits[token]) && logits[token] > max) max = logits[token];
  uint32_t count = 0;
  for (uint32_t i = 0; i < columns; i++) {
    const uint32_t token = falls ? columns - 1 - i : i;
    if (logits[token] < max - 1 && !tb_one_in(m->random, odds)) continue;
    ids[count] = (int32_t)token;
    listed[count++] = logits[token];
  }
  return (tombola_sparse_row){ids, listed, count, true, max + 2.0, false};
}

/* Their sum is near 1, or now and then too far from it. */
static tombola_probabilities as_probabilities(maker *m, tombola_sparse_row row) {
  float *values = (float *)row.logits;
  double sum = 0;
  for (uint32_t i = 0; i < row.count; i++)
    sum += values[i] = isfinite(values[i]) ? (float)exp(values[i] - row.log_normalizer) : 0;
  const double total = tb_one_in(m->random, 40) ? 0.9 : TB_PICK(m->random, double, 1, 0.99, 1.015);
  for (uint32_t i = 0; sum > 0 && i < row.count; i++) values[i] = (float)(values[i] * total / sum);
  return (tombola_probabilities){row.ids, values, row.count};
}

static void put_target(maker *m, uint32_t index, const float *logits) {
  const tombola_step *step = &m->rounds.step;
  if (index < step->logits.rows)
    put_dense(&step->logits, index * tb_logits_stride(step), step->vocab_size, logits);
  else
    ((tombola_sparse_row *)step->sparse)[index - step->logits.rows] =
        thinned(m, logits, step->vocab_size);
}

static void put_draft(maker *m, uint32_t index, const float *logits) {
  const tombola_step *step = &m->rounds.step;
  const uint32_t columns = tb_draft_vocab_size(step), dense = step->draft_logits.rows;
  if (index < dense)
    put_dense(&step->draft_logits, index * tb_draft_stride(step), columns, logits);
  else
    ((tombola_probabilities *)step->draft_probabilities)[index - dense] =
        as_probabilities(m, thinned(m, logits, columns));
}

static void add_inputs(maker *m, uint32_t rows) {
  tb_random *random = m->random;
  tombola_step *step = &m->rounds.step;
  if (tb_one_in(random, 3))
    step->draft_vocab_size = step->vocab_size + 1 - tb_up_to(random, step->vocab_size);
  step->sparse_count = tb_one_in(random, 4) ? tb_below(random, rows + 1) : 0;
  step->draft_probability_count = tb_one_in(random, 3) ? tb_below(random, rows + 1) : 0;
  step->logits = blank_rows(m, rows - step->sparse_count, step->vocab_size);
  step->draft_logits =
      blank_rows(m, rows - step->draft_probability_count, tb_draft_vocab_size(step));
  step->sparse = TB_NEW(m->arena, tombola_sparse_row, step->sparse_count);
  step->draft_probabilities =
      TB_NEW(m->arena, tombola_probabilities, step->draft_probability_count);
  const uint32_t words =
      (step->vocab_size + 31) / 32 - (step->vocab_size > 32 && tb_one_in(random, 8));
  uint32_t *masks = TB_NEW(m->arena, uint32_t, (size_t)rows *words);
  for (size_t i = 0; i < (size_t)rows * words; i++) {
    const uint64_t word = tb_random_word(random);
    masks[i] = (uint32_t)(word | word >> 32);
  }
  step->masks = (tombola_masks){(const int32_t *)masks, rows, words, 0, TOMBOLA_HOST};
}

/* ---- Drafts ---- */

/* What a draft row that follows `path` would draw from the row's inputs at `offset`, or -1. */
static int32_t drafted(maker *m, uint32_t row, tombola_tokens path, uint32_t offset) {
  tb_round_cases asked = {m->rounds.step, &m->tries[row]};
  asked.step.states = &m->states[row];
  asked.step.kinds = &(const tombola_row_kind){TOMBOLA_DRAFT};
  asked.step.drafts = &(const tombola_drafts){.tokens = path};
  asked.step.logits_rows = &(const uint32_t){m->logits_rows[row] + offset};
  asked.step.mask_rows =
      &(const int32_t){m->mask_rows[row] < 0 ? -1 : m->mask_rows[row] + (int32_t)offset};
  tb_test_arena scratch = {0};
  const tb_round_answer answer = tb_reference_round(&asked, 0, &scratch);
  const int32_t token = answer.token_count ? answer.slots->token : -1;
  tb_test_arena_free(&scratch);
  return token;
}

/* In a tree, a child may come before its parent, and siblings may be equal. */
static void add_drafts(maker *m, uint32_t row, const tb_id_source *source) {
  tb_random *random = m->random;
  tombola_drafts *drafts = &m->drafts[row];
  const int32_t count = (int32_t)drafts->tokens.count;
  const bool verifies = m->kinds[row] == TOMBOLA_VERIFY;
  drafts->has_q = verifies && m->states[row].settings->rule != TOMBOLA_RULE_MATCH;
  drafts->first_q_row = m->logits_rows[row];
  const bool branches = verifies && !drafts->has_q && tb_one_in(random, 2);
  const bool backwards = branches && tb_one_in(random, 2);
  int32_t *tokens = TB_NEW(m->arena, int32_t, (size_t)count);
  int32_t *parents = TB_NEW(m->arena, int32_t, (size_t)count);
  tombola_tokens *paths = TB_NEW(m->arena, tombola_tokens, (size_t)count + 1); /* by logits row */
  for (int32_t i = 0; i < count; i++) {
    const int32_t earlier = i - (branches ? (int32_t)tb_up_to(random, (uint32_t)i + 1) : 1);
    const int32_t own = backwards ? count - 1 - i : i;
    const int32_t parent = parents[own] = backwards && earlier >= 0 ? count - 1 - earlier : earlier;
    tokens[own] = drafted(m, row, paths[parent + 1], (uint32_t)(parent + 1));
    if (tokens[own] < 0 || tb_one_in(random, branches ? 3 : 40))
      tokens[own] = tb_random_tokens(source, 1).ids[0];
    paths[own + 1] = tb_joined(paths[parent + 1], (tombola_tokens){tokens + own, 1}, m->arena);
  }
  drafts->tokens.ids = tokens;
  drafts->parents = branches ? parents : NULL;
  const bool lacks_last = count && !branches && tb_one_in(random, 6);
  m->logits_counts[row] = verifies ? (uint32_t)count + !lacks_last : 1;
}

static void fill_row(maker *m, uint32_t row) {
  tb_random *random = m->random;
  const uint32_t vocab_size = m->rounds.step.vocab_size, first = m->logits_rows[row];
  tb_test_case *test_case = TB_NEW(m->arena, tb_test_case, 1);
  *test_case = tb_case_of(NULL, vocab_size);
  test_case->settings.seed = tb_random_word(random) >> 1;
  test_case->settings.temperature = tb_random_temperature(random);
  const float *base = tb_one_in(random, 2) ? tb_random_logits(random, test_case, m->arena)
                                           : tb_model_logits(random, vocab_size, m->arena);
  const tb_id_source source = {random, m->arena, vocab_size,
                               tb_favourites_of(base, vocab_size, m->arena)};
  add_state(m, row, &source, &test_case->settings);
  const double drift = TB_PICK(random, double, 0, 0.3, 2);
  const double error = TB_PICK(random, double, 0, 1e-6, 0.3, 0.3, 1, 1, 4);
  for (uint32_t i = 0; i <= m->drafts[row].tokens.count; i++) {
    const float *logits = varied(m, base, drift);
    put_target(m, first + i, logits);
    put_draft(m, first + i, varied(m, logits, error));
  }
  m->mask_rows[row] = tb_one_in(random, 5) ? (int32_t)first : -1;
  add_drafts(m, row, &source);
}

static uint32_t draft_count(tb_random *random, uint32_t vocab_size) {
  if (vocab_size < 40 && tb_one_in(random, 100))
    return TB_PICK(random, uint32_t, 40, TOMBOLA_MAX_DRAFTS);
  return tb_below(random, 7);
}

tb_round_cases tb_random_rounds(tb_random *random, uint32_t vocab_size, uint32_t row_count,
                                tb_test_arena *arena) {
  maker m = {.random = random, .arena = arena};
  m.rounds.tries = m.tries = TB_NEW(arena, tb_item_list, row_count);
  tombola_step *step = &m.rounds.step;
  *step = (tombola_step){.size = sizeof *step,
                         .vocab_size = vocab_size,
                         .row_count = row_count,
                         .state_count = row_count};
  step->states = m.states = TB_NEW(arena, tombola_state, row_count);
  step->kinds = m.kinds = TB_NEW(arena, tombola_row_kind, row_count);
  step->drafts = m.drafts = TB_NEW(arena, tombola_drafts, row_count);
  step->logits_rows = m.logits_rows = TB_NEW(arena, uint32_t, row_count);
  step->logits_counts = m.logits_counts = TB_NEW(arena, uint32_t, row_count);
  step->mask_rows = m.mask_rows = TB_NEW(arena, int32_t, row_count);
  uint32_t rows = 0;
  for (uint32_t row = 0; row < row_count; row++) {
    m.kinds[row] = tb_one_in(random, 4) ? TB_PICK(random, tombola_row_kind, TOMBOLA_DRAW,
                                                  TOMBOLA_DRAFT, TOMBOLA_DRAFT)
                                        : TOMBOLA_VERIFY;
    m.drafts[row].tokens.count = m.kinds[row] == TOMBOLA_DRAW ? 0 : draft_count(random, vocab_size);
    m.logits_rows[row] = rows;
    rows += (uint32_t)m.drafts[row].tokens.count + 1;
  }
  add_inputs(&m, rows);
  for (uint32_t row = 0; row < row_count; row++) fill_row(&m, row);
  return m.rounds;
}
