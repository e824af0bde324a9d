#include "core/trie/node.h"

#include "core/base/sort.h"

static uint32_t index_of(uint64_t node) { return (uint32_t)(node >> TB_FEW_BITS); }

/* The number of entries under a small node, which its id holds; 0 for a branch. */
static uint32_t few_of(uint64_t node) { return node & ((1 << TB_FEW_BITS) - 1); }

static uint64_t below(uint64_t node, uint64_t target) {
  return (tb_node_depth(node) + UINT64_C(1)) << TB_DEPTH_SHIFT | target;
}

static const tb_trie_branch *branch_of(const tombola_trie *trie, uint64_t node) {
  return &trie->branches[index_of(node) < trie->header.branches ? index_of(node) : 0];
}

tb_edge_range tb_node_edges(const tombola_trie *trie, uint64_t node) {
  const tb_trie_branch *branch = branch_of(trie, node);
  const bool goes_on = tb_node_depth(node) < trie->header.max_length;
  return (tb_edge_range){branch->first_edge,
                         goes_on ? branch[1].first_edge - branch->first_edge : 0};
}

static tombola_tokens labels_of(const tombola_trie *trie, uint64_t node) {
  const tb_edge_range edges = tb_node_edges(trie, node);
  return (tombola_tokens){trie->labels + edges.first, edges.count};
}

static inline int32_t token_at(const tombola_trie *trie, uint64_t entry, uint32_t depth) {
  if (depth >= trie->header.max_length) return -1;
  uint64_t at = entry * trie->header.max_length + depth;
  if (trie->starts.count) {
    at = tb_packed_get(&trie->starts, entry) + depth;
    if (at >= tb_packed_get(&trie->starts, entry + 1)) return -1;
  }
  const uint64_t token = tb_packed_get(&trie->tokens, at);
  return token < trie->header.id_limit ? (int32_t)token : -1;
}

int32_t tb_entry_token(const tombola_trie *trie, uint32_t entry, uint32_t depth) {
  return token_at(trie, entry, depth);
}

uint32_t tb_write_entry_tokens(const tombola_trie *trie, uint32_t entry,
                               int32_t tokens[TOMBOLA_MAX_ITEM_LENGTH]) {
  uint32_t length = 0;
  for (int32_t token; (token = token_at(trie, entry, length)) >= 0;) tokens[length++] = token;
  return length;
}

tb_item_range tb_node_entries(const tombola_trie *trie, uint64_t node) {
  if (few_of(node)) return (tb_item_range){index_of(node), few_of(node)};
  const tb_trie_branch *branch = branch_of(trie, node);
  return (tb_item_range){branch->first_entry, branch->entry_count};
}

/* The children of a small node. A child starts at each entry whose next token is above those of all
 * the entries before it. */
typedef struct split {
  uint32_t count;
  uint8_t firsts[(1 << TB_FEW_BITS) + 1];
} split;

static inline void split_entries(const tombola_trie *trie, uint64_t node, int32_t *tokens,
                                 split *parts) {
  uint32_t count = 0;
  int32_t last = -1;
  for (uint32_t i = 0; i < few_of(node); i++) {
    const int32_t token = token_at(trie, (uint64_t)index_of(node) + i, tb_node_depth(node));
    tokens[count] = token;
    parts->firsts[count] = (uint8_t)i;
    count += token > last;
    last = token > last ? token : last;
  }
  parts->firsts[count] = (uint8_t)few_of(node);
  parts->count = count;
}

static uint64_t part_of(uint64_t node, const split *parts, uint32_t child) {
  const uint64_t first = (uint32_t)(index_of(node) + parts->firsts[child]);
  return below(node, first << TB_FEW_BITS | (parts->firsts[child + 1] - parts->firsts[child]));
}

static uint64_t across_edge(const tombola_trie *trie, uint64_t node, size_t child) {
  return below(node, tb_packed_get(&trie->targets, branch_of(trie, node)->first_edge + child));
}

