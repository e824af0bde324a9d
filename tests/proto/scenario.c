#include "tests/proto/scenario.h"

#include <math.h>
#include <string.h>

#include "core/engine/step.h"
#include "tests/support/random.h"

enum { SEQUENCE_IDS = 12, MOST_ROWS = 8, MOST_CHANGES = 6, MOST_DRAFTS = 4 };

typedef struct maker {
  tb_random random;
  uint32_t vocab_size;
  tb_arena *arena;
} maker;

static uint64_t word(maker *m) { return tb_random_word(&m->random); }
static uint32_t below(maker *m, uint32_t bound) { return tb_below(&m->random, bound); }
static bool one_in(maker *m, uint32_t odds) { return tb_one_in(&m->random, odds); }
static float some_logit(maker *m) { return (float)below(m, 4096) / 256 - 8; }

/* Ids that need all 64 bits, and 0. */
static uint64_t some_sequence(uint32_t index) { return index % SEQUENCE_IDS * 0x9e3779b97f4a7c15U; }

static tombola_tokens some_tokens(maker *m, uint32_t count) {
  int32_t *ids = TB_ARENA_NEW(m->arena, int32_t, count);
  for (uint32_t i = 0; i < count; i++)
    ids[i] = one_in(m, 300) ? -1 : (int32_t)below(m, m->vocab_size);
  return (tombola_tokens){ids, count};
}

static tombola_phrases some_phrases(maker *m) {
  tombola_tokens *items = TB_ARENA_NEW(m->arena, tombola_tokens, 2);
  items[0] = some_tokens(m, 1);
  items[1] = some_tokens(m, 2);
  return (tombola_phrases){items, 2};
}

static void add_lists(maker *m, tombola_settings *settings) {
  tombola_range *range = TB_ARENA_NEW(m->arena, tombola_range, 1);
  *range = (tombola_range){0, (int32_t)m->vocab_size / 2};
  tombola_bias *bias = TB_ARENA_NEW(m->arena, tombola_bias, 1);
  *bias = (tombola_bias){(int32_t)below(m, m->vocab_size), 9.5F};
  if (one_in(m, 4)) settings->banned_tokens = some_tokens(m, 3);
  if (one_in(m, 4)) settings->banned_ranges = (tombola_ranges){range, 1};
  if (one_in(m, 6)) settings->allowed_tokens = some_tokens(m, below(m, 5));
  if (one_in(m, 4)) settings->bad_words = some_phrases(m);
  if (one_in(m, 4)) settings->logit_bias = (tombola_biases){bias, 1};
  if (one_in(m, 4)) settings->stop_tokens = some_tokens(m, 3);
  if (one_in(m, 4)) settings->stop_sequences = some_phrases(m);
}

static void add_rule(maker *m, tombola_settings *settings) {
  settings->rule = (tombola_rule)below(m, TOMBOLA_RULE_BLOCK + 1);
  if (settings->rule == TOMBOLA_RULE_TOKEN && one_in(m, 3)) settings->acceptance_threshold = 0.1;
  if (one_in(m, 2)) settings->draft_temperature = 4;
  if (one_in(m, 2)) settings->draft_min_p = 0;
  if (one_in(m, 2)) settings->draft_top_k = 0;
  if (one_in(m, 2)) settings->draft_top_p = 1;
  settings->draft_unconstrained = one_in(m, 2);
}

