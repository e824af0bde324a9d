#include "core/trie/filter.h"

#include <math.h>

#include "core/base/error.h"

#define FILTER_MAGIC "\x89TBFILT\n"
enum { FILTER_VERSION = 1 };

/* ---- The format ---------------------------------------------------------------------------- */

_Static_assert(sizeof(tb_filter_header) == sizeof(tb_blob_header), "all headers have one size");

static uint64_t place_sections(tombola_filter *filter) {
  const tb_filter_header *header = &filter->header;
  tb_section_cursor at = {filter->blob.bytes, sizeof *header};
  filter->blocks =
      tb_place_section(&at, (header->entries / TB_FILTER_BLOCK + 1) * sizeof *filter->blocks);
  filter->edge_bits = tb_place_section(&at, (header->edges / 64 + 1) * sizeof *filter->edge_bits);
  if (!header->has_boosts) return at.used;
  filter->entry_boosts = tb_place_section(&at, header->entries * sizeof(float));
  filter->edge_boosts = tb_place_section(&at, header->edges * sizeof(float));
  return at.used;
}

static uint64_t measure(const tb_blob_header *given) {
  tombola_filter filter = {0};
  const tb_filter_header *header = memcpy(&filter.header, given, sizeof *given);
  const bool is_possible = header->entries <= TOMBOLA_MAX_ITEMS &&
                           header->edges <= header->entries * TOMBOLA_MAX_ITEM_LENGTH &&
                           header->allowed <= header->entries && header->has_boosts <= 1 &&
                           !header->zero;
  return is_possible ? place_sections(&filter) : 0;
}

static void lay_out(tb_blob *blob, const tb_blob_header *header) {
  tombola_filter *filter = (tombola_filter *)blob;
  memcpy(&filter->header, header, sizeof *header);
  place_sections(filter);
  filter->info = (tombola_filter_info){.items = filter->header.allowed,
                                       .bytes = blob->size,
                                       .has_boosts = filter->header.has_boosts};
  memcpy(filter->info.hash, blob->hash, sizeof blob->hash);
  tb_spell_hash(filter->header.trie, filter->info.trie);
}

static const char *find_damage(tb_blob *blob) {
  const tombola_filter *filter = (tombola_filter *)blob;
  const tb_filter_header *header = &filter->header;
  uint64_t count = 0;
  bool adds_up = true, are_numbers = true;
  for (uint64_t i = 0; i <= header->entries / TB_FILTER_BLOCK; i++) {
    adds_up &= filter->blocks[i].before == count;
    count += (uint32_t)__builtin_popcount(filter->blocks[i].bits);
  }
  if (!adds_up || count != header->allowed) return "its counts do not add up";
  for (uint64_t i = 0; header->has_boosts && i < header->entries; i++)
    are_numbers &= filter->entry_boosts[i] < INFINITY;
  for (uint64_t i = 0; header->has_boosts && i < header->edges; i++)
    are_numbers &= filter->edge_boosts[i] < INFINITY;
  return are_numbers ? NULL : "a boost is NaN or infinite";
}

const tb_blob_format tb_filter_format = {.is_filter = true,
                                         .noun = "filter",
                                         .magic = FILTER_MAGIC,
                                         .maker = "tombola trie filter",
                                         .version = FILTER_VERSION,
                                         .object_size = sizeof(tombola_filter),
                                         .measure = measure,
                                         .lay_out = lay_out,
                                         .find_damage = find_damage};

void tombola_filter_free(tombola_filter *filter) { tb_blob_release((tb_blob *)filter); }

const tombola_filter_info *tombola_filter_describe(const tombola_filter *filter) {
  return &filter->info;
}

bool tb_filter_fits(const tombola_filter *filter, const tombola_trie *trie) {
  return !memcmp(filter->header.trie, trie->header.hash, sizeof trie->header.hash) &&
         filter->header.entries == trie->header.entries &&
         filter->header.edges == trie->header.edges;
}

/* ---- Walking ------------------------------------------------------------------------------- */

