#include "core/sequence/repeats.h"

#include "core/base/memory.h"
#include "core/base/seeds.h"
#include "core/sequence/token_list.h"

enum {
  MOST_HASHED = 8, /* of the tokens before a position */
  /* Under a window, a copy is left out of the chains only if it is this near its original. So only
   * those near the window's start can have lost theirs, and a step reads that stretch directly. */
  NEAR = 512
};

static uint32_t smaller(uint32_t a, uint32_t b) { return a < b ? a : b; }

/* ---- The index ---- */

static uint32_t hashed_count(tb_repeat_limits limits) {
  return smaller(limits.shortest, MOST_HASHED);
}

/* The head of the chain for the tokens before `end`. The capacity is a power of two. */
static uint32_t *head_for(const tb_repeat_index *index, const int32_t *end) {
  uint64_t hash = 0;
  for (const int32_t *token = end - hashed_count(index->limits); token < end; token++)
    hash = (hash + (uint32_t)*token + 1) * 0x9e3779b97f4a7c15U;
  return &index->heads[(hash >> 32) * (index->capacity / 2) >> 32];
}

size_t tb_repeat_index_bytes(const tb_history *history) {
  return (size_t)history->capacity / 2 * 3 * sizeof(uint32_t);
}

void tb_repeat_index_free(tb_repeat_index *index) {
  tb_free(index->heads);
  *index = (tb_repeat_index){0};
}

static bool start_index(tb_repeat_index *index, tb_repeat_limits limits,
                        const tb_history *history) {
  tb_repeat_index_free(index);
  uint32_t *heads = tb_malloc(tb_repeat_index_bytes(history));
  if (!heads) return false;
  memset(heads, 0, history->capacity / 2 * sizeof *heads);
  *index = (tb_repeat_index){.limits = limits,
                             .capacity = history->capacity,
                             .heads = heads,
                             .links = heads + history->capacity / 2};
  return true;
}

static void add_position(tb_repeat_index *index, const int32_t *tokens, uint32_t position) {
  uint32_t *head = head_for(index, tokens + position);
  /* A copy is followed for as long as it lasts. Then the chain's last position is the next guess.
   */
  if (!index->copy_length) index->copy_distance = position - *head;
  const bool is_usable = index->copy_distance <= NEAR || index->limits.window == UINT32_MAX;
  const bool goes_on = is_usable && tokens[position] == tokens[position - index->copy_distance];
  index->copy_length = goes_on ? index->copy_length + 1 : 0;
  if (index->copy_length > index->limits.longest) return;
  index->links[position] = *head;
  *head = position;
}

bool tb_repeat_index_update(tb_repeat_index *index, tb_repeat_limits limits,
                            const tb_history *history) {
  if (!limits.shortest) { /* Every position counts, so chains would not help. */
    tb_repeat_index_free(index);
    return true;
  }
  const bool fits =
      index->capacity == history->capacity && !memcmp(&index->limits, &limits, sizeof limits);
  if (!fits && !start_index(index, limits, history)) return false;
  for (; index->length < history->length; index->length++)
    if (index->length >= hashed_count(limits)) add_position(index, history->tokens, index->length);
  return true;
}

void tb_repeat_index_truncate(tb_repeat_index *index, const tb_history *history, uint32_t length) {
  while (index->length > length) {
    const uint32_t position = --index->length;
    index->copy_length -= index->copy_length > 0;
    if (position < hashed_count(index->limits)) continue;
    uint32_t *head = head_for(index, history->tokens + position);
    if (*head == position) *head = index->links[position];
  }
}

/* ---- The followers found so far ---- */

/* A hash table from followers to lengths. */
typedef struct follower_table {
  tb_pair *slots;
  uint32_t count, capacity; /* a power of two, and at least twice the count */
} follower_table;

#define NO_FOLLOWER UINT32_MAX

/* The token's slot, or the free one where it belongs. Callers choose the tokens, so the table's
 * address is mixed in to keep a fixed list from colliding. */
static tb_pair *slot_for(const follower_table *table, uint32_t token) {
  for (uint64_t place = tb_mix(token + (uintptr_t)table->slots);; place++) {
    tb_pair *slot = &table->slots[place & (table->capacity - 1)];
    if (slot->key == token || slot->key == NO_FOLLOWER) return slot;
  }
}

static bool grow(follower_table *table, tb_arena *arena) {
  const follower_table old = *table;
  table->capacity = old.capacity ? 4 * old.capacity : 16;
  table->slots = TB_ARENA_NEW(arena, tb_pair, table->capacity);
  if (!table->slots) return false;
  memset(table->slots, 0xff, table->capacity * sizeof *table->slots);
  for (uint32_t i = 0; i < old.capacity; i++)
    if (old.slots[i].key != NO_FOLLOWER) *slot_for(table, old.slots[i].key) = old.slots[i];
  return true;
}

/* ---- One position's repeats ---- */

typedef struct finder {
  const int32_t *tokens, *end;
  uint32_t start, length; /* the window's first position, and the history's length */
  uint32_t id_limit;
  tb_repeat_limits limits;
  tb_arena *arena;
  follower_table table;
  int64_t comparisons_left; /* once it is below 0, one pass over the window is cheaper */
} finder;

