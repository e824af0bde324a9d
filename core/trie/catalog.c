#include "core/trie/catalog.h"

#include <math.h>

#include "core/base/error.h"
#include "core/base/memory.h"
#include "core/base/sort.h"
#include "core/trie/filter.h"
#include "core/trie/item_ids.h"
#include "core/trie/registry.h"

struct tb_catalog {
  tb_loan loan, filter_loan;
  atomic_size_t holders;
  int32_t *excluded; /* entries that the filter allows, ascending */
  size_t excluded_count;
  uint32_t unknown_count; /* of the excluded ids that the trie lacks */
};

/* ---- Opening ------------------------------------------------------------------------------- */

/* Sorts `pairs`, which has room for twice its count, and keeps one of each key. */
static size_t sort_distinct(tb_pair *pairs, size_t count) {
  tb_sort_pairs(pairs, count);
  size_t kept = 0;
  for (size_t i = 0; i < count; i++)
    if (!kept || pairs[i].key != pairs[kept - 1].key) pairs[kept++] = pairs[i];
  return kept;
}

static tombola_status exclude(tb_catalog *catalog, tombola_items items, tb_arena *scratch,
                              tombola_error *error) {
  const tombola_trie *trie = catalog->loan.trie;
  tb_pair *places = TB_ARENA_NEW(scratch, tb_pair, 2 * items.count);
  if (!places) return TB_NO_MEMORY(error);
  size_t count = 0, total = 0;
  for (size_t i = 0; i < items.count; i++) {
    if (!items.ids || !items.ids[i]) return TB_INVALID(error, "excluded item %zu is NULL", i);
    const tb_item_range found = tb_find_id(trie, items.ids[i]);
    if (found.count) places[count++] = (tb_pair){found.first, found.count};
  }
  catalog->unknown_count = (uint32_t)(items.count - count);
  count = sort_distinct(places, count);
  for (size_t i = 0; i < count; i++) total += places[i].value;
  if (total > TOMBOLA_MAX_EXCLUDED)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "the excluded ids name over %d items",
                   TOMBOLA_MAX_EXCLUDED);

  tb_pair *entries = TB_ARENA_NEW(scratch, tb_pair, 2 * total);
  catalog->excluded = tb_malloc((total + 1) * sizeof *catalog->excluded);
  if (!entries || !catalog->excluded) return TB_NO_MEMORY(error);
  for (size_t i = 0, filled = 0; i < count; i++)
    for (uint32_t j = 0; j < places[i].value; j++)
      entries[filled++] =
          (tb_pair){(uint32_t)tb_packed_get(&trie->id_entries, places[i].key + j), 0};
  const tombola_filter *filter = catalog->filter_loan.filter;
  for (size_t i = 0, distinct = sort_distinct(entries, total); i < distinct; i++)
    if (!filter || tb_filter_allows(filter, entries[i].key))
      catalog->excluded[catalog->excluded_count++] = (int32_t)entries[i].key;
  return TOMBOLA_OK;
}

static tombola_status borrow_filter(tb_registry *registry, const tombola_state *state,
                                    tb_catalog *catalog, tombola_error *error) {
  TB_TRY(
      tb_registry_borrow(registry, &tb_filter_format, state->filter, &catalog->filter_loan, error));
  if (tb_filter_fits(catalog->filter_loan.filter, catalog->loan.trie)) return TOMBOLA_OK;
  return TB_INVALID(error, "filter %.50s was made for the trie %s, but %.50s is %s; make it again",
                    state->filter, tb_catalog_filter(catalog)->trie, state->trie,
                    tb_catalog_info(catalog)->hash);
}

tombola_status tb_catalog_open(tb_registry *registry, const tombola_state *state,
                               tb_catalog **catalog, tombola_error *error) {
  const tombola_items excluded = state->excluded;
  *catalog = NULL;
  if (excluded.count > TOMBOLA_MAX_EXCLUDED)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "%zu excluded items are over the limit of %d",
                   excluded.count, TOMBOLA_MAX_EXCLUDED);
  tb_catalog *opened = tb_calloc(1, sizeof *opened);
  if (!opened) return TB_NO_MEMORY(error);
  atomic_init(&opened->holders, 1);
  tb_arena scratch = {0};
  tombola_status status =
      tb_registry_borrow(registry, &tb_trie_format, state->trie, &opened->loan, error);
  if (!status && state->filter) status = borrow_filter(registry, state, opened, error);
  if (!status && excluded.count) status = exclude(opened, excluded, &scratch, error);
  tb_arena_free(&scratch);
  if (status)
    tb_catalog_release(opened);
  else
    *catalog = opened;
  return status;
}