tombola_tokens tb_node_children(const tombola_trie *trie, uint64_t node, tb_arena *arena) {
  if (!few_of(node)) return labels_of(trie, node);
  int32_t *tokens = TB_ARENA_NEW(arena, int32_t, few_of(node));
  if (!tokens) return (tombola_tokens){0};
  split parts;
  split_entries(trie, node, tokens, &parts);
  return (tombola_tokens){tokens, parts.count};
}

uint64_t tb_node_next(const tombola_trie *trie, uint64_t node, int32_t token) {
  /* Most nodes of a large catalog have one entry. */
  if (few_of(node) == 1)
    return token >= 0 && token == token_at(trie, index_of(node), tb_node_depth(node))
               ? node + (UINT64_C(1) << TB_DEPTH_SHIFT)
               : TOMBOLA_NO_NODE;
  if (!few_of(node)) {
    const tombola_tokens labels = labels_of(trie, node);
    const size_t child = tb_lower_bound_by_guess(labels.ids, labels.count, token);
    const bool found = child < labels.count && labels.ids[child] == token;
    return found ? across_edge(trie, node, child) : TOMBOLA_NO_NODE;
  }
  int32_t tokens[1 << TB_FEW_BITS];
  split parts;
  split_entries(trie, node, tokens, &parts);
  for (uint32_t child = 0; child < parts.count; child++)
    if (tokens[child] == token) return part_of(node, &parts, child);
  return TOMBOLA_NO_NODE;
}

void tb_node_all_next(const tombola_trie *trie, uint64_t node, uint64_t *next) {
  if (!few_of(node)) {
    const size_t count = labels_of(trie, node).count;
    for (size_t child = 0; child < count; child++) next[child] = across_edge(trie, node, child);
    return;
  }
  int32_t tokens[1 << TB_FEW_BITS];
  split parts;
  split_entries(trie, node, tokens, &parts);
  for (uint32_t child = 0; child < parts.count; child++) next[child] = part_of(node, &parts, child);
}

bool tb_node_is_leaf(const tombola_trie *trie, uint64_t node) {
  const uint32_t depth = tb_node_depth(node);
  if (depth < trie->header.min_length) return false;
  return few_of(node) ? token_at(trie, index_of(node), depth) < 0 : !labels_of(trie, node).count;
}

void tb_node_prefetch(const tombola_trie *trie, uint64_t node) {
  const uint64_t first = index_of(node), length = trie->header.max_length;
  if (!few_of(node)) {
    const tombola_tokens labels = labels_of(trie, node);
    __builtin_prefetch(labels.ids);
    __builtin_prefetch(labels.ids + labels.count - (labels.count > 0));
  } else if (trie->starts.count) {
    tb_packed_prefetch(&trie->starts, first);
  } else {
    tb_packed_prefetch(&trie->tokens, first * length + tb_node_depth(node));
    tb_packed_prefetch(&trie->tokens, (first + few_of(node)) * length - 1);
  }
}

void tb_node_prefetch_next(const tombola_trie *trie, uint64_t node, int32_t token) {
  const tb_edge_range edges = few_of(node) ? (tb_edge_range){0} : tb_node_edges(trie, node);
  if (!edges.count) return;
  const uint64_t guess =
      edges.first + tb_guess_place(trie->labels + edges.first, edges.count, token);
  tb_packed_prefetch(&trie->targets, guess - TB_GUESS_MARGIN / 2);
  tb_packed_prefetch(&trie->targets, guess + TB_GUESS_MARGIN / 2);
}

bool tb_node_exists(const tombola_trie *trie, uint64_t node) {
  const uint32_t entry = tb_node_entries(trie, node).first;
  uint64_t walked = 0;
  for (uint32_t depth = 0; depth < tb_node_depth(node) && walked != TOMBOLA_NO_NODE; depth++)
    walked = tb_node_next(trie, walked, token_at(trie, entry, depth));
  return walked == node && walked != TOMBOLA_NO_NODE;
}
