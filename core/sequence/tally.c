#include "core/sequence/tally.h"

#include <stdlib.h>

#include "core/base/sort.h"

static tb_reach reach_of(const tb_config *config) {
  const tb_penalties *penalties = &config->rules.penalties;
  const bool repeats = penalties->repetition != 1;
  const bool counts = penalties->frequency != 0 || penalties->presence != 0;
  const bool counts_prompt = counts && config->settings.penalize_prompt;
  /* A window of -1 becomes one that no history fills. */
  const uint32_t window = repeats || counts ? (uint32_t)config->settings.penalty_window : 0;
  return (tb_reach){window, repeats || counts_prompt, counts_prompt};
}

bool tb_tally_suits(const tb_config *config, const tb_config *other) {
  const tb_reach a = reach_of(config), b = reach_of(other);
  const tombola_biases biases = config->settings.logit_bias, others = other->settings.logit_bias;
  return a.window == b.window && a.sees_prompt == b.sees_prompt &&
         a.counts_prompt == b.counts_prompt && biases.count == others.count &&
         (!biases.count ||
          !memcmp(biases.items, others.items, biases.count * sizeof *biases.items));
}

/* The four arrays share one allocation. */
static bool reserve_entries(tb_tally *tally, size_t count) {
  if (count > TOMBOLA_MAX_VOCAB_SIZE) count = TOMBOLA_MAX_VOCAB_SIZE;
  if (count <= tally->capacity) return true;
  size_t capacity = TB_OVERLAY_PADDING;
  while (capacity < count) capacity *= 2;
  tb_overlay *overlay = &tally->overlay;
  int32_t *tokens = calloc(capacity, sizeof *tokens + 3 * sizeof(float));
  if (!tokens) return false;
  float *biases = (float *)(tokens + capacity), *seen = biases + capacity,
        *counted = seen + capacity;
  if (overlay->count) {
    memcpy(tokens, overlay->tokens, overlay->count * sizeof *tokens);
    memcpy(biases, overlay->biases, overlay->count * sizeof *biases);
    memcpy(seen, overlay->seen, overlay->count * sizeof *seen);
    memcpy(counted, overlay->counted, overlay->count * sizeof *counted);
  }
  free(overlay->tokens);
  *overlay = (tb_overlay){overlay->count, tokens, biases, seen, counted};
  tally->capacity = (uint32_t)capacity;
  return true;
}

bool tb_tally_reserve(tb_tally *tally, size_t tokens) {
  const size_t window = tally->reach.window;
  /* A token enters the window before another leaves it. */
  return !window ||
         reserve_entries(tally, tally->overlay.count + (tokens > window ? window + 1 : tokens));
}

static void put_entry(tb_overlay *overlay, size_t index, int32_t token, float bias) {
  overlay->tokens[index] = token;
  overlay->biases[index] = bias;
  overlay->seen[index] = overlay->counted[index] = 0;
}

/* Moves the entries from `from` on, so that they start at `to`. A draw reads every entry anyway. */
static void move_entries(tb_overlay *overlay, size_t to, size_t from) {
  const size_t count = overlay->count - from;
  memmove(overlay->tokens + to, overlay->tokens + from, count * sizeof *overlay->tokens);
  memmove(overlay->biases + to, overlay->biases + from, count * sizeof *overlay->biases);
  memmove(overlay->seen + to, overlay->seen + from, count * sizeof *overlay->seen);
  memmove(overlay->counted + to, overlay->counted + from, count * sizeof *overlay->counted);
  overlay->count = (uint32_t)(to + count);
}

static bool is_counted(tb_reach reach, const tb_history *history, uint32_t place) {
  return place >= history->prompt_length || reach.counts_prompt;
}

/* The token at `place` enters the window (1) or leaves it (-1). The limit on a history's length
 * keeps the counts exact as f32. */
static void count_token(tb_tally *tally, const tb_history *history, uint32_t place, float change) {
  if (place < history->prompt_length && !tally->reach.sees_prompt) return;
  tb_overlay *overlay = &tally->overlay;
  const int32_t token = history->tokens[place];
  const size_t index = tb_lower_bound(overlay->tokens, overlay->count, token);
  if (index == overlay->count || overlay->tokens[index] != token) {
    move_entries(overlay, index + 1, index);
    put_entry(overlay, index, token, 0);
  }
  overlay->seen[index] += change;
  if (is_counted(tally->reach, history, place)) overlay->counted[index] += change;
  if (overlay->seen[index] == 0 && overlay->biases[index] == 0)
    move_entries(overlay, index, index + 1);
}

