#include "core/sequence/token_counts.h"

#include "core/base/id_order.h"
#include "core/base/memory.h"
#include "core/sequence/overlay.h"
#include "core/sequence/token_list.h"

enum {
  /* Up to this many tokens come or go one by one, which keeps a GPU's copy of the overlay in use.
   */
  MOST_ONE_BY_ONE = 8,
  LOG_ENTRIES = 2 * TB_MOST_RECENT
};

static tb_penalty_window penalty_window_of(const tb_config *config) {
  const tb_penalties *penalties = &config->params.penalties;
  const bool repeats = penalties->repetition != 1;
  const bool counts = penalties->frequency != 0 || penalties->presence != 0;
  const bool counts_prompt = counts && config->settings.penalize_prompt;
  /* A window of -1 becomes one that no history fills. */
  const uint32_t window = repeats || counts ? (uint32_t)config->settings.penalty_window : 0;
  if (!window) return (tb_penalty_window){0};
  return (tb_penalty_window){window,
                             repeats ? config->settings.repetition_in_prompt : counts_prompt,
                             counts_prompt, config->settings.penalty_exempt};
}

static bool reads_prompt(tb_penalty_window penalty_window) {
  return penalty_window.sees_prompt || penalty_window.counts_prompt;
}

/* ---- Memory ---- */

static void move_overlay(tb_overlay *overlay, tb_entry *memory, size_t capacity) {
  tb_overlay moved = tb_overlay_in(memory, capacity);
  tb_overlay_copy(&moved, overlay);
  *overlay = moved;
}

/* The overlay and the log lie in one allocation. */
static bool reserve_entries(tb_token_counts *token_counts, size_t count) {
  if (count <= token_counts->capacity) return true;
  size_t capacity = TB_OVERLAY_PADDING;
  while (capacity < count) capacity *= 2;
  tb_entry *memory = tb_calloc(capacity + LOG_ENTRIES, sizeof *memory);
  if (!memory) return false;
  void *outgrown = token_counts->overlay.tokens;
  move_overlay(&token_counts->overlay, memory, capacity);
  move_overlay(&token_counts->log.changes, memory + capacity, TB_MOST_RECENT);
  move_overlay(&token_counts->log.last_changes, memory + capacity + TB_MOST_RECENT, TB_MOST_RECENT);
  tb_free(outgrown);
  token_counts->capacity = (uint32_t)capacity;
  return true;
}

bool tb_token_counts_reserve(tb_token_counts *token_counts, size_t tokens) {
  const size_t window = token_counts->penalty_window.window;
  /* A token enters the window before another leaves it. */
  return !window || reserve_entries(token_counts, token_counts->overlay.count +
                                                      (tokens > window ? window + 1 : tokens));
}

size_t tb_token_counts_bytes(const tb_token_counts *token_counts) {
  return token_counts->capacity ? ((size_t)token_counts->capacity + LOG_ENTRIES) * sizeof(tb_entry)
                                : 0;
}

void tb_token_counts_free(tb_token_counts *token_counts) {
  tb_free(token_counts->overlay.tokens);
  *token_counts = (tb_token_counts){0};
}

/* `last_version` is 0 unless the log has all that changed in that version. */
static void start_version(tb_token_counts *token_counts, uint64_t last_version) {
  const tb_overlay_log last = token_counts->log;
  token_counts->log = (tb_overlay_log){tb_new_version(), last.last_changes, last_version,
                                       last.changes, token_counts->overlay.count};
  token_counts->log.changes.count = 0;
}

/* ---- One token at a time ---- */

/* The entry of the token at `place` once that enters the window (1) or leaves it (-1); false if the
 * penalties do not see it. The limit on a history's length keeps the counts exact as f32. */
static bool changed_entry(const tb_token_counts *token_counts, const tb_overlay *delta,
                          const tb_history *history, uint32_t place, float change,
                          tb_entry *entry) {
  const tb_penalty_window *looks_at = &token_counts->penalty_window;
  const bool is_output = place >= history->prompt_length;
  if ((!is_output && !reads_prompt(*looks_at)) ||
      tb_is_among(looks_at->exempt, history->tokens[place]))
    return false;
  *entry = (tb_entry){.token = history->tokens[place]};
  tb_overlay_get(&token_counts->overlay, entry);
  if (delta) tb_overlay_get(delta, entry);
  if (is_output || looks_at->sees_prompt) entry->seen += change;
  if (is_output || looks_at->counts_prompt) entry->counted += change;
  return true;
}

