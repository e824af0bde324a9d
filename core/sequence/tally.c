#include "core/sequence/tally.h"

#include "core/base/memory.h"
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

/* A copy that a GPU keeps serves until this many of its tokens have changed. */
enum { MOST_RECENT = 32, ENTRY_BYTES = sizeof(int32_t) + 3 * sizeof(float) };

static tb_overlay overlay_in(void *memory, size_t capacity) {
  float *numbers = (float *)((int32_t *)memory + capacity);
  return (tb_overlay){0, memory, numbers, numbers + capacity, numbers + 2 * capacity};
}

/* The two may overlap. */
static void copy_entries(tb_overlay *to, size_t place, const tb_overlay *from, size_t first) {
  const size_t count = from->count - first;
  if (count) {
    memmove(to->tokens + place, from->tokens + first, count * sizeof *to->tokens);
    memmove(to->biases + place, from->biases + first, count * sizeof *to->biases);
    memmove(to->seen + place, from->seen + first, count * sizeof *to->seen);
    memmove(to->counted + place, from->counted + first, count * sizeof *to->counted);
  }
  to->count = (uint32_t)(place + count);
}

/* Both overlays lie in one allocation. */
static bool reserve_entries(tb_tally *tally, size_t count) {
  if (count > TOMBOLA_MAX_VOCAB_SIZE) count = TOMBOLA_MAX_VOCAB_SIZE;
  if (count <= tally->capacity) return true;
  size_t capacity = TB_OVERLAY_PADDING;
  while (capacity < count) capacity *= 2;
  char *memory = tb_calloc(capacity + MOST_RECENT, ENTRY_BYTES);
  if (!memory) return false;
  tb_overlay overlay = overlay_in(memory, capacity);
  tb_overlay recent = overlay_in(memory + capacity * ENTRY_BYTES, MOST_RECENT);
  copy_entries(&overlay, 0, &tally->overlay, 0);
  copy_entries(&recent, 0, &tally->recent, 0);
  tb_free(tally->overlay.tokens);
  tally->overlay = overlay;
  tally->recent = recent;
  tally->capacity = (uint32_t)capacity;
  return true;
}

bool tb_tally_reserve(tb_tally *tally, size_t tokens) {
  const size_t window = tally->reach.window;
  /* A token enters the window before another leaves it. */
  return !window ||
         reserve_entries(tally, tally->overlay.count + (tokens > window ? window + 1 : tokens));
}

typedef struct entry {
  int32_t token;
  float bias, seen, counted;
} entry;

static void put_entry(tb_overlay *overlay, size_t index, entry value) {
  overlay->tokens[index] = value.token;
  overlay->biases[index] = value.bias;
  overlay->seen[index] = value.seen;
  overlay->counted[index] = value.counted;
}

/* Finds where a token belongs, and whether it is there. */
static bool find_entry(const tb_overlay *overlay, int32_t token, size_t *index) {
  *index = tb_lower_bound(overlay->tokens, overlay->count, token);
  return *index < overlay->count && overlay->tokens[*index] == token;
}

/* Leaves *value alone if the overlay lacks its token. */
static void get_entry(const tb_overlay *overlay, entry *value) {
  size_t index;
  if (find_entry(overlay, value->token, &index))
    *value = (entry){value->token, overlay->biases[index], overlay->seen[index],
                     overlay->counted[index]};
}

/* Inserting moves the later entries along; a draw reads every entry anyway. */
static size_t set_entry(tb_overlay *overlay, entry value) {
  size_t index;
  if (!find_entry(overlay, value.token, &index)) copy_entries(overlay, index + 1, overlay, index);
  put_entry(overlay, index, value);
  return index;
}

static bool is_counted(tb_reach reach, const tb_history *history, uint32_t place) {
  return place >= history->prompt_length || reach.counts_prompt;
}

/* The entry of the token at `place` once that enters the window (1) or leaves it (-1); false if the
 * penalties do not see it. The limit on a history's length keeps the counts exact as f32. */
static bool changed_entry(const tb_tally *tally, const tb_overlay *delta, const tb_history *history,
                          uint32_t place, float change, entry *value) {
  if (place < history->prompt_length && !tally->reach.sees_prompt) return false;
  *value = (entry){.token = history->tokens[place]};
  get_entry(&tally->overlay, value);
  if (delta) get_entry(delta, value);
  value->seen += change;
  if (is_counted(tally->reach, history, place)) value->counted += change;
  return true;
}

static void start_version(tb_tally *tally) {
  tally->version = tb_new_version();
  tally->recent.count = 0;
}

static void count_token(tb_tally *tally, const tb_history *history, uint32_t place, float change) {
  entry value;
  if (!changed_entry(tally, NULL, history, place, change, &value)) return;
  const size_t index = set_entry(&tally->overlay, value);
  if (value.seen == 0 && value.bias == 0)
    copy_entries(&tally->overlay, index, &tally->overlay, index + 1);
  if (tally->recent.count < MOST_RECENT)
    set_entry(&tally->recent, value);
  else
    start_version(tally);
}

/* A copy of `from` (or NULL), with room for `more` entries. NULL if memory runs out. */
static tb_overlay *copy_overlay(const tb_overlay *from, size_t more, tb_arena *arena) {
  const size_t capacity = (from ? from->count : 0) + more + TB_OVERLAY_PADDING;
  tb_overlay *copy = TB_ARENA_NEW(arena, tb_overlay, 1);
  void *memory = tb_arena_take(arena, capacity, ENTRY_BYTES);
  if (!copy || !memory) return NULL;
  *copy = overlay_in(memory, capacity);
  if (from) copy_entries(copy, 0, from, 0);
  return copy;
}

bool tb_overlay_clip(const tb_overlay **overlay, uint32_t limit, tb_arena *arena) {
  if (!*overlay) return true;
  tb_overlay part = **overlay;
  part.count = (uint32_t)tb_lower_bound(part.tokens, part.count, (int32_t)limit);
  if (part.count == (*overlay)->count) return true;
  *overlay = copy_overlay(&part, 0, arena);
  return *overlay;
}

bool tb_tally_add_draft(const tb_tally *tally, const tb_history *history, tb_arena *arena,
                        const tb_overlay **delta) {
  const uint32_t last = history->length - 1, window = tally->reach.window;
  if (!window) return true;
  tb_overlay *longer = copy_overlay(*delta, 2, arena);
  if (!longer) return false;
  entry value;
  if (changed_entry(tally, longer, history, last, 1, &value)) set_entry(longer, value);
  if (last >= window && changed_entry(tally, longer, history, last - window, -1, &value))
    set_entry(longer, value);
  *delta = longer;
  return true;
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
  for (size_t index = 0, next = 0; index < distinct; index++) {
    const uint32_t token = pairs[next].key;
    /* The sort keeps a token's bias, listed first, in front. */
    const float bias =
        pairs[next].value >= BIAS ? biases.items[pairs[next++].value - BIAS].bias : 0;
    uint32_t seen = 0, counted = 0;
    for (; next < count && pairs[next].key == token; next++, seen++)
      counted += pairs[next].value == COUNTED;
    put_entry(overlay, index, (entry){(int32_t)token, bias, (float)seen, (float)counted});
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
  if (reach.window || count) start_version(tally);
  return true;
}

size_t tb_tally_bytes(const tb_tally *tally) {
  return tally->capacity ? ((size_t)tally->capacity + MOST_RECENT) * ENTRY_BYTES : 0;
}

void tb_tally_free(tb_tally *tally) {
  tb_free(tally->overlay.tokens);
  *tally = (tb_tally){0};
}