tb_catalog *tb_catalog_hold(tb_catalog *catalog) {
  atomic_fetch_add(&catalog->holders, 1);
  return catalog;
}

uint32_t tb_catalog_unknown_excluded(const tb_catalog *catalog) { return catalog->unknown_count; }

size_t tb_catalog_bytes(const tb_catalog *catalog) {
  return sizeof *catalog + catalog->excluded_count * sizeof *catalog->excluded;
}

void tb_catalog_release(tb_catalog *catalog) {
  if (!catalog || atomic_fetch_sub(&catalog->holders, 1) != 1) return;
  tb_registry_return(&catalog->loan);
  tb_registry_return(&catalog->filter_loan);
  tb_free(catalog->excluded);
  tb_free(catalog);
}

const tombola_trie_info *tb_catalog_info(const tb_catalog *catalog) {
  return &catalog->loan.trie->info;
}

const tombola_filter_info *tb_catalog_filter(const tb_catalog *catalog) {
  return catalog->filter_loan.filter ? &catalog->filter_loan.filter->info : NULL;
}

/* ---- Walking ------------------------------------------------------------------------------- */

/* The part of `excluded` that lies among some entries. */
static tb_item_range excluded_among(const tb_catalog *catalog, tb_item_range entries) {
  if (!catalog->excluded_count) return (tb_item_range){0};
  const size_t first =
      tb_lower_bound(catalog->excluded, catalog->excluded_count, (int32_t)entries.first);
  const size_t rest = catalog->excluded_count - first;
  const size_t count =
      tb_lower_bound(catalog->excluded + first, rest < entries.count ? rest : entries.count,
                     (int32_t)(entries.first + entries.count));
  return (tb_item_range){(uint32_t)first, (uint32_t)count};
}

static uint32_t count_allowed(const tb_catalog *catalog, tb_item_range entries) {
  const tombola_filter *filter = catalog->filter_loan.filter;
  return filter ? tb_filter_count(filter, entries) : entries.count;
}

/* Whether an entry is allowed and not excluded. The entries must be asked about in order, and
 * `gone` starts as the excluded ones among them. */
static bool is_left(const tb_catalog *catalog, uint32_t entry, tb_item_range *gone) {
  if (!gone->count || (uint32_t)catalog->excluded[gone->first] != entry)
    return !catalog->filter_loan.filter || tb_filter_allows(catalog->filter_loan.filter, entry);
  *gone = (tb_item_range){gone->first + 1, gone->count - 1};
  return false;
}

/* Visits only the children that hold an excluded entry, so a wide node costs little more. */
static bool drop_emptied(const tb_catalog *catalog, tb_node node, tb_arena *arena,
                         tombola_tokens *children) {
  const tombola_trie *trie = catalog->loan.trie;
  const tb_item_range gone = excluded_among(catalog, tb_node_entries(trie, node));
  int32_t *kept = NULL;
  size_t kept_count = 0, passed = 0;
  for (uint32_t at = gone.first; at < gone.first + gone.count;) {
    const int32_t token =
        tb_entry_token(trie, (uint32_t)catalog->excluded[at], tb_node_depth(node));
    const size_t before = tb_lower_bound(children->ids + passed, children->count - passed, token);
    if (passed + before == children->count) break;
    const tb_item_range entries =
        tb_node_entries(trie, tb_node_next(trie, node, children->ids[passed + before]));
    const uint32_t within = excluded_among(catalog, entries).count;
    at += within ? within : 1;
    if (within < count_allowed(catalog, entries)) continue;
    if (!kept) kept = TB_ARENA_NEW(arena, int32_t, children->count);
    if (!kept) return false;
    memcpy(kept + kept_count, children->ids + passed, before * sizeof *kept);
    kept_count += before;
    passed += before + 1;
  }
  if (!kept) return true;
  memcpy(kept + kept_count, children->ids + passed, (children->count - passed) * sizeof *kept);
  *children = (tombola_tokens){kept, kept_count + children->count - passed};
  return true;
}

bool tb_catalog_children(const tb_catalog *catalog, tb_node node, tb_arena *arena,
                         tombola_tokens *children) {
  const tombola_filter *filter = catalog->filter_loan.filter;
  *children = filter ? tb_filter_children(filter, catalog->loan.trie, node, arena, NULL)
                     : tb_node_children(catalog->loan.trie, node, arena);
  if (!children->ids) return false;
  return !catalog->excluded_count || drop_emptied(catalog, node, arena, children);
}