static void count_token(tb_token_counts *token_counts, const tb_history *history, uint32_t place,
                        float change) {
  tb_entry entry;
  if (!changed_entry(token_counts, NULL, history, place, change, &entry)) return;
  if (token_counts->log.changes.count == TB_MOST_RECENT)
    start_version(token_counts, token_counts->log.version);
  tb_overlay_set(&token_counts->log.changes, entry);
  if (tb_entry_has_effect(entry))
    tb_overlay_set(&token_counts->overlay, entry);
  else
    tb_overlay_remove(&token_counts->overlay, entry.token);
}

void tb_token_counts_add_last(tb_token_counts *token_counts, const tb_history *history) {
  const uint32_t last = history->length - 1, window = token_counts->penalty_window.window;
  if (!window) return;
  count_token(token_counts, history, last, 1);
  if (last >= window) count_token(token_counts, history, last - window, -1);
}

static void remove_last(tb_token_counts *token_counts, const tb_history *history) {
  const uint32_t last = history->length - 1, window = token_counts->penalty_window.window;
  if (last >= window) count_token(token_counts, history, last - window, 1);
  count_token(token_counts, history, last, -1);
}

bool tb_token_counts_add_draft(const tb_token_counts *token_counts, const tb_history *history,
                               tb_arena *arena, const tb_overlay **delta) {
  const uint32_t last = history->length - 1, window = token_counts->penalty_window.window;
  if (!window) return true;
  tb_overlay *longer = tb_overlay_new((*delta ? (*delta)->count : 0) + 2, arena);
  if (!longer) return false;
  tb_overlay_copy(longer, *delta);
  tb_entry entry;
  if (changed_entry(token_counts, longer, history, last, 1, &entry)) tb_overlay_set(longer, entry);
  if (last >= window && changed_entry(token_counts, longer, history, last - window, -1, &entry))
    tb_overlay_set(longer, entry);
  *delta = longer;
  return true;
}

/* ---- Many at once, as overlays of their own. Those are NULL once memory has run out. ---- */

static uint32_t window_start(tb_penalty_window penalty_window, const tb_history *history,
                             uint32_t length) {
  const uint32_t start = length > penalty_window.window ? length - penalty_window.window : 0;
  return reads_prompt(penalty_window) || start > history->prompt_length ? start
                                                                        : history->prompt_length;
}

/* Counts tokens in the `size` entries that `slots` name, none of which has its token yet. Only
 * `seen` has the first `uncounted`. */
static tb_overlay *count_into(const uint32_t *slots, size_t count, size_t uncounted, uint32_t size,
                              tb_arena *scratch) {
  tb_overlay *counts = slots ? tb_overlay_new(size, scratch) : NULL;
  if (!counts) return NULL;
  float *seen = counts->seen, *counted = counts->counted;
  memset(counts->biases, 0, size * sizeof(float));
  memset(counted, 0, size * sizeof(float));
  for (size_t i = uncounted; i < count; i++) counted[slots[i]] += 1;
  memcpy(seen, counted, size * sizeof(float));
  for (size_t i = 0; i < uncounted; i++) seen[slots[i]] += 1;
  return counts;
}

static tb_overlay *count_by_rank(tombola_tokens tokens, size_t uncounted, tb_arena *scratch) {
  uint32_t distinct = 0;
  const uint32_t *ranks = tb_order_ids(tokens.ids, tokens.count,
                                       tb_largest_id(tokens.ids, tokens.count), scratch, &distinct);
  tb_overlay *counts = count_into(ranks, tokens.count, uncounted, distinct, scratch);
  if (!counts) return NULL;
  for (size_t i = 0; i < tokens.count; i++) counts->tokens[ranks[i]] = tokens.ids[i];
  counts->count = distinct;
  return counts;
}

/* For more tokens than ids: every id has an entry, and then those in use close up. */
static tb_overlay *count_by_id(tombola_tokens tokens, size_t uncounted, uint32_t id_limit,
                               tb_arena *scratch) {
  tb_overlay *counts =
      count_into((const uint32_t *)tokens.ids, tokens.count, uncounted, id_limit, scratch);
  if (!counts) return NULL;
  uint32_t used = 0;
  for (uint32_t id = 0; id < id_limit; id++) {
    const float seen = counts->seen[id];
    counts->tokens[used] = (int32_t)id;
    counts->counted[used] = counts->counted[id];
    counts->seen[used] = seen;
    used += seen > 0;
  }
  counts->count = used;
  return counts;
}

