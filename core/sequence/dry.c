#include "core/sequence/dry.h"

#include <float.h>
#include <string.h>

#include "core/base/seeds.h"

/* ---- The penalty ---- */

/* By repeated squaring, since the C library's pow differs between systems. */
float tb_dry_penalty(const tb_dry *dry, uint32_t length) {
  double power = 1, square = dry->base;
  for (uint32_t rest = length - dry->limits.shortest; rest; rest /= 2) {
    if (rest % 2) power *= square;
    square *= square;
  }
  const double penalty = dry->multiplier * power;
  return penalty < FLT_MAX ? (float)penalty : FLT_MAX;
}

/* The length from which the penalty stays the same, or one that no history has. */
static uint32_t saturating_length(const tb_dry *dry) {
  uint32_t low = dry->limits.shortest, high = dry->base == 1 ? low : TOMBOLA_MAX_HISTORY;
  while (low < high) {
    const uint32_t middle = low + (high - low) / 2;
    if (tb_dry_penalty(dry, middle) == FLT_MAX)
      high = middle;
    else
      low = middle + 1;
  }
  return low;
}

void tb_dry_set_scalars(tb_dry *dry, const tombola_settings *settings) {
  dry->multiplier = settings->dry_window ? (float)settings->dry_multiplier : 0;
  if (!tb_dry_is_on(dry)) return;
  dry->base = (float)settings->dry_base;
  dry->limits.window = (uint32_t)settings->dry_window; /* -1 becomes UINT32_MAX */
  dry->limits.shortest = (uint32_t)settings->dry_allowed_length;
  dry->limits.longest = saturating_length(dry);
}

/* ---- Breakers ---- */

/* A hash takes in a phrase from its last token back. Callers choose the phrases, so it starts from
 * an address, which keeps a fixed list from colliding. */
static uint64_t empty_hash(const tb_dry *dry) { return (uintptr_t)dry->breaker_hashes.items; }
static uint64_t hash_with(uint64_t hash, int32_t token) { return tb_mix(hash + (uint32_t)token); }

bool tb_dry_set_breakers(tb_dry *dry, tombola_phrases breakers, tb_arena *arena) {
  dry->breakers = breakers;
  dry->longest_breaker = 0;
  if (!breakers.count) return true;
  tb_pair *pairs = TB_ARENA_NEW(arena, tb_pair, 2 * breakers.count);
  if (!pairs) return false;
  dry->breaker_hashes = (tb_pairs){pairs, breakers.count};
  for (uint32_t i = 0; i < breakers.count; i++) {
    const tombola_tokens breaker = breakers.items[i];
    uint64_t hash = empty_hash(dry);
    for (size_t back = breaker.count; back--;) hash = hash_with(hash, breaker.ids[back]);
    pairs[i] = (tb_pair){(uint32_t)hash, i};
    if (breaker.count > dry->longest_breaker) dry->longest_breaker = (uint32_t)breaker.count;
  }
  tb_sort_pairs(pairs, breakers.count);
  return true;
}

static bool ends_with_breaker(const tb_dry *dry, tombola_tokens tokens) {
  uint64_t hash = empty_hash(dry);
  for (size_t length = 1; length <= dry->longest_breaker && length <= tokens.count; length++) {
    const int32_t *ending = tokens.ids + tokens.count - length;
    hash = hash_with(hash, *ending);
    const tb_pairs alike = tb_pairs_with(dry->breaker_hashes, (uint32_t)hash);
    for (size_t i = 0; i < alike.count; i++) {
      const tombola_tokens breaker = dry->breakers.items[alike.items[i].value];
      if (breaker.count == length && !memcmp(breaker.ids, ending, length * sizeof *ending))
        return true;
    }
  }
  return false;
}

/* How many tokens follow the window's last breaker, counting no further than `most`. */
static uint32_t since_breaker(const tb_dry *dry, const tb_history *history, uint32_t most) {
  const tombola_tokens window = tb_last_tokens(history, dry->limits.window);
  for (uint32_t count = 0; dry->longest_breaker && count < most && count < window.count; count++)
    if (ends_with_breaker(dry, (tombola_tokens){window.ids, window.count - count})) return count;
  return most;
}

bool tb_dry_find(const tb_dry *dry, const tb_history *history, const tb_repeat_index *index,
                 uint32_t id_limit, tb_arena *arena, tb_pairs *followers) {
  /* Line ends are both breakers and the commonest repeats, so a short look first saves the most. */
  const uint32_t shortest = dry->limits.shortest, glance = shortest < 8 ? shortest : 8;
  *followers = (tb_pairs){0};
  if (since_breaker(dry, history, glance) < glance) return true;
  if (!tb_find_repeats(history, dry->limits, index, id_limit, arena, followers)) return false;
  if (!dry->longest_breaker) return true;

  tb_pair *found = (tb_pair *)followers->items;
  uint32_t longest = 0;
  for (size_t i = 0; i < followers->count; i++)
    if (found[i].value > longest) longest = found[i].value;
  longest = since_breaker(dry, history, longest);
  size_t kept = 0;
  for (size_t i = 0; longest >= shortest && i < followers->count; i++) {
    const int32_t token = (int32_t)found[i].key;
    if (ends_with_breaker(dry, (tombola_tokens){&token, 1})) continue;
    found[kept++] = (tb_pair){found[i].key, found[i].value < longest ? found[i].value : longest};
  }
  followers->count = kept;
  return true;
}
