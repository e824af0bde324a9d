/* Tries against brute force: a plain list of items, filtered by each prefix. */
#include <stdio.h>
#include <stdlib.h>

#include "core/trie/catalog.h"
#include "core/trie/registry.h"
#include "tests/trie/catalogs.h"

enum { LONGEST = 16 };

typedef struct item {
  int32_t tokens[LONGEST];
  uint32_t length;
  const char *id;
  bool excluded;
} item;

static int by_tokens_then_id(const void *left, const void *right) {
  const item *a = left, *b = right;
  for (size_t i = 0; i < LONGEST; i++)
    if (a->tokens[i] != b->tokens[i]) return a->tokens[i] < b->tokens[i] ? -1 : 1;
  const int longer = (int)strlen(a->id) - (int)strlen(b->id);
  return longer ? longer : strcmp(a->id, b->id);
}

/* Sorted, and each once. */
static item *list_items(const tb_fixture *fixture, const tombola_trie_source *source,
                        size_t *count) {
  item *items = TB_NEW(fixture->arena, item, source->count);
  for (size_t i = 0; i < source->count; i++) {
    char *number = TB_NEW(fixture->arena, char, 24);
    snprintf(number, 24, "%zu", i);
    const uint64_t start = source->starts ? source->starts[i] : i * source->length;
    items[i] = (item){.length = source->starts ? source->starts[i + 1] - start : source->length,
                      .id = source->ids ? source->ids[i] : number};
    memcpy(items[i].tokens, source->tokens + start, items[i].length * sizeof(int32_t));
    if (source->has_end_token) items[i].tokens[items[i].length++] = source->end_token;
  }
  qsort(items, source->count, sizeof *items, by_tokens_then_id);
  *count = 0;
  for (size_t i = 0; i < source->count; i++)
    if (!i || by_tokens_then_id(&items[i], &items[*count - 1])) items[(*count)++] = items[i];
  return items;
}

/* The items under a node. */
typedef struct group {
  tb_node node;
  const item *items;
  size_t count;
  uint32_t depth;
} group;

typedef struct walk {
  tombola_trie *trie;
  tb_catalog *catalog;
  tb_arena arena;
  group *groups; /* breadth first */
  size_t group_count, items_seen;
  tombola_trie_level levels[LONGEST + 1];
} walk;

static void check_leaf(walk *at, group here) {
  tombola_items found;
  assert_true(tb_catalog_items(at->catalog, here.node, &at->arena, &found));
  size_t count = 0;
  for (size_t i = 0; i < here.count; i++) {
    if (here.items[i].excluded) continue;
    assert_true(count < found.count);
    assert_string_equal(found.ids[count++], here.items[i].id);
  }
  assert_int_equal(found.count, count);
  at->items_seen += count;
}

static void check_node(walk *at, group here) {
  const bool is_leaf = here.items[0].length == here.depth;
  tb_catalog_prefetch(at->catalog, here.node);
  assert_int_equal(tb_catalog_is_leaf(at->catalog, here.node), is_leaf);
  if (is_leaf) check_leaf(at, here);
  tombola_tokens children;
  assert_true(tb_catalog_children(at->catalog, here.node, &at->arena, &children));
  uint32_t count = 0;
  for (size_t first = 0, end = 0; !is_leaf && first < here.count; first = end) {
    const int32_t token = here.items[first].tokens[here.depth];
    bool alive = false;
    for (; end < here.count && here.items[end].tokens[here.depth] == token; end++)
      alive |= !here.items[end].excluded;
    const tb_node next = tb_catalog_next(at->catalog, here.node, token);
    assert_int_equal(next != TOMBOLA_NO_NODE, alive);
    if (end == here.count || here.items[end].tokens[here.depth] != token + 1)
      assert_int_equal(tb_catalog_next(at->catalog, here.node, token + 1), TOMBOLA_NO_NODE);
    if (!alive) continue;
    assert_true(count < children.count);
    assert_int_equal(children.ids[count++], token);
    assert_true((uint32_t)token < tb_catalog_info(at->catalog)->id_limit);
    at->groups[at->group_count++] = (group){next, here.items + first, end - first, here.depth + 1};
  }
  assert_int_equal(children.count, count);
  assert_int_equal(tb_catalog_next(at->catalog, here.node, -1), TOMBOLA_NO_NODE);
  tombola_trie_level *level = &at->levels[here.depth];
  level->nodes++;
  if (count > level->max_fan_out) level->max_fan_out = count;
}