static void drop_exempt(tb_overlay *counts, tombola_tokens exempt) {
  const uint32_t count = counts->count;
  counts->count = 0;
  for (uint32_t i = 0; i < count; i++)
    if (!tb_is_among(exempt, counts->tokens[i]))
      tb_overlay_push(counts,
                      (tb_entry){counts->tokens[i], 0, counts->seen[i], counts->counted[i]});
}

/* Of the history's tokens between two places, in either order. */
static const tb_overlay *counts_of(tb_penalty_window penalty_window, const tb_history *history,
                                   uint32_t from, uint32_t to, tb_arena *scratch) {
  if (from == to) return &tb_no_overlay;
  const uint32_t begin = from < to ? from : to, end = from < to ? to : from;
  const tombola_tokens tokens = {history->tokens + begin, end - begin};
  const uint32_t split = history->prompt_length < end ? history->prompt_length : end;
  const bool differ = penalty_window.sees_prompt != penalty_window.counts_prompt;
  const size_t uncounted = differ && split > begin ? split - begin : 0;
  tb_overlay *counts = tokens.count >= history->id_limit
                           ? count_by_id(tokens, uncounted, history->id_limit, scratch)
                           : count_by_rank(tokens, uncounted, scratch);
  if (!counts) return NULL;
  if (!penalty_window.sees_prompt) { /* Then it is `counted` that has the prompt, if either has. */
    float *with_prompt = counts->seen;
    counts->seen = counts->counted;
    counts->counted = with_prompt;
  }
  if (penalty_window.exempt.count) drop_exempt(counts, penalty_window.exempt);
  return counts;
}

static const tb_overlay *biases_of(const tb_config *config, tb_arena *scratch) {
  const tombola_biases biases = config->settings.logit_bias;
  if (!biases.count) return &tb_no_overlay;
  tb_overlay *overlay = tb_overlay_new(biases.count, scratch);
  for (size_t i = 0; overlay && i < biases.count; i++) {
    const tombola_bias given = biases.items[i];
    if (given.bias != 0 && given.bias != -INFINITY) /* which is a ban */
      tb_overlay_push(overlay, (tb_entry){.token = given.token, .bias = given.bias});
  }
  return overlay;
}

/* Makes room to add one overlay and take another away, so that neither can fail half way. Returns
 * their workspace, or NULL if memory runs out, or has run out for either. */
static uint32_t *prepare_change(tb_token_counts *token_counts, size_t count,
                                const tb_overlay *added, const tb_overlay *removed,
                                tb_arena *scratch) {
  if (!added || !removed || !reserve_entries(token_counts, count + added->count)) return NULL;
  return tb_overlay_workspace(added->count > removed->count ? added->count : removed->count,
                              scratch);
}

/* For a change that the log does not have. */
static void finish_change(tb_token_counts *token_counts, tb_penalty_window penalty_window) {
  token_counts->penalty_window = penalty_window;
  if (penalty_window.window || token_counts->overlay.count) start_version(token_counts, 0);
}

static bool replace_entries(tb_token_counts *token_counts, const tb_overlay *entries,
                            tb_penalty_window penalty_window) {
  if (!entries || !reserve_entries(token_counts, entries->count)) return false;
  tb_overlay_copy(&token_counts->overlay, entries);
  finish_change(token_counts, penalty_window);
  return true;
}

bool tb_token_counts_build(tb_token_counts *token_counts, const tb_config *config,
                           const tb_history *history, tb_arena *scratch) {
  const tb_penalty_window penalty_window = penalty_window_of(config);
  const uint32_t start = window_start(penalty_window, history, history->length);
  tb_arena_reset(scratch);
  const tb_overlay *counts = counts_of(penalty_window, history, start, history->length, scratch);
  const tb_overlay *biases = biases_of(config, scratch);
  if (!counts || !biases) return false;
  if (!counts->count || !biases->count)
    return replace_entries(token_counts, counts->count ? counts : biases, penalty_window);
  uint32_t *workspace =
      prepare_change(token_counts, counts->count, biases, &tb_no_overlay, scratch);
  if (!workspace) return false;
  tb_overlay_copy(&token_counts->overlay, counts);
  tb_overlay_add(&token_counts->overlay, 1, biases, workspace);
  finish_change(token_counts, penalty_window);
  return true;
}

