#include "tests/search/listing.h"

#include <stdio.h>

#include "tests/support/reference.h"
#include "tests/trie/catalogs.h"

tombola_tokens tb_extended(tombola_tokens tokens, int32_t token, tb_test_arena *arena) {
  int32_t *ids = TB_NEW(arena, int32_t, tokens.count + 1);
  if (tokens.count) memcpy(ids, tokens.ids, tokens.count * sizeof *ids);
  ids[tokens.count] = token;
  return (tombola_tokens){ids, tokens.count + 1};
}

static const char *number_as_id(size_t number, tb_test_arena *arena) {
  enum { ROOM = 24 };
  char *id = TB_NEW(arena, char, ROOM);
  (void)snprintf(id, ROOM, "%zu", number);
  return id;
}

tb_search_catalog tb_search_catalog_of(const tombola_trie_source *source, tb_test_arena *arena) {
  const tb_search_catalog listing = {
      .items = TB_NEW(arena, tb_listed, source->count),
      .count = source->count,
      .source = memcpy(TB_NEW(arena, tombola_trie_source, 1), source, sizeof *source)};
  for (size_t i = 0; i < source->count; i++) {
    tombola_tokens tokens = {source->tokens + i * source->length, source->length};
    if (source->starts)
      tokens = (tombola_tokens){source->tokens + source->starts[i],
                                source->starts[i + 1] - source->starts[i]};
    if (source->has_end_token && tokens.ids[tokens.count - 1] != source->end_token)
      tokens = tb_extended(tokens, source->end_token, arena);
    listing.items[i] =
        (tb_listed){tokens, source->ids ? source->ids[i] : number_as_id(i, arena), 0};
  }
  return listing;
}

static bool names(tombola_items items, const char *id) {
  for (size_t i = 0; i < items.count; i++)
    if (!strcmp(items.ids[i], id)) return true;
  return false;
}

tb_search_catalog tb_random_exclusions(const tb_fixture *fixture, const tb_search_catalog *whole) {
  if (!whole->count || tb_one_in(fixture->random, 2)) return *whole;
  const uint32_t count = tb_up_to(fixture->random, whole->count < 200 ? 2 * whole->count : 400);
  const char **ids = TB_NEW(fixture->arena, const char *, count + 1);
  for (uint32_t i = 0; i < count; i++)
    ids[i] = whole->items[tb_below(fixture->random, whole->count)].id;
  ids[count] = "in no catalog";
  tb_search_catalog rest = *whole;
  rest.items = TB_NEW(fixture->arena, tb_listed, whole->count);
  rest.count = 0;
  rest.excluded = (tombola_items){ids, count + 1};
  for (size_t i = 0; i < whole->count; i++)
    if (!names(rest.excluded, whole->items[i].id)) rest.items[rest.count++] = whole->items[i];
  return rest;
}

/* An id's fate follows from its text, so that all of its sequences share it. */
tb_search_catalog tb_random_filter(const tb_fixture *fixture, const tb_search_catalog *whole,
                                   const char *name, bool may_boost) {
  const double share = TB_PICK(fixture->random, double, 0.5, 0.5, 0.05, 0.95, 1);
  const uint32_t levels = may_boost ? TB_PICK(fixture->random, uint32_t, 1, 2, 3, 1000) : 1;
  const float lowest = may_boost ? TB_PICK(fixture->random, float, 0, 0, -2, 15) : 0;
  const uint64_t seed = tb_random_word(fixture->random);
  tb_search_catalog rest = {TB_NEW(fixture->arena, tb_listed, whole->count), .filter = name};
  const char **ids = TB_NEW(fixture->arena, const char *, whole->count);
  float *boosts = TB_NEW(fixture->arena, float, whole->count);
  for (size_t i = 0; i < whole->count; i++) {
    tb_listed item = whole->items[i];
    tb_random own = {seed};
    for (const char *letter = item.id; *letter; letter++)
      own = (tb_random){tb_random_word(&own) + (uint8_t)*letter};
    if (tb_uniform(&own) >= share) continue;
    boosts[rest.count] = item.boost = lowest + 8.0F * (float)tb_below(&own, levels) / (float)levels;
    ids[rest.count] = item.id;
    rest.items[rest.count++] = item;
    rest.has_boosts |= item.boost != 0;
  }
  tombola_trie *trie = tb_built(whole->source);
  tombola_filter *filter;
  const tombola_filter_source source = {sizeof source, rest.count, ids, .boosts = boosts};
  tb_assert_ok(tombola_filter_build(trie, &source, &filter, NULL));
  tb_assert_ok(tombola_put_filter(fixture->handle, name, filter, NULL));
  tombola_filter_free(filter);
  tombola_trie_free(trie);
  return rest;
}

