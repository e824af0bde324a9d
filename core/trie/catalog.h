/* A trie as a sequence or a search walks it. */
#ifndef TOMBOLA_CORE_TRIE_CATALOG_H
#define TOMBOLA_CORE_TRIE_CATALOG_H

#include "core/base/arena.h"
#include "core/trie/registry.h"
#include "tombola/trie.h"

/* A trie less some excluded items: no walk enters a branch in which all are excluded. It never
 * changes, counts its holders, and keeps its trie alive. */
typedef struct tb_catalog tb_catalog;

typedef uint64_t tb_node;
#define TB_ROOT ((tb_node)0)

/* `name` is a name or a hash. An excluded id that the trie lacks is ignored.
 * Errors: UNKNOWN_TRIE (also when `registry` is NULL), LIMIT_EXCEEDED, OUT_OF_MEMORY. */
tombola_status tb_catalog_open(tb_registry *registry, const char *name, tombola_items excluded,
                               tb_catalog **catalog, tombola_error *error);
tb_catalog *tb_catalog_hold(tb_catalog *catalog);
void tb_catalog_release(tb_catalog *catalog); /* accepts NULL */

/* How many of the excluded ids were ignored. */
uint32_t tb_catalog_unknown_excluded(const tb_catalog *catalog);

/* Its own memory, without the trie's. */
size_t tb_catalog_bytes(const tb_catalog *catalog);

/* Of the whole trie. tb_catalog_open finds it again by the hash. */
const tombola_trie_info *tb_catalog_info(const tb_catalog *catalog);

/* The tokens that lead on from a node, ascending; none at a leaf, or at the root if every item is
 * excluded. `ids` is never NULL, and points into the trie or `arena`. False if memory runs out. */
bool tb_catalog_children(const tb_catalog *catalog, tb_node node, tb_arena *arena,
                         tombola_tokens *children);

/* TOMBOLA_NO_NODE if `token` is not among the node's children. */
tb_node tb_catalog_next(const tb_catalog *catalog, tb_node node, int32_t token);
bool tb_catalog_is_leaf(const tb_catalog *catalog, tb_node node);

/* Starts loading what the three calls above will read of the node. */
void tb_catalog_prefetch(const tb_catalog *catalog, tb_node node);

/* The items at a leaf that are not excluded, copied whole to `arena`. False if memory runs out. */
bool tb_catalog_items(const tb_catalog *catalog, tb_node leaf, tb_arena *arena,
                      tombola_items *items);

#endif
