/* Makes a filter from the ids of the items that it allows. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "core/base/error.h"
#include "core/base/float_mode.h"
#include "core/trie/filter.h"
#include "core/trie/item_ids.h"

enum { MOST_DIGITS = 20 };

static const char *id_at(const tombola_filter_source *source, size_t index,
                         char digits[MOST_DIGITS + 1]) {
  if (source->ids) return source->ids[index];
  char *first = digits + MOST_DIGITS;
  *first = '\0';
  uint64_t number = source->numbers[index];
  do *--first = (char)('0' + number % 10);
  while (number /= 10);
  return first;
}

/* Boosts that are all 0 are none, so that sampling can use the filter. */
static tombola_status check_source(const tombola_filter_source *source, bool *has_boosts,
                                   tombola_error *error) {
  TB_TRY(TB_CHECK_SIZE(source, "source", TOMBOLA_FILTER_SOURCE_INIT, error));
  if (source->count && !source->ids == !source->numbers)
    return TB_INVALID(error, "a filter needs either ids or numbers");
  char digits[MOST_DIGITS + 1];
  for (size_t i = 0; i < source->count; i++) {
    if (source->ids && !source->ids[i]) return TB_INVALID(error, "id %zu is NULL", i);
    if (!source->boosts) continue;
    if (!isfinite(source->boosts[i]))
      return TB_INVALID(error, "the boost of item \"%.100s\" must be finite, not %g",
                        id_at(source, i, digits), source->boosts[i]);
    *has_boosts |= source->boosts[i] != 0;
  }
  return TOMBOLA_OK;
}

static tombola_status allow(tombola_filter *filter, const tombola_trie *trie, const char *id,
                            float boost, tombola_error *error) {
  const tb_item_range places = tb_find_id(trie, id);
  if (!places.count) return TB_INVALID(error, "the trie has no item \"%.100s\"", id);
  for (uint32_t i = 0; i < places.count; i++) {
    const uint64_t entry = tb_packed_get(&trie->id_entries, places.first + i);
    if (entry >= filter->header.entries)
      return TB_FAIL(error, TOMBOLA_BAD_FILE, "the trie is damaged: an id has no entry");
    if (filter->entry_boosts) {
      if (tb_filter_allows(filter, entry) && filter->entry_boosts[entry] != boost)
        return TB_INVALID(error, "item \"%.100s\" is given two boosts, %g and %g", id,
                          filter->entry_boosts[entry], boost);
      filter->entry_boosts[entry] = boost + 0.0F; /* -0 becomes +0, so that the hash is the same */
    }
    filter->blocks[entry / TB_FILTER_BLOCK].bits |= 1U << entry % TB_FILTER_BLOCK;
  }
  return TOMBOLA_OK;
}

static void count_allowed(tombola_filter *filter) {
  for (uint64_t i = 0; i <= filter->header.entries / TB_FILTER_BLOCK; i++) {
    filter->blocks[i].before = (uint32_t)filter->header.allowed;
    filter->header.allowed += (uint32_t)__builtin_popcount(filter->blocks[i].bits);
  }
}

static void sum_up_edges(tombola_filter *filter, const tombola_trie *trie) {
  for (uint64_t edge = 0; edge < filter->header.edges; edge++) {
    const tb_item_range entries = tb_node_entries(trie, tb_packed_get(&trie->targets, edge));
    filter->edge_bits[edge / 64] |= (uint64_t)(tb_filter_count(filter, entries) != 0) << edge % 64;
    if (!filter->entry_boosts || !filter->edge_boosts) continue;
    float largest = -INFINITY;
    const uint64_t end = (uint64_t)entries.first + entries.count;
    for (uint64_t entry = entries.first; entry < end && entry < filter->header.entries; entry++)
      largest = filter->entry_boosts[entry] > largest ? filter->entry_boosts[entry] : largest;
    filter->edge_boosts[edge] = largest;
  }
}

static tombola_status fill(tombola_filter *filter, const tombola_trie *trie,
                           const tombola_filter_source *source, tombola_error *error) {
  for (uint64_t entry = 0; filter->entry_boosts && entry < filter->header.entries; entry++)
    filter->entry_boosts[entry] = -INFINITY;
  char digits[MOST_DIGITS + 1];
  for (size_t i = 0; i < source->count; i++)
    TB_TRY(allow(filter, trie, id_at(source, i, digits), source->boosts ? source->boosts[i] : 0,
                 error));
  count_allowed(filter);
  sum_up_edges(filter, trie);
  memcpy(filter->blob.bytes, &filter->header, sizeof filter->header);
  tb_blob_seal(&filter->blob);
  tb_filter_format.lay_out(&filter->blob, (const tb_blob_header *)filter->blob.bytes);
  return TOMBOLA_OK;
}

__attribute__((noinline)) static tombola_status build(const tombola_trie *trie,
                                                      const tombola_filter_source *source,
                                                      tb_blob **blob, tombola_error *error) {
  bool has_boosts = false;
  TB_TRY(check_source(source, &has_boosts, error));
  union {
    tb_filter_header own;
    tb_blob_header common;
  } header = {{.version = tb_filter_format.version,
               .has_boosts = has_boosts,
               .entries = trie->header.entries,
               .edges = trie->header.edges}};
  memcpy(header.own.magic, tb_filter_format.magic, sizeof header.own.magic);
  memcpy(header.own.trie, trie->header.hash, sizeof header.own.trie);
  TB_TRY(tb_blob_allocate(&header.common, blob, error));
  return fill((tombola_filter *)*blob, trie, source, error);
}

tombola_status tombola_filter_build(const tombola_trie *trie, const tombola_filter_source *source,
                                    tombola_filter **filter, tombola_error *error) {
  if (filter) *filter = NULL;
  if (!trie || !source || !filter) return TB_INVALID(error, "trie, source or filter is NULL");
  tb_blob *blob = NULL;
  const tb_float_mode mode = tb_float_mode_enter();
  const tombola_status status = build(trie, source, &blob, error);
  tb_float_mode_leave(&mode);
  if (status)
    tb_blob_release(blob);
  else
    *filter = (tombola_filter *)blob;
  return status;
}