static uint32_t allowed_before(const tombola_filter *filter, uint64_t entry) {
  if (entry > filter->header.entries) entry = filter->header.entries;
  const tb_filter_block block = filter->blocks[entry / TB_FILTER_BLOCK];
  return block.before +
         (uint32_t)__builtin_popcount(block.bits & ((1U << entry % TB_FILTER_BLOCK) - 1));
}

uint32_t tb_filter_count(const tombola_filter *filter, tb_item_range entries) {
  return allowed_before(filter, (uint64_t)entries.first + entries.count) -
         allowed_before(filter, entries.first);
}

/* A bit for each entry of a small node, which lie in at most two blocks. */
static uint64_t allowed_bits(const tombola_filter *filter, tb_item_range entries) {
  if (!entries.count || (uint64_t)entries.first + entries.count > filter->header.entries) return 0;
  const uint64_t low = filter->blocks[entries.first / TB_FILTER_BLOCK].bits;
  const uint64_t high = filter->blocks[(entries.first + entries.count - 1) / TB_FILTER_BLOCK].bits;
  return (low | high << TB_FILTER_BLOCK) >> entries.first % TB_FILTER_BLOCK &
         ((UINT64_C(1) << entries.count) - 1);
}

/* These two write a node's children, and their boosts unless that is NULL, and return how many. */
static size_t list_edges(const tombola_filter *filter, const tombola_trie *trie,
                         tb_edge_range edges, int32_t *tokens, float *boosts) {
  size_t count = 0;
  for (uint64_t at = edges.first, end = at + edges.count; at < end; at = (at | 63) + 1) {
    uint64_t bits = filter->edge_bits[at / 64] >> at % 64;
    if (end - at < 64) bits &= (UINT64_C(1) << (end - at)) - 1;
    for (; bits; bits &= bits - 1) {
      const uint64_t edge = at + (uint32_t)__builtin_ctzll(bits);
      if (boosts) boosts[count] = filter->edge_boosts[edge];
      tokens[count++] = trie->labels[edge];
    }
  }
  return count;
}

static size_t list_entries(const tombola_filter *filter, const tombola_trie *trie, uint64_t node,
                           int32_t *tokens, float *boosts) {
  const tb_item_range entries = tb_node_entries(trie, node);
  uint64_t bits = allowed_bits(filter, entries);
  size_t count = 0;
  for (int32_t last = -1; bits; bits &= bits - 1) {
    const uint32_t entry = entries.first + (uint32_t)__builtin_ctzll(bits);
    const int32_t token = tb_entry_token(trie, entry, tb_node_depth(node));
    if (token > last) {
      if (boosts) boosts[count] = -INFINITY;
      tokens[count++] = last = token;
    }
    if (boosts && count && filter->entry_boosts[entry] > boosts[count - 1])
      boosts[count - 1] = filter->entry_boosts[entry];
  }
  return count;
}

tombola_tokens tb_filter_children(const tombola_filter *filter, const tombola_trie *trie,
                                  uint64_t node, tb_arena *arena, float **boosts) {
  const bool is_branch = tb_node_is_branch(node);
  const tb_edge_range edges = is_branch ? tb_node_edges(trie, node) : (tb_edge_range){0};
  const size_t most = is_branch ? edges.count : tb_node_entries(trie, node).count;
  int32_t *tokens = TB_ARENA_NEW(arena, int32_t, most);
  float *largest = boosts ? *boosts = TB_ARENA_NEW(arena, float, most) : NULL;
  if (!tokens || (boosts && !largest)) return (tombola_tokens){0};
  return (tombola_tokens){tokens, is_branch ? list_edges(filter, trie, edges, tokens, largest)
                                            : list_entries(filter, trie, node, tokens, largest)};
}

void tb_filter_prefetch(const tombola_filter *filter, const tombola_trie *trie, uint64_t node) {
  if (tb_node_is_branch(node))
    __builtin_prefetch(filter->edge_bits + tb_node_edges(trie, node).first / 64);
  else if (tb_node_entries(trie, node).first < filter->header.entries)
    __builtin_prefetch(filter->blocks + tb_node_entries(trie, node).first / TB_FILTER_BLOCK);
}
