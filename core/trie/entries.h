/* The first half of a build: a source's items, checked and sorted into entries. */
#ifndef TOMBOLA_CORE_TRIE_ENTRIES_H
#define TOMBOLA_CORE_TRIE_ENTRIES_H

#include "core/trie/image.h"

/* An item's tokens as the source has them, and its length with any end tokens that it gains. */
typedef struct tb_item {
  const int32_t *tokens;
  uint32_t given, length;
} tb_item;

typedef struct tb_sorted {
  const tombola_trie_source *source;
  tb_trie_header header; /* but for its branches and edges */
  uint32_t *items;       /* each entry's place in the source */
  uint16_t *shared;      /* how many tokens each entry shares with the one before */
  uint32_t *id_numbers;  /* each source item's; NULL if that is its place */
  uint32_t *id_owners;   /* a source item for each id, if the trie stores their text */
} tb_sorted;

/* Checks a caller's source but for its items, and copies it with any end token as `end_tokens`.
 * Everything below takes such a copy, which may point into the original. */
tombola_status tb_read_source(const tombola_trie_source *given, tombola_trie_source *source,
                              tombola_error *error);

/* Checks each item, and starts the header of their trie. */
tombola_status tb_survey_items(const tombola_trie_source *source, tb_trie_header *header,
                               tombola_error *error);

/* `sorted` needs freeing even after a failure. */
tombola_status tb_sort_entries(const tombola_trie_source *source, tb_sorted *sorted,
                               tombola_error *error);
void tb_sorted_free(tb_sorted *sorted);

static inline int32_t tb_item_token(const tombola_trie_source *source, tb_item item,
                                    uint32_t depth) {
  if (depth >= item.given) return source->end_tokens.ids[depth - item.given];
  const uint32_t offset = source->offsets.count ? (uint32_t)source->offsets.ids[depth] : 0;
  return (int32_t)((uint32_t)item.tokens[depth] + offset);
}

static inline tb_item tb_item_at(const tombola_trie_source *source, size_t index) {
  const uint64_t start = source->starts ? source->starts[index] : index * source->length;
  const uint32_t given =
      source->starts ? (uint32_t)(source->starts[index + 1] - start) : source->length;
  const tb_item item = {source->tokens + start, given, given};
  const uint32_t ends = (uint32_t)source->end_tokens.count;
  for (uint32_t back = 1; back <= ends; back++)
    if (back > given ||
        tb_item_token(source, item, given - back) != source->end_tokens.ids[ends - back])
      return (tb_item){item.tokens, given, given + ends};
  return item;
}

static inline uint32_t tb_id_number(const tb_sorted *sorted, uint32_t item) {
  return sorted->id_numbers ? sorted->id_numbers[item] : item;
}

/* Passes over the entries in order jump about the source, and call this when entry % TB_LOOK_AHEAD
 * is 0. It loads what the next entries need, and now and then reports progress between two
 * fractions. */
enum { TB_LOOK_AHEAD = 64 };
void tb_look_ahead(const tb_sorted *sorted, size_t entry, double from, double to);

/* How far a build is when each stage ends. */
#define TB_IDS_SORTED 0.15
#define TB_ENTRIES_SORTED 0.5
#define TB_ENTRIES_COMPARED 0.65

#endif
