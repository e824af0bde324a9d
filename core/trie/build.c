/* The second half of a build: sorted entries, written out as a trie's image. */
#include <stdlib.h>

#include "core/base/error.h"
#include "core/trie/entries.h"
#include "core/trie/node.h"

#define ENTRIES_WRITTEN 0.9

typedef struct fork_point {
  tb_item_range entries;
  uint32_t depth;
} fork_point;

/* The branches, breadth first. */
typedef struct outline {
  fork_point *points;
  size_t count, capacity;
  uint64_t edges;
} outline;

/* ---- Branches ------------------------------------------------------------------------------ */

static bool is_leaf(const tb_sorted *sorted, fork_point point) {
  return tb_item_at(sorted->source, sorted->items[point.entries.first]).length == point.depth;
}

/* Moves `child`, which starts zeroed, to the branch's next child; false after the last. */
static bool next_child(const tb_sorted *sorted, fork_point point, tb_item_range *child) {
  if (!child->count && is_leaf(sorted, point)) return false;
  const uint32_t first = child->count ? child->first + child->count : point.entries.first;
  const uint32_t end = point.entries.first + point.entries.count;
  if (first == end) return false;
  uint32_t entry = first + 1;
  while (entry < end && sorted->shared[entry] > point.depth) entry++;
  *child = (tb_item_range){first, entry - first};
  return true;
}

static tombola_status add_point(outline *plan, fork_point point, tombola_error *error) {
  if (plan->count == INT32_MAX)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "the trie would have over 2^31 branches");
  if (!TB_RESERVE(plan->points, plan->capacity, plan->count + 1)) return TB_NO_MEMORY(error);
  plan->points[plan->count++] = point;
  return TOMBOLA_OK;
}

static tombola_status find_branches(const tb_sorted *sorted, outline *plan, tombola_error *error) {
  TB_TRY(add_point(plan, (fork_point){{0, sorted->header.entries}, 0}, error));
  for (size_t i = 0; i < plan->count; i++) {
    const fork_point point = plan->points[i];
    for (tb_item_range child = {0}; next_child(sorted, point, &child); plan->edges++)
      if (child.count > TB_FEW_ENTRIES)
        TB_TRY(add_point(plan, (fork_point){child, point.depth + 1}, error));
  }
  return TOMBOLA_OK;
}

static void write_branches(const tb_sorted *sorted, const outline *plan, tombola_trie *trie) {
  tb_packer targets = tb_packer_for(&trie->targets);
  uint64_t edge = 0, branch = 0;
  for (size_t i = 0; i < plan->count; i++) {
    const fork_point point = plan->points[i];
    trie->branches[i] = (tb_trie_branch){edge, point.entries.first, point.entries.count};
    for (tb_item_range child = {0}; next_child(sorted, point, &child); edge++) {
      trie->labels[edge] = tb_entry_token(trie, child.first, point.depth);
      tb_packer_add(&targets, child.count > TB_FEW_ENTRIES
                                  ? ++branch << TB_FEW_BITS
                                  : (uint64_t)child.first << TB_FEW_BITS | child.count);
    }
  }
  trie->branches[plan->count].first_edge = edge;
}

/* ---- Entries and ids --------------------------------------------------------------------------
 */

/* An entry adds a child to the last node that it shares, and begins a node at each depth after
 * that. `children` counts those of the latest node at each depth. */
static void count_nodes(tombola_trie_level *levels, uint32_t *children, uint32_t shared,
                        uint32_t length) {
  for (uint32_t depth = shared; depth < length; depth++) {
    if (++children[depth] > levels[depth].max_fan_out) levels[depth].max_fan_out = children[depth];
    children[depth + 1] = 0;
    levels[depth + 1].nodes++;
  }
}