/* Visits every node that a walk can reach. The catalog outlives its registry. */
static walk walk_all(const tb_fixture *fixture, const tombola_trie_source *source,
                     const item *items, size_t count, tombola_items excluded) {
  walk at = {.trie = tb_built(source), .groups = TB_NEW(fixture->arena, group, count * LONGEST)};
  tb_registry *registry;
  tb_assert_ok(tb_registry_create(0, &registry, NULL));
  tb_assert_ok(tb_registry_put(registry, "catalog", (tb_blob *)at.trie, 0, NULL));
  tb_assert_ok(tb_catalog_open(registry, &(tombola_state){.trie = "catalog", .excluded = excluded},
                               &at.catalog, NULL));
  tb_registry_destroy(registry);
  at.groups[at.group_count++] = (group){TB_ROOT, items, count, 0};
  for (size_t i = 0; i < at.group_count; i++) {
    check_node(&at, at.groups[i]);
    tb_arena_reset(&at.arena);
  }
  return at;
}

static void end_walk(walk *at) {
  tb_catalog_release(at->catalog);
  tombola_trie_free(at->trie);
  tb_arena_free(&at->arena);
}

static uint64_t rounds(void) { return tb_number_from_environment("TOMBOLA_CASES", 300); }

static void every_item_is_reached_and_nothing_else(const tb_fixture *fixture) {
  for (uint64_t round = 0; round < rounds(); round++) {
    const tombola_trie_source source = tb_random_catalog(fixture, 4000);
    size_t count;
    const item *items = list_items(fixture, &source, &count);
    walk at = walk_all(fixture, &source, items, count, (tombola_items){0});
    const tombola_trie_info *info = tombola_trie_describe(at.trie);
    assert_int_equal(at.items_seen, count);
    assert_int_equal(info->items, count);
    size_t leaves = 0;
    for (size_t i = 0; i < at.group_count; i++)
      leaves += at.groups[i].items->length == at.groups[i].depth;
    assert_int_equal(info->sequences, leaves);
    for (uint32_t depth = 0; depth <= LONGEST; depth++) {
      const tombola_trie_level level = tombola_trie_level_at(at.trie, depth);
      assert_memory_equal(&level, &at.levels[depth], sizeof level);
    }
    end_walk(&at);
  }
}

static void no_walk_enters_a_branch_of_excluded_items(const tb_fixture *fixture) {
  for (uint64_t round = 0; round < rounds(); round++) {
    const tombola_trie_source source = tb_random_catalog(fixture, 600);
    size_t count, listed = 0, left = 0;
    item *items = list_items(fixture, &source, &count);
    const char **ids = TB_NEW(fixture->arena, const char *, count + 3);
    const double share = TB_PICK(fixture->random, double, 0.02, 0.5, 0.98, 1);
    for (size_t i = 0; i < count; i++)
      if (tb_uniform(fixture->random) < share) ids[listed++] = items[count - 1 - i].id;
    ids[listed++] = "no such item";
    ids[listed++] = "+0";
    ids[listed++] = "4294967296";
    for (size_t i = 0; i < count; i++) {
      for (size_t j = 0; j < listed; j++) items[i].excluded |= !strcmp(items[i].id, ids[j]);
      left += !items[i].excluded;
    }
    walk at = walk_all(fixture, &source, items, count, (tombola_items){ids, listed});
    assert_int_equal(at.items_seen, left);
    end_walk(&at);
  }
}

static void check_transition_row(const walk *at, const tombola_transition *out, size_t row,
                                 uint8_t *any) {
  tb_arena arena = {0};
  tombola_tokens children = {0};
  if (out->nodes[row] != TOMBOLA_NO_NODE)
    assert_true(tb_catalog_children(at->catalog, out->nodes[row], &arena, &children));
  assert_int_equal(out->child_counts[row], children.count);
  for (size_t i = 0, slot = row * out->width; i < out->width; i++, slot++) {
    const bool real = i < children.count;
    assert_int_equal(out->valid[slot], real);
    assert_int_equal(out->tokens[slot], real ? children.ids[i] : -1);
    assert_int_equal(
        out->next_nodes[slot],
        real ? tb_catalog_next(at->catalog, out->nodes[row], children.ids[i]) : TOMBOLA_NO_NODE);
  }
  const size_t words = (out->vocab_size + 63) / 64;
  for (size_t token = 0, child = 0; token < words * 64; token++) {
    const bool allowed = child < children.count && (size_t)children.ids[child] == token;
    child += allowed;
    any[token] |= allowed;
    assert_int_equal(out->packed_masks[row * words + token / 64] >> token % 64 & 1, allowed);
    if (token < out->vocab_size)
      assert_int_equal(out->masks[row * out->vocab_size + token], allowed);
  }
  tb_arena_free(&arena);
}

