/* A trie's bytes, which are the same in memory and in a file. docs/trie-format.md specifies them.
 *
 * The items' sequences are sorted into *entries*, so a node is a depth and a range of entries. A
 * node of a few entries finds its children by reading them, and its whole subtree lies in a few
 * cache lines. Only the root and the nodes of more entries are *branches*, which list their
 * children as *edges*. */
#ifndef TOMBOLA_CORE_TRIE_IMAGE_H
#define TOMBOLA_CORE_TRIE_IMAGE_H

#include "core/trie/blob.h"
#include "core/trie/packed.h"

enum { TB_TRIE_VERSION = 1, TB_FEW_ENTRIES = 32, TB_FEW_BITS = 6 };

typedef struct tb_trie_header {
  char magic[8];
  uint8_t hash[TB_HASH_BYTES];
  uint32_t version, id_limit, min_length, max_length;
  uint32_t entries, sequences, branches;
  uint32_t ids; /* distinct */
  uint64_t tokens, edges;
  uint64_t id_bytes; /* 0 if the ids are the numbers from 0 */
} tb_trie_header;

typedef struct tb_trie_branch {
  uint64_t first_edge; /* its edges end where the next branch's begin */
  uint32_t first_entry, entry_count;
} tb_trie_branch;

struct tombola_trie {
  tb_blob blob;
  tb_trie_header header;
  tombola_trie_info info;

  tombola_trie_level *levels; /* max_length + 1 */
  tb_trie_branch *branches;   /* breadth first, and one more to end the last one's edges */
  int32_t *labels;            /* each edge's token */
  tb_packed targets;          /* each edge's branch << 6, or first entry << 6 | entry count */
  tb_packed tokens;           /* the entries, one after another */
  tb_packed starts;           /* of each entry in `tokens`; empty if all have one length */
  tb_packed entry_ids;        /* each entry's id, as its number among the sorted ids */
  tb_packed id_entries;       /* the entries, in the order of their ids */
  tb_packed id_starts;        /* of each id in `id_text` */
  char *id_text;              /* shorter ids first, then by their bytes */
};

/* For a build: a trie that is zero past its header, and is sealed once it has been filled. */
tombola_status tb_trie_allocate(const tb_trie_header *header, tombola_trie **trie,
                                tombola_error *error);
void tb_trie_seal(tombola_trie *trie);

#define TB_TRIE_MAGIC "\x89TBTRIE\n"

#endif