/* No entry here has a boost above `most`, so the scan ends at one that has. Nearly all are below
 * the largest so far, and so need not be looked for among the exclusions. */
static float largest_boost_left(const tb_catalog *catalog, tb_item_range entries, float most) {
  const tombola_filter *filter = catalog->filter_loan.filter;
  uint64_t end = (uint64_t)entries.first + entries.count;
  if (end > filter->header.entries) end = filter->header.entries;
  float largest = -INFINITY;
  for (uint32_t entry = entries.first; entry < end; entry++) {
    const float boost = filter->entry_boosts[entry];
    if (boost <= largest || excluded_among(catalog, (tb_item_range){entry, 1}).count) continue;
    largest = boost;
    if (largest >= most) break;
  }
  return largest;
}

/* The filter's answer for a child stands unless an excluded entry has that very boost. */
bool tb_catalog_boosts(const tb_catalog *catalog, tb_node node, tb_arena *arena,
                       tombola_tokens *children, const float **boosts) {
  const tombola_trie *trie = catalog->loan.trie;
  const tombola_filter *filter = catalog->filter_loan.filter;
  float *largest = NULL;
  *children = tb_filter_children(filter, trie, node, arena, &largest);
  *boosts = largest;
  if (!children->ids) return false;
  const tb_item_range gone = excluded_among(catalog, tb_node_entries(trie, node));
  int32_t rescanned = -1;
  for (uint32_t at = gone.first; at < gone.first + gone.count; at++) {
    const uint32_t entry = (uint32_t)catalog->excluded[at];
    const int32_t token = tb_entry_token(trie, entry, tb_node_depth(node));
    const size_t child = tb_lower_bound(children->ids, children->count, token);
    if (token <= rescanned || child == children->count ||
        filter->entry_boosts[entry] < largest[child])
      continue;
    const tb_item_range entries =
        tb_node_entries(trie, tb_node_next(trie, node, children->ids[child]));
    largest[child] = largest_boost_left(catalog, entries, largest[child]);
    rescanned = token;
  }
  return true;
}

tb_node tb_catalog_next(const tb_catalog *catalog, tb_node node, int32_t token) {
  const tb_node next = tb_node_next(catalog->loan.trie, node, token);
  if (next == TOMBOLA_NO_NODE || (!catalog->excluded_count && !catalog->filter_loan.filter))
    return next;
  const tb_item_range entries = tb_node_entries(catalog->loan.trie, next);
  return excluded_among(catalog, entries).count < count_allowed(catalog, entries) ? next
                                                                                  : TOMBOLA_NO_NODE;
}

bool tb_catalog_is_leaf(const tb_catalog *catalog, tb_node node) {
  return tb_node_is_leaf(catalog->loan.trie, node);
}

void tb_catalog_prefetch(const tb_catalog *catalog, tb_node node) {
  tb_node_prefetch(catalog->loan.trie, node);
  if (catalog->filter_loan.filter)
    tb_filter_prefetch(catalog->filter_loan.filter, catalog->loan.trie, node);
}

void tb_catalog_prefetch_next(const tb_catalog *catalog, tb_node node, int32_t token) {
  tb_node_prefetch_next(catalog->loan.trie, node, token);
}

void tb_catalog_prefetch_items(const tb_catalog *catalog, tb_node leaf) {
  const tombola_trie *trie = catalog->loan.trie;
  tb_packed_prefetch(&trie->entry_ids, tb_node_entries(trie, leaf).first);
}

bool tb_catalog_items(const tb_catalog *catalog, tb_node leaf, tb_arena *arena,
                      tombola_items *items) {
  const tb_item_range entries = tb_node_entries(catalog->loan.trie, leaf);
  tb_item_range gone = excluded_among(catalog, entries);
  const char **ids = TB_ARENA_NEW(arena, const char *, entries.count);
  if (!ids) return false;
  size_t count = 0;
  for (uint32_t i = 0; i < entries.count; i++) {
    if (!is_left(catalog, entries.first + i, &gone)) continue;
    ids[count] = tb_entry_id(catalog->loan.trie, entries.first + i, arena);
    if (!ids[count++]) return false;
  }
  *items = (tombola_items){ids, count};
  return true;
}