static void a_transition_pads_and_masks_the_children(const tb_fixture *fixture) {
  enum { NODES = 12, VOCAB = 3001, WORDS = (VOCAB + 63) / 64 };
  for (uint64_t round = 0; round < rounds() / 3; round++) {
    const tombola_trie_source source = tb_random_catalog(fixture, 1000);
    size_t count;
    const item *items = list_items(fixture, &source, &count);
    walk at = walk_all(fixture, &source, items, count, (tombola_items){0});
    const tombola_trie_info *info = tombola_trie_describe(at.trie);
    uint64_t nodes[NODES] = {TB_ROOT, TOMBOLA_NO_NODE};
    for (size_t i = 2; i < NODES; i++)
      nodes[i] = at.groups[tb_up_to(fixture->random, (uint32_t)at.group_count) - 1].node;
    const size_t slots = (size_t)NODES * info->max_fan_out;
    const tombola_transition out = {
        .size = sizeof out,
        .nodes = nodes,
        .count = NODES,
        .child_counts = TB_NEW(fixture->arena, uint32_t, NODES),
        .width = info->max_fan_out,
        .tokens = TB_NEW(fixture->arena, int32_t, slots),
        .next_nodes = TB_NEW(fixture->arena, uint64_t, slots),
        .valid = TB_NEW(fixture->arena, uint8_t, slots),
        .vocab_size = VOCAB,
        .masks = TB_NEW(fixture->arena, uint8_t, (size_t)NODES *VOCAB),
        .packed_masks = TB_NEW(fixture->arena, uint64_t, (size_t)NODES *WORDS),
        .union_mask = TB_NEW(fixture->arena, uint8_t, VOCAB),
        .packed_union_mask = TB_NEW(fixture->arena, uint64_t, WORDS)};
    const tombola_status status = tombola_trie_transition(at.trie, &out, NULL);
    tb_assert_status(status, info->id_limit > VOCAB ? TOMBOLA_INVALID_ARGUMENT : TOMBOLA_OK);
    uint8_t any[WORDS * 64] = {0};
    for (size_t row = 0; !status && row < NODES; row++) check_transition_row(&at, &out, row, any);
    for (size_t token = 0; !status && token < VOCAB; token++) {
      assert_int_equal(out.union_mask[token], any[token]);
      assert_int_equal(out.packed_union_mask[token / 64] >> token % 64 & 1, any[token]);
    }
    end_walk(&at);
  }
}

static void a_transition_takes_just_the_real_node_ids(const tb_fixture *fixture) {
  const tombola_trie_source source = tb_even_catalog(fixture, 200, 4, 4);
  size_t count;
  const item *items = list_items(fixture, &source, &count);
  walk at = walk_all(fixture, &source, items, count, (tombola_items){0});
  uint64_t node;
  int32_t tokens[3];
  tombola_transition out = {.size = sizeof out, .nodes = &node, .count = 1};
  for (size_t i = 0; i < at.group_count; i++)
    for (uint32_t bit = 0; bit < 64; bit++) {
      node = at.groups[i].node ^ UINT64_C(1) << bit;
      bool real = false;
      for (size_t j = 0; j < at.group_count; j++) real |= at.groups[j].node == node;
      tb_assert_status(tombola_trie_transition(at.trie, &out, NULL),
                       real ? TOMBOLA_OK : TOMBOLA_INVALID_ARGUMENT);
    }
  tombola_error error;
  node = TB_ROOT;
  out.tokens = tokens;
  out.width = 3;
  tb_assert_refused(tombola_trie_transition(at.trie, &out, &error), TOMBOLA_INVALID_ARGUMENT,
                    &error, "node 0 has 4 children, and width is 3");
  end_walk(&at);
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(every_item_is_reached_and_nothing_else),
      TB_TEST(no_walk_enters_a_branch_of_excluded_items),
      TB_TEST(a_transition_pads_and_masks_the_children),
      TB_TEST(a_transition_takes_just_the_real_node_ids),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
