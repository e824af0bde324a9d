/* A trie holds a set of token sequences, each of which belongs to one or more items. Decoding under
 * it starts at the root, and at each position allows only the tokens that lead to a child of the
 * present node. So whatever is decoded is an item.
 *
 * A request sees the trie through a catalog, which hides the branches that its filter and its
 * exclusions leave empty. Sequences and searches use only this file; the rest of the folder builds,
 * stores and names tries and filters. */
#ifndef TOMBOLA_CORE_TRIE_CATALOG_H
#define TOMBOLA_CORE_TRIE_CATALOG_H

#include "core/base/arena.h"
#include "core/trie/registry.h"
#include "tombola/trie.h"

/* The items of a trie that a filter allows, if there is one, less some that are excluded. No walk
 * enters a node with none of them beneath it. It never changes, counts its holders, and keeps its
 * trie and its filter alive. */
typedef struct tb_catalog tb_catalog;

typedef uint64_t tb_node;
#define TB_ROOT ((tb_node)0)

/* Reads the state's trie, filter and excluded items. An excluded id that the trie lacks is ignored.
 * Errors: UNKNOWN_TRIE (also when `registry` is NULL), INVALID_ARGUMENT (a filter of another trie),
 * LIMIT_EXCEEDED, OUT_OF_MEMORY. */
tombola_status tb_catalog_open(tb_registry *registry, const tombola_state *state,
                               tb_catalog **catalog, tombola_error *error);
tb_catalog *tb_catalog_hold(tb_catalog *catalog);
void tb_catalog_release(tb_catalog *catalog); /* accepts NULL */

/* How many of the excluded ids were ignored. */
uint32_t tb_catalog_unknown_excluded(const tb_catalog *catalog);

/* Its own memory, without the trie's or the filter's. */
size_t tb_catalog_bytes(const tb_catalog *catalog);

/* Of the whole trie. tb_catalog_open finds it again by the hash. */
const tombola_trie_info *tb_catalog_info(const tb_catalog *catalog);
/* NULL if it has no filter. */
const tombola_filter_info *tb_catalog_filter(const tb_catalog *catalog);

static inline bool tb_catalog_has_boosts(const tb_catalog *catalog) {
  return catalog && tb_catalog_filter(catalog) && tb_catalog_filter(catalog)->has_boosts;
}

/* The tokens that lead on from a node, ascending; none at a leaf, or at the root if no item is
 * left. `ids` is never NULL, and points into the trie or `arena`. False if memory runs out. */
bool tb_catalog_children(const tb_catalog *catalog, tb_node node, tb_arena *arena,
                         tombola_tokens *children);

/* For a catalog with boosts: some tokens that include a node's children, ascending, and the largest
 * boost of the items that each leads to, or -inf. Both are in `arena`. False if memory runs out. */
bool tb_catalog_boosts(const tb_catalog *catalog, tb_node node, tb_arena *arena,
                       tombola_tokens *children, const float **boosts);

/* TOMBOLA_NO_NODE if `token` is not among the node's children. */
tb_node tb_catalog_next(const tb_catalog *catalog, tb_node node, int32_t token);
bool tb_catalog_is_leaf(const tb_catalog *catalog, tb_node node);

/* A large trie is seldom in cache. These start loading what will be read for a node's children,
 * the node after a token, and a leaf's items, so that the misses of many beams overlap. */
void tb_catalog_prefetch(const tb_catalog *catalog, tb_node node);
void tb_catalog_prefetch_next(const tb_catalog *catalog, tb_node node, int32_t token);
void tb_catalog_prefetch_items(const tb_catalog *catalog, tb_node leaf);

/* The items that are left at a leaf, copied whole to `arena`. False if memory runs out. */
bool tb_catalog_items(const tb_catalog *catalog, tb_node leaf, tb_arena *arena,
                      tombola_items *items);

#endif