bool tb_token_counts_copy(tb_token_counts *token_counts, const tb_token_counts *source) {
  return replace_entries(token_counts, &source->overlay, source->penalty_window);
}

bool tb_token_counts_has_window_of(const tb_token_counts *token_counts, const tb_config *config) {
  const tb_penalty_window penalty_window = penalty_window_of(config);
  return penalty_window.window == token_counts->penalty_window.window &&
         penalty_window.sees_prompt == token_counts->penalty_window.sees_prompt &&
         penalty_window.counts_prompt == token_counts->penalty_window.counts_prompt &&
         tb_same_tokens(penalty_window.exempt, token_counts->penalty_window.exempt);
}

bool tb_token_counts_update(tb_token_counts *token_counts, const tb_config *old,
                            const tb_config *config, const tb_history *history, tb_arena *scratch) {
  if (!tb_token_counts_has_window_of(token_counts, config))
    return tb_token_counts_build(token_counts, config, history, scratch);
  /* It is the same as before, but its list of exempt tokens has moved. */
  const tb_penalty_window penalty_window = penalty_window_of(config);
  const tombola_biases before = old->settings.logit_bias, after = config->settings.logit_bias;
  if (before.count == after.count &&
      (!after.count || !memcmp(before.items, after.items, after.count * sizeof *after.items))) {
    token_counts->penalty_window = penalty_window;
    return true;
  }
  tb_arena_reset(scratch);
  tb_overlay *overlay = &token_counts->overlay;
  const tb_overlay *added = biases_of(config, scratch), *removed = biases_of(old, scratch);
  uint32_t *workspace = prepare_change(token_counts, overlay->count, added, removed, scratch);
  if (!workspace) return false;
  /* An entry whose bias only changes stays in its place. The last call adds nothing, but removes
   * the entries that only an old bias kept. */
  if (removed->count) memset(overlay->biases, 0, overlay->count * sizeof *overlay->biases);
  tb_overlay_add(overlay, 1, added, workspace);
  tb_overlay_add(overlay, 0, removed, workspace);
  finish_change(token_counts, penalty_window);
  return true;
}

bool tb_token_counts_resize(tb_token_counts *token_counts, const tb_config *config,
                            const tb_history *history, uint32_t length, tb_arena *scratch) {
  const tb_penalty_window penalty_window = token_counts->penalty_window;
  if (!penalty_window.window) return true;
  tb_history now = *history;
  const uint32_t distance = length > now.length ? length - now.length : now.length - length;
  if (distance <= MOST_ONE_BY_ONE) {
    if (!tb_token_counts_reserve(token_counts, distance)) return false;
    for (; now.length > length; now.length--) remove_last(token_counts, &now);
    while (now.length++ < length) tb_token_counts_add_last(token_counts, &now);
    return true;
  }
  const uint32_t start = window_start(penalty_window, history, length);
  now.length = length;
  if (distance >= length - start) return tb_token_counts_build(token_counts, config, &now, scratch);
  tb_arena_reset(scratch);
  const uint32_t old_start = window_start(penalty_window, history, history->length);
  const bool grows = length > history->length;
  const tb_overlay *at_end = counts_of(penalty_window, history, history->length, length, scratch);
  const tb_overlay *at_start = counts_of(penalty_window, history, old_start, start, scratch);
  const tb_overlay *added = grows ? at_end : at_start, *removed = grows ? at_start : at_end;
  tb_overlay *overlay = &token_counts->overlay;
  uint32_t *workspace = prepare_change(token_counts, overlay->count, added, removed, scratch);
  if (!workspace) return false;
  tb_overlay_add(overlay, 1, added, workspace);
  tb_overlay_add(overlay, -1, removed, workspace);
  finish_change(token_counts, penalty_window);
  return true;
}

bool tb_token_counts_add_unseen_draft(const tb_token_counts *token_counts,
                                      const tb_history *history, tb_arena *arena,
                                      const tb_overlay **delta) {
  const uint32_t last = history->length - 1, window = token_counts->penalty_window.window;
  tb_entry leaving;
  if (!window || last < window || history->tokens[last - window] == TB_UNSEEN_TOKEN ||
      !changed_entry(token_counts, *delta, history, last - window, -1, &leaving))
    return true;
  tb_overlay *longer = tb_overlay_new((*delta ? (*delta)->count : 0) + 1, arena);
  if (!longer) return false;
  tb_overlay_copy(longer, *delta);
  tb_overlay_set(longer, leaving);
  *delta = longer;
  return true;
}