static const tombola_settings *some_settings(maker *m) {
  tombola_settings *settings = TB_ARENA_NEW(m->arena, tombola_settings, 1);
  *settings = tombola_default_settings();
  add_lists(m, settings);
  add_rule(m, settings);
  settings->seed = one_in(m, 8) ? UINT64_MAX * below(m, 2) : word(m);
  settings->seed_is_literal = settings->seed == UINT64_MAX;
  if (one_in(m, 4)) settings->no_repeat_ngram = 2;
  if (one_in(m, 3)) settings->repetition_penalty = 1.3;
  if (one_in(m, 3)) settings->frequency_penalty = 0.7;
  if (one_in(m, 3)) settings->presence_penalty = -1.1;
  if (one_in(m, 3)) settings->penalize_prompt = true;
  if (one_in(m, 3)) settings->penalty_window = (int32_t)below(m, 4);
  if (one_in(m, 2)) settings->temperature = one_in(m, 20) ? NAN : below(m, 4) * 0.4;
  if (one_in(m, 3)) settings->min_p = 0.05;
  if (one_in(m, 3)) settings->top_k = (int32_t)below(m, 9) - 1;
  if (one_in(m, 3)) settings->top_p = below(m, 4) * 0.3;
  if (one_in(m, 2)) settings->logprobs = (int32_t)below(m, 7);
  if (one_in(m, 2)) settings->logprobs_mode = (tombola_logprobs_mode)(1 + below(m, 3));
  settings->entropy = one_in(m, 5);
  if (one_in(m, 4)) settings->kept_tokens = (int32_t)below(m, 7);
  if (one_in(m, 4)) settings->min_tokens = 2;
  if (one_in(m, 4)) settings->max_tokens = (int32_t)below(m, 6);
  return settings;
}

static tombola_state some_state(maker *m) {
  tombola_state state = {.settings = some_settings(m)};
  state.prompt = some_tokens(m, below(m, 6));
  state.output = some_tokens(m, below(m, 3));
  state.sample_index = below(m, 3);
  return state;
}

/* What a change of this kind reads of a state. With any more, it is refused. */
static tombola_state part_for(tombola_change_kind kind, tombola_state state) {
  if (kind == TOMBOLA_UPDATE) return (tombola_state){.settings = state.settings};
  if (kind == TOMBOLA_APPEND) return (tombola_state){.output = state.output};
  if (kind == TOMBOLA_FORK) return (tombola_state){.sample_index = state.sample_index};
  return kind == TOMBOLA_TRUNCATE ? (tombola_state){0} : state;
}

static void add_changes(maker *m, tombola_step *step) {
  step->change_count = below(m, MOST_CHANGES);
  tombola_change *changes = TB_ARENA_NEW(m->arena, tombola_change, step->change_count);
  for (uint32_t i = 0; i < step->change_count; i++) {
    changes[i].kind = one_in(m, 3) ? TOMBOLA_ADD : (tombola_change_kind)below(m, TOMBOLA_DROP + 2);
    changes[i].sequence = some_sequence(below(m, SEQUENCE_IDS));
    changes[i].state = some_state(m);
    changes[i].source = some_sequence(below(m, SEQUENCE_IDS));
    changes[i].position = below(m, 3);
    if (changes[i].kind != TOMBOLA_ADD && one_in(m, 3)) changes[i].state.settings = NULL;
    if (changes[i].position || i) changes[i].state = part_for(changes[i].kind, changes[i].state);
    if (changes[i].kind != TOMBOLA_FORK) changes[i].source = 0;
    if (changes[i].kind != TOMBOLA_TRUNCATE) changes[i].position = 0;
  }
  step->changes = changes;
}

/* Misaligned, with NaN for padding, and ending where the last row does. */
static tombola_logits some_dense_rows(maker *m, uint32_t rows, uint32_t columns) {
  tombola_logits logits = {.dtype = (tombola_dtype)below(m, 3), .rows = rows};
  if (!rows) return logits;
  if (one_in(m, 2)) logits.stride = columns + below(m, 9);
  const size_t width = tb_dtype_bytes(logits.dtype),
               stride = logits.stride ? logits.stride : columns;
  const size_t bytes = ((rows - 1) * stride + columns) * width;
  char *data = (char *)memset(tb_arena_take(m->arena, bytes + 1, 1), 0xff, bytes + 1) + 1;
  for (uint32_t row = 0; row < rows; row++) {
    const uint32_t skipped = one_in(m, 12) ? below(m, columns) : UINT32_MAX;
    for (uint32_t column = 0; column < columns; column++) {
      /* The top half of such a float is finite as bf16 and as f16. */
      const float value = some_logit(m);
      if (column != skipped)
        memcpy(data + (row * stride + column) * width, (const char *)(&value + 1) - width, width);
    }
  }
  logits.data = data;
  return logits;
}

