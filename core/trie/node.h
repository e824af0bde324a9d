/* Walking a trie. Every call stays in bounds for any node id and any trie that passed its check,
 * children always ascend and are below the id limit, and no walk is longer than max_length. */
#ifndef TOMBOLA_CORE_TRIE_NODE_H
#define TOMBOLA_CORE_TRIE_NODE_H

#include "core/base/arena.h"
#include "core/trie/image.h"

/* A node's id has its depth in the high bits, and the target of the edge to it in the low ones. */
enum { TB_DEPTH_SHIFT = 32 + TB_FEW_BITS };

static inline uint32_t tb_node_depth(uint64_t node) { return (uint32_t)(node >> TB_DEPTH_SHIFT); }

typedef struct tb_item_range {
  uint32_t first, count;
} tb_item_range;

tb_item_range tb_node_entries(const tombola_trie *trie, uint64_t node);

static inline bool tb_node_is_branch(uint64_t node) { return !(node % (1 << TB_FEW_BITS)); }

typedef struct tb_edge_range {
  uint64_t first, count;
} tb_edge_range;

/* Of a branch. */
tb_edge_range tb_node_edges(const tombola_trie *trie, uint64_t node);

/* Ascending; `ids` points into the trie or `arena`, and is NULL only if memory runs out. */
tombola_tokens tb_node_children(const tombola_trie *trie, uint64_t node, tb_arena *arena);

/* TOMBOLA_NO_NODE if `token` is no child. */
uint64_t tb_node_next(const tombola_trie *trie, uint64_t node, int32_t token);

/* Writes the node that follows each child. */
void tb_node_all_next(const tombola_trie *trie, uint64_t node, uint64_t *next);

bool tb_node_is_leaf(const tombola_trie *trie, uint64_t node);
void tb_node_prefetch(const tombola_trie *trie, uint64_t node);
void tb_node_prefetch_next(const tombola_trie *trie, uint64_t node, int32_t token);

/* Whether a walk from the root gives this id. */
bool tb_node_exists(const tombola_trie *trie, uint64_t node);

/* -1 past the entry's end. */
int32_t tb_entry_token(const tombola_trie *trie, uint32_t entry, uint32_t depth);

/* Writes all of an entry's tokens, and returns their number. */
uint32_t tb_write_entry_tokens(const tombola_trie *trie, uint32_t entry,
                               int32_t tokens[TOMBOLA_MAX_ITEM_LENGTH]);

#endif
