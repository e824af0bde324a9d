#include "core/sequence/tally.h"

#include <stdlib.h>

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
  if (!tb_id_map_reserve(&overlay->entries, capacity)) return false;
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
  *overlay = (tb_overlay){overlay->count, overlay->entries, tokens, biases, seen, counted};
  tally->capacity = (uint32_t)capacity;
  return true;
}

bool tb_tally_reserve(tb_tally *tally, size_t tokens) {
  const size_t window = tally->reach.window;
  /* A token enters the window before another leaves it. */
  return !window ||
         reserve_entries(tally, tally->overlay.count + (tokens > window ? window + 1 : tokens));
}

static void put_entry(tb_overlay *overlay, uint32_t index, int32_t token, float bias, float seen,
                      float counted) {
  tb_id_map_set(&overlay->entries, (uint64_t)token, index);
  overlay->tokens[index] = token;
  overlay->biases[index] = bias;
  overlay->seen[index] = seen;
  overlay->counted[index] = counted;
}

static void remove_entry(tb_overlay *overlay, uint32_t index) {
  const uint32_t last = --overlay->count;
  tb_id_map_remove(&overlay->entries, (uint64_t)overlay->tokens[index]);
  if (index != last)
    put_entry(overlay, index, overlay->tokens[last], overlay->biases[last], overlay->seen[last],
              overlay->counted[last]);
}

/* The token at `place` enters the window (1) or leaves it (-1). The limit on a history's length
 * keeps the counts exact as f32. */
static void count_token(tb_tally *tally, const tb_history *history, uint32_t place, float change) {
  const bool in_prompt = place < history->prompt_length;
  if (in_prompt && !tally->reach.sees_prompt) return;
  const float counted = !in_prompt || tally->reach.counts_prompt ? change : 0;
  tb_overlay *overlay = &tally->overlay;
  const int32_t token = history->tokens[place];
  const uint32_t index = tb_id_map_find(&overlay->entries, (uint64_t)token);
  if (index == TB_ABSENT) {
    put_entry(overlay, overlay->count++, token, 0, change, counted);
    return;
  }
  overlay->seen[index] += change;
  overlay->counted[index] += counted;
  if (overlay->seen[index] == 0 && overlay->biases[index] == 0) remove_entry(overlay, index);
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

/* In time proportional to the entries, however large an earlier history made the map. */
static void empty(tb_overlay *overlay) {
  if (overlay->count > overlay->entries.capacity / 64) {
    tb_id_map_clear(&overlay->entries);
    overlay->count = 0;
  }
  while (overlay->count) remove_entry(overlay, overlay->count - 1);
}

bool tb_tally_start(tb_tally *tally, const tb_config *config, const tb_history *history) {
  tb_overlay *overlay = &tally->overlay;
  empty(overlay);
  tally->reach = reach_of(config);
  const tombola_biases biases = config->settings.logit_bias;
  if (!reserve_entries(tally, biases.count)) return false;
  for (const tombola_bias *bias = biases.items; bias != biases.items + biases.count; bias++)
    if (bias->bias != 0 && bias->bias != -INFINITY) /* which is a ban */
      put_entry(overlay, overlay->count++, bias->token, bias->bias, 0, 0);

  const uint32_t window = tally->reach.window;
  uint32_t place = history->length > window ? history->length - window : 0;
  for (; place < history->length; place++) {
    if (!reserve_entries(tally, overlay->count + 1)) return false;
    count_token(tally, history, place, 1);
  }
  return true;
}

void tb_tally_free(tb_tally *tally) {
  tb_id_map_free(&tally->overlay.entries);
  free(tally->overlay.tokens);
  *tally = (tb_tally){0};
}