void tb_tally_add_last(tb_tally *tally, const tb_history *history) {
  const uint32_t last = history->length - 1, window = tally->reach.window;
  if (!window) return;
  count_token(tally, history, last, 1);
  if (last >= window) count_token(tally, history, last - window, -1);
}

void tb_tally_remove_last(tb_tally *tally, const tb_history *history) {
  const uint32_t last = history->length - 1, window = tally->reach.window;
  if (!window) return;
  if (last >= window) count_token(tally, history, last - window, 1);
  count_token(tally, history, last, -1);
}

static uint32_t window_start(tb_reach reach, const tb_history *history) {
  const uint32_t start = history->length > reach.window ? history->length - reach.window : 0;
  return reach.sees_prompt || start > history->prompt_length ? start : history->prompt_length;
}

bool tb_tally_prefers_count(const tb_tally *tally, const tb_history *history, size_t tokens) {
  /* Sorting a token costs about as much as moving this many entries. */
  enum { MOVES_PER_SORTED_TOKEN = 128 };
  const size_t entries = tally->overlay.count + tokens;
  const size_t sorted = entries + history->length - window_start(tally->reach, history);
  return tally->reach.window && tokens * entries > MOVES_PER_SORTED_TOKEN * sorted;
}

/* What a sorted pair stands for; a bias is BIAS plus its index. */
enum { SEEN, COUNTED, BIAS };

static size_t list_pairs(tb_reach reach, tombola_biases biases, const tb_history *history,
                         tb_pair *pairs) {
  size_t count = 0;
  for (uint32_t i = 0; i < biases.count; i++)
    if (biases.items[i].bias != 0 && biases.items[i].bias != -INFINITY) /* which is a ban */
      pairs[count++] = (tb_pair){(uint32_t)biases.items[i].token, BIAS + i};
  for (uint32_t place = window_start(reach, history); place < history->length; place++)
    pairs[count++] = (tb_pair){(uint32_t)history->tokens[place],
                               is_counted(reach, history, place) ? COUNTED : SEEN};
  return count;
}

static bool fill_entries(tb_tally *tally, tombola_biases biases, const tb_pair *pairs,
                         size_t count) {
  size_t distinct = 0;
  for (size_t i = 0; i < count; i++) distinct += !i || pairs[i].key != pairs[i - 1].key;
  if (!reserve_entries(tally, distinct)) return false;
  tb_overlay *overlay = &tally->overlay;
  overlay->count = (uint32_t)distinct;
  for (size_t entry = 0, next = 0; entry < distinct; entry++) {
    const uint32_t token = pairs[next].key;
    /* The sort keeps a token's bias, listed first, in front. */
    const float bias =
        pairs[next].value >= BIAS ? biases.items[pairs[next++].value - BIAS].bias : 0;
    uint32_t seen = 0, counted = 0;
    for (; next < count && pairs[next].key == token; next++, seen++)
      counted += pairs[next].value == COUNTED;
    put_entry(overlay, entry, (int32_t)token, bias);
    overlay->seen[entry] = (float)seen;
    overlay->counted[entry] = (float)counted;
  }
  return true;
}

bool tb_tally_count(tb_tally *tally, const tb_config *config, const tb_history *history,
                    tb_arena *scratch) {
  const tb_reach reach = reach_of(config);
  const tombola_biases biases = config->settings.logit_bias;
  const size_t most = biases.count + history->length - window_start(reach, history);
  tb_arena_reset(scratch);
  tb_pair *pairs = TB_ARENA_NEW(scratch, tb_pair, 2 * most);
  if (!pairs) return false;
  const size_t count = list_pairs(reach, biases, history, pairs);
  tb_sort_pairs(pairs, count);
  if (!fill_entries(tally, biases, pairs, count)) return false;
  tally->reach = reach;
  return true;
}

void tb_tally_free(tb_tally *tally) {
  free(tally->overlay.tokens);
  *tally = (tb_tally){0};
}