static void write_entries(const tb_sorted *sorted, tombola_trie *trie) {
  tb_packer tokens = tb_packer_for(&trie->tokens), starts = tb_packer_for(&trie->starts);
  tb_packer ids = tb_packer_for(&trie->entry_ids);
  uint32_t children[TOMBOLA_MAX_ITEM_LENGTH + 1] = {0};
  uint64_t written = 0;
  trie->levels[0].nodes = 1;
  if (trie->starts.count) tb_packer_add(&starts, 0);
  for (size_t entry = 0; entry < sorted->header.entries; entry++) {
    if (entry % TB_LOOK_AHEAD == 0)
      tb_look_ahead(sorted, entry, TB_ENTRIES_COMPARED, ENTRIES_WRITTEN);
    const tb_item item = tb_item_at(sorted->source, sorted->items[entry]);
    for (uint32_t i = 0; i < item.length; i++)
      tb_packer_add(&tokens, (uint64_t)tb_item_token(sorted->source, item, i));
    written += item.length;
    if (trie->starts.count) tb_packer_add(&starts, written);
    tb_packer_add(&ids, tb_id_number(sorted, sorted->items[entry]));
    count_nodes(trie->levels, children, sorted->shared[entry], item.length);
  }
}

/* A counting sort, which needs no counts when each id has one entry. */
static bool write_id_entries(tombola_trie *trie) {
  enum { AHEAD = 16 };
  const uint32_t entries = trie->header.entries, ids = trie->header.ids;
  uint32_t *places = NULL;
  if (ids < entries) {
    places = tb_allocate_large(ids + 1, sizeof *places);
    if (!places) return false;
    for (uint32_t entry = 0; entry < entries; entry++)
      places[tb_packed_get(&trie->entry_ids, entry) + 1]++;
    for (uint32_t id = 0; id < ids; id++) places[id + 1] += places[id];
  }
  for (uint32_t entry = 0; entry < entries; entry++) {
    tb_packed_prefetch(&trie->id_entries, tb_packed_get(&trie->entry_ids, entry + AHEAD));
    const uint64_t id = tb_packed_get(&trie->entry_ids, entry);
    tb_packed_set(&trie->id_entries, places ? places[id]++ : id, entry);
  }
  free(places);
  return true;
}

static void write_id_text(const tb_sorted *sorted, tombola_trie *trie) {
  tb_packer starts = tb_packer_for(&trie->id_starts);
  uint64_t written = 0;
  tb_packer_add(&starts, 0);
  for (uint32_t number = 0; number < trie->header.ids; number++) {
    const char *id = sorted->source->ids[sorted->id_owners[number]];
    const size_t length = strlen(id);
    memcpy(trie->id_text + written, id, length);
    written += length;
    tb_packer_add(&starts, written);
  }
}

/* ---- The whole ----------------------------------------------------------------------------- */

static tombola_status build(const tombola_trie_source *source, tb_sorted *sorted, outline *plan,
                            tombola_trie **trie, tombola_error *error) {
  TB_TRY(tb_sort_entries(source, sorted, error));
  TB_TRY(find_branches(sorted, plan, error));
  sorted->header.branches = (uint32_t)plan->count;
  sorted->header.edges = plan->edges;
  TB_TRY(tb_trie_allocate(&sorted->header, trie, error));
  write_entries(sorted, *trie);
  write_branches(sorted, plan, *trie);
  if (sorted->header.id_bytes) write_id_text(sorted, *trie);
  if (!write_id_entries(*trie)) return TB_NO_MEMORY(error);
  tb_trie_seal(*trie);
  if (source->progress) source->progress(source->progress_context, 1);
  return TOMBOLA_OK;
}

tombola_status tombola_trie_build(const tombola_trie_source *source, tombola_trie **trie,
                                  tombola_error *error) {
  if (!trie) return TB_INVALID(error, "trie is NULL");
  *trie = NULL;
  if (!source) return TB_INVALID(error, "source is NULL");
  tombola_trie_source checked;
  TB_TRY(tb_read_source(source, &checked, error));
  tb_sorted sorted;
  outline plan = {0};
  const tombola_status status = build(&checked, &sorted, &plan, trie, error);
  tb_sorted_free(&sorted);
  tb_free(plan.points);
  if (status) {
    tombola_trie_free(*trie);
    *trie = NULL;
  }
  return status;
}