/* How many tokens before `a` equal those before `b`, given that `known` do. */
static uint32_t common_length(const int32_t *a, const int32_t *b, uint32_t known, uint32_t most) {
  enum { BLOCK = 8 };
  uint32_t length = known;
  while (length + BLOCK <= most &&
         !memcmp(a - length - BLOCK, b - length - BLOCK, BLOCK * sizeof *a))
    length += BLOCK;
  while (length < most && *(a - length - 1) == *(b - length - 1)) length++;
  return length;
}

static bool record(finder *self, tb_pair *slot, uint32_t token, uint32_t length) {
  if (length < self->limits.shortest || token >= self->id_limit) return true;
  if (slot->key == token && slot->value >= length) return true;
  self->table.count += slot->key != token;
  *slot = (tb_pair){token, length};
  return 2 * self->table.count <= self->table.capacity || grow(&self->table, self->arena);
}

/* Measures the repeat that the token at `position` follows, if it may be that token's longest. */
static bool try_position(finder *self, uint32_t position) {
  const int32_t *follower = self->tokens + position;
  const uint32_t most = smaller(self->limits.longest, position - self->start);
  tb_pair *slot = slot_for(&self->table, (uint32_t)*follower);
  const uint32_t needed = slot->key == NO_FOLLOWER ? self->limits.shortest : slot->value + 1;
  if (needed > most || *(follower - needed) != *(self->end - needed) || self->comparisons_left < 0)
    return true;
  const uint32_t length = common_length(follower, self->end, 0, most);
  self->comparisons_left -= length;
  return record(self, slot, (uint32_t)*follower, length);
}

/* Tries the positions from `first` up to `limit` that come after the history's last token. */
static bool try_stretch(finder *self, uint32_t first, uint32_t limit) {
  const int32_t last = self->end[-1];
  for (uint32_t position = first; position < limit; position++) {
    const int32_t *before = self->tokens + position - 1;
    if (*before != last) position += (uint32_t)tb_find_token(before, limit - position, last);
    if (position < limit && !try_position(self, position)) return false;
  }
  return true;
}

static bool try_candidates(finder *self, const tb_repeat_index *index) {
  const uint32_t first = self->start + 1;
  const uint32_t chained = self->start ? first + self->limits.longest + NEAR : first;
  if (index->length <= chained) return try_stretch(self, first, self->length);
  for (uint32_t position = *head_for(index, self->end); position >= chained;
       position = index->links[position])
    if (!try_position(self, position)) return false;
  return try_stretch(self, first, chained) && try_stretch(self, index->length, self->length);
}

/* Measures every position in linear time, by the Z algorithm run backwards: within a repeat that
 * is already measured, a position matches as far as its counterpart at the history's end does. */
static bool try_all(finder *self) {
  const uint32_t count = self->length - self->start;
  const uint32_t longest = smaller(self->limits.longest, count);
  uint32_t usual[1024]; /* enough for a base of 1.1, so that such a step allocates nothing */
  uint32_t *lengths =   /* by distance from the end */
      longest < 1024 ? usual : tb_malloc((longest + 1) * sizeof *lengths);
  bool has_memory = lengths;
  for (uint32_t distance = 1, nearest = 0, furthest = 0; has_memory && distance < count;
       distance++) {
    const int32_t *follower = self->end - distance;
    const uint32_t inside = distance < furthest ? furthest - distance : 0;
    uint32_t length = inside ? smaller(lengths[distance - nearest], inside) : 0;
    if (length == inside) {
      length = common_length(follower, self->end, inside, smaller(longest, count - distance));
      nearest = distance;
      furthest = distance + length;
    }
    if (distance <= longest) lengths[distance] = length;
    const uint32_t token = (uint32_t)*follower;
    has_memory = record(self, slot_for(&self->table, token), token, length);
  }
  if (lengths != usual) tb_free(lengths);
  return has_memory;
}

bool tb_find_repeats(const tb_history *history, tb_repeat_limits limits,
                     const tb_repeat_index *index, uint32_t id_limit, tb_arena *arena,
                     tb_pairs *followers) {
  *followers = (tb_pairs){0};
  const uint32_t count = smaller(history->length, limits.window);
  if (count <= limits.shortest) return true;
  finder self = {.tokens = history->tokens,
                 .end = history->tokens + history->length,
                 .start = history->length - count,
                 .length = history->length,
                 .id_limit = id_limit,
                 .limits = limits,
                 .arena = arena,
                 .comparisons_left = limits.shortest ? 16 * (int64_t)count : -1};
  if (!grow(&self.table, arena) || (limits.shortest && !try_candidates(&self, index)) ||
      (self.comparisons_left < 0 && !try_all(&self)))
    return false;
  tb_pair *slots = self.table.slots;
  size_t found = 0;
  for (uint32_t i = 0; i < self.table.capacity; i++) {
    slots[found] = slots[i];
    found += slots[i].key != NO_FOLLOWER;
  }
  *followers = (tb_pairs){slots, found};
  return true;
}