static void add_sparse_rows(maker *m, tombola_step *step, uint32_t count) {
  tombola_sparse_row *rows = TB_ARENA_NEW(m->arena, tombola_sparse_row, count);
  for (uint32_t i = 0; i < count; i++) {
    const tombola_tokens ids = some_tokens(m, below(m, 7));
    float *logits = TB_ARENA_NEW(m->arena, float, ids.count);
    for (size_t j = 0; j < ids.count; j++) logits[j] = some_logit(m);
    rows[i] = (tombola_sparse_row){ids.ids, logits, (uint32_t)ids.count, !one_in(m, 4), 0, false};
    rows[i].log_normalizer = 10.25 * below(m, 2);
  }
  step->sparse = rows;
  step->sparse_count = count;
}

static void add_masks(maker *m, tombola_step *step) {
  step->masks.rows = step->row_count;
  step->masks.words = (m->vocab_size + 31) / 32 - one_in(m, 4);
  step->masks.stride = one_in(m, 2) ? step->masks.words + 3 : 0;
  const size_t count = (step->masks.rows - 1) * tb_mask_stride(step) + step->masks.words;
  int32_t *words = TB_ARENA_NEW(m->arena, int32_t, count);
  for (size_t i = 0; i < count; i++) words[i] = (int32_t)word(m);
  step->masks.data = words;
  int32_t *rows = TB_ARENA_NEW(m->arena, int32_t, step->row_count);
  for (uint32_t i = 0; i < step->row_count; i++)
    rows[i] = (int32_t)below(m, step->masks.rows + 2) - 1;
  if (one_in(m, 2)) step->mask_rows = rows;
}

static void add_row_arrays(maker *m, tombola_step *step) {
  const uint32_t count = step->row_count;
  tombola_row_kind *kinds = TB_ARENA_NEW(m->arena, tombola_row_kind, count);
  uint32_t *logits_rows = TB_ARENA_NEW(m->arena, uint32_t, count);
  int64_t *positions = TB_ARENA_NEW(m->arena, int64_t, count);
  tombola_tokens *score_tokens = TB_ARENA_NEW(m->arena, tombola_tokens, count);
  for (uint32_t i = 0; i < count; i++) {
    kinds[i] = (tombola_row_kind)(one_in(m, 25) ? TOMBOLA_BEAM + below(m, 3)
                                                : below(m, TOMBOLA_SCORE_ALL + 1));
    if (one_in(m, 8)) kinds[i] = TOMBOLA_SCORE_CONTINUATION;
    logits_rows[i] = below(m, count + one_in(m, 5));
    positions[i] = one_in(m, 3) ? (int64_t)below(m, 3) : -1;
    /* A row that is no score row has garbage there. */
    const bool scores = kinds[i] == TOMBOLA_SCORE || kinds[i] == TOMBOLA_SCORE_CONTINUATION;
    score_tokens[i] = scores ? some_tokens(m, below(m, 4)) : (tombola_tokens){NULL, 99};
  }
  if (one_in(m, 2)) step->kinds = kinds;
  if (one_in(m, 2)) step->logits_rows = logits_rows;
  if (one_in(m, 3)) step->positions = positions;
  if (!one_in(m, 4) && step->kinds) step->score_tokens = score_tokens;
}

static void add_draft_rows(maker *m, tombola_step *step) {
  if (one_in(m, 3)) step->draft_vocab_size = m->vocab_size - m->vocab_size / 8;
  step->draft_logits = some_dense_rows(m, below(m, 2 * MOST_DRAFTS), tb_draft_vocab_size(step));
  const uint32_t count = step->draft_probability_count = below(m, MOST_DRAFTS + 1);
  tombola_probabilities *lists = TB_ARENA_NEW(m->arena, tombola_probabilities, count);
  static const float probabilities[] = {0.75F, 0.25F, 0.5F};
  for (uint32_t i = 0; i < count; i++) {
    const tombola_tokens ids = some_tokens(m, one_in(m, 8) ? below(m, 4) : 2);
    lists[i] = (tombola_probabilities){ids.ids, probabilities, (uint32_t)ids.count};
  }
  step->draft_probabilities = lists;
}