tombola_trie_source tb_catalog_within(const tb_fixture *fixture, uint32_t vocab_size,
                                      uint32_t most) {
  enum { FIXED, ENDED, ENDING_ODD, KINDS };
  tb_random *random = fixture->random;
  const uint32_t count = tb_one_in(random, 3) ? most : tb_up_to(random, most);
  const uint32_t longest = 1 + tb_below(random, 5), kind = tb_below(random, KINDS);
  uint32_t choices[5];
  for (uint32_t depth = 0; depth < longest; depth++)
    choices[depth] = tb_one_in(random, 3) ? vocab_size - 1 : tb_up_to(random, vocab_size - 1);
  int32_t *tokens = TB_NEW(fixture->arena, int32_t, (size_t)count *longest);
  uint64_t *starts = TB_NEW(fixture->arena, uint64_t, count + 1);
  const char **ids = TB_NEW(fixture->arena, const char *, count);
  for (uint32_t i = 0; i < count; i++) {
    uint64_t end = starts[i];
    for (uint32_t depth = 0; depth < longest; depth++) {
      const uint32_t token =
          1 + tb_below(random, choices[depth]) * ((vocab_size - 1) / choices[depth]);
      tokens[end++] = (int32_t)token;
      if (kind == ENDED ? tb_one_in(random, 3) : kind == ENDING_ODD && token % 2) break;
    }
    starts[i + 1] = end;
    ids[i] = number_as_id(tb_below(random, count), fixture->arena);
  }
  return (tombola_trie_source){.size = sizeof(tombola_trie_source),
                               .count = count,
                               .tokens = tokens,
                               .starts = starts,
                               .ids = tb_one_in(random, 2) ? ids : NULL,
                               .has_end_token = kind == ENDED};
}

tb_id_source tb_ids_of_listing(const tb_fixture *fixture, const tb_search_catalog *listing,
                               uint32_t vocab_size) {
  tombola_tokens favourites = tb_extended((tombola_tokens){0}, 0, fixture->arena);
  for (size_t i = 0; i < listing->count && i < 4; i++)
    for (size_t depth = 0; depth < listing->items[i].tokens.count; depth++)
      favourites = tb_extended(favourites, listing->items[i].tokens.ids[depth], fixture->arena);
  return (tb_id_source){fixture->random, fixture->arena, vocab_size, favourites};
}

void tb_put_catalog(tombola *handle, const char *name, const tombola_trie_source *source) {
  tombola_trie *trie = tb_built(source);
  const tombola_status status = tombola_put_trie(handle, name, trie, NULL);
  tombola_trie_free(trie);
  tb_assert_ok(status);
}

void tb_follow_listing(tombola_state *state, const tb_search_catalog *listing) {
  if (!listing) return;
  state->trie = "catalog";
  state->excluded = listing->excluded;
  state->filter = listing->filter;
}

static bool starts_with(tombola_tokens tokens, tombola_tokens start) {
  if (tokens.count < start.count) return false;
  for (size_t i = 0; i < start.count; i++)
    if (tokens.ids[i] != start.ids[i]) return false;
  return true;
}

double tb_boost_under(const tb_search_catalog *listing, tombola_tokens output) {
  if (!listing || !listing->has_boosts) return 0;
  float largest = -INFINITY;
  for (size_t i = 0; i < listing->count; i++)
    if (listing->items[i].boost > largest && starts_with(listing->items[i].tokens, output))
      largest = listing->items[i].boost;
  return largest;
}

bool tb_are_same(tombola_tokens a, tombola_tokens b) {
  return a.count == b.count && starts_with(a, b);
}

tb_test_case tb_case_under(const tb_search_catalog *listing, tb_test_case test_case,
                           tb_test_arena *arena) {
  if (!listing) return test_case;
  bool *leads_on = TB_NEW(arena, bool, test_case.vocab_size);
  for (size_t i = 0; i < listing->count; i++) {
    const tombola_tokens tokens = listing->items[i].tokens;
    if (tokens.count > test_case.output.count && starts_with(tokens, test_case.output))
      leads_on[tokens.ids[test_case.output.count]] = true;
  }
  const tombola_tokens listed = test_case.settings.allowed_tokens;
  const size_t candidates = listed.ids ? listed.count : test_case.vocab_size;
  int32_t *both = TB_NEW(arena, int32_t, candidates);
  size_t count = 0;
  for (size_t i = 0; i < candidates; i++) {
    const int32_t token = listed.ids ? listed.ids[i] : (int32_t)i;
    if (leads_on[token]) both[count++] = token;
  }
  test_case.settings.allowed_tokens = (tombola_tokens){both, count};
  test_case.follows_trie = true;
  return test_case;
}

tombola_finish tb_finish_under(const tb_search_catalog *listing, const tombola_settings *settings,
                               tombola_tokens output) {
  for (size_t i = 0; listing && i < listing->count; i++)
    if (tb_are_same(listing->items[i].tokens, output)) return TOMBOLA_FINISH_TRIE_LEAF;
  return tb_reference_finish(settings, output);
}

void tb_assert_ending(const tb_search_catalog *listing, const tombola_ending *ending,
                      tombola_tokens tokens) {
  assert_true(tb_are_same(ending->tokens, tokens));
  tb_test_arena arena = {0};
  const char **ids = TB_NEW(&arena, const char *, listing ? listing->count : 0);
  tombola_items expected = {ids, 0};
  bool all_named = true;
  for (size_t i = 0; listing && i < listing->count; i++) {
    const tb_listed *item = &listing->items[i];
    if (!tb_are_same(item->tokens, tokens) || names(expected, item->id)) continue;
    ids[expected.count++] = item->id;
    all_named &= names(ending->items, item->id);
  }
  tb_test_arena_free(&arena);
  assert_true(all_named);
  assert_int_equal(ending->items.count, expected.count);
}
