/* A filter: which of a trie's entries may be returned, and their boosts. docs/trie-format.md
 * specifies its bytes.
 *
 * A node's entries are a range, so a bit for each entry, with running counts, says at once how many
 * are allowed beneath it. A branch may have thousands of children, so each of the trie's edges also
 * has its answer ready: whether it leads to an allowed entry, and the largest boost there. */
#ifndef TOMBOLA_CORE_TRIE_FILTER_H
#define TOMBOLA_CORE_TRIE_FILTER_H

#include "core/trie/node.h"

typedef struct tb_filter_header {
  char magic[8];
  uint8_t hash[TB_HASH_BYTES];
  uint32_t version, has_boosts;
  uint8_t trie[TB_HASH_BYTES]; /* its hash */
  uint64_t entries, edges;     /* of the trie */
  uint64_t allowed;            /* entries */
  uint64_t zero;
} tb_filter_header;

enum { TB_FILTER_BLOCK = 32 };

typedef struct tb_filter_block {
  uint32_t bits;   /* 1 allows an entry */
  uint32_t before; /* the entries that earlier blocks allow */
} tb_filter_block;

struct tombola_filter {
  tb_blob blob;
  tb_filter_header header;
  tombola_filter_info info;

  tb_filter_block *blocks; /* one more than are full */
  uint64_t *edge_bits;
  float *entry_boosts, *edge_boosts; /* -inf where nothing is allowed; only if it has boosts */
};

/* The calls below take a filter that passes this, and then stay in bounds whatever is in either. */
bool tb_filter_fits(const tombola_filter *filter, const tombola_trie *trie);

static inline bool tb_filter_allows(const tombola_filter *filter, uint64_t entry) {
  return entry < filter->header.entries &&
         filter->blocks[entry / TB_FILTER_BLOCK].bits >> entry % TB_FILTER_BLOCK & 1;
}

/* How many of these entries are allowed. */
uint32_t tb_filter_count(const tombola_filter *filter, tb_item_range entries);

/* As tb_node_children, but only those that lead to an allowed entry. If `boosts` is not NULL, the
 * filter has boosts, and *boosts gets the largest beneath each child, in `arena`. */
tombola_tokens tb_filter_children(const tombola_filter *filter, const tombola_trie *trie,
                                  uint64_t node, tb_arena *arena, float **boosts);

void tb_filter_prefetch(const tombola_filter *filter, const tombola_trie *trie, uint64_t node);

#endif