static tombola_drafts some_drafts(maker *m, const tombola_step *step) {
  const uint32_t most = step->row_count < MOST_DRAFTS ? step->row_count : MOST_DRAFTS;
  tombola_drafts drafts = {some_tokens(m, below(m, most + 1)), NULL, !one_in(m, 3), below(m, 2)};
  if (!drafts.tokens.count || !one_in(m, drafts.has_q ? 20 : 2)) return drafts;
  int32_t *parents = TB_ARENA_NEW(m->arena, int32_t, drafts.tokens.count);
  for (uint32_t i = 0; i < drafts.tokens.count; i++)
    parents[i] = (int32_t)below(m, i + 1 + one_in(m, 10)) - 1;
  drafts.parents = parents;
  return drafts;
}

/* Turns most rows into draft and verify rows, which share the step's first logits rows. */
static void add_rounds(maker *m, tombola_step *step) {
  const uint32_t count = step->row_count;
  tombola_row_kind *kinds = TB_ARENA_NEW(m->arena, tombola_row_kind, count);
  tombola_drafts *drafts = TB_ARENA_NEW(m->arena, tombola_drafts, count);
  uint32_t *logits_rows = TB_ARENA_NEW(m->arena, uint32_t, count);
  uint32_t *logits_counts = TB_ARENA_NEW(m->arena, uint32_t, count);
  for (uint32_t i = 0; i < count; i++) {
    kinds[i] = TB_PICK(&m->random, tombola_row_kind, TOMBOLA_DRAW, TOMBOLA_DRAFT, TOMBOLA_VERIFY,
                       TOMBOLA_VERIFY);
    /* A row that takes no drafts has garbage there. */
    drafts[i] = kinds[i] ? some_drafts(m, step) : (tombola_drafts){.tokens = {NULL, 99}};
    logits_rows[i] = below(m, 2);
    logits_counts[i] =
        kinds[i] == TOMBOLA_VERIFY ? (uint32_t)drafts[i].tokens.count + !one_in(m, 4) : 1;
  }
  add_draft_rows(m, step);
  step->kinds = kinds;
  step->drafts = one_in(m, 20) ? NULL : drafts;
  step->logits_rows = one_in(m, 5) ? NULL : logits_rows;
  if (one_in(m, 2)) step->logits_counts = logits_counts;
}

static void add_owners(maker *m, tombola_step *step) {
  uint64_t *numbers = TB_ARENA_NEW(m->arena, uint64_t, step->row_count);
  const uint32_t first = below(m, SEQUENCE_IDS);
  for (uint32_t i = 0; i < step->row_count; i++)
    numbers[i] = some_sequence(first + i + one_in(m, 20));
  if (!one_in(m, 3)) {
    step->sequences = numbers;
    return;
  }
  step->state_count = one_in(m, 2) ? step->row_count : below(m, 2);
  tombola_state *states = TB_ARENA_NEW(m->arena, tombola_state, step->state_count);
  for (uint32_t i = 0; i < step->state_count; i++) states[i] = some_state(m);
  if (step->state_count) step->states = states;
  if (!step->state_count || one_in(m, 3)) step->seeds = numbers;
}

tombola_step tb_scenario_step(uint64_t seed, uint32_t vocab_size, tb_arena *arena) {
  maker m = {{tb_mix(seed)}, vocab_size, arena};
  tombola_step step = {.size = sizeof step, .vocab_size = vocab_size};
  add_changes(&m, &step);
  step.row_count = below(&m, MOST_ROWS + 1);
  if (!step.row_count) return step;
  const uint32_t sparse = one_in(&m, 3) ? below(&m, step.row_count + 1) : 0;
  step.logits = some_dense_rows(&m, step.row_count - sparse, vocab_size);
  add_sparse_rows(&m, &step, sparse);
  if (one_in(&m, 3)) add_masks(&m, &step);
  add_row_arrays(&m, &step);
  if (one_in(&m, 3)) add_rounds(&m, &step);
  add_owners(&m, &step);
  return step;
}
